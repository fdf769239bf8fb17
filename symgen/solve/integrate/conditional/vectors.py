"""Complete the square in one vector of a joint density."""

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat, Tp, determinant, is_column, is_matrix, normal, product, trace, word
from symgen.algebra.matrix_calculus import at_zero
from symgen.algebra.nodes import holds, varies
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import collected, multiplied_out
from symgen.model.model import FamilyModel
from symgen.solve.integrate.conditional.moments import ConditionalMoments


def vector_moments(model: FamilyModel) -> ConditionalMoments | None:
    """With y = offset + e, the log-density is a constant plus e^T linear_term - e^T precision e / 2."""
    (variable,) = model.data
    y = variable.symbol
    if not (isinstance(y, Mat) and is_column(y) and variable.space == Real):
        return None
    offset = _offset(model.log_density, y)
    shifted = normal(model.log_density.xreplace({y: y + offset}))
    if (square := square_in(shifted, y, model.signs)) is None:
        return None
    precision, covariance, linear_term = square.precision, square.covariance, collected(square.linear_term, is_matrix)
    linear_terms = [term for term in sp.Add.make_args(linear_term) if term != 0]
    centre = offset + square._replace(linear_term=linear_term).centre
    rise = sp.Add(*(trace(product(normal(Tp(a)), covariance, b)) for a in linear_terms for b in linear_terms)) / 2
    spread = expand_logs(y.args[1] * sp.log(2 * sp.pi) + sp.log(determinant(covariance)), model.signs) / 2
    terms = sp.Add.make_args(normal(at_zero(shifted, y)) + rise + spread)
    log_total = sp.Add(*(multiplied_out(term) if term.has(sp.log) else term for term in terms))
    residual = y - centre
    log_density = -trace(product(Tp(residual), precision, residual)) / 2 - spread
    facts = {"offset": offset, "linear_term": linear_term, "precision": precision}
    total, density = exponentiated(log_total), exponentiated(log_density)
    return ConditionalMoments(
        "vector square", log_total, total, log_density, density, ClosedForm(centre), ClosedForm(covariance), facts
    )


def _offset(log_density: sp.Expr, y: Mat) -> sp.Expr:
    """What the density subtracts from y in a bracket. It only decides the form in which results are written."""
    brackets = [node for node in sp.preorder_traversal(log_density) if node.is_Add and is_matrix(node)]
    for bracket in sorted(brackets, key=lambda node: sum(map(varies, node.args))):
        own = [term for term in bracket.args if holds(term, [y])]
        if len(own) == 1 and (parts := word(own[0]))[1] == [y] and abs(parts[0]) == 1:
            return sp.Add(*(-term / parts[0] for term in bracket.args if term != own[0]))
    return sp.S.Zero
