"""Forward-backward and Viterbi. Hundreds of stretches of time run side by side, and are then joined exactly.

`emissions` has a row of log-densities for each state. `starts` marks the first step of each sequence, where the
logarithms of the initial probabilities are added in already.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.passes import backend

_LEAST_TRANSITION = 1e-100
"""Above it, a path that underflows is so unlikely that any other can take its place at no visible cost."""


class Arithmetic(NamedTuple):
    """Probabilities as they are, as logarithms, or as logarithms with the greatest path in place of the sum."""

    times: np.ufunc
    over: np.ufunc
    one: float
    zero: float
    through: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """A matrix times an array, along the array's first axis."""


def _log_through(matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    paths = matrix.reshape(*matrix.shape, *[1] * (array.ndim - 1)) + array
    top = np.maximum(paths.max(axis=1), -1e300)
    return np.log(np.exp(paths - top[:, None]).sum(axis=1)) + top


def _best_through(matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    return np.asarray((matrix.reshape(*matrix.shape, *[1] * (array.ndim - 1)) + array).max(axis=1))


PLAIN = Arithmetic(np.multiply, np.divide, 1.0, 0.0, lambda m, a: (m @ a.reshape(len(a), -1)).reshape(a.shape))
LOGARITHMS = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _log_through)
BEST_PATH = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _best_through)


def messages(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """m[t + 1] = moves (m[t] factors[t]), each up to a constant. It starts afresh at the first step and the breaks."""
    if arithmetic is PLAIN and (fused := backend().fused_messages(factors.size)):
        return np.asarray(fused(moves, factors, breaks))
    states, n = factors.shape
    stretches = 1 if states > 12 and arithmetic is not PLAIN else math.isqrt(2 * n) + 1
    length = -(-n // stretches)
    padded, fresh = np.full((states, stretches * length), arithmetic.one), np.zeros(stretches * length + 1, bool)
    padded[:, :n], fresh[:n] = factors, breaks
    by_step = np.ascontiguousarray(padded.reshape(states, stretches, length).transpose(2, 0, 1))
    restarts = (
        [np.flatnonzero(row) if row.any() else None for row in fresh[1:].reshape(stretches, length).T]
        if breaks[1:].any()
        else [None] * length
    )

    def advanced(message: np.ndarray, step: int, factor: np.ndarray) -> np.ndarray:
        message = arithmetic.through(moves, arithmetic.times(message, factor))
        if (afresh := restarts[step]) is not None:
            message[..., afresh] = arithmetic.one
        return arithmetic.over(message, message.reshape(-1, stretches).max(axis=0), out=message)

    found = np.full(by_step.shape, arithmetic.one)
    if stretches > 1:
        transfers = np.where(np.eye(states, dtype=bool)[..., None], arithmetic.one, np.full(stretches, arithmetic.zero))
        for step in range(length):
            transfers = advanced(transfers, step, by_step[step, :, None])
        message = found[0, :, 0]
        for stretch, transfer in enumerate(np.ascontiguousarray(transfers.transpose(2, 0, 1)[:-1]), 1):
            message = arithmetic.through(transfer, message)
            found[0, :, stretch] = message = arithmetic.over(message, message.max())
    for step in range(length - 1):
        found[step + 1] = advanced(found[step], step, by_step[step])
    return found.transpose(1, 2, 0).reshape(states, -1)[:, :n]


class Smoothed(NamedTuple):
    log_likelihood: float
    posteriors: np.ndarray
    moves: np.ndarray
    """The expected number of each transition."""
    impossible: int | None = None
    """The first step that no path reaches, if there is one."""


def forward_backward(emissions: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> Smoothed:
    top = emissions.max(axis=0)
    plain = transitions.min() > _LEAST_TRANSITION
    arithmetic, moves = (PLAIN, transitions) if plain else (LOGARITHMS, np.log(transitions))
    factors = np.exp(emissions - top) if plain else emissions - top
    before = messages(arithmetic, moves.T, factors, starts)
    after = messages(arithmetic, moves, factors[:, ::-1], np.roll(starts, -1)[::-1])[:, ::-1]
    reached, onward = arithmetic.times(before, factors), arithmetic.times(after, factors)
    if plain:
        gains = np.log(reached.sum(axis=0) / np.where(starts, 1, before.sum(axis=0)))
        posteriors, left = reached * after, reached[:, :-1]
        totals = np.einsum("it,it->t", transitions.T @ left, onward[:, 1:])
        counts = transitions * ((left * np.where(starts[1:], 0, 1 / totals)) @ onward[:, 1:].T)
    else:
        gains = _log_total(reached) - np.where(starts, 0, _log_total(before))
        posteriors = np.exp((both := reached + after) - both.max(axis=0))
        left = reached[:, :-1] - np.where(
            starts[1:], np.inf, _log_total(_log_through(moves.T, reached[:, :-1]) + onward[:, 1:])
        )
        counts = np.array(
            [np.exp(row + way[:, None] + onward[:, 1:]).sum(axis=1) for row, way in zip(left, moves, strict=True)]
        )
    gains += top
    if not np.isfinite(gains).all():
        return Smoothed(-np.inf, posteriors, counts, int(np.argmin(np.isfinite(gains))))
    return Smoothed(float(gains.sum()), np.divide(posteriors, posteriors.sum(axis=0), out=posteriors), counts)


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
