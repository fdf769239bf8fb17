"""Slice sampling, for every chain and every independent copy at once.

Along a line it steps out and shrinks (Neal, 2003). A block that the warm-up finds to be nearly Gaussian moves as a
whole, around an ellipse (Nishihara, Murray and Adams, 2014).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgen.runtime.joint.elementary import IMPOSSIBLE, RangeTransform
from symgen.runtime.joint.no_closed_form import LogKernel
from symgen.runtime.ranges import Range

_MOST_WIDTHS = 12
_WIDTH = 4
"""In standard deviations."""
_MOST_ROTATED = 100
_FREEDOM = 10
"""Of the Student's t that stands for the block's density. Its tails must not be the lighter."""
_LEAST_TURN = 0.5
"""The mean of 1 - cos(angle) from which ellipses alone serve. Independent draws have 1."""
_RESTARTS = 20


@dataclass
class SliceSteps:
    """What the warm-up learns: a width for each entry, or for one block its centre and principal axes."""

    widths: np.ndarray
    principal: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """The centre, a row for each axis that is one standard deviation long, and their inverse."""
    is_elliptical: bool = False
    visited: list[np.ndarray] = field(default_factory=list)
    turns: list[float] = field(default_factory=list)
    window: int = 25

    def learn(self, points: np.ndarray) -> None:
        """From windows of draws that grow in length, so that early ones are forgotten."""
        self.visited.append(points)
        if len(self.visited) < self.window:
            return
        recent = np.array(self.visited[self.window // 3 :])
        centred = (recent - recent.mean(axis=0)).reshape(-1, points.shape[1])
        if len(centred) > 4 * points.shape[1] and (spread := centred.std(axis=0)).all():
            eigenvalues, axes = np.linalg.eigh(np.atleast_2d(np.cov((centred / spread).T)))
            lengths = np.sqrt(np.maximum(eigenvalues, 1e-12))
            self.principal = recent.mean(axis=(0, 1)), (axes * lengths).T * spread, axes / lengths / spread[:, None]
        self.is_elliptical = bool(self.turns) and bool(np.mean(self.turns) > _LEAST_TURN)
        self.visited, self.turns, self.window = [], [], int(1.5 * self.window)


def slice_draws(
    random: np.random.Generator,
    value: np.ndarray,
    shape: tuple[int, ...],
    allowed: Range,
    coupled: str,
    kernel: LogKernel,
    is_warming: bool,
    steps: SliceSteps | None,
) -> tuple[np.ndarray, SliceSteps]:
    """`coupled` has a letter for each axis after the chains': "i" if independent, "b" if not, "c" along a sequence."""
    onto, steps = RangeTransform(allowed), steps or SliceSteps(np.ones(shape[1:]))
    block = tuple(axis for axis, letter in enumerate(coupled, 1) if letter == "b")
    copies = tuple(1 if axis in block else length for axis, length in enumerate(shape))
    is_label = value.dtype.kind == "i"
    value = value + is_label if allowed.step is None else value + is_label + allowed.step * (random.random(shape) - 0.5)
    t = onto.coordinate(value) + np.zeros(shape)
    t = np.where(np.isfinite(t), t, 0)  # A start may be outside an end that other values set.

    def at(t: np.ndarray) -> np.ndarray:
        return onto.value(t).astype(np.intp) - 1 if is_label else onto.value(t)

    def log_density(t: np.ndarray) -> np.ndarray:
        logs = kernel(at(t)).reshape(copies)
        if "c" in coupled:  # A row's value is in its own terms, and in those of the next row.
            logs = np.concatenate([logs[:, :-1] + logs[:, 1:], logs[:, -1:]], axis=1)
        if not onto.is_identity:
            logs = logs + onto.log_jacobian(t).sum(axis=block, keepdims=True)
        return np.fmax(logs, -np.inf)

    logs = log_density(t)
    if logs.min() < IMPOSSIBLE:
        t, logs = _restarted(random, log_density, t, logs)
    if steps.principal and steps.widths.size > 1 and (is_warming or steps.is_elliptical):
        t, logs, turn = _around_ellipse(random, log_density, t, logs, *steps.principal)
        steps.turns += [turn] if is_warming else []
    for number, moved in enumerate([] if steps.is_elliptical else _moved_together(shape, block, "c" in coupled)):
        direction = _WIDTH * steps.principal[1][number].reshape(shape[1:]) if steps.principal else moved * steps.widths
        logs = log_density(t) if number and "c" in coupled else logs
        is_adapting = is_warming and not steps.principal and logs.min() > IMPOSSIBLE
        distance, logs = _along(random, log_density, t, logs, direction, moved.any(axis=block, keepdims=True))
        t = t + distance * direction
        if is_adapting:
            steps.widths = steps.widths * np.where(moved[0], 0.85 + 0.6 * abs(distance).mean(axis=0), 1)
    if is_warming and set(coupled) <= {"b"} and allowed.step is None and steps.widths.size <= _MOST_ROTATED:
        steps.learn(t.reshape(len(t), -1))
    return at(t), steps


def _moved_together(shape: tuple[int, ...], block: tuple[int, ...], is_chain: bool) -> Iterator[np.ndarray]:
    """Masks of entries that share no term: one of the block in every copy, and on a sequence every other row."""
    for place in np.ndindex(*(shape[axis] for axis in block)):
        for rows in (slice(0, None, 2), slice(1, None, 2)) if is_chain else (slice(None),):
            mask, chosen = np.zeros((1, *shape[1:]), bool), {1: rows} | dict(zip(block, place, strict=True))
            mask[tuple(chosen.get(axis, slice(None)) for axis in range(len(shape)))] = True
            yield mask


def _restarted(
    random: np.random.Generator, log_density: LogKernel, t: np.ndarray, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where a value is impossible, as a start may be, the best of a few from far and near."""
    is_stuck = logs < IMPOSSIBLE
    for _ in range(_RESTARTS):
        trial = np.where(is_stuck, 4 * random.standard_normal(logs.shape) + random.standard_normal(t.shape) / 4, t)
        t = np.where(log_density(trial) > logs, trial, t)
        logs = log_density(t)
    return t, logs


def _along(
    random: np.random.Generator,
    log_density: LogKernel,
    t: np.ndarray,
    logs: np.ndarray,
    direction: np.ndarray,
    moves: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """How far each chain and copy goes, in units of the direction, and its log-density there."""

    def on_line(distance: np.ndarray) -> np.ndarray:
        return log_density(t + distance * direction)

    level, low = logs - random.standard_exponential(logs.shape), -random.random(logs.shape)
    left, ends = np.floor(_MOST_WIDTHS * random.random(logs.shape)), []
    for end, budget, side in ((low, left, -1), (low + 1, _MOST_WIDTHS - 1 - left, 1)):
        growing = (budget > 0) & moves
        while growing.any():
            growing &= on_line(end) > level
            end, budget = end + side * growing, budget - 1
            growing &= budget > 0
        ends.append(end)
    return _shrunk(random, on_line, level, ends[0], ends[1], moves)


def _around_ellipse(
    random: np.random.Generator, log_density: LogKernel, t: np.ndarray, logs: np.ndarray, *principal: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The density is a Student's t times a remainder. Given its scale the t is Gaussian, which an ellipse preserves."""
    centre, axes, inverse = principal
    white, freedom = (t.reshape(len(t), -1) - centre) @ inverse, _FREEDOM + len(centre)
    scales = np.sqrt((_FREEDOM + np.vecdot(white, white)) / random.chisquare(freedom, len(t)))
    other = scales[:, None] * random.standard_normal(white.shape)

    def turned(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point, and the logarithm of the t there."""
        own = np.cos(angles)[:, None] * white + np.sin(angles)[:, None] * other
        return (centre + own @ axes).reshape(t.shape), -freedom / 2 * np.log(_FREEDOM + np.vecdot(own, own))

    def remainder(angles: np.ndarray) -> np.ndarray:
        point, log_t = turned(angles)
        return log_density(point).ravel() - log_t

    level = logs.ravel() - turned(np.zeros(len(t)))[1] - random.standard_exponential(len(t))
    low = -2 * np.pi * random.random(len(t))
    angles, reached = _shrunk(random, remainder, level, low, low + 2 * np.pi, np.True_)
    point, log_t = turned(angles)
    return point, (reached + log_t).reshape(logs.shape), 1 - np.cos(angles).mean()


def _shrunk(
    random: np.random.Generator, logs_at: LogKernel, level: np.ndarray, low: np.ndarray, high: np.ndarray, moves: Any
) -> tuple[np.ndarray, np.ndarray]:
    """A place between the ends that is above the level, and its value. Each miss becomes an end, and zero is inside."""
    trial, waiting = np.zeros(level.shape), moves
    for _ in range(200):
        trial = np.where(waiting, low + (high - low) * random.random(level.shape), trial)
        waiting = waiting & ((logs := logs_at(trial)) < level)
        if not waiting.any():
            return trial, logs
        low, high = np.where(trial < 0, trial, low), np.where(trial < 0, high, trial)
    trial = np.where(waiting, 0, trial)
    return trial, logs_at(trial)
