"""From the tokens of one expression to its tree."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from importlib.resources import files
from itertools import pairwise
from typing import Any

import lark

from symgen.teach.reading.dots import without_dots
from symgen.teach.reading.lexicon import FUNCTIONS, REDUCERS
from symgen.teach.reading.reach import Reach, ReadFactor, called
from symgen.teach.reading.scripts import Script, scripted
from symgen.teach.reading.tree import Node, Token, Unreadable, made, named, number

_FENCES = {"|": "bars", "‖": "norm", "⌊": "floor", "⌈": "ceil", "⟨": "dot"}


class _Tokens(lark.lexer.Lexer):
    def __init__(self, configuration: Any) -> None:
        pass

    def lex(self, tokens: Sequence[Token]) -> Iterator[lark.Token]:  # type: ignore[override]
        return (lark.Token(token.type, token.text, token.at) for token in tokens)


@cache
def _parser() -> lark.Lark:
    grammar = (files("symgen.teach.reading") / "grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", lexer=_Tokens, maybe_placeholders=False)


def parse(tokens: Sequence[Token], end: int) -> lark.Tree[lark.Token]:
    """`end` is where the expression stops in the typed text."""
    try:
        return _parser().parse(tokens)
    except lark.UnexpectedToken as error:
        if error.token.type != "$END":
            raise Unreadable(f"'{error.token}' was not expected", error.token.start_pos or 0) from None
        is_open = bool(tokens) and (tokens[-1].depth > 0)
        raise Unreadable("a bracket is not closed" if is_open else "it ends too soon", end) from None


def built(parsed: lark.Tree[lark.Token], tokens: Sequence[Token], reach: Reach) -> Node:
    before_space = {token.at for token, after in pairwise(tokens) if token.type == "FUNC" and after.spaced}
    return _Builder(reach, {token.at for token in tokens if token.spaced}, before_space).build(parsed)


def _at(token: lark.Token) -> int:
    return token.start_pos or 0


class _Builder:
    """A method for each rule of the grammar."""

    def __init__(self, reach: Reach, spaced: set[int], before_space: set[int]) -> None:
        self._reach, self._spaced, self._before_space = reach, spaced, before_space

    def build(self, parsed: Any) -> Any:
        if isinstance(parsed, lark.Token):
            return parsed
        return getattr(self, parsed.data)(*map(self.build, parsed.children))

    def sum(self, *terms: Node) -> Node:
        return self._reach.sum(without_dots(terms, "sum"))

    def term(self, *parts: Any) -> Node:
        *signs, node = parts
        for sign in signs:
            node = node if sign == "+" else Node("neg" if sign == "-" else "pm", (node,), at=_at(sign))
        return node

    first = term

    def product(self, *parts: Any) -> Node:
        factors, joint, is_negative = [], "", False
        for part in parts:
            if isinstance(part, ReadFactor):
                factors.append(part._replace(joint=joint, is_negative=is_negative))
                joint, is_negative = "", False
            elif part.type == "OP":
                joint = str(part)
            else:
                is_negative = part == "-"
        return self._reach.product(factors)

    def dots(self, token: lark.Token) -> ReadFactor:
        return ReadFactor(Node("dots", at=_at(token)))

    def function(self, token: lark.Token, *scripts: Script) -> ReadFactor:
        node = Node("function", text=str(token), at=_at(token))
        return ReadFactor(node, scripts, node.at in self._spaced, is_apart=node.at in self._before_space)

    def operand(self, atom: Node, *scripts: Script) -> ReadFactor:
        return ReadFactor(atom, scripts, atom.at in self._spaced)

    def script(self, sign: lark.Token, *rest: Any) -> Script:
        return Script(str(sign), self.term(*rest))

    def applied(self, function: lark.Token, brackets: Node) -> Node:
        return called(str(function), brackets, _at(function))

    def after(self, token: lark.Token) -> Script:
        return Script(str(token), named("", _at(token)))

    def method(self, token: lark.Token, items: Sequence[Node] = ()) -> Script:
        name = (FUNCTIONS | REDUCERS).get(token, str(token))
        return Script(".", Node("call", tuple(items), name, _at(token)))

    def number(self, token: lark.Token) -> Node:
        return number(str(token), _at(token))

    def name(self, token: lark.Token) -> Node:
        return named(str(token), _at(token))

    def accent(self, token: lark.Token, atom: Node) -> Node:
        node = scripted(atom, [Script(str(token), atom)], self._reach.lexicon)
        return Node(node.kind, node.args, node.text, _at(token))

    def pair(self, token: lark.Token, first: Node, second: Node) -> Node:
        is_fraction = token in ("frac", "over")
        node = made("div", first, second) if is_fraction else made("call", first, second, text="binom")
        return Node("group", (node,), "{", min(_at(token), first.at))

    def between(self, first: Node, token: lark.Token, second: Node) -> Node:
        return self.pair(token, first, second)

    def fence(self, token: lark.Token, items: list[Node]) -> Node:
        return Node("call", tuple(items), _FENCES[token], _at(token))

    def environment(self, token: lark.Token, rows: list[list[Node]]) -> Node:
        if token.endswith("cases") or any(item.kind == "case" for row in rows for item in row):
            return _cases(rows)
        matrix = made("list", *(made("list", *row, text="[") for row in rows), text="[")
        return made("call", matrix, text="det") if token == "vmatrix" else matrix

    def round(self, rows: list[list[Node]], bracket: str = "(") -> Node:
        if any(item.kind == "case" for row in rows for item in row):
            return _cases(rows)
        items = [made("list", *row, text="[") for row in rows] if rows[1:] else rows[0]
        node = made("list" if items[1:] else "group", *items, text=bracket)
        return Node(node.kind, node.args, bracket, node.at - 1)

    def square(self, rows: list[list[Node]]) -> Node:
        return self.round(rows, "[")

    def curly(self, rows: list[list[Node]]) -> Node:
        return self.round(rows, "{")

    def rows(self, *rows: list[Node]) -> list[list[Node]]:
        return list(rows)

    def items(self, *items: Node) -> list[Node]:
        return without_dots(items, "items")

    def option(self, token: lark.Token, value: Node) -> Node:
        truths = {"T": number(1), "F": number(0)}
        return Node("option", (truths.get(value.text, value),), str(token), _at(token))

    def such_that(self, letter: Node, condition: Node) -> Node:
        return made("over", condition, Node("range", (), letter.text, letter.at), text="items")

    def generator(self, body: Node, *loops: list[Node]) -> Node:
        return made("over", body, *(part for loop in loops for part in loop), text="items")

    def loop(self, targets: list[Node], source: Node, *condition: Node) -> list[Node]:
        if source.text == "range" and len(source.args) < 3:
            # Counting from 0 in code runs over the same rows as counting from 1 on paper.
            *start, stop = source.args
            ends = (start[0], made("add", stop, made("neg", number(1)))) if start[:1] not in ([], [number(0)]) else None
            return [Node("range", ends or (number(1), stop), targets[0].text, source.at), *condition]
        sources = source.args if source.text == "zip" else (source,)
        if len(sources) != len(targets):
            raise Unreadable("the loop has not one name for each array", source.at)
        if all(target.kind == "sub" for target in targets):
            if any(
                target.args[0].text.lower() != array.text.lower()
                for target, array in zip(targets, sources, strict=True)
            ):
                raise Unreadable("the loop's name is that of other data", source.at)
            return [Node("range", (), targets[0].args[1].text, source.at), *condition]
        return [*(made("each", array, text=t.text) for t, array in zip(targets, sources, strict=True)), *condition]

    def targets(self, *operands: ReadFactor) -> list[Node]:
        return [self._reach.product([operand]) for operand in operands]

    def case(self, *parts: Node) -> Node:
        return made("case", *parts)

    def otherwise(self, *value: Node) -> Node:
        return made("case", *value, number(1))

    def ternary(self, value: Node, condition: Node, other: Node) -> Node:
        if other.text == "items":  # The loop of "a if c else b for ..." is around all of it.
            return other.having(self.ternary(value, condition, other.args[0]), *other.args[1:])
        return made("cases", value, condition, *(other.args if other.kind == "case" else (other, number(1))))

    def branch(self, condition: Node, value: Node, other: Node) -> Node:
        return self.ternary(value, condition, other)

    def member(self, item: Node, members: Node) -> Node:
        """Of a set, or of an interval, whose ends are taken to belong to it."""
        if members.kind != "list" or members.text != "{" and len(members.args) != 2:
            raise Unreadable("this is not an interval or a list", members.at)
        if members.text == "{":
            return reduce(self.either, (made("relation", item, each, text="=") for each in members.args))
        low, high = members.args
        return self.both(made("relation", low, item, text="≤"), made("relation", item, high, text="≤"))

    def both(self, left: Node, right: Node) -> Node:
        return made("relation", left, right, text="and")

    def either(self, left: Node, right: Node) -> Node:
        return made("relation", left, right, text="or")

    def relation(self, *parts: Any) -> Node:
        links = [made("relation", parts[k - 1], parts[k + 1], text=str(parts[k])) for k in range(1, len(parts), 2)]
        return reduce(self.both, links)


def _cases(rows: list[list[Node]]) -> Node:
    parts = [part for row in rows for item in row for part in (item.args if item.kind == "case" else (item,))]
    if len(parts) % 2 or parts[1] == number(1):
        raise Unreadable("each case needs a value and a condition", parts[-1].at)
    return made("cases", *parts)
