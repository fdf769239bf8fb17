"""Concrete values inside a model's spaces and on its constraints."""

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import holds, outermost
from symgen.model.model import Constraint, FamilyModel, Variable
from symgen.record.writer import Writer
from symgen.verify.evaluate import Array, Values, mp, value_of
from symgen.verify.tolerances import FLOAT_ROUNDING, MARGIN

MODERATE = 7
"""The usual points are within this factor of one, so they suit a formula whose numbers are too."""
_MOST_MAGNITUDES = 4


class Points:
    def __init__(self, model: FamilyModel, random: np.random.Generator) -> None:
        self.model, self.write, self._random = model, Writer(model), random
        self.all_scalar = not any(variable.shape for variable in model.variables)
        self._stated = {name: float(np.asarray(v)) for name, v in model.family.values.items() if not np.ndim(v)}
        self._written: dict[tuple[sp.Expr, tuple], Array] = {}

    @cached_property
    def magnitudes(self) -> list[float]:
        """The sizes of the model's large and small numbers, with the ends and the widths of its spaces first."""
        ends = [end for variable in self.model.variables for end in (variable.space.low, variable.space.high)]
        ends += [high - low for low, high in zip(ends[::2], ends[1::2], strict=True)]
        formula = self.model.family.expression
        tests = sorted(formula.atoms(sp.Rel, sp.Max, sp.Min, sp.Abs, sp.Heaviside), key=sp.default_sort_key)
        numbers = outermost(
            sp.Tuple(*ends, *self._stated.values(), *tests, formula),
            lambda node: isinstance(node, sp.Expr) and node.is_number,
        )
        sizes = (float(abs(value_of(number, {}))) for number in numbers)
        by_octave = {round(np.log2(size)): size for size in sizes if 1e-30 < size < 1e30}
        return [size for size in by_octave.values() if not 1 / MODERATE <= size <= MODERATE][:_MOST_MAGNITUDES]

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
            np.all(abs(e) < FLOAT_ROUNDING) for e in excesses
        )

    def is_defined(self, values: Values) -> bool:
        """Whether the link's formula is, as far as these values tell."""
        given = [v.symbol for v in self.model.variables if v.name not in values]
        return all(holds(margin, given) or self.table(margin, values) > 0 for margin in self.model.domain)

    def _contains(self, variable: Variable, values: Values, closed: bool) -> bool:
        space, value = variable.space, values[variable.name]
        if not all(map(mp.isfinite, np.ravel(value))):
            return False
        if space.definite or space.circular:
            return space.circular or bool(np.linalg.eigvalsh(np.asarray(value, float))[0] > FLOAT_ROUNDING)
        low, high = self.ends(variable, values)
        slack = 1e-30 * (1 + abs(value))
        above = value > low if space.low_open and not closed else value >= low - slack
        return bool(np.all(above) and np.all(value < high if space.high_open and not closed else value <= high + slack))

    def place(
        self, places: Mapping[str, float], fixed: Values, scales: Mapping[str, float] | None = None
    ) -> dict[str, Any] | None:
        """Each variable at a place between 0 and 1 in its space, or near its scale. None if that fails.

        Where the link's formula is not defined there, other places are tried.
        """
        for _ in range(40):
            values = self._placed(places, fixed, scales or {})
            if values is None or self.is_defined(values):
                return values
            places = {name: self._random.random() for name in places}
        return None

    def _placed(self, places: Mapping[str, float], fixed: Values, scales: Mapping[str, float]) -> dict[str, Any] | None:
        values, waiting = dict(fixed), [variable for variable in self.model.variables if variable.name in places]
        while waiting:
            variable = next(
                v for v in waiting if not holds(sp.Tuple(v.space.low, v.space.high), [w.symbol for w in waiting])
            )
            waiting.remove(variable)
            low, high = (np.asarray(end, float) for end in self.ends(variable, values))
            if not np.all(low < high + variable.space.discrete * MARGIN):
                return None
            place, scale = places[variable.name], scales.get(variable.name)
            values[variable.name] = self._value(variable, place, scale, low, high, values)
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

    def _value(self, variable: Variable, place: float, scale: float | None, low: Any, high: Any, values: Values) -> Any:
        space, shape = variable.space, self.shape(variable, values)
        has_scale = not (space.categorical or space.simplex or space.circular)
        point: Any = partial(scaled_point, scale) if scale and has_scale else moderate_point
        if space.members:
            return value_of(space.members[int(place * len(space.members)) % len(space.members)], {})
        if not shape:
            # A stated value may rule out some sizes, as a Wishart's degrees of freedom do.
            stated = self._stated.get(variable.name)
            is_usable = stated and (low < stated < high or not space.free_symbols)
            return stated if is_usable else point(place, float(low), float(high), space.step)
        if space.definite:
            root = self._random.normal(size=shape)
            return (root @ root.T / shape[0] + np.eye(shape[0])) * (0.3 + place) * (scale or 1)
        places = self._random.uniform(0.05, 0.95, shape)
        places.flat[0] = place
        entries = np.vectorize(point, otypes=[float], excluded=[3])(places, low, high, space.step)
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
            gradients = np.transpose(
                [(excess(moved(values, v.name, k, 2.0**-20)) - gap) * 2**20 for v, k in coordinates]
            )
            for (variable, k), change in zip(
                coordinates, np.linalg.lstsq(np.nan_to_num(gradients), -gap)[0], strict=True
            ):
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


def shifted(values: Values, directions: Values, distance: Any) -> dict[str, Any]:
    moves = {name: np.multiply(direction, distance, dtype=object) for name, direction in directions.items()}
    return {**values, **{name: values[name] + move for name, move in moves.items()}}


def scaled_point(scale: float, place: float, low: float, high: float, step: sp.Expr | None) -> float:
    """A point of about that size, or else about that far from an end, or else that many times nearer to the top."""
    size, low, high = float(scale * 4 ** (2 * place % 1 - 0.5)), float(low), float(high)
    candidates = [size, -size][:: 1 if place > 0.5 else -1] + [low + size, high - size, high - (high - low) / size]
    point = next((c for c in candidates if low < c < high), moderate_point(place, low, high, step))
    origin = next((end for end in (low, high) if np.isfinite(end)), 0.0)
    return point if step is None else origin + float(step) * round((point - origin) / float(step))


def moderate_point(place: float, low: float, high: float, step: sp.Expr | None) -> float:
    """A point near zero or near an end, further along as `place` goes from 0 to 1."""
    if high - low < 40:
        if step is None:
            return low + (high - low) * (0.04 + 0.92 * place)
        return low + float(step) * int(place * ((high - low) / float(step) + 1))
    if low < -20 and high > 20:
        return 6 * place - 2.5 if step is None else float(step) * round(8 * place - 4)
    distance = 0.3 * 20**place if step is None else float(step) * int(9 * place)
    return low + distance if abs(low) <= abs(high) else high - distance
