"""Fit a scalar family to parts of a sample: each column or group apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import Streamed
from symgen.runtime.data.summaries import States, Summary, Within, merge, summarise, values_of
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.solvers.context import part_context
from symgen.runtime.solvers.units import Estimate, Summaries, estimate_from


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
    fractions: np.ndarray = np.ones(len(names))
    if group is not None:
        fractions = rows.reduce(lambda block: np.bincount(block.columns[group], block.weights, len(names)), np.add)
        fractions = fractions / fractions.sum()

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

    return _fit_each(names, list(fractions), fit)


def _streamed_copy(rows: Streamed, group: int | None, k: int) -> Rows:
    def own(block: Block) -> Block:
        block = block if group is None else block.weighted(1.0 * (block.columns[group] == k))
        return replace(block, columns=_entries_of(block.columns, k))

    return rows.through(own, len(rows) if group is None else rows.reduce(lambda block: len(own(block)), np.add))


def _fit_each(names: Sequence[str], fractions: Sequence[float], fit: Estimate) -> tuple[Sequence[Any], Any]:
    results, loglik = [], 0.0
    for k, (name, fraction) in enumerate(zip(names, fractions, strict=True)):
        if not fraction:
            raise SymgenError(f"No estimate exists for {name}: it has no rows. Add some, or drop the category.")
        with part_context(k, name):
            estimates, own = fit(k)
        results.append(estimates)
        loglik += fraction * own
    return list(np.transpose(results)), loglik


def _entries_of(columns: Sequence[np.ndarray], k: int) -> list[np.ndarray]:
    return [column if column.ndim == 1 else np.ascontiguousarray(column[:, k]) for column in columns]


def _constants_of(constants: Sequence[Any], k: int) -> list[Any]:
    return [constant[k] if np.ndim(constant) else constant for constant in constants]
