"""The arguments of a draw, entry by entry, for the typical copy of its variable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from symgen.algebra.indexed import Delta, Entry, fresh_index, over
from symgen.algebra.nodes import Part
from symgen.algebra.spaces import Real, Space
from symgen.algebra.tails import with_phi
from symgen.algebra.tensors import InverseEntry, LogDet, at_indices
from symgen.model.draws import Reference, axes_of, used_in
from symgen.model.nodes import Node, Nodes, size_of
from symgen.model.translate import Bound, Translator
from symgen.runtime.errors import SymgenError, require


@dataclass(frozen=True)
class Definite:
    """A positive definite argument."""

    entry: Callable[..., sp.Expr]
    inverse: Callable[..., sp.Expr]
    log_det: sp.Expr
    positive: sp.Expr
    """What must be positive for it to be so."""

    def scaled(self, scale: sp.Expr, size: sp.Expr) -> "Definite":
        return Definite(
            lambda a, b: scale * self.entry(a, b),
            lambda a, b: self.inverse(a, b) / scale,
            size * sp.log(scale) + self.log_det,
            scale * self.positive,
        )

    @classmethod
    def of_symbol(cls, symbol: sp.Symbol, *copy: sp.Expr, entry: Callable[..., sp.Expr]) -> "Definite":
        return cls(
            lambda a, b: entry(*copy, a, b),
            lambda a, b: InverseEntry(symbol, *copy, a, b),
            LogDet(symbol, *copy),
            sp.S.One,
        )


class Argument(Translator):
    """Inside, a variable has only its own indices. `_placed` then puts those of its copy in front."""

    def __init__(
        self, nodes: Nodes, target: Node, key: str, value: sp.Basic, space: Space, axes: Sequence[Any], what: str = ""
    ):
        self._nodes, self._what = nodes, what or f"In the draw of {target.name}, {key}"
        for numbers in sorted(sp.Tuple(value).atoms(sp.MatrixBase), key=sp.default_sort_key):
            if not numbers.free_symbols and axes_of(numbers):
                shape = (*axes, 1)[:2] if numbers is value else numbers.shape
                own = replace(space, simplex=False) if numbers is value else Real
                self._require_inside(numbers, space if numbers is value else Real)
                wish = f"{key}_{target.name}" if numbers is value else "C"
                value = sp.Tuple(value).xreplace({numbers: nodes.constant(wish, numbers, shape, own)})[0]
        self._value, self._copies = value, {}
        variables, categories = {}, dict[str, sp.Expr]()
        for name in used_in(value):
            if (node := nodes.get(Reference.of(name).variable)) is not None:
                self._copies[name] = node, nodes.copy_of(Reference.of(name), target)
                variables[name] = Entry(sp.Symbol(name, real=True), *node.indices[node.plates :])
                categories |= {name: node.space.high} if node.space.categorical else {}
        sizes = {size.name: size for node in nodes.values() for size in node.sizes if size.is_Symbol}
        super().__init__(sizes | variables, categories)

    def at(self, *indices: sp.Expr) -> sp.Expr:
        """A number serves for every entry."""
        own = [fresh_index(size_of(length)) for length in axes_of(self._value)]
        return at_indices(self._placed(self._entrywise(self._value, own)), own, indices[: len(own)])

    def number(self, loose: Bound) -> sp.Expr:
        """For a value that is one number, with these indices free."""
        return self._placed(self._scalar(self._value, loose))

    def definite(self, size: sp.Expr) -> Definite:
        return self._definite(self._value, size)

    def _definite(self, value: sp.Basic, size: sp.Expr) -> Definite:
        if not isinstance(value, sp.MatrixExpr) or isinstance(value, sp.Identity):
            scale = sp.S.One if value.is_Matrix else self._placed(self._scalar(value, {}))
            return Definite(Delta, Delta, sp.S.Zero, sp.S.One).scaled(scale, size)
        if isinstance(value, sp.MatrixSymbol) and (node := self._copies[value.name][0]).space.definite:
            return Definite.of_symbol(node.symbol, *self._copies[value.name][1], entry=node.at)
        if isinstance(value, sp.Inverse):
            inner = self._definite(value.arg, size)
            return Definite(inner.inverse, inner.entry, -inner.log_det, inner.positive)
        if isinstance(value, sp.MatMul) and len((parts := value.as_coeff_matrices())[1]) == 1:
            return self._definite(parts[1][0], size).scaled(self._placed(self._scalar(parts[0], {})), size)
        if isinstance(value, sp.MatrixBase) and value.is_diagonal():
            scales = [self._placed(self._scalar(scale, {})) for scale in value.diagonal()]

            def power(way: int) -> Callable[..., sp.Expr]:
                return lambda a, b: Delta(a, b) * sum(Delta(a, sp.S(k)) * s**way for k, s in enumerate(scales, 1))

            return Definite(power(1), power(-1), sp.Add(*map(sp.log, scales)), sp.Mul(*scales))
        if isinstance(value, sp.DiagMatrix):
            index = fresh_index(size)
            scale = self._placed(self._diagonal(value, index, {}))
            return Definite(
                lambda a, b: Delta(a, b) * scale.xreplace({index: a}),
                lambda a, b: Delta(a, b) / scale.xreplace({index: a}),
                over(sp.log(scale), index),
                scale,
            )
        raise SymgenError(
            f"{self._what} is {value}, and must be a positive number times a positive definite variable, its inverse, "
            "or a diagonal matrix. Declare the matrix as sg.PositiveDefinite, or give each term of a sum a latent "
            "variable of its own."
        )

    def _require_inside(self, numbers: sp.MatrixBase, space: Space) -> None:
        require(
            not any(map(space.excludes, numbers))
            and (not space.definite or (numbers.is_symmetric() and numbers.is_positive_definite))
            and (not space.simplex or abs(sum(numbers) - 1) < 1e-9),
            f"{self._what} is {numbers.tolist()}, which is outside its space, {space}. Pass values inside it.",
        )

    def _entrywise(self, value: sp.Basic, indices: Sequence[sp.Expr]) -> sp.Expr:
        if isinstance(value, sp.MatrixExpr):
            own = iter(indices)
            row, column = (sp.S.One if length == 1 else next(own) for length in value.shape)
            return self._element(value, row, column, {})
        if isinstance(value, sp.IndexedBase):
            return self._entry(value, value.name, list(indices))
        if axes_of(value):
            return value.func(*(self._entrywise(part, indices) for part in value.args))
        return self._scalar(value, {})

    def _scalar(self, expr: sp.Basic, bound: Bound) -> sp.Expr:
        if isinstance(expr, sp.MatrixExpr) and not axes_of(expr):
            return self._element(expr, sp.S.One, sp.S.One, bound)
        return super()._scalar(expr, bound)

    def _element(self, matrix: sp.Basic, row: sp.Expr, column: sp.Expr, bound: Bound) -> sp.Expr:
        if isinstance(matrix, sp.MatrixBase):
            cells = matrix.todok().items()
            return sum(
                Delta(row, sp.S(r + 1)) * Delta(column, sp.S(c + 1)) * self._scalar(v, bound) for (r, c), v in cells
            )
        if isinstance(matrix, sp.ZeroMatrix):
            return sp.S.Zero
        if isinstance(matrix, ElementwiseApplyFunction):
            return matrix.function(self._element(matrix.expr, row, column, bound))
        if isinstance(matrix, sp.HadamardPower):
            return self._element(matrix.base, row, column, bound) ** self._element(matrix.exp, row, column, bound)
        if isinstance(matrix, sp.Inverse) and isinstance(matrix.arg, sp.MatrixSymbol):
            require(
                self._copies[matrix.arg.name][0].space.definite,
                f"{self._what} inverts {matrix.arg}. Declare that as sg.PositiveDefinite.",
            )
            return InverseEntry(self._variables[matrix.arg.name].symbol, row, column)
        if isinstance(matrix, sp.MatrixSymbol) and not axes_of(matrix):
            return self._variables[matrix.name]
        return super()._element(matrix, row, column, bound)

    def _placed(self, expr: sp.Expr) -> sp.Expr:
        def place(part: sp.Basic) -> sp.Basic:
            if isinstance(part, Part | sp.Symbol) and part.name in self._copies:
                node, copy = self._copies[part.name]
                indices = (*copy, *map(place, part.args[1:]))
                return InverseEntry(node.symbol, *indices) if isinstance(part, InverseEntry) else node.at(*indices)
            if part.is_Symbol:
                return size_of(part)
            return part.func(*map(place, part.args)) if part.args else part

        return with_phi(place(expr))
