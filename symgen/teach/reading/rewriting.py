"""A tree with each idiom of a programming language in the reader's own terms."""

from functools import cache
from itertools import islice

from symgen.teach.reading.idioms import IDIOMS
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.parser import built, parse
from symgen.teach.reading.reach import Reach, Style
from symgen.teach.reading.tokens import tokens_of
from symgen.teach.reading.tree import Node, Unreadable, bare, made, number

MAX_NODES = 3000
_UNSETTLED = {"c", "cases", "cov", "var", "std"}
_ARGUMENTS = Lexicon({name: name for name in "uvw"})


def without_idioms(tree: Node, style: Style) -> Node:
    if not (style.other_axis or any(node.text in IDIOMS or node.text in _UNSETTLED for node in tree.walk())):
        return tree
    return tree.rewritten(_expanded).rewritten(lambda node: _settled(node, style))


@cache
def _tree(text: str) -> Node:
    tokens = tokens_of(text, _ARGUMENTS)
    return built(parse(tokens, len(text)), tokens, Reach(_ARGUMENTS, Style()))


def _expanded(node: Node) -> Node:
    if node.kind != "call" or node.text not in IDIOMS:
        return node
    pairs = node.args[0].args if node.args[0].text == "{" else node.args
    if node.text == "piecewise" and all(pair.kind == "list" and len(pair.args) == 2 for pair in pairs):
        # SymPy's pairs, or Mathematica's list of pairs and then a default, which is 0 if it is left out.
        default = () if pairs is node.args else (*(node.args[1:] or [number(0, node.at)]), number(1, node.at))
        return made("cases", *(part for pair in pairs for part in pair.args), *default)
    if node.args[-1] == made("option", number(1), text="log"):
        return made("call", _expanded(node.having(*node.args[:-1])), text="log")
    for arguments, formula in IDIOMS[node.text]:
        values: dict[str, Node] = {}
        if _matches(_tree(arguments).args, node.args, values):
            filled = _filled(_tree(formula), values, node.at)
            if next(islice(filled.walk(), MAX_NODES, None), None):
                raise Unreadable("it is nested too deeply", node.at)
            return made("group", filled)
    return node


def _matches(patterns: tuple[Node, ...], args: tuple[Node, ...], values: dict[str, Node]) -> bool:
    def matches(pattern: Node, arg: Node) -> bool:
        if pattern.kind == "name":
            values[pattern.text] = arg
            return arg.kind != "option"
        return _matches(pattern.args, arg.args, values) if pattern.kind == arg.kind == "list" else pattern == arg

    return len(patterns) == len(args) and all(map(matches, patterns, args))


def _filled(formula: Node, values: dict[str, Node], at: int) -> Node:
    if formula.kind == "name" and formula.text in values:
        return values[formula.text]
    return Node(formula.kind, tuple(_filled(arg, values, at) for arg in formula.args), formula.text, at)


def _settled(node: Node, style: Style) -> Node:
    """What the languages disagree on."""
    if node.kind == "call" and node.text == "cases":
        return made("cases", *node.args)
    if node.kind == "call" and node.text == "c":
        return made("list", *node.args, text="[")
    if node.kind == "call" and (node.text == "npcov" or node.text == "cov" and node.args[0].kind == "transpose"):
        options = {arg.text for arg in node.args[1:]}
        return made(
            "call", *node.args, *[made("option", number(1), text="rowvar")][: "rowvar" not in options], text="cov"
        )
    if node.kind == "call" and node.text in ("max", "min") and style.other_axis:
        return made("over", made("list", *node.args), text=node.text)
    if node.kind != "over":
        return node
    if node.text in ("var", "std"):
        usual, other = ("vars", "varp") if node.text == "var" else ("sd", "stdp")
        node = Node("over", node.args, other if style.population else usual, node.at)
    if style.other_axis and not node.args[1:] and node.text in ("sum", "mean"):
        return node.having(*node.args, made("option", number(0, node.at), text="flat" if _is_name(node) else "axis"))
    return node


def _is_name(reduction: Node) -> bool:
    return bare(reduction.args[0]).kind == "name"
