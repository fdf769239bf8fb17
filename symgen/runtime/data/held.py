"""Rows that are kept for later, and that the user may change meanwhile."""

import operator
import sys
from functools import cache
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Coded
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.data.streamed import is_distant
from symgen.runtime.errors import require
from symgen.runtime.stored import stored

_MOST_COPIED = 2**20
_CHECKED_AT_ONCE = 2**13


@stored
class HeldRows:
    """A copy of a small sample, or a large one itself with checksums. A pickle has neither."""

    def __init__(self, rows: Rows) -> None:
        self.size = sys.maxsize if is_distant(rows) else rows.size  # No pass over a cluster counts as quick.
        self._checksums = _checksums(rows) if self.size > _MOST_COPIED else None
        if self._checksums is None:
            weights = None if rows.weights is None else rows.weights.copy()
            rows = Rows(tuple(map(_copied, rows.columns)), weights, rows.typed)
        self._rows: Rows | None = rows

    def __getstate__(self) -> dict[str, Any]:
        return {"size": self.size, "_checksums": None, "_rows": None}

    def __deepcopy__(self, memo: Any) -> "HeldRows":
        return self

    def checked(self) -> Rows:
        require(
            self._rows is not None,
            "This needs the rows, which a pickled fit does not carry. Ask for it before pickling, and the result is "
            "kept; or fit again.",
        )
        assert self._rows is not None
        require(
            self._checksums is None or np.array_equal(self._checksums, _checksums(self._rows), equal_nan=True),
            "The data have changed since the fit, and this needs them as they were. Fit again, or pass fit a copy.",
        )
        return self._rows


def _copied(column: Any) -> Any:
    if isinstance(column, Coded):
        return Coded(column.labels.copy(), column.categories)
    return column.copy() if isinstance(column, SparseRows) else np.array(column)


@cache
def _checking_weights() -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, _CHECKED_AT_ONCE)


def _checksums(rows: Rows) -> np.ndarray:
    """Random combinations of short stretches: several times faster than a hash, and blind only to rounding."""
    return np.concatenate(rows.reduce(_block_checksums, operator.iadd))


def _block_checksums(block: Block) -> list[np.ndarray]:
    weights, sums = _checking_weights(), []
    parts = [part for part in (*block.columns, block.weights, block.kept) if part is not None]
    for part in (own for whole in parts for own in (whole.arrays() if isinstance(whole, SparseRows) else [whole])):
        flat = part.ravel("K").astype(float, copy=False)
        whole = len(flat) - len(flat) % len(weights)
        sums += [np.einsum("ij,j->i", flat[:whole].reshape(-1, len(weights)), weights)]
        sums += [np.einsum("j,j->", flat[whole:], weights[: len(flat) - whole])[None]]
    return sums
