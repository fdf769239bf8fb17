"""Tokens of an answer about a model of several variables: moments, and variables' letters that serve as indices."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, dropwhile, takewhile

from symgen.teach.reading.clauses import bracketed, split
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.tree import Token, Unreadable

MOMENTS = ("E", "Var", "Cov", "E_data", "E_model")
_SPELLINGS = {"E": "E", "cal_E": "E", "var": "Var", "V": "Var", "cov": "Cov"}
_CHANCES = ("P", "p", "Pr")
_OPENERS, _CLOSERS = ("_LP", "_LB", "_LC"), ("_RP", "_RB", "_RC")
_ITALIC_A, _ITALIC_CAPITAL_A = 0x1D44E, 0x1D434


def with_plates(tokens: list[Token], lexicon: Lexicon) -> list[Token]:
    moments = _with_measures if lexicon.kind == "gradient" else _with_moments
    return [*_lettered([*moments(tokens, lexicon)], lexicon)]


def _after(tokens: Sequence[Token], k: int) -> int:
    """The place after the atom that starts at k."""
    if k >= len(tokens) or tokens[k].type not in _OPENERS:
        return k + 1
    depths = accumulate((token.type in _OPENERS) - (token.type in _CLOSERS) for token in tokens[k:])
    return next((k + j + 1 for j, depth in enumerate(depths) if not depth), len(tokens))


def after_subscript(tokens: Sequence[Token], k: int) -> int:
    if k >= len(tokens) or tokens[k].type != "SUB":
        return k
    return _after(tokens, k + 1 + any(token.type == "SIGN" for token in tokens[k + 1 : k + 2]))


def _with_moments(tokens: list[Token], lexicon: Lexicon) -> Iterator[Token]:
    """E_q[a | b] as a call of E. A normaliser Z that the question lacks is a constant."""
    k = 0
    while k < len(tokens):
        token, start = tokens[k], after_subscript(tokens, k + 1)
        is_free = not lexicon.declares(token.text)
        is_called = start < len(tokens) and tokens[start].type in _OPENERS
        if token.text in _SPELLINGS and is_free and is_called:
            k = _after(tokens, start)
            yield token._replace(type="FUNC", text=_SPELLINGS[token.text])
            yield from _with_moments(_conditioned(tokens[start:k], lexicon), lexicon)
        elif (
            token.text == "H"
            and is_free
            and is_called
            and (name := _entropy(tokens[start : _after(tokens, start)], lexicon))
        ):
            yield token._replace(text=name)
            k = _after(tokens, start)
        elif token.text == "⟩":
            yield token
            k = start
        elif token.text == "Z" and is_free and lexicon.kind in ("conditional", "update"):
            yield token._replace(text="const")
            k = start
        else:
            yield token
            k += 1


def _with_measures(tokens: list[Token], lexicon: Lexicon) -> Iterator[Token]:
    """E_data[a], <a>_data and P(a = 1 | x) as calls of E_data. Without such a tag or condition, it is E_model."""
    k = 0
    while k < len(tokens):
        token, start = tokens[k], after_subscript(tokens, k + 1)
        closers = (j for j in range(k + 1, len(tokens)) if tokens[j].text == "⟩")
        is_called = start < len(tokens) and tokens[start].type in _OPENERS and not lexicon.declares(token.text)
        if token.text == "⟨" and (end := next(closers, None)):
            inside, k = tokens[k + 1 : end], after_subscript(tokens, end + 1)
            tag = tokens[end + 1 : k]
        elif token.text in ("E", "cal_E", *_CHANCES) and is_called:
            inside, tag, k = tokens[start + 1 : _after(tokens, start) - 1], tokens[k + 1 : start], _after(tokens, start)
        else:
            yield token
            k += 1
            continue
        if not inside:
            raise Unreadable("this bracket is empty", token.at)
        bar = next((j for j, part in enumerate(inside) if part.text == "|"), len(inside))
        words, body = "".join(part.text for part in tag).lower(), [*_with_measures(inside[:bar], lexicon)]
        held = [*inside[bar:], *dropwhile(lambda part: part.text != "|", tag)]
        is_data = "data" in words or any(lexicon.names.get(part.text) in lexicon.data for part in held)
        if token.text in _CHANCES:
            outer = [part._replace(depth=part.depth - token.depth - 1) for part in body]
            events = split(outer, lambda part: part.type == "_COMMA") if body else []
            calls = ([token._replace(type="FUNC", text="indicator"), *bracketed(event)] for event in events)
            body = [part for call in calls for part in call]
        yield token._replace(type="FUNC", text="E_data" if is_data and "model" not in words else "E_model")
        yield from bracketed(body or inside)


def _entropy(bracket: list[Token], lexicon: Lexicon) -> str | None:
    """The name for H(z | x) or H[q(z)], which is of all the copies."""
    subject = list(takewhile(lambda token: token.text != "|", bracket))
    names = [name for token in subject if (name := lexicon.names.get(token.text)) in lexicon.latent]
    is_whole = len(names) == 1 and all(token.type != "SUB" for token in subject)
    return f"H_{names[0]}" if is_whole and lexicon.declares(f"H_{names[0]}") else None


def _conditioned(bracket: list[Token], lexicon: Lexicon) -> list[Token]:
    """Of what follows a bar, the labels become further arguments. Data and parameters are given in any case."""
    opening, *inside, closing = bracket if bracket[1:] else bracket * 2
    bars = [k for k, token in enumerate(inside) if token.text == "|" and token.depth == opening.depth + 1]
    if len(bars) % 2 == 0:
        return bracket
    bar, items = inside[bars[-1]], [list[Token]()]
    for token in inside[bars[-1] + 1 :]:
        if token.type in ("_COMMA", "_ROW") and token.depth == bar.depth + 1:
            items.append([])
        else:
            items[-1].append(token._replace(depth=token.depth - 1))
    kept = inside[: bars[-1]]
    for item in filter(None, items):
        if (name := lexicon.names.get(item[0].text)) in lexicon.labels:
            kept += [bar._replace(type="_COMMA", text=","), bar._replace(type="OPTION", text="given"), *bracketed(item)]
        elif name in lexicon.latent:
            raise Unreadable("only a label can be a moment's condition", item[0].at)
    return [opening, *kept, closing]


def _lettered(tokens: list[Token], lexicon: Lexicon) -> Iterator[Token]:
    """The k of r_ik is an index, even where the labels are k_i. It is put in italics to keep the two apart."""
    ends = [_after(tokens, k + 1) if token.type == "SUB" else 0 for k, token in enumerate(tokens)]
    summed = {
        part.text
        for k, token in enumerate(tokens[1:], 1)
        if token.type == "SUB" and tokens[k - 1].text in ("∑", "∏", "sum", "prod")
        for part in tokens[k + 1 : min(k + 3, ends[k])]
    }
    reach, owner = 0, ""
    for k, token in enumerate(tokens):
        if ends[k] > reach:
            reach, owner = ends[k], tokens[k - 1].text
        name, before, after = lexicon.names.get(token.text), tokens[k - 1], tokens[k + 1 : k + 2]
        is_bare = token.type == "NAME" and name is not None and not (after and after[0].type == "SUB")
        if not (is_bare and len(token.text) == 1 and token.text.isascii()) or f"{owner}_{token.text}" in lexicon.names:
            is_letter = False
        elif name in lexicon.sizes:
            is_letter = k < reach and owner != "I" and before.type != "REL" and token.text.islower()
            is_letter &= name != lexicon.size or token.text in summed or not lexicon.is_chain
        elif name in lexicon.labels:
            is_letter = name in lexicon.indexed and (k < reach or before.type == "REL")
        else:
            is_letter = k < reach
        first = _ITALIC_A - ord("a") if token.text.islower() else _ITALIC_CAPITAL_A - ord("A")
        yield token._replace(text=chr(first + ord(token.text)).replace("\U0001d455", "ℎ")) if is_letter else token
