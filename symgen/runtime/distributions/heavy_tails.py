"""Moments to which outcomes that almost never happen add much, as under a power law."""

import numpy as np

from symgen.runtime.distributions.scalar import ContinuousDistribution
from symgen.runtime.distributions.simulation import FrozenDistribution

_POWER_LAW_FROM = 1e100
_ROWS_OF_HEAVY_TAILS, _TERMS_ROUND_CENTRE = 128, 4096


def heavy_moments(member: FrozenDistribution, rows: np.ndarray, centres: np.ndarray, order: int) -> np.ndarray:
    """The mean of (x - centre)^order in each of these rows. NaN where it is not finite, or that is in doubt."""
    parts = np.array_split(np.arange(len(rows)), 1 + len(rows) // _ROWS_OF_HEAVY_TAILS)
    return np.concatenate(
        [sum(side**order * _one_side(member, rows[k], centres[k], order, side) for side in (-1, 1)) for k in parts]
    )


def _one_side(member: FrozenDistribution, rows: np.ndarray, centres: np.ndarray, order: int, side: int) -> np.ndarray:
    """In the distance from the centre: a sum near it on a lattice, then quadrature, and then a power law's integral."""
    support, which = member.supports()[0], np.arange(len(rows))[:, None]
    low, high = (np.broadcast_to(end, member.rows)[rows] for end in (support.low, support.high))
    reach, step = high - centres if side > 0 else centres - low, support.step or 0

    def log_term(own: np.ndarray, distances: np.ndarray) -> np.ndarray:
        log_pdfs = member.log_pdfs(rows[own], centres[own] + side * distances)
        return log_pdfs + order * np.log(distances)

    total, start = np.zeros(len(rows)), np.zeros(len(rows))
    if step:
        first = (side * (np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0)) - centres)) % step
        distances = first[:, None] + step * np.arange(_TERMS_ROUND_CENTRE)
        total = np.where(distances < reach[:, None] + step / 2, np.exp(log_term(which, distances)), 0).sum(axis=1)
        start, reach = distances[:, -1] + step / 2, reach + step / 2
    if len(wide := np.flatnonzero(reach > start)):
        ends = start[wide], np.minimum(reach[wide], _POWER_LAW_FROM)
        between = ContinuousDistribution(lambda k, at: log_term(wide[k], at), *ends)
        total[wide] += np.exp(between.log_total) / (step or 1)
    ladder = _POWER_LAW_FROM * np.exp(np.arange(-460.0, 1, 4))
    logs = log_term(which, ladder + 0 * which) + np.log(ladder / (step or 1))
    before, decay = -np.diff(logs[:, -11::5]).T / 20
    is_power = (decay > 1e-6) & (abs(decay - before) < 1e-7 * decay)
    rest = np.where(is_power, np.exp(logs[:, -1]) / decay, np.nan)
    # A formula may overflow to a density of zero, so the last value that it has must be small.
    last = np.take_along_axis(logs, -1 - np.isfinite(logs)[:, ::-1].argmax(axis=1)[:, None], 1)[:, 0]
    has_died_away = (last < np.log(total) - 30) & ~(decay <= 0)
    return total + np.where((reach < _POWER_LAW_FROM) | has_died_away, 0, rest)
