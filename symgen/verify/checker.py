"""A model's density as the user wrote it, with seeded members and samples on which to try its algebra."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.model import FamilyModel, Variable
from symgen.runtime.errors import SymgenError
from symgen.verify.evaluate import ROW_COUNT, Values, mp, value_of
from symgen.verify.masses import Integrator
from symgen.verify.points import Points
from symgen.verify.quadrature import Masses

MEMBERS = 8
MOST_SCALED = 48


@dataclass(frozen=True)
class Trial:
    constants: dict[str, Any]
    """The sizes, the known constants and the parameters."""
    rows: list[dict[str, Any]]

    @property
    def values(self) -> dict[str, Any]:
        columns = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        return {**self.constants, **columns, ROW_COUNT: len(self.rows)}


class Checker:
    def __init__(self, model: FamilyModel) -> None:
        self.model, self.random = model, np.random.default_rng(0)
        self.points = Points(model, self.random)
        self.integrator = Integrator(self.points)

    def log_density(self, values: Values) -> Any:
        """Of one row. NaN where the density is negative or not real."""
        family = self.model.family
        value = value_of(family.expression, values)
        return value if family.density is None else mp.log(value) if value >= 0 else mp.nan

    def formula(self, constants: Values, rows: list[dict[str, Any]]) -> Any:
        """The log-likelihood, whether or not the parameters are in their spaces."""
        return mp.fsum(self.log_density({**constants, **row}) for row in rows)

    def log_likelihood(self, constants: Values, rows: list[dict[str, Any]]) -> Any:
        """Minus infinity outside the spaces."""
        moving = {variable.name: variable for variable, _ in self.model.moving_ends()}.values()
        if not self.points.allows(self.model.params, constants):
            return -mp.inf
        rows = [{**constants, **row} for row in rows]
        if not all(self.points.allows(moving, row, closed=True) and self.points.is_defined(row) for row in rows):
            return -mp.inf
        return self.formula(constants, rows)

    def categories(self, values: Values) -> dict[str, range] | None:
        """The labels of each categorical column, as an estimator takes them."""
        labelled = [column for column in self.model.columns if column.space.categorical]
        return {v.name: range(1, int(self.points.ends(v, values)[1]) + 1) for v in labelled} or None

    @cached_property
    def trial_params(self) -> list[dict[str, Any]]:
        """Values of every variable, spread so that each parameter is small in some and large in others."""
        found: list[dict[str, Any]] = []
        variables = [variable for variable in self.model.variables if variable not in self.model.sizes]
        for attempt in range(40):
            # A formula may be defined only at the scale of its own numbers.
            scale = self.random.choice(self.points.magnitudes) if attempt > 5 and self.points.magnitudes else 0
            scales = {variable.name: scale ** self.random.choice([-1, 0, 1]) for variable in variables if scale}
            orders = {variable.name: self.random.permutation(MEMBERS) for variable in variables}
            for k in range(MEMBERS):
                sizes = {
                    size.name: 2 + (len(found) % (len(self.model.sizes) + 1) == place)
                    for place, size in enumerate(self.model.sizes, 1)
                }
                places = {name: (order[k] + self.random.uniform(0.2, 0.8)) / MEMBERS for name, order in orders.items()}
                found += filter(None, [self.points.place(places, sizes, scales)])
            if len(found) >= MEMBERS:
                return found[: MEMBERS + 4]
        raise SymgenError(
            "The support is empty, the formula undefined or the constraints unmet, at every value of the parameters "
            "that was tried. Check the order of the ends and the constraints, or narrow the parameters' spaces."
        )

    @cached_property
    def scaled_params(self) -> list[tuple[dict[str, Any], float]]:
        """Members at the scales that the model's own numbers suggest, each with its scale.

        A number may set the size of a parameter, or of its reciprocal, logarithm, square or root. All the variables
        move to that scale, and then each parameter alone.
        """
        model, sizes = self.model, {size.name: 2 for size in self.model.sizes}
        changes = (lambda c: c, lambda c: 1 / c, lambda c: abs(np.log(c)), np.square, np.sqrt, lambda c: c**-2)
        scales = [change(size) for change in changes for size in self.points.magnitudes]
        scales = [scale for scale in scales if 1e-15 < scale < 1e15]
        names = [variable.name for variable in model.variables if variable not in model.sizes]
        alone = [[variable.name] for variable in model.params + model.known]
        found: list[tuple[dict[str, Any], float]] = []
        # The second half of the places is above zero, and the top of each half is beyond the scale.
        halves = (1, 0.5) if any(variable.space.low.is_infinite for variable in model.params + model.known) else (1,)
        for scale, moved, top in product(scales, [names, *alone] if alone[1:] or model.given else [names], halves):
            places = {
                name: top - self.random.uniform(0, 0.25) if name in moved else self.random.random() for name in names
            }
            if len(found) < MOST_SCALED and (
                param_values := self.points.place(places, sizes, dict.fromkeys(moved, scale))
            ):
                found.append((param_values, scale if moved is names else 1))
        return found

    @cached_property
    def trials(self) -> list[Trial]:
        return [self.trial(param_values) for param_values in self.trial_params[:3]]

    @cached_property
    def scaled_trials(self) -> list[Trial]:
        """They reach the cases of a formula that begin far from the origin."""
        whole = [pair for pair in self.scaled_params if pair[1] != 1][: 2 * len(self.points.magnitudes)]
        trials = (self.trial(param_values, scale=scale) for param_values, scale in whole)
        return list(islice((trial for trial in trials if abs(self.formula(trial.constants, trial.rows)) < 1e4), 3))

    def trial(self, param_values: Values, count: int = 0, scale: float = 1) -> Trial:
        """A sample, drawn from the member if it is a distribution of one number. It has more rows than parameters."""
        model = self.model
        constants = {
            variable.name: param_values[variable.name] for variable in model.sizes + model.known + model.params
        }
        unknowns = sum(max(np.shape(param_values[variable.name]), default=1) for variable in model.params)
        count = count or max(9 if self.points.all_scalar else 12, 4 + unknowns)
        is_drawn = self.integrator.is_univariate and model.family.normalised and not model.data[0].space.categorical
        orders = {variable.name: self.random.permutation(count) for variable in model.columns}
        scales = dict.fromkeys(orders, scale) if scale != 1 else {}
        rows: list[dict[str, Any]] = []
        masses = None
        for k in range(count):
            places = {
                name: 0.02 + 0.96 * (order[k] + self.random.uniform(0.2, 0.8)) / count for name, order in orders.items()
            }
            values = self.points.place(places, constants, scales) or dict(param_values)
            for _ in range(10):
                if not (self._gammas_cancel(values) or (not is_drawn and self._has_lost_its_digits(values))):
                    break
                values = self.points.place({name: self.random.random() for name in places}, constants) or values
            if is_drawn:
                masses = self.integrator.masses(values) if masses is None or model.given else masses
                values |= self._quantile(masses, places[model.data[0].name])
            rows.append({variable.name: values[variable.name] for variable in model.columns})
        return Trial(constants, rows)

    def _quantile(self, found: Masses, level: float) -> dict[str, float]:
        """Empty where the rule has missed the mass."""
        if not 0.5 < found.total < np.inf:
            return {}
        place = np.searchsorted(np.cumsum(found.masses), level * found.total)
        return {self.model.data[0].name: float(found.points[place])}

    def _has_lost_its_digits(self, values: Values) -> bool:
        """Far in a tail, the user's formula may be a difference, such as 1 - erf(z), that 50 digits cannot hold."""
        if self.model.density is None or not (written := self.log_density(values)) < -40:
            return False
        return not abs(self.points.table(self.model.log_density, values) - written) < 1e-30

    def _gammas_cancel(self, values: Values) -> bool:
        """Between two limits far out in a tail, too few digits are left to take differences in the shape."""
        terms = ([value_of(term, values) for term in total.args] for total in self._gamma_differences)
        return any(max(map(abs, own)) > 1e8 * abs(mp.fsum(own)) for own in terms)

    @cached_property
    def _gamma_differences(self) -> list[sp.Add]:
        totals = self.model.family.expression.atoms(sp.Add)
        return [total for total in totals if all(term.has(sp.lowergamma, sp.uppergamma) for term in total.args)]

    def is_smooth_at(self, values: Values, row: dict[str, Any], variables: Collection[Variable]) -> bool:
        """Whether a row's log-density has no kink here, and no end of a space or of the support."""
        centre = self.log_likelihood(values, [row])

        def is_straight(variable: Variable) -> bool:
            down, up = (self.log_likelihood(point, [row]) - centre for point in self.nearby(values, [variable], 1e-6))
            # Where the slope is all but zero, a smooth function's second difference is still of second order.
            curving = 1e-10 * min(1, np.max(abs(values[variable.name])))
            return bool(mp.isfinite(down + up) and abs(down + up) <= 1e-4 * abs(up - down) + curving)

        return not mp.isfinite(centre) or all(map(is_straight, variables))

    def nearby(self, values: Values, variables: Collection[Variable], distance: float) -> list[dict[str, Any]]:
        """Points on either side of these values, in each variable, that still meet the constraints."""
        found = []
        for variable in variables:
            value, direction = values[variable.name], self.points.direction(variable, values)
            if variable.space.members:
                found += [{**values, variable.name: value_of(point, {})} for point in variable.space.members]
                continue
            step = direction * (
                int(variable.space.step or 1)
                if variable.space.discrete
                else distance * (float(np.max(abs(value))) + 1e-3)
            )
            found += [
                self.points.repaired({**values, variable.name: value + sign * step}, variables) for sign in (-1, 1)
            ]
        return found
