"""A search in the data's own units, for a family that a change of units maps onto itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import Streamed, first_of
from symgen.runtime.data.summaries import Summary, summarise_rows, values_of
from symgen.runtime.errors import RowError
from symgen.runtime.kernels import Kernels, Units
from symgen.runtime.solvers.context import nested_context

Estimate = Callable[..., tuple[Sequence[Any], Any]]
Summaries = Callable[..., Mapping[str, Summary]]


def estimate_from(
    rows: Rows, constants: Sequence[Any], summaries_of: Summaries, estimate: Estimate
) -> tuple[Sequence[Any], Any]:
    """For rows that are checked already."""
    summaries = summaries_of(*constants)
    states = summarise_rows(summaries, rows)[1]
    return estimate(rows, Axes(), *constants, **values_of(summaries, states))


def _some_in_order(block: Block) -> np.ndarray:
    return np.sort(block.columns[0][:: max(1, len(block) // 200)])


def in_own_units(
    rows: Rows, kernels: Kernels, units: Units, constants: Sequence[Any]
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
        if any(units.powers) and 0 < size < np.inf and not 1 / units.reach <= size <= units.reach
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

    def converted(name: str, value: Any) -> Any:
        factor, offset = changes[kernels.params.index(name)]
        return (value - offset) / factor

    def reworded(words: str) -> str:
        has_values = any(digit in words for digit in "123456789")
        return f"{words} (Values here are for the data less {shift:.6g}, over {scale:.6g}.)" if has_values else words

    try:
        with nested_context(converted, reworded):
            rows = rows.prepared(lambda column: ((column - shift) / scale,))
            estimates, loglik = estimate_from(rows, own, kernels.summaries, kernels.estimate)
    except RowError:
        return None
    return [
        value * factor + offset for value, (factor, offset) in zip(estimates, changes, strict=False)
    ], loglik - np.log(scale)
