"""Source for the likelihood away from its maximum, which standard errors and intervals need."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.averages import is_inside
from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import Mat, normal, product, shape_of, trace, transpose
from symgen.algebra.matrix_calculus import NotLinear, gradient
from symgen.algebra.nodes import Avg, Observed, extreme, holds, mean_of, varies
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.gathering import Gathering
from symgen.codegen.moments import Factored, MatrixMeanSquare, MeanSquare
from symgen.model.model import FamilyModel


def write_likelihood(
    objective: sp.Expr, parameters: Sequence[sp.Expr], body: Body, gathering: Gathering
) -> list[str] | None:
    """A centred mean log-density and its derivatives, from the statistics alone. None if they are not enough."""
    terms = sp.Add.make_args(objective)
    loglik = sp.Add(*(term for term in terms if holds(term, parameters)))
    factors = loglik.atoms(Factored)
    if is_inside(loglik, parameters) or len(factors) > 1:
        return None
    gathering.gather([loglik])
    for factored in factors:
        # A mean square is the same over any rows with these moments, and over rows it can be differentiated.
        columns = [_column(term, k, body) for k, term in enumerate(factored.body)]
        squares = loglik.atoms(MeanSquare, MatrixMeanSquare)
        loglik = normal(loglik.xreplace({square: _over_rows(square, columns) for square in squares}))
        body = Body(body.names, body.signs, columns)
        kinds = ", ".join(str(not column.is_commutative) for column in columns)
        body.say(f"rows = {gathering.name(factored)}.as_rows({kinds})")
    gathering.provide_to(body)
    try:
        gradients = [gradient(loglik, parameter) for parameter in parameters]
    except NotLinear:
        return None
    body.say("return ", tuple_of(body.sources(loglik, *gradients, axes=[None, *map(free_indices, parameters)])))
    return body.lines if factors or not body.uses_rows else None


def _column(term: sp.Expr, k: int, body: Body) -> sp.Expr:
    symbol = Observed(f"#term{k}", real=True)
    body.names.bind(symbol, body.names.fresh(f"term{k}"))
    return symbol if term.is_commutative else Mat(symbol, *shape_of(term), sp.false)


def _over_rows(square: sp.Expr, columns: list[sp.Expr]) -> sp.Expr:
    _, constant, *coefficients = square.args
    pairs = list(zip(coefficients, columns, strict=True))
    if isinstance(square, MeanSquare):
        parts = (c * x if x.is_commutative else trace(product(transpose(c), x)) for c, x in pairs)
        return Avg((constant + sp.Add(*parts)) ** 2)
    residual = constant + sp.Add(*(product(c, x) for c, x in pairs))
    return mean_of(product(residual, transpose(residual)))


def write_feasibility(model: FamilyModel, body: Body, gathering: Gathering | None) -> Body | None:
    """How far inside each moving end of the support the nearest row is."""
    margins = []
    for variable, side in model.moving_ends():
        end = variable.space.end(side)
        reach = extreme(side, variable.symbol - end) if varies(end) else extreme(side, variable.symbol) - end
        margins.append(-side * reach)
    if not margins:
        return None
    if gathering:
        gathering.gather(margins, means=False)
        gathering.provide_to(body)
    body.say("return ", tuple_of(body.sources(*margins)))
    return body
