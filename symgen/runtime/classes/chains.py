"""Forward-backward and Viterbi.

`emissions` has a row of log-densities for each state. `starts` marks the first step of each sequence, where the
logarithms of the initial probabilities are added in already.
"""

from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.messages import BEST_PATH, LOGARITHMS, PLAIN, both_ways, ends_of, messages
from symgen.runtime.data.passes import backend
from symgen.runtime.numerics.quick import exp_in_place

LEAST_TRANSITION = 1e-100
"""Above it, a path that underflows is so unlikely that any other can take its place at no visible cost."""
_STEPS_AT_ONCE, _PATHS_IN_CACHE = 2**13, 2**16
_STEPS_ONE_BY_ONE = 400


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
    smooth = smoothed_plainly if transitions.min() > LEAST_TRANSITION else _in_logarithms
    gains, posteriors, counts = smooth(emissions, transitions, starts)
    if not np.isfinite(total := gains.sum() + top.sum()):
        return Smoothed(-np.inf, posteriors, counts, int(np.argmin(np.isfinite(gains + top))))
    return Smoothed(float(total), posteriors, counts)


def smoothed_plainly(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each step's log-density given the past, the posteriors, and the expected transitions, of a chain or several."""
    factors = exp_in_place(emissions)
    if fused := backend().fused_smoothing(*factors.shape[-2:]):
        return tuple(fused(factors, transitions, starts))
    before, after = both_ways(PLAIN, transitions, factors, starts)
    gains, pairs, last = np.empty(factors[..., :1, :].shape), np.zeros(transitions.shape), factors[..., :1]
    for first in range(0, len(starts), _STEPS_AT_ONCE):  # Short enough to stay in the cache.
        part = slice(first, first + _STEPS_AT_ONCE)
        prior, own = before[..., part], factors[..., part]
        reached, onward = prior * own, after[..., part] * own
        prior_total, reached_total = prior.sum(axis=-2, keepdims=True), reached.sum(axis=-2, keepdims=True)
        gains[..., part] = np.log(reached_total / np.where(starts[part], 1, prior_total))
        posteriors = np.multiply(prior, onward, out=own)
        scale = 1 / posteriors.sum(axis=-2, keepdims=True)
        posteriors *= scale
        onward *= np.where(starts[part], 0, prior_total * scale)
        reached *= 1 / reached_total
        pairs += reached[..., :-1] @ onward[..., 1:].mT + last * onward[..., :1].mT
        last = reached[..., -1:]
    return gains[..., 0, :], factors, transitions * pairs


def _in_logarithms(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    before, after = both_ways(LOGARITHMS, moves := np.log(transitions), emissions, starts)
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
    if fused := backend().fused_best_path(*emissions.shape):
        return fused(emissions, moves, starts)
    best = messages(BEST_PATH, moves.T, factors := emissions - emissions.max(axis=0), starts)
    best += factors
    if not np.isfinite(best.max(axis=0)).all():
        return None
    origins, ends = np.empty(best.shape, np.min_scalar_type(len(moves))), ends_of(starts)
    length = max(_PATHS_IN_CACHE // moves.size, 64)
    for first in range(0, len(starts), length):
        part = slice(first, first + length)
        origins[:, part] = first_greatest(best[:, None, part] + moves[..., None])
    origins[:, ends] = best[:, ends].argmax(axis=0)
    return followed(origins[:, ::-1])[::-1]


def first_greatest(scores: np.ndarray, top: np.ndarray | None = None) -> np.ndarray:
    """As argmax across the rows, which is several times slower. `top` has the greatest of each column."""
    countdown = np.arange(len(scores), 0, -1, dtype=np.min_scalar_type(len(scores))).reshape(
        -1, *[1] * (scores.ndim - 1)
    )
    return len(scores) - (countdown * (scores == (scores.max(axis=0) if top is None else top)).view(np.uint8)).max(
        axis=0
    )


def followed(choices: np.ndarray) -> np.ndarray:
    """path[t] = choices[path[t - 1], t], from state 0. Pairs of steps are joined, which halves the chain."""
    count = choices.shape[1]
    if count <= _STEPS_ONE_BY_ONE:
        state = 0
        return np.array([state := own[state] for own in choices.T.tolist()], np.intp)
    even, odd = np.ascontiguousarray(choices[:, ::2]), np.ascontiguousarray(choices[:, 1::2])
    path, pairs = np.empty(count, np.intp), count // 2
    path[1::2] = followed(odd.take(even[:, :pairs] * np.intp(pairs) + np.arange(pairs)))
    path[::2] = even.take(np.append(0, path[1:-1:2]) * even.shape[1] + np.arange(even.shape[1]))
    return path
