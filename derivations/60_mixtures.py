import numpy as np

import symgen as sg

title = "Mixtures and EM"
remarks = "A mixture is a classifier whose labels nobody saw. The data in the figure are simulated."

_random = np.random.default_rng(0)
_rows = np.concatenate([_random.normal(0, 1, 150), _random.normal(3.5, 0.7, 90), _random.normal(7, 1.5, 160)]).round(2)

gaussian = sg.mixture(sg.catalog.normal)
gaussian.options.update(title="A mixture of Gaussians", data=_rows, components=3)

multivariate = sg.mixture(sg.catalog.multivariate_normal)
multivariate.options.update(title="The same in any dimension", detail="brief")
