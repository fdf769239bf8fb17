"""A concave objective of more coefficients than a Hessian could hold, as for the words of a vocabulary."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import report

_MOST_WITH_A_HESSIAN = 2000
_GRADIENT_LEFT = 1e-7
"""Of that at the start."""


def wide_maximum(
    profile: Callable[..., Any], gradient: Callable[..., Sequence[Any]], unknowns: Mapping[str, Any], rows: Rows | None
) -> tuple[list[Any], float] | None:
    """By L-BFGS. None unless the unknowns are many, and free on the whole line."""
    shapes = [unknown.shape for unknown in unknowns.values()]
    ends = np.cumsum([*map(math.prod, shapes)])
    is_free = all(own.allowed == Range() and not (own.excesses or own.kink) for own in unknowns.values())
    if ends[-1] <= _MOST_WITH_A_HESSIAN or not is_free:
        return None

    def arrays(point: np.ndarray) -> list[Any]:
        return [part.reshape(shape)[()] for part, shape in zip(np.split(point, ends[:-1]), shapes, strict=True)]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        parts = zip(gradient(rows, *arrays(point)), shapes, strict=True)
        return -profile(rows, *arrays(point)), -np.concatenate(
            [np.ravel(own + np.zeros(shape)) for own, shape in parts]
        )

    allowed = _GRADIENT_LEFT * abs(loss(start := np.zeros(ends[-1]))[1]).max()
    options = {"ftol": 0, "gtol": allowed, "maxiter": 5000, "maxcor": 5}
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    if not abs(found.jac).max() <= 10 * allowed:
        words = "No estimate was found: the search did not converge. Give the columns like scales, or a stronger prior."
        report(refusal=SymgenError(words))
    return arrays(found.x), -found.fun
