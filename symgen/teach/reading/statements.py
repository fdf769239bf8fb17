"""A whole answer: statements, each a chain of equal sides with its conditions and definitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from symgen.teach.reading.clauses import (
    Clauses,
    Tokens,
    bracketed,
    clauses_of,
    is_comparison,
    is_link,
    joined,
    split,
)
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.reader import MAX_TOKENS, Definition, Side
from symgen.teach.reading.tokens import tokens_of
from symgen.teach.reading.tree import Unreadable


@dataclass(frozen=True, eq=False)
class Statement:
    sides: list[Side]
    """One that starts with = has an empty first side."""
    conditions: list[Side]
    """Each a relation in brackets, or a remark that cannot be read."""
    definitions: list[Definition]
    """Those after "where"."""
    comparison: tuple[str, Side] | None
    """The sign and the right side of a closing inequality."""
    is_proportional: bool

    @property
    def compared(self) -> list[Side]:
        return [self.comparison[1]] if self.comparison else []

    def under(self, lexicon: Lexicon) -> "Statement":
        return replace(self, sides=[side.under(lexicon) for side in self.sides])

    def substituted(self, definitions: Sequence[Definition], but_first: bool = False) -> "Statement":
        """A name that is given a new meaning stays as it is."""
        first, *rest = self.sides
        is_renamed = rest and (but_first or any(name.words == first.words for name, _ in definitions))
        return replace(
            self,
            sides=[
                first if is_renamed else first.substituted(definitions),
                *(s.substituted(definitions) for s in rest),
            ],
            conditions=[side.substituted(definitions) for side in self.conditions],
            definitions=[(name, meaning.substituted(definitions)) for name, meaning in self.definitions],
            comparison=self.comparison and (self.comparison[0], self.comparison[1].substituted(definitions)),
        )

    def holds(self, name: Side, but_first: bool = False) -> bool:
        """With `but_first`, it does not count that the name is given a meaning again."""
        is_renamed = but_first and bool(self.sides[1:]) and self.sides[0].words == name.words
        others = [*self.conditions, *self.compared, *(meaning for _, meaning in self.definitions)]
        return any(side.holds(name) for side in (*self.sides[is_renamed:], *others))


def statements(typed: str, lexicon: Lexicon) -> list[Statement]:
    """An arrow starts a new one, and so does a further "name = ..."."""
    tokens = tokens_of(typed, lexicon)
    if len(tokens) > MAX_TOKENS:
        raise Unreadable(f"it has more than {MAX_TOKENS} names, numbers and signs", tokens[-1].at)
    if not (found := [clauses for clauses in clauses_of(tokens, lexicon) if clauses.main or clauses.conditions]):
        raise Unreadable("it is empty", 0)

    def side(part: Tokens) -> Side:
        end = next((token.at for token in tokens if part and token.at > part[-1].at), len(typed))
        return Side(tuple(part), lexicon, end, typed)

    return [_statement(clauses, side, lexicon) for clauses in found]


def resolved(definitions: Sequence[Definition]) -> list[Definition]:
    """Each in terms of none of the others, in whatever order they came."""
    found = list(definitions)
    for k in range(len(found)):
        found = [
            (name, meaning if j == k else meaning.substituted([found[k]])) for j, (name, meaning) in enumerate(found)
        ]
    return found


def _statement(clauses: Clauses, side: Callable[[Tokens], Side], lexicon: Lexicon) -> Statement:
    main, conditions = clauses.main, list(clauses.conditions)
    if lexicon.kind == "interval":
        main = _as_interval(main)
    links = [token._replace(text="=") if token.text == "≥" and lexicon.kind == "bound" else token for token in main]
    *sides, last = split(links, is_link)
    comparison, signs = None, [token for token in last if token.depth == 0 and is_comparison(token)]
    if signs and all(parts := split(last, is_comparison)):
        last, comparison = parts[0], (signs[0].text, side(parts[1]))
        conditions += [main[len(main) - len(joined(parts[1:], "REL", "")) :]] if signs[1:] else []
    chains = [split(tokens, is_link) for tokens in clauses.definitions]
    conditions += [joined(chain[1:], "REL", "=") for chain in chains if chain[2:] and all(chain)]
    definitions = resolved([(side(chain[0]), side(chain[1] or chain[0])) for chain in chains])
    is_proportional = any(token.text == "∝" for token in main)
    found = Statement(
        [*map(side, (*sides, last))], [side(bracketed(c)) for c in conditions], [], comparison, is_proportional
    )
    # A name of the question's that the statement does not use is not defined, but said to have a value.
    claims = [(name, meaning) for name, meaning in definitions if name.readable() and not found.holds(name)]
    claimed = [side(bracketed(joined([[*name.tokens], [*meaning.tokens]], "REL", "="))) for name, meaning in claims]
    found = found.substituted(definitions)
    own = [(name, meaning) for name, meaning in definitions if not name.readable()]
    return replace(found, conditions=found.conditions + claimed, definitions=own)


def _as_interval(tokens: Tokens) -> Tokens:
    """a < mu < b, as mu = [a, b]."""
    *names, last = split(tokens, is_link)
    if len(ends := split(last, lambda token: token.text == "to")) == 2 and all(ends):
        return joined([*filter(None, names), bracketed(joined(ends, "_COMMA", ","), "[]")], "REL", "=")
    for signs, order in (("<≤", 1), (">≥", -1)):
        parts = split(last, lambda token, signs=signs: token.type == "REL" and token.text in signs)  # type: ignore[misc]
        if len(parts) == 3 and all(parts):
            interval = bracketed(joined(parts[::2][::order], "_COMMA", ","), "[]")
            return joined([*filter(None, names), parts[1], interval], "REL", "=")
    return tokens
