"""Whether chains have mixed: rank-normalised split R-hat and bulk effective sample size (Vehtari et al., 2021).

Draws have the axes (chains, draws, ...).
"""

import numpy as np
from scipy import fft, special

_ROUNDING = 1e-20
"""A variance of normal scores that is this small is zero."""


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata  # It takes longer to import than most fits take.

    ranks = rankdata(draws.reshape(-1, *draws.shape[2:]), axis=0)
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within the chains, and of them all."""
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)


def split_rhat(draws: np.ndarray) -> np.ndarray:
    """The greater of those for the draws and for their distances from the median.

    An entry that is the same in every draw has 1, and one that is stuck at different values has infinity.
    """
    halves, found = _halves(draws), np.ones(draws.shape[2:])
    for k, own in enumerate((halves, abs(halves - np.median(halves, axis=(0, 1))))):
        within, whole = _variances(_normal_scores(own))
        ratio = np.where(whole > _ROUNDING, np.where(within > _ROUNDING, np.sqrt(whole / within), np.inf), 1)
        found = np.maximum(found, ratio) if k else ratio
    return found[()]


def effective_size(draws: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed in pairs, for as long as those are positive and falling (Geyer's rule)."""
    chains = _normal_scores(_halves(draws))
    (within, whole), length = _variances(chains), chains.shape[1]
    spectrum = fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), axis=0)[: length - length % 2] / length
    correlations = 1 - (within - covariances) / whole
    correlations[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlations[::2] + correlations[1::2], 0), axis=0)
    count = chains.shape[0] * length
    return np.where(whole > _ROUNDING, count / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(count)), count)[()]
