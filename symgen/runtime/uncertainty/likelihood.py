"""A log-likelihood of named arrays, seen as a function of one vector, with the limits on that vector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.names import ByName
from symgen.runtime.ranges import Range

Evaluate = Callable[..., tuple[Any, Sequence[Any]]]
"""From the parameters, in order, to a log-likelihood and its derivative in each."""


@dataclass(frozen=True)
class Likelihood:
    """All that standard errors, intervals and tests need. Its functions take the parameters in order."""

    estimates: Mapping[str, Any]
    n: float
    spaces: Callable[..., Sequence[Range]]
    """A simplex is the last axis, and a definite matrix the last two."""
    evaluate: Evaluate
    """The sample's log-likelihood, up to a constant, and its derivatives as if every entry were free."""
    prior: Evaluate | None = None
    excess: Callable[..., Sequence[Any]] | None = None
    """What equality constraints hold at zero, besides the simplexes'."""
    feasibility: Callable[..., Sequence[Any]] | None = None
    """For each end of the support that moves, how far inside it the nearest observation is."""
    scored: Callable[[], Iterable[tuple[np.ndarray, Callable[..., np.ndarray]]]] | None = None
    """Where kinks spoil the Hessian: the weights and log-densities of rows, whose scores stand in for it."""
    kinked: bool = False
    """Whether there may be kinks anywhere, so that a search cannot trust the gradient."""
    powers: Sequence[Any] | None = None
    """As a Smoothness has them."""
    local_maxima: Callable[[], Sequence[Sequence[Any]] | None] | None = None
    """Points near those that the fit's search finds. None if there is known to be one maximum."""
    some_rows: Callable[[int], Rows] | None = None
    """About so many, which stand for the rest."""
    mean_log_density: Callable[..., Any] | None = None
    """Over such rows, where every parameter is a number, and it takes many values of them at once."""
    second_order: Callable[..., tuple[Any, Any]] | None = None
    """The gradient and Hessian of the mean log-density, in all the entries."""
    gradient: Evaluate | None = None
    """As `evaluate` with any value for the log-likelihood, where that is quicker."""
    has_same_classes: Callable[..., bool] | None = None
    """Where hidden classes could swap their numbers: whether they are in the estimate's order."""


class Entries:
    """The vector has each entry once, so only a triangle of a symmetric matrix."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        values = [np.asarray(value, float) for value in likelihood.estimates.values()]
        # An end that holds a parameter comes out as NaN.
        self._spaces = likelihood.spaces(*(value * np.nan for value in values))[: len(values)]
        self.places, count = [], 0
        for value, space in zip(values, self._spaces, strict=True):
            own = np.arange(value.size).reshape(value.shape)
            own = np.unique(np.minimum(own, own.mT), return_inverse=True)[1] if space.definite else own
            self.places.append(count + own.reshape(value.shape))
            count += own.max() + 1 if space.definite else own.size
        self._count, self.every = count, np.concatenate([places.ravel() for places in self.places])
        """The place in the vector of each entry of each parameter."""
        self._all_numbers = all(value.ndim == 0 for value in values)
        self._matrices = [places for places, space in zip(self.places, self._spaces, strict=True) if space.definite]
        self.point = self.vector(values)
        self.circular = self._flags(lambda space: space.circular)
        self.simplex = self._flags(lambda space: space.simplex)
        self.definite = self._flags(lambda space: space.definite)
        self.low_open = self._flags(lambda space: space.ends[0] == "(")
        self.high_open = self._flags(lambda space: space.ends[1] == ")")
        self.step = self.vector([space.step or 0 for space in self._spaces])
        self.powers = self.vector(likelihood.powers or [np.inf] * len(values))
        low, high = self._ends(self._spaces)
        self._moving = np.isnan(low), np.isnan(high)
        self.low, self.high = np.where(self._moving[0], -np.inf, low), np.where(self._moving[1], np.inf, high)
        for places in self._matrices:
            self.low[np.diagonal(places, axis1=-2, axis2=-1)] = 0
        self.high[self.simplex] = np.minimum(self.high[self.simplex], 1)
        self.fractions = [
            row for p, s in zip(self.places, self._spaces, strict=True) if s.simplex for row in _rows_of(p)
        ]
        """The places of each set of entries that add up to one."""

    def vector(self, arrays: Iterable[Any]) -> np.ndarray:
        if self._all_numbers:
            return np.array(arrays, float)
        vector = np.empty(self._count)
        for places, array in zip(self.places, arrays, strict=True):
            vector[places] = array
        return vector

    def _flags(self, test: Callable[[Range], bool]) -> np.ndarray:
        flags = [test(space) for space in self._spaces]
        return self.vector(flags) > 0 if any(flags) else np.zeros(self._count, bool)

    def arrays(self, vector: np.ndarray) -> Any:
        return vector if self._all_numbers else [vector[places] for places in self.places]

    def by_name(self, vector: np.ndarray) -> ByName[Any]:
        arrays = (array if np.ndim(array) else float(array) for array in self.arrays(vector))
        return ByName(zip(self.likelihood.estimates, arrays, strict=True))

    def outside(self, point: np.ndarray) -> np.ndarray:
        """The entries that are outside the fixed ends of their spaces, or off their lattice. NaN is not."""
        on_open_end = (point == self.low) & self.low_open | (point == self.high) & self.high_open
        between = (point - self.point) % np.where(self.step, self.step, np.nan) > 0
        return np.flatnonzero((point < self.low) | (point > self.high) | np.isinf(point) | on_open_end | between)

    def name(self, k: int) -> str:
        found = ((name, np.argwhere(p == k)) for name, p in zip(self.likelihood.estimates, self.places, strict=True))
        return next(f"{name}{where[0].tolist() or ''}" for name, where in found if len(where))

    def evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood, with any prior, and its gradient."""
        loglik, gradient = self.part(self.likelihood.evaluate, point)
        if self.likelihood.kinked and np.isfinite(loglik) and np.isnan(gradient).any():  # A row is on a cusp.
            gradient = jacobian_of(lambda at: self.part(self.likelihood.evaluate, at)[0], point, 1e-7 * abs(point))
        if self.likelihood.prior:
            extra, grad = self.part(self.likelihood.prior, point)
            loglik, gradient = loglik + extra, gradient + grad
        return loglik if loglik < np.inf else -np.inf, gradient

    def gradient(self, point: np.ndarray) -> np.ndarray:
        quick = None if self.likelihood.kinked or self.likelihood.prior else self.likelihood.gradient
        return (self.part(quick, point) if quick else self.evaluate(point))[1]

    def part(self, evaluate: Evaluate, point: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            for places in self._matrices:
                np.linalg.cholesky(point[places])
        except np.linalg.LinAlgError:
            return -np.inf, point * np.nan
        loglik, gradients = evaluate(*self.arrays(point))
        if self._all_numbers:
            return float(loglik), np.array(gradients, float)
        if not self._matrices:
            total = np.empty(self._count)
            for grad, places in zip(gradients, self.places, strict=True):
                total[places] = grad
            return float(loglik), total
        flat = [np.ravel(grad + np.zeros(places.shape)) for grad, places in zip(gradients, self.places, strict=True)]
        return float(loglik), np.bincount(self.every, np.concatenate(flat))

    def excess(self, point: np.ndarray) -> np.ndarray:
        return self._joined(self.likelihood.excess, point)

    def feasibility(self, point: np.ndarray) -> np.ndarray:
        return self._joined(self.likelihood.feasibility, point)

    def formulas(self, point: np.ndarray) -> np.ndarray:
        """Every margin that is not a simplex's total or a fixed end."""
        return np.concatenate([self.excess(point), self.feasibility(point), self._gaps(point)])

    def _gaps(self, point: np.ndarray) -> np.ndarray:
        """How far parameters are from the ends of their spaces that other parameters move."""
        below, above = self._moving
        if not (np.count_nonzero(below) or np.count_nonzero(above)):
            return np.empty(0)
        low, high = self._ends(self.likelihood.spaces(*self.arrays(point))[: len(self.places)])
        return np.concatenate([(point - low)[below], (high - point)[above]])

    def _joined(self, function: Callable[..., Sequence[Any]] | None, point: np.ndarray) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in function(*self.arrays(point))]) if function else np.empty(0)

    def _ends(self, spaces: Sequence[Range]) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.vector([-np.inf if space.circular else space.low for space in spaces]),
            self.vector([np.inf if space.circular else space.high for space in spaces]),
        )


def _rows_of(places: np.ndarray) -> np.ndarray:
    return places.reshape(-1, places.shape[-1])


def jacobian_of(function: Callable[[np.ndarray], Any], point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """By central differences, with a column for each entry of the point."""
    columns = []
    for k, step in enumerate(np.maximum(steps, 64 * np.spacing(abs(point)))):
        above, below = point.copy(), point.copy()
        above[k], below[k] = point[k] + step, point[k] - step
        columns.append((function(above) - function(below)) / (above[k] - below[k]))
    return np.transpose(columns)


class Limits:
    """Margins that must be zero (the first `equalities`), or not negative. The `edges` are the support's."""

    def __init__(self, entries: Entries, widths: np.ndarray) -> None:
        self._entries, self._steps, point = entries, 1e-3 * widths, entries.point
        plain, unit = ~entries.definite, np.eye(len(point))
        lows = (np.isfinite(entries.low) & plain).nonzero()[0]
        highs = (np.isfinite(entries.high) & plain & ~(entries.simplex & (entries.high == 1))).nonzero()[0]
        self._sums = np.array([unit[places].sum(axis=0) for places in entries.fractions]).reshape(-1, len(point))
        self._bounds = np.concatenate([unit.take(lows, 0), -unit.take(highs, 0)])
        self._ends = np.concatenate([entries.low[lows], -entries.high[highs]])
        count = len(entries.formulas(point))
        excesses, feasibilities = (len(entries.excess(point)), len(entries.feasibility(point))) if count else (0, 0)
        self.open = np.concatenate(
            [np.zeros(len(self._sums) + count, bool), entries.low_open[lows], entries.high_open[highs]]
        )
        """The margins to fixed ends that are open."""
        self.equalities = len(self._sums) + excesses
        self.edges = np.arange(self.equalities, self.equalities + feasibilities)
        self._gradients = (
            jacobian_of(self._entries.formulas, point, self._steps) if count else np.empty((0, len(point)))
        )
        self.curved = False
        if count:
            further = point + 3 * widths * np.cos(np.arange(len(point)))
            again = jacobian_of(self._entries.formulas, further, self._steps)
            self.curved = not np.allclose(again, self._gradients, rtol=1e-8, atol=0)

    @cached_property
    def tied(self) -> Any:
        """The entries that are in some margin other than a fixed end of their own."""
        return self._sums.any(axis=0) | self._gradients.any(axis=0)

    def margins(self, point: np.ndarray) -> np.ndarray:
        formulas = self._entries.formulas(point) if len(self._gradients) else ()
        return np.concatenate([self._sums @ point - 1, formulas, self._bounds @ point - self._ends])

    def gradients(self, point: np.ndarray) -> np.ndarray:
        formulas = jacobian_of(self._entries.formulas, point, self._steps) if self.curved else self._gradients
        return np.concatenate([self._sums, formulas, self._bounds])
