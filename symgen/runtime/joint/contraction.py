"""Sums of products of arrays, as matrix products that are sparse where labels pick the terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_BATCH = "Z"
_SMALL_PRODUCT = 3000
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
    if product := _dense_plan(spec, *[getattr(array, "shape", None) for array in arrays]):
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
    """For the usual case, in which every array is just as the letters say."""
    inputs, output = _parsed(spec)
    is_usual = all(shape is not None and len(shape) == len(own) for own, shape in zip(inputs, shapes, strict=True))
    return _plan(tuple(inputs), output, shapes) if is_usual else None


def _product(operands: Sequence[Operand], output: str) -> Any:
    inputs, arrays = zip(*operands, strict=True)
    return _plan(inputs, output, tuple([array.shape for array in arrays]))(*arrays)


@lru_cache(maxsize=4096)
def _plan(inputs: tuple[str, ...], output: str, shapes: tuple[tuple[int, ...], ...]) -> Product:
    """A sweep repeats the same products thousands of times, so all but the arithmetic is done once."""
    spec = f"{','.join(inputs)}->{output}"
    sizes = {c: n for letters, shape in zip(inputs, shapes, strict=True) for c, n in zip(letters, shape, strict=True)}
    if len(inputs) == 1 or math.prod(sizes.values()) * (len(inputs) - 1) < _SMALL_PRODUCT:
        return partial(np.einsum, spec)
    blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
    path = np.einsum_path(spec, *blanks, optimize=("optimal" if len(inputs) < 6 else "greedy", 2**60))[0][1:]
    left, steps = list(inputs), []
    for places in (sorted(step, reverse=True) for step in path):
        taken = [left.pop(k) for k in places]
        kept, product = _step(taken, output + "".join(left), sizes)
        left.append(kept)
        steps.append((places, product))
    order = [left[0].index(c) for c in output]

    def along_path(*arrays: Any) -> Any:
        waiting = list(arrays)
        for places, product in steps:
            waiting.append(product(*[waiting.pop(k) for k in places]))
        return waiting[0].transpose(order)[()]

    return along_path


def _step(inputs: Sequence[str], needed: str, sizes: Mapping[str, int]) -> tuple[str, Product]:
    """The letters of a product, and how to get it: as a stack of matrix products if it is one."""
    kept = "".join(dict.fromkeys(c for letters in inputs for c in letters if c in needed))
    plain = kept, partial(np.einsum, f"{','.join(inputs)}->{kept}")
    if len(inputs) != 2:
        return plain
    a, b = inputs
    stack, inner = ([c for c in a if c in b and (c in needed) == way] for way in (True, False))
    rows, columns = [c for c in a if c not in b and c in needed], [c for c in b if c not in a and c in needed]
    if not inner or (not (rows and columns) and math.prod(sizes[c] for c in stack) > 16):
        return plain

    def as_matrices(letters: str, *groups: list[str]) -> Product:
        alone = tuple(k for k, c in enumerate(letters) if not any(c in group for group in groups))
        remaining = [c for k, c in enumerate(letters) if k not in alone]
        order = [remaining.index(c) for group in groups for c in group]
        shape = [math.prod(sizes[c] for c in group) for group in groups]
        return lambda array: (array.sum(axis=alone) if alone else array).transpose(order).reshape(shape)

    first, second = as_matrices(a, stack, rows, inner), as_matrices(b, stack, inner, columns)
    shape = [sizes[c] for c in stack + rows + columns]
    return "".join(stack + rows + columns), lambda left, right: (first(left) @ second(right)).reshape(shape)


def _scattered(row: str, indicators: Sequence[Operand], operands: Sequence[Operand], needed: str) -> list[Operand]:
    """Sum over the rows, each into the copies that its labels pick."""
    by_row, others = ([own for own in operands if (row in own[0]) == way] for way in (True, False))
    labels, sizes = [own.labels for _, own in indicators], [own.size for _, own in indicators]
    copies, count = "".join(letters[1] for letters, _ in indicators), labels[0].shape[-1]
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
        np.einsum("ik,ik->i", left.take(rows[part], 0), right.take(columns[part], 0), out=found[part])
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
