"""The generated estimate, run on many samples side by side: each number in it becomes an array, an entry a sample."""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.summaries import Covariance, Extreme, Gap, Mean, summarise_rows, values_of
from symgen.runtime.errors import SymgenError
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.rounding import Rounded, error_part, value_part
from symgen.runtime.numerics.tolerances import LEVEL_SLACK, SAME_OPTIMUM, TINY
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range

_MOST_BATCH_STEPS = 40


class NeedsSingleFits(Exception):
    """The search has to look for other maxima, which each sample does in its own way."""


def runs_side_by_side(kernels: Kernels, constants: Sequence[Any]) -> bool:
    is_plain = kernels.is_scalar and not kernels.has_sums
    return is_plain and all(
        type(summary) in (Mean, Covariance, Gap, Extreme) and summary.within.weight is None
        for summary in kernels.summaries(*constants).values()
    )


def estimates_side_by_side(
    kernels: Kernels, table: np.ndarray, weights: np.ndarray | None, constants: Sequence[Any], batch: "Batch"
) -> np.ndarray:
    """For a column of `table` a sample: a row for each parameter, then the mean log-density. NaN where unsettled."""
    found = np.full((len(kernels.params) + 1, table.shape[1]), np.nan)
    (support,) = kernels.widest_support(table, *constants)
    usable = np.ones(table.shape[1], bool) if support.contains_all(table) else support.contains(table).all(axis=0)
    if not usable.all():
        if usable.any():
            found[:, usable] = estimates_side_by_side(kernels, table[:, usable], weights, constants, batch)
        return found
    rows, summaries, batch.settled = Rows((table,), weights, True), kernels.summaries(*constants), usable
    try:
        numbers = values_of(summaries, summarise_rows(summaries, rows)[1])
    except SymgenError:  # Some sample leaves the range of floats. Close in on it.
        halves = np.array_split(table, 2, axis=1) if table.shape[1] > 1 else []
        return np.hstack([estimates_side_by_side(kernels, h, weights, constants, batch) for h in halves] or [found])
    estimates, loglik = batch.bound(kernels.estimate)(rows, Axes(), *constants, **numbers)
    for k, (value, space) in enumerate(zip(estimates, kernels.spaces(*estimates, *constants), strict=False)):
        batch.require(space.contains(value))
        found[k] = space.wrapped(value) + 0.0
    found[-1] = loglik
    return np.where(batch.settled & np.isfinite(loglik), found, np.nan)


class Batch:
    """Stands in for the runtime's functions that take one sample. Where they would refuse, it notes the sample."""

    def __init__(self) -> None:
        self.settled = np.empty(0, bool)
        self.has_searched = False
        self._start: Any = 0.0
        """In transformed coordinates, the middle of the last batch's maxima. Samples tend to be alike."""

    def bound(self, function: Any) -> Callable[..., Any]:
        """The same generated code, calling these methods."""
        own = {"require": self.require, "maximise": self.maximise, "weighted_quantile": _quantiles}
        return FunctionType(function.__code__, function.__globals__ | own)

    def require(self, holds: Any, refusal: str = "") -> None:
        self.settled = self.settled & holds

    def maximise(
        self,
        profile: Callable[..., Any],
        gradients: Callable[..., Any],
        ranges: Mapping[str, Range],
        rows: Rows | None = None,
        *,
        proved: bool = False,
        **options: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Newton's method on the logarithm or logit of each bounded coordinate, with a step back where it falls."""
        if not proved or options.keys() - {"anchors"} or any(allowed.circular for allowed in ranges.values()):
            raise NeedsSingleFits
        count, self.has_searched = len(self.settled), True

        def stacked(parts: Sequence[Any]) -> np.ndarray:
            return np.array([np.broadcast_to(part, count) for part in parts], float)

        low, high = (stacked([allowed[side] for allowed in ranges.values()]) for side in (0, 1))
        onto = Transform(low, high)
        transformed, diagonal = np.isfinite(low) | np.isfinite(high), np.arange(len(low))
        place, step, done = np.zeros(low.shape) + self._start, np.zeros(low.shape), np.zeros(count, bool)
        top, inverse = np.full(count, -np.inf), np.zeros((len(low), *low.shape))
        for _ in range(_MOST_BATCH_STEPS):
            jacobian, concavity = onto.derivatives(point := onto.value(place + step))
            loglik, gradient, hessian = gradients(rows, *point)
            gradient = stacked(gradient) * jacobian
            curvature = -np.array([stacked(row) for row in hessian]) * jacobian * jacobian[:, None]
            curvature[diagonal, diagonal] -= gradient * concavity
            # A short step may change the objective by less than its rounding.
            short = (abs(step) < SAME_OPTIMUM * _widths(inverse, transformed)).all(axis=0)
            taken = ((loglik >= top) | short) & np.isfinite(curvature).all(axis=(0, 1)) & ~done
            own, concave = _uphill_inverse(np.where(taken, curvature, 1.0))
            place, top, inverse = (
                np.where(taken, place + step, place),
                np.where(taken, loglik, top),
                np.where(taken, own, inverse),
            )
            newton = (own * gradient).sum(axis=1)
            newton /= np.maximum(1, np.where(transformed, abs(newton), 0).max(axis=0) / 2)
            step = np.where(taken, newton, np.where(done, step, step / 4))
            done |= (
                taken
                & concave
                & (abs(step) < 3e-4 * np.minimum(_widths(own, transformed), np.maximum(1, abs(place)))).all(axis=0)
            )
            if (done | ~self.settled).all():
                break
        # The last step is taken with rounding tracked: a gradient that is all noise settles nothing.
        jacobian = onto.derivatives(point := onto.value(place := place + step))[0]
        loglik, gradient, _ = gradients(rows, *map(Rounded, point))
        grad, noise = (stacked([part_of(part) for part in gradient]) * jacobian for part_of in (value_part, error_part))
        step, error = (inverse * grad).sum(axis=1), (abs(inverse) * noise).sum(axis=1)
        point = onto.value(place + step)
        sharp = np.maximum(abs(step), 1e3 * error) < 1e-6 * _widths(inverse, transformed)
        self.require(done & (sharp & (point > low) & (point < high)).all(axis=0))
        if self.settled.any():
            self._start = np.median(place[:, self.settled], axis=1, keepdims=True)
        return point, value_part(loglik)


def _widths(inverse: np.ndarray, transformed: np.ndarray) -> np.ndarray:
    widths = np.sqrt(np.diagonal(inverse).T)
    return np.where(transformed, np.minimum(widths, 1), widths)


def _uphill_inverse(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a matrix for each sample on the last axis, with its eigenvalues made positive; and whether they were."""
    if len(curvature) == 1:
        return 1 / np.maximum(abs(curvature), TINY), curvature[0, 0] > 0
    eigenvalues, axes = np.linalg.eigh(curvature.T)
    inverse = (axes / np.maximum(abs(eigenvalues), TINY)[:, None]) @ axes.mT
    return inverse.T, eigenvalues[:, 0] > 1e-12 * eigenvalues[:, -1]


def _quantiles(rows: Rows, term: Callable[..., Any], level: Any, weight: Callable[..., Any] | None = None) -> Any:
    """As `weighted_quantile`, for each column."""
    values = term(*rows.columns)
    weights = (1.0 if rows.weights is None else rows.weights[:, None]) * (weight(*rows.columns) if weight else 1.0)
    weights, order = np.broadcast_to(weights, values.shape), np.argsort(values, axis=0)
    values, running = np.take_along_axis(values, order, 0), np.cumsum(np.take_along_axis(weights, order, 0), axis=0)
    first, last = (
        np.minimum((running < (level + slack) * running[-1]).sum(axis=0), len(values) - 1)
        for slack in (-LEVEL_SLACK, LEVEL_SLACK)
    )
    below, above = values[[first, last], np.arange(values.shape[1])]
    return np.where(below == above, below, below / 2 + above / 2)
