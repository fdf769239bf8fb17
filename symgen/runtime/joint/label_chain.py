"""A chain of labels with a logit for each row's label and one for each move, which need not be normalised."""

from typing import Any

import numpy as np

from symgen.runtime.classes.chains import followed, viterbi
from symgen.runtime.classes.messages import LOGARITHMS, PLAIN, both_ways, messages
from symgen.runtime.joint.draws import label_draws
from symgen.runtime.joint.elementary import LOG_ZERO, normalised_logits

_PAIRS_IN_CACHE = 2**15
_LEAST_LOG_MOVE = -200
"""Above it, a path that underflows is so unlikely that any other can take its place at no visible cost."""


def _by_position(moves: np.ndarray, logits: np.ndarray, breaks: np.ndarray, join: np.ufunc) -> np.ndarray:
    """Messages where each row has its own moves into it. The sequences run side by side."""
    found, rows, goes_on = np.zeros(logits.shape), np.flatnonzero(breaks), np.append(~breaks[1:], False)
    while len(rows := rows[goes_on[rows]]):
        message = join.reduce(moves[rows + 1] + (found[rows] + logits[rows])[:, None], axis=2)
        found[rows := rows + 1] = message - message.max(axis=1, keepdims=True)
    return found


def _log_messages(moves: np.ndarray, logits: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    if moves.ndim > 2:
        return _by_position(moves, logits, breaks, np.logaddexp)
    own, moves = (logits - logits.max(axis=1, keepdims=True)).T, moves - moves.max()
    if moves.min() > _LEAST_LOG_MOVE:
        return np.log(messages(PLAIN, np.exp(moves), np.exp(own), breaks)).T
    return np.maximum(messages(LOGARITHMS, moves, own, breaks).T, LOG_ZERO)


def _log_filtered(logits: np.ndarray, moves: np.ndarray, starts: np.ndarray) -> np.ndarray:
    reached = _log_messages(moves.mT, logits, starts) + logits
    return reached - normalised_logits(reached)[1][:, None]


def smoothed_labels(logits: np.ndarray, moves: np.ndarray, first: np.ndarray, is_filtered: bool) -> tuple[Any, ...]:
    """The probabilities of each row's label, those of the pair with the row before, and each row's log-normaliser."""
    starts = first > 0
    if moves.ndim == 2 and moves.min() - moves.max() > _LEAST_LOG_MOVE:
        return _without_logarithms(np.ascontiguousarray(logits.T), moves, starts, is_filtered)
    filtered = _log_filtered(logits, moves, starts)
    pairs = np.roll(filtered, 1, axis=0)[:, :, None] + moves
    pairs[starts] = -np.log(logits.shape[1])
    pairs += logits[:, None]
    gains = normalised_logits(pairs.reshape(len(pairs), -1))[1]
    if not is_filtered:
        backwards = moves if moves.ndim == 2 else np.roll(moves, -1, axis=0)[::-1]
        pairs += _log_messages(backwards, logits[::-1], np.roll(starts, -1)[::-1])[::-1, None]
    pairs = normalised_logits(pairs.reshape(len(pairs), -1))[0].reshape(pairs.shape)
    return pairs.sum(axis=1), pairs, gains


def _without_logarithms(
    logits: np.ndarray, moves: np.ndarray, starts: np.ndarray, is_filtered: bool
) -> tuple[Any, ...]:
    """The rows lie along the last axis, where sums over the labels are fast."""
    greatest, steps = logits.max(axis=0), np.exp(moves - moves.max())
    own, before = np.exp(logits - greatest), np.ones(logits.shape)
    forward, backward = both_ways(PLAIN, steps, own, starts)
    np.multiply(forward[:, :-1], own[:, :-1], out=before[:, 1:])
    reached = steps.T @ np.divide(before, before.sum(axis=0), out=before)
    reached[:, firsts := np.flatnonzero(starts)] = 1
    gains = np.log(np.einsum("ki,ki->i", reached, own)) + greatest + moves.max() * ~starts
    if not is_filtered:
        own *= backward
    own /= np.einsum("ki,ki->i", reached, own)
    pairs, count = np.empty((len(moves), *own.shape)), max(_PAIRS_IN_CACHE // own.size, 1)
    for part in (slice(first, first + count) for first in range(0, len(moves), count)):
        np.multiply(own, before[part, None], out=pairs[part])
        pairs[part] *= steps[part, :, None]
    pairs[..., firsts] = own[:, firsts] / len(moves)
    return np.multiply(reached, own, out=reached).T, pairs.transpose(2, 0, 1), gains


def label_chain_draws(random: np.random.Generator, shape: Any, logits: Any, moves: Any, first: np.ndarray) -> Any:
    """Filter forwards, and sample backwards."""
    if len(shape) > 1:
        each = zip(*(np.broadcast_to(own, (shape[0], *own.shape[-2:])) for own in (logits, moves)), strict=True)
        return np.array([label_chain_draws(random, shape[1:], own, their, first) for own, their in each])
    starts = first > 0
    chances = normalised_logits(_log_filtered(logits, moves, starts)[:, None] + _onward(moves, starts))[0]
    return followed(label_draws(random, logits.shape, chances).T[:, ::-1])[::-1]


def likeliest_labels(logits: np.ndarray, moves: np.ndarray, first: np.ndarray) -> Any:
    """By Viterbi's recursion."""
    starts = first > 0
    if moves.ndim == 2:
        return viterbi(logits.T.copy(), np.exp(moves - moves.max()), starts)
    best = _by_position(moves.mT, logits, starts, np.maximum) + logits
    return followed((best[:, None] + _onward(moves, starts)).argmax(axis=2).T[:, ::-1])[::-1]


def _onward(moves: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The logit of each row's move out, by the label after it and then by its own."""
    return np.where(
        np.roll(starts, -1)[:, None, None], 0, (moves if moves.ndim == 2 else np.roll(moves, -1, axis=0)).mT
    )
