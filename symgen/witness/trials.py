"""Concrete members of a family, and samples from them, on which to try its algebra."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.spaces import Space
from symgen.model.model import Model, Variable
from symgen.runtime.errors import SymgenError
from symgen.runtime.quadrature import Masses, interval_masses, lattice_masses
from symgen.witness.evaluate import ROW_COUNT, Values, mp, value_of

TRIALS = 8
ROWS = 9


@dataclass(frozen=True)
class Trial:
    constants: dict[str, Any]
    """The parameters and the known constants."""
    rows: list[dict[str, Any]]

    @property
    def values(self) -> dict[str, Any]:
        columns = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        return {**self.constants, **columns, ROW_COUNT: len(self.rows)}


class Bench:
    """Seeded trials for one model, and its log-density exactly as the user wrote it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._random = np.random.default_rng(0)

    def log_density(self, values: Values) -> Any:
        """Of one row. NaN where the density is negative or not real."""
        family = self.model.family
        value = value_of(family.expression, values)
        return value if family.density is None else mp.log(value) if value >= 0 else mp.nan

    def log_likelihood(self, constants: Values, rows: list[dict[str, Any]]) -> Any:
        """Minus infinity outside the spaces."""
        if not all(contains(variable, constants) for variable in self.model.params):
            return -mp.inf
        if not all(contains(v, {**constants, **row}, closed=True) for row in rows for v in self.model.data):
            return -mp.inf
        return mp.fsum(self.log_density({**constants, **row}) for row in rows)

    @cached_property
    def members(self) -> list[dict[str, Any]]:
        """Values of every variable, spread so that each parameter is small in some and large in others."""
        found: list[dict[str, Any]] = []
        for _ in range(40):
            places = {v.name: self._random.permutation(TRIALS) for v in self.model.variables}
            for k in range(TRIALS):
                values = self._place(
                    {
                        name: (order[k] + self._random.uniform(0.2, 0.8)) / TRIALS
                        for name, order in places.items()
                    }
                )
                found += [values] if values else []
            if len(found) >= TRIALS:
                return found[: TRIALS + 4]
        raise SymgenError(
            "The support is empty for every value of the parameters that was tried. "
            "Check the order of its ends, or narrow the parameters' spaces."
        )

    @cached_property
    def trials(self) -> list[Trial]:
        """Small samples, from the members whose parameters are the most moderate."""
        return [self._trial(member) for member in self.members[:3]]

    def masses(self, values: Values) -> Masses:
        """The distribution of the one observed variable, at these values of everything else."""
        (variable,) = self.model.data
        low, high = map(float, ends(variable.space, values))
        others = [float(values[other.name]) for other in self.model.variables if other != variable]

        def log_density(points: np.ndarray) -> np.ndarray:
            return np.real(self._fast_log_density(points, *map(np.float64, others))) + np.zeros(points.shape)

        if variable.space.step is not None:
            return lattice_masses(log_density, low, high, float(variable.space.step))
        # Closer to an end, or further out, a formula such as exp(x) - 1 has no digits left.
        margin = 1e-10 * min(1.0, high - low)
        first, last = max(low + margin, min(high, 0) - 1e12), min(high - margin, max(low, 0) + 1e12)
        return interval_masses(
            lambda x: np.where((x > first) & (x < last), log_density(x), np.nan), low, high, 1e-9
        )

    @cached_property
    def _fast_log_density(self) -> Callable[..., np.ndarray]:
        model = self.model
        symbols = [v.symbol for v in (*model.data, *(v for v in model.variables if v not in model.data))]
        expr = expand_logs(as_gammas(model.log_density), model.signs)
        plain = [sp.Symbol(f"v{k}", **symbol.assumptions0) for k, symbol in enumerate(symbols)]
        return sp.lambdify(
            plain,
            expr.xreplace(dict(zip(symbols, plain, strict=True))),
            ["scipy", "numpy"],
            docstring_limit=0,
        )

    def _place(self, places: dict[str, float], fixed: Values | None = None) -> dict[str, Any] | None:
        """Each variable at a place between 0 and 1 in its space. None if some space is empty."""
        values, waiting = dict(fixed or {}), [v for v in self.model.variables if v.name in places]
        while waiting:
            variable = next(v for v in waiting if all(s.name in values for s in v.space.free_symbols))
            waiting.remove(variable)
            low, high = map(float, ends(variable.space, values))
            if not low < high:
                return None
            values[variable.name] = point_at(places[variable.name], low, high, variable.space.step)
        return values

    def _trial(self, member: dict[str, Any]) -> Trial:
        model = self.model
        constants = {variable.name: member[variable.name] for variable in model.known + model.params}
        rows: list[dict[str, Any]] = []
        masses = None
        for level in self._random.permutation(ROWS):
            places = {variable.name: self._random.uniform(0.05, 0.95) for variable in model.columns}
            values = self._place(places, constants) or member
            if len(model.data) == 1 and model.family.normalised:
                masses = self.masses(values) if masses is None or model.given else masses
                below = np.cumsum(masses.masses)
                share = 0.02 + 0.96 * (level + self._random.uniform(0.2, 0.8)) / ROWS
                values[model.data[0].name] = float(masses.points[np.searchsorted(below, share * below[-1])])
            rows.append({variable.name: values[variable.name] for variable in model.columns})
        return Trial(constants, rows)


def ends(space: Space, values: Values) -> tuple[Any, Any]:
    return value_of(space.low, values), value_of(space.high, values)


def contains(variable: Variable, values: Values, closed: bool = False) -> bool:
    """With `closed`, ends count as inside, and so does what misses them only by rounding."""
    space, value = variable.space, values[variable.name]
    if space.circular:
        return bool(mp.isfinite(value))
    low, high = ends(space, values)
    slack = 1e-30 * (1 + abs(value))
    above = value > low if space.low_open and not closed else value >= low - slack
    below = value < high if space.high_open and not closed else value <= high + slack
    return bool(above and below)


def point_at(place: float, low: float, high: float, step: sp.Expr | None) -> float:
    """A moderate point of the range, further along as `place` goes from 0 to 1."""
    distance = 0.3 * 20**place if step is None else float(step) * int(1 + 8 * place)
    if np.isfinite(low) and np.isfinite(high) and high - low < 40:
        if step is None:
            return low + (high - low) * (0.04 + 0.92 * place)
        return low + float(step) * int(place * ((high - low) / float(step) + 1))
    if low < -20 and high > 20:
        return 6 * place - 2.5 if step is None else float(step) * round(8 * place - 4)
    return low + distance if abs(low) <= abs(high) else high - distance
