"""A recursion along a chain, at NumPy's speed: hundreds of segments of time run side by side, and are then joined."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.quick import extremes

_LONGEST_SEGMENT = 136
_PATHS_AT_ONCE = 2**16
_MOST_IN_A_BAND = 3 * 2**16
_MOST_RELAXED, _MOST_PATHS_RELAXED = 24, 2**13
_COMPARED, _LEAST_RERUN = 4, 64
"""Steps: between two comparisons of a rerun, and before it gives up."""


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
    if matrix.shape[-1] * columns.size <= 16 * _PATHS_AT_ONCE:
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
    (*_, states, count), length = factors.shape, math.isqrt(len(breaks)) + 1
    if arithmetic is BEST_PATH:
        if (
            factors.size * states <= _MOST_PATHS_RELAXED
            and (found := _by_relaxation(moves, factors, breaks)) is not None
        ):
            return found
        # Best paths soon merge, so short segments waste little.
        length = _COMPARED * (1 + min(length * states // 80, max(5, factors.size * states >> 21)))
    segments = _Segments(arithmetic, moves, factors, breaks, length)
    if not segments.rerun_until_forgotten():
        if length < math.isqrt(count):
            segments = _Segments(arithmetic, moves, factors, breaks, math.isqrt(count))
        segments.join_exactly()
        segments.run()
    return segments.by_time()[..., :count]


def ends_of(starts: np.ndarray) -> np.ndarray:
    return np.concatenate([starts[1:], starts[:1]])


def both_ways(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> Any:
    """What the steps before each one say of its state, and what those after it say. A move is from row to column."""
    if not (found := arithmetic is PLAIN and by_substitution(moves, factors, starts)):
        return by_segments(arithmetic, moves, factors, starts)
    before, after, _ = found
    after[..., :-1] = moves @ after[..., 1:]
    np.copyto(after, 1, where=ends_of(starts))
    return np.where(starts, 1, before / before.sum(axis=-2, keepdims=True)), after / after.sum(axis=-2, keepdims=True)


def by_segments(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> Any:
    """As `both_ways`, for a chain of any length."""
    after = messages(arithmetic, moves, factors[..., ::-1], ends_of(starts)[::-1])[..., ::-1]
    return messages(arithmetic, moves.mT, factors, starts), after


def by_substitution(moves: np.ndarray, factors: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """For a short chain, the recursions are a banded triangular system and its transpose.

    The forward messages, the backward ones with each step's own factors, and a guess at each step's growth, by which
    both are divided. None if that leaves them out of range.
    """
    if factors.size * ((states := factors.shape[-2]) + 4) > _MOST_IN_A_BAND:
        return None
    ones, ends, growth = np.ones((1, states)), ends_of(starts), np.empty(factors[..., :1, :].shape)
    growth[..., 1:] = (ones @ (moves.mT @ factors[..., :-1] * factors[..., 1:])) / (ones @ factors[..., :-1])
    pattern, (firsts,), (lasts,) = np.zeros((*moves.shape[:-1], 2 * states**2)), starts.nonzero(), ends.nonzero()
    growth[..., firsts] = ones @ factors[..., firsts]
    pattern[..., *_places_in_band(states)] = -moves
    for _ in range(2):
        scaled, rights = (factors / growth).mT, np.zeros((2, *factors.mT.shape))
        rights[0][..., firsts, :], rights[1][..., lasts, :] = 1, scaled[..., lasts, :]
        scaled[..., lasts, :] = 0
        band = (scaled @ pattern).reshape(-1, 2 * states).T
        for way, right in enumerate(rights):
            linalg.blas.dtbsv(2 * states - 1, band, right.ravel(), lower=1, trans=way, diag=1, overwrite_x=1)
        least, greatest = extremes(totals := ones @ (both := rights.mT.copy()))
        if least > 1e-100 and greatest < 1e100:
            return both[0], both[1], growth
        # The guesses are biased, by what the steps in range show.
        drifts = np.diff(logs := np.log(totals[0]))
        is_seen = (abs(logs[..., 1:]) < 600) & ~starts[1:]
        growth *= np.exp(drifts.sum(-1, keepdims=True, where=is_seen) / (1 + is_seen.sum(-1, keepdims=True)))
    return None


@cache
def _places_in_band(states: int) -> tuple[np.ndarray, np.ndarray]:
    origins = np.arange(states)[:, None]
    return origins, origins * (2 * states - 1) + states + origins.T


def _by_relaxation(moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> np.ndarray | None:
    """Best paths soon merge, so all the steps are taken at once until nothing changes. None if they do not."""
    # The rows lie end to end, so that a shift of one step leaves them contiguous.
    fresh, flat = breaks.nonzero()[0], np.zeros(factors.size + 1)
    found, following = flat[:-1].reshape(factors.shape), flat[1:].reshape(factors.shape)
    ways, settled = moves.T[..., None] + factors[:, None], None
    for number in range(_MOST_RELAXED):
        np.maximum.reduce(ways + found[:, None], out=following)
        found[:, fresh if len(fresh) > 1 else 0] = 0
        if number % 3 == 2:
            found -= np.maximum.reduce(found)
            if settled is not None and not np.count_nonzero(abs(found - settled) > 1e-13):
                return found
            settled = found.copy()
    return None


class _Segments:
    """Its arrays run over the step within a segment, any chains, the state, and the segment."""

    def __init__(
        self, arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray, length: int
    ) -> None:
        self._arithmetic, self._moves, (*states, n) = arithmetic, np.ascontiguousarray(moves.mT).mT, factors.shape
        firsts = np.flatnonzero(breaks[1:])
        longest = int(np.diff(firsts, prepend=-1, append=n - 1).max())  # No memory outlasts a sequence.
        is_regular = longest <= 2 * math.isqrt(n) and breaks[::longest].all()  # Then no segment is run twice.
        self._length = length = longest if is_regular else min(length, _LONGEST_SEGMENT, longest)
        # In a step, a message shrinks by no more than the least move does.
        shrinking = -np.log10(moves.min() / moves.shape[-1]) if arithmetic is PLAIN else 0
        gaps = (_COMPARED,) if arithmetic is BEST_PATH else (8, 4, 2)
        self._rescaled = next((every for every in gaps if every * shrinking < 40), 1)
        whole, rest = divmod(n, length)
        self._factors = np.empty((length, *states, whole + 1))
        by_time = np.moveaxis(self._factors, 0, -1)
        by_time[..., :whole, :] = factors[..., : n - rest].reshape(*states, whole, length)
        by_time[..., whole, :rest], by_time[..., whole, rest:] = factors[..., n - rest :], arithmetic.one
        self.found = np.empty((length + 1, *states, whole + 1))
        self.found[0] = arithmetic.one
        self._rest, self._restarts = rest, np.zeros((length, whole + 1), bool)
        self._restarts.T[np.divmod(firsts, length)] = True
        self._restarted = set((firsts % length).tolist())
        self.run()

    def _advanced(self, step: int, message: np.ndarray, which: Any, out: Any = None) -> np.ndarray:
        """From the messages of some segments."""
        arithmetic = self._arithmetic
        message = arithmetic.through(self._moves, arithmetic.times(message, self._factors[step][..., which]), out)
        if step in self._restarted:
            message[..., self._restarts[step, which]] = arithmetic.one
        if not (step + 1) % self._rescaled or step + 1 == self._length:
            arithmetic.over(message, np.maximum.reduce(message, -2, keepdims=True), out=message)
        return message

    def run(self) -> None:
        for step in range(self._length):
            self._advanced(step, self.found[step], slice(None), self.found[step + 1])

    def by_time(self) -> np.ndarray:
        """The messages, written over its own copy of the factors, as fresh memory is slow."""
        found = self._factors.reshape(*self.found.shape[1:], self._length)
        found[...] = np.moveaxis(self.found[:-1], 0, -1)
        return found.reshape(*found.shape[:-2], -1)

    def rerun_until_forgotten(self) -> bool:
        """Carry each segment's last message on. Once it is as it was, so are all that follow.

        It gives up when that has cost about as much as joining them exactly would.
        """
        found, (relative, slack) = self.found, (1e-13, 0) if self._arithmetic is PLAIN else (1e-15, 1e-13)
        (states, count), length = found.shape[-2:], self._length
        places, least = np.arange(count), _LEAST_RERUN * (3 if self._arithmetic is BEST_PATH else 1)
        live = places[:-1][~self._restarts[-1, :-1]]
        for _ in range(max(states // 3, least // length, 1 + (length == _LONGEST_SEGMENT))):
            if not len(live := live[live < count - 1] + 1):
                return True
            found[0][..., live] = found[-1][..., live - 1]
            which = slice(None) if 2 * len(live) > count else live
            message = found[0][..., which]
            for step in range(length):
                new = self._advanced(step, message, which)
                if is_compared := (step + 1) % max(self._rescaled, _COMPARED) == 0 or step + 1 == length:
                    old = found[step + 1][..., which]
                    is_same = (abs(new - old) <= slack + relative * abs(new)) & (new > -np.inf) | (new == old)
                    live = places[which][~is_same.reshape(-1, new.shape[-1]).all(axis=0)]
                    live = live if step + 1 < self._rest else live[live < count - 1]  # The last ends in padding.
                found[step + 1][..., which] = message = new
                if is_compared and 8 * len(live) <= count:
                    if not len(live):
                        return True
                    message = found[step + 1][..., which := live]
        return False

    def join_exactly(self) -> None:
        """For a chain with a long memory: what each segment does to any message, and then those maps in turn."""
        arithmetic, (*chains, states, count) = self._arithmetic, self.found.shape[1:]
        is_same = np.eye(states, dtype=bool).reshape(states, *[1] * len(chains), states, 1)
        maps = np.where(is_same, arithmetic.one, np.full(self.found.shape[1:], arithmetic.zero))
        for step in range(self._length):
            maps = arithmetic.through(self._moves, arithmetic.times(maps, self._factors[step]))
            maps[..., self._restarts[step]] = arithmetic.one
            arithmetic.over(maps, maps.max(axis=(0, -2), keepdims=True), out=maps)
        maps, firsts = maps.swapaxes(0, -1), self.found[0]
        for segment in range(count - 1):
            message = arithmetic.through(maps[segment], firsts[..., segment, None])
            arithmetic.over(message, np.maximum.reduce(message, -2, keepdims=True), out=firsts[..., segment + 1, None])
