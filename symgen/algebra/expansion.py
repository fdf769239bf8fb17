"""A row's expression as coefficients times statistics, for scalars, arrays and matrices alike."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product as combinations

import sympy as sp

from symgen.algebra.averages import linear_parts
from symgen.algebra.indexed import Delta, Entry, Holds, Index, Over, free_indices, generic_indices, over_all
from symgen.algebra.logs import gather_logs
from symgen.algebra.matrices import Eye, Mat, Tp, Tr, is_column, normal, product, shape_of, trace, transpose, word
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Observed, bottom_up, holds, outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import collected, multiplied_out

MAX_INTERPOLATED = 3


@dataclass(frozen=True)
class Expansion:
    """The sum of each coefficient times its statistic, over their indices, plus `constant` and `tangled`.

    A statistic that is a vector x, or the matrix x x^T, meets its coefficient in an inner product.
    """

    coefficients: dict[sp.Expr, sp.Expr]
    """By statistic."""
    constant: sp.Expr
    tangled: sp.Expr
    """The terms in which the data cannot be parted from the parameters."""


def expand(row: sp.Expr, parameters: Collection[sp.Expr], signs: Signs) -> Expansion:
    bodies: dict[tuple[Index, ...], sp.Expr] = {}
    for indices, body in _summands(bottom_up(row, _distributed)):
        bodies[indices] = bodies.get(indices, sp.S.Zero) + body
    coefficients: dict[sp.Expr, sp.Expr] = {}
    constant = tangled = sp.S.Zero
    for indices, body in bodies.items():
        for part, scale in linear_parts(_interpolated(body, signs)).items():
            statistic, coefficient = _matrix_form(part, scale)
            if not varies(statistic):
                constant += over_all(gather_logs(multiplied_out(part * scale)), indices)
            elif holds(statistic, parameters):
                tangled += over_all(part * scale, indices)
            else:
                own = free_indices(statistic)
                coefficient = over_all(coefficient, [index for index in indices if index not in own])
                generic = dict(zip(own, generic_indices(index.size for index in own), strict=True))
                statistic = statistic.xreplace(generic)
                coefficients[statistic] = coefficients.get(statistic, sp.S.Zero) + coefficient.xreplace(generic)
    ordered = sorted(coefficients, key=lambda statistic: (size(statistic), str(statistic)))
    return Expansion({s: coefficients[s] for s in ordered if coefficients[s] != 0}, gather_logs(constant), tangled)


def paired(coefficient: sp.Expr, statistic: sp.Expr) -> sp.Expr:
    """The term of an expansion that they make."""
    if statistic.is_commutative:
        return over_all(coefficient * statistic, free_indices(statistic))
    vector = word(statistic)[1][0]
    if is_column(statistic):
        return trace(product(normal(Tp(coefficient)), vector))
    return trace(product(Tp(vector), coefficient, vector))


def degree(expr: sp.Expr, variables: Collection[sp.Expr]) -> float:
    """As a polynomial, with categories one-hot. Infinite if it is not one."""
    if not holds(expr, variables):
        return 0
    if isinstance(expr, Observed | Entry | Mat | Delta):
        return 1
    if expr.is_Add or isinstance(expr, Tr | Tp | Over):
        return max(degree(arg, variables) for arg in expr.args)
    if expr.is_Mul:
        return sum(degree(arg, variables) for arg in expr.args)
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return int(expr.exp) * degree(expr.base, variables)
    return math.inf


def _summands(expr: sp.Expr, indices: tuple[Index, ...] = ()) -> Iterator[tuple[tuple[Index, ...], sp.Expr]]:
    """Each term with its sums over the data's axes opened, and the indices of those sums."""
    for term in sp.Add.make_args(expr):
        sums, rest = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, Over) and varies(f), binary=True)
        if len(sums) != 1:
            yield indices, term
            continue
        wider = generic_indices(index.size for index in (*indices, sums[0].index))
        for inner in sp.Add.make_args(sums[0].body.xreplace({sums[0].index: wider[-1]})):
            yield from _summands(sp.Mul(*rest, inner), wider)


def _distributed(node: sp.Expr) -> sp.Expr:
    """A trace, with the brackets that hold data multiplied out."""
    if not (isinstance(node, Tr) and varies(node)):
        return node
    factors = [transpose(f.args[0]) if isinstance(f, Tp) else f for f in word(node.args[0])[1]]
    choices = [sp.Add.make_args(factor) if varies(factor) else [factor] for factor in factors]
    return sp.Add(*(trace(product(*choice)) for choice in combinations(*choices)))


def _interpolated(body: sp.Expr, signs: Signs) -> sp.Expr:
    """On two or three points any function is a polynomial, and often a shorter one than it looks."""
    columns = [part for part in outermost(body, (Observed, Entry, Mat)) if varies(part)]
    if len(columns) != 1 or body.has(Delta) or (degree(body, columns) <= 1 and not body.has(Holds)):
        return body
    column, points = columns[0], signs.points(columns[0])
    if not 0 < len(points) <= MAX_INTERPOLATED or signs.space_of(column).categorical:  # type: ignore[union-attr]
        return body
    values = [body.xreplace({column: point}) for point in points]
    if any(value.has(sp.nan, sp.zoo, sp.oo, -sp.oo) for value in values):
        return body
    bases = [sp.Mul(*((column - other) / (point - other) for other in points if other != point)) for point in points]
    total = sp.Add(*(multiplied_out(value * sp.expand(basis)) for value, basis in zip(values, bases, strict=True)))
    return collected(total, varies)


def _matrix_form(part: sp.Expr, scale: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """x and b for b^T x, and x x^T and A for x^T A x. Anything else stays as it is."""
    columns = [column for column in outermost(part, (Observed, Entry, Mat)) if varies(column)]
    if not (isinstance(part, Tr) and len(columns) == 1 and isinstance(columns[0], Mat) and is_column(columns[0])):
        return part, scale
    vector, factors = columns[0], word(part.args[0])[1]
    if degree(part, [vector]) == 1:
        return vector, product(scale, gradient(part, vector))
    middle = product(Eye(shape_of(vector)[0]), *factors[1:-1])
    if factors[0] != Tp(vector) or factors[-1] != vector or varies(middle):
        return part, scale
    return vector * Tp(vector), product(scale / 2, middle) + product(scale / 2, transpose(middle))
