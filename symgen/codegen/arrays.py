"""Indexed and matrix expressions as NumPy source.

An array's axes are the rows, if it differs by row, and then its indices. A vector has one axis, not two.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Binder, Entry, Holds, Index, Over, Switch, free_indices
from symgen.algebra.matrices import Det, Eye, Inv, Mat, Tp, Tr, is_column, is_row, product, shape_of, transpose, word
from symgen.algebra.nodes import Observed, holds, symbol_of, varies
from symgen.codegen.moments import MatrixMeanSquare
from symgen.codegen.printer import Names, Printer
from symgen.codegen.softmax import LogOver, exponent_and_weight

ROW = sp.Dummy("row")


def _bracketed(source: str) -> str:
    return source if source.isidentifier() else f"({source})"


class ArrayPrinter(Printer):
    """`axes` are those of the result. `fixed` gives the indices that are Python loop variables."""

    def __init__(self, names: Names, axes: Sequence[sp.Expr] = (), fixed: Mapping[sp.Expr, str] | None = None) -> None:
        super().__init__(names)
        self._axes, self._fixed = list(axes), fixed or {}

    def value(self, expr: sp.Expr) -> str:
        if expr.is_commutative:
            return str(self.doprint(expr))
        if is_column(expr):
            return self._vector(expr)
        return self._vector(transpose(expr)) if is_row(expr) else self._matrix(expr)

    def summed(self, expr: sp.Expr) -> str:
        """A row's term as the runtime sums it, with no matrix made for each row."""
        scalar, factors = word(expr)
        if not factors or (scalar == 1 and len(factors) == 1):
            return self.value(expr)
        vectors = [product(*factors)] if is_column(expr) else self._halves(factors)
        if not vectors:
            return self.value(expr)
        tests = [factor.args[0] for factor in sp.Mul.make_args(scalar) if isinstance(factor, Holds) and varies(factor)]

        def source(vector: sp.Expr) -> str:
            """In a row that an indicator leaves out, a function in the vector may have no value."""
            if not (tests and any(map(varies, vector.atoms(sp.Function, sp.Pow)))):
                return self._vector(vector)
            return f"np.where(({self.doprint(sp.And(*tests))})[:, None], {self._vector(vector)}, 0.0)"

        return f"Outer({self.doprint(scalar)}, {', '.join(map(source, vectors))})"

    def _aligned(self, source: str, own: Sequence[sp.Expr]) -> str:
        """With axes of length one put in, so that it broadcasts against the result."""
        if not own:
            return source
        wanted = self._axes[min(map(self._axes.index, own)) :]
        if (order := [own.index(axis) for axis in wanted if axis in own]) != sorted(order):
            source = f"np.transpose({source}, {tuple(order)})"
        return (
            source
            if len(own) == len(wanted)
            else f"{source}[{', '.join(':' if axis in own else 'None' for axis in wanted)}]"
        )

    def _position(self, index: sp.Expr) -> str:
        """Counting from 0."""
        if index in self._fixed or index.is_Integer:
            return self._fixed.get(index) or str(index - 1)
        if isinstance(index, Index):
            length = self._print(index.size)
            # Unlike a size, a known constant comes as a float, perhaps with a bound on its error.
            length = f"int(value_part({length}))" if holds(index.size, self.names.known) else length
            return self._aligned(f"np.arange({length})", [index])
        return self._entries(index)

    def _entries(self, entry: sp.Expr) -> str:
        name, indices = self.names[symbol_of(entry)], list(getattr(entry, "indices", ()))
        rows = [ROW] if isinstance(symbol_of(entry), Observed) and ROW in self._axes else []
        free = [index for index in indices if isinstance(index, Index) and index not in self._fixed]
        is_row_of_table = bool(free) and indices[1:] == free == list(dict.fromkeys(free)) and not rows
        if is_row_of_table and isinstance(indices[0], Observed) and ROW in self._axes:
            return self._aligned(f"{name}[{self.names[indices[0]]}]", [ROW, *free])
        if any(map(varies, indices)) or len(set(free)) < len(free):
            picks = [self._aligned(f"np.arange(len({name}))", rows)] if rows else []
            return f"{name}[{', '.join([*picks, *map(self._position, indices)])}]"
        if len(free) < len(indices):
            picks = [":"] * len(rows) + [":" if index in free else self._position(index) for index in indices]
            name += f"[{', '.join(picks)}]"
        return self._aligned(name, rows + free)

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, Entry | Observed):
            return f"({self._entries(expr)} + 1)" if self.names.is_label(expr) else self._entries(expr)
        if isinstance(expr, Index):
            return f"({self._position(expr)} + 1)"
        if isinstance(expr, Binder):
            held = [*([ROW] if varies(expr) else []), *free_indices(expr)]
            own = [axis for axis in self._axes if axis in held]
            return self._aligned(self._contraction(expr, own) or self._reduction(expr, own), own)
        if isinstance(expr, sp.Add) and (joined := _one_term_for_each_case(expr)) != expr:
            return self._print(joined)
        if isinstance(expr, Switch) or (isinstance(expr, sp.Mul) and any(isinstance(f, Switch) for f in expr.args)):
            switches, rest = sp.sift(sp.Mul.make_args(expr), lambda factor: isinstance(factor, Switch), binary=True)
            tests = [
                self._print(s.args[0]) if isinstance(s, Holds) else " == ".join(map(self._position, s.args))
                for s in switches
            ]
            test = tests[0] if len(tests) == 1 else " & ".join(f"({test})" for test in tests)
            return f"np.where({test}, {self._print(sp.Mul(*rest)) if rest else '1.0'}, 0.0)"
        if isinstance(expr, Tr | Det) or (isinstance(expr, sp.log) and isinstance(expr.args[0], Det)):
            return self._aligned(self._reduced(expr), [ROW] if varies(expr) and ROW in self._axes else [])
        return super()._print(expr, **options)

    def _along(self, expr: sp.Expr, *axes: sp.Expr) -> str:
        return str(ArrayPrinter(self.names, axes, self._fixed).doprint(expr))

    def _reduction(self, expr: Binder, axes: Sequence[sp.Expr]) -> str:
        if isinstance(expr, LogOver):
            parts = (self._along(part, *axes, expr.index) for part in exponent_and_weight(expr.body) if part != 1)
            return f"log_sum_exp({', '.join(parts)})"
        terms = self._along(expr.body, *axes, expr.index)
        if isinstance(expr, Over):
            return f"{'row_sums' if ROW in axes else 'np.sum'}({terms}, axis=-1)"
        return f"np.prod({terms}, axis=-1)"

    def _contraction(self, expr: Binder, axes: Sequence[sp.Expr]) -> str | None:
        """A row's vector times an array, as a matrix product."""
        factors, index = sp.Mul.make_args(expr.body), expr.index
        if not (isinstance(expr, Over) and ROW in axes and all(isinstance(factor, Entry) for factor in factors)):
            return None
        vector, array = (sp.Mul(*own) for own in sp.sift(factors, lambda factor: varies(factor.symbol), binary=True))
        if free_indices(vector) != (index,) or not array.has(index) or len(axes) > 2 - varies(array):
            return None
        left = self._along(vector, ROW, index)
        if len(axes) == 2:
            right = self._along(array, axes[1], index)
            return f"({_bracketed(left)} @ {_bracketed(right)}.mT)"
        return f"dot({left}, {self._along(array, ROW, index)})"

    def outer(self, expr: sp.Expr) -> str | None:
        """A row's term that is a vector of covariates times the rest, as the runtime sums it."""
        rows, *indices = self._axes
        factors = sp.Mul.make_args(expr)
        if rows != ROW or not 0 < len(indices) <= 2 or any(isinstance(factor, Switch) for factor in factors):
            return None
        for index in reversed(indices):
            vector, rest = sp.sift(factors, lambda factor, index=index: factor.has(index), binary=True)
            others, scale = [other for other in indices if other != index], sp.Mul(*rest)
            if len(vector) != 1 or not isinstance(vector[0], Entry) or vector[0].indices != (index,):
                continue
            if varies(vector[0]) and varies(scale) and list(free_indices(scale)) == others:
                parts = [self._along(scale, ROW, *others), self._along(vector[0], ROW, index)]
                return f"Outer({', '.join(['1', *parts[:: 1 if index == indices[1] else -1]] if others else parts)})"
        return None

    def _print_MeanSquare_source(self, expr: sp.Expr) -> str:
        factored, constant, *coefficients = expr.args
        zero = (
            f"np.zeros({self._print(shape_of(expr)[0])})"
            if isinstance(expr, MatrixMeanSquare) and constant == 0
            else None
        )
        return (
            f"mean_square({self._print(factored)}, "
            f"{', '.join([zero or self.value(constant), *map(self.value, coefficients)])})"
        )

    def _reduced(self, expr: sp.Expr) -> str:
        if not isinstance(expr, Tr):
            return (
                f"np.linalg.det({self._matrix(expr.args[0])})"
                if isinstance(expr, Det)
                else f"log_determinant({self._matrix(expr.args[0].args[0])})"
            )
        first, *rest = word(expr.args[0])[1]
        if is_row(first) and len(rest) == 2 and isinstance(rest[0], Inv) and transpose(first) == rest[1]:
            return f"quadratic_form({self._matrix(rest[0].args[0])}, {self._vector(rest[1])})"
        if is_row(first):
            return f"dot({self._vector(transpose(first))}, {self._vector(sp.Mul(*rest)) if rest else 'np.ones(1)'})"
        return f"np.trace({self._matrix(expr.args[0])}, axis1=-2, axis2=-1)"

    def _sum(self, terms: Collection[str]) -> str:
        ordered = sorted(terms, key=lambda term: term.startswith("-"))
        return " + ".join(ordered).replace("+ -", "- ")

    def _scaled(self, scalar: sp.Expr, source: str, rank: int) -> str:
        if abs(scalar) == 1 and scalar.is_number:
            return ("-" if scalar < 0 else "") + source
        shown = ArrayPrinter(self.names, [ROW]).doprint(scalar)
        if varies(scalar):
            return f"({shown})[:, {', '.join(['None'] * rank)}]*{source}"
        return f"{f'({shown})' if scalar.is_Add else shown}*{source}"

    def _vector(self, expr: sp.Expr, bracketed: bool = False) -> str:
        if expr.is_Add:
            total = self._sum([self._vector(term) for term in expr.args])
            return f"({total})" if bracketed else total
        scalar, (*matrices, last) = word(expr)
        if isinstance(last, Eye):
            source = "np.ones(1)"
        else:
            inner = last.args[0] if isinstance(last, Tp) else last
            source = (
                self.names[inner.symbol]
                if isinstance(inner, Mat)
                else self._vector(transpose(inner) if inner is not last else inner, True)
            )
        by_row, is_solved = varies(last), [isinstance(matrix, Inv) for matrix in matrices]
        if by_row and is_solved == [False, True] and not any(map(varies, matrices)):  # One solve serves every row.
            return self._scaled(scalar, f"({source} @ {self._matrix(transpose(sp.Mul(*matrices)), True)})", 1)
        for matrix in reversed(matrices):
            if isinstance(matrix, Inv):
                source = f"solve_vectors({self._matrix(matrix.args[0])}, {source})"
            elif varies(matrix):
                source = f"np.einsum('...ij,...j->...i', {self._matrix(matrix)}, {source})"
            else:
                source = (
                    f"({source} @ {self._matrix(transpose(matrix), True)})"
                    if by_row
                    else f"({self._matrix(matrix, True)} @ {source})"
                )
            by_row = by_row or varies(matrix)
        return self._scaled(scalar, source, 1)

    def _halves(self, factors: list[sp.Expr]) -> list[sp.Expr]:
        """The two vectors of an outer product, or nothing."""
        cut = next((k + 1 for k, factor in enumerate(factors[:-1]) if is_column(factor)), 0)
        return [sp.Mul(*factors[:cut]), transpose(sp.Mul(*factors[cut:]))] if cut else []

    def _matrix(self, expr: sp.Expr, bracketed: bool = False) -> str:
        if expr.is_Add:
            total = self._sum([self._matrix(term) for term in expr.args])
            return f"({total})" if bracketed else total
        scalar, factors = word(expr)
        if halves := self._halves(factors):
            left, right = (self._vector(half, True) for half in halves)
            source = f"({left})[..., :, None]*({right})[..., None, :]" if varies(expr) else f"np.outer({left}, {right})"
        elif len(factors) == 1:
            source = self._factor(factors[0])
        elif isinstance(factors[0], Inv):
            source = f"solve_matrix({self._matrix(factors[0].args[0])}, {self._matrix(sp.Mul(*factors[1:]))})"
        elif isinstance(factors[-1], Inv):
            source = f"{self._matrix(transpose(sp.Mul(*factors)), True)}.mT"
        else:
            source = f"({self._matrix(factors[0], True)} @ {self._matrix(sp.Mul(*factors[1:]), True)})"
        source = self._scaled(scalar, source, 2)
        return f"({source})" if bracketed and (scalar != 1 or (halves and varies(expr))) else source

    def _factor(self, factor: sp.Expr) -> str:
        if isinstance(factor, Mat):
            return self.names[factor.symbol]
        if isinstance(factor, Eye | Inv):
            eye = f"np.eye({self._print(shape_of(factor)[0])})"
            return eye if isinstance(factor, Eye) else f"solve_matrix({self._matrix(factor.args[0])}, {eye})"
        if isinstance(factor, MatrixMeanSquare):
            return self._print_MeanSquare_source(factor)
        return f"{self._matrix(factor.args[0], True)}.mT" if isinstance(factor, Tp) else self._matrix(factor, True)


def _one_term_for_each_case(total: sp.Add) -> sp.Expr:
    """Each choice between a term and zero takes a slow pass."""
    cases: dict[sp.Expr, list[sp.Expr]] = {}
    for term in total.args:
        switches, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Switch), binary=True)
        cases.setdefault(sp.Mul(*switches), []).append(sp.Mul(*rest))
    is_shorter = any(case != 1 and terms[1:] for case, terms in cases.items())
    return sp.Add(*(case * sp.Add(*terms) for case, terms in cases.items())) if is_shorter else total
