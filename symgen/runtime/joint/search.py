"""From a model's sweeps to an optimum: which starts to follow, how far, and whether their end is a true one."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.classes.fixed_point import EmOptimum, ascend
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import is_distant, joined_block
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.compression import ByClass, compressed
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.geometry import StateGeometry
from symgen.runtime.joint.inputs import Observations
from symgen.runtime.joint.kernels import Derived, JointKernels, State
from symgen.runtime.joint.starts import UNITS, latent_values, started

_PILOT_ROWS = 2000
_START_BUDGET = 60_000
"""Numbers in the data, times the starts that are tried unless the caller says."""
_MOST_CYCLES, _SCOUTING_CYCLES = 700, 6
_DISTANCE_LEFT = 1e-9
_LEAST_GAIN = {"em": 1e-11, "variational": 1e-10}
"""In each row, over the last ten steps."""
_LEAST_SPARSE_GAIN = 1e-5
"""The same for many coupled local factors, which go on shifting for thousands of sweeps."""
_COLLAPSE = 1e-13
"""A positive parameter that has fallen or grown by this factor since its start has no estimate."""
_LOCAL_SWEEPS, _MOST_RESETS = 10, 30


class Sweeps:
    """The updates for one set of rows."""

    def __init__(self, kernels: JointKernels, state: State, leading: Sequence[Derived] | None = None) -> None:
        self.kernels, self.state, self.geometry = kernels, state, StateGeometry(kernels)
        self._leading = [own.update for own in kernels.leading] if leading is None else leading
        self.report: Callable[[float], None] = lambda objective: None
        self.count = state[kernels.size_keys[kernels.rows]]
        self.local = [own for own in kernels.others if kernels.variables[own.variables[0]].is_local]

    def led(self, state: State) -> State:
        state = dict(state)
        for update in self._leading:
            state |= update(**state)
        return state

    def objective(self, state: State) -> float:
        """Just after the leading updates."""
        value = float(self.kernels.objective(**state)["objective"])
        require(not value < IMPOSSIBLE, "the data are impossible at those values")
        require(np.isfinite(value), "the objective is undefined or overflows there")
        return value

    def advance(self, state: State) -> tuple[float, State]:
        self.report(objective := self.objective(state := self.led(state)))
        for own in self.kernels.others:
            state |= own.update(**state)
            for name in (name for name in own.variables if name in self.kernels.params):
                variable = self.kernels.variables[name]
                value = state[variable.key]
                require(np.all(np.isfinite(value)), f"some entry of {name} has no rows left that bear on it")
                require(
                    variable.allowed.definite or np.all(variable.allowed.contains(value)),
                    f"{name} collapses onto an end of its space, {variable.allowed}",
                )
        return objective, state

    def settled(self, state: State, sweeps: int, tolerance: float = 0.0) -> State:
        """With only the local factors moved."""
        for _ in range(sweeps):
            before, state = state, self.led(state)
            for own in self.local:
                state |= own.update(**state)
            if tolerance and np.linalg.norm(np.subtract(*self.geometry.places(before, state))) < tolerance:
                break
        return state


class Search:
    def __init__(self, seen: Observations, report: Callable[[float], None], random: np.random.Generator) -> None:
        kernels, state, rows = seen.kernels, seen.state, seen.sample.rows
        self._seen, self._kernels, self._random = seen, kernels, random
        width = rows.size // len(rows)
        if kernels.quadratic == "" and (len(rows) > 4 * width or is_distant(rows)):
            self.whole = self._pilot = Sweeps(kernels, compressed(kernels, state, rows))
        else:
            is_long = len(rows) > _PILOT_ROWS or is_distant(rows)
            self.whole = self._pilot = Sweeps(
                kernels, state, [ByClass(kernels, rows)] if kernels.quadratic and is_long else None
            )
            picked = any(kernels.variables[name].categories for name in kernels.given)
            if is_long and not (kernels.is_chain or picked or kernels.sparse or kernels.seen or self.whole.local):
                self._pilot = Sweeps(kernels, self._some_rows())
        self.whole.report = self._pilot.report = report
        self._refusals: list[SymgenError] = []

    def _some_rows(self) -> State:
        """Weighted up to the whole, so that priors count as they will."""
        kernels, rows, seed = self._kernels, self._seen.sample.rows, int(self._random.integers(2**63))
        fraction = min(_PILOT_ROWS / len(rows), 1)

        def drawn(block: Block) -> list[Block]:
            return [block.weighted(1.0 * (np.random.default_rng([seed, block.start]).random(len(block)) < fraction))]

        block = joined_block(rows.reduce(drawn, operator.add))
        weights = (np.ones(len(block)) if block.weights is None else block.weights) * self.whole.count / block.total
        keys = [kernels.variables[name].key for name in kernels.data + kernels.given]
        return (
            self._seen.state
            | dict(zip(keys, block.columns, strict=True))
            | {"row_count": len(block), "weights": weights}
        )

    def stepped(self, stated: State, steps: int) -> EmOptimum:
        state, history = self._on_all_rows(self._start(0, stated)[0]), []
        for _ in range(steps):
            objective, state = self.whole.advance(state)
            history.append(objective)
        return EmOptimum(state, [*history, self.whole.objective(self.whole.led(state))], False)

    def best(self, stated: State, count: int | None) -> EmOptimum:
        """Short ascents choose among the starts, and the best that does not collapse is followed to its end."""
        pilot, scouts, units = self._pilot, [], None
        size = pilot.state.get("cell_count") or pilot.state["row_count"] * self._seen.sample.rows.size // len(
            self._seen.sample.rows
        )
        count = count or (1 if stated else int(np.clip(_START_BUDGET // size, 1, 10 if self._has_labels else 3)))
        for number in range(3 * count):
            try:
                first, units = self._start(number, stated, units)
                scouts.append(
                    (
                        self._ascent(pilot, first, _SCOUTING_CYCLES) if count > 1 else EmOptimum(first, [0.0], False),
                        first,
                    )
                )
            except SymgenError as refusal:
                self._refusals.append(refusal)
            if len(scouts) == count:
                break
        scouts.sort(key=lambda pair: -pair[0].history[-1])
        for scout, first in scouts[:3]:
            try:
                found = self._ascent(self.whole, self._on_all_rows(scout.params), _MOST_CYCLES, first)
            except SymgenError as refusal:
                self._refusals.append(refusal)
                continue
            earlier = scout.history[:-1] if pilot is self.whole else []
            return replace(found, history=[*earlier, *found.history])
        raise SymgenError(
            f"No estimate was found: from every start, {self._refusals[-1]}. The data may be too few for this model, or "
            "fit it exactly. Use smaller sizes, give the parameters priors, or pass start=."
        )

    @property
    def _has_labels(self) -> bool:
        return any(self._kernels.variables[name].categories for name in self._kernels.having("latent"))

    def _on_all_rows(self, state: State) -> State:
        return (
            state
            | self.whole.state
            | {
                self._kernels.variables[name].key: state[self._kernels.variables[name].key]
                for name in self._kernels.params
            }
        )

    def _start(self, number: int, stated: State, units: str | None = None) -> tuple[State, str]:
        """Until the latents' units are known, each kind is tried for two steps."""
        kernels, pilot, found = self._kernels, self._pilot, []
        is_real = [
            not (own.categories or own.allowed.definite) and np.isinf(own.allowed.low)
            for own in map(kernels.variables.get, kernels.having("latent"))
        ]
        kinds = (
            [units]
            if units
            else UNITS
            if any(is_real)
            and not set(kernels.params and (kernels.variables[n].key for n in kernels.params) or [""]) <= set(stated)
            else UNITS[:1]
        )
        for kind in kinds:
            try:
                state = started(
                    kernels,
                    pilot.state,
                    latent_values(kernels, pilot.state, self._random, number, kind),
                    stated,
                    self._random,
                )
                found.append((pilot.advance(pilot.advance(state)[1])[0] if kinds[1:] else 0.0, state, kind))
            except SymgenError:
                if not found and kind == kinds[-1]:
                    raise
        _, state, kind = max(found, key=lambda own: own[0])
        return (self._with_resets(state) if self._is_many_coupled and not stated else state), kind

    @property
    def _is_many_coupled(self) -> bool:
        kernels = self._kernels
        return bool(self.whole.local) and any(
            not own.variables or kernels.variables[own.variables[0]].categories for own in kernels.leading
        )

    def _with_resets(self, state: State) -> State:
        """A local factor holds on to its first choice. Starting each afresh before every global update frees them."""
        pilot, level = self._pilot, -np.inf
        afresh = neutral_factors(pilot, state)
        for _ in range(_MOST_RESETS):
            objective, state = pilot.advance(pilot.settled(state | afresh, _LOCAL_SWEEPS))
            if (
                objective - level < 2e-3 * pilot.count
                if not self._kernels.sparse
                else objective - level < 1e-3 * abs(objective)
            ):
                break
            level = objective
        return state

    def _ascent(self, sweeps: Sweeps, state: State, cycles: int, first: State | None = None) -> EmOptimum:
        kernels, first = self._kernels, first or state
        gain = _LEAST_SPARSE_GAIN if self._is_many_coupled else _LEAST_GAIN[kernels.kind]
        scales = [
            own
            for name in kernels.params
            if (own := kernels.variables[name]).allowed.definite or own.allowed[:3] == (0, np.inf, "()")
        ]

        def advance(point: State) -> tuple[float, State]:
            objective, following = sweeps.advance(point)
            for own in scales:
                require(
                    _least_ratio(following[own.key], first[own.key], own.allowed.definite) > _COLLAPSE,
                    f"{_name_of(kernels, own)} collapses to zero, where the likelihood has no bound",
                )
            return objective, following

        patience = np.inf if sweeps.local else 4
        found = ascend(advance, sweeps.geometry, state, _DISTANCE_LEFT, cycles, patience, gain * sweeps.count)
        fall = -np.diff(found.history).min(initial=0)
        require(
            fall < 1e-6 * (sweeps.count + abs(found.history[-1])),
            "the objective falls, as floating point runs out of digits near a collapse",
        )
        return found


def neutral_factors(sweeps: Sweeps, state: State) -> State:
    """The local factors' arrays with every entry of a copy at that copy's average, so that it favours nothing."""
    found = {}
    for own in sweeps.local:
        for key, allowed, information, _ in own.coordinates:
            if np.ndim(state[key]) > 1 and not (information or allowed.definite):
                found[key] = np.broadcast_to(state[key].mean(axis=-1, keepdims=True), state[key].shape)
        found |= own.refresh(**state | found) if own.refresh else {}
    return found


def _least_ratio(value: Any, first: Any, is_matrix: bool) -> float:
    if not is_matrix:
        return float(np.min(value / first))
    scale = np.sqrt(np.diagonal(first, axis1=-2, axis2=-1))
    return float(np.linalg.eigvalsh(value / scale[..., None] / scale[..., None, :]).min())


def _name_of(kernels: JointKernels, own: Any) -> str:
    return next(name for name, other in kernels.variables.items() if other is own)
