"""Slice sampling, with stepping out and shrinkage (Neal, 2003), for every chain and every independent copy at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgen.runtime.joint.elementary import Unbounded
from symgen.runtime.ranges import Range

_MOST_WIDTHS = 12
_MOST_ROTATED = 100


@dataclass
class SliceSteps:
    """What the warm-up learns: a width for each entry, or for one block the directions of its covariance."""

    widths: np.ndarray
    directions: np.ndarray | None = None
    visited: list[np.ndarray] = field(default_factory=list)
    window: int = 25


def slice_draws(
    random: np.random.Generator,
    value: np.ndarray,
    shape: tuple[int, ...],
    allowed: Range,
    coupled: str,
    kernel: Callable[[np.ndarray], np.ndarray],
    is_warming: bool,
    steps: SliceSteps | None,
) -> tuple[np.ndarray, SliceSteps]:
    """`coupled` has a letter for each axis after the chains': "i" if independent, "b" if not, "c" along a sequence."""
    onto, steps = Unbounded(allowed), steps or SliceSteps(np.ones(shape[1:]))
    block = tuple(axis for axis, letter in enumerate(coupled, 1) if letter == "b")
    is_label = value.dtype.kind == "i"
    value = value + is_label if allowed.step is None else value + is_label + allowed.step * (random.random(shape) - 0.5)
    t = np.array(np.broadcast_to(onto.coordinate(value), shape), float)

    def at(t: np.ndarray) -> np.ndarray:
        return onto.value(t).astype(np.intp) - 1 if is_label else onto.value(t)

    def log_density(t: np.ndarray) -> np.ndarray:
        logs = np.expand_dims(kernel(at(t)), block)
        if "c" in coupled:  # A row's value is in its own terms, and in those of the next row.
            logs = np.concatenate([logs[:, :-1] + logs[:, 1:], logs[:, -1:]], axis=1)
        if not onto.is_identity:
            logs = logs + onto.log_jacobian(t).sum(axis=block, keepdims=True)
        return np.fmax(logs, -np.inf)

    masks = [np.ones(shape[1:])]
    if "c" in coupled:
        masks = [
            masks[0] * (np.arange(shape[1]) % 2 == parity).reshape(-1, *[1] * (len(shape) - 2)) for parity in (0, 1)
        ]
    for number, place in enumerate(np.ndindex(*(shape[axis] for axis in block))):
        unit = np.zeros([length if axis in block else 1 for axis, length in enumerate(shape)][1:])
        unit.flat[number] = 1
        for mask in masks:
            moved = unit * mask
            direction = (
                moved * steps.widths if steps.directions is None else steps.directions[number].reshape(shape[1:])
            )
            distance = _along(
                random, log_density, t, direction, moved.max(axis=tuple(a - 1 for a in block), keepdims=True) > 0
            )
            t = t + distance * direction
            if is_warming and steps.directions is None:
                steps.widths = steps.widths * np.where(moved > 0, (0.85 + 0.6 * abs(distance).mean(axis=0)), 1)
    if is_warming and set(coupled) == {"b"} and allowed.step is None and steps.widths.size <= _MOST_ROTATED:
        _learn_directions(steps, t.reshape(len(t), -1))
    return at(t), steps


def _along(
    random: np.random.Generator, log_density: Any, t: np.ndarray, direction: np.ndarray, moves: Any
) -> np.ndarray:
    """How far each chain and copy goes, in units of the direction."""
    level = log_density(t)
    level = level - random.standard_exponential(level.shape)
    low = -random.random(level.shape)
    left = np.floor(_MOST_WIDTHS * random.random(level.shape))
    ends = []
    for end, budget, side in ((low, left, -1), (low + 1, _MOST_WIDTHS - 1 - left, 1)):
        growing = (budget > 0) & moves
        while growing.any():
            growing &= log_density(t + end * direction) >= level
            end, budget = end + side * growing, budget - 1
            growing &= budget > 0
        ends.append(end)
    (low, high), found, waiting = ends, np.zeros(level.shape), np.broadcast_to(moves, level.shape)
    for _ in range(200):
        trial = np.where(waiting, low + (high - low) * random.random(level.shape), found)
        is_inside = log_density(t + trial * direction) >= level
        found, waiting = np.where(is_inside, trial, found), waiting & ~is_inside
        if not waiting.any():
            break
        low, high = np.where(trial < 0, trial, low), np.where(trial < 0, high, trial)
    return found


def _learn_directions(steps: SliceSteps, points: np.ndarray) -> None:
    """From windows of draws that double in length, so that early ones are forgotten."""
    steps.visited.append(points)
    if len(steps.visited) == steps.window:
        recent = np.array(steps.visited[steps.window // 3 :])
        centred = (recent - recent.mean(axis=0)).reshape(-1, points.shape[1])
        if len(centred) > 4 * points.shape[1] and (spread := centred.std(axis=0)).all():
            strengths, axes = np.linalg.eigh(np.atleast_2d(np.cov((centred / spread).T)))
            steps.directions = 4 * (axes * np.sqrt(np.maximum(strengths, 1e-12))).T * spread
        steps.visited, steps.window = [], int(1.5 * steps.window)
