"""Seeded values for every variable of a model: first some that a student can work by hand, then less tidy ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgen.algebra.nodes import symbol_of
from symgen.model.model import FamilyModel, Variable
from symgen.runtime.errors import SymgenError
from symgen.verify.checker import Checker
from symgen.verify.evaluate import ROW_COUNT, Values, mp
from symgen.verify.points import Points

ATTEMPTS = 60
BY_HAND = 3
_ROWS = (3, 4, 5, 5, 7, 4, 6, 5, 4, 6, 2, 3)
_WINDOWS = ((0.0, 1.0), (0.0, 1.0), (0.0, 0.5), (0.0, 1.0), (0.5, 1.0))
"""Where in its space a column lies. Low and high samples show an estimate that is cut off at an end."""


@dataclass(frozen=True)
class TrialSample:
    values: dict[str, Any]
    others: dict[str, Any]
    """Other values of the parameters, under which the same data can occur."""
    impossible: tuple[dict[str, Any], ...] = ()
    """Values of the parameters under which some of the rows cannot occur, and others can."""


def exact(value: Any) -> Any:
    """The decimal that a float prints as."""
    if np.ndim(value):
        return np.array([exact(entry) for entry in value], object)
    return mp.mpf(repr(float(value)))


class Samples:
    def __init__(self, model: FamilyModel, seed: int = 0) -> None:
        self._model, self._random = model, np.random.default_rng(seed)
        self.points = Points(model, self._random)
        self._drawn: list[TrialSample | None] = []
        self._around: dict[float, list[TrialSample]] = {}

    def __getitem__(self, k: int) -> TrialSample | None:
        """Samples grow with k, so that every category and dimension gets its rows in the end."""
        while len(self._drawn) <= k:
            place = len(self._drawn)
            rows = _ROWS[place % len(_ROWS)] + 4 * (place // len(_ROWS))
            is_tidy = place % len(_ROWS) < BY_HAND
            self._drawn.append(self.draw(rows, 0 if is_tidy else 3, _WINDOWS[0 if is_tidy else place % len(_WINDOWS)]))
        return self._drawn[k]

    @cached_property
    def from_model(self) -> list[TrialSample]:
        """Where the model has large or small numbers: rows drawn from it, on which no term dwarfs the others."""
        model, found = self._model, []
        declared = {symbol_of(variable.symbol) for variable in model.variables}
        if not (self.points.magnitudes and model.log_density.free_symbols <= declared):
            return []
        checker = Checker(model)
        with suppress(SymgenError, KeyError):  # A question's model need not declare all that its family holds.
            for trial in [
                checker.trial(param_values, 5) for param_values in checker.trial_params[:3]
            ] + checker.scaled_trials:
                constants = {v.name: _rounded(v, trial.constants[v.name], None) for v in model.known + model.params}
                constants |= {size.name: trial.constants[size.name] for size in model.sizes}
                rows = [
                    constants | {v.name: _rounded(v, row[v.name], None) for v in model.columns} for row in trial.rows
                ]
                nearby = (checker.points.repaired(constants | self._nudged(constants), model.params) for _ in range(20))
                possible = (
                    o for o in nearby if self.points.allows(model.params, o) and all(self._fits(r | o) for r in rows)
                )
                if other := next(possible, None):
                    columns = {v.name: np.array([row[v.name] for row in rows], object) for v in model.columns}
                    others = {variable.name: other[variable.name] for variable in model.params}
                    found.append(TrialSample({**constants, **columns, ROW_COUNT: len(rows)}, others))
        return found

    def _nudged(self, values: Values) -> dict[str, Any]:
        smooth = (variable for variable in self._model.params if not variable.space.discrete)
        return {v.name: values[v.name] * exact(round(self._random.uniform(0.7, 1.4), 3)) for v in smooth}

    def around(self, threshold: float) -> list[TrialSample]:
        """Rows on both sides of a number at which a formula changes, and rows whose mean is well to either side."""
        if threshold not in self._around:
            near = [threshold - 0.6, threshold + 0.6, 0.7 * threshold, 1.2 * threshold, 2 * threshold]
            apart = [[stretch * threshold * part for part in (0.8, 0.9, 1.4)] for stretch in (0.3, 0.7, 1.4, 3.5)]
            drawn = (self.draw(len(points), 2, points=points) for points in (near, *apart))
            self._around[threshold] = list(filter(None, drawn))
        return self._around[threshold]

    def draw(
        self,
        count: int,
        digits: int,
        window: tuple[float, float] = (0, 1),
        size_of_all: int = 0,
        points: Sequence[float] = (),
    ) -> TrialSample | None:
        """`points` are values for the columns, where those can take them."""
        model, place = self._model, len(self._drawn)
        sizes = {size.name: size_of_all or 2 + (place // 2 + k) % 2 for k, size in enumerate(model.sizes)}
        # A length that equals the number of rows would hide a transpose.
        count = 4 if count in sizes.values() else count
        constants = self._placed(model.known + model.params, sizes, digits)
        if constants is None:
            return None
        rows = [self._placed(model.columns, constants, digits, window) for _ in range(count)]
        if not all(rows):
            return None
        drawn = [row for row in rows if row]
        if points and not self._move(drawn, points):
            return None
        columns = {v.name: np.array([row[v.name] for row in drawn], object) for v in model.columns}
        if digits == 0 and any(len({*column.flat}) == 1 for column in columns.values()):
            return None
        others, impossible = [], []
        for _ in range(30):
            other = self._placed(model.params, constants, digits)
            if other is not None and self._differs(other, constants):
                fits = [self._fits({**row, **other}) for row in drawn]
                parameters = {variable.name: other[variable.name] for variable in model.params}
                others += [parameters] if all(fits) else []
                impossible += [parameters] if any(fits) and not all(fits) else []
            if others and (impossible[1:] or not any(model.moving_ends())):
                break
        return (
            TrialSample({**constants, **columns, ROW_COUNT: count}, others[0], tuple(impossible[:2]))
            if others
            else None
        )

    def _move(self, rows: list[dict[str, Any]], points: Sequence[float]) -> bool:
        """Whether any row could be moved. A point beyond a closed end goes to that end, as a censored row does."""
        columns, has_moved = self._model.columns, False
        for turn, column in enumerate(c for c in columns if not (c.shape or c.space.categorical)):
            for row, point in zip(rows, np.roll(points, turn), strict=False):
                low, high = self.points.ends(column, row)
                may_clip = not self._model.family.normalised and abs(high) > 3
                value = min(exact(round(point, 0 if column.space.discrete else 1)), high if may_clip else mp.inf)
                if value > low and self.points.allows(columns, row | {column.name: value}):
                    row[column.name], has_moved = value, True
        return has_moved

    def _differs(self, first: Values, second: Values) -> bool:
        return all(np.any(first[v.name] != second[v.name]) for v in self._model.params if not v.space.discrete)

    def _fits(self, values: Values) -> bool:
        moving = [variable for variable, _ in self._model.moving_ends()]
        return self.points.allows(moving, values) and self.points.is_defined(values)

    def _placed(
        self, variables: Sequence[Variable], fixed: Values, digits: int, window: tuple[float, float] = (0, 1)
    ) -> dict[str, Any] | None:
        """With as few digits as keep each inside its space."""
        found = self.points.place({variable.name: self._random.uniform(*window) for variable in variables}, fixed)
        if found is None:
            return None
        for kept in (digits, digits + 1, digits + 2, 17):
            values = found | {v.name: _rounded(v, found[v.name], kept) for v in variables}
            is_inside = self.points.allows(variables, values) and self.points.is_defined(values)
            if is_inside and all(self._is_inner(v, values) for v in variables):
                return values
        return None

    def _is_inner(self, variable: Variable, values: Values) -> bool:
        """On a closed end, such as p = 0, right answers have no value."""
        value = values[variable.name]
        return variable.space.discrete or not any(np.any(value == end) for end in self.points.ends(variable, values))


def _rounded(variable: Variable, value: Any, digits: int | None) -> Any:
    is_fine = variable.space.definite or bool(variable.shape) and not variable.space.discrete
    rounded = exact(value if digits is None else np.round(np.asarray(value, float), max(digits, is_fine)))
    if variable.space.simplex:
        rounded[..., -1] = 1 - rounded[..., :-1].sum(axis=-1)
    return rounded
