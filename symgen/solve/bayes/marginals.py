"""The posterior distribution of each parameter on its own, as a function of a standard variable whose quantiles are
known.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symgen.algebra.indexed import Entry, free_indices, over, substituted
from symgen.algebra.integrals.arrays import DirichletIntegrand
from symgen.algebra.integrals.gaussian import GaussianIntegrand
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.integrals.scalar import BetaIntegrand, GammaIntegrand, PowerIntegrand
from symgen.algebra.matrices import inverse, is_column, is_matrix, product
from symgen.algebra.nodes import holds
from symgen.algebra.roots import invert


class Marginal(NamedTuple):
    """Each entry of the parameter is monotone in its own copy of the standard variable."""

    distribution: str
    """Of the standard variable: "gamma", "beta", "normal" or "Student"."""
    shapes: tuple[sp.Expr, ...]
    standard: sp.Expr
    value: sp.Expr
    """The parameter, in the standard variable. For a vector, its centre."""
    spread: sp.Expr | None = None
    """For a vector: the matrix whose diagonal holds the squares of its entries' scales."""


def marginals_of(stages: Sequence[Integrand]) -> dict[sp.Expr, Marginal] | None:
    """By parameter. None unless each has a closed form."""
    found = {}
    for k, stage in enumerate(stages):
        constants = sp.Tuple(*stage.constants.values())
        later = [other for other in stages[k + 1 :] if holds(constants, [other.variable])]
        standard = Entry(sp.Dummy("u", real=True), *free_indices(stage.variable))
        rule = _of_square if isinstance(stage, GaussianIntegrand | MatrixGaussianIntegrand) else _of_number
        marginal = rule(stage, later, standard)
        # The variable of the integral may hold another parameter too, as b - a does.
        if marginal is None or holds(marginal.value, [other.variable for other in stages]):
            return None
        found[stage.variable] = marginal
    return found or None


def _of_number(stage: Integrand, later: Sequence[Integrand], u: sp.Expr) -> Marginal | None:
    constants = stage.constants
    if later:
        return None
    if isinstance(stage, GammaIntegrand):
        return _solved(stage, Marginal("gamma", (constants["a"],), u, u / constants["b"]))
    if isinstance(stage, BetaIntegrand):
        return _solved(stage, Marginal("beta", (constants["a"], constants["b"]), u, u))
    if isinstance(stage, PowerIntegrand):
        end = substituted(stage.inner, {stage.variable: constants["c"]})
        return _solved(stage, Marginal("gamma", (sp.S.One,), u, end - u / constants["a"]))
    if isinstance(stage, DirichletIntegrand):
        alpha = constants["alpha"]
        return Marginal("beta", (alpha, over(alpha, stage.variable.indices[-1]) - alpha), u, u)
    return None


def _of_square(stage: Integrand, later: Sequence[Integrand], u: sp.Expr) -> Marginal | None:
    """Where the precision is a multiple of a later gamma variable, averaging over that gives Student's distribution."""
    is_vector, constants = is_matrix(stage.variable), stage.constants
    if is_vector and not is_column(stage.variable):
        return None
    centre, precision = (constants[role] for role in ("MP" if is_vector else "mp"))
    distribution, shapes = "normal", tuple[sp.Expr, ...]()
    if later and isinstance(later[0], GammaIntegrand):
        a, b = later[0].constants.values()
        distribution, shapes, precision = "Student", (2 * a,), product(a / b / later[0].inner, precision)
    if holds(sp.Tuple(centre, precision, constants.get("Q", 1)), [other.variable for other in later]):
        return None
    if is_vector:
        return Marginal(distribution, shapes, u, centre, inverse(precision))
    return _solved(stage, Marginal(distribution, shapes, u, centre + u / sp.sqrt(precision)))


def _solved(stage: Integrand, of_inner: Marginal) -> Marginal | None:
    """From the variable of the integral back to the parameter."""
    value = invert(stage.inner, of_inner.value, stage.variable, stage.signs)
    return None if value is None else of_inner._replace(value=value)
