"""Small samples on which to try the results for a model of several variables: a value for every variable."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from symgen.runtime.joint.inputs import sequences_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.starts import neutral_value

_ROWS = (5, 8, 11, 14, 17, 20)
"""Few rows are quick, but may be too few for an estimate to exist."""
_MOST_REPAIRS = 3000


def trial_states(
    kernels: JointKernels,
    violations: Callable[[State], float],
    counts: Sequence[int] = _ROWS,
    usual: Sequence[int] = (3, 2),
) -> Iterator[State]:
    """Random values, of which some are redrawn until they meet every condition. Axes differ in length, so that no two
    can be mistaken. `counts` are numbers of rows, and `usual` the other sizes."""
    random = np.random.default_rng(0)
    sizes = {kernels.size_keys[name]: usual[k % len(usual)] for k, name in enumerate(kernels.sizes)}
    for name, value in kernels.fixed.items():
        lengths = zip(kernels.variables[name].lengths, np.shape(value), strict=True)
        sizes |= {kernels.size_keys[length]: count for length, count in lengths if length in kernels.size_keys}
    free = [name for name in kernels.variables if name not in kernels.fixed]
    for rows in counts:
        state: State = sizes | {"row_count": rows, kernels.size_keys[kernels.rows]: rows}
        state |= {"weights": None, "filtered": False, "batch": (), "random": random, "warming": False}
        state |= sequences_of(np.array([rows]))
        state |= {kernels.variables[name].key: np.asarray(value) for name, value in kernels.fixed.items()}
        state |= {kernels.variables[name].key: _random_value(kernels, name, state) for name in free}
        left = violations(state)
        for attempt in range(_MOST_REPAIRS):
            if not left:
                yield state
                break
            moved = redrawn(kernels, state, free[attempt % len(free)], scale=2 ** random.normal(1, 1 + attempt / 500))
            if (count := violations(moved)) < left or (count == left and attempt % 7 == 0):
                state, left = moved, count


def redrawn(kernels: JointKernels, state: State, name: str, scale: float = 1.0) -> State:
    """With new values in some of a variable's entries, each `scale` times as large if its space allows that."""
    own, random = kernels.variables[name], state["random"]
    value = _random_value(kernels, name, state)
    if not (own.categories or own.allowed.simplex or own.allowed.definite):
        scaled = value * scale if own.allowed.step is None else np.rint(value * scale)
        value = np.where(own.allowed.contains(scaled), scaled, value)
        value = np.where(random.random(value.shape) < 1.5 * random.random() ** 2, value, state[own.key])
    return state | {own.key: value[()]}


def _random_value(kernels: JointKernels, name: str, state: State) -> Any:
    own, shape, random = kernels.variables[name], kernels.shape_of(name, state), state["random"]
    if own.categories:  # Each label occurs, if there is room.
        codes = random.integers(count := kernels.length_of(own.categories, state)) + np.arange(
            np.prod(shape, dtype=int)
        )
        return np.asarray(random.permutation(codes).reshape(shape) % count)[()]
    if own.allowed.definite:
        root = random.standard_normal((*shape[:-1], 2 * shape[-1]))
        return root @ root.mT / shape[-1]
    return np.asarray(neutral_value(own, shape, random))[()]
