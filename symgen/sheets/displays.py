"""Arranging the lines of a step: alignment, continuation lines and notes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from symgen.sheets.breaking import Measure, break_lines
from symgen.sheets.tree import Node, Runs, row

NOTHING = row()


@dataclass(frozen=True)
class Ruler:
    """Lengths in the unit of one output: ems on paper, columns in a terminal."""

    width: float
    formula: Measure
    words: Callable[[str], float]
    indent: float
    note_scale: float = 1.0

    def runs(self, runs: Runs) -> float:
        return sum(self.words(run) if isinstance(run, str) else self.formula(run) for run in runs)

    def narrowed(self, by: float) -> "Ruler":
        return replace(self, width=self.width - by)


@dataclass(frozen=True)
class Equation:
    left: Node
    links: tuple[Node, ...]
    """Each relation with the term after it."""
    note: Runs


@dataclass(frozen=True)
class DisplayRow:
    """Rows align between `left` and `right`. A row with only a note carries it under its equation."""

    left: Node = NOTHING
    right: Node = NOTHING
    indented: bool = False
    note: Runs = ()

    @property
    def is_note(self) -> bool:
        return self.left == self.right == NOTHING


@dataclass(frozen=True)
class Display:
    rows: tuple[DisplayRow, ...]
    overflows: bool
    """Whether something unbreakable is too wide, so that the display has to be set smaller."""
    equations: tuple[Equation, ...]
    """What the rows were arranged from."""


def arrange(equations: Sequence[Equation], ruler: Ruler) -> list[Display]:
    """One display, unless a long left side would leave the other lines no room."""
    left = max((ruler.formula(equation.left) for equation in equations if equation.links), default=0.0)
    right = max(ruler.formula(link) for equation in equations for link in equation.links or [equation.left])
    if left + right <= ruler.width or left <= 0.35 * ruler.width:
        return [_noted([_aligned(equation, ruler.narrowed(left)) for equation in equations], equations, ruler)]
    starts = [place for place, equation in enumerate(equations) if place and equation.left != NOTHING]
    if starts:
        spans = zip([0, *starts], [*starts, len(equations)], strict=True)
        return [display for start, end in spans for display in arrange(equations[start:end], ruler)]
    return [_noted([_stacked(equation, ruler) for equation in equations], equations, ruler)]


def break_inline(runs: Runs, ruler: Ruler) -> Runs:
    """Prose whose long formulas are cut into stretches that a paragraph can wrap."""
    wrapped: list[str | Node] = []
    for run in runs:
        if isinstance(run, str) or ruler.formula(run) <= 0.6 * ruler.width:
            wrapped.append(run)
        else:
            lines = break_lines(run, 0.5 * ruler.width, ruler.formula)
            wrapped += [part for line in lines for part in (" ", line)][1:]
    return tuple(wrapped)


def _aligned(equation: Equation, ruler: Ruler) -> list[DisplayRow]:
    rows: list[DisplayRow] = []
    may_extend = False
    for link in equation.links or [equation.left]:
        if may_extend and ruler.formula(longer := row(rows[-1].right, link)) <= ruler.width:
            rows[-1] = replace(rows[-1], right=longer)
            continue
        first, *rest = _lines(link, ruler)
        left = equation.left if equation.links and not rows else NOTHING
        rows += [DisplayRow(left, first), *(DisplayRow(right=line, indented=True) for line in rest)]
        may_extend = not rest
    return [*rows[:-1], replace(rows[-1], note=equation.note)]


def _stacked(equation: Equation, ruler: Ruler) -> list[DisplayRow]:
    lines = _lines(row(equation.left, *equation.links), ruler.narrowed(ruler.indent))
    continues = equation.left == NOTHING
    rows = [DisplayRow(right=line, indented=continues or place > 0) for place, line in enumerate(lines)]
    return [*rows[:-1], replace(rows[-1], note=equation.note)]


def _lines(node: Node, ruler: Ruler) -> list[Node]:
    if ruler.formula(node) <= ruler.width:
        return [node]
    return break_lines(node, ruler.width - 2 * ruler.indent, ruler.formula)


def _noted(groups: list[list[DisplayRow]], equations: Sequence[Equation], ruler: Ruler) -> Display:
    """Leave the notes in a column on the right if all fit there, and otherwise move each under its line."""
    rows = [entry for group in groups for entry in group]
    room = ruler.width - max(ruler.formula(entry.left) for entry in rows)
    used = max(ruler.formula(entry.right) + ruler.indent * entry.indented for entry in rows)
    notes = ruler.note_scale * max(ruler.runs(entry.note) for entry in rows)
    if notes and used + 2 * ruler.indent + notes > room:
        rows = [new for old in rows for new in (replace(old, note=()), *_note_rows(old.note, room, ruler))]
        used = max(used, *(ruler.indent + ruler.note_scale * ruler.runs(entry.note) for entry in rows))
    return Display(tuple(rows), used > room, tuple(equations))


def _note_rows(note: Runs, room: float, ruler: Ruler) -> list[DisplayRow]:
    ruler = replace(ruler, width=(room - ruler.indent) / ruler.note_scale)
    lines: list[list[str | Node]] = []
    # The arrow shows that the note is on the line above it, and not on the next.
    for run in break_inline(("↑ ", *note) if any(note) else (), ruler):
        for word in re.findall(r"\s*\S+|\s+", run) if isinstance(run, str) else [run]:
            sticks = isinstance(word, str) and not word[0].isspace()
            if lines and (sticks or ruler.runs((*lines[-1], word)) <= ruler.width):
                lines[-1].append(word)
            else:
                lines.append([word.lstrip() if isinstance(word, str) else word])
    return [DisplayRow(indented=True, note=_merged(line)) for line in lines]


def _merged(runs: Sequence[str | Node]) -> Runs:
    merged: list[str | Node] = []
    for run in runs:
        if isinstance(run, str) and merged and isinstance(merged[-1], str):
            merged[-1] += run
        else:
            merged.append(run)
    return tuple(merged)
