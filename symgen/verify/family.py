"""Is the family a family of densities?"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.integrals.integrand import ClosedForm, Margin
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.matrices import Det
from symgen.algebra.nodes import holds
from symgen.model.model import FamilyModel, Variable
from symgen.runtime.errors import SymgenError
from symgen.verify.checker import Checker
from symgen.verify.claims import fault
from symgen.verify.evaluate import Array, Values, mp
from symgen.verify.identifiability import check_identifiability
from symgen.verify.tolerances import EXACT

TOLERANCE = 2e-4
"""On the total mass. It lets a constant be typed to four digits."""


def check_family(checker: Checker) -> None:
    check_density(checker)
    check_identifiability(checker)


def check_density(checker: Checker) -> None:
    trial_params = checker.trial_params if checker.points.all_scalar else checker.trial_params[:4]
    for param_values in trial_params:
        _check_values(checker, param_values)
    if checker.model.family.normalised:
        _check_totals(checker, trial_params)


def _at(values: Values, variables: tuple[Variable, ...]) -> str:
    shown = (np.array2string(np.asarray(values[v.name], float), formatter={"all": "{:.3g}".format}) for v in variables)
    return ", ".join(
        f"{variable.name} = {' '.join(text.split())}" for variable, text in zip(variables, shown, strict=True)
    )


def _check_values(checker: Checker, param_values: Values) -> None:
    """The density has a logarithm across its support, and that is the log-density that the engine derived."""
    model = checker.model
    for place in (0.001, 0.23, 0.52, 0.77, 0.999):
        places = {
            variable.name: place if variable == model.data[-1] else checker.random.random() for variable in model.data
        }
        values = checker.points.place(places, param_values) or param_values
        if mp.isnan(written := checker.log_density(values)):
            raise SymgenError(
                f"This is not a density: it is negative, undefined or not real at {_at(values, model.variables)}. "
                f"Narrow the support of {model.data[-1].name} or the parameters' spaces.{_definite_hint(model)}"
            )
        derived = checker.points.table(model.log_density, values)
        # Far in a tail, the user's formula may be a difference that even 50 digits cannot hold.
        allowed = 1e-25 * (1 + abs(written)) + 1e-45 * mp.exp(min(-written, 1e9))
        if derived != written and not abs(derived - written) <= allowed:
            raise fault(
                f"the log-density is {mp.nstr(derived)} at {_at(values, model.variables)}, not {mp.nstr(written)}"
            )
        for name in (variable.name for variable in model.data if variable.space.circular):
            turned = {**values, name: np.add(values[name], 2 * mp.pi, dtype=object)}
            if not abs(checker.log_density(turned) - written) < EXACT:
                raise SymgenError(
                    f"The density does not repeat when {name} goes round the circle. "
                    "Use sp.Interval(-sp.pi, sp.pi) as its space."
                )


def _totals(checker: Checker, trial_params: list[dict], is_sampled: bool) -> Iterator[tuple[Values, float, float]]:
    """Each member with its total mass and a bound on the error of that."""
    integrator, scaled, is_told = checker.integrator, [param_values for param_values, _ in checker.scaled_params], False
    for param_values in trial_params + scaled[: 4 if is_sampled else None]:
        total, error = (integrator.is_univariate or is_sampled) and integrator.total(param_values) or (1.0, np.inf)
        if error > TOLERANCE and (found := log_total(checker)):
            total, error = _exact_total(checker, found, param_values)
        is_told |= error < TOLERANCE
        yield param_values, total, error
    if integrator.is_univariate and not (is_told or checker.model.data[0].space.discrete):
        yield trial_params[0], *integrator.total_in_full(trial_params[0])


def _check_totals(checker: Checker, trial_params: list[dict]) -> None:
    """Quadrature decides for one number. Else the integral identities do where they apply, and else sampling."""
    model, is_univariate = checker.model, checker.integrator.is_univariate
    is_sampled = not is_univariate and log_total(checker) is None
    # What a grid misses can only add to the total, unless the integral itself is unresolved.
    wrong = (
        (param_values, total, error)
        for param_values, total, error in _totals(checker, trial_params, is_sampled)
        if not -10 * error - TOLERANCE <= total - 1 <= TOLERANCE + min(10 * error, np.inf if is_sampled else 0.05)
    )
    needed = 2 if is_sampled else 1  # Sampling may mislead once.
    if len(failures := list(islice(wrong, needed))) < needed:
        return
    param_values, total, error = failures[0]
    amount = f"{total:.6g}, not one," if is_univariate else f"about {total:.3g}, not one,"
    if not error < 0.1 * total < 1e6:
        amount = "more than one" if total > 1 else "less than one"
    verb = "sums" if all(variable.space.discrete for variable in model.data) else "integrates"
    support = " and ".join(f"{variable.name} in {variable.space}" for variable in model.data)
    others = tuple(variable for variable in model.variables if variable not in model.data)
    raise SymgenError(
        f"This is not a density: it {verb} to {amount} over {support}"
        f"{' at ' if others else ''}{_at(param_values, others)}. "
        "Check its constant, its support and the parameters' spaces, or pass normalised=False if it is a "
        f"likelihood term.{_definite_hint(model)}"
    )


@lru_cache(maxsize=1)
def log_total(checker: Checker) -> ClosedForm | None:
    """The logarithm of the total mass, by the integral identities, one variable after another."""
    model, value, margins = checker.model, checker.model.log_density, tuple[Margin, ...]()
    if len(model.data_constraints) > sum(variable.space.simplex for variable in model.data):
        return None
    for variable in reversed(model.data):
        inner = [other.symbol for other in model.data[model.data.index(variable) + 1 :]]
        is_nested = holds(sp.Tuple(variable.space.low, variable.space.high), inner)
        if is_nested or not (found := integrand_of(value, variable.symbol, variable.space, model.signs)):
            return None
        value, margins = found.log_value, (*margins, *found.margins)
    return ClosedForm(value, margins)


def _exact_total(checker: Checker, found: ClosedForm, param_values: Values) -> tuple[float, float]:
    """With no error, or an infinite one where the identities' conditions fail."""
    margins = (
        Array.of(checker.points.write, checker.points.write.plain(m.value), free_indices(m.value))
        for m in found.margins
    )
    logarithm = checker.points.table(found.value, param_values)
    if not (all(margin.is_positive(param_values) for margin in margins) and mp.isfinite(logarithm)):
        return 1.0, np.inf
    return float(mp.exp(logarithm)), 0.0


def _definite_hint(model: FamilyModel) -> str:
    """For a matrix whose determinant the density takes."""
    for variable in model.variables:
        if not variable.space.definite and any(
            node.args[0] == variable.symbol for node in model.log_density.atoms(Det)
        ):
            return f" If {variable.name} is a covariance or a precision, its space is sg.PositiveDefinite."
    return ""


def unbounded_at(checker: Checker, variable: Variable, side: int) -> Values | None:
    """A member whose density grows without bound towards this end of the support, if there is one."""
    for param_values in () if variable.space.discrete else checker.trial_params:
        end = checker.points.ends(variable, param_values)[side > 0] + np.zeros(
            np.shape(param_values[variable.name]), int
        )
        near, nearer, nearest = (
            checker.log_density({**param_values, variable.name: end - side * mp.mpf(10) ** -k}) for k in (20, 30, 40)
        )
        if near + 0.01 < nearer < nearest - 0.01:
            return param_values
    return None
