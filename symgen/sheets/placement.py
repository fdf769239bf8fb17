"""Where the vertices of a plate diagram go: a local search on a grid, for short downward arrows that do not cross."""

from collections.abc import Iterable
from itertools import combinations, product
from random import Random

from symgen.record.sheet import Diagram

Cell = complex
"""Its column, and its height as the imaginary part."""
Places = dict[int, Cell]
_FORBIDDEN, _THROUGH_VERTEX, _CROSSING, _AREA = 1000.0, 30.0, 3.0, 0.4
_CLEARANCE = 0.4
_WIDEST = 6
"""Columns that fit on the page at full size."""
_EFFORT = 1200
"""Over the square of the number of vertices, how many starts are tried."""


def corners(cells: Iterable[Cell]) -> tuple[Cell, Cell]:
    """The lower left and the upper right."""
    xs, ys = zip(*((cell.real, cell.imag) for cell in cells), strict=True)
    return complex(min(xs), min(ys)), complex(max(xs), max(ys))


def places_of(diagram: Diagram) -> Places:
    search, count = _Search(diagram), len(diagram.vertices)
    starts = (search.run(Random(seed)) for seed in range(min(12, 1 + _EFFORT // count**2)))
    return min(starts, key=lambda places: sum(search.cost(k, places) for k in places))


class _Search:
    def __init__(self, diagram: Diagram) -> None:
        self._vertices, self._arrows = diagram.vertices, [(arrow.tail, arrow.head) for arrow in diagram.arrows]
        self._plates: dict[object, list[int]] = {}
        for k, vertex in enumerate(self._vertices):
            self._plates.setdefault(vertex.plate, []).append(k)
        self._loose = self._plates.pop(None, [])

    def run(self, random: Random) -> Places:
        """Each plate starts beside or above those before it, so that it has room to grow."""
        places: Places = {}
        for members in reversed(self._plates.values()):
            low, high = corners(places.values() or [0j])
            beside = complex(random.choice([low.real - 1, high.real + 1]), random.randint(0, int(high.imag)))
            places[members[-1]] = random.choice([beside, beside, complex(0, high.imag + 1)]) if places else 0j
            for k in reversed(members[:-1]):
                self._move(k, places, random)
        for k in reversed(self._loose):
            self._move(k, places, random)
        for k in 2 * random.sample(list(places), len(places)):
            self._move(k, places, random)
        return places

    def _move(self, k: int, places: Places, random: Random) -> None:
        taken = {cell for other, cell in places.items() if other != k}
        near = {cell + complex(x, y) for cell in taken for x, y in product((-1, 0, 1), repeat=2)} - taken
        cells = sorted(near, key=lambda cell: (cell.real, cell.imag)) or [0j]
        places[k] = min(cells, key=lambda cell: self.cost(k, places | {k: cell}) + random.random() / 3)

    def cost(self, k: int, places: Places) -> float:
        """Of what depends on this vertex's place."""
        low, high = corners(places.values())
        cost = _CROSSING * max(0, high.real - low.real + 1 - _WIDEST) + _AREA * (high - low).imag
        boxes = [
            corners(own) for members in self._plates.values() if (own := [places[m] for m in members if m in places])
        ]
        cost += _AREA * sum(((high - low).real + 1) * ((high - low).imag + 1) for low, high in boxes)
        strangers = [(places[m], places[m]) for m in self._loose if m in places]
        cost += _FORBIDDEN * sum(_overlap(*pair) for pair in (*combinations(boxes, 2), *product(boxes, strangers)))
        if cost >= _FORBIDDEN:
            return cost
        drawn = [(tail, head) for tail, head in self._arrows if tail in places and head in places]
        for tail, head in drawn:
            start, end = places[tail], places[head]
            if k not in (tail, head):
                cost += _THROUGH_VERTEX * touches(start, end, places[k])
                continue
            cost += abs(end - start) + self._slant(tail, end - start)
            cost += _THROUGH_VERTEX * sum(touches(start, end, cell) for cell in places.values())
            cost += _CROSSING * sum(_cross(start, end, places[a], places[b]) for a, b in drawn)
        return cost

    def _slant(self, tail: int, step: complex) -> float:
        """Arrows run down, but for those from the step before, which run from the left."""
        kind = self._vertices[tail].kind
        if kind == "earlier":
            return 2.0 * (step.real <= 0) + 1.0 * (step.imag != 0) + 3.0 * (step.imag > 0)
        return (0.3 if kind == "constant" else 1.2) * ((step.imag >= 0) + 3 * (step.imag > 0))


def _overlap(one: tuple[Cell, Cell], other: tuple[Cell, Cell]) -> bool:
    gaps = (one[1] - other[0], other[1] - one[0])
    return all(gap.real >= 0 and gap.imag >= 0 for gap in gaps)


def touches(start: Cell, end: Cell, cell: Cell, clearance: float = _CLEARANCE) -> bool:
    along = (cell - start) / (end - start)
    return 0.01 < along.real < 0.99 and abs(along.imag) * abs(end - start) < clearance


def _cross(a: Cell, b: Cell, c: Cell, d: Cell) -> bool:
    def parts(start: Cell, end: Cell, one: Cell, other: Cell) -> bool:
        turn = (end - start).conjugate()
        return ((one - start) * turn).imag * ((other - start) * turn).imag < 0

    return parts(a, b, c, d) and parts(c, d, a, b)
