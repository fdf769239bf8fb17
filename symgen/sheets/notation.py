"""From SymPy to the layout tree. Every decision on notation is made on this path, once."""

from collections.abc import Sequence

import sympy as sp

from symgen.record import written
from symgen.record.sheet import Vocabulary
from symgen.record.steps import Line, Prose
from symgen.sheets import tree
from symgen.sheets.arithmetic import total
from symgen.sheets.calculus import calculus
from symgen.sheets.conditions import conditions, relation, sets
from symgen.sheets.factors import untransposed
from symgen.sheets.functions import call, function
from symgen.sheets.linear import linear
from symgen.sheets.matrices import matrices
from symgen.sheets.names import DisplayNames
from symgen.sheets.options import Options
from symgen.sheets.probability import probability
from symgen.sheets.tree import Fence, Glyph, Node, Runs, joined, row

CONSTANTS = {sp.pi: "π", sp.E: "e", sp.EulerGamma: "γ", sp.I: "i", sp.GoldenRatio: "φ"}


class Notation:
    def __init__(self, vocabulary: Vocabulary, options: Options) -> None:
        self.options = options
        self.names = DisplayNames(vocabulary, options)
        self._numbers: dict[sp.Basic, sp.Expr] = {}

    def layout(self, expr: sp.Basic) -> Node:
        expr = self._numbers.get(expr, expr) if self._numbers else expr
        if (column := untransposed(expr)) is not None:
            return tree.raised(self.layout(column), Glyph("⊤"))
        if isinstance(expr, sp.Add | sp.Mul | sp.Pow | sp.exp | sp.Number):
            return total(self, expr)
        return (
            self._named(expr)
            or probability(self, expr)
            or calculus(self, expr)
            or matrices(self, expr)
            or conditions(self, expr)
            or sets(self, expr)
            or function(self, expr)
        )

    def chain(self, line: Line) -> list[Node]:
        """The first term (an empty row if the line continues another), then each relation with its term."""
        first, *rest = (row() if term is None else self.layout(term) for term in line.terms)
        return [first, *(row(relation(name), term) for name, term in zip(line.relations, rest, strict=True))]

    def inline(self, part: sp.Basic | Line) -> Node:
        return row(*self.chain(part)) if isinstance(part, Line) else self.layout(part)

    def prose(self, prose: Prose) -> Runs:
        return tuple(part if isinstance(part, str) else _running(self.inline(part)) for part in prose)

    def subscripted(self, base: sp.Basic, indices: Sequence[sp.Basic], bold: bool = False) -> Node:
        return self._with_subscripts(base, [linear(self.layout(index)) for index in indices], bold)

    def _with_subscripts(self, base: sp.Basic, subscripts: list[Node], bold: bool) -> Node:
        if isinstance(base, sp.Symbol | sp.IndexedBase | sp.MatrixSymbol):
            return self.names.shown(base.name, bold).node(subscripts)
        return tree.Scripts(Fence(self.layout(base)), joined(subscripts))

    def _named(self, expr: sp.Basic) -> Node | None:
        match expr:
            case sp.Symbol() | sp.IndexedBase() | sp.Idx() | sp.core.symbol.Str():
                return self.names.shown(expr.name).node()
            case sp.Indexed():
                return self.subscripted(expr.base, expr.indices)
            case written.Ordered():
                return self._with_subscripts(expr.args[0], [Fence(linear(self.layout(expr.args[1])))], False)
            case written.Call():
                groups = [joined(map(self.layout, group)) for group in expr.args[1:] if len(group)]
                head = self.layout(expr.args[0])
                is_word = isinstance(head, Glyph) and head.style == "words" and head.text.isalpha()
                head = Glyph(head.text, "operator") if is_word and groups else head  # type: ignore[union-attr]
                return call(head, joined(groups, tree.SEMICOLON)) if groups else head
            case written.Differential():
                return call(Glyph("d", "operator"), self.layout(expr.args[0]))
            case written.Divergence():
                return call(Glyph("KL", "operator"), joined(map(self.layout, expr.args), Glyph("‖")))
            case written.Iterate():
                return tree.raised(self.layout(expr.args[0]), Fence(linear(self.layout(expr.args[1]))))
            case written.PlusMinus():
                centre, margin = map(self.layout, expr.args)
                return row(centre, tree.Infix("±", "sign"), tree.grouped(margin))
            case written.Bracketed():
                inside = self.layout(expr.args[0])
                return tree.grouped(inside) if tree.is_loose(inside) else Fence(inside)
            case written.Ratio():
                return tree.Fraction(*map(self.layout, expr.args))
            case written.Factors():
                return joined((tree.grouped(self.layout(part)) for part in expr.args), tree.Infix("·", "times"))
            case written.Substituted():
                self._numbers = dict(map(tuple, expr.args[1]))
                node, self._numbers = self.layout(expr.args[0]), {}
                return node
            case written.Evaluated():
                body, _, low, high = map(self.layout, expr.args)
                return tree.Scripts(Fence(body, "[", "]"), low, high)
            case written.Keyword():
                return joined(map(self.layout, expr.args), tree.EQUALS)
            case written.Words():
                return tree.DOTS if expr.args[0].name == tree.DOTS.text else Glyph(expr.args[0].name, "words")
            case sp.UnevaluatedExpr() | written.AsMatrix():
                return self.layout(expr.args[0])
            case sp.Atom() if expr in CONSTANTS:
                return Glyph(CONSTANTS[expr], "letter")
        return None


def _running(node: Node) -> Node:
    """A stacked fraction is tiny in running text, so it takes a slash unless that would need brackets."""
    flat = linear(node)
    fences = [sum(isinstance(part, Fence) for part in tree.walk(form)) for form in (node, flat)]
    return flat if fences[0] == fences[1] else node
