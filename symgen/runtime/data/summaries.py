"""Statistics that are centred, so that they keep their digits, and that merge, so that one pass is enough."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.rows import Block, Grouped, Outer, Rows, less_row
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.errors import RowError, SymgenError, number
from symgen.runtime.numerics.quick import all_hold, any_holds, extremes
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import CANCELLED, UNDERFLOW
from symgen.runtime.numerics.transform import GAUSS_NODES, GAUSS_WEIGHTS
from symgen.runtime.stored import stored

States = Mapping[str, Any]
_LEAST_UNCENTRED = 2**13
"""With fewer numbers a copy costs next to nothing."""
_MOST_LISTED, _LEAST_MULTIPLIED = 16, 2**11
BEYOND_FLOATS = "Powers of the data are too {} for floating point. Change the units, so that the values are nearer 1."


@dataclass(frozen=True)
class Within:
    """Which rows a statistic is taken over: with extra weights, and apart for each combination of categories."""

    weight: Callable[..., np.ndarray] | None = None
    codes: Callable[..., tuple[np.ndarray, ...]] | None = None
    sizes: tuple[int, ...] = ()
    lengths: tuple[str, ...] = ()
    """The names of the sizes."""


class Cells:
    """One block, seen through a Within."""

    def __init__(self, block: Block, within: Within) -> None:
        self.block = block if within.weight is None else block.weighted(within.weight(*block.columns))
        self._codes, self._sizes = within.codes and within.codes(*self.block.columns), within.sizes
        self.is_grouped = bool(self._codes)
        self.total = self.sum(1.0) if self._codes else self.block.total
        if within.weight is not None:
            check_finite(self.block, self.block.weights, self.block.total)

    def sum(self, values: Any) -> Any:
        return self.block.sum(Grouped(values, self._codes, self._sizes) if self._codes else values)

    def mean(self, values: Any) -> Any:
        """Zero for a cell with no rows."""
        if not self._codes and self.total:
            return self.block.sum(values) / self.total
        return _fraction(self.sum(values), self.total)

    def may_be_close(self, values: np.ndarray, means: Any) -> bool:
        """Whether the rows of some cell may all be close to its mean. One that is not settles that."""
        if not self._codes:
            return _is_close(values[0], means)
        some, stretch = np.array(means), slice(50 * np.size(self.total))
        some[tuple(codes[stretch] for codes in self._codes)] = values[stretch]
        return _is_close(some, means)

    def by_row(self, cells: Any) -> Any:
        return cells[self._codes] if self._codes else cells


def _fraction(part: Any, whole: Any) -> Any:
    """Axes of `whole` are the leading ones."""
    if not isinstance(whole, np.ndarray):
        return part / whole if whole else part * 0
    return part / _leading(np.where(whole > 0, whole, np.inf), part)


def _leading(cells: Any, like: Any) -> Any:
    """A value for each cell, shaped to broadcast against an array whose leading axes are the cells."""
    return cells.reshape(cells.shape + (1,) * (np.ndim(like) - cells.ndim)) if isinstance(cells, np.ndarray) else cells


class Summary(ABC):
    """How to summarise a block, how to merge two summaries, and what number a summary stands for."""

    within = Within()

    @abstractmethod
    def of(self, name: str, block: Block, spreads: dict[str, Any]) -> Any:
        """`spreads` is where a Mean leaves its rows, for the summaries that are centred on it."""

    @abstractmethod
    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        """`both` holds the merged summaries that come before this one."""

    def value(self, state: Any) -> Any:
        return state


@stored
class Centre(NamedTuple):
    """A mean in two parts, whose sum has more digits than a float."""

    weight: Any
    near: Any
    rest: Any

    def minus(self, other: "Centre") -> Any:
        return (self.near - other.near) + (self.rest - other.rest)

    def share_of(self, whole: "Centre", like: Any) -> Any:
        return _leading(_fraction(self.weight, whole.weight), like)

    def joined(self, other: "Centre") -> "Centre":
        whole = Centre(self.weight + other.weight, 0, 0)
        if isinstance(self.weight, np.ndarray):
            swap = _leading(self.weight < other.weight, self.near)
            base, apart = np.where(swap, other.near, self.near), other.minus(self)
            shift = np.where(
                swap, other.rest - apart * self.share_of(whole, base), self.rest + apart * other.share_of(whole, base)
            )
        else:
            larger, smaller = (other, self) if self.weight < other.weight else (self, other)
            base, shift = larger.near, larger.rest + smaller.minus(larger) * _fraction(smaller.weight, whole.weight)
        near = base + shift
        return Centre(whole.weight, near, shift - (near - base))


class Spread:
    """A term's values in one block, around their mean."""

    def __init__(self, cells: Cells, values: np.ndarray) -> None:
        self.cells, self.values = cells, values
        self._deviations: Any = None
        self.near = cells.mean(values)
        self.rest = self.near * 0
        if type(values) is np.ndarray and len(values) and not cells.is_grouped and is_apart(values[0], self.near):
            return
        check_finite(cells.block, values, self.near)
        if len(values) and not isinstance(values, SparseRows) and cells.may_be_close(values, self.near):
            # The rows are close together, so the mean's rounding matters. Equal rows get deviations of exactly zero.
            self.near = self.near + cells.mean(self.deviations)
            self._deviations = None
            self.rest = cells.mean(self.deviations)

    @property
    def deviations(self) -> np.ndarray:
        if self._deviations is None:
            is_grouped = self.cells.is_grouped
            self._deviations = (
                self.values - self.cells.by_row(self.near) if is_grouped else less_row(self.values, self.near)
            )
        return self._deviations

    def uncentred_moment(self, outer: bool) -> Any:
        """The covariance from the values as they are, which saves a copy. None if over four bits would cancel."""
        if isinstance(values := self.values, SparseRows) or values.size < _LEAST_UNCENTRED or self.cells.is_grouped:
            return None
        first, squares = values[:32] - self.near, self.near**2
        if not (squares <= 8 * np.vecdot(first.T, first.T) / len(first)).all():
            return None
        moment = _mean_product(self.cells, values, values, outer) - _times(self.near, self.near, outer)
        return moment if (squares <= 15 * (np.diagonal(moment) if outer else moment)).all() else None

    @property
    def centre(self) -> Centre:
        return Centre(self.cells.total, self.near, self.rest)


def is_apart(row: Any, mean: Any) -> bool:
    """Whether a mean of a few entries is finite, and so far from a row that its rounding cannot matter."""
    if isinstance(mean, float):
        return CANCELLED * abs(mean) <= abs(row - mean) < np.inf
    if mean.ndim != 1 or len(mean) > _MOST_LISTED:
        return False
    return all(CANCELLED * abs(m) <= abs(r - m) < math.inf for r, m in zip(row.tolist(), mean.tolist()))  # noqa: B905


def _is_close(row: Any, mean: Any) -> bool:
    close = abs(row - mean) < CANCELLED * abs(mean)
    return bool(any_holds(close))


class Mean(Summary):
    def __init__(self, term: Callable[..., Any], within: Within = Summary.within) -> None:
        self.term, self.within = term, within

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Centre:
        cells = Cells(block, self.within)
        values = self.term(*cells.block.columns)
        if isinstance(values, Outer):
            check_finite(block, np.zeros(1), mean := cells.mean(values))
            return Centre(cells.total, mean, mean * 0)
        spreads[name] = Spread(cells, values)
        return spreads[name].centre

    def merged(self, name: str, first: States, second: States, both: States) -> Centre:
        return first[name].joined(second[name])

    def value(self, state: Centre) -> Any:
        return state.near + state.rest


class Share(Summary):
    """Of the total weight, in each cell."""

    def __init__(self, within: Within) -> None:
        self.within = within

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Any:
        return Cells(block, self.within).total

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        return first[name] + second[name]

    def value(self, state: Any) -> Any:
        return state / state.sum()


class Covariance(Summary):
    """Of the terms of two Means: entry by entry, or with `outer` as a matrix."""

    def __init__(self, first: str, second: str, within: Within = Summary.within, outer: bool = False) -> None:
        self.names, self.within, self.outer = (first, second), within, outer

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Any:
        a, b = (spreads[base] for base in self.names)
        if a is b and (moment := a.uncentred_moment(self.outer)) is not None:
            _check_size(np.diagonal(moment) if self.outer else moment, a)
            return moment
        moment = _mean_product(a.cells, a.deviations, b.deviations, self.outer)
        if a is b:
            _check_size(moment.diagonal() if self.outer else moment, a)
        return moment - _times(a.rest, b.rest, self.outer) if np.count_nonzero(a.rest) else moment

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        u, v = self.names
        fraction, other = first[u].share_of(both[u], first[name]), second[u].share_of(both[u], first[name])
        gap = second[u].minus(first[u])
        apart = other * _times(gap, gap if u == v else second[v].minus(first[v]), self.outer)
        return fraction * (first[name] + apart) + other * second[name]


class TotalVariance(Covariance):
    """The sum of the variances of a vector's entries."""

    def value(self, state: Any) -> Any:
        return state.sum()


def _times(a: Any, b: Any, outer: bool) -> Any:
    return np.multiply.outer(a, b) if outer else a * b


def _mean_product(cells: Cells, a: np.ndarray, b: np.ndarray, outer: bool) -> Any:
    if outer:
        is_plain = cells.block.weights is None and type(a) is type(b) is np.ndarray and not cells.is_grouped
        return a.T @ b / cells.total if is_plain else cells.mean(Outer(1, a, b))
    is_plain = not cells.is_grouped and cells.block.weights is None and isinstance(a, np.ndarray)
    return _dot(a, b) / cells.total if is_plain else cells.mean(a * b)


def _dot(a: np.ndarray, b: np.ndarray) -> Any:
    """In pieces short enough that BLAS does not wake its threads, which costs more than it saves here."""
    if a.ndim > 1:
        return np.einsum("i...,i...->...", a, b)
    whole = len(a) - len(a) % 8192
    rest = a[whole:] @ b[whole:]
    return np.vecdot(a[:whole].reshape(-1, 8192), b[:whole].reshape(-1, 8192)).sum() + rest if whole else rest


def _check_size(variance: Any, spread: Spread) -> None:
    least, greatest = extremes(variance) if isinstance(variance, np.ndarray) else (variance, variance)
    if not greatest < np.inf:
        raise SymgenError(BEYOND_FLOATS.format("large"))
    if least < UNDERFLOW and np.any((variance < UNDERFLOW) & (spread.cells.sum(abs(spread.deviations)) > 0)):
        raise SymgenError(BEYOND_FLOATS.format("small"))


class Gap(Summary):
    """mean(g(u)) - g(mean(u)), for the term u of a Mean and a smooth g. It has the sign of g''."""

    def __init__(
        self,
        base: str,
        g: Callable[..., Any],
        grad: Callable[..., Any],
        curvature: Callable[..., Any],
        within: Within = Summary.within,
    ) -> None:
        self.base, self.g, self.grad, self.curvature, self.within = base, g, grad, curvature, within

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Any:
        spread = spreads[self.base]
        cells, near = spread.cells, spread.near
        plain = self.g is np.log and cells.block.weights is None and isinstance(near, float)
        if not (plain and abs(mean := _sum_of_logs(spread.values) / cells.total) < np.inf):
            check_finite(cells.block, logliks := self.g(spread.values), mean := cells.mean(logliks))
        gap = mean - self.g(near)
        if not all_hold(abs(gap) > 1e-3 * self._magnitude(near)):
            above = self._above_tangent(spread.values, spread.deviations, cells.by_row(near))
            gap = cells.mean(above) - np.nan_to_num(self.curvature(near) * spread.rest**2 / 2, posinf=0, neginf=0)
        elif plain:
            return gap
        return np.where(_leading(cells.total, gap) > 0, gap, 0.0)[()]

    def _magnitude(self, centre: Any) -> Any:
        """What the rounding error of g near the centre is proportional to."""
        return abs(self.g(centre)) + abs(self.grad(centre) * centre)

    def _above_tangent(self, values: Any, deviations: Any, centre: Any) -> Any:
        """g less its tangent at the centre. Where that cancels, Taylor's integral of g'' gives it instead."""
        direct = self.g(values) - self.g(centre) - self.grad(centre) * deviations
        places = zip((1 + GAUSS_NODES) / 2, GAUSS_WEIGHTS, strict=True)
        close = (
            sum(w * (1 - t) / 2 * self.curvature(centre + t * deviations) for t, w in places) * deviations * deviations
        )
        return np.where(abs(close - direct) < 16 * EPSILON * self._magnitude(centre), close, direct)[()]

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        whole = both[self.base]
        centre, parts = whole.near + whole.rest, [(part[self.base], part[name]) for part in (first, second)]
        if not np.ndim(centre) and min(own.weight for own, _ in parts):
            gap = sum(own.weight * (gap + self.g(own.near)) for own, gap in parts) / whole.weight - self.g(centre)
            if abs(gap) > 1e-2 * self._magnitude(centre):
                return gap
        total: Any = 0.0
        for own, gap in parts:
            fraction, above = (
                own.share_of(whole, gap),
                self._above_tangent(own.near + own.rest, own.minus(whole), centre),
            )
            total = total + np.where(fraction > 0, fraction * (gap + above), 0.0)[()]
        return total


def _sum_of_logs(values: np.ndarray) -> Any:
    """One logarithm for each product of several. NaN if even short products leave the range of floats."""
    if len(values) < _LEAST_MULTIPLIED:
        return np.add.reduce(np.log(values))
    for count in (32, 8):
        whole = len(values) - len(values) % count
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            products = np.multiply.reduce(values[:whole].reshape(count, -1))
            return np.log(products).sum() + np.log(values[whole:]).sum()
    return np.nan


class Extreme(Summary):
    """`pick` is np.minimum or np.maximum."""

    def __init__(self, pick: np.ufunc, term: Callable[..., np.ndarray]) -> None:
        self.pick, self.term = pick, term

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Any:
        return self.pick.reduce(self.term(*block.columns))

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        return self.pick(first[name], second[name])


def check_finite(block: Block, values: Any, total: Any) -> None:
    """Blame a row if a total of these values is not finite."""
    if all_hold(np.isfinite(total)) if isinstance(total, np.ndarray) else abs(total) < np.inf:
        return
    place = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
    row = np.concatenate([np.ravel(column[place[0]]) for column in block.columns])
    if np.isfinite(values[place]) or np.any((abs(row) > 1e30) | ((row != 0) & (abs(row) < 1e-30))):
        raise SymgenError(BEYOND_FLOATS.format("large"))
    raise RowError(
        block.row(int(place[0])),
        f"the density is zero or infinite at {', '.join(map(number, row[:8]))}, so the likelihood has no maximum. "
        "Correct or drop that row, or choose a family that allows it.",
    )


def summarise(summaries: Mapping[str, Summary], block: Block) -> dict[str, Any]:
    spreads: dict[str, Spread] = {}
    return {name: summary.of(name, block, spreads) for name, summary in summaries.items()}


def merge(summaries: Mapping[str, Summary], first: States, second: States) -> States:
    if not (first and second):
        return first or second
    both: dict[str, Any] = {}
    for name, summary in summaries.items():
        both[name] = summary.merged(name, first, second, both)
    return both


Weighed = tuple[float, States]
"""The total weight of some rows, and their summaries' states."""


def merge_weighed(summaries: Mapping[str, Summary], first: Weighed, second: Weighed) -> Weighed:
    return first[0] + second[0], merge(summaries, first[1], second[1])


def summarise_rows(summaries: Mapping[str, Summary], rows: Rows) -> Weighed:
    """For rows that are checked already."""
    return rows.reduce(lambda block: (block.total, summarise(summaries, block)), partial(merge_weighed, summaries))


def values_of(summaries: Mapping[str, Summary], states: States) -> dict[str, Any]:
    return {name: summary.value(states[name]) for name, summary in summaries.items()}
