"""One-line forms of fractions and grids, for exponents and for the terminal."""

from dataclasses import replace

from symgen.sheets.tree import (
    SEMICOLON,
    SLASH,
    BigOperator,
    Fence,
    Fraction,
    Glyph,
    Grid,
    Infix,
    Node,
    Radical,
    Row,
    Scripts,
    Spacing,
    is_call,
    is_loose,
    is_open,
    items_of,
    joined,
    row,
)


def linear(node: Node) -> Node:
    """The same formula with slashes and lists, and brackets wherever those would be ambiguous."""
    items = items_of(node)
    return row(*(_linear_item(item, _is_factor(items, place)) for place, item in enumerate(items)))


def listed_grid(grid: Grid) -> Node:
    if grid.kind == "binomial":
        return row(Glyph("C", "operator"), Fence(joined(cells[0] for cells in grid.rows)))
    if grid.kind == "cases":
        return Fence(joined((joined(cells) for cells in grid.rows), SEMICOLON), "{", "}")
    return Fence(joined(Fence(joined(cells), "[", "]") for cells in grid.rows), "[", "]")


def _is_factor(items: tuple[Node, ...], place: int) -> bool:
    neighbours = items[max(place - 1, 0) : place + 2]
    return any(isinstance(item, Spacing) or (isinstance(item, Infix) and item.kind == "times") for item in neighbours)


def _linear_item(node: Node, is_factor: bool) -> Node:
    match node:
        case Fraction():
            return Fence(_slashed(node)) if is_factor else _slashed(node)
        case Grid():
            return linear(listed_grid(node))
        case Fence(body) | Radical(body):
            return replace(node, body=linear(body))
        case Scripts(base, sub, sup):
            return Scripts(linear(base), sub, sup)
        case BigOperator(text, below, above, short):
            return BigOperator(text, below and linear(below), above and linear(above), short)
    return node


def _slashed(fraction: Fraction) -> Node:
    top, bottom = linear(fraction.top), linear(fraction.bottom)
    if is_loose(top) or is_open(top) or SLASH in items_of(top):
        top = Fence(top)
    is_differential = len(items_of(bottom)) == 2 and items_of(bottom)[0] == Glyph("∂")
    if isinstance(bottom, Row) and not is_call(bottom) and not is_differential:
        is_factorial = bottom.items[1:] == (Glyph("!"),)
        bottom = bottom if is_factorial else Fence(bottom)
    return row(top, SLASH, bottom)
