"""Fit a scalar family to parts of a sample: each column or group apart, or the sample in other units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import Streamed, first_of
from symgen.runtime.data.summaries import States, Summary, Within, merge, summarise, summarise_rows, values_of
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.kernels import Units

Estimate = Callable[..., tuple[Sequence[Any], Any]]
Summaries = Callable[..., Mapping[str, Summary]]


def estimate_from(
    rows: Rows, constants: Sequence[Any], summaries_of: Summaries, estimate: Estimate
) -> tuple[Sequence[Any], Any]:
    """For rows that are checked already."""
    summaries = summaries_of(*constants)
    states = summarise_rows(summaries, rows)[1]
    return estimate(rows, Axes(), *constants, **values_of(summaries, states))


class CopyState(NamedTuple):
    """What one copy has seen."""

    weight: float
    states: States


class EachCopy(Summary):
    """A scalar family's summaries, for each entry of the vectors or, with `group`, each category in that column."""

    def __init__(
        self, length: str, count: int, group: int | None, constants: Sequence[Any], summaries: Summaries
    ) -> None:
        self.within, self._group = Within(lengths=(length,)), group
        self._summaries = [summaries(*_constants_of(constants, k)) for k in range(count)]

    def of(self, name: str, block: Block, spreads: Any) -> np.ndarray:
        parts = np.zeros(len(self._summaries), object)
        for k, summaries in enumerate(self._summaries):
            if self._group is None:
                own = replace(block, columns=_entries_of(block.columns, k))
            else:
                own = block.weighted(1.0 * (block.columns[self._group] == k))
            if len(own):
                parts[k] = CopyState(own.total, summarise(summaries, own))
        return parts

    def merged(self, name: str, first: States, second: States, both: States) -> np.ndarray:
        parts = np.zeros(len(self._summaries), object)
        for k, (summaries, a, b) in enumerate(zip(self._summaries, first[name], second[name], strict=True)):
            parts[k] = CopyState(a.weight + b.weight, merge(summaries, a.states, b.states)) if a and b else a or b
        return parts

    def value(self, state: np.ndarray) -> list[tuple[float, dict[str, Any]]]:
        pairs = zip(self._summaries, state, strict=True)
        return [(part.weight, values_of(summaries, part.states)) if part else (0.0, {}) for summaries, part in pairs]


def copies_from_summaries(
    parts: Sequence[tuple[float, Mapping[str, Any]]],
    names: Sequence[str],
    group: int | None,
    constants: Sequence[Any],
    estimate: Estimate,
) -> tuple[Sequence[Any], Any]:
    """From the value of an EachCopy."""
    total = parts[0][0] if group is None else sum(weight for weight, _ in parts)

    def fit(k: int) -> tuple[Sequence[Any], Any]:
        return estimate(None, Axes(), *_constants_of(constants, k), **parts[k][1])

    return _fit_each(names, [weight / total for weight, _ in parts], fit)


def each_copy(
    rows: Rows,
    names: Sequence[str],
    group: int | None,
    constants: Sequence[Any],
    summaries: Summaries,
    estimate: Estimate,
) -> tuple[Sequence[Any], Any]:
    """For copies whose estimate needs the rows themselves."""
    rows = rows.prepared(lambda *columns: columns)
    shares: np.ndarray = np.ones(len(names))
    if group is not None:
        shares = rows.reduce(lambda block: np.bincount(block.columns[group], block.weights, len(names)), np.add)
        shares = shares / shares.sum()

    def fit(k: int) -> tuple[Sequence[Any], Any]:
        if isinstance(rows, Streamed):
            return estimate_from(_streamed_copy(rows, group, k), _constants_of(constants, k), summaries, estimate)
        picked = slice(None) if group is None else np.flatnonzero(rows.columns[group] == k)
        columns = _entries_of([column[picked] for column in rows.columns], k)
        part = Rows(tuple(columns), None if rows.weights is None else rows.weights[picked], True)
        try:
            return estimate_from(part, _constants_of(constants, k), summaries, estimate)
        except RowError as error:
            raise RowError(int(np.arange(len(rows))[picked][error.row]), error.problem) from None

    return _fit_each(names, list(shares), fit)


def _streamed_copy(rows: Streamed, group: int | None, k: int) -> Rows:
    def own(block: Block) -> Block:
        block = block if group is None else block.weighted(1.0 * (block.columns[group] == k))
        return replace(block, columns=_entries_of(block.columns, k))

    return rows.through(own, len(rows) if group is None else rows.reduce(lambda block: len(own(block)), np.add))


def _fit_each(names: Sequence[str], shares: Sequence[float], fit: Estimate) -> tuple[Sequence[Any], Any]:
    results, height = [], 0.0
    for k, (name, share) in enumerate(zip(names, shares, strict=True)):
        if not share:
            raise SymgenError(f"No estimate exists for {name}: it has no rows. Add some, or drop the category.")
        try:
            estimates, own = fit(k)
        except RowError:
            raise
        except SymgenError as error:
            raise SymgenError(f"For {name}: {error}") from None
        results.append(estimates)
        height += share * own
    return list(np.transpose(results)), height


def _entries_of(columns: Sequence[np.ndarray], k: int) -> list[np.ndarray]:
    return [column if column.ndim == 1 else np.ascontiguousarray(column[:, k]) for column in columns]


def _constants_of(constants: Sequence[Any], k: int) -> list[Any]:
    return [constant[k] if np.ndim(constant) else constant for constant in constants]


def _some_in_order(block: Block) -> np.ndarray:
    return np.sort(block.columns[0][:: max(1, len(block) // 200)])


def in_own_units(
    rows: Rows, units: Units, constants: Sequence[Any], summaries: Summaries, estimate: Estimate
) -> tuple[Sequence[Any], Any] | None:
    """Bring the data near zero and unit spread, fit, and change back. None if they are so already."""
    ordered = first_of(rows, _some_in_order)
    if len(ordered) < 100 and isinstance(rows, Streamed):  # The first partition may be tiny.
        ordered = np.sort(rows.thinned(200).columns[0])
    middle, reach = ordered[len(ordered) // 2], ordered[len(ordered) * 3 // 4] - ordered[len(ordered) // 4]
    reach = reach or ordered[-1] - ordered[0]
    shift = middle if units.shifts and abs(middle) > units.reach * reach > 0 else 0.0
    size = reach if units.shifts else max(abs(middle), reach)
    # A power of two changes no digit.
    scale = (
        2.0 ** np.round(np.log2(size))
        if any(units.powers) and np.log(units.reach) < abs(np.log(size)) < np.inf
        else 1.0
    )
    if scale == 1 and not shift:
        return None
    changes = [
        (scale**power, shift * move)
        for power, move in zip(units.powers, units.shifts or [0] * len(units.powers), strict=True)
    ]
    own = [
        (value - offset) / factor
        for value, (factor, offset) in zip(constants, changes[len(changes) - len(constants) :], strict=True)
    ]
    try:
        estimates, height = estimate_from(
            rows.prepared(lambda column: ((column - shift) / scale,)), own, summaries, estimate
        )
    except RowError:
        return None
    except SymgenError as error:
        units_used = f" (Values here are for the data less {shift:.6g}, over {scale:.6g}.)"
        raise SymgenError(f"{error}{units_used * any(digit in str(error) for digit in '123456789')}") from None
    return [
        value * factor + offset for value, (factor, offset) in zip(estimates, changes, strict=False)
    ], height - np.log(scale)
