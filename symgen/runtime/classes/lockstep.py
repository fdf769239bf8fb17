"""Short runs of EM from many starts in the same array operations, where a step's time would go to Python's calls.

The classes of all the starts are scored and estimated as those of one large model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.acceleration import anderson_weights
from symgen.runtime.classes.em import VANISHED, Steps
from symgen.runtime.classes.geometry import onwards
from symgen.runtime.classes.kernels import ClassKernels, Params
from symgen.runtime.classes.responsibilities import ROUGHLY_CANCELLED, Products
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.numerics.stacked import Stacked, for_all
from symgen.runtime.numerics.tolerances import TINY

_LEVEL = 1e-10
"""Relative: a step that gains less ends a run."""
_NEARLY_LEVEL = 1e-3
"""So does one that gains less, and far less than the one before, at the best maximum."""
SAME_LOGLIK = 0.01
_STEPS_COMBINED = 3
_WINDOW, _MOST_SPEEDING_UP = 6, 10
"""A run is hopeless if it would not catch up at this many times the rate of its last steps."""
_BLUR = 1e-13
"""Of the classes' average, in the statistics of each. Rounding then takes no estimate past a closed end."""


class _Advanced(NamedTuple):
    """One step of each run. Every array has the runs first."""

    loglik: np.ndarray
    """NaN where the step must be taken alone, which finds the reason."""
    following: np.ndarray
    collapses: np.ndarray


@dataclass
class Progress:
    """A run that has not ended is to go on alone from `params`, which its history does not reach yet."""

    params: Params
    history: list[float]
    has_ended: bool = False
    converged: bool = False
    collapses: bool = False
    """Whether a class has shrunk onto too few rows to settle its parameters."""


def in_lockstep(
    em: Steps,
    starts: Sequence[Params],
    steps: int,
    report: Callable[[float], None],
    best: float = -np.inf,
    earlier: Sequence[float] = (),
) -> list[Progress]:
    """The sample's rows are typed. `best` is the highest maximum so far, and `earlier` has where other runs ended."""
    if min(together := em.together, len(starts)) < 2 or not em.geometry.has_fixed_ranges(starts[0]):
        return [Progress(start, []) for start in starts]
    lockstep = _Lockstep(em, starts[0], report, best, earlier)
    return [run for k in range(0, len(starts), together) for run in lockstep.run(starts[k : k + together], steps)]


class _Lockstep:
    """A point is a row of numbers, with the parameters side by side."""

    def __init__(
        self, em: Steps, like: Params, report: Callable[[float], None], best: float, earlier: Sequence[float]
    ) -> None:
        self._em, self._report, self._kernels, rows = em, report, em.solver.kernels, em.sample.rows
        self._best, self._ends, self._ranges = best, np.array(earlier), em.geometry.ranges(like)
        total = len(rows) if rows.weights is None else rows.weights.sum()
        self._block = Block(list(rows.columns), rows.weights, total, 0, None)
        ends = zip(like.items(), np.cumsum([value.size for value in like.values()]).tolist(), strict=True)
        self._parts = {name: (slice(end - value.size, end), value.shape) for (name, value), end in ends}
        self._products: Products | None = None
        self._pieces: Any = None
        self._base = 0.0

    def run(self, starts: Sequence[Params], steps: int) -> list[Progress]:
        """Each step is extrapolated by Anderson's method, within a radius. One that falls gives way to a plain one."""
        runs, live = [Progress(start, []) for start in starts], np.arange(len(starts))
        tried = len(self._ends) + len(starts)
        point = image = self._joined({name: np.array([start[name] for start in starts]) for name in self._parts})
        levels, travel = np.full((steps, len(starts)), -np.inf), np.zeros(point.shape)
        level, gain, radius, is_plain = levels[0], np.zeros(len(live)), np.full(len(live), 2.0), live >= 0
        memory = np.zeros((len(starts), 2, _STEPS_COMBINED, point.shape[1]))
        for step in range(steps):
            target, move = image, image - point
            if not is_plain.all():
                unit = 1 / (np.maximum(travel, abs(move), out=travel) + TINY)
                weights = anderson_weights(memory[:, 0] * unit[:, None], scaled := move * unit)
                shift = (weights[:, None] @ memory[:, 1])[:, 0]
                length = np.sqrt(np.vecdot(far := shift * unit, far) / np.vecdot(scaled, scaled))
                # The fixed point may be a saddle, and the way up leads away from it.
                share = np.copysign(np.fmin(radius / length, 1), np.vecdot(scaled, scaled + far))
                target = self._moved(point, image, shift * share[:, None], ~is_plain)
            found = self._advanced(target)
            is_sound, before, gain = found.loglik > -np.inf, gain, found.loglik - level
            is_kept = is_sound & (is_plain | (gain >= 0))
            # One run's extrapolation may spoil the step for all.
            has_failed = is_plain & ~is_sound & (is_plain.all() or is_sound.any())
            if not is_plain.all():
                changed = np.where(is_kept, np.where(length > radius, 3 * radius, radius), np.fmin(radius, length) / 3)
                radius = np.where(is_plain, radius, np.maximum(changed, 1))
            if step:
                news = np.stack([found.following - target - move, found.following - image], axis=1)
                memory[is_kept] = np.concatenate([memory[:, :, 1:], news[:, :, None]], axis=2)[is_kept]
            point, image = np.where(is_kept[:, None], (target, found.following), (point, image))
            levels[step, live] = level = np.where(is_kept, found.loglik, level)
            is_plain, is_converged = ~is_kept | (step == 0), is_kept & (gain < _LEVEL * (1 + abs(level)))
            self._best = level.max(initial=self._best, where=is_converged)
            is_converged |= is_kept & (abs(level - self._best) < _NEARLY_LEVEL) & (gain < before / 5) & (step > 1)
            ends = is_converged | has_failed | (step + 1 == steps)
            if step > _WINDOW and 2 * np.count_nonzero(abs(self._ends - self._best) < SAME_LOGLIK) >= tried:
                rate = (level - levels[step - _WINDOW, live]) / _WINDOW
                ends |= level + _MOST_SPEEDING_UP * rate * (steps - step) < self._best
            if ends.any():
                lasts = self._named(np.where(has_failed[:, None], image, point))
                for k in np.flatnonzero(ends):
                    history = [own for own in dict.fromkeys(levels[: step + 1, live[k]].tolist()) if own > -np.inf]
                    flags = map(bool, (not has_failed[k], is_converged[k], found.collapses[k]))
                    runs[live[k]] = Progress(_of_runs(lasts, k), history, *flags)
                self._ends = np.append(self._ends, level[ends])
                if ends.all():
                    break
                live, point, image, travel, memory, level, gain, radius, is_plain = (
                    own[~ends] for own in (live, point, image, travel, memory, level, gain, radius, is_plain)
                )
        return runs

    def _named(self, points: np.ndarray) -> Params:
        return {name: points[:, part].reshape(-1, *shape) for name, (part, shape) in self._parts.items()}

    def _joined(self, points: Params) -> np.ndarray:
        return np.concatenate([points[name].reshape(len(points[name]), -1) for name in self._parts], axis=1)

    def _moved(self, before: np.ndarray, points: np.ndarray, steps: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """Each stays where it is, unless allowed to move and still in the ranges then."""
        moved, each = {}, [*map(self._named, (before, points, steps))]
        for name, allowed in self._ranges.items():
            moved[name] = onwards(allowed, *(own[name] for own in each))
            if allowed.definite or not allowed.is_well_inside(moved[name]):
                is_allowed &= allowed.contains(moved[name]).reshape(len(points), -1).all(axis=1)
        return np.where(is_allowed[:, None], self._joined(moved), points)

    def _advanced(self, joined: np.ndarray) -> _Advanced:
        em, kernels, block, count, points = self._em, self._kernels, self._block, len(joined), self._named(joined)
        constants, names = em.sample.constants, kernels.kernels.params
        failed = _Advanced(np.full(count, np.nan), joined, np.zeros(count, bool))
        members = {name: points[name].reshape(-1, *points[name].shape[2:]) for name in names}
        scorer = Scorer(kernels, members, constants, em.geometry.probes, most_cancellation=1e3 / ROUGHLY_CANCELLED)
        if not (scorer.is_linear or kernels.separated and kernels.separated.one_hot and not kernels.moving_support):
            return failed
        if self._products is None:
            self._products = Products.planned(kernels.own.kernels.summaries(*constants), scorer)
            self._pieces, self._base = scorer.pieces(block), block.sum(scorer.base(block))
        if self._products is None:
            return failed
        if scorer.is_linear:
            scores = scorer.scores(block, self._pieces)
        else:
            scores = np.ascontiguousarray(
                kernels.of_each(kernels.kernels.log_density, members, block.columns, constants)
            )
        loglik, weights, counts = em.expect_each(scores.reshape(count, len(em.names), -1), points, block)
        weights = weights.reshape(-1, len(block))
        total, sums = weights.sum(axis=1), list(self._products.sums(block, self._pieces, weights))
        is_finite = (total > 0) & np.isfinite(loglik).repeat(len(em.names))
        if not any(scorer.squares):  # It would hide a collapse.
            total, *sums = (own + _BLUR / len(own) * own[is_finite].sum(axis=0) for own in (total, *sums))
        statistics, is_sound = self._products.stacked(total, sums, ROUGHLY_CANCELLED)
        numbers, collapses = self._products.values(total, statistics), failed.collapses
        if not (is_usable := is_sound & is_finite & (total > VANISHED * block.total)).all():
            few = 2 + sum(value[0].size for value in members.values()) if block.weights is None else 0
            collapses = (~is_sound & (total < few)).reshape(count, -1).any(axis=1)
            if not (is_whole := is_usable.reshape(count, -1).all(axis=1)).any():
                return failed._replace(collapses=collapses)
            # A class that has failed borrows another's statistics, so that the rest go on.
            numbers = _of_runs(numbers, np.where(is_usable, np.arange(len(total)), is_usable.argmax()))
            loglik[~is_whole] = np.nan
        mixing = for_all(_mixing_of, count, kernels, **{name: Stacked(own) for name, own in counts.items()})
        if mixing is None or (found := kernels.own.solve_all(numbers, constants, em.sample.axes)) is None:
            return failed
        following = {name: value.reshape(count, -1) for name, value in found[0].items()}
        self._report(float(np.fmax.reduce(loglik := loglik + self._base)))
        return _Advanced(loglik, self._joined(following | dict(zip(counts, mixing, strict=True))), collapses)


def _mixing_of(kernels: ClassKernels, **counts: Any) -> list[Any]:
    found = kernels.mixing(**{f"{name}_counts": own for name, own in counts.items()})
    return [found[name] for name in counts]


def _of_runs(points: Params, which: Any) -> Params:
    return {name: value[which] for name, value in points.items()}
