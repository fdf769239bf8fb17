"""Concrete values inside a model's spaces and on its constraints."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import holds
from symgen.model.model import Constraint, Model, Variable
from symgen.model.writer import Writer
from symgen.witness.evaluate import Array, Values, mp, value_of


class Points:
    def __init__(self, model: Model, random: np.random.Generator) -> None:
        self.model, self.write, self._random = model, Writer(model), random
        self.all_scalar = not any(variable.shape for variable in model.variables)
        self._written: dict[tuple[sp.Expr, tuple], Array] = {}

    def shape(self, variable: Variable, values: Values) -> tuple[int, ...]:
        return tuple(int(value_of(length, values)) for length in variable.shape)

    def table(self, expr: sp.Expr, values: Values, indices: tuple | None = None) -> Any:
        """The value of one of the engine's expressions, for every value of its free indices."""
        indices = free_indices(expr) if indices is None else indices
        if (expr, indices) not in self._written:
            self._written[expr, indices] = Array.of(self.write, self.write.plain(expr), indices)
        return self._written[expr, indices].value(values)

    def ends(self, variable: Variable, values: Values) -> tuple[Any, Any]:
        low, high = (
            self.table(end, values, variable.indices if free_indices(end) else ())
            for end in (variable.space.low, variable.space.high)
        )
        return low, high

    def allows(self, variables: Collection[Variable], values: Values, closed: bool = False) -> bool:
        """With `closed`, ends count as inside."""
        excesses = (self.table(c.excess, values) for c in self._constraints(variables))
        return all(self._contains(v, values, closed) for v in variables) and all(
            np.all(abs(e) < 1e-12) for e in excesses
        )

    def _contains(self, variable: Variable, values: Values, closed: bool) -> bool:
        space, value = variable.space, values[variable.name]
        if not all(map(mp.isfinite, np.ravel(value))):
            return False
        if space.definite or space.circular:
            return space.circular or bool(np.linalg.eigvalsh(np.asarray(value, float))[0] > 1e-12)
        low, high = self.ends(variable, values)
        slack = 1e-30 * (1 + abs(value))
        above = value > low if space.low_open and not closed else value >= low - slack
        return bool(np.all(above) and np.all(value < high if space.high_open and not closed else value <= high + slack))

    def place(self, places: Mapping[str, float], fixed: Values) -> dict[str, Any] | None:
        """Each variable at a place between 0 and 1 in its space. None if that fails."""
        values, waiting = dict(fixed), [variable for variable in self.model.variables if variable.name in places]
        while waiting:
            variable = next(
                v for v in waiting if not holds(sp.Tuple(v.space.low, v.space.high), [w.symbol for w in waiting])
            )
            waiting.remove(variable)
            low, high = (np.asarray(end, float) for end in self.ends(variable, values))
            if not np.all(low < high + variable.space.discrete * 1e-9):
                return None
            values[variable.name] = self._value(variable, places[variable.name], low, high, values)
        placed = [variable for variable in self.model.params + self.model.data if variable.name in places]
        for _ in range(30 if self._constraints(placed) else 0):
            if self.allows(placed, repaired := self.repaired(values, placed)):
                return repaired
            for variable in (variable for variable in placed if not variable.space.low.is_infinite):
                values[variable.name] = self._lowered(variable, values)
        return None if self._constraints(placed) else values

    def _lowered(self, variable: Variable, values: Values) -> Any:
        """Nearer to its low end, where a total that is too large can be met."""
        least = float(np.min(self.ends(variable, values)[0]))
        excess = values[variable.name] - least
        if variable.space.discrete:
            return (least + self._random.integers(0, excess + 1))[()]
        return least + 0.7 * excess

    def _value(self, variable: Variable, place: float, low: np.ndarray, high: np.ndarray, values: Values) -> Any:
        space, shape = variable.space, self.shape(variable, values)
        if not shape:
            return point_at(place, float(low), float(high), space.step)
        if space.definite:
            root = self._random.normal(size=shape)
            return (root @ root.T / shape[0] + np.eye(shape[0])) * (0.3 + place)
        places = self._random.uniform(0.05, 0.95, shape)
        places.flat[0] = place
        entries = np.vectorize(point_at, otypes=[float], excluded=[3])(places, low, high, space.step)
        if space.simplex:
            return entries / entries.sum(axis=-1, keepdims=True)
        # Products of several such entries stand in exponents.
        is_real = np.isinf(low).all() and np.isinf(high).all() and not space.discrete
        return entries / np.sqrt(2 * entries.size) if is_real else entries

    def direction(self, variable: Variable, values: Values) -> Any:
        if not variable.shape:
            return 1
        direction = self._random.normal(size=self.shape(variable, values))
        if variable.space.simplex:
            return direction * np.asarray(values[variable.name], float)
        return direction + direction.T if variable.space.definite else direction

    def repaired(self, values: Values, variables: Collection[Variable]) -> dict[str, Any]:
        """Moved onto the constraints by the least change in these variables; for whole numbers, in the last."""
        values = dict(values)
        for variable in (variable for variable in variables if variable.space.simplex):
            values[variable.name] = values[variable.name] / np.sum(values[variable.name], axis=-1, keepdims=True)
        constraints = self._constraints(variables)
        movable = [v for v in variables if any(v.symbol in c.variables for c in constraints)]
        coordinates = [(v, k) for v in movable for k in np.ndindex(self.shape(v, values))]
        whole, smooth = sp.sift(coordinates, lambda pair: pair[0].space.discrete, binary=True)
        coordinates = smooth + whole[-1:]

        def excess(at: Values) -> np.ndarray:
            return np.concatenate([np.ravel(self.table(c.excess, at)) for c in constraints]).astype(float)

        for _ in range(12 if coordinates else 0):
            if not 1e-15 < abs(gap := excess(values)).max() < np.inf:
                break
            slopes = np.transpose([(excess(moved(values, v.name, k, 2.0**-20)) - gap) * 2**20 for v, k in coordinates])
            for (variable, k), change in zip(coordinates, np.linalg.lstsq(np.nan_to_num(slopes), -gap)[0], strict=True):
                values = moved(values, variable.name, k, round(change) if variable.space.discrete else change)
        return values

    def _constraints(self, variables: Collection[Variable]) -> list[Constraint]:
        symbols = {variable.symbol for variable in variables}
        return [c for c in self.model.constraints + self.model.data_constraints if symbols & set(c.variables)]


def moved(values: Values, name: str, entry: tuple[int, ...], change: Any) -> dict[str, Any]:
    array = np.array(
        values[name], object if isinstance(change, mp.mpf) or np.asarray(values[name]).dtype == object else float
    )
    array[entry] += change
    return {**values, name: array[()]}


def point_at(place: float, low: float, high: float, step: sp.Expr | None) -> float:
    """A moderate point of the range, further along as `place` goes from 0 to 1."""
    if high - low < 40:
        if step is None:
            return low + (high - low) * (0.04 + 0.92 * place)
        return low + float(step) * int(place * ((high - low) / float(step) + 1))
    if low < -20 and high > 20:
        return 6 * place - 2.5 if step is None else float(step) * round(8 * place - 4)
    distance = 0.3 * 20**place if step is None else float(step) * int(9 * place)
    return low + distance if abs(low) <= abs(high) else high - distance
