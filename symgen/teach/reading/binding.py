"""Which letters a sum without limits runs over, and what each name is."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from symgen.teach.reading.lexicon import CONSTANTS, Lexicon
from symgen.teach.reading.tree import Node, Unreadable, bare, made, named, number

BIG_SIGNS = {"∑": "sum", "∏": "prod"}
_CLOSED = {"<": "≤", ">": "≥"}
WILDCARDS = ("·", ":")
_CONSTANT_TERMS = ("const", "constant", "constants", "C", "c")


def loose_letters(node: Node, lexicon: Lexicon, rows: bool = False) -> set[str]:
    """The indices that no sum inside it may bind. With `rows`, data without an index count as the letter ""."""
    return set(_letters(node, lexicon, rows, nested=False))


def _letters(node: Node, lexicon: Lexicon, rows: bool, nested: bool) -> Iterator[str]:
    if node.kind == "name":
        yield from [""] * (rows and lexicon.names.get(node.text) in lexicon.observed)
    elif node.kind == "sub":
        for index in node.args[1:]:
            yield from [""] * (rows and index.text == ":")
            is_letter = index.kind == "name" and not lexicon.declares(index.text) and index.text not in WILDCARDS
            yield from (
                [index.text] if is_letter else _letters(index, lexicon, rows and index.kind == "relation", nested)
            )
        yield from _letters(node.args[0], lexicon, False, nested)
    elif node.kind == "over":
        bound = {part.text for part in node.args[1:] if part.kind in ("range", "each")}
        if bound or nested:
            yield from (c for arg in node.args for c in _letters(arg, lexicon, False, nested) if c not in bound)
    elif node.kind == "relation" and node.text in "=≠" and _is_letter(node.args[1], lexicon):
        yield from (*_letters(node.args[0], lexicon, rows, nested), node.args[1].text)
    elif node.kind != "bar" and node.text != "len":
        for arg in node.args:
            yield from _letters(arg, lexicon, rows, nested)


def _is_letter(node: Node, lexicon: Lexicon) -> bool:
    return node.kind == "name" and len(node.text) == 1 and not lexicon.declares(node.text) and node.text != "e"


def bind(node: Node, lexicon: Lexicon) -> tuple[Node, tuple[str, ...]]:
    """The tree with every sum's letters and every name's own spelling, and the letters that are left free."""
    node = node.rewritten(lambda part: _marks(part, lexicon))
    outside = loose_letters(node, lexicon) | set(lexicon.letters)
    node = _bare_data(_ranged(node, lexicon, outside), lexicon, partial(_as_new, lexicon))
    free = tuple(dict.fromkeys(_letters(node, lexicon, rows=False, nested=True)))
    return _resolved(node, lexicon, free, set()), free


def quantified(node: Node, free: tuple[str, ...], lexicon: Lexicon) -> tuple[Node, tuple[str, ...]]:
    """With each condition on a row that no sum runs over taken to hold for all of them, and at its ends."""
    rows = [letter for letter in free if letter not in lexicon.letters]

    def is_parameter(part: Node) -> bool:
        return part.kind == "name" and part.text not in (*lexicon.observed, lexicon.size)

    def closed(part: Node) -> Node:
        is_strict = part.kind == "relation" and part.text in _CLOSED and any(map(is_parameter, part.walk()))
        return Node("relation", part.args, _CLOSED[part.text], part.at) if is_strict and lexicon.is_continuous else part

    def for_all(part: Node) -> Node:
        if part.kind == "relation" and (own := [letter for letter in rows if _holds(part, letter)]):
            return made("over", part, *(Node("range", (), letter, part.at) for letter in own), text="prod")
        if part.kind == "relation" and "" in loose_letters(part, lexicon, rows=True):
            return made("over", part, text="prod")
        return part if part.kind == "over" else part.having(*map(for_all, part.args))

    def is_free(part: Node, letter: str) -> bool:
        is_bound = part.kind == "over" and any(arg.kind == "range" and arg.text == letter for arg in part.args)
        return not is_bound and (part == Node("letter", text=letter) or any(is_free(arg, letter) for arg in part.args))

    node = for_all(node.rewritten(closed))
    return node, tuple(letter for letter in free if is_free(node, letter))


def _holds(node: Node, letter: str) -> bool:
    return Node("letter", text=letter) in node.walk()


def _marks(node: Node, lexicon: Lexicon) -> Node:
    """A bar over anything but a plain name is a mean, and a hat over a formula is on each of its names."""
    if node.kind == "tilde":
        is_data = lexicon.names.get(node.args[0].text) in lexicon.observed
        return made("over", *node.args, text="median") if is_data else made("hat", *node.args)
    if node.kind == "bar" and node.args[0].kind == "sub" and len(node.args[0].args) == 2:
        base, index = node.args[0].args
        if index.text != "i" and base.kind == "name":
            return made("sub", made("bar", base), index)
    if node.kind == "bar" and node.args[0].kind != "name":
        return made("over", *node.args, text="mean")
    if node.kind == "hat" and node.args[0].kind != "name":
        return node.args[0].rewritten(lambda p: made("hat", p) if p.kind == "name" and lexicon.declares(p.text) else p)
    if node.kind == "sub" and node.args[0].kind in ("hat", "bar") and node.args[1:] == (named(lexicon.size),):
        return node.args[0]
    if node.kind == "sub" and node.args[0].text == "delta" and not lexicon.declares("delta") and len(node.args) == 3:
        return made("relation", *node.args[1:], text="=")
    if node.kind == "call" and node.text == "delta" and len(node.args) == 2 and lexicon.ranks:
        return made("relation", *node.args, text="=")
    if node.kind == "sub" and node.args[0].text == "I" and not lexicon.declares("I"):
        return made("call", node.args[1], text="eye")
    if node.kind == "sub" and node.args[0].text == "z" and lexicon.names.get("z") not in lexicon.indexed:
        # The normal quantile, by either tail.
        level, parts = node.args[1], list(node.args[1].walk())
        if any(part.kind == "name" for part in parts):
            return node.args[0]
        level = level if any("." in part.text for part in parts) else made("div", level, number(100))
        return made("call", made("call", level, text="qnorm"), text="abs")
    return node


def _ranged(node: Node, lexicon: Lexicon, outside: set[str]) -> Node:
    if node.kind != "over":
        return node.having(*(_ranged(arg, lexicon, outside) for arg in node.args)) if node.args else node
    body, *parts = node.args
    limits = next((part for part in parts if part.kind == "range" and not part.text), None)
    parts = [part for part in parts if part is not limits]
    letters = [part.text for part in parts if part.kind in ("range", "each")]
    if not letters:
        letters = _implied(made("add", body, *parts), lexicon, outside)
        if not letters and (limits or node.text in BIG_SIGNS and "" in loose_letters(body, lexicon, rows=True)):
            letters = ["i"]
        parts = [*(Node("range", limits.args if limits else (), letter, node.at) for letter in letters), *parts]
    if letters and not any(part.kind == "each" for part in parts) and letters[0] not in loose_letters(body, lexicon):
        row = named(letters[0], node.at)
        body = body if row.text in lexicon.letters else _bare_data(body, lexicon, lambda name: made("sub", name, row))
    args = (_ranged(arg, lexicon, outside | set(letters)) for arg in (body, *parts))
    return Node("over", tuple(args), BIG_SIGNS.get(node.text, node.text), node.at)


def _implied(body: Node, lexicon: Lexicon, outside: Collection[str]) -> list[str]:
    direct = list(dict.fromkeys(_letters(body, lexicon, rows=False, nested=False)))
    if not direct and bare(body.args[0]).kind == "over":
        # Of two sum signs in a row, the first takes the last letter.
        inner = list(dict.fromkeys(_letters(body, lexicon, rows=False, nested=True)))
        return inner[-1:] if inner[1:] else []
    rows = [
        part.args[1].text
        for part in body.walk()
        if part.kind == "sub" and lexicon.names.get(part.args[0].text) in lexicon.observed
    ]
    new = [letter for letter in direct if letter not in outside]
    if "" in loose_letters(body, lexicon, rows=True) and not new:
        return []
    new_rows = [letter for letter in new if letter in rows]
    if new_rows and lexicon.letters:
        return new_rows
    return new or [letter for letter in direct if letter in rows][:1] or direct[-1:]


def _bare_data(node: Node, lexicon: Lexicon, change: Callable[[Node], Node]) -> Node:
    """Change each name of the data that stands with no index, outside any sum. Under a sum sign, x is x_i."""
    if node.kind == "name" and lexicon.names.get(node.text) in lexicon.observed:
        return change(node)
    if node.kind in ("sub", "over", "bar") or node.text == "len":
        return node
    return node.having(*(_bare_data(arg, lexicon, change) for arg in node.args))


def _as_new(lexicon: Lexicon, name: Node) -> Node:
    """In a predictive density, a lone x is the new observation."""
    return named(f"{name.text}_new", name.at) if f"{name.text}_new" in lexicon.asked else name


def _resolved(node: Node, lexicon: Lexicon, free: Collection[str], bound: set[str]) -> Node:
    if node.kind in ("dots", "case") or node.kind == "option" and not bound >= {"="}:
        raise Unreadable("this was not expected", node.at)
    if node.kind == "hat" and node.args[0].text in lexicon.roots:
        root = _resolved(node.args[0], lexicon, free, bound)
        return root.having(made("hat", root.args[0]), root.args[1])
    if node.kind in ("sub", "hat") and node.args[0].text == "pi" and lexicon.declares("pi"):
        return node.having(node.args[0], *(_resolved(index, lexicon, free, bound) for index in node.args[1:]))
    if node.kind != "name":
        own = {part.text for part in node.args[1:] if part.kind in ("range", "each")}
        own |= {"="} if node.kind in ("over", "call") else set()
        return node.having(*(_resolved(arg, lexicon, free, bound | own) for arg in node.args))
    if node.text in bound or node.text in free or node.text in WILDCARDS:
        return Node("letter", (), node.text, node.at)
    if node.text in lexicon.roots:
        name, power = lexicon.roots[node.text]
        return made("pow", named(name, node.at), made("div", number(1), number(power)))
    # Without an index, pi is the number, even where there are proportions pi_k.
    if node.text in lexicon.names and not (node.text == "pi" and "pi" in lexicon.indexed):
        return named(lexicon.names[node.text], node.at)
    if node.text in CONSTANTS or node.text in _CONSTANT_TERMS:
        return Node("constant", (), "const" if node.text in _CONSTANT_TERMS else node.text, node.at)
    if node.text == "T" and lexicon.is_chain:
        return named(lexicon.size, node.at)
    if node.text == "f":
        raise Unreadable("the density f must be written out as a formula", node.at)
    known = ", ".join(sorted({name for name in lexicon.names.values() if "#" not in name}, key=str.lower))
    raise Unreadable(f"'{node.text}' is not a name of this question, which has {known}", node.at)
