import numpy as np

import symgen as sg

title = "Gaussian classes"
remarks = (
    "Classes that share their spread have a linear boundary, and classes with their own have a quadratic one. "
    "The data in the figures are simulated."
)

_random = np.random.default_rng(0)
_line = np.concatenate([_random.normal(0, 1, 120), _random.normal(3, 2, 80)]).round(2)
_shapes = {(0, 0): [[1, 0.5], [0, 0.9]], (4, 1): [[0.6, 0], [0, 1.4]], (1, 4): [[1.4, 0], [0, 0.6]]}
_plane = np.vstack([_random.normal(size=(40, 2)) @ shape + centre for centre, shape in _shapes.items()]).round(2)
_labels = np.repeat(["A", "B", "C"], 40)

one_feature = sg.classifier(sg.catalog.normal)
one_feature.options.update(title="One feature", data=_line, labels=["first"] * 120 + ["second"] * 80)

linear = sg.classifier(sg.catalog.multivariate_normal, shared=["Sigma"])
linear.options.update(title="Linear discriminant analysis", data=_plane, labels=_labels)

quadratic = sg.classifier(sg.catalog.multivariate_normal)
quadratic.options.update(title="Quadratic discriminant analysis", data=_plane, labels=_labels)
