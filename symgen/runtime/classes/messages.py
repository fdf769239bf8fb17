"""A recursion along a chain, at NumPy's speed: hundreds of segments of time run side by side, and are then joined."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.quick import extremes

_LONGEST_SEGMENT = 200
_PATHS_AT_ONCE = 2**16
_MOST_IN_A_BAND = 2**16
_MOST_RELAXED = 24


class Arithmetic(NamedTuple):
    """Probabilities as they are, as logarithms, or as logarithms with the greatest path in place of the sum."""

    times: np.ufunc
    over: np.ufunc
    one: float
    zero: float
    through: Callable[..., np.ndarray]
    """A matrix times each column of an array, and where to put the result."""


def _log_through(matrix: np.ndarray, columns: np.ndarray, out: Any = None) -> np.ndarray:
    top = np.maximum(_best_through(matrix, columns), -1e300)
    if matrix.shape[-1] * columns.size <= _PATHS_AT_ONCE:
        return np.add(
            np.log(np.exp(matrix[..., None] + columns[..., None, :, :] - top[..., None, :]).sum(axis=-2)), top, out
        )
    paths = (matrix[..., k, None] + columns[..., k, None, :] for k in range(matrix.shape[-1]))
    return np.add(np.log(sum(np.exp(path - top) for path in paths)), top, out)


def _best_through(matrix: np.ndarray, columns: np.ndarray, out: Any = None) -> np.ndarray:
    if matrix.shape[-1] * columns.size <= _PATHS_AT_ONCE:
        return np.maximum.reduce(matrix.mT[..., None] + columns[..., None, :], axis=-3, out=out)
    best = np.add(matrix[..., :1], columns[..., :1, :], out)
    for k in range(1, matrix.shape[-1]):
        np.maximum(best, matrix[..., k, None] + columns[..., k, None, :], out=best)
    return best


PLAIN = Arithmetic(np.multiply, np.divide, 1.0, 0.0, np.matmul)
LOGARITHMS = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _log_through)
BEST_PATH = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _best_through)


def messages(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """m[t + 1] = moves (m[t] factors[t]), each up to a constant. It starts afresh at the first step and the breaks.

    Any leading axes of `moves` and `factors` are those of several chains.
    """
    is_short = arithmetic is BEST_PATH and factors.size * factors.shape[-2] <= _MOST_IN_A_BAND
    if is_short and (found := _by_relaxation(moves, factors, breaks)) is not None:
        return found
    segments = _Segments(arithmetic, moves, factors, breaks)
    segments.run()
    if not segments.rerun_until_forgotten():
        segments.join_exactly()
        segments.run()
    by_time = segments.found[:-1].transpose(*range(1, factors.ndim + 1), 0)
    return by_time.reshape(*factors.shape[:-1], -1)[..., : len(breaks)]


def ends_of(starts: np.ndarray) -> np.ndarray:
    return np.concatenate([starts[1:], starts[:1]])


def both_ways(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> Any:
    """What the steps before each one say of its state, and what those after it say. A move is from row to column."""
    is_short = arithmetic is PLAIN and factors.size * factors.shape[-2] <= _MOST_IN_A_BAND
    if is_short and (found := _by_substitution(moves, factors, starts)):
        return found
    after = messages(arithmetic, moves, factors[..., ::-1], ends_of(starts)[::-1])[..., ::-1]
    return messages(arithmetic, moves.mT, factors, starts), after


def _by_substitution(moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """The recursions are a banded triangular system and its transpose.

    None if a guess at each step's growth leaves them out of range.
    """
    states, ends = factors.shape[-2], ends_of(starts)
    ones, scaled = np.ones((1, states)), factors * ~ends
    scaled[..., 1:] *= (ones @ factors[..., :-1]) / (ones @ (moves.mT @ factors[..., :-1] * factors[..., 1:]))
    pattern = np.zeros((*moves.shape[:-1], 2 * states**2))
    pattern[..., *_places_in_band(states)] = -moves
    band, shape = (scaled.mT @ pattern).reshape(-1, 2 * states).T, scaled.mT.shape
    rights = (np.multiply(starts, np.ones(factors.shape)).mT.ravel(), (factors * ends).mT.ravel())
    found = [
        linalg.blas.dtbsv(2 * states - 1, band, right, lower=1, trans=way, diag=1).reshape(shape).mT
        for way, right in enumerate(rights)
    ]
    before, after = both = np.empty((2, *factors.shape))
    before[...], after[..., :-1] = found[0], moves @ found[1][..., 1:]
    np.copyto(after, 1, where=ends)
    least, greatest = extremes(totals := ones @ both)
    both /= totals
    np.copyto(before, 1, where=starts)
    return (before, after) if least > 1e-100 and greatest < 1e100 else None


@cache
def _places_in_band(states: int) -> tuple[np.ndarray, np.ndarray]:
    origins = np.arange(states)[:, None]
    return origins, origins * (2 * states - 1) + states + origins.T


def _by_relaxation(moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> np.ndarray | None:
    """Best paths soon merge, so all the steps are taken at once until nothing changes. None if they do not."""
    found, fresh, ways = np.zeros(factors.shape), np.flatnonzero(breaks), moves.T[..., None]
    settled = np.nan * found
    for number in range(_MOST_RELAXED):
        np.maximum.reduce(ways + (found + factors)[:, None, :-1], out=found[:, 1:])
        if len(fresh) > 1:
            found[:, fresh] = 0
        if number % 3 == 2:
            found -= np.maximum.reduce(found)
            if ((abs(found - settled) < 1e-13) | (found == settled)).all():
                return found
            settled = found.copy()
    return None


class _Segments:
    """Its arrays run over the step within a segment, any chains, the state, and the segment."""

    def __init__(self, arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> None:
        self._arithmetic, self._moves, (*states, n) = arithmetic, np.ascontiguousarray(moves), factors.shape
        firsts = np.flatnonzero(breaks[1:])
        longest = int(np.diff(firsts, prepend=-1, append=n - 1).max())  # No memory outlasts a sequence.
        is_regular = longest <= 2 * math.isqrt(n) and breaks[::longest].all()  # Then no segment is run twice.
        self._length = length = longest if is_regular else min(math.isqrt(n) + 1, _LONGEST_SEGMENT, longest)
        # In a step, a message shrinks by no more than the least move does.
        shrinking = -np.log10(moves.min() / moves.shape[-1]) if arithmetic is PLAIN else 0
        self._rescaled = next((every for every in (8, 4, 2) if every * shrinking < 40), 1)
        whole, rest = divmod(n, length)
        self._factors = np.empty((length, *states, whole + 1))
        by_time = np.moveaxis(self._factors, 0, -1)
        by_time[..., :whole, :] = factors[..., : n - rest].reshape(*states, whole, length)
        by_time[..., whole, :rest], by_time[..., whole, rest:] = factors[..., n - rest :], arithmetic.one
        self.found = np.empty((length + 1, *states, whole + 1))
        self.found[0] = arithmetic.one
        self._rest = rest
        segments, steps = np.divmod(firsts, length)
        self._restarts = {step: segments[steps == step] for step in set(steps.tolist())}

    def _advance(self, step: int) -> None:
        arithmetic = self._arithmetic
        message = self.found[step + 1]
        arithmetic.through(self._moves, arithmetic.times(self.found[step], self._factors[step]), message)
        if step in self._restarts:
            message[..., self._restarts[step]] = arithmetic.one
        if not (step + 1) % self._rescaled or step + 1 == self._length:
            arithmetic.over(message, np.maximum.reduce(message, -2, keepdims=True), out=message)

    def run(self) -> None:
        for step in range(self._length):
            self._advance(step)

    def rerun_until_forgotten(self) -> bool:
        """Start each segment where the one before ended. Once every message is as it was, so are all that follow."""
        found, (relative, slack) = self.found, (1e-13, 0) if self._arithmetic is PLAIN else (1e-15, 1e-13)
        used = found.shape[-1] - (not self._rest)
        if np.array_equal(found[0, ..., 1:used], found[-1, ..., : used - 1]):
            return True
        found[0, ..., 1:] = found[-1, ..., :-1]
        for step in range(self._length):
            is_compared = step % 8 == 7 or step == self._length - 1
            new = found[step + 1, ..., : None if step < self._rest else -1]  # The last segment ends in padding.
            old = new.copy() if is_compared else new
            self._advance(step)
            if is_compared and ((abs(new - old) <= slack + relative * abs(new)) & (new > -np.inf) | (new == old)).all():
                return True
        return False

    def join_exactly(self) -> None:
        """For a chain with a long memory: what each segment does to any message, and then those maps in turn."""
        arithmetic, (*chains, states, count) = self._arithmetic, self.found.shape[1:]
        is_same = np.eye(states, dtype=bool).reshape(states, *[1] * len(chains), states, 1)
        maps = np.where(is_same, arithmetic.one, np.full(self.found.shape[1:], arithmetic.zero))
        for step in range(self._length):
            maps = arithmetic.through(self._moves, arithmetic.times(maps, self._factors[step]))
            if (afresh := self._restarts.get(step)) is not None:
                maps[..., afresh] = arithmetic.one
            arithmetic.over(maps, maps.max(axis=(0, -2), keepdims=True), out=maps)
        maps, firsts = maps.swapaxes(0, -1), self.found[0]
        for segment in range(count - 1):
            message = arithmetic.through(maps[segment], firsts[..., segment, None])
            arithmetic.over(message, np.maximum.reduce(message, -2, keepdims=True), out=firsts[..., segment + 1, None])
