"""Sums of products of arrays, as matrix products that are sparse where labels pick the terms."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_BATCH = "Z"
_SMALL_PRODUCT = 3000
"""With fewer multiplications, one plain einsum is quickest."""
_SMALL_INDICATOR = 2**14
_CACHED_ENTRIES = 2**16

Operand = tuple[str, Any]
"""A letter for each axis, and the array."""


class OneHot(NamedTuple):
    """The matrix with a row for each label, and a 1 in that label's column."""

    labels: np.ndarray
    size: int


def contract(spec: str, *arrays: Any) -> Any:
    """As einsum. An array may be a OneHot, be None for all ones, or have one more axis in front, which is kept."""
    inputs, output = _parsed(spec)
    operands, indicators = [], []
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


def _product(operands: Sequence[Operand], output: str) -> Any:
    inputs = tuple(letters for letters, _ in operands)
    spec, path = _plan(inputs, output, tuple(array.shape for _, array in operands))
    if path is None:
        return np.einsum(spec, *(array for _, array in operands))
    left = list(operands)
    for step in path:
        taken = [left.pop(k) for k in sorted(step, reverse=True)]
        needed = output + "".join(letters for letters, _ in left)
        if len(taken) == 2:
            left.append(_pair(*taken, needed))
        else:
            kept = "".join(dict.fromkeys(c for letters, _ in taken for c in letters if c in needed))
            left.append((kept, np.einsum(f"{','.join(own for own, _ in taken)}->{kept}", *(a for _, a in taken))))
    return np.einsum(f"{left[0][0]}->{output}", left[0][1])


@lru_cache(maxsize=4096)
def _plan(inputs: tuple[str, ...], output: str, shapes: tuple[tuple[int, ...], ...]) -> tuple[str, Any]:
    spec = f"{','.join(inputs)}->{output}"
    sizes = {c: n for letters, shape in zip(inputs, shapes, strict=True) for c, n in zip(letters, shape, strict=True)}
    if len(inputs) == 1 or math.prod(sizes.values()) < _SMALL_PRODUCT:
        return spec, None
    blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
    return spec, np.einsum_path(spec, *blanks, optimize=("optimal" if len(inputs) < 6 else "greedy", 2**60))[0][1:]


def _pair(first: Operand, second: Operand, needed: str) -> Operand:
    """One matrix product, or a stack of them."""
    (a, left), (b, right) = _summed_alone(first, needed + second[0]), _summed_alone(second, needed + first[0])
    stack, inner = ([c for c in a if c in b and (c in needed) == way] for way in (True, False))
    rows, columns = [c for c in a if c not in b], [c for c in b if c not in a]
    kept, sizes = "".join(stack + rows + columns), dict(zip(a + b, left.shape + right.shape, strict=True))
    if not inner or (not (rows and columns) and math.prod(sizes[c] for c in stack) > 16):
        return kept, np.einsum(f"{a},{b}->{kept}", left, right)

    def matrices(letters: str, array: np.ndarray, *groups: list[str]) -> np.ndarray:
        turned = array.transpose([letters.index(c) for group in groups for c in group])
        return turned.reshape([math.prod(sizes[c] for c in group) for group in groups])

    product = matrices(a, left, stack, rows, inner) @ matrices(b, right, stack, inner, columns)
    return kept, product.reshape([sizes[c] for c in kept])


def _summed_alone(operand: Operand, needed: str) -> Operand:
    letters, array = operand
    kept = "".join(c for c in letters if c in needed)
    return operand if kept == letters else (kept, np.einsum(f"{letters}->{kept}", array))


def _scattered(row: str, indicators: Sequence[Operand], operands: Sequence[Operand], needed: str) -> list[Operand]:
    """Sum over the rows, each into the copies that its labels pick."""
    count, sizes = indicators[0][1].labels.shape[-1], [own.size for _, own in indicators]
    by_row, others = ([own for own in operands if (row in own[0]) == way] for way in (True, False))
    copies = "".join(letters[1] for letters, _ in indicators)
    if (  # Zero times one row's infinity would spoil every copy.
        (count * max(sizes) <= _SMALL_INDICATOR and all(np.isfinite(array.sum()) for _, array in by_row))
        or len(set(copies)) < len(copies)
        or any(c in own for c in copies for own, _ in by_row)
    ):
        dense = [
            (
                _BATCH * (own.labels.ndim - 1) + letters,
                np.eye(own.size)[own.labels] if own.size < 64 else 1.0 * (own.labels[..., None] == np.arange(own.size)),
            )
            for letters, own in indicators
        ]
        return [*operands, *dense]
    is_batched = any(own.labels.ndim > 1 for _, own in indicators)
    later = needed + "".join(letters for letters, _ in others)
    rest = "".join(
        dict.fromkeys(
            c for own, _ in by_row for c in own if c in later and c != row and not (is_batched and c == _BATCH)
        )
    )
    lead = _BATCH * (is_batched and any(_BATCH in own for own, _ in by_row))
    values = _product(by_row, lead + row + rest) if by_row else np.ones(count)
    labels = [own.labels for _, own in indicators]
    if len(labels) == 2 and not rest and not is_batched:
        for (k, (letters, array)), way in ((pair, way) for pair in enumerate(others) for way in (1, -1)):
            kept, gone = copies[::way]
            elsewhere = needed + "".join(own for j, (own, _) in enumerate(others) if j != k)
            if gone in letters and gone not in elsewhere and kept not in letters:
                matrix = sparse.coo_array((values, tuple(labels[::way])), shape=tuple(sizes[::way]))
                table = np.moveaxis(array, letters.index(gone), 0)
                product = matrix @ np.ascontiguousarray(table).reshape(len(table), -1)
                return [
                    *others[:k],
                    *others[k + 1 :],
                    (kept + letters.replace(gone, ""), product.reshape(-1, *table.shape[1:])),
                ]
    if is_batched:
        batch = max(len(own) for own in labels if own.ndim > 1)
        labels, sizes, copies = [np.arange(batch)[:, None], *labels], [batch, *sizes], _BATCH + copies
        values = np.broadcast_to(values, (batch, count, *values.shape[len(lead) + 1 :])).reshape(
            -1, *values.shape[len(lead) + 1 :]
        )
    codes, cells = np.ravel_multi_index(labels, sizes).ravel() if labels[1:] else labels[0], math.prod(sizes)
    if not rest:
        return [*others, (copies, np.bincount(codes, values, cells).reshape(sizes))]
    matrix = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(cells, len(codes)))
    return [*others, (copies + rest, (matrix @ values.reshape(len(codes), -1)).reshape(*sizes, *values.shape[1:]))]


def paired_dot(left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The entries (rows, columns) of left right^T."""
    if len(left) * len(right) <= 25 * len(rows):
        return np.take(left @ right.T, rows * len(right) + columns)
    left, right, found = np.ascontiguousarray(left), np.ascontiguousarray(right), np.empty(len(rows))
    for start in range(0, len(rows), length := max(_CACHED_ENTRIES // 4 // left.shape[1], 64)):
        part = slice(start, start + length)
        np.einsum("ik,ik->i", np.take(left, rows[part], 0), np.take(right, columns[part], 0), out=found[part])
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
