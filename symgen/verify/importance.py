"""Adaptive importance sampling, for a density of several numbers wherever its mass lies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy  # It imports scipy.stats, which is slow, only when that is used.
from scipy import special

LogDensity = Callable[[np.ndarray], np.ndarray]
"""Of unconstrained coordinates, one on each row, with a column for each point."""

_PILOT_DRAWS, _DRAWS = 4000, 40_000
_MOST_ROUNDS = 25
_OFFSETS = np.concatenate([-np.logspace(14, -14, 113), [0], np.logspace(-14, 14, 113)])


class Draws(NamedTuple):
    points: np.ndarray
    weights: np.ndarray
    """Their mean estimates the total mass."""


@np.errstate(all="ignore")
def importance_sample(log_density: LogDensity, start: np.ndarray) -> Draws | None:
    """From a Student's t that is fitted to the density, or else to its tails' logarithms. None if both miss."""

    def finite(points: np.ndarray) -> np.ndarray:
        values = log_density(points)
        return np.where(np.isfinite(values), values, -np.inf)

    centre, widths = _mode(finite, start)
    if found := _adapted(finite, centre, widths):
        return found

    def stretched(t: np.ndarray) -> np.ndarray:
        return centre[:, None] + widths[:, None] * np.sinh(t)

    def log_density_of(t: np.ndarray) -> np.ndarray:
        return finite(stretched(t)) + (np.log(widths[:, None] / 2) + np.logaddexp(t, -t)).sum(axis=0)

    found = _adapted(log_density_of, 0 * centre, np.ones(len(centre)))
    return found and Draws(stretched(found.points), found.weights)


def _adapted(log_density: LogDensity, centre: np.ndarray, widths: np.ndarray) -> Draws | None:
    """None if a few draws still carry the total."""
    factor, standard = np.diag(widths), scipy.stats.multivariate_t(0 * centre, df=4, seed=np.random.default_rng(0))

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        steps = standard.rvs(count).reshape(count, -1)
        points = centre[:, None] + factor @ steps.T
        return points, log_density(points) - standard.logpdf(steps) + np.linalg.slogdet(factor)[1]

    for _ in range(_MOST_ROUNDS):
        points, log_weights = draw(_PILOT_DRAWS)
        # Tempering keeps enough draws in play to estimate a covariance.
        powers = (p for p in 0.5 ** np.arange(60) if _effective_size(p * log_weights) > 20 * len(centre) + 100)
        if (power := next(powers, None)) is None:
            return None
        weights, steps = special.softmax(power * log_weights), np.linalg.solve(factor, points - centre[:, None])
        centre = points @ weights
        factor = factor @ np.linalg.cholesky(
            np.atleast_2d(np.cov(steps, aweights=weights)) + 1e-9 * np.eye(len(centre))
        )
        if power == 1:
            break
    points, log_weights = draw(_DRAWS)
    return Draws(points, np.exp(log_weights)) if _effective_size(log_weights) > _DRAWS / 100 else None


def _effective_size(log_weights: np.ndarray) -> Any:
    return 1 / np.sum(special.softmax(log_weights) ** 2)


def _mode(log_density: LogDensity, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By coordinate ascent at every scale. Also how far along each coordinate the log-density falls by two."""
    point, widths = np.array(start, float), np.ones(len(start))
    for _ in range(30):
        before = log_density(point[:, None])[0]
        for k in range(len(point)):
            points = np.repeat(point[:, None], len(_OFFSETS), axis=1)
            points[k] += _OFFSETS
            values = log_density(points)
            best = np.flatnonzero(values == values.max())
            widths[k] = np.ptp(points[k, values >= values.max() - 2]) / 2 or widths[k]
            point[k] = points[k, best[np.argmin(abs(_OFFSETS[best]))]]
        if not log_density(point[:, None])[0] > before + 0.05:
            break
    return point, widths
