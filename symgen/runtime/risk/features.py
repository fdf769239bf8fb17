"""Vectors whose inner products are a kernel's values: the rows of a pivoted Cholesky factor of its Gram matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, require
from symgen.runtime.stored import stored

Gram = Callable[[np.ndarray, np.ndarray], Any]
_ROWS_IN_A_GRAM = 2048


@stored
@dataclass(frozen=True, eq=False)
class KernelFeatures:
    kernel: Gram
    pivots: np.ndarray
    """Rows whose features span all the others'."""
    factor: np.ndarray

    def of(self, rows: np.ndarray, basis: np.ndarray | None = None) -> np.ndarray:
        """With a `basis` of a few directions, only the coordinates along them."""
        parts = (
            _gram(self.kernel, self.pivots, rows[k : k + _ROWS_IN_A_GRAM]) for k in range(0, len(rows), _ROWS_IN_A_GRAM)
        )
        if basis is not None:
            weights = linalg.solve_triangular(self.factor, basis, trans="T", lower=True, check_finite=False)
            return np.vstack([part.T @ weights for part in parts])
        return np.vstack(
            [linalg.solve_triangular(self.factor, part, lower=True, check_finite=False).T for part in parts]
        )


def kernel_features(kernel: Gram, rows: np.ndarray) -> tuple[KernelFeatures, np.ndarray]:
    require(callable(kernel), "kernel must be a function of two arrays of rows, which returns their Gram matrix.")
    gram = _gram(kernel, rows, rows)
    size = max(gram.max(), -gram.min()) or 1.0
    require((gram - gram.T).max() <= 1e-6 * size, "The kernel is not symmetric. Pass one with k(a, b) = k(b, a).")
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=1e-12 * size, lower=1)
    factor, order = np.triu(factor.T[: max(rank, 1)]).T, order - 1
    rest = order[rank:]
    if not rank or (len(rest) and abs(gram[np.ix_(rest, rest)] - factor[rank:] @ factor[rank:].T).max() > 1e-5 * size):
        raise SymgenError(
            "The kernel's Gram matrix on these rows is zero or not positive semidefinite, so it is no inner product of "
            "features. Pass another kernel."
        )
    return KernelFeatures(kernel, rows[order[:rank]], factor[:rank].copy("F")), factor.T.take(np.argsort(order), 1).T


def _gram(kernel: Gram, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    found = np.asarray(kernel(left, right), float)
    require(
        found.shape == (len(left), len(right)) and np.isfinite(found.sum()),
        f"For {len(left)} and {len(right)} rows, the kernel must return that many by that many finite numbers. It "
        f"returned the shape {found.shape}.",
    )
    return found
