"""Forward-backward and Viterbi.

`emissions` has a row of log-densities for each state. `starts` marks the first step of each sequence, where the
logarithms of the initial probabilities are added in already.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.messages import (
    BEST_PATH,
    LOGARITHMS,
    PLAIN,
    by_segments,
    by_substitution,
    ends_of,
    messages,
)
from symgen.runtime.data.passes import backend
from symgen.runtime.numerics.quick import exp_in_place

LEAST_TRANSITION = 1e-100
"""Above it, a path that underflows is so unlikely that any other can take its place at no visible cost."""
_STEPS_AT_ONCE, _PATHS_IN_CACHE = 2**13, 2**16
_STEPS_ONE_BY_ONE = 400
_LEAST_GUESSED, _BETWEEN_GUESSES, _MOST_CORRECTED = 2**20, 33, 300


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


def forward(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> float:
    """The log-likelihood alone. It writes over the emissions."""
    is_short = len(starts) < _STEPS_AT_ONCE or backend().fused_smoothing(*emissions.shape)
    if is_short or transitions.min() <= LEAST_TRANSITION or not np.isfinite(top := emissions.max(axis=0)).all():
        return forward_backward(emissions, transitions, starts).log_likelihood
    factors = exp_in_place(np.subtract(emissions, top, out=emissions))
    before = messages(PLAIN, transitions.T, factors, starts)
    return float((top + np.log(np.einsum("kt,kt->t", before, factors) / np.where(starts, 1, before.sum(axis=0)))).sum())


def smoothed_plainly(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each step's log-density given the past, the posteriors, and the expected transitions, of a chain or several."""
    factors = exp_in_place(emissions)
    if fused := backend().fused_smoothing(*factors.shape[-2:]):
        return tuple(fused(factors, transitions, starts))
    if found := by_substitution(transitions, factors, starts):
        before, onward, growth = found
        totals = (posteriors := before * onward).sum(axis=-2, keepdims=True)  # The same all along a sequence.
        posteriors *= (scale := 1 / totals)
        pairs = (before * factors * (scale / growth * ~(ends := ends_of(starts))))[..., :-1] @ onward[..., 1:].mT
        return np.log(growth * np.where(ends, totals, 1))[..., 0, :], posteriors, transitions * pairs
    before, after = by_segments(PLAIN, transitions, factors, starts)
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
    before, after = by_segments(LOGARITHMS, moves := np.log(transitions), emissions, starts)
    reached, onward = before + emissions, after + emissions
    prior_total, reached_total, total = map(_log_total, (before, reached, reached + after))
    left, right = (reached - reached_total)[:, :-1], (onward + np.where(starts, -np.inf, prior_total - total))[:, 1:]
    counts = [np.exp(own + way[:, None] + right).sum(axis=1) for own, way in zip(left, moves, strict=True)]
    return reached_total - np.where(starts, 0, prior_total), np.exp(reached + after - total), np.array(counts)


def _log_total(logarithms: np.ndarray) -> Any:
    top = logarithms.max(axis=0)
    return top + np.log(np.exp(logarithms - top).sum(axis=0))


def viterbi(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    """The most probable path. None if every path is impossible. It writes over the emissions."""
    moves = np.log(transitions)
    if fused := backend().fused_best_path(*emissions.shape):
        return fused(emissions, moves, starts)
    emissions -= np.maximum.reduce(emissions)
    best = np.add(messages(BEST_PATH, moves.T, emissions, starts), emissions, out=emissions)
    if not np.isfinite(np.maximum.reduce(best).sum()):
        return None
    ends = ends_of(starts)
    if best.size * len(moves) > _LEAST_GUESSED and (path := _from_guesses(best, moves, ends)) is not None:
        return path
    origins, (lasts,) = np.empty(best.shape, np.min_scalar_type(len(moves))), ends.nonzero()
    length = max(_PATHS_IN_CACHE // moves.size, 64)
    for first in range(0, len(starts), length):
        part = slice(first, first + length)
        origins[:, part] = first_greatest(best[:, None, part] + moves[..., None])
    origins[:, lasts] = best.take(lasts, axis=1).argmax(axis=0)
    return followed(origins[:, ::-1])[::-1]


def _from_guesses(best: np.ndarray, moves: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """Trace back from the best state at many steps, each until it joins what is there. None if they stay apart."""
    path, is_guessed = np.full(len(ends), -1), ends.copy()
    is_guessed[::_BETWEEN_GUESSES] = True
    steps = np.flatnonzero(is_guessed)
    path[steps] = first_greatest(best.take(steps, axis=1))
    for _ in range(_MOST_CORRECTED):
        if not len(steps := steps[~ends[steps - 1]] - 1):
            return path
        origins = first_greatest(best.take(steps, axis=1) + moves.take(path[steps + 1], axis=1))
        path[steps], steps = origins, steps[origins != path[steps]]
    return None


def first_greatest(scores: np.ndarray, top: np.ndarray | None = None) -> np.ndarray:
    """As argmax across the rows, which is several times slower. `top` has the greatest of each column."""
    count, is_top = len(scores), scores == (np.maximum.reduce(scores) if top is None else top)
    return count - np.maximum.reduce(_countdown(count, scores.ndim) * is_top.view(np.uint8))


@cache
def _countdown(count: int, rank: int) -> np.ndarray:
    return np.arange(count, 0, -1, dtype=np.min_scalar_type(count)).reshape(-1, *[1] * (rank - 1))


def followed(choices: np.ndarray) -> np.ndarray:
    """path[t] = choices[path[t - 1], t], from state 0. Pairs of steps are joined, which halves the chain."""
    count = choices.shape[1]
    if count <= _STEPS_ONE_BY_ONE:
        state, flat = 0, choices.T.ravel().data
        return np.array([state := flat[first + state] for first in range(0, len(flat), len(choices))], np.intp)
    even, odd = np.ascontiguousarray(choices[:, ::2]), np.ascontiguousarray(choices[:, 1::2])
    path, pairs = np.empty(count, np.intp), count // 2
    path[1::2] = followed(odd.take(even[:, :pairs] * np.intp(pairs) + np.arange(pairs)))
    path[::2] = even.take(np.append(0, path[1:-1:2]) * even.shape[1] + np.arange(even.shape[1]))
    return path
