"""A whole answer: a chain of equal sides, perhaps after a name and before a remark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

from symgen.teach.reading.binding import bind
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.parser import built, parse
from symgen.teach.reading.reach import Reach, Style
from symgen.teach.reading.spelling import is_numpy
from symgen.teach.reading.tokens import Token, tokens_of
from symgen.teach.reading.tree import Node, Unreadable

MAX_TOKENS = 600
MAX_HEIGHT = 80
USUAL = Style()
_WITHOUT_BRACKETS = {"e", "√", "log", "exp", "sqrt", "sin", "cos", "tan", "det", "tr"}
_REMARKS = ("_FOR", "_IF", "_WHEN", "_WHERE", "_WITH", "_COMMA", "_ROW")


@dataclass(frozen=True)
class Formula:
    tree: Node
    letters: tuple[str, ...]
    """The indices that are left free."""
    by_entry: bool = False
    """Whether * and ** work entry by entry, as in NumPy."""
    within: Node | None = None
    """The equation that it is a side of, which may be what says how far an index runs."""


@dataclass(frozen=True)
class Side:
    """It is parsed only when asked, as a leading name need not be a formula."""

    tokens: tuple[Token, ...]
    lexicon: Lexicon
    end: int
    by_entry: bool

    @property
    def words(self) -> str:
        return " ".join(self.lexicon.names.get(token.text, token.text) for token in self.tokens)

    def formula(self, style: Style = USUAL) -> Formula:
        if style not in self._formulas:
            try:
                tree = built(self._parsed, self.tokens, Reach(self.lexicon, style))
                if _height(tree) > MAX_HEIGHT:
                    raise RecursionError
                self._formulas[style] = Formula(*bind(tree, self.lexicon), self.by_entry)
            except RecursionError:
                raise Unreadable("it is nested too deeply", self.tokens[0].at) from None
        return self._formulas[style]

    def formulas(self) -> list[Formula]:
        """The different ways to read it, the usual one first."""
        texts = {token.text for token in self.tokens}
        slashes = (True, False)[: 1 + ("/" in texts)]
        arguments = (False, True)[: 1 + bool(texts & _WITHOUT_BRACKETS)]
        products = (False, True)[: 1 + bool(texts & {"∏", "prod"})]
        return list(dict.fromkeys(self.formula(Style(*style)) for style in product(slashes, arguments, products)))

    @cached_property
    def _parsed(self) -> Any:
        return parse(self.tokens, self.end)

    @cached_property
    def _formulas(self) -> dict[Style, Formula]:
        return {}

    def without_arguments(self) -> "Side":
        """The name theta_hat(x_1, ..., x_n), as theta_hat."""
        outer = [k for k, token in enumerate(self.tokens) if token.depth == 0]
        if len(outer) < 3 or [self.tokens[k].text for k in outer[-2:]] != ["(", ")"]:
            return self
        name, (first, *rest) = self.tokens[: outer[-2]], self.tokens[outer[-2] + 1 :]
        is_data = self.lexicon.names.get(first.text) in self.lexicon.observed
        is_formula = any(token.type in ("SIGN", "OP", "POW", "FUNC") for token in (name[-1], *rest))
        return replace(self, tokens=name) if is_data and not is_formula else self

    def inside(self, function: str) -> "Side":
        first, last = self.tokens[0]._replace(depth=0), self.tokens[-1]._replace(depth=0)
        opening = first._replace(type="FUNC", text=function), first._replace(type="_LP", text="(")
        inner = (token._replace(depth=token.depth + 1) for token in self.tokens)
        return replace(self, tokens=(*opening, *inner, last._replace(type="_RP", text=")")))

    def readable(self) -> Formula | None:
        try:
            return self.formula()
        except Unreadable:
            return None


Definition = tuple[Side, Side]
"""A student's own name for something, and what it stands for."""


def statements(typed: str, lexicon: Lexicon, defined: Sequence[Definition] = ()) -> list[list[Side]]:
    """The sides of each statement. An arrow starts a new one, and one that starts with = has an empty first side."""
    tokens = tokens_of(typed, lexicon)
    parts = [_without_remarks(_unboxed(part)) for part in _split(tokens, lambda token: token.type == "THEN")]
    for name, meaning in defined:
        parts = [_substituted(part, name.tokens, meaning.tokens) for part in parts]
    parts = [_as_interval(part) for part in parts if part]
    if not parts:
        raise Unreadable("it is empty", 0)
    if sum(map(len, parts)) > MAX_TOKENS:
        raise Unreadable(f"it has more than {MAX_TOKENS} names, numbers and signs", tokens[-1].at)
    by_entry = is_numpy(typed)

    def end_of(side: list[Token]) -> int:
        return next((token.at for token in tokens if side and token.at > side[-1].at), len(typed))

    def is_link(token: Token) -> bool:
        return _is_equals(token) or lexicon.kind == "bound" and token.text == "≥"

    return [[Side(tuple(side), lexicon, end_of(side), by_entry) for side in _split(part, is_link)] for part in parts]


def _height(tree: Node) -> int:
    return 1 + max(map(_height, tree.args), default=0)


def _is_equals(token: Token) -> bool:
    return token.type == "REL" and token.text in "=∝" or token.type in ("_IN", "_COLON")


def _unboxed(tokens: list[Token]) -> list[Token]:
    """Without the braces that a command such as \\boxed leaves around a whole statement."""
    inside = tokens[1:-1]
    if inside and (tokens[0].text, tokens[-1].text) == ("{", "}") and all(token.depth for token in inside):
        unboxed = [token._replace(depth=token.depth - 1) for token in inside]
        return unboxed if _split(unboxed, _is_equals)[1:] else tokens
    return tokens


def _as_interval(tokens: list[Token]) -> list[Token]:
    """a < mu < b, as [a, b]. A closing < 0 is only a remark."""
    if [token.text for token in tokens[-2:]] in (["<", "0"], [">", "0"], ["≤", "0"], ["≥", "0"]):
        return tokens[:-2] or tokens
    parts = _split(tokens, lambda token: token.text in ("<", "≤"))
    if len(parts) != 3 or not all(parts):
        return tokens
    low, _, high = ([token._replace(depth=token.depth + 1) for token in part] for part in parts)
    comma = parts[1][0]._replace(type="_COMMA", text=",", depth=1)
    return [tokens[0]._replace(type="_LB", text="["), *low, comma, *high, tokens[-1]._replace(type="_RB", text="]")]


def _split(tokens: Sequence[Token], is_cut: Callable[[Token], bool]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.depth == 0 and is_cut(token):
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _without_remarks(tokens: list[Token]) -> list[Token]:
    """Drop "for j = 1, ..., K", and put in what "where S = ..." defines."""
    cut = next((k for k, token in enumerate(tokens) if token.depth == 0 and token.type in _REMARKS), None)
    if not cut:
        return tokens
    main, remark = tokens[:cut], tokens[cut:]
    if remark[0].type in ("_COMMA", "_ROW") and not _is_remark(remark[1:]):
        return tokens
    for clause in _split(remark, lambda token: token.type in (*_REMARKS, "_AND")):
        name, *meanings = _split(clause, _is_equals)
        if name and meanings and meanings[0] and any(token.type in ("_WHERE", "_WITH") for token in remark):
            main = _substituted(main, name, meanings[0])
    return main


def _is_remark(tokens: list[Token]) -> bool:
    """After a comma: a condition or a range, and not a second answer."""
    is_range = any(token.type == "DOTS" for token in tokens) and [token.text for token in tokens[1:2]] == ["="]
    is_condition = any(token.type == "REL" and token.depth == 0 and not _is_equals(token) for token in tokens)
    return is_range or is_condition or any(token.type in _REMARKS[:5] for token in tokens[:1])


def _substituted(tokens: list[Token], name: Sequence[Token], meaning: Sequence[Token]) -> list[Token]:
    spelled, result, k = [token.text for token in name], list[Token](), 0
    while k < len(tokens) and len(result) <= MAX_TOKENS:
        if [token.text for token in tokens[k : k + len(name)]] == spelled and (k == 0 or tokens[k - 1].type != "SUB"):
            inner = [token._replace(depth=token.depth + tokens[k].depth + 1) for token in meaning]
            result += [tokens[k]._replace(type="_LP", text="("), *inner, tokens[k]._replace(type="_RP", text=")")]
            k += len(name)
        else:
            result.append(tokens[k])
            k += 1
    return result
