"""Forward-backward and Viterbi.

`emissions` has a row of log-densities for each state. `starts` marks the first step of each sequence, where the
logarithms of the initial probabilities are added in already.
"""

from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.messages import BEST_PATH, LOGARITHMS, PLAIN, messages
from symgen.runtime.data.passes import backend

_LEAST_TRANSITION = 1e-100
"""Above it, a path that underflows is so unlikely that any other can take its place at no visible cost."""
_STEPS_AT_ONCE = 2**13


class Smoothed(NamedTuple):
    log_likelihood: float
    posteriors: np.ndarray
    moves: np.ndarray
    """The expected number of each transition."""
    impossible: int | None = None
    """The first step that no path reaches, if there is one."""


def forward_backward(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> Smoothed:
    """It writes over the emissions."""
    top = emissions.max(axis=0)
    emissions -= top
    smooth = _plainly if transitions.min() > _LEAST_TRANSITION else _in_logarithms
    gains, posteriors, counts = smooth(emissions, transitions, starts)
    if not np.isfinite(total := gains.sum() + top.sum()):
        return Smoothed(-np.inf, posteriors, counts, int(np.argmin(np.isfinite(gains + top))))
    return Smoothed(float(total), posteriors, counts)


def _both_ways(arithmetic: Any, moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """What the steps before each one say of its state, and what those after it say."""
    after = messages(arithmetic, moves, factors[:, ::-1], np.roll(starts, -1)[::-1])[:, ::-1]
    return messages(arithmetic, moves.T, factors, starts), after


def _plainly(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each step's log-density given the past, the posteriors, and the expected transitions."""
    factors = np.exp(emissions, out=emissions)
    if fused := backend().fused_smoothing(*factors.shape):
        return tuple(fused(factors, transitions, starts))
    before, after = _both_ways(PLAIN, transitions, factors, starts)
    gains, pairs, last = np.empty(len(starts)), np.zeros(transitions.shape), np.ones((len(transitions), 1))
    for first in range(0, len(starts), _STEPS_AT_ONCE):  # Short enough to stay in the cache.
        part = slice(first, first + _STEPS_AT_ONCE)
        prior, reached, onward = before[:, part], before[:, part] * factors[:, part], after[:, part] * factors[:, part]
        prior_total, reached_total = prior.sum(axis=0), reached.sum(axis=0)
        gains[part] = np.log(reached_total / np.where(starts[part], 1, prior_total))
        posteriors = np.multiply(prior, onward, out=factors[:, part])
        scale = 1 / posteriors.sum(axis=0)
        posteriors *= scale
        onward *= np.where(starts[part], 0, prior_total * scale)
        reached *= 1 / reached_total
        pairs += reached[:, :-1] @ onward[:, 1:].T + last * onward[:, 0]
        last = reached[:, -1:]
    return gains, factors, transitions * pairs


def _in_logarithms(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    before, after = _both_ways(LOGARITHMS, moves := np.log(transitions), emissions, starts)
    reached, onward = before + emissions, after + emissions
    prior_total, reached_total, total = map(_log_total, (before, reached, reached + after))
    left, right = (reached - reached_total)[:, :-1], (onward + np.where(starts, -np.inf, prior_total - total))[:, 1:]
    counts = [np.exp(own + way[:, None] + right).sum(axis=1) for own, way in zip(left, moves, strict=True)]
    return reached_total - np.where(starts, 0, prior_total), np.exp(reached + after - total), np.array(counts)


def _log_total(logarithms: np.ndarray) -> Any:
    top = logarithms.max(axis=0)
    return top + np.log(np.exp(logarithms - top).sum(axis=0))


def viterbi(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    """The most probable path. None if every path is impossible."""
    moves = np.log(transitions)
    best = messages(BEST_PATH, moves.T, factors := emissions - emissions.max(axis=0), starts) + factors
    if not np.isfinite(best.max(axis=0)).all():
        return None
    ends = np.roll(starts, -1)
    origins = np.array([np.where(ends, best, best + way[:, None]).argmax(axis=0) for way in moves.T]).T.tolist()
    path, state = [], 0
    for choices in reversed(origins):
        path.append(state := choices[state])
    return np.array(path[::-1])
