"""A function to maximise over a box, seen through a transform that keeps every step inside the box."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property, lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import Streamed
from symgen.runtime.numerics.quick import all_hold, greatest
from symgen.runtime.numerics.rounding import OVERFLOWED, Rounded, error_part, value_part
from symgen.runtime.numerics.tolerances import LOGLIK_TOO_NOISY
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range


def _allowance(loglik: Any) -> Any:
    """The rounding error, found on a few rows. A large one is taken generously: it may be all that the objective is."""
    error = error_part(loglik)
    return np.where(error > LOGLIK_TOO_NOISY, 16 * error, error)


class Domain(NamedTuple):
    """Where a link is defined. `margins(*point)` is a function of the rows' columns, and none may be negative."""

    rows: Rows
    margins: Callable[..., Callable[..., tuple[np.ndarray, ...]]]

    def holds(self, point: np.ndarray) -> bool:
        margins = self.margins(*point)
        return bool(self.rows.extreme(np.minimum, lambda *columns: np.min(margins(*columns), axis=0)) >= 0)

    def nears(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether some margin has all but vanished on the way."""
        before, after = self.margins(*start), self.margins(*end)
        least = self.rows.extreme(np.fmin, lambda *row: np.fmin.reduce(np.divide(after(*row), before(*row))))
        return bool(least < 1e-4)


@lru_cache(16)
def _box_of(ranges: tuple[Range, ...]) -> tuple[Any, ...]:
    """What a Surface knows of its ranges, which most families declare once and for all."""
    low = np.array([-np.inf if r.circular else r.low for r in ranges], float)
    high = np.array([np.inf if r.circular else r.high for r in ranges], float)
    circular = np.array([r.circular for r in ranges])
    closed = np.array([[not r.circular and r.ends[k] in "[]" for r in ranges] for k in (0, 1)])
    transformed, two_sided = np.isfinite(low) | np.isfinite(high), np.isfinite(low) & np.isfinite(high)
    above, below = low + np.maximum(1, 1e-6 * abs(low)), high - np.maximum(1, 1e-6 * abs(high))
    middle = np.select([two_sided, np.isfinite(low), np.isfinite(high)], [low / 2 + high / 2, above, below], 0.0)
    widths = np.where(transformed | circular, 1.0, np.inf)
    for array in (arrays := (low, high, circular, closed, transformed, two_sided, middle, widths)):
        array.flags.writeable = False
    is_positive = not np.count_nonzero(transformed & ((low != 0) | (high < np.inf)))
    return arrays, Transform(low, high), np.count_nonzero(closed.any(axis=0)), is_positive


class Surface:
    """`profile(rows, *point)` is the objective, and `gradients(rows, *point)` the objective, gradient and Hessian.

    A coordinate with a finite end moves on the logarithm of its distance from that end, and one with two on
    the logit, so a step means the same at any scale of the data. `batched` says that `profile` takes many
    points at once. An overflow or a NaN says nothing of the likelihood, so such a point counts as minus infinity.
    """

    has_separate_objective = False
    """Whether the derivatives come without the objective."""
    has_exact_hessian = False
    """Whether it is over arrays, and has a formula for their Hessian."""

    def __init__(
        self,
        profile: Callable[..., Any],
        gradients: Callable[..., Any],
        ranges: Mapping[str, Range],
        rows: Rows | None,
        batched: bool = True,
        domain: Domain | None = None,
    ) -> None:
        self._profile, self._gradients, self.ranges, self.rows = profile, gradients, ranges, rows
        self.names, self._batched, self.domain = list(ranges), batched, domain
        try:
            box = _box_of(tuple(ranges.values()))
        except TypeError:  # An end is an array, and so no key.
            box = _box_of.__wrapped__(tuple(ranges.values()))
        arrays, self.transform, ends, self._is_positive = box
        self.low, self.high, self.circular, self.closed, self.transformed, self.two_sided, *arrays = arrays
        self._middle, self.longest_widths = arrays
        self.has_closed_ends, self.has_many_ends = ends > 0, ends > 3

    def on(self, count: int) -> "Surface":
        """The same surface for about `count` rows."""
        if self.rows is None or len(self.rows) <= 2 * count:
            return self
        part = copy(self)
        part.rows = self.rows.thinned(count)
        part.domain = self.domain and self.domain._replace(rows=self.domain.rows.thinned(count))
        vars(part).pop("_few_rows", None)
        return part

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.rows, Streamed)

    def improved(self, start: np.ndarray) -> np.ndarray:
        """Where there is a cheaper way than Newton's to get near a maximum."""
        return start

    def keeping_signs(self, point: np.ndarray) -> "Surface":
        """With each unbounded coordinate on its side of zero, and so moving on a logarithm."""
        ranges = {
            name: (Range(0) if value > 0 else Range(high=0)) if value and allowed == Range() else allowed
            for (name, allowed), value in zip(self.ranges.items(), point, strict=True)
        }
        return Surface(self._profile, self._gradients, ranges, self.rows, self._batched, self.domain)

    def softened(self, softness: float) -> "Surface":
        profile, gradients = (partial(function, softness=softness) for function in (self._profile, self._gradients))
        return Surface(profile, gradients, self.ranges, self.rows, self._batched, self.domain)

    @cached_property
    def _few_rows(self) -> Rows | None:
        return self.rows and self.rows.thinned(12)

    def loglik(self, point: np.ndarray) -> float:
        return self._trusted(float(self._profile(self.rows, *point)), point)

    def _trusted(self, loglik: float, point: np.ndarray) -> float:
        if self.domain and loglik > -np.inf and not self.domain.holds(point):
            return -np.inf
        return loglik if loglik < np.inf or loglik == np.inf and self._is_pole(point) else -np.inf

    def _is_pole(self, point: np.ndarray) -> bool:
        """Whether the objective is infinite through an exact zero, with no overflow, underflow or cancellation."""
        loglik = self._profile(self.rows and self.rows.thinned(2**15), *map(Rounded, point))
        return bool(value_part(loglik) == np.inf and error_part(loglik) < OVERFLOWED / 2**20)

    def scanned(self, points: np.ndarray) -> np.ndarray:
        """The objective values at very many points, with no allowance for rounding."""
        if not (self._batched and len(points) and self.rows) or self.is_streamed:
            return np.array([*map(self.loglik, points)])
        parts = np.array_split(points, min(1 + len(points) * len(self.rows) // 2**17, len(points)))
        logliks = np.concatenate([self._profile(self.rows.upright(), *part.T) + np.zeros(len(part)) for part in parts])
        return np.where(logliks < np.inf, logliks, -np.inf)

    def logliks(self, points: np.ndarray) -> np.ndarray:
        """At each row of `points`, less their rounding error: far out, a formula can be all noise."""
        if not self._batched or self.domain and isinstance(self.domain.rows, Streamed):
            return np.nan_to_num(
                [self.loglik(point) - self.loglik_noise(point) for point in points],
                nan=-np.inf,
                posinf=-np.inf,
                neginf=-np.inf,
            )
        logliks = self._profile(self.rows and self.rows.upright(), *points.T)
        noise = _allowance(self._profile(self._few_rows and self._few_rows.upright(), *map(Rounded, points.T)))
        if self.domain:
            margins = self.domain.margins(*points.T)(*next(self.domain.rows.upright().blocks()).columns)
            logliks = np.where(
                reduce(np.logical_and, [(margin >= 0).all(axis=0) for margin in margins]), logliks, np.nan
            )
        logliks = logliks - noise + np.zeros(len(points))
        return np.where(logliks < np.inf, logliks, -np.inf)

    def loglik_noise(self, point: np.ndarray) -> float:
        return float(_allowance(self._profile(self._few_rows, *map(Rounded, point))))

    def derivatives(self, point: np.ndarray, assumed: float | None = None) -> tuple[float, np.ndarray, np.ndarray]:
        """The objective, gradient and Hessian in the coordinates themselves. A separate objective may be `assumed`."""
        loglik, gradient, hessian = self._gradients(self.rows, *point)
        return self._trusted(float(loglik), point), np.array(gradient, float), np.array(hessian, float)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        return self.derivatives(point, 0.0)[1]

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        return np.where(self.transformed, point, 1.0) if self._is_positive else self.transform.derivatives(point)[0]

    def gradients(
        self, point: np.ndarray, near: np.ndarray | None = None, assumed: float | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The objective, and the gradient and Hessian in transformed coordinates. A Hessian from `near` may serve."""
        if near is not None and assumed is not None and self.has_separate_objective:
            gradient = self.gradient(point)
            return assumed, gradient if self.transform.is_identity else gradient * self.jacobian(point), near
        loglik, gradient, hessian = self.derivatives(point, assumed)
        if self.transform.is_identity:
            return loglik, gradient, hessian
        jacobian, concavity = (
            (self.jacobian(point), self.transformed) if self._is_positive else self.transform.derivatives(point)
        )
        gradient = gradient * jacobian
        hessian = np.multiply(hessian * jacobian, jacobian[:, None], order="C")
        hessian.ravel()[:: len(point) + 1] += gradient * concavity
        return loglik, gradient, hessian

    def grad_noise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the gradient, and in the Hessian's diagonal where that has a formula."""
        (_, gradient, hessian), jacobian = (
            self._gradients(self._few_rows, *map(Rounded, point)),
            self.transform.derivatives(point)[0],
        )
        concavities = [error_part(row[k]) for k, row in enumerate(hessian)] if hessian is not None else 0.0
        return np.array([*map(error_part, gradient)], float) * jacobian, np.array(
            concavities, float
        ) * jacobian * jacobian

    def moved(self, point: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The point after a step in transformed coordinates. `step` may hold several steps, one a row."""
        if self.transform.is_identity:
            return point + step
        if self._is_positive and step.size and greatest(abs(step * self.transformed)) < 10:
            return np.where(self.transformed, point * np.exp(step), point + step)
        above, below = point - self.low, self.high - point
        # A short step is added to the point, to keep its digits.
        short = point + np.expm1(step) / (1 / above + np.exp(step) / below)
        if (is_long := self.transformed & ~(abs(step) < 0.5)).any():
            short = np.where(is_long, self.transform.value(self.transform.coordinate(point) + step), short)
        return np.where(self.transformed & (step != 0), short, point + step)

    def inside(self, points: np.ndarray) -> Any:
        tests = (points > self.low) & (points < self.high)
        return tests.all(axis=-1) if tests.ndim > 1 else np.bool_(all_hold(tests))

    def allowed(self, point: np.ndarray) -> np.ndarray:
        """With NaN for each coordinate that is outside its range."""
        above = (point > self.low) | (point == self.low) & self.closed[0]
        return np.where(above & ((point < self.high) | (point == self.high) & self.closed[1]), point, np.nan)

    def middle(self) -> np.ndarray:
        """A point of no particular merit: the middle of a range, or a unit from its one end."""
        return self._middle.copy()
