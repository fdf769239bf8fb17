"""A tree as plain text, with every bracket that its meaning needs."""

from collections.abc import Sequence
from functools import reduce

from symgen.teach.reading.dots import LETTER
from symgen.teach.reading.tree import Node, bare

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_LEVELS = {"relation": _SUM, "add": _SUM, "neg": _SUM, "pm": _SUM, "mul": _PRODUCT, "div": _PRODUCT}
_LEVELS |= {"pow": _POWER, "transpose": _POWER}


class Reading(str):
    """The text, with its tree for an output that can typeset it."""

    tree: Node


def shown(node: Node) -> Reading:
    reading = Reading(_text(node))
    reading.tree = node
    return reading


def shown_equal(*sides: Node) -> Reading:
    return shown(reduce(lambda left, right: Node("relation", (left, right), "="), sides))


def remarked(subject: str, word: str, remarks: Sequence[Node]) -> str:
    """As in "1/theta, for x < theta"."""
    if isinstance(subject, Reading):
        return shown(Node("remarked", (subject.tree, *remarks), word))
    return f"{subject}, {word} {' and '.join(map(_text, remarks))}"


def _text(node: Node) -> str:
    node = bare(node)
    args = node.args
    match node.kind:
        case "add":
            return _inside(args[0], _SUM) + "".join(map(_term, args[1:]))
        case "neg" | "pm":
            return ("-" if node.kind == "neg" else "±") + _inside(args[0], _PRODUCT)
        case "mul":
            left = _inside(args[0], _POWER if bare(args[0]).kind == "div" else _PRODUCT)
            return f"{left}{f' {node.text} ' if node.text in ('@', '⊗') else '*'}{_inside(args[1], _POWER)}"
        case "div":
            return f"{_inside(args[0], _PRODUCT)}/{_inside(args[1], _POWER)}"
        case "pow":
            return f"{_inside(args[0], _ATOM)}^{_inside(args[1], _ATOM)}"
        case "transpose":
            return f"{_inside(args[0], _ATOM)}^T"
        case "hat" | "bar":
            return f"{_text(args[0])}_{node.kind}"
        case "sub" if args[0].text == "sort":
            return f"{_text(args[0].args[0])}_({_text(args[1])})"
        case "sub":
            indices = ",".join(map(_text, args[1:]))
            return f"{_inside(args[0], _ATOM)}_{indices if len(indices) == 1 else '{' + indices + '}'}"
        case "relation":
            return f"{_text(args[0])} {node.text} {_text(args[1])}"
        case "list":
            return f"[{', '.join(map(_text, args))}]"
        case "call" if node.text == "bars":
            return f"|{', '.join(map(_text, args))}|"
        case "call" if node.text.startswith("~"):
            return f"{node.text[1:].capitalize()}({', '.join(map(_text, args))})"
        case "call" | "cases":
            return f"{node.text or node.kind}({', '.join(map(_text, args))})"
        case "over":
            return f"{node.text}({_text(args[0])}{''.join(map(_clause, args[1:]))})"
        case "remarked":
            return remarked(_text(args[0]), node.text, args[1:])
        case "option":
            return f"{node.text}={_text(args[0])}"
    return _letter(node.text)


def _letter(text: str) -> str:
    return "i" if text == LETTER else text


def _inside(node: Node, level: int) -> str:
    return _text(node) if _LEVELS.get(bare(node).kind, _ATOM) >= level else f"({_text(node)})"


def _term(node: Node) -> str:
    if node.kind in ("neg", "pm"):
        return f" {'-' if node.kind == 'neg' else '±'} {_inside(node.args[0], _PRODUCT)}"
    return f" + {_inside(node, _PRODUCT)}"


def _clause(part: Node) -> str:
    if part.kind == "range":
        return f", {_letter(part.text)}={'..'.join(map(_text, part.args))}" if part.args else ""
    if part.kind == "each":
        return f" for {part.text} in {_text(part.args[0])}"
    return f", {_text(part)}" if part.kind == "option" else f" if {_text(part)}"
