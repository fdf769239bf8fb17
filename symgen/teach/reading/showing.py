"""A tree as plain text, with every bracket that its meaning needs."""

from symgen.teach.reading.dots import LETTER
from symgen.teach.reading.tree import Node, bare

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_LEVELS = {"relation": _SUM, "add": _SUM, "neg": _SUM, "pm": _SUM, "mul": _PRODUCT, "div": _PRODUCT}
_LEVELS |= {"pow": _POWER, "transpose": _POWER}


def shown(node: Node) -> str:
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
            return f"{shown(args[0])}_{node.kind}"
        case "sub" if args[0].text == "sort":
            return f"{shown(args[0].args[0])}_({shown(args[1])})"
        case "sub":
            indices = ",".join(map(shown, args[1:]))
            return f"{_inside(args[0], _ATOM)}_{indices if len(indices) == 1 else '{' + indices + '}'}"
        case "relation":
            return f"{shown(args[0])} {node.text} {shown(args[1])}"
        case "list":
            return f"[{', '.join(map(shown, args))}]"
        case "call" if node.text == "bars":
            return f"|{', '.join(map(shown, args))}|"
        case "call" if node.text.startswith("~"):
            return f"{node.text[1:].capitalize()}({', '.join(map(shown, args))})"
        case "call" | "cases":
            return f"{node.text or node.kind}({', '.join(map(shown, args))})"
        case "over":
            return f"{node.text}({shown(args[0])}{''.join(map(_clause, args[1:]))})"
        case "option":
            return f"{node.text}={shown(args[0])}"
    return _letter(node.text)


def _letter(text: str) -> str:
    return "i" if text == LETTER else text


def _inside(node: Node, level: int) -> str:
    return shown(node) if _LEVELS.get(bare(node).kind, _ATOM) >= level else f"({shown(node)})"


def _term(node: Node) -> str:
    if node.kind in ("neg", "pm"):
        return f" {'-' if node.kind == 'neg' else '±'} {_inside(node.args[0], _PRODUCT)}"
    return f" + {_inside(node, _PRODUCT)}"


def _clause(part: Node) -> str:
    if part.kind == "range":
        return f", {_letter(part.text)}={'..'.join(map(shown, part.args))}" if part.args else ""
    if part.kind == "each":
        return f" for {part.text} in {shown(part.args[0])}"
    return f", {shown(part)}" if part.kind == "option" else f" if {shown(part)}"
