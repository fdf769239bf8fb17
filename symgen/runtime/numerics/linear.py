"""Linear algebra without explicit inverses. Rank is judged on scaled columns, so it does not depend on units."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.rounding import EPSILON, Tracked, tracks_rounding
from symgen.runtime.numerics.tolerances import NO_COMPONENT, SINGULAR


@tracks_rounding
def solve_vectors(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """matrix^-1 v, for a vector or for each row of vectors."""
    return solve_matrix(matrix, vectors.T).T if matrix.ndim == 2 else solve_matrix(matrix, vectors[..., None])[..., 0]


@tracks_rounding
def solve_matrix(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """matrix^-1 right: by Cholesky where it applies, and NaN where there is no inverse."""
    try:
        if matrix.ndim == 2 and right.ndim <= 2 and right.size and is_symmetric(matrix):
            _, solution, failed = linalg.lapack.dposv(matrix, right)
            if not failed:
                return solution
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


def quadratic_form(matrix: Any, vectors: Any) -> Any:
    """v' matrix^-1 v, for a vector or for each row of vectors."""
    if not isinstance(matrix, Tracked) or np.count_nonzero(matrix.error) or not (found := _whitening(matrix.value)):
        return dot(vectors, solve_vectors(matrix, vectors))
    white = vectors @ found[0].T
    return dot(white, white)


def log_determinant(matrix: Any) -> Any:
    if isinstance(matrix, Tracked) and not np.count_nonzero(matrix.error) and (found := _whitening(matrix.value)):
        return found[1]
    return _log_determinant(matrix)


@tracks_rounding
def _log_determinant(matrix: np.ndarray) -> Any:
    if matrix.ndim == 2 and is_symmetric(matrix) and not (found := linalg.lapack.dpotrf(matrix))[1]:
        return 2 * np.add.reduce(np.log(found[0].diagonal()))
    sign, size = np.linalg.slogdet(matrix)
    return np.where(sign >= 0, size, np.nan)[()]


def _whitening(matrix: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The inverse of a Cholesky factor, and the log-determinant, refined once if the matrix is ill-conditioned.

    None unless the matrix is positive definite, and far enough from singular for them to have ten digits.
    """
    return _whitening_of(matrix.astype(float).tobytes(), len(matrix)) if matrix.ndim == 2 else None


@lru_cache(1)
def _whitening_of(entries: bytes, count: int) -> tuple[np.ndarray, float] | None:
    """A density asks twice for each block."""
    matrix = np.frombuffer(entries).reshape(count, count)
    if not (is_symmetric(matrix) and matrix.diagonal().min() > 0):
        return None
    scale = np.exp2(np.rint(np.log2(matrix.diagonal()) / 2))
    scaled = matrix / scale / scale[:, None]
    factor, failed = linalg.lapack.dpotrf(scaled, lower=True)
    inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
    if failed or not (condition := np.vdot(inverse, inverse)) < 3e14:
        return None
    if condition > 1e4:
        short = np.round(factor * 2.0**25) / 2.0**25  # Its products are exact.
        residual = (scaled - short @ short.T) - short @ (factor - short).T - (factor - short) @ factor.T
        correction = np.linalg.cholesky(np.eye(len(matrix)) + inverse @ residual @ inverse.T)
        inverse = linalg.solve_triangular(correction, inverse, lower=True)
    return inverse / scale, -2 * np.log(inverse.diagonal() / scale).sum()


@tracks_rounding
def dot(left: np.ndarray, right: np.ndarray) -> Any:
    """Of vectors, or row by row."""
    return left @ right if right.ndim == 1 else right @ left if left.ndim == 1 else np.einsum("ij,ij->i", left, right)


def is_symmetric(matrices: np.ndarray) -> bool:
    has_same_bytes = (
        type(matrices) is np.ndarray and matrices.size < 400 and matrices.tobytes() == matrices.mT.tobytes()
    )
    return has_same_bytes or not np.count_nonzero(matrices != matrices.mT)


@tracks_rounding
def is_clearly_definite(matrices: np.ndarray) -> bool:
    """Of all, quickly: the least eigenvalue of a correlation matrix is over a third of its determinant."""
    if not is_symmetric(matrices):
        return False
    if matrices.ndim == 2:
        factor, failed = linalg.lapack.dpotrf(matrices)
        return not failed and math.prod((factor.diagonal() ** 2 / matrices.diagonal()).tolist()) > 1e-10
    try:
        pivots = np.linalg.cholesky(matrices).diagonal(axis1=-2, axis2=-1)
    except np.linalg.LinAlgError:
        return False
    return bool((pivots**2 / matrices.diagonal(axis1=-2, axis2=-1)).prod(axis=-1).min(initial=1) > 1e-10)


def are_definite(matrices: np.ndarray) -> Any:
    """Each of some finite symmetric matrices. Many small ones are eliminated side by side, for their pivots."""
    if matrices.ndim != 3 or len(matrices) < 4 * matrices.shape[1]:
        return np.linalg.eigvalsh(matrices)[..., 0] > 0
    rest = matrices.T.copy()
    for k in range(len(rest) - 1):
        rest[k + 1 :, k + 1 :] -= rest[k + 1 :, k, None] * (rest[k, k + 1 :] / np.where(rest[k, k] > 0, rest[k, k], 1))
    return (rest.diagonal() > 0).all(axis=1)


def require_definite(matrix: np.ndarray, names: Sequence[str], refusal: str) -> None:
    if is_clearly_definite(matrix):
        return
    scale = np.sqrt(np.maximum(matrix.diagonal(), 0))
    if not (scale > 0).all():
        flat = [name for name, spread in zip(names, scale, strict=True) if not spread > 0]
        raise SymgenError(refusal.replace("{place}", f"there is no spread in {_some_of(flat)}"))
    eigenvalues, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    if eigenvalues[0] <= 16 * EPSILON * eigenvalues[-1] * len(matrix) ** 0.5:
        raise SymgenError(refusal.replace("{place}", _dependence(axes[:, 0], names)))


def require_full_rank(factor: np.ndarray, names: Sequence[str], refusal: str) -> float:
    """Of a triangular factor of some columns. Returns the condition number of the scaled columns."""
    scale = np.hypot.reduce(factor, initial=0)  # A sum of squares might leave the range of floats.
    if np.count_nonzero(scale) < len(scale):
        raise SymgenError(refusal.replace("{place}", f"{names[int(np.argmin(scale))]} is zero in every row"))
    eigenvalues = np.linalg.svdvals(factor / scale)
    if eigenvalues[-1] <= SINGULAR * eigenvalues[0]:
        axes = np.linalg.svd(factor / scale)[2]
        raise SymgenError(refusal.replace("{place}", _dependence(axes[-1], names)))
    return float(eigenvalues[0] / eigenvalues[-1])


def _dependence(combination: np.ndarray, names: Sequence[str]) -> str:
    involved = [names[k] for k in np.flatnonzero(abs(combination) > NO_COMPONENT).tolist()]
    return f"{_some_of(involved)} are linearly dependent in this sample"


def _some_of(names: list[str]) -> str:
    return listed(names[:8] + ([f"{len(names) - 8} more"] if len(names) > 8 else []))
