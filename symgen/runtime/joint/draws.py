"""Random numbers in the standard forms of the integral identities. `shape` may have a further axis in front."""

from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.joint.elementary import covariance_root, in_lower_tail
from symgen.runtime.ranges import Range

_TINY = 1e-300
"""A gamma draw of small shape underflows, and must keep a logarithm."""


def standard_draws(random: np.random.Generator, method: str, shape: tuple[int, ...], *arguments: Any) -> Any:
    # A shape is negative only on the way from a start at which the data are impossible.
    drawn = getattr(random, method)(*(np.where(own <= 0, 1, own) for own in arguments), size=shape)
    return np.clip(drawn, _TINY, 1 - 2**-53 if method == "beta" else np.inf) if arguments else drawn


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
