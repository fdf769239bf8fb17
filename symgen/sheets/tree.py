"""The layout tree: a formula once every decision on notation is made, in no particular markup."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

Style = Literal["letter", "bold", "calligraphic", "number", "sign", "name", "bold name", "operator", "words"]
Mark = Literal["hat", "bar"]


@dataclass(frozen=True)
class Glyph:
    """Unicode text in one style. Only names, operators and words may hold a user's text."""

    text: str
    style: Style = "sign"


@dataclass(frozen=True)
class Infix:
    text: str
    kind: Literal["relation", "comma", "sign", "prefix", "times"]


@dataclass(frozen=True)
class Spacing:
    """What stands between factors ("times", or the wider "thin"), or after an operator without brackets."""

    kind: Literal["times", "thin", "apply"]


@dataclass(frozen=True)
class Row:
    """Items side by side. Rows never nest directly, so precedence can be read off the items."""

    items: tuple["Node", ...]


@dataclass(frozen=True)
class Fraction:
    top: "Node"
    bottom: "Node"


@dataclass(frozen=True)
class Scripts:
    base: "Node"
    sub: "Node | None" = None
    sup: "Node | None" = None


@dataclass(frozen=True)
class Radical:
    body: "Node"


@dataclass(frozen=True)
class Accent:
    body: "Node"
    mark: Mark


@dataclass(frozen=True)
class Fence:
    body: "Node"
    left: str = "("
    right: str = ")"


@dataclass(frozen=True)
class Bracket:
    """One half of a fence that runs over several lines."""

    text: str
    opens: bool
    tall: bool


@dataclass(frozen=True)
class BigOperator:
    """A sum, product, integral, min or max. `short` may stand for both limits where space is tight."""

    text: str
    below: "Node | None" = None
    above: "Node | None" = None
    short: "Node | None" = None


@dataclass(frozen=True)
class Grid:
    kind: Literal["matrix", "cases", "binomial"]
    rows: tuple[tuple["Node", ...], ...]


Node = Glyph | Infix | Spacing | Row | Fraction | Scripts | Radical | Accent | Fence | Bracket | BigOperator | Grid
Runs = tuple[str | Node, ...]
"""Prose whose mathematics is laid out."""

ONE = Glyph("1", "number")
SLASH = Glyph("/")
DOTS = Glyph("…")
PLUS, MINUS, NEGATIVE = Infix("+", "sign"), Infix("−", "sign"), Infix("−", "prefix")
EQUALS, COMMA, SEMICOLON = Infix("=", "relation"), Infix(",", "comma"), Infix(";", "comma")
BAR = Infix("∣", "relation")
TIMES, THIN, APPLY = Spacing("times"), Spacing("thin"), Spacing("apply")


def items_of(node: Node) -> tuple[Node, ...]:
    return node.items if isinstance(node, Row) else (node,)


def row(*nodes: Node) -> Node:
    items = tuple(item for node in nodes for item in items_of(node))
    return items[0] if len(items) == 1 else Row(items)


def joined(nodes: Iterable[Node], between: Node = COMMA) -> Node:
    return row(*[part for node in nodes for part in (between, node)][1:])


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Row(items):
            return items
        case Fraction(top, bottom):
            return top, bottom
        case Scripts(base, below, above):
            return tuple(part for part in (base, below, above) if part)
        case BigOperator(_, below, above):
            return tuple(part for part in (below, above) if part)
        case Radical(body) | Accent(body) | Fence(body):
            return (body,)
        case Grid(_, rows):
            return tuple(cell for cells in rows for cell in cells)
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def is_tall(node: Node) -> bool:
    """Whether brackets round the node have to grow."""
    if isinstance(node, Scripts):
        return is_tall(node.base)
    return isinstance(node, Fraction | BigOperator | Grid) or any(map(is_tall, children(node)))


def is_loose(node: Node) -> bool:
    """Whether the node needs brackets to be a factor, as a + b and -a do."""
    return any(isinstance(item, Infix) and item.kind != "times" for item in items_of(node))


def is_open(node: Node) -> bool:
    """Whether the node would swallow a factor written after it, as a sum or a bare log does."""
    return APPLY in items_of(node)


def is_call(node: Node) -> bool:
    items = items_of(node)
    return len(items) == 2 and isinstance(items[0], Glyph | Scripts | Accent) and isinstance(items[1], Fence)


def grouped(node: Node) -> Node:
    """Brackets round a loose node: square ones if it has round ones of its own."""
    if not is_loose(node):
        return node
    bases = (item.base if isinstance(item, Scripts) else item for item in items_of(node))
    nested = any(isinstance(base, Fence) and base.left == "(" for base in bases)
    return Fence(node, "[", "]") if nested else Fence(node)


def as_base(node: Node) -> Node:
    """The node, made safe to carry an exponent or a factorial sign."""
    if isinstance(node, Glyph | Accent | Fence) or (isinstance(node, Grid) and node.kind != "cases"):
        return node
    if isinstance(node, Scripts) and node.sup is None:
        return node
    return Fence(node)


def raised(node: Node, exponent: Node) -> Node:
    items = items_of(node)
    if is_call(node) and not (isinstance(items[0], Glyph) and items[0].style == "operator"):
        return row(items[0], Scripts(items[1], sup=exponent))
    base = as_base(node)
    return Scripts(base.base, base.sub, exponent) if isinstance(base, Scripts) else Scripts(base, sup=exponent)
