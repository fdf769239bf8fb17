"""An answer's tokens, parted into statements with their cases, conditions and definitions. No token is left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.tree import Token, Unreadable

Tokens = list[Token]
_CONDITIONAL, _DEFINING = ("_FOR", "_IF", "_WHEN"), ("_WHERE", "_WITH")
_LEADS = (*_CONDITIONAL, *_DEFINING, "_COMMA", "_ROW", "_AND", "_OTHERWISE", "_THEN")


@dataclass
class CaseClause:
    value: Tokens
    conditions: list[Tokens] = field(default_factory=list)
    is_default: bool = False


@dataclass
class Clauses:
    """Of one statement."""

    cases: list[CaseClause]
    definitions: list[Tokens] = field(default_factory=list)

    @property
    def conditions(self) -> list[Tokens]:
        """Those of a statement with one case."""
        return [] if self.cases[1:] else self.cases[0].conditions

    @property
    def main(self) -> Tokens:
        """With several cases, the last side becomes cases(value, condition, ...)."""
        first = self.cases[0].value
        if not self.cases[1:]:
            return first
        items = []
        for case in self.cases:
            value = split(case.value, is_link)[-1]
            if not value or not (case.conditions or case.is_default):
                raise Unreadable("each case needs a value and a condition", (case.value or first or [_NOWHERE])[0].at)
            conditions = joined([*map(bracketed, case.conditions)], "_AND", "and")
            items += [value, conditions or [beside(value[-1], "NUMBER", "1")]]
        name = first[: len(first) - len(items[0])]
        return [*name, beside(items[0][0], "FUNC", "cases"), *bracketed(joined(items, "_COMMA", ","))]


_NOWHERE = Token("", "", 0, False, 0)


def beside(token: Token, kind: str, text: str) -> Token:
    """A token that was not typed."""
    return Token(kind, text, token.at, False, 0)


def bracketed(tokens: Sequence[Token], brackets: str = "()") -> Tokens:
    opening, closing = ("_LP", "_RP") if brackets == "()" else ("_LB", "_RB")
    inner = (token._replace(depth=token.depth + 1) for token in tokens)
    return [beside(tokens[0], opening, brackets[0]), *inner, beside(tokens[-1], closing, brackets[1])]


def joined(parts: Sequence[Tokens], kind: str, text: str) -> Tokens:
    return [token for part in parts for token in (beside(part[0], kind, text), *part)][1:]


def split(tokens: Sequence[Token], is_cut: Callable[[Token], bool]) -> list[Tokens]:
    parts: list[Tokens] = [[]]
    for token in tokens:
        if token.depth == 0 and is_cut(token):
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def is_link(token: Token) -> bool:
    return token.type == "REL" and token.text in "=∝" or token.type in ("_IN", "_COLON")


def is_comparison(token: Token) -> bool:
    return token.type == "REL" and not is_link(token)


def clauses_of(tokens: Sequence[Token], lexicon: Lexicon) -> list[Clauses]:
    parts = split(_unboxed(tokens), lambda token: token.type == "THEN")
    if len(parts) == 2 and len(parts[0]) == 1 and parts[1] and not _is_relation(parts[1]):  # Mathematica's p -> xbar
        parts = [joined(parts, "REL", "=")]
    return [statement for part in parts if part for statement in _statements(_unboxed(part), lexicon)]


def _has(tokens: Tokens, test: Callable[[Token], bool]) -> bool:
    return any(token.depth == 0 and test(token) for token in tokens)


def _is_relation(tokens: Tokens) -> bool:
    return _has(tokens, lambda token: token.type in ("REL", "_IN"))


def _name_in(tokens: Tokens) -> list[str]:
    """What stands before its first equals sign."""
    name, *rest = split(tokens, lambda token: token.text in ("=", ":"))
    return [token.text for token in name] if rest and not _is_relation(name) else []


def _unboxed(tokens: Sequence[Token]) -> Tokens:
    """Without the brackets that \\boxed, or a solver's output, leaves around a whole statement."""
    inside = tokens[1:-1]
    if inside and tokens[0].text + tokens[-1].text in ("{}", "[]", "()") and all(token.depth for token in inside):
        unboxed = _unboxed([token._replace(depth=token.depth - 1) for token in inside])
        if _has(unboxed, lambda token: token.text in ("=", "∝", "⇒")) and not _has(unboxed, lambda t: t.type == "_IF"):
            return unboxed
    return list(tokens)


def _pieces(tokens: Tokens) -> Iterator[tuple[str, Tokens]]:
    """Each with the type of the word or the sign that leads it. A list, as in j = 1, ..., K, stays in one piece."""
    leads = ["", *(token.type for token in tokens if token.depth == 0 and token.type in _LEADS)]
    pieces = list(zip(leads, split(tokens, lambda token: token.type in _LEADS), strict=True))
    while pieces:
        lead, piece = pieces.pop(0)
        while lead and piece and pieces and pieces[0][0] == "_COMMA" and _goes_on(piece, pieces):
            piece = joined([piece, pieces.pop(0)[1]], "_COMMA", ",")
        yield lead, piece


def _goes_on(piece: Tokens, later: Sequence[tuple[str, Tokens]]) -> bool:
    item = later[0][1]
    if (
        not item
        or _is_relation(item)
        or later[1:]
        and later[1][0] in ("_IF", "_OTHERWISE", "_WHEN")
        and not _is_listed(piece)
    ):
        return False
    is_count = item[0].type == piece[-1].type == "NUMBER" and len(item) == 1 and bool(_name_in(piece))
    is_next = is_count and float(item[0].text) == float(piece[-1].text) + 1
    return is_next or "DOTS" in (item[0].type, piece[-1].type) and bool(_name_in(piece))


def _is_listed(piece: Tokens) -> bool:
    return piece[-1].type == "DOTS"


def _statements(tokens: Tokens, lexicon: Lexicon) -> list[Clauses]:
    found, mode, subjects = [Clauses([CaseClause([])])], "", list[Tokens]()
    pieces = list(_pieces(tokens))
    for place, (lead, piece) in enumerate(pieces):
        statement, case = found[-1], found[-1].cases[-1]
        following, after = next(
            ((kind, text) for kind, text in pieces[place + 1 :] if text or kind == "_OTHERWISE"), ("", [])
        )
        following = "_IF" if (lead, following) == ("_ROW", "_COMMA") and _has(after, is_comparison) else following
        mode = lead if lead in (*_CONDITIONAL, *_DEFINING) else mode
        is_open = not case.value
        if lead == "_OTHERWISE":
            if case.conditions and not is_open:
                statement.cases.append(case := CaseClause([]))
            case.value, case.is_default, mode = case.value or piece, True, ""
            if piece and case.value is not piece:
                raise Unreadable("each case needs a value and a condition", piece[0].at)
        elif not piece:
            continue
        elif is_open and lead not in _CONDITIONAL and (lead != "_AND" or not case.conditions):
            case.value, mode = piece, ""
        elif lead in ("_IF", "_WHEN") and case.conditions and _is_inverted(case):
            statement.cases.append(CaseClause([], [piece]))
        elif (bounds := _range(piece, lexicon)) is not None and (mode or piece[-2:-1] and _has_list(piece)):
            case.conditions += bounds
        elif lead in _CONDITIONAL and _is_relation(piece):
            case.conditions.append(piece)
        elif mode and _is_letters(piece, lexicon) and not (case.conditions and following in ("_IF", "_OTHERWISE")):
            subjects.append(piece)
        elif lead not in _CONDITIONAL and case.conditions and _is_case(piece, statement, following):
            statement.cases.append(CaseClause(piece))
            mode = ""
        elif _name_in(piece) and mode in _DEFINING:
            statement.definitions.append(piece)
        elif _name_in(piece) and not (mode and lead == "_AND") and not _is_relation(split(piece, is_link)[0]):
            found.append(Clauses([CaseClause(piece)]))
            mode = ""
        elif lead == "_ROW" and _name_in(case.value) and not case.conditions and not _is_relation(piece):
            found.append(Clauses([CaseClause(piece)]))
        elif _is_relation(piece) or mode or lead == "_COMMA" and _is_word(piece[0], lexicon):
            # Of "a, b > 0", each name has the bound.
            bound = piece[len(split(piece, lambda token: token.type in ("REL", "_IN"))[0]) :]
            case.conditions += [piece, *([*name, *bound] for name in subjects if bound and name[0].type != "DOTS")]
            subjects = []
        elif _is_letters(piece, lexicon) and any(_is_relation(text) for _, text in pieces[place + 1 :]):
            subjects.append(piece)
        elif lexicon.items and lead in ("_COMMA", "_ROW", "_AND"):
            found.append(Clauses([CaseClause(piece)]))
        else:
            raise Unreadable("a second formula was not expected", piece[0].at)
    if stray := [name for name in subjects if "_FOR" not in dict(pieces) or name[1:]]:
        found[-1].cases[-1].conditions += stray
    return found


def _is_word(token: Token, lexicon: Lexicon) -> bool:
    return token.type == "NAME" and token.text[1:].isalpha() and not lexicon.declares(token.text)


def _is_inverted(case: CaseClause) -> bool:
    """Whether its condition came first, as in "if c then a"."""
    return bool(case.value) and case.conditions[0][0].at < case.value[0].at


def _is_case(piece: Tokens, statement: Clauses, following: str) -> bool:
    """Whether it is a further value of the same thing."""
    is_value = not _is_relation(piece) or [] != _name_in(piece) == _name_in(statement.cases[0].value)
    return is_value and following in (*_CONDITIONAL, "_OTHERWISE")


def _is_letters(piece: Tokens, lexicon: Lexicon) -> bool:
    """Whether it is one name, perhaps with an index, or dots."""
    kinds = [token.type for token in piece]
    is_name = kinds[0] == "NAME" and (lexicon.declares(piece[0].text) or len(piece[0].text) == 1)
    return kinds == ["DOTS"] or is_name and (len(piece) == 1 or len(piece) == 3 and kinds[1] == "SUB")


def _has_list(piece: Tokens) -> bool:
    return any(token.type in ("DOTS", "_COMMA", "_COLON") for token in piece) or len(split(piece, is_comparison)) == 3


def _range(piece: Tokens, lexicon: Lexicon) -> list[Tokens] | None:
    """The conditions that j = 1, ..., K or x = 0, 1, 2, ... sets. An index that takes all its values has none."""
    if len(parts := split(piece, lambda token: token.text == "≤")) == 3:
        name, ends = parts[1], parts[::2]
    elif len(parts := split(piece, lambda token: token.text == "=" or token.type == "_IN")) == 2:
        name, items = parts
        if items and items[0].type == "_LC" and items[-1].type == "_RC":
            items = [token._replace(depth=token.depth - 1) for token in items[1:-1]]
        ends = split(items, lambda token: token.type in ("_COMMA", "DOTS", "_COLON"))
        if any(token.type == "SUB" for token in ends[0]):  # S = x_1 + ... + x_n is a definition.
            return None
    else:
        return None
    if not (name and ends[1:] and ends[0]) or not all(token.type != "REL" for token in name):
        return None
    low, high = ("".join(token.text for token in end) for end in (ends[0], ends[-1]))
    if len(name) == 1 and len(name[0].text) == 1 and not lexicon.declares(name[0].text):
        # A recursion starts at the second row.
        is_whole = low in ("0", "1", "2")[: 2 + (lexicon.kind == "forward")] and len(ends[-1]) == 1
        return [] if is_whole or low == "0" and high.endswith("-1") else [piece]
    if len(parts) == 3 or not low.isdigit():
        return None
    return [joined([end for end in (ends[0], name, ends[-1]) if end], "REL", "≤")]
