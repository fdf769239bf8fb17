"""Sums over the rows as products of data matrices: X^T X for the sum of x_i x_i^T."""

import sympy as sp

from symgen.algebra.matrices import Inv, Mat, Tp, is_column, shape_of, word
from symgen.algebra.nodes import MatrixAvg, Observed, varies
from symgen.record.pieces import matrix_product
from symgen.record.steps import Line, Prose, line, listing, say
from symgen.record.writer import Hats, Writer


class NotStackable(Exception):
    pass


class Stacker:
    """Writes expressions in stacked form, and gathers the definitions that a reader needs for them."""

    def __init__(self, write: Writer, hats: Hats = ()) -> None:
        self._write, self._hats = write, hats
        self._words: dict[sp.Expr, Prose] = {}
        self.definitions: dict[sp.Expr, Line] = {}

    @property
    def words(self) -> Prose:
        return listing(list(self._words.values()))

    def mean(self, expr: sp.Expr) -> sp.Expr:
        if not expr.has(MatrixAvg):
            return self._write.mean(expr, self._hats)
        if expr.is_Add:
            return sp.MatAdd(*map(self.mean, expr.args))
        if expr.is_Mul:
            return matrix_product(*map(self.mean, expr.args))
        if isinstance(expr, MatrixAvg):
            return matrix_product(1 / self._write.n, *self._sum(expr.body))
        if isinstance(expr, Inv) and isinstance(expr.args[0], MatrixAvg):
            return matrix_product(self._write.n, sp.Inverse(matrix_product(*self._sum(expr.args[0].body))))
        raise NotStackable

    def total(self, expr: sp.Expr) -> sp.Expr:
        terms = [matrix_product(self._write.n, self.mean(term)) for term in sp.Add.make_args(expr)]
        return sp.MatAdd(*terms) if terms[1:] else terms[0]

    def _sum(self, body: sp.Expr) -> list[sp.Expr]:
        weight, factors = word(body)
        vectors = [factor.args[0] if isinstance(factor, Tp) else factor for factor in factors]
        if len(vectors) > 2 or not all(isinstance(v, Mat) and varies(v) and is_column(v) for v in vectors):
            raise NotStackable
        first = sp.Transpose(self._rows(vectors[0]))
        if len(vectors) == 2:
            return [first, *([] if weight == 1 else [self._weights(weight, diagonal=True)]), self._rows(vectors[1])]
        if weight == 1:
            raise NotStackable
        return [first, self._weights(weight, diagonal=False)]

    def _rows(self, vector: Mat) -> sp.Expr:
        write = self._write
        name = write.names.kept(("stacked", vector), vector.name.capitalize(), "X", "Z")
        matrix = sp.MatrixSymbol(name, write.n, write.plain(shape_of(vector)[0]))
        write.stacked[vector.name] = name
        self._words[matrix] = say("{} has the rows {}", matrix, sp.Transpose(write.row(vector)))
        return matrix

    def _weights(self, weight: sp.Expr, diagonal: bool) -> sp.Expr:
        write = self._write
        if isinstance(weight, Observed) and not diagonal:
            column = sp.MatrixSymbol(weight.name, write.n, 1)
            self._words[column] = say("{} has the entries {}", column, write.row(weight))
            return column
        name = write.names.kept(("stacked", weight, diagonal), *(("D", "V") if diagonal else ("r", "u")))
        matrix = sp.MatrixSymbol(name, write.n, write.n if diagonal else 1)
        entry = sp.IndexedBase(name)[*[write.i] * (1 + diagonal)]
        self._words[matrix] = say(
            "{} is diagonal" if diagonal else "{} has the entries {}", matrix, *([entry] if not diagonal else [])
        )
        self.definitions[matrix] = line(entry, "=", write.row(weight, self._hats))
        return matrix
