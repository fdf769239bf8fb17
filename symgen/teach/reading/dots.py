"""x_1 + ... + x_n, as the sum that it stands for."""

from collections.abc import Sequence

from symgen.teach.reading.tree import Node, Unreadable, made, named

LETTER = "ι"
"""No typed name can be this, as Greek letters are spelled out."""


def without_dots(parts: Sequence[Node], reducer: str) -> list[Node]:
    """The terms, factors or items, with each dotted run as one."""
    place = next((k for k, part in enumerate(parts) if "dots" in (part.kind, *_negated(part))), None)
    if place is None or len(parts) == 1:
        return list(parts)
    for start in range(max(place - 3, 0), place if parts[place + 1 :] else 0):
        ends: set[tuple[Node, Node]] = set()
        pattern = _common(parts[start], parts[place + 1], ends)
        if pattern and len(ends) == 1 and _counts_up(parts[start:place], pattern, min(ends, key=str)[0]):
            run = made("over", pattern, made("range", *ends.pop(), text=LETTER), text=reducer)
            return [*parts[:start], run, *without_dots(parts[place + 2 :], reducer)]
    raise Unreadable("the terms around the dots follow no pattern", parts[place].at)


def _negated(part: Node) -> list[str]:
    return [part.args[0].kind] if part.kind == "neg" else []


def _common(first: Node, last: Node, ends: set[tuple[Node, Node]]) -> Node | None:
    """What the two share, with a letter where they differ. The differences are added to `ends`."""
    if first == last:
        return first
    if first.kind == "number" and first.text.isdigit():
        ends.add((first, last))
        return named(LETTER, first.at)
    if (first.kind, first.text, len(first.args)) != (last.kind, last.text, len(last.args)):
        return None
    args = [_common(*pair, ends) for pair in zip(first.args, last.args, strict=True)]
    return first.having(*filter(None, args)) if all(args) else None


def _counts_up(leading: Sequence[Node], pattern: Node, low: Node) -> bool:
    def term(k: int) -> Node:
        index = Node("number", text=str(int(low.text) + k))
        return pattern.rewritten(lambda node: index if node == named(LETTER) else node)

    return all(part == term(k) for k, part in enumerate(leading))
