import numpy as np
import sympy as sp

import symgen as sg

title = "Support vector machines"
remarks = (
    "A discriminative method chooses a boundary directly, with no model of the data. The shorter the weights, the "
    "wider the margin between the classes. The data are simulated."
)

d, y, b, C = sp.symbols("d y b C")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
_score = sp.Trace(w.T * x) + b
_roles = {"data": {y: {-1, 1}}, "given": {x: sg.Real}, "params": {w: sg.Real, b: sg.Real}, "predictor": _score}
_roles["penalty"] = sp.Trace(w.T * w) / 2

_random = np.random.default_rng(1)
_signs, _noise = np.tile([-1, 1], 30), _random.normal(size=(60, 2)).round(2)
_rings = (_noise / np.hypot(*_noise.T)[:, None] * (2 + _signs[:, None]) + _random.normal(0, 0.4, (60, 2))).round(2)


def _gaussian(left, right):
    return np.exp(-np.sum((left[:, None] - right) ** 2, axis=-1) / 4)


hard = sg.minimise(sg.Risk(0, constraints=[y * _score >= 1], **_roles))
hard.options.update(title="A hard margin", data=_signs, x=_noise + 2 * _signs[:, None])

soft = sg.minimise(sg.Risk(C * sp.Max(0, 1 - y * _score), known={C: sg.Positive}, **_roles))
soft.options.update(title="A soft margin, with a Gaussian kernel", data=_signs, x=_rings, C=10, kernel=_gaussian)
