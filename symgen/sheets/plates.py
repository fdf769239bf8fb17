"""A plate diagram, drawn on Matplotlib axes whose unit is one cell of the grid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symgen.record.sheet import Diagram
from symgen.sheets.placement import Places, corners, places_of, touches
from symgen.sheets.tree import Glyph, Node, walk
from symgen.sheets.widths import typeset_width
from symgen.sheets.writers import text_math
from symgen.sheets.writers.latex_math import LatexMath

_CELL_INCHES, _POINTS = 0.8, 11.0
_RADIUS, _DOT, _MARGIN = 0.27, 0.04, 0.45
_SHADE, _INK = "#c3d0de", "#1a1a1a"
_TIP: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 10, "shrinkA": 0, "shrinkB": 0, "color": _INK, "lw": 0.6}
_SIDES = {1j: ("center", "bottom"), -1: ("right", "center"), 1: ("left", "center"), -1j: ("center", "top")}
"""Where a dot's name may stand, with its alignment."""


@dataclass(frozen=True)
class LabelledDiagram:
    diagram: Diagram
    labels: Mapping[sp.Basic, Node]
    """Each vertex's name and each plate's size, in the sheet's notation."""

    @property
    def text(self) -> str:
        return "".join(map(text_math.write, self.labels.values()))

    def draw(self, figure: Any, width: float, plain: Callable[[str], str], fonts: list[str]) -> None:
        """`width` is in inches, and `plain` replaces what the fonts lack."""
        from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch

        vertices, places = self.diagram.vertices, places_of(self.diagram)
        low, high = corners(places.values())
        columns, rows = max(width / _CELL_INCHES, (high - low).real + 1.5), (high - low).imag + 1.1
        columns, centre = max(columns, rows / 1.3), (low + high) / 2
        figure.set_size_inches(columns * _CELL_INCHES, rows * _CELL_INCHES)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        axes.set_xlim(centre.real - columns / 2, centre.real + columns / 2)
        axes.set_ylim(centre.imag - rows / 2, centre.imag + rows / 2)

        def write(label: sp.Basic, at: complex, room: float, **where: str) -> None:
            node = self.labels[label]
            size = min(_POINTS, 72 * _CELL_INCHES * room / typeset_width(node))
            is_math = _is_safe_as_math(node)
            text = f"${LatexMath().write(node).strip()}$" if is_math else plain(text_math.write(node))
            style = {"parse_math": is_math, "usetex": False, "fontfamily": fonts, "math_fontfamily": "cm"}
            axes.text(*_pair(at), text, fontsize=size if is_math else 0.8 * size, **style, **where)

        for plate in dict.fromkeys(vertex.plate for vertex in vertices if vertex.plate is not None):
            low, high = corners(cell for k, cell in places.items() if vertices[k].plate == plate)
            low, high = low - _MARGIN * (1 + 1j), high + _MARGIN * (1 + 1j)
            shape = "round,pad=0,rounding_size=0.08"
            axes.add_patch(FancyBboxPatch(_pair(low), *_pair(high - low), shape, fill=False, color="#6b6b6b", lw=0.7))
            at, where = self._clear_corner(low, high, places)
            write(plate, at, 0.6, **where)
        radii = [_DOT if vertex.kind == "constant" else _RADIUS for vertex in vertices]
        for k, (kind, label, _) in enumerate(vertices):
            fill = {"observed": _SHADE, "constant": _INK}.get(kind, "white")
            outline = ":" if kind == "earlier" else "-"
            axes.add_patch(Circle(_pair(places[k]), radii[k], facecolor=fill, edgecolor=_INK, lw=0.9, ls=outline))
            if kind == "constant":
                side = self._clear_side(k, places)
                write(label, places[k] + 0.08 * side, 0.75, ha=_SIDES[side][0], va=_SIDES[side][1])
            else:
                write(label, places[k], 1.7 * _RADIUS, ha="center", va="center")
        for tail, head, selects in self.diagram.arrows:
            direction = (places[head] - places[tail]) / abs(places[head] - places[tail])
            start, end = places[tail] + radii[tail] * direction, places[head] - radii[head] * direction
            axes.plot(
                *zip(_pair(start), _pair(end - 0.05 * direction), strict=True), "--" if selects else "-", c=_INK, lw=0.9
            )
            axes.add_patch(FancyArrowPatch(_pair(end - 0.1 * direction), _pair(end), **_TIP))

    def _clear_corner(self, low: complex, high: complex, places: Places) -> tuple[complex, dict[str, str]]:
        """Where a plate's size goes, and its alignment: the first corner that the fewest arrows cross."""
        xs, ys = (
            {"right": high.real - 0.05, "left": low.real + 0.05},
            {"bottom": low.imag + 0.02, "top": high.imag - 0.05},
        )
        choices = [(complex(xs[ha], ys[va]), {"ha": ha, "va": va}) for va in ys for ha in xs]
        arrows = [(places[arrow.tail], places[arrow.head]) for arrow in self.diagram.arrows]
        return min(choices, key=lambda choice: sum(touches(*ends, choice[0], 0.2) for ends in arrows))

    def _clear_side(self, k: int, places: Places) -> complex:
        """The first side of a dot from which no arrow leaves, or else the one furthest from any."""
        steps = [places[arrow.head] - places[k] for arrow in self.diagram.arrows if arrow.tail == k]
        return min(_SIDES, key=lambda side: max([0.3, *((step / side).real / abs(step) for step in steps)]))


def _pair(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _is_safe_as_math(node: Node) -> bool:
    """Matplotlib reads only part of TeX, so any other name is set as text."""
    names = (part.text for part in walk(node) if isinstance(part, Glyph) and part.style.endswith("name"))
    return all(name.isascii() and name.isalnum() for name in names)
