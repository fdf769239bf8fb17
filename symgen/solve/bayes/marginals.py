"""The posterior distribution of each parameter on its own, as a function of a standard variable whose quantiles are
known.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.integrals.scalar import GammaIntegrand
from symgen.algebra.matrices import inverse, is_column, is_matrix, product
from symgen.algebra.nodes import holds
from symgen.algebra.roots import invert


class MarginalPosterior(NamedTuple):
    """Each entry of the parameter is monotone in its own copy of the standard variable."""

    quantile: str
    """The standard variable's quantile function, in scipy.special."""
    shapes: tuple[sp.Expr, ...]
    standard: sp.Expr
    value: sp.Expr
    """The parameter, in the standard variable. For a vector, its centre."""
    spread: sp.Expr | None = None
    """For a vector: the matrix whose diagonal holds the squares of its entries' scales."""


def marginals_of(stages: Sequence[Integrand]) -> dict[sp.Expr, MarginalPosterior] | None:
    """By parameter. None unless each has a closed form."""
    found = {}
    for k, stage in enumerate(stages):
        constants = sp.Tuple(*stage.constants.values())
        later = [other for other in stages[k + 1 :] if holds(constants, [other.variable])]
        standard = Entry(sp.Dummy("u", real=True), *free_indices(stage.variable))
        rule = _of_square if stage.is_square else _of_number
        marginal = rule(stage, later, standard)
        # The variable of the integral may hold another parameter too, as b - a does.
        if marginal is None or holds(marginal.value, [other.variable for other in stages]):
            return None
        found[stage.variable] = marginal
    return found or None


def _of_number(stage: Integrand, later: Sequence[Integrand], u: sp.Expr) -> MarginalPosterior | None:
    if later or (found := stage.sampler(u)) is None:
        return None
    return MarginalPosterior(found[0].quantile, found[0].arguments, u, found[1])


def _of_square(stage: Integrand, later: Sequence[Integrand], u: sp.Expr) -> MarginalPosterior | None:
    """Where the precision is a multiple of a later gamma variable, averaging over that gives Student's distribution."""
    is_vector, constants = is_matrix(stage.variable), stage.constants
    if is_vector and not is_column(stage.variable):
        return None
    centre, precision = (constants[role] for role in ("MP" if is_vector else "mp"))
    quantile, shapes = "ndtri", tuple[sp.Expr, ...]()
    if later and isinstance(later[0], GammaIntegrand):
        a, b = later[0].constants.values()
        quantile, shapes, precision = "stdtrit", (2 * a,), product(a / b / later[0].inner, precision)
    if holds(sp.Tuple(centre, precision, constants.get("Q", 1)), [other.variable for other in later]):
        return None
    if is_vector:
        return MarginalPosterior(quantile, shapes, u, centre, inverse(precision))
    value = invert(stage.inner, centre + u / sp.sqrt(precision), stage.variable, stage.signs)
    return None if value is None else MarginalPosterior(quantile, shapes, u, value)
