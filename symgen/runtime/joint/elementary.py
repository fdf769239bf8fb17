"""Small functions that generated updates call, for stacks of arrays."""

from typing import Any

import numpy as np
from scipy import linalg, special

from symgen.runtime.errors import Breakdown
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range

LOG_ZERO = -1e100
"""It stands for the logarithm of zero, so that zero times it is zero."""
IMPOSSIBLE = -1e50
"""A log-density below this holds such a logarithm."""


def floored_log(value: Any) -> Any:
    return np.maximum(np.log(value), LOG_ZERO)


def log_step(margin: Any) -> Any:
    return np.where(margin >= 0, 0.0, LOG_ZERO)


def cholesky_of(matrices: np.ndarray) -> np.ndarray:
    if matrices.ndim == 2 and not (found := linalg.lapack.dpotrf(matrices, lower=True))[1]:  # NumPy's call is slower.
        return found[0]
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        raise Breakdown("a matrix that must be positive definite has become singular") from None


def inverse_of(matrices: np.ndarray) -> np.ndarray:
    root = covariance_root(matrices)
    return root @ root.mT


def log_det_of(matrices: np.ndarray) -> Any:
    return 2 * np.log(cholesky_of(matrices).diagonal(0, -2, -1)).sum(axis=-1)


def covariance_root(precisions: np.ndarray) -> np.ndarray:
    """R, with R R^T the inverse. The rows are scaled first, so that the pivots do not depend on units."""
    if (factor := cholesky_of(precisions)).ndim == 2:
        return linalg.lapack.dtrtri(factor, lower=True)[0].T
    scale = np.sqrt(np.diagonal(precisions, axis1=-2, axis2=-1))[..., None]
    return np.linalg.inv((factor / scale).mT) / scale


def scaled_exponentials(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(logits - shift), and the shift that makes the greatest along the last axis one."""
    shift = logits.max(axis=-1)
    return np.exp(terms := np.subtract(logits, shift[..., None], order="C"), out=terms), shift


def normalised_logits(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities along the last axis, and the logarithm of the total that they were divided by."""
    # NumPy reduces a short last axis slowly.
    terms = logits.transpose(-1, *range(logits.ndim - 1)).copy()
    shift = terms.max(axis=0)
    terms -= shift
    whole = np.exp(terms, out=terms).sum(axis=0)
    terms /= whole
    return terms.transpose(*range(1, terms.ndim), 0), np.log(whole) + shift


def in_lower_tail(centre: Any, precision: Any, allowed: Range) -> tuple[Any, Any, Any, Any]:
    """A Gaussian's standardised ends, mirrored so that the lower is the farther; the mirror's sign; the log-mass."""
    low, high = ((end - centre) * np.sqrt(precision) for end in (allowed.low, allowed.high))
    sign = np.where(low > -high, -1.0, 1.0)
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    upper = special.log_ndtr(high)
    return low, high, sign, upper + np.log1p(-np.exp(special.log_ndtr(low) - upper))


def truncated_moments(centre: Any, precision: Any, shape: tuple[int, ...], allowed: Range) -> tuple[Any, Any, Any]:
    """The mean and variance of a Gaussian between two ends, and the logarithm of its mass there."""
    low, high, sign, log_mass = in_lower_tail(centre, precision, allowed)
    below, above = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (low, high))
    shift = below - above
    variance = 1 + np.where(below > 0, low * below, 0) - np.where(above > 0, high * above, 0) - shift**2
    # So far into one tail the terms cancel, and the density is exponential but for terms in 1/end^2.
    is_far, inverse = (high < -100) & (below == 0), 1 / high**2
    variance = np.where(is_far, inverse * (1 - 6 * inverse + 50 * inverse**2), variance)
    shift = np.where(is_far, high * (1 + inverse * (1 - 2 * inverse + 10 * inverse**2)), shift)
    return centre + sign * shift / np.sqrt(precision), variance / precision, log_mass


class RangeTransform(Transform):
    """From the line onto a range. On a lattice, each point has the interval of one step around it."""

    def __init__(self, allowed: Range) -> None:
        half = (allowed.step or 0) / 2
        super().__init__(allowed.low - half, allowed.high + half)
        self._step, self._origin = allowed.step, np.where(self._has_low, allowed.low, 0)

    def value(self, t: Any) -> Any:
        value = super().value(t)
        return value if self._step is None else self._origin + self._step * np.rint((value - self._origin) / self._step)

    def log_jacobian_derivative(self, t: Any) -> Any:
        return self._by_ends(lambda: 0.0, lambda: -1.0, lambda: 1.0, lambda: -np.tanh(t / 2))
