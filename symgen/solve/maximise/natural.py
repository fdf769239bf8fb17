"""The log-density as coefficients(parameters) times statistics(data), and what follows from that form."""

from dataclasses import dataclass
from functools import cache

import sympy as sp

from symgen.algebra.averages import linear_parts
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Over
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import holds, size, varies
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import factored, multiplied_out, tidy
from symgen.model.model import FamilyModel


@dataclass(frozen=True)
class NaturalForm:
    """log f = sum of coefficient * statistic + constant + base."""

    statistics: tuple[sp.Expr, ...]
    coefficients: tuple[sp.Expr, ...]
    constant: sp.Expr
    base: sp.Expr


def natural_form(model: FamilyModel) -> NaturalForm | None:
    """None where some function of the data cannot be parted from the parameters."""
    parameters = model.parameters
    terms: dict[sp.Expr, sp.Expr] = {}
    constant = base = sp.S.Zero
    moved = cache(lambda coefficient: [parameter for parameter in parameters if holds(coefficient, [parameter])])
    for statistic, coefficient in sorted(linear_parts(_one_copy(model)).items(), key=lambda p: (size(p[0]), str(p[0]))):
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
            alike = (known for known in terms if moved(known) == moved(coefficient))
            ratios = ((known, factored(coefficient / known)) for known in alike)
            known, ratio = next((pair for pair in ratios if not holds(pair[1], parameters)), (coefficient, 1))
            terms[known] = terms.get(known, 0) + ratio * statistic
    return NaturalForm(tuple(terms.values()), tuple(terms), constant, base)


def _one_copy(model: FamilyModel) -> sp.Expr:
    """The log-density of one entry, where the family is independent copies of a scalar one."""
    indices = {variable.indices for variable in model.params + model.data}
    if len(indices) != 1 or len(shared := indices.pop()) != 1:
        return model.log_density
    terms = []
    for term in sp.Add.make_args(model.log_density):
        sums, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Over), binary=True)
        terms.append(sp.Mul(*rest, sums[0].body.xreplace({sums[0].index: shared[0]})) if len(sums) == 1 else term)
    return model.log_density if holds(sp.Tuple(*sp.Add(*terms).atoms(Over)), model.parameters) else sp.Add(*terms)


def is_full_and_regular(model: FamilyModel, form: NaturalForm) -> bool:
    """Whether the coefficients are a smooth change of all the parameters, in a family with a fixed support."""
    parameters = model.parameters
    if len(form.coefficients) != len(parameters) or len(parameters) > 4:
        return False
    if model.given or sp.Tuple(form.constant, *form.coefficients, *form.statistics).has(Over, Mat):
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
