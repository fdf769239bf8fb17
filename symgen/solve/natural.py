"""The log-density as coefficients(parameters) times statistics(data), and what follows from that form."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import linear_parts
from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds, size, varies
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import factored, multiplied_out, tidy
from symgen.model.model import Model


@dataclass(frozen=True)
class NaturalForm:
    """log f = sum of coefficient * statistic + constant + base."""

    statistics: tuple[sp.Expr, ...]
    coefficients: tuple[sp.Expr, ...]
    constant: sp.Expr
    base: sp.Expr


def natural_form(model: Model) -> NaturalForm | None:
    """None where some function of the data cannot be parted from the parameters."""
    parameters = model.parameters
    terms: dict[sp.Expr, sp.Expr] = {}
    constant = base = sp.S.Zero
    for statistic, coefficient in sorted(
        linear_parts(model.log_density).items(), key=lambda p: (size(p[0]), str(p[0]))
    ):
        if holds(statistic, parameters):
            return None
        moving, fixed = sp.sift(
            sp.Add.make_args(multiplied_out(coefficient)), lambda t: holds(t, parameters), binary=True
        )
        base += sp.Add(*fixed) * statistic
        coefficient = sp.Add(*moving)
        if not varies(statistic):
            constant += coefficient
        elif coefficient != 0:
            ratios = ((known, factored(coefficient / known)) for known in terms)
            known, ratio = next((pair for pair in ratios if not holds(pair[1], parameters)), (coefficient, 1))
            terms[known] = terms.get(known, 0) + ratio * statistic
    return NaturalForm(tuple(terms.values()), tuple(terms), constant, base)


def is_full_and_regular(model: Model, form: NaturalForm) -> bool:
    """Whether the coefficients are a smooth change of all the parameters, in a family with a fixed support."""
    parameters = model.parameters
    if len(form.coefficients) != len(parameters) or len(parameters) > 4:
        return False
    if model.given or not model.family.normalised or any(model.moving_ends()):
        return False
    jacobian = sp.Matrix([[derivative(c, parameter) for parameter in parameters] for c in form.coefficients])
    determinant = jacobian.det(method="berkowitz")
    if determinant.has(sp.sin, sp.cos) and size(determinant) < 60:
        determinant = sp.trigsimp(determinant)
    interior = {v.symbol: v.space for v in model.params}
    for symbol, side in ((symbol, side) for symbol in parameters for side in SIDES):
        interior[symbol] = interior[symbol].with_end(side, interior[symbol].end(side), True)
    signs = model.signs.assuming(interior)
    determinant = tidy(determinant, signs)
    return signs.strictly(determinant) or signs.strictly(tidy(-determinant, signs))
