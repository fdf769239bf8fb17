"""One side of an equation, and the ways to read it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product, takewhile
from typing import Any

from symgen.sheets.alphabet import LETTERS
from symgen.teach.reading.binding import bind, quantified
from symgen.teach.reading.clauses import (
    Tokens,
    beside,
    bracketed,
)
from symgen.teach.reading.code import language_of
from symgen.teach.reading.lexicon import CONSTANTS, LETTER_FUNCTIONS, Lexicon
from symgen.teach.reading.parser import built, parse
from symgen.teach.reading.reach import Reach, Style
from symgen.teach.reading.rewriting import without_idioms
from symgen.teach.reading.tree import Node, Token, Unreadable

MAX_TOKENS = 600
MAX_HEIGHT = 80
MAX_CHOICES = 5
USUAL = Style()
_WITHOUT_BRACKETS = {"e", "√", "log", "exp", "sqrt", "sin", "cos", "tan", "det", "tr"}
_JOINTS = ("SIGN", "POW", "SUB", "FUNC", "_COMMA")
_ENDS, _STARTS = ("NAME", "NUMBER", "_RP", "_RB", "AFTER", "MARK"), ("NAME", "NUMBER", "FUNC", "_LP")


@dataclass(frozen=True)
class TypedFormula:
    tree: Node
    letters: tuple[str, ...]
    """The indices that are left free."""
    by_entry: bool = False
    """Whether * and ** work entry by entry, as in NumPy and R."""
    by_rows: bool = False
    """Whether the mean of a matrix is a row, as in MATLAB."""
    within: Node | None = None
    """The equation that it is a side of, which may be what says how far an index runs."""

    @cached_property
    def names(self) -> set[str]:
        return {node.text for node in self.tree.walk() if node.kind == "name"}

    @cached_property
    def has_cases(self) -> bool:
        kinds = {node.text if node.kind == "call" else node.kind for node in self.tree.walk()}
        return bool(kinds & {"cases", "min", "max"})


@dataclass(frozen=True)
class Side:
    """It is parsed only when asked, as a leading name need not be a formula."""

    tokens: tuple[Token, ...]
    lexicon: Lexicon
    end: int
    typed: str
    """The whole answer."""

    @property
    def words(self) -> str:
        return " ".join(self.lexicon.names.get(token.text, token.text) for token in self.tokens)

    @cached_property
    def language(self) -> str:
        return language_of(self.typed)

    def formula(self, style: Style = USUAL) -> TypedFormula:
        if style not in self._formulas:
            tokens = [*_respaced(self.tokens, self.lexicon)] if style.other_words else self.tokens
            style_used = style._replace(population=style.population or self.language == "python")
            try:
                tree = built(
                    parse(tokens, self.end) if style.other_words else self._parsed, tokens, Reach(self.lexicon, style)
                )
                if _height(tree) > MAX_HEIGHT:
                    raise RecursionError
                tree, letters = bind(without_idioms(tree, style_used), self.lexicon)
                if style.for_every_row:
                    tree, letters = quantified(tree, letters, self.lexicon)
                self._formulas[style] = TypedFormula(tree, letters, self.language in ("python", "r"), style.other_rows)
            except RecursionError:
                raise Unreadable("it is nested too deeply", self.tokens[0].at) from None
        return self._formulas[style]

    def formulas(self) -> list[TypedFormula]:
        """The different ways to read it, the usual one first."""
        texts, kinds = {token.text for token in self.tokens}, {token.type for token in self.tokens}
        is_open = {
            "other_words": tuple(_respaced(self.tokens, self.lexicon)) != self.tokens,
            "for_every_row": "REL" in kinds or "_IN" in kinds or bool(texts & {"heaviside", "unitstep"}),
            "narrow_slash": self._has_open_slash,
            "other_argument": any(
                token.text in _WITHOUT_BRACKETS and after.text != "(" for token, after in pairwise(self.tokens)
            ),
            "narrow_product": bool(texts & {"∏", "prod"}),
            "other_axis": bool(texts & {"max", "min"} or self.lexicon.has_matrices and texts & {"sum", "mean"}),
            "other_rows": self.lexicon.has_matrices and bool(texts & {"sum", "mean"}) and self.language != "python",
        }
        choices = [name for name in is_open if is_open[name]][:MAX_CHOICES]
        flags = product((False, True), repeat=len(choices))
        return self._read(Style(**dict(zip(choices, each, strict=True))) for each in flags) or [self.formula()]

    def doubtful(self) -> list[TypedFormula]:
        """Readings that go against convention, but that the student may have meant."""
        texts = {token.text for token in self.tokens}
        is_open = {
            "power_inside": "sum" in texts and any(a.text + b.text == ")^" for a, b in pairwise(self.tokens)),
            "spaced_slash": self._has_open_slash,
            "population": bool(texts & {"var", "std"}) and not self.language,
        }
        styles = (Style(**{name: True}) for name in is_open if is_open[name])
        return [formula for formula in self._read(styles) if formula != self.readable()]

    @cached_property
    def _has_open_slash(self) -> bool:
        """Whether two factors stand side by side after a slash, as in 1/2n."""
        for k, slash in enumerate(self.tokens):
            if slash.text == "/":
                level = (token for token in self.tokens[k + 1 :] if token.depth <= slash.depth)
                factors = takewhile(lambda token: token.type != "OP", level)
                if any(
                    a.type not in _JOINTS and b.type in (*_STARTS, "ACCENT", "_LC", "_LB") for a, b in pairwise(factors)
                ):
                    return True
        return False

    def all(self) -> list[TypedFormula]:
        return self.formulas() + self.doubtful()

    def _read(self, styles: Iterable[Style]) -> list[TypedFormula]:
        found = []
        for style in styles:
            with suppress(Unreadable):
                found.append(self.formula(style))
        return list(dict.fromkeys(found))

    @cached_property
    def _parsed(self) -> Any:
        return parse(self.tokens, self.end)

    @cached_property
    def _formulas(self) -> dict[Style, TypedFormula]:
        return {}

    def having(self, tokens: Sequence[Token]) -> "Side":
        return replace(self, tokens=tuple(tokens))

    def under(self, lexicon: Lexicon) -> "Side":
        return self if lexicon is self.lexicon else replace(self, lexicon=lexicon)

    @property
    def zero(self) -> "Side":
        return self.having([beside(self.tokens[-1], "NUMBER", "0")])

    def without_arguments(self) -> "Side":
        """The name theta_hat(x_1, ..., x_n), as theta_hat."""
        outer = [k for k, token in enumerate(self.tokens) if token.depth == 0]
        if len(outer) < 3 or [self.tokens[k].text for k in outer[-2:]] != ["(", ")"]:
            return self
        name, (first, *rest) = self.tokens[: outer[-2]], self.tokens[outer[-2] + 1 :]
        is_data = self.lexicon.names.get(first.text) in self.lexicon.observed
        is_formula = any(token.type in ("SIGN", "OP", "POW", "FUNC") for token in (name[-1], *rest))
        return self.having(name) if is_data and not is_formula else self

    def inside(self, function: str) -> "Side":
        return self.having([beside(self.tokens[0], "FUNC", function), *bracketed(self.tokens)])

    def readable(self) -> TypedFormula | None:
        try:
            return self.formula()
        except Unreadable:
            return None

    @property
    def is_name(self) -> bool:
        """Whether it has the form of a name, with any scripts and arguments, and no arithmetic."""
        outer = [token for token in self.tokens if token.depth == 0]
        before = ["", *(token.type for token in outer)]
        is_script = [kind in ("SUB", "POW") for kind in before]
        is_matrix = [token.text for token in outer] == ["∑", "_", "{", "}"]  # Sigma_{jk}
        signs = ("SIGN", "OP", "PAIR", "NUMBER", "FUNC")
        return is_matrix or all(token.type not in signs or is_script[k] for k, token in enumerate(outer))

    def holds(self, name: "Side") -> bool:
        return len(self.substituted([(name, name)]).tokens) > len(self.tokens) + 1

    def substituted(self, definitions: Sequence["Definition"]) -> "Side":
        tokens = list(self.tokens)
        spelled = [each for definition in definitions for each in _implied(*definition)]
        for name, meaning in sorted(spelled, key=lambda definition: -len(definition[0].words)):
            parted = [part for token in tokens for part in _parted(token, name.words, self.lexicon)]
            tokens = _substituted(parted, name.tokens, meaning.tokens)
        if len(tokens) > MAX_TOKENS:
            raise Unreadable(f"it has more than {MAX_TOKENS} names, numbers and signs", self.tokens[-1].at)
        return self.having(tokens) if definitions else self


Definition = tuple[Side, Side]
"""A student's own name for something, and what it stands for."""


def _height(tree: Node) -> int:
    return 1 + max(map(_height, tree.args), default=0)


def _respaced(tokens: Sequence[Token], lexicon: Lexicon) -> Iterator[Token]:
    """The other way to part the words: vn as v times n, gamma(a) as a function, and [a b] as a list."""
    brackets: list[str] = []
    for last, token, following in zip((None, *tokens), tokens, (*tokens[1:], None), strict=False):
        brackets[token.depth :] = [token.text]
        starts = token.type in _STARTS or token.type == "SIGN" and following and not following.spaced
        if brackets[-2:-1] == ["["] and token.spaced and starts and last and last.type in _ENDS:
            yield token._replace(type="_COMMA", text=",")
        if (
            token.type == "NAME"
            and token.text in LETTER_FUNCTIONS
            and token.text[1:]
            and following
            and following.text == "("
        ):
            yield token._replace(type="FUNC", text=LETTER_FUNCTIONS[token.text])
        elif token.type == "NAME" and token.text[1:] and all(map(lexicon.declares, token.text)):
            yield from (
                token._replace(text=letter, spaced=token.spaced and not k) for k, letter in enumerate(token.text)
            )
        elif not (token.is_implied and following and following.type != "NUMBER"):
            yield token


def _implied(name: Side, meaning: Side) -> Iterator[Definition]:
    """With s^2 comes s, and with y_i comes ybar."""
    yield name, meaning
    texts = [token.text for token in name.tokens]
    if not meaning.tokens or not texts or name.lexicon.declares(texts[0]):
        return
    head = name.tokens[0]
    if texts[1:] in (["^", "2"], ["^", "{", "2", "}"]):
        yield name.having([head]), meaning.inside("sqrt")
    if texts[1:] in ([], ["_", "i"]):
        bar = head._replace(text="bar")
        for tokens in ([head._replace(text=f"{head.text}bar")], [head, bar], [bar, head]):
            yield name.having(tokens), meaning.inside("mean")


def _parted(token: Token, name: str, lexicon: Lexicon) -> list[Token]:
    """The unknown word pq, once q has a meaning."""
    parts = [part for part in token.text.partition(name) if part] if name and token.type == "NAME" else []
    is_known = lexicon.declares(token.text) or token.text in LETTERS or token.text in CONSTANTS
    if is_known or not parts[1:] or not all(part == name or len(part) == 1 or lexicon.declares(part) for part in parts):
        return [token]
    return [token._replace(text=part, spaced=token.spaced and not k) for k, part in enumerate(parts)]


def _substituted(tokens: Tokens, name: Sequence[Token], meaning: Sequence[Token]) -> Tokens:
    spelled, result, k = [token.text for token in name], Tokens(), 0
    while k < len(tokens) and len(result) <= MAX_TOKENS:
        before, after = tokens[max(k - 1, 0) : k], tokens[k + len(name) : k + len(name) + 1]
        is_whole = not any(t.type in ("SUB", "ACCENT") for t in before) and not any(
            t.type in ("SUB", "MARK") for t in after
        )
        if spelled and meaning and [token.text for token in tokens[k : k + len(name)]] == spelled and is_whole:
            inner = (token if token.depth else token._replace(at=tokens[k].at) for token in bracketed(meaning))
            result += [token._replace(depth=token.depth + tokens[k].depth) for token in inner]
            k += len(name)
        else:
            result.append(tokens[k])
            k += 1
    return result
