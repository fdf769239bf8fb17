"""Breaking one formula into lines that fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from symgen.sheets import tree
from symgen.sheets.linear import listed_grid
from symgen.sheets.tree import Bracket, Fence, Fraction, Glyph, Grid, Infix, Node, Radical, Scripts, Spacing, row

Measure = Callable[[Node], float]

LINE_COST = 10.0
BRACKET_COST = 3.0
BREAK_COSTS = {"relation": 0.0, "comma": 1.0, "sign": 2.0, "times": 9.0, "slash": 9.0}
"""Where a line may break, best first."""
GRID_OVERHANG = 1.5
"""A matrix up to this many times too wide is set smaller; a wider one is written as a list."""


@dataclass(frozen=True)
class Piece:
    """A stretch that stays on one line, and the cost of starting a line with it."""

    node: Node
    cost: float = 0.0


def break_lines(node: Node, room: float, measure: Measure) -> list[Node]:
    pieces = _pieces(node, room, measure)
    widths = [measure(piece.node) for piece in pieces]
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for end in range(1, len(pieces) + 1):
        candidates: list[tuple[float, list[int]]] = []
        for start in reversed(range(end)):
            slack = 1 - sum(widths[start:end]) / room
            if slack < 0 and candidates:
                break
            cost, starts = best[start]
            # The slack of the last line costs less, so that earlier lines are the fuller ones.
            ragged = slack**2 * (1 if end == len(pieces) else 4)
            candidates.append((cost + LINE_COST + pieces[start].cost + ragged, [*starts, start]))
        best.append(min(candidates))
    starts = best[-1][1]
    spans = zip(starts, [*starts[1:], len(pieces)], strict=True)
    return [_with_times_sign(row(*(piece.node for piece in pieces[start:end]))) for start, end in spans]


def _with_times_sign(line: Node) -> Node:
    items = tree.items_of(line)
    return row(Infix("×", "times"), *items[1:]) if items and _break_kind(items[0]) == "times" else line


def _break_kind(item: Node) -> str:
    if item == tree.SLASH:
        return "slash"
    if isinstance(item, Spacing) and item.kind != "apply":
        return "times"
    if item == tree.BAR:
        return ""
    return item.kind if isinstance(item, Infix) else ""


def _pieces(node: Node, room: float, measure: Measure) -> list[Piece]:
    items = tree.items_of(node)
    if not items or measure(node) <= room:
        return [Piece(node)]
    for kind, cost in BREAK_COSTS.items():
        # A comma ends its line; every other sign starts the next.
        cuts = [place + (kind == "comma") for place, item in enumerate(items) if _break_kind(item) == kind]
        if cuts := [cut for cut in cuts if 0 < cut < len(items)]:
            pieces = []
            for start, end in zip([0, *cuts], [*cuts, len(items)], strict=True):
                first, *rest = _pieces(row(*items[start:end]), room, measure)
                pieces += [replace(first, cost=cost), *rest]
            return pieces
    place = max(range(len(items)), key=lambda place: measure(items[place]))
    before, widest, after = items[:place], items[place], items[place + 1 :]
    if unstacked := _unstacked(widest, room, measure):
        return _pieces(row(*before, unstacked, *after), room, measure)
    fence = widest.base if isinstance(widest, Scripts) else widest
    if not isinstance(fence, Fence):
        return [Piece(node)]
    tall = tree.is_tall(fence.body)
    closing: Node = Bracket(fence.right, False, tall)
    closing = replace(widest, base=closing) if isinstance(widest, Scripts) else closing
    head, tail = row(*before, Bracket(fence.left, True, tall)), row(closing, *after)
    inner = _pieces(fence.body, max(room - measure(head) - measure(tail), room / 2), measure)
    inner = [replace(piece, cost=piece.cost + BRACKET_COST) for piece in inner]
    inner[0] = Piece(row(head, inner[0].node))
    inner[-1] = replace(inner[-1], node=row(inner[-1].node, tail))
    return inner


def _unstacked(node: Node, room: float, measure: Measure) -> Node | None:
    """The same value with brackets in place of a bar, since a bar cannot run over two lines."""
    match node:
        case Fraction(top, bottom):
            factor = Fence(top) if tree.is_open(top) and not tree.is_loose(top) else tree.grouped(top)
            if top != tree.ONE and measure(bottom) < 0.8 * room:
                return row(Fraction(tree.ONE, bottom), tree.TIMES, factor)
            inverse = Scripts(Fence(bottom, "[", "]"), sup=row(tree.NEGATIVE, tree.ONE))
            return inverse if top == tree.ONE else row(factor, tree.TIMES, inverse)
        case Radical(body):
            return Scripts(Fence(body, "[", "]"), sup=row(tree.ONE, tree.SLASH, Glyph("2", "number")))
        case Grid() if measure(node) > GRID_OVERHANG * room:
            return listed_grid(node)
    return None
