"""Whether an ascent has run to an end of a parameter's space, and whether the objective has a bound there."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import Breakdown, number
from symgen.runtime.joint.elementary import cholesky_of
from symgen.runtime.joint.kernels import Declared, JointKernels, State
from symgen.runtime.joint.sweeps import Sweeps
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.transform import Transform

_RUNAWAY = np.log(1e5)
"""A parameter that has moved by this factor takes the blame for a breakdown."""
_FAR = np.log(100)
_LAST_DIGITS = 64 * EPSILON
_UNBOUNDED_GAIN = 0.1
"""Halving a variance that has collapsed onto one row gains log(2)/2."""
_MOST_PROBED = 20


class Edge(NamedTuple):
    """An entry of a parameter, and an end of its space. For a matrix, `place` is that of a copy."""

    name: str
    place: tuple[int, ...]
    end: float
    is_matrix: bool

    def words(self, kernels: JointKernels, axes: Axes) -> str:
        label = kernels.entry_name(self.name, self.place, axes)
        if self.is_matrix:
            return f"{label} becomes singular" if self.end == 0 else f"{label} grows without bound"
        return f"{label} goes to {number(self.end) if np.isfinite(self.end) else '-' * (self.end < 0) + 'infinity'}"


class Collapse(Breakdown):
    """The objective has no bound towards this edge."""

    def __init__(self, edge: Edge) -> None:
        super().__init__(edge)
        self.edge = edge

    def __str__(self) -> str:
        return f"{self.edge.name} collapses"


def _bounded(kernels: JointKernels) -> Iterator[tuple[str, Declared]]:
    for name in kernels.params:
        allowed = (own := kernels.variables[name]).allowed
        if allowed.definite or (not allowed.simplex and np.isfinite([allowed.low, allowed.high]).any()):
            yield name, own


def _relative(value: np.ndarray, first: np.ndarray) -> tuple[Any, Any]:
    """Ratios r and axes V with first = V V' and value = V diag(r) V'."""
    root = cholesky_of(first)
    ratios, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, value).mT))
    return np.maximum(ratios, 1e-300), root @ axes


def _travels(kernels: JointKernels, first: State, state: State) -> list[tuple[float, Edge]]:
    """The logarithm of the factor by which entries have neared an end, for those that have gone farthest."""
    found = []
    for name, own in _bounded(kernels):
        allowed, ends = own.allowed, (0, np.inf) if own.allowed.definite else own.allowed[:2]
        if allowed.definite:
            logs = np.log(_relative(state[own.key], first[own.key])[0])
            moves = np.where(-logs[..., 0] > logs[..., -1], logs[..., 0], logs[..., -1])
        else:
            onto = Transform(allowed.low, allowed.high)
            moves = np.nan_to_num(onto.coordinate(state[own.key]) - onto.coordinate(first[own.key]))
        for k in np.argsort(-abs(moves), axis=None)[:_MOST_PROBED]:
            move = moves[place := tuple(map(int, np.unravel_index(k, moves.shape)))]
            found.append((abs(move), Edge(name, place, ends[int(move > 0)], allowed.definite)))
    return sorted(found, reverse=True)[:_MOST_PROBED]


def is_on_a_boundary(sweeps: Sweeps, first: State, state: State, objective: float) -> bool:
    """Whether some entries have run away, and a step back from their edges costs next to nothing."""
    with suppress(Breakdown):
        edges = [edge for distance, edge in _travels(sweeps.kernels, first, state) if distance > _RUNAWAY]
        levels = [sweeps.objective(sweeps.led(_nearer(sweeps.kernels, first, state, edge, -4))) for edge in edges]
        return objective - min(levels, default=-np.inf) < 4 * _UNBOUNDED_GAIN
    return False


def cause_of(breakdown: Breakdown, sweeps: Sweeps, first: State, last: State) -> Breakdown:
    """A collapse, if that is why the ascent from `first` broke down at `last`."""
    with suppress(Breakdown):
        for distance, edge in _travels(sweeps.kernels, first, last):
            if distance > _RUNAWAY:
                return Collapse(edge)
        return collapse_to_rounding(sweeps, last) or breakdown
    return breakdown


def collapse_to_rounding(sweeps: Sweeps, state: State) -> Collapse | None:
    """A scale that moves with the data's last digits has collapsed, and only rounding holds it off its end."""
    kernels, random = sweeps.kernels, np.random.default_rng(0)
    if not any(_bounded(kernels)):
        return None
    blurred = dict(state := sweeps.led(state))
    for own in map(kernels.variables.__getitem__, kernels.data):
        if not (own.categories or own.allowed.step):
            noise = random.choice([-_LAST_DIGITS, _LAST_DIGITS], np.shape(state[own.key]))
            blurred[own.key] = own.allowed.stepped(state[own.key], state[own.key] * noise)
    for update in (own.update for own in kernels.others if own.variables[0] in kernels.params):
        state, blurred = state | update(**state), blurred | update(**blurred)
    return next((Collapse(edge) for distance, edge in _travels(kernels, blurred, state) if distance > np.log(2)), None)


def edges_reached(sweeps: Sweeps, first: State, state: State, objective: float) -> list[Edge]:
    """Those towards which the objective stays level. It raises if the objective has no bound."""
    if collapse := collapse_to_rounding(sweeps, state):
        raise collapse
    edges: list[Edge] = []
    rounding = min(1e-5 * sweeps.count, 1e-3) + 1e-8 * sweeps.count  # So near an end, half the digits are gone.
    for distance, edge in _travels(sweeps.kernels, first, state):
        gain = _gain_towards(edge, sweeps, first, state, objective) if distance > _FAR else -np.inf
        if gain > _UNBOUNDED_GAIN and distance > _RUNAWAY:
            raise Collapse(edge)
        edges += [edge] if -rounding < gain < _UNBOUNDED_GAIN else []
    return sorted(edges)


def _gain_towards(edge: Edge, sweeps: Sweeps, first: State, state: State, objective: float) -> float:
    """From halving the distance to it. Where that breaks down, the loss from doubling it."""
    for side in (1, -1):
        with suppress(Breakdown):
            return side * (sweeps.objective(sweeps.led(_nearer(sweeps.kernels, first, state, edge, side))) - objective)
    return -np.inf


def _nearer(kernels: JointKernels, first: State, state: State, edge: Edge, halvings: int) -> State:
    own = kernels.variables[edge.name]
    value = np.array(state[own.key])
    if edge.is_matrix:
        ratios, axes = _relative(value[edge.place], first[own.key][edge.place])
        k, factor = (0, 0.5**halvings) if edge.end == 0 else (-1, 2.0**halvings)
        value[edge.place] += (factor - 1) * ratios[k] * np.outer(axes[:, k], axes[:, k])
    else:
        onto, side = Transform(own.allowed.low, own.allowed.high), 1 if edge.end == own.allowed.high else -1
        value[edge.place] = onto.value(onto.coordinate(value[edge.place]) + side * halvings * np.log(2))
    return state | {own.key: value[()]}
