"""Adaptive importance sampling, for a density of several numbers wherever its mass lies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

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
    """From a Student's t that is fitted to the density. None if a few draws still carry the total."""

    def finite(points: np.ndarray) -> np.ndarray:
        values = log_density(points)
        return np.where(np.isfinite(values), values, -np.inf)

    random, (centre, widths) = np.random.default_rng(0), _mode(finite, start)
    factor, standard = np.diag(widths), stats.multivariate_t(np.zeros(len(start)), df=4, seed=random)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        steps = standard.rvs(count).reshape(count, -1)
        points = centre[:, None] + factor @ steps.T
        return points, finite(points) - standard.logpdf(steps) + np.linalg.slogdet(factor)[1]

    for _ in range(_MOST_ROUNDS):
        points, log_weights = draw(_PILOT_DRAWS)
        # Tempering keeps enough draws in play to estimate a covariance.
        powers = (p for p in 0.5 ** np.arange(60) if _effective_size(p * log_weights) > 20 * len(start) + 100)
        if (power := next(powers, None)) is None:
            return None
        weights, steps = special.softmax(power * log_weights), np.linalg.solve(factor, points - centre[:, None])
        centre = points @ weights
        factor = factor @ np.linalg.cholesky(np.atleast_2d(np.cov(steps, aweights=weights)) + 1e-9 * np.eye(len(start)))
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
