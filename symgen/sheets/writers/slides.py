"""Steps, tables and figures on 16:9 slides, in the markup of a paper page."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from symgen.sheets.displays import Display, DisplayRow
from symgen.sheets.tree import Node, Runs
from symgen.sheets.widths import typeset_height
from symgen.sheets.writers.latex_page import LatexPage
from symgen.sheets.writers.page import SLIDE_WIDTH, Cells, Page
from symgen.sheets.writers.typst_page import TypstPage

HEIGHT = 17.5
"""In ems: the templates set 11 pt type in 6.8 cm, and shrink a slide that is higher."""
LINE, ROW_GAP, GAP, FRAME = 1.25, 0.6, 0.9, 1.6
SHRINKS_BY = 1.15
"""A step that is this much too high stays whole."""
MOST_DISPLAYS = 2
TABLE_ROWS = 8


@dataclass(frozen=True)
class _Part:
    """What is never split between two slides."""

    source: str
    height: float
    kind: Literal["words", "lead-in", "display", "result"]
    goes_on: bool = False
    """Whether it finishes the sentence before it, as "subject to" does."""


class _Block(str):
    parts: Sequence[_Part]


def _block(parts: Sequence[_Part]) -> _Block:
    block = _Block("".join(part.source for part in parts))
    block.parts = parts
    return block


class Slides(Page):
    """A slide holds one move, or two short ones, and ends at a boxed result."""

    def __init__(self, paper: Page) -> None:
        self._paper, self.template = paper, paper.template.replace("sheet", "slides")
        self.ruler, self.number_width = replace(paper.ruler, width=SLIDE_WIDTH), paper.number_width

    def words(self, text: str) -> str:
        return self._paper.words(text)

    def inline(self, node: Node) -> str:
        return self._paper.inline(node)

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        height = self._prose_height(reason)
        if not displays:
            leads = bool(reason) and isinstance(reason[-1], str) and reason[-1].endswith(":")
            return _block([_Part(self._paper.step(reason, [], False, False), height, "lead-in" if leads else "words")])
        frame = GAP + FRAME * boxed
        kind: Literal["result", "display"] = "result" if boxed else "display"
        whole = height + sum(frame + _rows_height(display.rows) for display in displays)
        if whole <= SHRINKS_BY * HEIGHT:
            goes_on = bool(reason) and isinstance(reason[0], str) and reason[0][:1].islower()
            return _block([_Part(self._paper.step(reason, displays, boxed, numbered), whole, kind, goes_on)])
        parts = []
        for display in displays:
            stretches = [*_stretches(display.rows, HEIGHT - frame - height, HEIGHT - frame)]
            for rows in stretches:
                # One number to a display, so that the numbers are the handout's.
                is_last = rows is stretches[-1]
                source = self._paper.step(reason, [replace(display, rows=rows)], boxed, numbered and is_last)
                parts.append(_Part(source, height + frame + _rows_height(rows), kind))
                reason, height = (), 0.0
        return _block(parts)

    def table(self, cells: Cells) -> str:
        header, *rows = cells
        size = math.ceil(len(rows) / math.ceil(len(rows) / TABLE_ROWS)) if rows else 1
        pages = [[header, *rows[start : start + size]] for start in range(0, len(rows) or 1, size)]
        return _block([_Part(self._paper.table(page), GAP + 1.45 * len(page), "display") for page in pages])

    def figure(self, source: str | None, caption: Runs) -> str:
        return _block([_Part(self._paper.figure(source, caption), HEIGHT - 2 * LINE, "result")] if source else [])

    def paginated(self, blocks: list[str]) -> list[str]:
        slides: list[list[_Part]] = []
        for part in (part for block in blocks if isinstance(block, _Block) for part in block.parts):
            if slides and _has_room(slides[-1], part):
                slides[-1].append(part)
            else:
                lead = [slides[-1].pop()] if slides and slides[-1][-1].kind == "lead-in" else []
                slides.append([*lead, part])
        return ["\n\n".join(part.source for part in slide) for slide in slides if slide]

    def _prose_height(self, runs: Runs) -> float:
        return LINE * math.ceil(0.92 * self.ruler.runs(runs) / SLIDE_WIDTH) + ROW_GAP if runs else 0.0


def latex_page(slides: bool) -> Page:
    return Slides(LatexPage(is_slide=True)) if slides else LatexPage()


def typst_page(slides: bool) -> Page:
    return Slides(TypstPage()) if slides else TypstPage()


def _has_room(slide: Sequence[_Part], part: _Part) -> bool:
    shown = [own.kind for own in slide if own.kind in ("display", "result")]
    is_done = "result" in shown or len(shown) >= MOST_DISPLAYS
    height = sum(own.height for own in (*slide, part))
    # A closing remark would look lost on a slide of its own.
    return height <= 1.08 * HEIGHT if part.kind == "words" or part.goes_on else height <= HEIGHT and not is_done


def _rows_height(rows: Sequence[DisplayRow]) -> float:
    return sum(max(typeset_height(entry.left), typeset_height(entry.right)) + ROW_GAP for entry in rows) - ROW_GAP


def _stretches(rows: Sequence[DisplayRow], first_room: float, room: float) -> Iterator[tuple[DisplayRow, ...]]:
    """Cut before a row that starts a relation where one will do, and never between a row and its note."""
    start, space = 0, first_room
    while start < len(rows):
        ends = [end for end in range(start + 1, len(rows) + 1) if end == len(rows) or not rows[end].is_note]
        fitting = [end for end in ends if _rows_height(rows[start:end]) <= space] or ends[:1]
        end = max([end for end in fitting if end == len(rows) or not rows[end].indented] or fitting)
        yield tuple(rows[start:end])
        start, space = end, room
