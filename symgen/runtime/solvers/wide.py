"""A concave objective of more coefficients than rows, or than a Hessian could hold, as for a vocabulary."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import scipy
from scipy import linalg

from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, STEP_CONVERGED
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import report
from symgen.runtime.solvers.differenced import MOST_BY_NEWTON_ALONE
from symgen.runtime.solvers.predictors import Rooted

_MOST_WITH_A_HESSIAN, _MOST_WOODBURY_ROWS, _MOST_WOODBURY_STEPS = 2000, 1000, 25
_REMEMBERED_STEPS = 6
_GRADIENT_LEFT = 1e-7
"""Of that at the start."""


def wide_maximum(
    profile: Callable[..., Any],
    gradient: Callable[..., Sequence[Any]],
    unknowns: Mapping[str, Any],
    rows: Rows | None,
    second_order: Any,
    penalty: Any,
) -> tuple[list[Any], float] | None:
    """By Newton's method among the rows, or else by L-BFGS. None unless the unknowns are many, and unbounded."""
    shapes = [unknown.shape for unknown in unknowns.values()]
    ends = [*accumulate(map(math.prod, shapes))]
    if ends[-1] <= MOST_BY_NEWTON_ALONE or any(u.allowed != Range() or u.excesses or u.kink for u in unknowns.values()):
        return None

    def arrays(point: np.ndarray) -> list[Any]:
        return [
            point[start:end].reshape(shape)[()] for start, end, shape in zip([0, *ends], ends, shapes, strict=False)
        ]

    def joined(parts: Sequence[Any]) -> np.ndarray:
        return np.concatenate([np.ravel(own + np.zeros(shape)) for own, shape in zip(parts, shapes, strict=True)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        return -profile(rows, *arrays(point)), -joined(gradient(rows, *arrays(point)))

    start = np.zeros(ends[-1])
    if penalty.is_quadratic:
        ways = (start, start + 1, mixed := np.cos(np.arange(len(start))))
        origin, *pulls = (joined(penalty.gradient(*arrays(way))) for way in ways)
        curvatures = origin - pulls[0]
        if type(rows) is Rows and len(rows) < min(ends[-1] / len(ends), _MOST_WOODBURY_ROWS):
            block = Rooted(next(replace(rows, block_rows=len(rows)).blocks()))
            if best := _by_woodbury(loss, lambda point: second_order(block, *arrays(point)), curvatures):
                return arrays(best[0]), best[1]
        is_diagonal = (abs(origin - pulls[1] - curvatures * mixed) < 1e-6 * curvatures).all()
        if (
            is_diagonal
            and (point := _by_gradients(lambda at: joined(gradient(rows, *arrays(at))), curvatures)) is not None
        ):
            return arrays(point), profile(rows, *arrays(point))
    if ends[-1] <= _MOST_WITH_A_HESSIAN:
        return None
    allowed = _GRADIENT_LEFT * abs(loss(start)[1]).max()
    options = {"ftol": 0, "gtol": allowed, "maxiter": 5000, "maxcor": 5}
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    if not abs(found.jac).max() <= 10 * allowed:
        words = "No estimate was found: the search did not converge. Give the columns like scales, or a stronger prior."
        report(refusal=SymgenError(words))
    return arrays(found.x), -found.fun


def _by_gradients(gradient_at: Callable[[np.ndarray], np.ndarray], curvatures: np.ndarray) -> np.ndarray | None:
    """L-BFGS, with the slope along each step as its judge. None unless it converges fast.

    Minus the Hessian exceeds diag(curvatures), the penalty's, so the gradient alone bounds Newton's step.
    """
    gradient = gradient_at(point := np.zeros(len(curvatures)))
    pairs, unit = deque[Any](maxlen=_REMEMBERED_STEPS), 1.0
    allowed = 1e3 * math.sqrt(gradient.dot(gradient / curvatures))
    while STEP_CONVERGED <= (bound := math.sqrt(gradient.dot(gradient / curvatures))) < (allowed := 0.7 * allowed):
        step, lengths = gradient.copy(), []
        for move, fall, product in reversed(pairs):
            lengths.append(move.dot(step) / product)
            step -= lengths[-1] * fall
        step *= unit
        for move, fall, product in pairs:
            step += (lengths.pop() - fall.dot(step) / product) * move
        after, slope = gradient_at(point + step), step.dot(gradient)
        if step.dot(after) < -slope:  # It has overshot, so a secant shortens it.
            after = gradient_at(point + (step := step * slope / (slope - step.dot(after))))
        if not (product := step.dot(fall := gradient - after)) > 0:
            return None
        pairs.append((step, fall, product))
        point, gradient, unit = point + step, after, product / fall.dot(fall)
    return point if bound < STEP_CONVERGED else None


def _by_woodbury(loss: Callable[..., Any], root_at: Callable[..., Any], curvatures: np.ndarray) -> Any:
    """The Hessian is diag(curvatures) + R R'. One entry, as an intercept, may have no curvature of its own."""
    level, slope = loss(point := np.zeros(len(curvatures)))
    for _ in range(_MOST_WOODBURY_STEPS if np.count_nonzero(is_flat := curvatures <= 0) < 2 else 0):
        if (root := root_at(point)) is None:
            return None
        units = np.sqrt(np.where(is_flat, 1e-7 * np.sum(root[is_flat] ** 2), curvatures))
        root /= units[:, None]
        factor, failed = linalg.lapack.dpotrf(root.T @ root + np.eye(root.shape[1]))
        if failed or not factor.diagonal().max() < 1e5:  # The identity would cancel.
            return None

        def newton_step(slope: np.ndarray) -> np.ndarray:
            return (root @ linalg.lapack.dpotrs(factor, slope / units @ root)[0] - slope / units) / units  # noqa: B023

        step, highest = newton_step(slope), level + LOGLIK_ROUNDING * (1 + abs(level))
        trials = ((trial := point + step / 2**k, *loss(trial)) for k in range(30))
        if not (lower := next((own for own in trials if own[1] <= highest), None)):
            return None
        point, level, slope = lower
        step = newton_step(slope)
        if abs(step @ slope) < STEP_CONVERGED**2 * (1 + abs(level)) and abs(step).max() <= 1e-9 * abs(point).max():
            return point + step, -level
    return None
