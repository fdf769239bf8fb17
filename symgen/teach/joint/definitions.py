"""A student's own names, which may be used with other indices than they were defined with."""

from collections.abc import Iterator, Sequence

from symgen.teach.reading.plates import after_subscript
from symgen.teach.reading.reader import Definition, Side
from symgen.teach.reading.statements import Statement, resolved
from symgen.teach.reading.tree import Token


def _letters(tokens: Sequence[Token]) -> list[str] | None:
    """Of a name and its subscript, if that is only letters."""
    inside = [token for token in tokens[1:] if token.type not in ("SUB", "_LC", "_RC", "_LP", "_RP", "_COMMA")]
    is_plain = all(token.type == "NAME" for token in inside) and sum(token.type == "SUB" for token in tokens) < 2
    return [token.text for token in inside] if is_plain else None


def as_used(definition: Definition, sides: Sequence[Side]) -> Iterator[Definition]:
    """rho_il from rho_ik, and the vector alpha_p from its entries alpha_pj."""
    name, meaning = definition
    if not name.tokens or after_subscript(name.tokens, 1) != len(name.tokens) or not (own := _letters(name.tokens)):
        return
    for tokens in (side.tokens for side in sides):
        for k in (k for k, token in enumerate(tokens) if token.text == name.tokens[0].text):
            use = name.having(tokens[k : after_subscript(tokens, k + 1)])
            letters = _letters(use.tokens)
            declared = name.lexicon.names.get(tokens[k].text)
            if letters is None or len(letters) > len(own) or len(set(letters)) < len(letters):
                continue
            if declared and (not letters or declared in name.lexicon.indexed):
                continue
            renamed = dict(zip(own, letters, strict=False))
            # Letters change places, so that none is captured by a sum.
            renamed |= zip((j for j in letters if j not in renamed), (j for j in own if j not in letters), strict=False)
            is_free = all(old == new or not name.lexicon.declares(old) for old, new in renamed.items())
            if use.words != name.words and is_free:
                yield use, meaning.having([t._replace(text=renamed.get(t.text, t.text)) for t in meaning.tokens])


def is_used(definition: Definition, statement: Statement) -> bool:
    return statement.holds(definition[0], True) or any(as_used(definition, statement.sides[1:] or statement.sides))


def expanded(statement: Statement, definitions: Sequence[Definition]) -> Statement:
    """With each name's meaning in its place, and then with those of the names in that."""
    definitions = resolved([*definitions, *statement.definitions])
    statement = statement.substituted(definitions)
    for _ in definitions:
        uses = [
            use for definition in definitions for use in as_used(definition, statement.sides[1:] or statement.sides)
        ]
        statement = statement.substituted(uses)
    return statement
