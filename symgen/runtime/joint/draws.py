"""Random numbers in the standard forms of the integral identities. `shape` may have a further axis in front."""

import math
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.joint.elementary import covariance_root, in_lower_tail
from symgen.runtime.ranges import Range

_TINY = 1e-300
"""A gamma draw of small shape underflows, and must keep a logarithm."""
_LEAST_BY_BITS = 4000


def standard_draws(random: np.random.Generator, method: str, shape: tuple[int, ...], *arguments: Any) -> Any:
    # A shape is negative only on the way from a start at which the data are impossible.
    drawn = getattr(random, method)(*(np.where(own <= 0, 1, own) for own in arguments), size=shape)
    return np.clip(drawn, _TINY, 1 - 2**-53 if method == "beta" else np.inf) if arguments else drawn


def binary_draws(random: np.random.Generator, shape: tuple[int, ...], log_odds: np.ndarray) -> np.ndarray:
    """Ones and zeros. A uniform number's first 16 bits and a rough chance settle most, and full digits the rest."""
    if (count := math.prod(shape)) < _LEAST_BY_BITS or log_odds.shape != shape:
        return 1.0 * (random.random(shape) < 1 / (1 + np.exp(-log_odds)))
    leading = random.integers(2**64, size=count // 4 + 1, dtype=np.uint64).view(np.uint16)[:count]
    lead = np.negative(log_odds := log_odds.ravel(), dtype=np.float32)
    np.divide(2**16, np.add(np.exp(lead, out=lead), 1, out=lead), out=lead)
    drawn = (np.subtract(lead, leading, out=lead) > 1.25).astype(float)
    if len(close := np.flatnonzero((lead > -0.25) & (lead <= 1.25))):
        drawn[close] = leading[close] + random.random(len(close)) < 2**16 * special.expit(log_odds[close])
    return drawn.reshape(shape)


def simplex_draws(random: np.random.Generator, shape: tuple[int, ...], alpha: np.ndarray) -> np.ndarray:
    """In logarithms, by G(a) = G(a + 1) U^(1/a), as all the gamma draws of a row may underflow."""
    logs = np.log(random.standard_gamma(alpha + 1, shape)) - random.standard_exponential(shape) / alpha
    return np.maximum(special.softmax(logs, axis=-1), _TINY)


def definite_draws(random: np.random.Generator, shape: tuple[int, ...], nu: Any, psi: np.ndarray) -> np.ndarray:
    """From |U|^((nu - d - 1)/2) exp(-tr(Psi U)/2), by Bartlett's decomposition."""
    size = shape[-1]
    triangle = np.tril(random.standard_normal(shape), -1)
    squares = random.chisquare(np.asarray(nu)[..., None] - np.arange(size), shape[:-1])
    root = covariance_root(psi) @ (triangle + np.sqrt(squares)[..., None] * np.eye(size))
    return root @ root.mT


def truncated_draws(random: np.random.Generator, centre: Any, precision: Any, shape: Any, allowed: Range) -> Any:
    low, high, sign, log_mass = in_lower_tail(centre, precision, allowed)
    levels = np.logaddexp(special.log_ndtr(low), log_mass - random.standard_exponential(shape))
    standard = np.clip(special.ndtri_exp(np.minimum(levels, 0)), low, high)
    return np.clip(centre + sign * standard / np.sqrt(precision), allowed.low, allowed.high)


def label_draws(random: np.random.Generator, shape: tuple[int, ...], probabilities: np.ndarray) -> np.ndarray:
    below = np.cumsum(np.moveaxis(probabilities, -1, 0), axis=0)
    levels = random.random(shape) * below[-1]
    return sum((own <= levels for own in below[:-1]), np.zeros(shape, np.intp))


def split_draws(random: np.random.Generator, shape: tuple[int, ...], counts: Any, extras: str, *parts: Any) -> Any:
    """Each count, shared out at random in proportion to the parts. `extras` has each part's number of further axes."""
    tails = [part.shape[part.ndim - int(extra) :] for part, extra in zip(parts, extras, strict=True)]
    flat = [np.broadcast_to(part, shape + tail).reshape(*shape, -1) for part, tail in zip(parts, tails, strict=True)]
    chances, counts = np.concatenate(flat, axis=-1), np.broadcast_to(counts, shape)
    drawn, seen = np.zeros(chances.shape), counts > 0
    drawn[seen] = random.multinomial(
        counts[seen].astype(np.int64), chances[seen] / chances[seen].sum(-1, keepdims=True)
    )
    pieces = np.split(drawn, np.cumsum([own.shape[-1] for own in flat])[:-1], axis=-1)
    shaped = [piece.reshape(shape + tail) for piece, tail in zip(pieces, tails, strict=True)]
    return shaped if shaped[1:] else shaped[0]


def quadrature_draws(random: np.random.Generator, shape: Any, allowed: Range, points: Any, weights: Any) -> Any:
    """A point of the last axis by its weight, and then anywhere between the midpoints to its neighbours."""
    chosen = label_draws(random, shape, weights)[..., None]
    points = np.broadcast_to(points, (*shape, points.shape[-1]))
    here = np.take_along_axis(points, chosen, -1)[..., 0]
    if allowed.step is not None:
        return here
    beside = np.clip(chosen + random.choice([-1, 1], chosen.shape), 0, points.shape[-1] - 1)
    return here + random.random(shape) * (np.take_along_axis(points, beside, -1)[..., 0] - here) / 2
