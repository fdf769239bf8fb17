"""Find a conjugate prior, by reading the likelihood as a function of the parameters."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.indexed import free_indices
from symgen.algebra.integrals.integrand import Integrand, Role
from symgen.algebra.integrals.matching import integrand_of, log_jacobian
from symgen.algebra.integrals.scalar import PowerIntegrand
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Inv, inverse, is_column, is_matrix, product, shape_of
from symgen.algebra.nodes import Statistic, holds
from symgen.algebra.spaces import NonNegative, Positive, PositiveDefinite, Real, Space
from symgen.model.family import Family
from symgen.solve.bayes.hyperparameters import Conjugate, Hyperparameters, outweighs_data
from symgen.solve.bayes.pseudo_observations import by_pseudo_observations
from symgen.solve.bayes.updating import (
    NotConjugate,
    constant_like,
    factored_out,
    in_turn,
    is_tied,
    problem_of,
)
from symgen.verify.checker import Checker

_N = sp.Dummy("n", positive=True)


def conjugate_of(checker: Checker) -> Conjugate:
    model = checker.model
    objective = reaverage(average(model.log_density, model.parameters), model.parameters)
    found = None if is_tied(model) else _by_identities(checker, objective)
    return Conjugate(found, {}) if found else by_pseudo_observations(checker, objective)


def _by_identities(checker: Checker, objective: sp.Expr) -> Family | None:
    """Each parameter, given the later ones, gets the integrand of the identity that its likelihood fits."""
    model = checker.model
    problem, made = problem_of(model), Hyperparameters(model)
    kernel, left, priors = _N * objective, list(model.parameters), []
    while left:
        for parameter in in_turn(problem, left):
            others, before = [other for other in left if other != parameter], list(made.variables)
            signs = model.signs.assuming({variable.symbol: variable.space for variable in made.variables})
            found = integrand_of(kernel, parameter, problem.feasible(parameter), signs, with_jacobian=False)
            if found and (both := _prior_and_rest(found, kernel, problem.unknowns[parameter], others, made)):
                break
            made.variables = before
        else:
            return None
        priors.append(both[0])
        kernel, left = both[1], others
    if outweighs_data(sp.Add(*(prior.log_jacobian for prior in priors)), checker):
        return None
    spaces = {prior.variable: prior.space for prior in priors}
    return made.family(sp.Add(*(prior.log_density for prior in priors)), spaces, True, "Conjugate prior")


def _prior_and_rest(
    found: Integrand, kernel: sp.Expr, space: Space, others: list[sp.Expr], made: Hyperparameters
) -> tuple[Integrand, sp.Expr] | None:
    """The prior, and what is left of the likelihood once this parameter is integrated out."""

    def stand_in(role: str, value: sp.Expr) -> sp.Expr:
        scale, free = factored_out(value, others)
        if holds(scale, [_N]) or (found.ROLES[role] in (Role.LOCATION, Role.END) and scale != 1):
            raise NotConjugate
        space = (
            Real
            if found.ROLES[role] in (Role.LOCATION, Role.END)
            else PositiveDefinite
            if is_matrix(free)
            else Positive
        )
        return product(constant_like(f"#{role}{len(others)}", free, free_indices(found.variable), space).symbol, scale)

    try:
        constants = {role: _hyperparameter(found, role, space, others, made) for role in _in_usual_order(found)}
        signs = found.signs.assuming({variable.symbol: variable.space for variable in made.variables})
        prior = replace(
            found,
            signs=signs,
            space=space,
            log_jacobian=log_jacobian(found.inner, found.variable, signs),
            constants={role: constants[role] for role in found.constants},
        )
        if isinstance(prior, PowerIntegrand):
            if prior.log_jacobian != 0 and holds(constants["a"], others):
                return None  # Its density would be unbounded for some values of the others, and have no mode.
            prior = replace(prior, space=space.with_end(prior.side, constants["c"], False))
        stage = prior.like(kernel + prior.log_density, found.space)
        return (prior, expand_logs(stage.named(stand_in).log_value, signs)) if stage else None
    except NotConjugate:
        return None


def _in_usual_order(found: Integrand) -> list[str]:
    return sorted(found.constants, key=lambda role: found.ROLES[role] is not Role.LOCATION)


def _hyperparameter(found: Integrand, role: str, space: Space, others: list[sp.Expr], made: Hyperparameters) -> sp.Expr:
    """A precision that other parameters scale is a multiple of that scale. One on its own is an inverse variance."""
    variable, value = found.variable, found.constants[role]
    entry = sp.S.One if is_matrix(variable) else variable
    if (kind := found.ROLES[role]) is Role.LOCATION:
        centre = space if space.circular else Real
        return made.new("m" if not is_matrix(variable) or is_column(variable) else "M", variable, centre)
    if kind is Role.END:
        return made.new("c", entry, replace(space, low_open=True, high_open=True))
    if kind is Role.DEGREES:
        return made.new("nu", entry, Space(shape_of(variable)[0] - 1))
    if kind is Role.SCATTER:
        inverted = not isinstance(found.inner, Inv)
        scale = made.new("W" if inverted else "Psi", variable, PositiveDefinite)
        return inverse(scale) if inverted else scale
    if kind is Role.SHAPE:
        scale = factored_out(value, others)[0] if found.end is not None else sp.S.One
        return scale * made.new(role, entry, NonNegative if role == "kappa" else Positive)
    if not (holds(value, [_N]) or value.has(Statistic)):
        return value
    scale, free = factored_out(value, others)
    if not holds(scale, others) and role != "Q":
        return inverse(made.new("S", value, PositiveDefinite)) if role == "P" else 1 / made.new("v", entry, Positive)
    if is_matrix(free):
        return product(scale, made.new("Lambda", free, PositiveDefinite))
    return product(made.new("kappa", entry, Positive), scale)
