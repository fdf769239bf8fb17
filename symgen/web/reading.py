"""A student's answer, laid out as the marker read it, in the sheet's notation."""

from collections.abc import Collection, Sequence

from symgen.sheets import tree
from symgen.sheets.functions import BESSEL, LETTERS, call
from symgen.sheets.linear import linear
from symgen.sheets.names import DisplayNames
from symgen.sheets.tree import APPLY, TIMES, Fence, Glyph, Infix, Node, Scripts, joined, row
from symgen.teach.reading.dots import LETTER
from symgen.teach.reading.tree import Node as Read
from symgen.teach.reading.tree import bare

_FENCES = {"abs": "||", "bars": "||", "det": "||", "norm": "‖‖", "floor": "⌊⌋", "ceil": "⌈⌉"}
_SIGNS = {"sum": "∑", "prod": "∏", "min": "min", "max": "max"}
_TRANSPOSE, _INVERSE = Glyph("⊤"), row(tree.NEGATIVE, tree.ONE)


class ReadingSetter:
    """Nothing is reordered or simplified, and every bracket that the meaning needs is shown."""

    def __init__(self, names: DisplayNames, arrays: Collection[str], log: str) -> None:
        self._names, self._arrays, self._log = names, arrays, log

    def layout(self, node: Read) -> Node:
        node = bare(node)
        args = node.args
        match node.kind:
            case "number":
                return Glyph(node.text, "number")
            case "add":
                return row(self._term(args[0]), *map(self._added, args[1:]))
            case "neg" | "pm":
                return row(Infix("−" if node.kind == "neg" else "±", "prefix"), tree.grouped(self.layout(args[0])))
            case "mul":
                return self._product(node)
            case "div":
                return tree.Fraction(*map(self.layout, args))
            case "pow":
                return tree.raised(self.layout(args[0]), linear(self.layout(args[1])))
            case "transpose":
                return tree.raised(self.layout(args[0]), _TRANSPOSE)
            case "hat" | "bar":
                return _marked(self.layout(args[0]), "hat" if node.kind == "hat" else "bar")
            case "sub":
                return self._subscripted(bare(args[0]), args[1:])
            case "relation":
                sides = (
                    self.layout(side) if node.text != "and" or bare(side).text != "or" else Fence(self.layout(side))
                    for side in args
                )
                return joined(sides, Infix(node.text, "relation"))
            case "list":
                return self._list(args)
            case "cases":
                return self._cases(args)
            case "call":
                return self._call(node.text, [*map(self.layout, args)])
            case "over":
                return self._over(node)
            case "option":
                return row(Glyph(node.text, "name"), tree.EQUALS, self.layout(args[0]))
            case "each":
                return row(self._name(node.text), Infix("∈", "relation"), self.layout(args[0]))
            case "range":
                ends = (
                    row(tree.EQUALS, joined([self.layout(args[0]), tree.DOTS, self.layout(args[-1])]))
                    if args
                    else row()
                )
                return row(self._name(node.text), ends)
            case "remarked":
                return row(self.layout(args[0]), Glyph(f", {node.text} ", "words"), joined(map(self.layout, args[1:])))
        return self._name(node.text)

    def _name(self, name: str) -> Node:
        if name in ("oo", "·", ":"):
            return Glyph("∞" if name == "oo" else name)
        return self._names.shown("i" if name == LETTER else name, name in self._arrays).node()

    def _term(self, node: Read) -> Node:
        return Fence(self.layout(node)) if bare(node).kind == "relation" else self.layout(node)

    def _added(self, node: Read) -> Node:
        if node.kind in ("neg", "pm"):
            return row(Infix("−" if node.kind == "neg" else "±", "sign"), tree.grouped(self.layout(node.args[0])))
        return row(tree.PLUS, tree.grouped(self.layout(node)))

    def _product(self, node: Read) -> Node:
        left, right = (tree.grouped(self.layout(factor)) for factor in node.args)
        left = Fence(left) if tree.is_open(left) else left  # A sum would take in the next factor.
        first = tree.items_of(right)[0]
        first = first.base if isinstance(first, Scripts) else first
        # Side by side, 2 3 would be 23, and 2 1/3 a mixed number.
        needs_dot = isinstance(first, tree.Fraction) or (isinstance(first, Glyph) and first.style == "number")
        sign = Infix(node.text, "times") if node.text in ("⊗", "⊙") else Infix("·", "times") if needs_dot else TIMES
        return row(left, sign, right)

    def _subscripted(self, base: Read, indices: Sequence[Read]) -> Node:
        parts = [linear(self.layout(index)) for index in indices]
        if base.kind == "call" and base.text == "sort":
            base, parts = base.args[0], [Fence(parts[0])]
        head = self.layout(base)
        below = row(*parts) if all(isinstance(p, Glyph) and p.style == "letter" for p in parts) else joined(parts)
        if isinstance(head, Scripts) and base.kind in ("name", "hat", "bar"):
            return Scripts(head.base, joined([head.sub, below]) if head.sub else below, head.sup)
        return Scripts(head if isinstance(head, Glyph | tree.Accent | Fence) else Fence(head), below)

    def _list(self, items: Sequence[Read]) -> Node:
        rows = [bare(item).args for item in items if bare(item).kind == "list"]
        if len(rows) == len(items) and len({*map(len, rows)}) == 1 and rows[0]:
            return tree.Grid("matrix", tuple(tuple(map(self.layout, cells)) for cells in rows))
        return Fence(joined(map(self.layout, items)), "[", "]")

    def _cases(self, parts: Sequence[Read]) -> Node:
        def condition(when: Sequence[Read]) -> Node:
            is_always = not when or (when[0].kind, when[0].text) == ("number", "1")
            return Glyph("otherwise", "words") if is_always else row(Glyph("if ", "words"), self.layout(when[0]))

        places = range(0, len(parts), 2)
        return tree.Grid("cases", tuple((self.layout(parts[k]), condition(parts[k + 1 : k + 2])) for k in places))

    def _call(self, name: str, arguments: list[Node]) -> Node:
        match name, arguments:
            case _, [argument] if name in _FENCES:
                return Fence(argument, *_FENCES[name])
            case "sqrt", [argument]:
                return tree.Radical(argument)
            case "inv", [argument]:
                return tree.raised(argument, _INVERSE)
            case "transpose", [argument]:
                return tree.raised(argument, _TRANSPOSE)
            case "factorial", [argument]:
                return row(tree.as_base(argument), Glyph("!"))
            case "binom", [top, bottom]:
                return tree.Grid("binomial", ((top,), (bottom,)))
            case "indicator", [argument]:
                return row(Glyph("1", "bold"), Fence(argument, "[", "]"))
            case ("E", [first, *given]) | ("dot", [first, *given]) if name == "E" or not given:
                return row(Glyph("𝔼"), Fence(row(first, tree.BAR, joined(given)) if given else first, "[", "]"))
            case _, [order, argument] if name in BESSEL:
                return call(Scripts(Glyph(BESSEL[name], "letter"), linear(order)), argument)
        if letter := LETTERS.get("digamma" if name == "psi" else name):
            return call(Glyph(letter, "letter"), *arguments)
        word = self._log if name == "log" else name[1:].capitalize() if name.startswith("~") else name
        return call(Glyph(word, "operator"), *arguments)

    def _over(self, node: Read) -> Node:
        body, *clauses = node.args
        if node.text not in _SIGNS or bare(body).kind == "list" or any(part.kind == "option" for part in clauses):
            given = [part for part in clauses if part.kind != "range" or part.args]
            return call(Glyph(node.text, "operator"), *map(self.layout, [body, *given]))
        below, above = joined(linear(self.layout(part)) for part in clauses) if clauses else None, None
        if len(clauses) == 1 and clauses[0].kind == "range" and len(clauses[0].args) == 2:
            first, above = (linear(self.layout(end)) for end in clauses[0].args)
            below = row(self._name(clauses[0].text), tree.EQUALS, first)
        return row(tree.BigOperator(_SIGNS[node.text], below, above), APPLY, tree.grouped(self.layout(body)))


def _marked(node: Node, mark: tree.Mark) -> Node:
    """On the letter, and not on its subscript."""
    if isinstance(node, Scripts) and isinstance(node.base, Glyph) and (mark == "hat" or node.sup is None):
        return Scripts(tree.Accent(node.base, mark), node.sub, node.sup)
    return tree.Accent(node, mark)
