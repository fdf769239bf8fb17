import numpy as np
import sympy as sp

import symgen as sg
from symgen import previous

title = "The conditional random field"
remarks = (
    "A hidden Markov model describes the features and the labels together. A conditional random field describes only "
    "the labels given the features, so those may depend on each other in any way. The data are simulated: forty "
    "sequences of ten labels that tend to persist, each with two noisy features."
)

d, K, j, y = sp.symbols("d K j y")
T, U, x = (sp.IndexedBase(name, shape=shape) for name, shape in [("T", (K, K)), ("U", (K, d)), ("x", (d,))])

_field = sg.Energy(
    -T[previous(y), y] - sp.Sum(U[y, j] * x[j], (j, 1, d)),
    data={y: sg.Categories(K)},
    given={x: sg.Real},
    params={T: sg.Real, U: sg.Real},
)
_unit = sg.catalog.normal.fix(mu=0, sigma=1)

_random = np.random.default_rng(0)
_labels = np.cumsum(_random.random(400) < 0.2) % 2
_features = (np.eye(2)[_labels] + _random.normal(size=(400, 2))).round(2)

field = sg.posterior(_field, {T: _unit, U: _unit})
field.options.update(data=_labels, x=_features, lengths=[10] * 40)
