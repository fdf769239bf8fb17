"""Means of squares and outer products, and the least-squares problems that they stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import Inv, Mat, Tp, Tr, is_column, normal, product, shape_of, trace, transpose, word
from symgen.algebra.matrix_calculus import NotLinear, at_zero, gradient, jacobian
from symgen.algebra.nodes import Avg, MatrixAvg, Observed, Statistic, mean_of, outermost, varies
from symgen.codegen.moments import Factored, MatrixCov, MatrixMeanSquare, MeanSquare, TotalVarianceNode

WithCores = Callable[[sp.Expr, Callable[[sp.Expr], sp.Expr]], sp.Expr]


def _as_outer(row: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr | None] | None:
    """(a, b, None) for a b^T, and (a, b, M) for the number b^T M a, where only a and b hold data."""
    scalar, factors = word(row.args[0] if isinstance(row, Tr) else row)
    if (
        scalar != 1
        or len(factors) < 2
        or any(map(varies, factors[1:-1]))
        or not varies(factors[0])
        or not varies(factors[-1])
    ):
        return None
    first, last = factors[0], factors[-1]
    if isinstance(row, Tr):
        middle = product(*factors[1:-1]) if factors[2:] else sp.S.One
        return (last, transpose(first), middle) if is_column(last) else None
    return (first, transpose(last), None) if len(factors) == 2 and is_column(first) else None


def factored_terms(terms: Sequence[sp.Expr], cells: sp.Expr) -> Factored:
    return Factored(sp.Tuple(*sorted(set(terms), key=sp.default_sort_key)), cells)


def mean_square(row: sp.Expr, cells: sp.Expr, with_cores: WithCores) -> sp.Expr | None:
    """The mean square of a residual in several terms. Their covariances would cancel; a factor does not."""
    outer = _as_outer(row)
    residual = row.base if row.is_Pow and row.exp == 2 else outer[0] if outer and outer[0] == outer[1] else None
    if residual is None or not residual.is_Add or free_indices(residual):
        return None
    stand_ins: dict[sp.Expr, sp.Expr] = {}
    linear = with_cores(residual, lambda core: stand_ins.setdefault(core, _stand_in(core, len(stand_ins))))
    if len(stand_ins) < 2 or not all(core.is_commutative or is_column(core) for core in stand_ins):
        return None
    factored, constant, coefficients = factored_terms(list(stand_ins), cells), linear, []
    for symbol in (stand_ins[core] for core in factored.body):
        try:
            both_vectors = isinstance(symbol, Mat) and not linear.is_commutative
            coefficients.append(jacobian(linear, symbol) if both_vectors else gradient(linear, symbol))
        except NotLinear:
            return None
        constant = at_zero(constant, symbol) if isinstance(symbol, Mat) else constant.xreplace({symbol: sp.S.Zero})
    if varies(sp.Tuple(*coefficients)):
        return None
    if linear.is_commutative:
        return MeanSquare(factored, constant, *coefficients)
    square = MatrixMeanSquare(factored, normal(constant), *coefficients)
    return square if outer is None or outer[2] is None else trace(product(outer[2], square))


def _stand_in(core: sp.Expr, number: int) -> sp.Expr:
    symbol = Observed(f"#{number}", real=True)
    return symbol if core.is_commutative else Mat(symbol, *shape_of(core), sp.false)


def _core_of(vector: sp.Expr) -> Mat | None:
    """x, for x plus a constant."""
    moving = [term for term in sp.Add.make_args(vector) if varies(term)]
    return moving[0] if len(moving) == 1 and isinstance(moving[0], Mat) else None


def centred_matrix_mean(row: sp.Expr) -> sp.Expr | None:
    """Avg((x - a)(y - b)^T) is the covariance plus the same product of the means."""
    cores = [core for core in outermost(row, (Statistic, Mat)) if varies(core)]
    if row.is_Add and _core_of(row):
        return sp.Add(*map(mean_of, row.args))
    if not (outer := _as_outer(row)) or not (first := _core_of(outer[0])) or not (second := _core_of(outer[1])):
        return None
    means = {core: mean_of(core) for core in cores}
    a, b = (sp.Add(*(means.get(term, term) for term in sp.Add.make_args(vector))) for vector in outer[:2])
    middle = outer[2]
    if middle is None:
        return MatrixCov(first, second) + (product(a, normal(Tp(b))) if a != 0 and b != 0 else 0)
    spread = (
        TotalVarianceNode(first)
        if middle == 1 and first == second
        else trace(product(middle, MatrixCov(first, second)))
    )
    return spread + (trace(product(normal(Tp(b)), middle, a)) if a != 0 and b != 0 else 0)


@dataclass(frozen=True)
class LeastSquares:
    """Minimise the mean of weight * |target - coefficients^T design|**2."""

    design: tuple[sp.Expr, ...]
    target: sp.Expr
    weight: sp.Expr
    intercept: bool
    gram: sp.Expr | None = None
    """The matrix of the normal equations, if the Recipe names it."""
    transposed: bool = False


def least_squares_in(value: sp.Expr) -> LeastSquares | None:
    """Recognise Avg(w x x^T)^-1 Avg(w x y^T), or its transpose. A centred x stands for an intercept."""
    scalar, factors = word(value)
    if scalar != 1 or len(factors) != 2 or sum(isinstance(factor, Inv) for factor in factors) != 1:
        return None
    transposed = isinstance(factors[1], Inv)
    gram, cross = (factors[1].args[0], transpose(factors[0])) if transposed else (factors[0].args[0], factors[1])
    if not (isinstance(gram, MatrixAvg) and isinstance(cross, MatrixAvg)):
        return None
    (weight, square), (scale, pair) = word(gram.body), word(cross.body)
    if (
        len(square) != 2
        or square[1] != normal(Tp(square[0]))
        or pair[0] != square[0]
        or not (design := _core_of(square[0]))
    ):
        return None
    target = scale / weight if len(pair) == 1 else transpose(pair[1]) if len(pair) == 2 and scale == weight else None
    intercept = square[0] != design
    if target is None or (intercept and (weight != 1 or square[0] != design - MatrixAvg(design))):
        return None
    target = sp.Add(*filter(varies, sp.Add.make_args(target))) if intercept else target
    return None if target.has(Avg) else LeastSquares((design,), target, weight, intercept, gram, transposed)
