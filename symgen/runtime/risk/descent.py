"""Sequential quadratic programming from one start. With no constraint it is Newton's method, and for a quadratic
programme one step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.starts import neutral_value
from symgen.runtime.risk.kernels import RiskKernels
from symgen.runtime.risk.model import Flattening, LocalModel, Move

_MOST_PROGRAMMES, _MOST_STEPS_TO_AN_END = 400, 80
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
            v.key: np.where(v.allowed.contains(moved[v.key]), moved[v.key], start[v.key])[()]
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
        if not np.isfinite(level + violation):
            raise Breakdown("the objective is not finite")
        state |= {key: np.zeros(np.shape(value)) for key, value in kernels.excesses(**state).items()}
        model = first = LocalModel(kernels, flat, state)
        if not kernels.is_quadratic:
            state |= {
                c.key: state[c.key] + (0.5 * model.slopes[c.slack] if c.slack else 1.0) for c in kernels.constraints
            }
            model = first = LocalModel(kernels, flat, state)
        highest, scales, damping, price = abs(level), np.zeros(flat.size), 0.0, float(not kernels.is_quadratic)
        steps: list[np.ndarray] = []
        gaps, ending, at_edge, is_convex = [np.inf], "stalled", 0, True
        for _ in range(_MOST_PROGRAMMES):
            model.prepare(level)
            point, scales, is_convex = (
                flat.vector(state),
                np.maximum(scales, model.scales),
                is_convex and model.is_convex,
            )
            move = model.best_move(damping * scales, *0.9 * (self._ends - point))
            prices = [abs(move.multipliers[own.key]).max() for own in kernels.constraints if own.words]
            price = max([price / 2, *(2 * own for own in prices)])
            noise = 1e-13 * (abs(level) + np.abs(model.gradient) @ abs(point))
            length, found = self._searched(state, move, level + price * violation + noise, price)
            if found:
                (state, level, violation), model = found[:3], found[3]
                steps.append(length * move.step)
            was_damped, at_edge = damping > 1e-6, (at_edge + 1) * bool(len(move.at_edge))
            damping = (damping / 10) * (damping > 1e-9) if length == 1 else max(damping * 10, 1e-7 / max(length, 1e-6))
            gaps.append(self._gap(model, move, state, scales) + price * violation if move.is_solved else np.inf)
            floor = abs(level) + 1e-15 * highest
            is_small = gaps[-1] <= _SMALL_GAP * floor and not was_damped
            is_stuck = (
                gaps[-1] > 0.5 * min(gaps[:-1]) and gaps[-1] <= _TOLERABLE_GAP * (floor + 1e-6 * highest) + 100 * noise
            )
            lengths = [np.sqrt(step**2 @ scales) for step in steps[-4:]]
            if at_edge:
                is_there = np.min(abs(self._ends - point) - 1e-13 * abs(point)) <= 0
                ending = "edge" if is_there or at_edge > _MOST_STEPS_TO_AN_END else ending
            elif _is_running(steps, scales, lengths) and found and lengths[-1] ** 2 > 1e-8 * floor:
                if is_small or is_stuck or lengths[-1] ** 2 > 1e16 * (1 + highest) or abs(level) < 1e-10 * highest:
                    ending = (
                        "collinear"
                        if first.curvature_along(steps[-1]) < 1e-11 and abs(level) < 2 * highest + 1
                        else "runaway"
                    )
            elif is_small or is_stuck:
                is_short = kernels.is_quadratic or not found or lengths[-1] ** 2 <= 1e-11 * floor
                ending = "converged" if is_short or max(gaps[-4:]) <= _TOLERABLE_GAP * floor or is_stuck else ending
            if ending != "stalled" or damping > 1e12:
                break
        if ending == "converged":
            state, level = self._snapped(model, state | move.multipliers, level, violation, gaps[-1])
        elif ending == "stalled" and _is_running(steps, scales, lengths):
            ending = "runaway"
        step = np.sqrt(scales) * move.step
        if ending == "edge":
            step = np.where(np.isin(np.arange(flat.size), move.at_edge), move.step, 0)
        is_convex = kernels.is_convex or (kernels.is_quadratic and is_convex)
        return Descent(state, level, gaps[-1], is_convex, ending, flat.arrays(step))

    def _searched(self, state: State, move: Move, merit: float, price: float) -> tuple[float, tuple | None]:
        """The longest part of the step that does not raise the objective plus the priced violation."""
        point, length = self.flat.vector(state), 1.0
        while length > 1e-22 and move.is_solved:
            moved, level, violation = self._at(state, point + length * move.step)
            if level + price * violation <= merit and np.isfinite(level):
                moved |= {key: state[key] + length * (own - state[key]) for key, own in move.multipliers.items()}
                try:
                    return length, (moved, level, violation, LocalModel(self._kernels, self.flat, moved))
                except Breakdown:
                    pass
            length /= 3
        return 0.0, None

    def _gap(self, model: LocalModel, move: Move, state: State, scales: np.ndarray) -> float:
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


def _is_running(steps: list[np.ndarray], scales: np.ndarray, lengths: list[float]) -> bool:
    """Whether the last steps keep their direction, and do not shrink."""
    pairs = zip(steps[-4:], steps[-3:], lengths, lengths[1:], strict=False)
    return len(steps) > 3 and all(b > 0.9 * a > 0 and u * v @ scales > 0.95 * a * b for u, v, a, b in pairs)
