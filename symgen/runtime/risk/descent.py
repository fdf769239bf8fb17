"""Sequential quadratic programming from one start. With no constraint it is Newton's method, and for a quadratic
programme one step."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.starts import neutral_value
from symgen.runtime.risk.flattening import Flattening
from symgen.runtime.risk.kernels import RiskKernels
from symgen.runtime.risk.model import LocalModel, ModelStep

_MOST_PROGRAMMES, _MOST_STEPS_TO_AN_END, _MOST_PROBES = 400, 80, 8
_SMALL_GAP, _TOLERABLE_GAP = 1e-9, 1e-7


class Descent(NamedTuple):
    state: State
    """With the multipliers."""
    objective: float
    gap: float
    is_convex: bool
    ending: str
    """One of converged, runaway, edge, collinear and stalled."""
    step: State
    """The last one, in scaled coordinates."""


class RiskSearch:
    def __init__(self, kernels: RiskKernels, state: State) -> None:
        self._kernels, self._data = kernels, state
        self._variables = [(kernels.variables[name], kernels.shape_of(name, state)) for name in kernels.params]
        middle = {own.key: neutral_value(own, shape) for own, shape in self._variables}
        self.flat = Flattening(kernels.unknowns, first := kernels.with_slacks(state | middle))
        pieces = sum(np.size(value) for value in kernels.excesses(**first).values())
        self.numbers_held = self.flat.size * (3 * pieces + 6 * self.flat.size)
        self._ends = np.full((2, self.flat.size), np.inf) * [[-1], [1]]
        for own, _ in self._variables:
            for k in (k for k in (0, 1) if own.allowed.ends[k] in "()" and not own.allowed.simplex):
                self._ends[k, self.flat.slices[own.key]] = own.allowed[k]

    def starts(self, stated: State, random: np.random.Generator) -> Iterator[State]:
        """The middle of the spaces; least squares on all the residuals, or on a few; and random values."""
        middle = {own.key: neutral_value(own, shape) for own, shape in self._variables}
        yield middle | stated
        for number in range(1000):
            scale = 10 ** random.uniform(-2, 2) if number > 3 else 0.1**number
            start = {own.key: neutral_value(own, shape, random) for own, shape in self._variables}
            for own in (own for own, _ in self._variables if not own.allowed.simplex):
                scaled = start[own.key] * scale
                start[own.key] = np.where(own.allowed.contains(scaled), scaled, start[own.key])[()]
            start = self._by_least_squares(start, random if number else None) if number % 3 < 2 else start
            yield start | (stated if number < 2 else {})

    def _by_least_squares(self, start: State, random: np.random.Generator | None) -> State:
        found, flat = self._kernels.residuals(**self._data | start), Flattening(list(start), start)
        rows, values = [np.zeros((1, flat.size))], [np.zeros(1)]
        for name in (name for name in found if ":" not in name):
            count, jacobian = len(found[name]), flat.matrix(found, name, found[name].size)
            assert jacobian is not None
            fewest = max(np.count_nonzero(jacobian.any(axis=0)) * count // found[name].size, 1)
            chosen = slice(None) if random is None else random.permutation(count)[: fewest * random.integers(1, 3)]
            rows.append(jacobian.reshape(count, -1, flat.size)[chosen].reshape(-1, flat.size))
            values.append(found[name][chosen].ravel())
        moved = flat.arrays(flat.vector(start) - np.linalg.lstsq(np.vstack(rows), np.concatenate(values))[0])
        return {
            v.key: np.asarray(np.where(v.allowed.contains(moved[v.key]), moved[v.key], start[v.key]))[()]
            for v, _ in self._variables
        }

    def _at(self, state: State, point: np.ndarray) -> tuple[State, float, float]:
        """With the objective there, and the total violation of the constraints."""
        kernels = self._kernels
        state = kernels.with_slacks(state | self.flat.arrays(point))
        stated = [own for own in kernels.constraints if own.words]
        excesses = kernels.excesses(**state) if stated else {}
        violations = (abs(excesses[c.key]) if c.relation == "=" else np.maximum(excesses[c.key], 0) for c in stated)
        return state, float(kernels.objective(**state)["objective"]), float(sum(map(np.sum, violations)))

    def descent(self, start: State) -> Descent:
        kernels, flat = self._kernels, self.flat
        state, level, violation = self._at(self._data, flat.vector(kernels.with_slacks(self._data | start)))
        if not abs(level) + violation < -IMPOSSIBLE:
            raise Breakdown("the objective is not finite")
        state |= self._first_multipliers(state)
        model = first = LocalModel(kernels, flat, state)
        course, damping, price, is_convex = _Course(level, flat.size), 0.0, float(not kernels.is_quadratic), True
        while not course.ending and damping < 1e12 and len(course.gaps) < _MOST_PROGRAMMES:
            model.prepare(level)
            point, is_convex = flat.vector(state), is_convex and model.is_convex
            course.scales = np.maximum(course.scales, model.scales)
            move = model.best_move(damping * course.scales, *0.9 * (self._ends - point))
            price = max([price / 2, *(2 * abs(move.multipliers[c.key]).max() for c in kernels.constraints if c.words)])
            noise = 1e-13 * abs(level) + (model.rounding(point, move.multipliers) if course.steps else 0)
            length, found = self._searched(state, move, level + price * violation + noise, price)
            if found:
                state, level, violation, model = found
                course.steps.append(length * move.step)
            course.gaps.append(self._gap(model, move, state) + price * violation if move.is_solved else np.inf)
            if len(move.at_edge):
                course.near_edge(np.min(abs(self._ends - point) - 1e-13 * abs(point)) <= 0)
            else:
                course.judge(level, noise, damping > 1e-6, kernels.is_quadratic or not found)
            damping = (damping / 10) * (damping > 1e-9) if length == 1 else max(damping * 10, 1e-7 / max(length, 1e-6))
        ending, gap = course.ending or ("runaway" if course.is_running else "stalled"), course.gaps[-1]
        is_adrift = ending != "converged" and course.is_bounded(level) and first.is_weak_along(move.step)
        if (
            ending != "edge"
            and first.weak.size
            and (is_adrift or self._is_unresolved(first, state, level, price, ending))
        ):
            ending = "collinear"
        if ending == "converged":
            state, level = self._snapped(model, state | move.multipliers, level, violation, gap)
        steps = np.isin(np.arange(flat.size), move.at_edge) if ending == "edge" else np.sqrt(course.scales)
        is_convex = kernels.is_convex or (kernels.is_quadratic and is_convex)
        return Descent(state, level, gap, is_convex, ending, flat.arrays(steps * move.step))

    def _first_multipliers(self, state: State) -> State:
        """They weigh the constraints' curvature in the first step."""
        kernels = self._kernels
        found = {key: np.zeros(np.shape(value)) for key, value in kernels.excesses(**state).items()}
        slopes = {} if kernels.is_quadratic or not found else kernels.gradients(**state)
        return found | {
            c.key: found[c.key] + (slopes[c.slack] / 2 if c.slack else 1) for c in kernels.constraints if slopes
        }

    def _is_unresolved(self, first: LocalModel, state: State, level: float, price: float, ending: str) -> bool:
        """Whether rounding has hidden a direction that matters, and not one that the objective ignores."""
        columns = (state[self._kernels.variables[name].key] for name in self._kernels.data + self._kernels.given)
        if any(np.any((abs(own.mean(axis=0)) > 3e6 * (spread := own.std(axis=0))) & (spread > 0)) for own in columns):
            return True
        point, lengths = self.flat.vector(state), np.sqrt(abs(level)) * 3.0 ** np.arange(-4, 7)
        for direction in (*first.weak.T[:_MOST_PROBES], *-first.weak.T[:_MOST_PROBES]) if ending == "converged" else ():
            probes = (self._at(state, point + length * direction)[1:] for length in lengths)
            gains = (
                1e-5 * abs(level) < level - lower - price * violation < 10 * abs(level) for lower, violation in probes
            )
            if any(map(all, pairwise(gains))):  # One alone may be rounding.
                return True
        return False

    def _searched(self, state: State, move: ModelStep, merit: float, price: float) -> tuple[float, tuple | None]:
        """The longest part of the step that does not raise the objective plus the priced violation."""
        point, length = self.flat.vector(state), 1.0
        while length > 1e-22 and move.is_solved:
            moved, level, violation = self._at(state, point + length * move.step)
            if level + price * violation <= merit and level > IMPOSSIBLE:
                moved |= {key: state[key] + length * (own - state[key]) for key, own in move.multipliers.items()}
                try:
                    return length, (moved, level, violation, LocalModel(self._kernels, self.flat, moved))
                except Breakdown:
                    pass
            length /= 3
        return 0.0, None

    def _gap(self, model: LocalModel, move: ModelStep, state: State) -> float:
        """The objective less the least that the Lagrangian can be within the last step's length, if it is convex."""
        kernels, prices = self._kernels, move.multipliers
        unpaid = sum(float(np.sum(abs(prices[key] * excess))) for key, excess in model.excesses.items())
        for key in dict.fromkeys(own.slack for own in kernels.constraints if own.slack):
            paid = sum(prices[own.key] for own in kernels.constraints if own.slack == key)
            unpaid += float(np.nansum(abs((model.slopes[key] - paid) * state[key])))
        return unpaid + float(abs(model.residual(prices)) @ abs(move.step))

    def _snapped(
        self, model: LocalModel, state: State, level: float, violation: float, gap: float
    ) -> tuple[State, float]:
        if all(own.is_by_row for own in self._kernels.constraints):
            return state, level
        model.prepare(level)
        moved, lower, left = self._at(state, model.snapped(self.flat.vector(state), state))
        is_as_good = lower <= level + gap + _SMALL_GAP * abs(level) and left <= violation + 1e-9
        return (moved, lower) if is_as_good else (state, level)


class _Course:
    """The steps and the gaps so far, and the ending that they show."""

    def __init__(self, level: float, size: int) -> None:
        self.steps: list[np.ndarray] = []
        self.gaps, self.scales, self.ending = [np.inf], np.zeros(size), ""
        self._first, self._at_edge = abs(level), 0

    @property
    def is_running(self) -> bool:
        """Whether the last steps keep their direction, and do not shrink."""
        recent = [step * np.sqrt(self.scales) for step in self.steps[-4:]]
        pairs = ((u @ v, np.linalg.norm(u), np.linalg.norm(v)) for u, v in pairwise(recent))
        return len(recent) == 4 and all(b > 0.9 * a > 0 and product > 0.95 * a * b for product, a, b in pairs)

    def is_bounded(self, level: float) -> bool:
        return bool(1e-10 * self._first < abs(level) < 2 * self._first)

    def near_edge(self, is_there: bool) -> None:
        self._at_edge += 1
        self.ending = "edge" if is_there or self._at_edge > _MOST_STEPS_TO_AN_END else ""

    def judge(self, level: float, noise: float, was_damped: bool, is_last: bool) -> None:
        """`is_last` says that a short step need not follow, to show that the search has come to rest."""
        (*before, gap), size, self._at_edge = self.gaps, abs(level) + 1e-15 * self._first, 0
        is_small = gap <= _SMALL_GAP * size and not was_damped
        is_stuck = min(before) / 2 < gap <= _TOLERABLE_GAP * (size + 1e-6 * self._first) + 10 * noise
        stride = self.steps[-1] ** 2 @ self.scales if self.steps else 0
        if self.is_running and stride > 1e-8 * size:
            is_far = stride > 1e16 * (1 + self._first) or abs(level) < 1e-10 * self._first
            self.ending = "runaway" if is_small or is_stuck or is_far else ""
        elif is_stuck or (is_small and (is_last or stride <= 1e-11 * size or max(self.gaps[-4:]) <= 1e-7 * size)):
            self.ending = "converged"
