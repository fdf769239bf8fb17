"""Refuse the first row that is outside the support, the domain or a constraint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import BLOCK_ROWS, Block, Rows
from symgen.runtime.errors import RowError, number
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.accuracy import with_extremes
from symgen.runtime.numerics.rounding import value_part
from symgen.runtime.numerics.tolerances import FEASIBLE
from symgen.runtime.ranges import Range

_LEAST_TALLIED = 2**15


def check_block(
    kernels: Kernels,
    sample: Sample,
    block: Block,
    ranges: Sequence[Range | None],
    names: Sequence[str],
    summed: Sequence[str] = (),
) -> None:
    """Refuse the first value that is outside its range. Labels are always checked."""
    for position, name in enumerate(names):
        column, allowed = block.columns[position], ranges[position]
        if kernels.layouts[name].categories is not None:
            if column.min() < 0:
                whole = sample.rows.columns[position]
                k, *entry = np.argwhere(column < 0)[0]
                label = np.asarray(whole.labels[(block.row(k), *entry)]).tolist()
                raise RowError(
                    block.row(k),
                    f"{name} is {label!r}, which is not among the categories {whole.categories.tolist()[:10]}. "
                    "Correct that row, or list the label.",
                )
        elif allowed is not None and not allowed.contains_all(column, name in summed):
            place = _first_outside(allowed, column := value_part(column))
            lengths = kernels.layouts[name].lengths
            where = f" in {sample.axes.place(lengths, place[1:])}" if lengths else ""
            cause = (
                "a missing value. Correct or drop that row"
                if np.isnan(column[place])
                else f"outside its support, {allowed.at(place, column.shape)}. Correct or drop that row, or "
                "choose a family that allows it"
            )
            raise RowError(block.row(int(place[0])), f"{name} is {number(column[place])}{where}: {cause}.")


def tallied(kernels: Kernels, sample: Sample) -> Block | None:
    """A long column of two values as those two rows, weighted by the counts that its check would make anyway."""
    (column, *others), counts, firsts = sample.rows.columns, np.zeros(2), np.zeros(2, int)
    if others or type(sample.rows) is not Rows or sample.rows.weights is not None or type(column) is not np.ndarray:
        return None
    if column.ndim > 1 or len(column) < _LEAST_TALLIED:
        return None
    low, high, _, step, *_ = kernels.widest_support(np.zeros(1), *sample.constants)[0]
    if not (type(low) is type(high) is int and high - low == step):
        return None
    for start in range(0, len(column), 2 * BLOCK_ROWS):
        for k, end in enumerate((low, high)):
            matches = column[start : start + 2 * BLOCK_ROWS] == end
            firsts[k] = firsts[k] if counts[k] else start + matches.argmax()
            counts[k] += np.count_nonzero(matches)
    is_all = counts.all() and counts.sum() == len(column)
    return Block([np.array([low, high], float)], counts, len(column), 0, firsts) if is_all else None


def _first_outside(allowed: Range, column: Any) -> tuple[int, ...]:
    """A missing value comes before any other."""
    wrong = missing if (missing := np.isnan(column)).any() else ~allowed.contains(column)
    row = int(np.argmin((~wrong).reshape(len(column), -1).all(axis=1)))
    return row, *np.argwhere(wrong[row])[0]


def check_covariates(kernels: Kernels, sample: Sample, block: Block) -> list[Any]:
    """For a block that holds only them. It returns them `with_extremes`."""
    blanks = [np.zeros((len(block), *sample.shape_of(kernels, name))) for name in kernels.data]
    ranges = kernels.widest_support(*blanks, *block.columns, *sample.constants)
    read_once = Block(with_extremes(block.columns), block.weights, block.total, block.start, block.kept)
    check_block(kernels, sample, read_once, ranges[len(blanks) :], kernels.given)
    check_domain(kernels, (*sample.params, *sample.constants), block)
    return read_once.columns


def check_domain(kernels: Kernels, constants: Sequence[Any], block: Block, occasion: str = "these parameters") -> None:
    """For a block whose last columns are the covariates."""
    if not kernels.domain:
        return
    for words, margin in kernels.domain(*block.columns[-len(kernels.given) :], *constants).items():
        if (outside := margin < -FEASIBLE * np.max(np.abs(margin))).any():
            raise RowError(
                block.row(int(np.argmax(outside))),
                f"the density needs {words} >= 0, which fails in this row at {occasion}. Check the row, or use a "
                "link that is defined for every value of the predictor.",
            )


def check_constraints(kernels: Kernels, sample: Sample, block: Block) -> None:
    for words, holds in kernels.constraints_met(block.columns, sample.constants).items():
        if not holds.all():
            raise RowError(
                block.row(int(np.argwhere(~holds)[0, 0])),
                f"the data do not meet the constraint {words}. Correct or drop that row.",
            )
