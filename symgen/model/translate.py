"""From the user's SymPy objects to the engine's nodes."""

from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import Across, Delta, Entry, Holds, Index, bind, fresh_index, over
from symgen.algebra.matrices import Eye, Mat, determinant, inverse, normal, product, shape_of, trace, transpose
from symgen.algebra.nodes import symbol_of, varies
from symgen.runtime.errors import SymgenError

_UNEVALUATED = (sp.Integral, sp.Derivative, sp.core.function.AppliedUndef)
_NOT_COMPILED = (sp.hyper, sp.meijerg)
_RECIPROCALS = {sp.sech: sp.cosh, sp.csch: sp.sinh, sp.coth: sp.tanh, sp.sec: sp.cos, sp.csc: sp.sin, sp.cot: sp.tan}
_BY_ENTRY = (sp.DiagMatrix, sp.DiagonalMatrix, sp.HadamardProduct, sp.OneMatrix, MatrixElement)

MAX_TERMS = 2000
_MOST_SPELT_OUT = 5

Bound = Mapping[str, sp.Expr]


def works_by_entry(*exprs: sp.Basic) -> bool:
    """Whether the user's matrices are really arrays of numbers, as in a diagonal covariance."""
    return any(expr.has(*_BY_ENTRY) for expr in exprs)


class Translator:
    """`variables` holds each variable's symbol, typical entry or matrix, and `categories` each label's range."""

    def __init__(self, variables: Mapping[str, sp.Expr], categories: Mapping[str, sp.Expr]) -> None:
        self._variables, self._categories = variables, categories

    def __call__(self, expr: sp.Basic, bound: Bound | None = None) -> sp.Expr:
        return normal(self._scalar(expr, bound or {}))

    def declares(self, name: str) -> bool:
        return name in self._variables

    def _scalar(self, expr: sp.Basic, bound: Bound) -> sp.Expr:
        if isinstance(expr, sp.Indexed):
            return self._entry(expr, expr.base.name, [self._scalar(index, bound) for index in expr.indices])
        if isinstance(expr, sp.Symbol | sp.Idx):
            return bound[str(expr)] if str(expr) in bound else self._whole(expr)
        if isinstance(expr, MatrixElement):
            row, column = (self._scalar(index, bound) + 1 for index in expr.args[1:])
            return self._element(expr.parent, row, column, bound)
        if isinstance(expr, sp.Sum | sp.Product):
            return self._repeated(expr, bound)
        if isinstance(expr, sp.Trace | sp.Determinant):
            return self._reduced(expr, bound)
        if isinstance(expr, sp.MatrixExpr | sp.MatrixBase):
            raise SymgenError(f"{expr} is a matrix where a number is needed. Wrap a 1x1 product in sp.Trace.")
        if isinstance(expr, _NOT_COMPILED):
            raise SymgenError(
                f"symgen cannot compile the function {type(expr).__name__}. Write the density without it."
            )
        if isinstance(expr, _UNEVALUATED):
            raise _no_closed_form(expr)
        args = [self._scalar(arg, bound) for arg in expr.args]
        if isinstance(expr, sp.KroneckerDelta):
            sides = sorted(args[:2], key=varies, reverse=True)
            return Delta(*sides) if any(isinstance(side, Index) for side in sides) else Holds(sp.Eq(*sides))
        if isinstance(expr, sp.Piecewise) and _is_point_indicator(*args):
            return Holds(args[0].cond)
        if expr.is_Pow and args[0] == 0:
            return Holds(sp.Eq(args[1], 0))
        if type(expr) in _RECIPROCALS:
            return 1 / _RECIPROCALS[type(expr)](*args)
        return expr.func(*args) if args else expr

    def _whole(self, symbol: sp.Symbol) -> sp.Expr:
        if not (variable := self._variables[str(symbol)]).is_Symbol:
            raise SymgenError(f"{symbol} is declared as an array and used as a number. Give it its indices.")
        return variable

    def _entry(self, written: sp.Basic, name: str, indices: list[sp.Expr]) -> sp.Expr:
        typical = self._variables[name]
        if not isinstance(typical, Entry) or len(typical.indices) != len(indices):
            raise SymgenError(f"{written} does not match the way that {name} is declared. Check its shape.")
        for index, axis in zip(indices, typical.indices, strict=True):
            size = index.size if isinstance(index, Index) else self._categories.get(str(symbol_of(index)))
            if size != axis.size and not (index.is_Integer and index > 0 and (index > axis.size) != sp.true):
                raise SymgenError(
                    f"In {written}, an index does not run from 1 to {axis.size}. An index must be a variable in "
                    f"sg.Categories({axis.size}), the index of a Sum or Product from 1 to {axis.size}, or a number."
                )
        return Entry(typical.symbol, *indices)

    def _repeated(self, expr: sp.Sum | sp.Product, bound: Bound) -> sp.Expr:
        *inner, (symbol, low, high) = expr.limits
        body = expr.func(expr.function, *inner) if inner else expr.function
        count = self._scalar(high - low + 1, bound)
        sizes = {index.size for v in self._variables.values() if isinstance(v, Entry) for index in v.indices}
        sizes |= {n for v in self._variables.values() if isinstance(v, Mat) for n in shape_of(v) if n.is_Symbol}
        is_axis = count in sizes | set(self._categories.values())
        is_long = _MOST_SPELT_OUT < count <= MAX_TERMS if count.is_Integer else count.is_finite and not varies(count)
        if is_long and not is_axis and any(base.subs(symbol, low) == 0 for base in _bases(body)):
            # A first term that holds 0^y has no derivative in the form that the others have.
            first = self._scalar(body, {**bound, str(symbol): low})
            rest = self._repeated(expr.func(body, (symbol, low + 1, high)), bound)
            return first + rest if isinstance(expr, sp.Sum) else first * rest
        if low.is_Integer and (is_axis or (is_long and not body.has(sp.Indexed, MatrixElement))):
            index = fresh_index(count)
            term = self._scalar(body, {**bound, str(symbol): index + low - 1})
            return over(term, index) if isinstance(expr, sp.Sum) else bind(Across, term, index)
        if not (count.is_Integer and low.is_Integer and count <= 50):
            raise _no_closed_form(expr)
        terms = [self._scalar(body, {**bound, str(symbol): low + k}) for k in range(count)]
        return (sp.Add if isinstance(expr, sp.Sum) else sp.Mul)(*terms)

    def _reduced(self, expr: sp.Trace | sp.Determinant, bound: Bound) -> sp.Expr:
        matrix = expr.args[0]
        if not isinstance(matrix, sp.MatrixExpr) or matrix.has(sp.MatrixBase):
            raise _unsupported(matrix)
        if any(isinstance(variable, Mat) for variable in self._variables.values()):
            return (trace if isinstance(expr, sp.Trace) else determinant)(normal(self._matrix(matrix, bound)))
        if matrix.rows == 1:
            return self._element(matrix, sp.S.One, sp.S.One, bound)
        index = fresh_index(self._scalar(matrix.rows, bound))
        if isinstance(expr, sp.Trace):
            return over(self._element(matrix, index, index, bound), index)
        return bind(Across, self._diagonal(matrix, index, bound), index)

    def _matrix(self, expr: sp.Basic, bound: Bound) -> sp.Expr:
        if not isinstance(expr, sp.MatrixExpr):
            return self._scalar(expr, bound)
        if isinstance(expr, sp.MatrixSymbol):
            return self._variables[expr.name]
        if isinstance(expr, sp.Identity):
            return Eye(self._scalar(expr.rows, bound))
        if isinstance(expr, sp.MatPow) and expr.exp.is_Integer and 0 < abs(expr.exp) <= 8:
            base = self._matrix(expr.base, bound)
            return product(*[inverse(base) if expr.exp < 0 else base] * abs(int(expr.exp)))
        if isinstance(expr, sp.Transpose | sp.Adjoint):
            return transpose(self._matrix(expr.arg, bound))
        if isinstance(expr, sp.MatAdd | sp.MatMul):
            parts = [self._matrix(arg, bound) for arg in expr.args]
            return sp.Add(*parts) if isinstance(expr, sp.MatAdd) else normal(sp.Mul(*parts))
        raise _unsupported(expr)

    def _element(self, matrix: sp.Basic, row: sp.Expr, column: sp.Expr, bound: Bound) -> sp.Expr:
        """An entry of a matrix expression, counting from 1."""
        if not isinstance(matrix, sp.MatrixExpr):
            return self._scalar(matrix, bound)
        if isinstance(matrix, sp.MatrixSymbol):
            indices = [index for index, size in zip((row, column), matrix.shape, strict=True) if size != 1]
            return self._entry(matrix, matrix.name, indices)
        if isinstance(matrix, sp.Transpose):
            return self._element(matrix.arg, column, row, bound)
        if isinstance(matrix, sp.MatAdd | sp.HadamardProduct):
            entries = [self._element(arg, row, column, bound) for arg in matrix.args]
            return (sp.Add if isinstance(matrix, sp.MatAdd) else sp.Mul)(*entries)
        if isinstance(matrix, sp.MatMul):
            scalar, (first, *rest) = matrix.as_coeff_matrices()
            if not rest:
                return self._scalar(scalar, bound) * self._element(first, row, column, bound)
            inner = sp.S.One if first.cols == 1 else fresh_index(self._scalar(first.cols, bound))
            term = self._element(first, row, inner, bound) * self._element(
                sp.MatMul(scalar, *rest), inner, column, bound
            )
            return term if first.cols == 1 else over(term, inner)
        return sp.S.One if isinstance(matrix, sp.OneMatrix) else Delta(row, column) * self._diagonal(matrix, row, bound)

    def _diagonal(self, matrix: sp.Basic, index: sp.Expr, bound: Bound) -> sp.Expr:
        """An entry of a diagonal matrix."""
        if not isinstance(matrix, sp.MatrixExpr):
            return self._scalar(matrix, bound)
        if isinstance(matrix, sp.Identity):
            return sp.S.One
        if isinstance(matrix, sp.DiagMatrix):
            vector = matrix.args[0]
            return self._element(vector if vector.cols == 1 else vector.T, index, sp.S.One, bound)
        if isinstance(matrix, sp.MatPow):
            return self._diagonal(matrix.base, index, bound) ** self._scalar(matrix.exp, bound)
        if isinstance(matrix, sp.MatAdd | sp.MatMul):
            entries = [self._diagonal(arg, index, bound) for arg in matrix.args]
            return (sp.Add if isinstance(matrix, sp.MatAdd) else sp.Mul)(*entries)
        raise SymgenError(
            f"The density takes single entries or diagonals of matrices, and also needs {matrix} as a whole. "
            "Use sp.Trace in place of [0, 0], and sp.DiagMatrix of a vector for a diagonal matrix."
        )


def _is_point_indicator(*cases: Any) -> bool:
    return len(cases) == 2 and cases[0].expr == 1 and isinstance(cases[0].cond, sp.Eq) and cases[1] == (0, True)


def _bases(expr: sp.Basic) -> list[sp.Expr]:
    return [power.base for power in expr.atoms(sp.Pow) if not power.exp.is_number]


def _no_closed_form(expr: sp.Basic) -> SymgenError:
    return SymgenError(
        f"The density holds {expr}, which has no closed form that symgen can differentiate and compile. "
        f"A Sum or Product must start at a number, and run over an array's axis, to a constant in known, or over at "
        f"most {MAX_TERMS} terms. Otherwise use SymPy's named functions, or .doit()."
    )


def _unsupported(matrix: sp.Basic) -> SymgenError:
    return SymgenError(
        f"symgen cannot work with the matrix {matrix}. Build matrices from MatrixSymbol and Identity with sums, "
        "products, transposes, inverses and whole powers."
    )
