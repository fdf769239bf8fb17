"""One observed number as a monotone function of a standard variable, where an integral identity gives it so."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from symgen.runtime.distributions.scalar import LOGIT_REACH, clipped_inside, logit_of, with_ends
from symgen.runtime.numerics.interpolation import Interpolant
from symgen.runtime.numerics.quick import all_hold, lies_between
from symgen.runtime.ranges import Range

_POINTS_WORTH_A_TABLE = 4000
_MOMENT_STEPS = np.linspace(0, 5.5, 121)[:, None]
"""The logit of a level is the hyperbolic sine of a step."""
_TRIED_LEVELS = np.array([[0.1], [0.9]])


class StandardForm(NamedTuple):
    method: str
    """The method of NumPy's generator that draws the standard variable."""
    shapes: tuple[Any, ...]
    rising: bool
    standardised: Callable[[Any], Any]
    restored: Callable[[Any], Any]


def _cotangent(level: Any) -> Any:
    """Of pi times the level, with its digits near 0, 1/2 and 1."""
    return np.sin(np.pi * (0.5 - level)) / np.sin(np.pi * np.minimum(level, 1 - level))


_TAILS: dict[str, tuple[Callable[..., Any], ...]] = {
    "uniform": (lambda s: s, lambda s: 1 - s, lambda p: p, lambda p: 1 - p),
    "standard_normal": (special.ndtr, lambda s: special.ndtr(-s), special.ndtri, lambda p: -special.ndtri(p)),
    "standard_exponential": (
        lambda s: -np.expm1(-s),
        lambda s: np.exp(-s),
        lambda p: -np.log1p(-p),
        lambda p: -np.log(p),
    ),
    "standard_gamma": (special.gammainc, special.gammaincc, special.gammaincinv, special.gammainccinv),
    "beta": (special.betainc, special.betaincc, special.betaincinv, special.betainccinv),
    "logistic": (special.expit, lambda s: special.expit(-s), special.logit, lambda p: -special.logit(p)),
    "standard_cauchy": (
        lambda s: np.arctan2(1, -s) / np.pi,
        lambda s: np.arctan2(1, s) / np.pi,
        lambda p: -_cotangent(p),
        _cotangent,
    ),
}
"""The mass below a value and above it, and the inverses of those two."""


class ClosedDistribution:
    """Values broadcast against the rows of covariates, along their last axis."""

    def __init__(self, form: StandardForm, allowed: Range) -> None:
        self._form, self._low, self._high = form, allowed.low, allowed.high
        below, above, from_below, from_above = _TAILS[form.method]
        self._mass, self._rest = (below, above) if form.rising else (above, below)
        self._from_below, self._from_above = (from_below, from_above) if form.rising else (from_above, from_below)

    def keeps_digits(self) -> bool:
        """Whether the two maps undo each other, which fails where floats overflow or cannot tell values apart."""
        form = self._form
        standard = self._from_below(*form.shapes, _TRIED_LEVELS)
        return all_hold(abs(form.standardised(form.restored(standard)) - standard) < 1e-7 * abs(standard))

    def cdf(self, points: np.ndarray) -> np.ndarray:
        is_inner = lies_between(points, self._low, self._high)
        standard = self._form.standardised(points if is_inner else np.clip(points, self._low, self._high))
        if self._is_tabulated(points):
            levels = np.exp(np.minimum(self._log_masses(np.log(standard).ravel()), 0)).reshape(standard.shape)
        else:
            levels = self._mass(*self._form.shapes, standard)
        if is_inner:
            return levels.copy() if levels is points else levels
        return np.where(points <= self._low, 0.0, np.where(points >= self._high, 1.0, levels))

    def upper_tails(self, points: np.ndarray) -> np.ndarray | None:
        """At inner points. None for a standard variable that ends at 1, near which floats lose a tail's digits."""
        form = self._form
        return None if form.method in ("uniform", "beta") else self._rest(*form.shapes, form.standardised(points))

    def moment(self, centres: np.ndarray, order: int) -> np.ndarray | None:
        """As an integral of the quantiles. None unless the tails add nothing, and half the nodes give the same."""
        shapes, tails = self._form.shapes, special.expit(-np.sinh(_MOMENT_STEPS))
        standard = np.concatenate([self._from_below(*shapes, tails[:0:-1]), self._from_above(*shapes, tails)])
        masses = tails * (1 - tails) * np.cosh(_MOMENT_STEPS) * _MOMENT_STEPS[1]
        terms = (self._form.restored(standard) - centres) ** order * np.concatenate([masses[:0:-1], masses])
        found, allowed = terms.sum(axis=0), 1e-9 * abs(terms).sum(axis=0)
        gaps = abs(2 * terms[::2].sum(axis=0) - found) + 1e3 * (abs(terms[0]) + abs(terms[-1]))
        return found if all_hold(gaps < allowed) else None

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        if self._is_tabulated(levels):
            standard = np.exp(self._log_quantiles(logit_of(levels.ravel()))).reshape(levels.shape)
        else:
            standard = self._from_below(*self._form.shapes, levels)
        return with_ends(self._inside(standard), levels, self._low, self._high)

    def draws(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self._inside(getattr(random, self._form.method)(*self._form.shapes, size=count))

    def _inside(self, standard: np.ndarray) -> np.ndarray:
        points = self._form.restored(standard)
        return clipped_inside(points.copy() if points is standard else points, self._low, self._high)

    def _is_tabulated(self, values: np.ndarray) -> bool:
        """SciPy finds the incomplete gamma and beta functions and their inverses by iteration."""
        shapes = self._form.shapes
        return bool(shapes) and values.size >= _POINTS_WORTH_A_TABLE and not any(map(np.ndim, shapes))

    def _at_logits(self, logits: np.ndarray) -> np.ndarray:
        shapes, tail = self._form.shapes, special.expit(-abs(logits))
        return np.log(np.where(logits < 0, self._from_below(*shapes, tail), self._from_above(*shapes, tail)))

    @cached_property
    def _log_quantiles(self) -> Interpolant:
        return Interpolant(self._at_logits, -LOGIT_REACH, LOGIT_REACH, 0.1)

    @cached_property
    def _log_masses(self) -> Interpolant:
        low, high = np.sort(self._at_logits(np.array([-LOGIT_REACH, LOGIT_REACH])))
        return Interpolant(lambda u: np.log(self._mass(*self._form.shapes, np.exp(u))), max(low, high - 20), high)
