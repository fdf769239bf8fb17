"""A recursion along a chain, at NumPy's speed: hundreds of segments of time run side by side, and are then joined."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LONGEST_SEGMENT = 200


class Arithmetic(NamedTuple):
    """Probabilities as they are, as logarithms, or as logarithms with the greatest path in place of the sum."""

    times: np.ufunc
    over: np.ufunc
    one: float
    zero: float
    through: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """A matrix times each column of an array."""


def _log_through(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    paths = matrix[:, :, None] + columns
    top = np.maximum(paths.max(axis=1), -1e300)
    return np.log(np.exp(paths - top[:, None]).sum(axis=1)) + top


def _best_through(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray((matrix[:, :, None] + columns).max(axis=1))


PLAIN = Arithmetic(np.multiply, np.divide, 1.0, 0.0, np.dot)
LOGARITHMS = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _log_through)
BEST_PATH = Arithmetic(np.add, np.subtract, 0.0, -np.inf, _best_through)


def messages(arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """m[t + 1] = moves (m[t] factors[t]), each up to a constant. It starts afresh at the first step and the breaks."""
    segments = _Segments(arithmetic, moves, factors, breaks)
    segments.run()
    if not segments.rerun_until_forgotten():
        segments.join_exactly()
        segments.run()
    return segments.found[:-1].transpose(1, 2, 0).reshape(len(moves), -1)[:, : len(breaks)]


class _Segments:
    """Its arrays run over the step within a segment, the state, and the segment."""

    def __init__(self, arithmetic: Arithmetic, moves: np.ndarray, factors: np.ndarray, breaks: np.ndarray) -> None:
        self._arithmetic, self._moves, (states, n) = arithmetic, np.ascontiguousarray(moves), factors.shape
        self._length = length = min(math.isqrt(n) + 1, _LONGEST_SEGMENT)
        whole, rest = divmod(n, length)
        self._factors = np.full((length, states, whole + 1), arithmetic.one)
        self._factors[..., :whole] = factors[:, : n - rest].reshape(states, whole, length).transpose(2, 0, 1)
        self._factors[:rest, :, whole] = factors[:, n - rest :].T
        self.found = np.empty((length + 1, states, whole + 1))
        self.found[0] = arithmetic.one
        self._rest = rest
        self._restarts: dict[int, list[int]] = {}
        for time in np.flatnonzero(breaks[1:]).tolist():
            self._restarts.setdefault(time % length, []).append(time // length)

    def _advanced(self, message: np.ndarray, step: int) -> np.ndarray:
        arithmetic = self._arithmetic
        message = arithmetic.through(self._moves, arithmetic.times(message, self._factors[step]))
        if step in self._restarts:
            message[:, self._restarts[step]] = arithmetic.one
        return arithmetic.over(message, np.maximum.reduce(message), out=message)

    def run(self) -> None:
        for step in range(self._length):
            self.found[step + 1] = self._advanced(self.found[step], step)

    def rerun_until_forgotten(self) -> bool:
        """Start each segment where the one before ended. Once every message is as it was, so are all that follow."""
        found, tolerance = self.found, (1e-13, 0) if self._arithmetic is PLAIN else (1e-15, 1e-13)
        found[0, :, 1:] = found[-1, :, :-1]
        for step in range(self._length):
            message = self._advanced(found[step], step)
            if step % 8 == 7 or step == self._length - 1:
                real = np.s_[:, : None if step < self._rest else -1]  # The last segment ends in padding.
                if np.allclose(message[real], found[step + 1][real], *tolerance):
                    return True
            found[step + 1] = message
        return False

    def join_exactly(self) -> None:
        """For a chain with a long memory: what each segment does to any message, and then those maps in turn."""
        arithmetic, (_, states, count) = self._arithmetic, self.found.shape
        maps = np.where(np.eye(states, dtype=bool)[..., None], arithmetic.one, np.full(count, arithmetic.zero))
        for step in range(self._length):
            reached = arithmetic.times(maps, self._factors[step])
            maps = np.array([arithmetic.through(self._moves, own) for own in reached])
            if (afresh := self._restarts.get(step)) is not None:
                maps[..., afresh] = arithmetic.one
            arithmetic.over(maps, maps.max(axis=(0, 1)), out=maps)
        for segment in range(count - 1):
            message = arithmetic.through(maps[..., segment].T, self.found[0, :, segment, None])[:, 0]
            self.found[0, :, segment + 1] = arithmetic.over(message, message.max())
