"""Sums of products of arrays, as matrix products that are sparse where labels pick the terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from symgen.runtime.numerics.stacked import Stacked

_BATCH = "Z"
_SMALL_PRODUCT = 600
"""With fewer multiplications, one plain einsum is quickest."""
_SMALL_INDICATOR = 2**14
_CACHED_ENTRIES = 2**15

Operand = tuple[str, Any]
"""A letter for each axis, and the array."""
Product = Callable[..., Any]


class OneHot(NamedTuple):
    """The matrix with a row for each label, and a 1 in that label's column."""

    labels: np.ndarray
    size: int


def contract(spec: str, *arrays: Any) -> Any:
    """As einsum. An array may be a OneHot, be None for all ones, or have one more axis in front, which is kept."""
    if type(arrays[0]) is Stacked:
        return Stacked(contract(spec, *(getattr(array, "value", array) for array in arrays)))
    shapes: list[Any] = [getattr(array, "shape", type(array)) for array in arrays]
    if product := _dense_plan(spec, *shapes):
        return product(*arrays)
    (inputs, output), operands, indicators = _parsed(spec), [], []
    for letters, array in zip(inputs, arrays, strict=True):
        if type(array) is OneHot:
            indicators.append((letters, array))
        elif array is not None:
            operands.append((letters if array.ndim == len(letters) else _BATCH + letters, array))
    if any(own[:1] == _BATCH for own, _ in operands) or any(own.labels.ndim > 1 for _, own in indicators):
        output = _BATCH + output
    while indicators:
        row = indicators[0][0][0]
        same, indicators = ([own for own in indicators if (own[0][0] == row) == way] for way in (True, False))
        operands = _scattered(row, same, operands, output + "".join(letters for letters, _ in indicators))
    return _product(operands, output)


@lru_cache(maxsize=1024)
def _parsed(spec: str) -> tuple[list[str], str]:
    inputs, output = spec.split("->")
    return inputs.split(","), output


@lru_cache(maxsize=4096)
def _dense_plan(spec: str, *shapes: Any) -> Product | None:
    """For the usual case, with no OneHot. What is not an array has its type in place of a shape."""
    if OneHot in shapes:
        return None
    inputs, output = _parsed(spec)
    pairs = zip(inputs, shapes, strict=True)
    own = tuple(
        _BATCH + letters if type(shape) is tuple and shape[len(letters) :] else letters for letters, shape in pairs
    )
    return _plan(own, _BATCH + output if _BATCH in "".join(own) else output, shapes)


def _product(operands: Sequence[Operand], output: str) -> Any:
    inputs, arrays = zip(*operands, strict=True)
    return _plan(inputs, output, tuple([array.shape for array in arrays]))(*arrays)


@lru_cache(maxsize=4096)
def _plan(inputs: tuple[str, ...], output: str, shapes: tuple[Any, ...]) -> Product:
    """A sweep repeats the same products thousands of times, so each is written out once as one NumPy expression."""
    names = [f"a{k}" for k in range(len(inputs))]
    given = [own for own in zip(inputs, names, shapes, strict=True) if type(own[2]) is tuple]
    sizes = {c: n for letters, _, shape in given for c, n in zip(letters, shape, strict=True)}
    left = [(letters, name) for letters, name, _ in given]
    path: Any = [range(len(left))]
    if len(left) > 2 and math.prod(sizes.values()) * len(left) > _SMALL_PRODUCT:
        spec, blanks = f"{','.join(own for own, _ in left)}->{output}", [np.broadcast_to(0.0, own[2]) for own in given]
        path = np.einsum_path(spec, *blanks, optimize=("optimal" if len(left) < 6 else "greedy", 2**60))[0][1:]
    for places in path:
        taken = [left.pop(k) for k in sorted(places, reverse=True)][::-1]
        left.append(_step(taken, output + _letters(left), sizes))
    return eval(f"lambda {', '.join(names)}: {_arranged(left[0], output, sizes)}", {"einsum": np.einsum})


def _step(operands: Sequence[Operand], needed: str, sizes: Mapping[str, int]) -> Operand:
    """The letters and the source of a product: as matrix products if it is some. Each operand comes as its source."""
    inputs, sources = zip(*operands, strict=True)
    kept = "".join(c for c in dict.fromkeys(needed) if c in _letters(operands))
    plain = kept, f"einsum('{','.join(inputs)}->{kept}', {', '.join(sources)})"
    if len(inputs) != 2 or any(len(set(own)) < len(own) for own in inputs):
        return plain
    a, b = inputs
    stack, inner = ("".join(c for c in a if c in b and (c in needed) == way) for way in (True, False))
    rows, columns = ("".join(c for c in own if c not in other and c in needed) for own, other in ((a, b), (b, a)))
    if not inner and set(a + b) == set(kept):
        order = next((own for own in inputs if len(own) == len(kept)), kept)
        return order, f"({' * '.join(_arranged(own, order, sizes) for own in operands)})"
    if not inner or (stack and not (rows and columns)):
        return plain
    if columns and rows and kept.index(columns[0]) < kept.index(rows[0]):
        operands, rows, columns = operands[::-1], columns, rows
    first, second = (
        _arranged(own, [*filter(None, groups)], sizes)
        for own, groups in zip(operands, ((stack, rows, inner), (stack, inner, columns)), strict=True)
    )
    source, letters = f"({first} @ {second})" if stack else f"{first}.dot({second})", stack + rows + columns
    is_merged = max(map(len, (stack, rows, columns))) > 1
    return letters, f"{source}.reshape{tuple(sizes[c] for c in letters)}" if is_merged else source


def _arranged(operand: Operand, groups: Sequence[str], sizes: Mapping[str, int]) -> str:
    """Its source with an axis for each group of letters, of length one if it lacks them. Other axes are summed."""
    (letters, source), wanted = operand, "".join(groups)
    if alone := tuple(k for k, c in enumerate(letters) if c not in wanted):
        letters, source = "".join(c for c in letters if c in wanted), f"{source}.sum({alone})"
    if (order := tuple(letters.index(c) for c in wanted if c in letters)) != tuple(sorted(order)):
        source += ".T" if order == (1, 0) else f".transpose{order}"
    if len(wanted) > len(groups):
        return f"{source}.reshape{tuple(math.prod(sizes[c] for c in group) for group in groups)}"
    keys = [":" if c in letters else "None" for c in dropwhile(lambda c: c not in letters, wanted)]
    return f"{source}[{', '.join(keys)}]" if "None" in keys else source


def _scattered(row: str, indicators: Sequence[Operand], operands: Sequence[Operand], needed: str) -> list[Operand]:
    """Sum over the rows, each into the copies that its labels pick."""
    by_row, others = ([own for own in operands if (row in own[0]) == way] for way in (True, False))
    labels, sizes = [own.labels for _, own in indicators], [own.size for _, own in indicators]
    copies, count = "".join(letters[1] for letters, _ in indicators), labels[0].shape[-1]
    if len(labels) == 1 == labels[0].ndim and all(letters == row for letters, _ in by_row):
        return [*others, (copies, 1.0 * np.bincount(labels[0], _product(by_row, row) if by_row else None, sizes[0]))]
    # Zero times one row's infinity would spoil every copy.
    is_small = count * max(sizes) <= _SMALL_INDICATOR and all(np.isfinite(array.sum()) for _, array in by_row)
    if is_small or len(set(copies)) < len(copies) or set(copies) & set(_letters(by_row)):
        return [*operands, *(_written_out(*own) for own in indicators)]
    batch = max((len(own) for own in labels if own.ndim > 1), default=0)
    lead = _BATCH if batch and _BATCH in _letters(by_row) else ""
    rest = "".join(c for c in _letters(by_row) if c in needed + _letters(others) and c not in row + lead)
    values = _product(by_row, lead + row + rest) if by_row else np.ones(count)
    if len(labels) == 2 and not (rest or batch):
        for way in (1, -1):
            matrix = partial(sparse.coo_array, (values, tuple(labels[::way])), shape=tuple(sizes[::way]))
            if found := _through_sparse(matrix, copies[::way], others, needed):
                return found
    if batch:
        labels, sizes, copies = [np.arange(batch)[:, None], *labels], [batch, *sizes], _BATCH + copies
        tail = values.shape[len(lead) + 1 :]
        values = np.broadcast_to(values, (batch, count, *tail)).reshape(-1, *tail)
    codes, cells = np.ravel_multi_index(labels, sizes).ravel() if labels[1:] else labels[0], math.prod(sizes)
    if not rest:
        return [*others, (copies, np.bincount(codes, values, cells).reshape(sizes))]
    adder = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(cells, len(codes)))
    return [*others, (copies + rest, (adder @ values.reshape(len(codes), -1)).reshape(*sizes, *values.shape[1:]))]


def _letters(operands: Sequence[Operand]) -> str:
    return "".join(dict.fromkeys(c for letters, _ in operands for c in letters))


def _written_out(letters: str, indicator: OneHot) -> Operand:
    return _BATCH * (indicator.labels.ndim - 1) + letters, 1.0 * (
        indicator.labels[..., None] == np.arange(indicator.size)
    )


def _through_sparse(matrix: Callable[[], Any], axes: str, operands: Sequence[Operand], needed: str) -> list[Operand]:
    """The operands, with those on the matrix's second axis multiplied by it. Empty if that axis cannot be summed."""
    kept, gone = axes[0], axes[1]
    inner, outer = ([own for own in operands if (gone in own[0]) == way] for way in (True, False))
    if not inner or gone in needed or kept in _letters(inner):
        return []
    rest = "".join(c for c in _letters(inner) if c in needed + _letters(outer))
    table = np.ascontiguousarray(_product(inner, gone + rest))
    return [*outer, (kept + rest, (matrix() @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:]))]


def paired_dot(left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The entries (rows, columns) of left right^T."""
    if len(left) * len(right) <= 12 * len(rows):
        return np.take(left @ right.T, rows * len(right) + columns)
    left, right, found = np.ascontiguousarray(left), np.ascontiguousarray(right), np.empty(len(rows))
    for start in range(0, len(rows), length := max(_CACHED_ENTRIES // left.shape[1], 64)):
        part = slice(start, start + length)
        terms = left.take(rows[part], 0)
        terms *= right.take(columns[part], 0)
        terms.dot(np.ones(left.shape[1]), out=found[part])
    return found


def entries_at(table: np.ndarray, rank: int, *positions: Any) -> np.ndarray:
    """table[positions], for positions that broadcast to `rank` axes. A further axis in front of either is kept."""
    if table.ndim == len(positions):
        return table[positions]
    return table[(np.arange(len(table)).reshape(-1, *[1] * rank), *positions)]


def filled(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast to this shape, with any further axis in front."""
    value = np.asarray(value, float)
    return np.broadcast_to(value, value.shape[: max(value.ndim - len(shape), 0)] + shape)
