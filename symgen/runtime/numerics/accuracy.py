"""Generated functions, evaluated to a known accuracy.

The same code runs on up to three kinds of number. One bound for a whole block nearly always shows the floats to be
right. If not, a bound for each row finds those in doubt, and the back end works them out again in more digits.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from symgen.runtime.data.passes import backend
from symgen.runtime.data.rows import BLOCK_ROWS, Block, Grouped, Outer, Rows, added
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.numerics.enclosure import Enclosed, Inconclusive, blank
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.rounding import EPSILON, OVERFLOWED, UNKNOWN, Rounded, error_part, value_part

TOLERANCE = 1e-9
"""Of a value's error, relative to the greater of its size and one."""

Unit = float | Callable[[], float]
"""What an error is relative to, for a smaller value. A function is called only if that matters."""
_ROWS_AT_ONCE = 256
_FEW_ROWS, _MOST_BY_KEPT_BOUND = 1000, 2**11


def accurate_rows(
    function: Callable[..., Any],
    columns: Sequence[Any],
    arguments: Sequence[Any],
    possible: Any = True,
    unit: Unit = 1,
) -> np.ndarray:
    """A value for each row. From the first row that has none, or whose digits are lost, some are NaN.

    Errors are relative to the greater of a value's size and `unit`.
    """
    if possible is not True and not possible.all():
        values = np.full(len(possible), -np.inf)
        if possible.any():
            values[possible] = accurate_rows(
                function, [value_part(column)[possible] for column in columns], arguments, unit=unit
            )
        return values
    found = _by_kept_bound(function, columns, arguments, unit)
    if found is not None or (found := enclosed(function, *columns, *arguments, unit=unit)) is not None:
        is_whole = type(found) is np.ndarray and found.shape == (len(columns[0]),) and found.base is None
        return (
            found
            if is_whole and id(found) not in map(id, map(value_part, columns))
            else found + np.zeros(len(columns[0]))
        )
    unit, columns = unit() if callable(unit) else unit, [*map(value_part, columns)]
    if SparseRows in map(type, columns):
        return np.concatenate([accurate_rows(function, own, arguments, unit=unit) for own in _dense_parts(columns)])
    values, errors = _with_row_errors(function, columns, arguments)
    doubtful = np.flatnonzero(_is_doubtful(values, errors, unit))
    if len(doubtful):
        table = np.hstack([column[doubtful].reshape(len(doubtful), -1) for column in columns])
        _, firsts, copies = np.unique(table, return_index=True, return_inverse=True, axis=0)
        is_vanishing = (values == -np.inf) & (errors < UNKNOWN)  # It is below -1e158, if not beyond the floats.
        values[doubtful] = np.where(is_vanishing[doubtful], -np.inf, np.nan)
        for start in range(0, len(firsts), _ROWS_AT_ONCE):
            picks = doubtful[np.sort(firsts)[start : start + _ROWS_AT_ONCE]]
            precise = backend().precise_rows(function, [column[picks] for column in columns], arguments)
            values[picks] = np.where(np.isnan(precise), values[picks], precise)
            if np.isnan(values[picks]).any():
                break
        values[doubtful] = values[doubtful[firsts]][copies.ravel()]
    return values


def _by_kept_bound(function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any], unit: Unit) -> Any:
    """For a few rows a bound costs more than the values. So one is proved for all inputs of the same magnitudes."""
    boxes, values, count = list[Any](), [], len(columns)
    for k, part in enumerate((*columns, *arguments)):
        value = part.value if type(part) is Enclosed else part
        if type(value) is np.float64:
            boxes.append(((), *_powers_round(value)))
        elif type(value) is int:
            boxes.append(value)
        elif type(value) is np.ndarray and value.dtype == float and 0 < value.size <= _MOST_BY_KEPT_BOUND:
            low, high = extremes(value) if part is value else (part.low, part.high)
            shape = (1, *value.shape[1:]) if k < count else value.shape
            boxes.append((shape, _powers_round(low)[0], _powers_round(high)[1]))
        else:
            return None
        values.append(value)
    bound = _bound_over(function, *boxes)
    return function(*values) if bound is not None and _is_sure(bound, 0 if callable(unit) else unit) else None


def _powers_round(number: float) -> tuple[float, float]:
    """The powers of two on either side. Zero stays, and so does what no bound can hold."""
    if not 0 < abs(number) < 1e290:
        return number, number
    power = math.ldexp(1.0, math.frexp(number)[1])
    return (power / 2, power) if number > 0 else (-power, -power / 2)


@lru_cache(1024)
def _bound_over(function: Callable[..., Any], *boxes: Any) -> Enclosed | None:
    try:
        inputs = [box if type(box) is int else Enclosed(blank(box[0]), box[1], box[2], 0.0, 0.0) for box in boxes]
        return Enclosed.of(function(*inputs))
    except Inconclusive:
        return None


def with_extremes(columns: Sequence[Any]) -> list[Any]:
    """Columns of finite floats as Enclosed, so that a support's check and `accurate_rows` share one reading."""
    try:
        return [Enclosed.of(c) if type(c) is np.ndarray and c.dtype.kind == "f" else c for c in columns]
    except Inconclusive:
        return list(columns)


def accurate_in_own_units(function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any]) -> np.ndarray:
    """For a quantity with units, such as a mean. A value near zero is judged against the size of a typical row's."""

    def typical() -> float:
        step = len(columns[0]) // 16 + 1
        sizes = np.sort(np.abs(function(*(value_part(column)[::step] for column in columns), *arguments)), axis=None)
        sizes = sizes[np.isfinite(sizes)]
        return sizes[(len(sizes) - 1) // 2] if len(sizes) else 0

    return accurate_rows(function, columns, arguments, unit=typical)


def keeps_digits(function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any]) -> bool:
    """Whether floats give every row's value."""
    return enclosed(function, *columns, *arguments) is not None or not any(
        _is_doubtful(*_with_row_errors(function, own, arguments)).any() for own in _dense_parts(columns)
    )


def _dense_parts(columns: Sequence[Any]) -> Iterator[list[np.ndarray]]:
    """A bound for each row follows every entry, so sparse rows go a few at a time."""
    step = max(BLOCK_ROWS // max(math.prod(column.shape[1:]) for column in columns), 1)
    for start in range(0, len(columns[0]), step):
        yield [np.asarray(column[start : start + step]) for column in columns]


def accurate_results(function: Callable[..., Any], rows: Rows | None, *arguments: Any, **exact: Any) -> list[Any]:
    """The results of a function that takes means over the rows, if there are any. NaN where digits are lost."""

    def run(kind: Callable[[Any], Any], rows: Rows | None) -> Any:
        first = [] if rows is None else [TrackedRows(rows, kind)]
        return function(*first, *(_as(kind, part) for part in arguments), **exact)

    def with_errors(rows: Rows | None) -> tuple[list[Any], list[Any]]:
        found = run(Rounded, rows)
        return [*map(value_part, found)], [*map(error_part, found)]

    try:
        found = run(Enclosed.of, rows)
        if all(map(_is_sure, found)):
            return [*map(value_part, found)]
    except Inconclusive:
        pass
    values, errors = with_errors(rows)
    if rows is not None and len(rows) > _FEW_ROWS:
        # A mean that is small only because its rows cancel is as accurate as a sum can be.
        samples = zip(*with_errors(Rows(spread_rows(rows, 4), None, True)), strict=True)
        errors = [e / np.fmax(1, abs(v) - own) for e, (v, own) in zip(errors, samples, strict=True)]
    if not any(np.any(_is_doubtful(*pair)) for pair in zip(values, errors, strict=True)):
        return values
    precise = backend().precise_results(function, rows, (arguments, exact), values)
    return [np.where(_is_doubtful(v, e), p, v)[()] for v, e, p in zip(values, errors, precise, strict=True)]


def spread_rows(rows: Rows, count: int) -> tuple[np.ndarray, ...]:
    """The columns of about so many rows, from all through the sample."""
    step = len(rows) // count + 1
    if type(rows) is Rows and rows.weights is None and not rows.is_sparse:
        return tuple(rows.read(slice(None, None, step)))
    parts = rows.reduce(lambda block: [[column[::step].copy() for column in block.columns]], operator.add)
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


class TrackedRows:
    """Rows whose means are taken in another kind of number."""

    def __init__(self, rows: Any, kind: Callable[[Any], Any]) -> None:
        self._rows, self._kind = rows, kind

    def means(self, terms: Callable[..., Sequence[Any]]) -> list[Any]:
        total, *sums = self._rows.reduce(partial(self._sums, terms, self._kind), added)
        return [part / total for part in sums]

    def extreme(self, pick: np.ufunc, term: Callable[..., np.ndarray]) -> Any:
        return self._rows.extreme(pick, term)

    @staticmethod
    def _sums(terms: Callable[..., Sequence[Any]], kind: Callable[[Any], Any], block: Block) -> list[Any]:
        return [block.total, *[_sum(block, term) for term in terms(*[_as(kind, c) for c in block.columns])]]


def _sum(block: Block, term: Any) -> Any:
    factors = [term.values] if isinstance(term, Grouped) else term if isinstance(term, Outer) else [term]
    if Enclosed not in map(type, factors):
        return block.sum(term)
    bound: Any = reduce(operator.mul, [Enclosed.of(factor).bounds for factor in factors if factor is not None])
    total = block.sum(type(term)(*map(value_part, term)) if isinstance(term, tuple) else term.value)
    relative = bound.relative + 4 * EPSILON if bound.low >= 0 else math.inf
    return Enclosed.of(total, block.total * (bound.error + EPSILON * bound.size), relative)


def _as(kind: Callable[[Any], Any], quantity: Any) -> Any:
    """Sizes and the codes of labels stay whole numbers."""
    if type(quantity) in (int, Enclosed):
        return quantity
    if isinstance(quantity, float) or type(quantity) is np.ndarray and quantity.dtype.kind == "f":
        return kind(quantity)
    if kind is Rounded and isinstance(quantity, SparseRows):
        return Rounded(np.asarray(quantity))
    return kind(quantity) if isinstance(quantity, np.ndarray | SparseRows) and quantity.dtype.kind == "f" else quantity


def enclosed(function: Callable[..., Any], *inputs: Any, unit: Unit = 1) -> Any:
    """Its value, if one bound shows all of that to be right. Else None."""
    try:
        found = function(*[_as(Enclosed.of, part) for part in inputs])
        return value_part(found) if _is_sure(found, unit) else None
    except Inconclusive:
        return None


def _is_sure(result: Any, unit: Unit = 1) -> bool:
    result = Enclosed.of(result)
    return result.relative <= TOLERANCE or result.error <= TOLERANCE * (unit() if callable(unit) else unit)


def _with_row_errors(function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any]) -> tuple[Any, Any]:
    found, zeros = function(*(_as(Rounded, part) for part in (*columns, *arguments))), np.zeros(len(columns[0]))
    return value_part(found) + zeros, error_part(found) + zeros


def _is_doubtful(values: Any, errors: Any, unit: float = 1) -> Any:
    allowed = np.where(np.isinf(values), 1.5 * OVERFLOWED, TOLERANCE * np.maximum(unit, abs(values)))
    return np.logical_not(errors <= allowed)
