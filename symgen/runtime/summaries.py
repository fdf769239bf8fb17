"""Statistics that are centred, so that they keep their digits, and that merge, so that one pass is enough.

Each kind says how to summarise a block, how to merge two summaries, and what number a summary stands for.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from symgen.runtime.errors import RowError, SymgenError, number
from symgen.runtime.rounding import EPSILON
from symgen.runtime.rows import Block

States = Mapping[str, Any]
_BEYOND_FLOATS = (
    "Powers of the data are too {} for floating point. Change the units, so that the values are nearer 1."
)


class Summary(Protocol):
    def of(self, name: str, block: Block, rows: dict[str, Any]) -> Any:
        """`rows` is where a Mean leaves its values for the summaries that are centred on it."""

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        """`both` holds the merged summaries that come before this one."""

    def value(self, state: Any) -> Any: ...


class Centre(NamedTuple):
    """A mean in two parts, whose sum has more digits than a float."""

    weight: Any
    near: Any
    rest: Any

    def minus(self, other: "Centre") -> Any:
        return (self.near - other.near) + (self.rest - other.rest)


class Spread(NamedTuple):
    values: np.ndarray
    deviations: np.ndarray
    centre: Centre


class Mean:
    def __init__(self, term: Callable[..., np.ndarray]) -> None:
        self.term = term

    def of(self, name: str, block: Block, rows: dict[str, Any]) -> Centre:
        values = self.term(*block.columns)
        near = block.sum(values) / block.total
        if not np.isfinite(near):
            _refuse_infinite(block, values)
        deviations = values - near
        rest = block.sum(deviations) / block.total
        if rest and abs(deviations[0]) < 1e3 * abs(rest):
            # The rows may all be equal. Centring again makes their deviations exactly zero.
            near = near + rest
            deviations = values - near
            rest = block.sum(deviations) / block.total
        rows[name] = Spread(values, deviations, Centre(block.total, near, rest))
        return Centre(block.total, near, rest)

    def merged(self, name: str, first: States, second: States, both: States) -> Centre:
        a, b = first[name], second[name]
        if a.weight < b.weight:
            a, b = b, a
        weight = a.weight + b.weight
        shift = a.rest + b.minus(a) * (b.weight / weight)
        near = a.near + shift
        return Centre(weight, near, shift - (near - a.near))

    def value(self, state: Centre) -> Any:
        return state.near + state.rest


class Covariance:
    """Of the terms of two Means."""

    def __init__(self, first: str, second: str) -> None:
        self.names = first, second

    def of(self, name: str, block: Block, rows: dict[str, Any]) -> Any:
        a, b = (rows[base] for base in self.names)
        weighted = a.deviations if block.weights is None else a.deviations * block.weights
        moment = np.einsum("i,i", weighted, b.deviations) / block.total
        if not np.isfinite(moment) or (a is b and moment < 1e-290 and a.deviations.any()):
            raise SymgenError(_BEYOND_FLOATS.format("small" if moment < 1 else "large"))
        return moment - a.centre.rest * b.centre.rest

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        u, v = self.names
        share, other = first[u].weight / both[u].weight, second[u].weight / both[u].weight
        apart = second[u].minus(first[u]) * second[v].minus(first[v])
        return share * first[name] + other * second[name] + share * other * apart

    def value(self, state: Any) -> Any:
        return state


_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(8)


class Gap:
    """mean(g(u)) - g(mean(u)), for the term u of a Mean and a smooth g. It has the sign of g''."""

    def __init__(
        self, base: str, g: Callable[..., Any], slope: Callable[..., Any], curvature: Callable[..., Any]
    ) -> None:
        self.base, self.g, self.slope, self.curvature = base, g, slope, curvature

    def of(self, name: str, block: Block, rows: dict[str, Any]) -> Any:
        values, deviations, centre = rows[self.base]
        heights, at_centre = self.g(values), self.g(centre.near)
        gap = block.sum(heights) / block.total - at_centre - self.slope(centre.near) * centre.rest
        if not np.isfinite(gap):
            _refuse_infinite(block, heights)
        if abs(gap) > 1e-3 * self._magnitude(centre.near):
            return gap
        above = self._above_tangent(values, deviations, centre.near)
        return block.sum(above) / block.total - self.curvature(centre.near) * centre.rest**2 / 2

    def _magnitude(self, centre: Any) -> Any:
        """What the rounding error of g near the centre is proportional to."""
        return abs(self.g(centre)) + abs(self.slope(centre) * centre)

    def _above_tangent(self, values: Any, deviations: Any, centre: Any) -> Any:
        """g less its tangent at the centre. Where that cancels, Taylor's integral of g'' gives it instead."""
        direct = self.g(values) - self.g(centre) - self.slope(centre) * deviations
        places = (1 + _GAUSS_NODES) / 2
        integral = sum(
            w * (1 - t) / 2 * self.curvature(centre + t * deviations)
            for t, w in zip(places, _GAUSS_WEIGHTS, strict=True)
        )
        close = integral * deviations * deviations
        return np.where(abs(close - direct) < 16 * EPSILON * self._magnitude(centre), close, direct)[()]

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        whole = both[self.base]
        gap = 0.0
        for part in (first, second):
            own = part[self.base]
            above = self._above_tangent(own.near + own.rest, own.minus(whole), whole.near + whole.rest)
            gap = gap + (part[name] + above) * (own.weight / whole.weight)
        return gap

    def value(self, state: Any) -> Any:
        return state


class Extreme:
    """`pick` is np.minimum or np.maximum."""

    def __init__(self, pick: np.ufunc, term: Callable[..., np.ndarray]) -> None:
        self.pick, self.term = pick, term

    def of(self, name: str, block: Block, rows: dict[str, Any]) -> Any:
        return self.pick.reduce(self.term(*block.columns))

    def merged(self, name: str, first: States, second: States, both: States) -> Any:
        return self.pick(first[name], second[name])

    def value(self, state: Any) -> Any:
        return state


def _refuse_infinite(block: Block, values: np.ndarray) -> None:
    k = int(np.argmin(np.isfinite(values)))
    row = [float(column[k]) for column in block.columns]
    if np.isfinite(values[k]) or any(abs(value) > 1e30 or 0 < abs(value) < 1e-30 for value in row):
        raise SymgenError(_BEYOND_FLOATS.format("large"))
    raise RowError(
        block.row(k),
        f"the density is zero or infinite at {', '.join(map(number, row))}, so the likelihood has no maximum. "
        "Correct or drop that row, or choose a family that allows it.",
    )


def summarise(summaries: Mapping[str, Summary], block: Block) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    return {name: summary.of(name, block, rows) for name, summary in summaries.items()}


def merge(summaries: Mapping[str, Summary], first: States, second: States) -> States:
    if not (first and second):
        return first or second
    both: dict[str, Any] = {}
    for name, summary in summaries.items():
        both[name] = summary.merged(name, first, second, both)
    return both
