"""The probability of each row's interval and its derivatives, for generated code.

Rows with the same density share their work: the ends of all their intervals cut the support into pieces, each piece
is integrated or summed once, and a row adds up its own pieces.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from symgen.runtime.distributions.intervals import IntervalRule, interval_rules
from symgen.runtime.numerics.rounding import tracks_rounding

_MOST_REMEMBERED = 20_000
_remembered_pieces: dict[Any, "IntervalPieces"] = {}


@tracks_rounding
def log_mass(log_density: Callable[..., Any], *arguments: Any) -> Any:
    """`arguments` are the support's ends and step (0 for none), the interval's ends, and then the density's own."""
    return _pieces_for(log_density, arguments).totals(None)


@tracks_rounding
def mass_ratio(integrand: Callable[..., Any], log_density: Callable[..., Any], *arguments: Any) -> Any:
    """The mean within the interval of a function whose mean over the support is zero, as a score's is."""
    return _pieces_for(log_density, arguments).totals(integrand)


def _pieces_for(log_density: Callable[..., Any], arguments: tuple[Any, ...]) -> "IntervalPieces":
    """The last few are kept, as a gradient and a Hessian ask for the same."""
    arrays, code = [np.asarray(argument, float) for argument in arguments], log_density.__code__
    key = (code.co_code, code.co_consts, code.co_names, *((array.shape, array.tobytes()) for array in arrays))
    if (found := _remembered_pieces.get(key)) is None:
        found = IntervalPieces(log_density, *arrays)
        if found.count <= _MOST_REMEMBERED:
            if len(_remembered_pieces) > 4:
                _remembered_pieces.clear()
            found.rules = list(found.rules)
            _remembered_pieces[key] = found
    return found


class IntervalPieces:
    def __init__(self, log_density: Callable[..., Any], *arguments: np.ndarray) -> None:
        step = float(arguments[2].max(initial=0))
        # Ends on a lattice are exact, though a bound on rounding moves them.
        first, last, _, low, high = (np.round(end / step, 6) * step if step else end for end in arguments[:5])
        densities, which = _distinct_rows(np.broadcast_arrays(first, last, *arguments[5:]))
        which, low, high = np.broadcast_arrays(which, low, high + step)
        self._is_empty, self._is_wanted = low >= high, low < high
        owners, cuts, places = _distinct_cuts(*(part[self._is_wanted] for part in (which, low, high)))
        self._starts, self._stops = np.split(places, 2)
        entering, leaving = (np.bincount(ends, minlength=len(cuts)) for ends in (self._starts, self._stops))
        self._covered, self.count = np.flatnonzero(np.cumsum(entering - leaving)), len(cuts)
        table = densities[owners[self._covered]]
        self._values = table[:, 2:]

        def of_rows(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
            return log_density(points, *(column[rows] for column in self._values.T)) + np.zeros(points.shape)

        ends = table[:, 0], table[:, 1], np.full(len(table), step), cuts[self._covered], cuts[self._covered + 1] - step
        self.rules: Iterable[IntervalRule] = interval_rules(of_rows, *ends, rough=low.ndim > 1, complement=True)

    def totals(self, integrand: Callable[..., Any] | None) -> Any:
        """For each row, the mean of the integrand, or without one the logarithm of the mass."""
        pieces = np.full((2 if integrand else 1, self.count), np.nan)
        for rule in self.rules:
            pieces[0, self._covered[rule.rows]] = rule.log_mass
            if integrand:
                terms = integrand(rule.points, *self._values[rule.rows].T[..., None]) * rule.weights
                pieces[1, self._covered[rule.rows]] = np.where(rule.weights == 0, 0, terms).sum(axis=1)
        found = np.where(self._is_empty & (integrand is None), -np.inf, np.nan)
        found[self._is_wanted] = _over_runs(pieces, self._starts, self._stops)[-1]
        return found[()]


def _distinct_rows(columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """And where each of the given ones is among them."""
    table = np.stack(columns, axis=-1).reshape(-1, len(columns))
    _, firsts, places = np.unique(table.view(f"V{table.itemsize * len(columns)}").ravel(), True, True)
    return table[firsts], places.reshape(columns[0].shape)


def _distinct_cuts(which: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cut's density and point, in order, and the places among them of the lows and then the highs."""
    points, ranks = np.unique(np.concatenate([low, high]), return_inverse=True)
    keys, places = np.unique(np.tile(which, 2) * len(points) + ranks, return_inverse=True)
    return keys // max(len(points), 1), points[keys % max(len(points), 1)], places


def _over_runs(pieces: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """By blocks of 1, 2, 4, ... pieces. A difference of cumulative sums would lose the digits of a short run."""
    found, places, left = pieces[:, starts], starts + 1, stops - starts - 1
    for width in 2 ** np.arange(int(left.max(initial=0)).bit_length()):
        pieces = _pooled(pieces[:, : -width // 2], pieces[:, width // 2 :]) if width > 1 else pieces
        rows = np.flatnonzero(left & width)
        found[:, rows] = _pooled(found[:, rows], pieces[:, places[rows]])
        places[rows] += width
    return found


def _pooled(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each has a log-mass, and perhaps a mean below it."""
    total = np.logaddexp(one[:1], other[:1])
    shares = (np.exp(part[0] - total) for part in (one, other))
    means = (np.where(share == 0, 0, share * part[1:]) for share, part in zip(shares, (one, other), strict=True))
    return np.vstack([total, sum(means)])
