"""Gradients and Hessians in a number, an array's entry or a matrix, read off differentials."""

from typing import NamedTuple

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.calculus import derivative, differential
from symgen.algebra.indexed import Over, looked_up, over, under_binders
from symgen.algebra.matrices import (
    Eye,
    Mat,
    Tp,
    Tr,
    is_column,
    is_matrix,
    normal,
    product,
    shape_of,
    spread_out,
    trace,
    transpose,
    word,
)
from symgen.algebra.nodes import Avg, Observed, holds, mean_of, outermost, varies
from symgen.algebra.tidy import collected, factored, multiplied_out, shortest, with_joined_exponentials
from symgen.runtime.errors import SymgenError


class LinearTerm(NamedTuple):
    """left * E * right, or with E transposed."""

    left: sp.Expr
    right: sp.Expr
    transposed: bool = False


class NotLinear(SymgenError):
    """The expression is not a sum of such terms, as where it would need a Kronecker product."""

    def __init__(self) -> None:
        super().__init__(
            "symgen cannot write a derivative of this density in matrix form. Write it entry by entry, "
            "with sp.IndexedBase and sp.Sum."
        )


def change_of(variable: Mat) -> Mat:
    return Mat(sp.Dummy("change"), *variable.args[1:])


def gradient(scalar: sp.Expr, variable: sp.Expr) -> sp.Expr:
    """In a symbol, an entry or a matrix. For a symmetric matrix it is the symmetric G with df = tr(G dX)."""
    if not isinstance(variable, Mat):
        return derivative(scalar, variable)
    change = change_of(variable)
    found = _coefficient(differential(_without_group_sums(scalar), variable, change), change)
    found = spread_out(reaverage(found, [variable]))
    return collected(spread_out((found + transpose(found)) / 2) if variable.definite else found, is_matrix)


def _without_group_sums(scalar: sp.Expr) -> sp.Expr:
    """A sum over groups of each group's mean as one mean, since a sum over an index cannot hold a matrix."""

    def rule(node: sp.Expr) -> sp.Expr:
        if not (isinstance(node, Over) and node.has(Mat)):
            return node
        body, index = node.opened()
        row = _inside_the_mean(body)
        return node if row is None else mean_of(looked_up(over(row, index)))

    return under_binders(scalar, rule) if scalar.has(Over) else scalar


def _inside_the_mean(term: sp.Expr) -> sp.Expr | None:
    """The row whose mean a product is, where one of its factors is a mean or the trace of a product with one."""
    factors = list(sp.Mul.make_args(term))
    for k, factor in enumerate(factors):
        row = factor.body if isinstance(factor, Avg) else None
        if isinstance(factor, Tr) and (matrix := _inside_the_mean(factor.args[0])) is not None:
            row = trace(normal(matrix))
        if row is not None and not varies(term):
            return sp.Mul(*factors[:k], row, *factors[k + 1 :])
    return None


def jacobian(column: sp.Expr, variable: Mat) -> sp.Expr:
    """Of a column in a column: the matrix J with d(column) = J d(variable)."""
    terms = linear_terms(column, variable)
    return reaverage(sp.Add(*(product(term.left, trace(term.right)) for term in terms)))


def linear_terms(matrix: sp.Expr, variable: Mat) -> list[LinearTerm]:
    """The differential of a matrix expression, as terms in the variable's change."""
    change = change_of(variable)
    return _terms(normal(differential(matrix, variable, change)), change)


def _coefficient(linear: sp.Expr, change: Mat) -> sp.Expr:
    """The G for which a scalar that is linear in E equals tr(G^T E)."""
    if linear == 0 or linear.is_Add:
        return sp.Add(*(_coefficient(term, change) for term in linear.args))
    if isinstance(linear, Avg):
        return mean_of(_coefficient(linear.body, change))
    if isinstance(linear, sp.Piecewise):
        return _by_cases(linear, change)
    if isinstance(linear, Tr):
        factors = word(linear.args[0])[1]
        for k, mean in enumerate(factors):
            if isinstance(mean, Avg) and holds(word(mean.body)[0], [change]) and not varies(linear):
                # The change is in the rows' weights, so take the trace row by row.
                return mean_of(_coefficient(trace(product(*factors[:k], mean.body, *factors[k + 1 :])), change))
        around = [(product(term.right, term.left), term.transposed) for term in _terms(linear.args[0], change)]
        return sp.Add(*(matrix if transposed else transpose(matrix) for matrix, transposed in around))
    inside, outside = sp.sift(sp.Mul.make_args(linear), lambda factor: holds(factor, [change]), binary=True)
    if not linear.is_Mul or len(inside) != 1:
        raise NotLinear
    return product(*outside, _coefficient(inside[0], change))


def _by_cases(linear: sp.Piecewise, change: Mat) -> sp.Expr:
    """Each trace that holds the change goes outside, with its factor in each case."""
    traces = {node: sp.Dummy() for node in outermost(linear, Tr) if holds(node, [change])}
    if not traces:
        raise NotLinear
    cases = linear.xreplace(traces)
    return sp.Add(*(product(derivative(cases, own), _coefficient(node, change)) for node, own in traces.items()))


def _terms(linear: sp.Expr, change: Mat) -> list[LinearTerm]:
    if linear == change:
        return [LinearTerm(*map(Eye, shape_of(change)))]
    if linear == 0 or linear.is_Add:
        return _merged([term for part in linear.args for term in _terms(part, change)])
    if isinstance(linear, Tp):
        return [
            LinearTerm(transpose(t.right), transpose(t.left), not t.transposed) for t in _terms(linear.args[0], change)
        ]
    if isinstance(linear, Avg):
        return [_mean_term(term) for term in _terms(linear.body, change)]
    scalar, factors = word(linear)
    if holds(scalar, [change]):
        # A number g^T E times a column v is the matrix v g^T times E.
        if not (is_column(change) and is_column(linear)):
            raise NotLinear
        return [LinearTerm(product(*factors, _whole_transpose(_coefficient(scalar, change))), Eye(sp.S.One))]
    (k,) = (k for k, factor in enumerate(factors) if holds(factor, [change]))
    return [
        LinearTerm(product(scalar, *factors[:k], term.left), product(term.right, *factors[k + 1 :]), term.transposed)
        for term in _terms(factors[k], change)
    ]


def _whole_transpose(column: sp.Expr) -> sp.Expr:
    return normal(Tp(column))


def _mean_term(term: LinearTerm) -> LinearTerm:
    """The mean goes to whichever side differs from row to row."""
    scalar, factors = word(term.left)
    if not varies(term.right):
        return term._replace(left=average(term.left))
    if any(map(varies, factors)):
        raise NotLinear
    return term._replace(left=sp.Mul(*factors), right=average(product(scalar, term.right)))


def _merged(terms: list[LinearTerm]) -> list[LinearTerm]:
    """A E B + A E C is A E (B + C), and likewise on the other side."""
    for side in (1, 0):
        groups: dict[tuple[sp.Expr, bool], list[sp.Expr]] = {}
        for term in terms:
            scalar, factors = word(term[side])
            groups.setdefault((sp.Mul(*factors), term.transposed), []).append(product(scalar, term[1 - side]))
        terms = [
            LinearTerm(*((sp.Add(*parts), shared) if side else (shared, sp.Add(*parts))), transposed)
            for (shared, transposed), parts in groups.items()
            if sp.Add(*parts) != 0
        ]
    return terms


def at_zero(expr: sp.Expr, variable: Mat) -> sp.Expr:
    """The value where the matrix is zero, for an expression that is a polynomial in it."""
    if expr == variable or not holds(expr, [variable]):
        return sp.S.Zero if expr == variable else expr
    args = [at_zero(arg, variable) for arg in expr.args]
    if isinstance(expr, Tp | Tr | Avg) and args[0] == 0:
        return sp.S.Zero
    return mean_of(args[0]) if isinstance(expr, Avg) else expr.func(*args)


def merged_means(matrix: sp.Expr) -> sp.Expr:
    """Means that weight the same matrix, as one: Avg(y x) - Avg(m x) is Avg((y - m) x)."""
    groups: dict[sp.Expr, list[tuple[sp.Expr, sp.Expr]]] = {}
    others = []
    for term in sp.Add.make_args(matrix):
        scalar, factors = word(term)
        if len(factors) == 1 and isinstance(factors[0], Avg):
            weight, inner = word(factors[0].body)
            groups.setdefault(sp.Mul(*inner), []).append((scalar, weight))
        else:
            others.append(term)
    for inner, pairs in groups.items():
        scalars = [scalar.as_coeff_Mul()[1] for scalar, _ in pairs]
        common = scalars[0] if len(set(scalars)) == 1 else sp.S.One
        weight = by_response(sp.Add(*(scalar / common * weight for scalar, weight in pairs)))
        sign = -1 if not weight.is_Add and weight.could_extract_minus_sign() else 1
        outside, inside = sp.sift(sp.Mul.make_args(sign * weight), lambda factor: not varies(factor), binary=True)
        others.append(sp.Mul(sign, common, *outside, mean_of(sp.Mul(*inside, inner))))
    return sp.Add(*others)


def by_response(weight: sp.Expr) -> sp.Expr:
    """y - 1/(1 + exp(-eta)), where the algebra gave y - 1 + exp(-eta)/(1 + exp(-eta))."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiplied_out(weight)):
        data, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Observed), binary=True)
        groups[sp.Mul(*data)] = groups.get(sp.Mul(*data), 0) + sp.Mul(*rest)
    grouped = sp.Add(*(data * shortest(factored(rest), rest) for data, rest in groups.items()))
    return shortest(with_joined_exponentials(grouped), weight, with_joined_exponentials(factored(weight)))
