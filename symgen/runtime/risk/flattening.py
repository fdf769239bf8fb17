"""Arrays by their keys as one vector, and their derivatives as matrices."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from symgen.runtime.joint.kernels import State


class Flattening:
    def __init__(self, keys: Sequence[str], state: State) -> None:
        self._shapes = {key: np.shape(state[key]) for key in keys}
        ends = [0, *accumulate(np.size(state[key]) for key in keys)]
        self.slices, self.size = dict(zip(keys, map(slice, ends, ends[1:]), strict=False)), ends[-1]

    def vector(self, arrays: State) -> np.ndarray:
        return np.concatenate([np.ravel(arrays[key]) for key in self.slices], dtype=float)

    def arrays(self, vector: np.ndarray) -> State:
        return {key: vector[own].reshape(self._shapes[key])[()] for key, own in self.slices.items()}

    def matrix(self, derivatives: State, name: str, count: int, found: Any = None) -> np.ndarray | None:
        """The derivatives of `count` numbers, unless they are all zero. `found` may be zeros to write them over."""
        keys = [key for key in self.slices if f"{name}:{key}" in derivatives]
        found = np.zeros((count, self.size), order="F") if keys and found is None else found
        for key in keys:
            found[:, self.slices[key]] = np.reshape(derivatives[f"{name}:{key}"], (count, -1))
        return found
