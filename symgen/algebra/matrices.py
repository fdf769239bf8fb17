"""Matrices of any size, as non-commuting factors with one normal form."""

from collections.abc import Callable
from typing import Any

import sympy as sp

from symgen.algebra.nodes import MatrixAvg, Part, bottom_up, mean_of, varies

Shape = tuple[sp.Expr, sp.Expr]


class Mat(Part):
    """`Mat(symbol, rows, columns, definite)`: a variable. A definite one is symmetric too."""

    is_commutative = False

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return {self.symbol}

    @property
    def definite(self) -> bool:
        return self.args[3] == sp.true


class Eye(sp.Expr):
    is_commutative = False
    is_number = False

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return set()


class Tp(sp.Expr):
    """A transpose. Make one with `transpose`."""

    is_commutative = False
    is_number = False


class Inv(sp.Expr):
    is_commutative = False
    is_number = False


class Tr(sp.Expr):
    """A trace, which is also how a 1x1 product becomes a scalar. Make one with `trace`."""

    is_commutative = True
    is_number = False
    is_real = True


class Det(sp.Expr):
    is_commutative = True
    is_number = False
    is_real = True


class Solved(sp.Expr):
    """`Solved(k, weight, target, *columns)`: coefficient k, from 0, of a weighted least-squares fit over the rows.

    A column is a number or a vector.
    """

    is_commutative = True
    is_number = False
    is_real = True

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return {symbol for arg in self.args for symbol in arg.free_symbols if not varies(symbol)}


class SolvedBlock(Solved):
    """Several of those coefficients as a column. The first argument is `Tuple(start, count)`."""

    is_commutative = False
    is_real = False

    @property
    def matrix_shape(self) -> Shape:
        return self.args[0][1], sp.S.One


def is_matrix(expr: sp.Basic) -> bool:
    return expr.is_commutative is False


def word(term: sp.Expr) -> tuple[sp.Expr, list[sp.Expr]]:
    """A product as its scalar coefficient and its matrices, in order."""
    scalars, matrices = sp.sift(sp.Mul.make_args(term), lambda factor: not is_matrix(factor), binary=True)
    repeated = [[factor.base] * int(factor.exp) if factor.is_Pow else [factor] for factor in matrices]
    return sp.Mul(*scalars), [factor for run in repeated for factor in run]


def shape_of(matrix: sp.Expr) -> Shape:
    if isinstance(matrix, Mat):
        return matrix.args[1], matrix.args[2]
    if isinstance(matrix, Eye):
        return matrix.args[0], matrix.args[0]
    if isinstance(matrix, Tp):
        return shape_of(matrix.args[0])[::-1]
    if matrix.is_Mul:
        factors = word(matrix)[1]
        return shape_of(factors[0])[0], shape_of(factors[-1])[1]
    return matrix.matrix_shape if hasattr(matrix, "matrix_shape") else shape_of(matrix.args[0])


def is_column(matrix: sp.Expr) -> bool:
    return bool(shape_of(matrix)[1] == 1)


def is_row(matrix: sp.Expr) -> bool:
    return bool(shape_of(matrix)[0] == 1)


def product(*parts: sp.Expr) -> sp.Expr:
    """Without identities or a matrix beside its inverse, and with each inner product as a scalar."""
    scalar, matrices = word(sp.Mul(*parts))
    if not matrices:
        return scalar
    rows = shape_of(matrices[0])[0]
    kept: list[sp.Expr] = []
    for factor in matrices:
        if factor.is_Add and (flipped := _leading_data(factor)) != factor:
            scalar, factor = -scalar, flipped
        if (
            isinstance(factor, Tp)
            and factor.args[0].is_Add
            and (flipped := _leading_data(factor.args[0])) != factor.args[0]
        ):
            scalar, factor = -scalar, Tp(flipped)
        if kept and (Inv(factor) == kept[-1] or factor == Inv(kept[-1])):
            kept.pop()
        elif not isinstance(factor, Eye):
            kept.append(factor)
            opening = next((k for k in reversed(range(len(kept) - 1)) if is_row(kept[k])), None)
            if is_column(factor) and opening is not None and len(matrices) > len(kept) - opening:
                scalar, kept = scalar * trace(sp.Mul(*kept[opening:])), kept[:opening]
    return sp.Mul(scalar, *(kept or [Eye(rows)]))


def _leading_data(bracket: sp.Expr) -> sp.Expr:
    """x - mu for mu - x, and y - W x for W x - y."""
    lead = min(
        bracket.args,
        key=lambda term: (not varies(term), len(term.free_symbols), sp.default_sort_key(term.as_coeff_Mul()[1])),
    )
    return sp.Add(*(-term for term in bracket.args)) if lead.as_coeff_Mul()[0].is_negative else bracket


def transpose(matrix: sp.Expr) -> sp.Expr:
    if not is_matrix(matrix) or isinstance(matrix, Eye) or (isinstance(matrix, Mat) and matrix.definite):
        return matrix
    if isinstance(matrix, Tp):
        return matrix.args[0]
    if isinstance(matrix, Inv):
        return Inv(transpose(matrix.args[0]))
    if matrix.is_Mul or matrix.is_Pow:
        scalar, factors = word(matrix)
        return product(scalar, *(_transposed_factor(factor) for factor in reversed(factors)))
    if matrix.is_Add:
        return sp.Add(*map(transpose, matrix.args))
    if (
        isinstance(matrix, MatrixAvg)
        and not is_column(matrix)
        and (len(word(matrix.body)[1]) > 1 or is_symmetric(matrix.body))
    ):
        return mean_of(transpose(matrix.body))
    return matrix.transposed() if hasattr(matrix, "transposed") else Tp(matrix)


def _transposed_factor(factor: sp.Expr) -> sp.Expr:
    """A bracket stays whole, as in (x - mu)^T."""
    flipped = transpose(factor)
    if factor.is_Add and (is_column(factor) or _transposes(flipped) > _transposes(factor) + 1):
        return Tp(factor)
    return flipped


def _transposes(expr: sp.Expr) -> int:
    return int(expr.count(Tp))


def spread_out(matrix: sp.Expr) -> sp.Expr:
    """c (A + B) as c A + c B."""
    terms = [word(term) for term in sp.Add.make_args(matrix)]
    return sp.Add(
        *(
            sp.Add(*(spread_out(c * t) for t in f[0].args)) if len(f) == 1 and f[0].is_Add else sp.Mul(c, *f)
            for c, f in terms
        )
    )


def is_symmetric(matrix: sp.Expr) -> bool:
    return bool(transpose(matrix) == matrix)


def inverse(matrix: sp.Expr) -> sp.Expr:
    scalar, factors = word(matrix)
    if all(rows == columns for rows, columns in map(shape_of, factors)):
        each = (f.args[0] if isinstance(f, Inv) else f if isinstance(f, Eye) else Inv(f) for f in reversed(factors))
        return product(1 / scalar, *each)
    return Inv(sp.Mul(*factors)) / scalar


def trace(matrix: sp.Expr) -> sp.Expr:
    """Of all the rotations and transposes with the same trace, always the same one."""
    if matrix == 0 or matrix.is_Add:
        return sp.Add(*(trace(term) for term in sp.Add.make_args(matrix) if term != 0))
    scalar, factors = word(matrix)
    if len(factors) == 1:
        (only,) = factors
        if only.is_Add or isinstance(only, Eye):
            return scalar * (trace(only) if only.is_Add else only.args[0])
    forms = [
        product(*factors[k:], *factors[:k])
        for k in range(len(factors))
        if len(factors) == 1 or not is_column(factors[k])
    ]
    forms += [transpose(form) for form in forms]
    extra, best = min(map(word, forms), key=_trace_order)
    return scalar * extra * (trace(sp.Mul(*best)) if len(best) < len(factors) else Tr(sp.Mul(*best)))


def _trace_order(form: tuple[sp.Expr, list[sp.Expr]]) -> Any:
    factors = form[1]
    whole = sp.Mul(*factors)
    return (
        len(factors),
        not is_row(factors[0]),
        _transposes(whole),
        varies(factors[0]),
        not isinstance(factors[0], Inv),
        sp.default_sort_key(whole),
    )


def determinant(matrix: sp.Expr) -> sp.Expr:
    scalar, factors = word(matrix)
    if any(rows != columns for rows, columns in map(shape_of, factors)):
        return scalar ** shape_of(matrix)[0] * Det(sp.Mul(*factors))
    each = (
        1
        if isinstance(f, Eye)
        else 1 / determinant(f.args[0])
        if isinstance(f, Inv)
        else Det(f.args[0] if isinstance(f, Tp) else f)
        for f in factors
    )
    return sp.Mul(scalar ** shape_of(matrix)[0], *each)


def normal(expr: sp.Expr) -> sp.Expr:
    """Restore the normal form, after a substitution."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Tp):
            return _transposed_factor(node.args[0])
        if isinstance(node, Inv | Tr | Det):
            return {Inv: inverse, Tr: trace, Det: determinant}[type(node)](node.args[0])
        if node.is_Mul and is_matrix(node):
            return product(*map(_folded, node.args))
        if node.is_Add and is_matrix(node):
            return spread_out(node)
        return node

    return bottom_up(expr, rule) if expr.has(Mat, Eye) else expr


def _folded(factor: sp.Expr) -> sp.Expr:
    """x^T - mu^T as (x - mu)^T: SymPy spreads a transpose over a bracket."""
    if factor.is_Add and is_matrix(factor):
        flipped = transpose(factor)
        if (is_row(factor) and not is_column(factor)) or (
            not is_column(factor) and _transposes(flipped) + 1 < _transposes(factor)
        ):
            return Tp(flipped)
    return factor


def is_semidefinite(matrix: sp.Expr, is_nonnegative: Callable[[sp.Expr], bool]) -> bool:
    """By its form: M^T P M, and sums, means and inverses of such, with coefficients that are not negative."""
    if matrix.is_Add or isinstance(matrix, Inv | MatrixAvg):
        return all(is_semidefinite(part, is_nonnegative) for part in matrix.args)
    if isinstance(matrix, Eye | Mat | Tp):
        return isinstance(matrix, Eye) or (isinstance(matrix, Mat) and matrix.definite)
    if not (matrix.is_Mul or matrix.is_Pow):
        return False
    scalar, factors = word(matrix)
    while len(factors) > 1 and _transposed_factor(factors[0]) == factors[-1]:
        factors = factors[1:-1]
    return len(factors) < 2 and all(is_semidefinite(f, is_nonnegative) for f in factors) and is_nonnegative(scalar)


def is_definite(matrix: sp.Expr) -> bool:
    """Whether it is positive definite by declaration."""
    return (
        is_definite(matrix.args[0])
        if isinstance(matrix, Inv)
        else isinstance(matrix, Eye) or (isinstance(matrix, Mat) and matrix.definite)
    )
