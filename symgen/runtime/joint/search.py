"""From a model's sweeps to an optimum: which starts to follow, how far, and whether their end is a true one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symgen.runtime.classes.fixed_point import EmOptimum, ascend, has_levelled
from symgen.runtime.errors import Breakdown, require
from symgen.runtime.joint.boundaries import Collapse, Edge, cause_of, edges_reached, is_on_a_boundary
from symgen.runtime.joint.compression import whole_and_pilot
from symgen.runtime.joint.geometry import ParameterCoordinates
from symgen.runtime.joint.inputs import Observations
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.quasi_newton import bfgs_ascent, ridge_gain
from symgen.runtime.joint.starts import Starts
from symgen.runtime.joint.sweeps import Sweeps

_MOST_STARTS, _MOST_FOLLOWED = 10, 3
_NUDGE = 0.05
"""In standard deviations of one row's score."""
_LARGE = 200_000
"""Numbers in the data. The starts together may read as many."""
_SHORT_RUN_SWEEPS, _SHORT_RUN_SWEEPS_IN_A_PILOT = 600, 120
"""Of all the short runs together, so an objective that is slow to climb gets fewer starts."""
_QUICK = 40
"""Steps of one short run."""
_SAME_MAXIMUM, _SAME_MAXIMUM_IN_A_PILOT = 1e-4, 2e-3
"""In each row, between the objectives of two short runs."""
_PLAIN_CYCLES, _MOST_STEPS = 2, 400
"""A round is so many cycles of SQUAREM, and then steps of BFGS. Without a gradient, Anderson's method does it all."""
_DRIFTING_GAIN, _DRIFTING_GAIN_IF_LARGE = 1e-5, 5e-4
"""Many coupled local factors go on shifting for thousands of sweeps. They get SQUAREM alone."""


class _Effort(NamedTuple):
    distance: float
    """Left to the fixed point, in standard deviations of one row's score."""
    gain: float
    """In each row, over the last steps."""
    sweeps: int


_SHORT_RUN, _SHORT_RUN_IN_A_PILOT = _Effort(3e-3, 1e-5, 80), _Effort(1e-2, 1e-4, 30)
_FINISHING, _FINISHING_IF_DEAR = _Effort(1e-7, 1e-11, 3000), _Effort(1e-4, 1e-8, 3000)
"""A sweep is dear if it reads large data."""


@dataclass(frozen=True)
class JointOptimum:
    state: State
    history: list[float]
    converged: bool = False
    edges: tuple[Edge, ...] = ()


class _ShortRun(NamedTuple):
    first: State
    reached: EmOptimum


class AscentSearch:
    def __init__(
        self, seen: Observations, stated: State, report: Callable[[float], None], random: np.random.Generator
    ) -> None:
        self._kernels, (self.whole, self._pilot) = seen.kernels, whole_and_pilot(seen, random)
        self.whole.report = self._pilot.report = report
        self._starts, self._is_stated = Starts(self._pilot, stated, random), bool(stated)
        self._random = random
        self._is_large = (seen.sample.rows.size if self.whole.is_compressed else _size_of(self.whole)) > _LARGE
        self._has_pilot, self._breakdowns = self._pilot is not self.whole, list[Breakdown]()

    def stepped(self, steps: int) -> JointOptimum:
        state, history = self._on_all_rows(self._starts.numbered(0)), []
        for _ in range(steps):
            objective, state = self.whole.advance(state)
            history.append(objective)
        return JointOptimum(state, [*history, self.whole.objective(self.whole.led(state))])

    def best(self, starts: int | None) -> JointOptimum:
        """Short ascents choose among the starts, and the best that does not collapse is followed to its end."""
        is_dear = self._is_large and self._kernels.quadratic != ""
        for first, reached in self._short_runs(starts)[:_MOST_FOLLOWED]:
            earlier = [] if self._has_pilot else reached.history
            try:
                so_far = EmOptimum(self._on_all_rows(reached.params), earlier, False)
                effort = _FINISHING_IF_DEAR if is_dear else _FINISHING
                found = self._ascent(self.whole, first, so_far, effort)
                found = self._past_saddles(first, found, effort) if self._is_stated else found
                edges = edges_reached(self.whole, first, found.params, found.history[-1])
            except Breakdown as breakdown:
                self._breakdowns.append(breakdown)
                continue
            return JointOptimum(found.params, found.history, found.converged, tuple(edges))
        raise max(self._breakdowns, key=lambda own: isinstance(own, Collapse))

    def _past_saddles(self, first: State, found: EmOptimum, effort: _Effort) -> EmOptimum:
        """The ascent keeps any symmetry of a stated start, and so may come to rest where there is no maximum."""
        sweeps, level = self.whole, found.history[-1]
        if not self._kernels.coordinates:
            return found
        around = ParameterCoordinates(self._kernels, found.params)
        target = around.state_at(_NUDGE * self._random.standard_normal(around.size) / around.size**0.5)
        try:
            start = sweeps.geometry.moved(found.params, sweeps.geometry.between(found.params, target))
            other = self._ascent(sweeps, first, EmOptimum(start or found.params, [], False), effort)
        except Breakdown:
            return found
        if other.history[-1] < level + _SAME_MAXIMUM * sweeps.count:
            return found
        history = found.history + [own for own in other.history if own > level]
        return self._past_saddles(first, replace(other, history=history), effort)

    def _short_runs(self, starts: int | None) -> list[_ShortRun]:
        """The best first. Unless the caller says how many, they end once there are enough."""
        most = starts or (1 if self._is_stated else int(np.clip(_LARGE // _size_of(self._pilot), 1, _MOST_STARTS)))
        effort, short_runs = _SHORT_RUN_IN_A_PILOT if self._has_pilot else _SHORT_RUN, list[_ShortRun]()
        for number in range(most + 2 * min(most, _MOST_FOLLOWED)):
            try:
                needed = -np.inf if starts else self._needed(short_runs)
                reached = EmOptimum(first := self._starts.numbered(number, needed), [], False)
                if most == 1 and not self._has_pilot:
                    return [_ShortRun(first, reached)]
                if needed > -np.inf and self._pilot.objective(self._pilot.led(first)) < needed:
                    most -= 1
                else:
                    short_runs.append(_ShortRun(first, self._ascent(self._pilot, first, reached, effort)))
            except Breakdown as breakdown:
                self._breakdowns.append(breakdown)
            short_runs.sort(key=lambda short_run: -short_run.reached.history[-1])
            if len(short_runs) == most or (short_runs and not starts and self._are_enough(short_runs)):
                break
        # A pilot's best may be a chance of its rows.
        if self._has_pilot and self._agreeing(short_runs) < len(short_runs):
            return sorted(short_runs[:_MOST_FOLLOWED], key=lambda short_run: -self._level_on_all_rows(short_run))
        return short_runs

    def _needed(self, short_runs: list[_ShortRun]) -> float:
        """Of a start of coupled labels, which has climbed already: to be within twice what any other has gained."""
        if not (self._kernels.has_coupled_labels and short_runs[1:]):
            return -np.inf
        histories = [short_run.reached.history for short_run in short_runs]
        return histories[0][-1] - 2 * max(history[-1] - history[0] for history in histories)

    def _agreeing(self, short_runs: list[_ShortRun]) -> int:
        """How many are on the highest peak."""
        levels = np.array([short_run.reached.history[-1] for short_run in short_runs])
        tolerance = (_SAME_MAXIMUM_IN_A_PILOT if self._has_pilot else _SAME_MAXIMUM) * self.whole.count
        return int(np.sum(levels > levels.max(initial=-np.inf) - tolerance))

    def _are_enough(self, short_runs: list[_ShortRun]) -> bool:
        """More must agree where they are cheap, and where labels or a slow ascent suggest many peaks."""
        kernels, is_slow = self._kernels, len(short_runs[0].reached.history) > _QUICK
        has_labels = any(kernels.variables[name].categories for name in kernels.having("latent"))
        needed = (1 + has_labels if self._is_large else 3) + is_slow
        budget = _SHORT_RUN_SWEEPS_IN_A_PILOT if self._has_pilot else _SHORT_RUN_SWEEPS
        return self._agreeing(short_runs) >= needed or (self._pilot.taken > budget and len(short_runs) > 2)

    def _level_on_all_rows(self, short_run: _ShortRun) -> float:
        try:
            return self.whole.objective(self.whole.led(self._on_all_rows(short_run.reached.params)))
        except Breakdown:
            return -np.inf

    def _on_all_rows(self, state: State) -> State:
        keys = [self._kernels.variables[name].key for name in self._kernels.params]
        return state | self.whole.state | {key: state[key] for key in keys}

    def _ascent(self, sweeps: Sweeps, first: State, reached: EmOptimum, effort: _Effort) -> EmOptimum:
        """Onwards from where the start `first` has `reached`."""
        kernels, last = self._kernels, reached.params
        drift = _DRIFTING_GAIN_IF_LARGE if self._is_large else _DRIFTING_GAIN
        gain = (drift if kernels.has_coupled_labels else effort.gain) * sweeps.count

        def advance(point: State) -> tuple[float, State]:
            nonlocal last
            return sweeps.advance(last := point)

        def extrapolated(before: EmOptimum, cycles: int, patience: float = np.inf) -> EmOptimum:
            found = ascend(advance, sweeps.geometry, before.params, effort.distance, cycles, patience, gain)
            fall = -np.diff(found.history).min()
            is_rounding = fall < 1e-6 * (sweeps.count + abs(found.history[-1]))
            require(is_rounding, "the objective falls, as floating point runs out of digits", Breakdown)
            if found.history[-1] < found.history[0]:  # Next to an end, a step gains less than rounding loses.
                return EmOptimum(before.params, before.history or found.history[:1], found.converged)
            history = np.array([*before.history[:-1], *found.history])
            is_kept = history <= np.minimum.accumulate(history[::-1])[::-1]
            return replace(found, history=history[is_kept].tolist())

        try:
            if kernels.has_coupled_labels:
                is_level = has_levelled(reached.history, gain)
                return replace(reached, converged=True) if is_level else extrapolated(reached, effort.sweeps // 4)
            if not kernels.gradients:
                return extrapolated(reached, cycles := effort.sweeps // 4, patience=cycles)
            end, least = sweeps.taken + effort.sweeps, ridge_gain(sweeps)
            while sweeps.taken < end:
                before, reached = reached, extrapolated(reached, _PLAIN_CYCLES)
                steps = int(np.clip(end - sweeps.taken, 10, _MOST_STEPS))
                if found := bfgs_ascent(sweeps, reached.params, steps, effort.distance, gain):
                    # Next to an end, even the objective at one point is found with some noise.
                    higher = [level for level in found.history[1:] if level > reached.history[-1]]
                    best = replace(found, history=[*reached.history, *higher]) if higher else reached
                    # A factor with no coordinates may still be moving, which only the objective shows.
                    is_measured = all(own.coordinates for own in kernels.others)
                    reached = replace(best, converged=found.converged and is_measured)
                if reached.converged or (before.history and reached.history[-1] - before.history[-1] < least):
                    return replace(reached, converged=True)
            return reached
        except Breakdown as breakdown:
            if reached.history and is_on_a_boundary(sweeps, first, reached.params, reached.history[-1]):
                return replace(reached, converged=True)  # It is as near as floating point allows.
            raise cause_of(breakdown, sweeps, first, last) from None


def _size_of(sweeps: Sweeps) -> int:
    """How many numbers a sweep reads."""
    kernels = sweeps.kernels
    return sum(np.size(sweeps.state[kernels.variables[name].key]) for name in kernels.data + kernels.given)
