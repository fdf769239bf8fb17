"""Fit a scalar family to parts of a sample: each column or group apart, or the sample in other units."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.kernels import Units
from symgen.runtime.labels import Axes
from symgen.runtime.rows import Rows
from symgen.runtime.summaries import States, Summary, merge, summarise, values_of

Estimate = Callable[..., tuple[Sequence[Any], Any]]
Summaries = Callable[..., Mapping[str, Summary]]


def estimate_from(
    rows: Rows, constants: Sequence[Any], summaries_of: Summaries, estimate: Estimate
) -> tuple[Sequence[Any], Any]:
    """For rows that are checked already."""
    summaries = summaries_of(*constants)
    states: States = {}
    for block in rows.blocks():
        states = merge(summaries, states, summarise(summaries, block))
    return estimate(rows, Axes(), *constants, **values_of(summaries, states))


def each_copy(
    rows: Rows,
    names: Sequence[str],
    group: int | None,
    constants: Sequence[Any],
    summaries: Summaries,
    estimate: Estimate,
) -> tuple[Sequence[Any], Any]:
    """One copy for each entry of the vectors or, with `group`, for each category in that column."""
    rows = rows.prepared(lambda *columns: columns)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    results, height = [], 0.0
    for k, name in enumerate(names):
        picked = slice(None) if group is None else np.flatnonzero(rows.columns[group] == k)
        if not (share := weights[picked].sum() / weights.sum()):
            raise SymgenError(f"No estimate exists for {name}: it has no rows. Add some, or drop the category.")
        columns = tuple(
            column[picked] if column.ndim == 1 else np.ascontiguousarray(column[picked, k]) for column in rows.columns
        )
        part = Rows(columns, None if rows.weights is None else weights[picked], True)
        try:
            estimates, own = estimate_from(part, [c[k] if np.ndim(c) else c for c in constants], summaries, estimate)
        except RowError as error:
            raise RowError(int(np.arange(len(rows))[picked][error.row]), error.problem) from None
        except SymgenError as error:
            raise SymgenError(f"For {name}: {error}") from None
        results.append(estimates)
        height += share * own
    return list(np.transpose(results)), height


def in_own_units(
    rows: Rows, units: Units, constants: Sequence[Any], summaries: Summaries, estimate: Estimate
) -> tuple[Sequence[Any], Any] | None:
    """Bring the data near zero and unit spread, fit, and change back. None if they are so already."""
    first = next(rows.blocks()).columns[0]
    ordered = np.sort(first[:: max(1, len(first) // 200)])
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
