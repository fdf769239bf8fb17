"""A Gaussian whose precision is block tridiagonal: the Kalman filter and smoother, by one banded factorisation.

Row i adds h'z + g'z_ - z'Pz/2 - z_'Bz_/2 + z'Cz_ to the log-density, where z_ is the row before. `rank` is 1 if z is
a vector, and 0 if it is a number.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from symgen.runtime.errors import Breakdown, require
from symgen.runtime.joint.elementary import inverse_of

_LEAST_PIVOT = 1e-11
"""Relative to its entry of the precision. Below it, fewer than five digits are left."""


class _Factorised:
    """The precision as L L^T, where L has the blocks `diagonal` and below them `below`."""

    def __init__(self, rank: int, *blocks: np.ndarray) -> None:
        own, self.before, cross = (block if rank else block[:, None, None] for block in blocks[:3])
        linear, self.earlier = (block if rank else block[:, None] for block in blocks[3:])
        (count, size), precision, linear = linear.shape, np.array(own), np.array(linear)
        precision[:-1] += self.before[1:]
        linear[:-1] += self.earlier[1:]
        bands = np.zeros((count, size, 2 * size))
        for j in range(size):
            bands[:, j, : size - j] = precision[:, j:, j]
            bands[:-1, j, size - j : 2 * size - j] = -cross[1:, :, j]
        entries = bands[..., 0].copy()
        self.bands, failed = lapack.dpbtrf(bands.reshape(-1, 2 * size).T, lower=True, overwrite_ab=True)
        bands = self.bands.T.reshape(bands.shape)
        require(
            not failed and (bands[..., 0] ** 2 > _LEAST_PIVOT * entries).all(),
            "the noise from one state to the next is too small beside the states' uncertainty for floating point",
            Breakdown,
        )
        self.diagonal, self.below = np.zeros((2, count, size, size))
        for j in range(size):
            self.diagonal[:, j:, j], self.below[:, :, j] = bands[:, j, : size - j], bands[:, j, size - j : 2 * size - j]
        self.log_pivots, self.whitened = np.log(bands[..., 0]), self._solved(linear, "N")

    def _solved(self, right: np.ndarray, transposed: str) -> np.ndarray:
        return lapack.dtbtrs(self.bands, right.reshape(-1, 1), uplo="L", trans=transposed)[0].reshape(right.shape)

    def values(self, noise: Any) -> np.ndarray:
        return self._solved(self.whitened + noise, "T")


def _triangular_inverses(lower: np.ndarray) -> np.ndarray:
    """Row by row for the whole stack, which is several times as fast as a LAPACK call for each small matrix."""
    inverse = np.zeros(lower.shape)
    for j in range(lower.shape[-1]):
        inverse[:, j, j] = 1
        inverse[:, j, :j] = -np.einsum("ik,ikl->il", lower[:, j, :j], inverse[:, :j, :j])
        inverse[:, j] /= lower[:, j, j, None]
    return inverse


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left * right if left.shape[-1] == 1 else np.ascontiguousarray(left) @ np.ascontiguousarray(right)


def _backward_sums(terms: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """V[i] = terms[i] + gains[i] V[i + 1] gains[i]^T, by skipping every other row and recursing."""
    if (count := len(terms)) == 1:
        return terms
    pairs, found = count // 2, np.empty(terms.shape)
    even, outer = terms[::2].copy(), gains[::2].copy()
    even[:pairs] += _times(_times(outer[:pairs], terms[1::2]), outer[:pairs].mT)
    outer[:pairs] = _times(outer[:pairs], gains[1::2])
    found[::2], found[1::2] = _backward_sums(even, outer), terms[1::2]
    found[1:-1:2] += _times(_times(gains[1:-1:2], found[2::2]), gains[1:-1:2].mT)
    return found


def smoothed_chain(rank: int, *inputs: Any) -> tuple[Any, ...]:
    """Each row's mean and covariance, its covariance with the row before, and the entropy of the whole."""
    *blocks, is_filtered = inputs
    chain = _Factorised(rank, *blocks)
    cross = np.zeros(chain.diagonal.shape)
    if is_filtered:  # Without what the next row says of this one.
        precision, linear = (
            _times(chain.diagonal, chain.diagonal.mT),
            np.einsum("ijk,ik->ij", chain.diagonal, chain.whitened),
        )
        precision[:-1] -= chain.before[1:]
        linear[:-1] -= chain.earlier[1:]
        covariance = inverse_of(precision)
        mean = np.einsum("ijk,ik->ij", covariance, linear)
    else:
        inverse = _triangular_inverses(chain.diagonal)
        gains = -_times(chain.below, inverse).mT
        mean, covariance = chain.values(0.0), _backward_sums(_times(inverse.mT, inverse), gains)
        cross[1:] = _times(covariance[1:], gains[:-1].mT)
    entropy = mean.size * (1 + np.log(2 * np.pi)) / 2 - chain.log_pivots.sum()
    return (mean, covariance, cross, entropy) if rank else (mean[:, 0], covariance[:, 0, 0], cross[:, 0, 0], entropy)


def chain_log_density(value: np.ndarray, rank: int, *blocks: np.ndarray) -> np.ndarray:
    """Of each row, given the rows after it."""
    chain = _Factorised(rank, *blocks)
    miss = value.reshape(len(value), -1) - chain.values(0.0)
    white = np.einsum("ijk,ij->ik", chain.diagonal, miss)
    white[:-1] += np.einsum("ijk,ij->ik", chain.below[:-1], miss[1:])
    return (chain.log_pivots - (white**2 + np.log(2 * np.pi)) / 2).sum(axis=1)


def chain_draws(random: np.random.Generator, shape: tuple[int, ...], rank: int, *blocks: np.ndarray) -> np.ndarray:
    """Several chains are one long one, as nothing couples a first row to the row before."""
    size = shape[-1:] * rank
    tails = [size * 2] * 3 + [size] * 2
    lead = shape[: len(shape) - rank]
    joined = (np.broadcast_to(block, lead + tail).reshape(-1, *tail) for block, tail in zip(blocks, tails, strict=True))
    chain = _Factorised(rank, *joined)
    return chain.values(random.standard_normal(chain.whitened.shape)).reshape(shape)
