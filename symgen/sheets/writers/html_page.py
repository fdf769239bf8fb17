"""Steps, tables and figures as HTML that needs no script.

Browsers do not break formulas. So a wide display is also arranged for a phone, and the style sheet picks one.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from html import escape
from typing import Any, NamedTuple

from symgen.files import TEMPLATES
from symgen.sheets.breaking import break_lines
from symgen.sheets.displays import NOTHING, Display, DisplayRow, arrange
from symgen.sheets.tree import Node, Runs
from symgen.sheets.writers.mathml import math
from symgen.sheets.writers.page import PAPER, Cells, Page

PHONE = replace(PAPER, width=21.0, indent=1.0, note_scale=0.0)
"""Notes take no room there, because they go below and wrap."""
BREAKPOINTS = (18, 22, 26, 30, 34, 38, 44)
"""In ems. A display gives way to its narrow form in a column that is narrower than the first of these that holds it."""
INLINE_WIDTH = 13.0
FONT = TEMPLATES / "web" / "math.woff2"


class Hyperlink(NamedTuple):
    href: str
    words: str
    rel: str = ""


@dataclass(frozen=True)
class HtmlPage(Page):
    links: Sequence[Hyperlink] = ()
    """To the pages around this one."""
    contents: Sequence[tuple[Hyperlink, Sequence[Hyperlink]]] = ()
    """For the front page of a site: each chapter, with its parts."""
    font: str = ""
    """The address of the font, if the page is not to carry it."""

    template = "sheet.html.j2"
    number_width = 3.8

    def context(self) -> dict[str, Any]:
        font = self.font or _embedded_font()
        return {"links": self.links, "contents": self.contents, "font": font, "breakpoints": BREAKPOINTS}

    def words(self, text: str) -> str:
        return escape(text)

    def inline(self, node: Node) -> str:
        width = PHONE.formula(node)
        parts = break_lines(node, INLINE_WIDTH, PHONE.formula) if width > INLINE_WIDTH + 4 else [node]
        return "<wbr>".join(math(part, attributes=_fitted(PHONE.formula(part))) for part in parts)

    def prose(self, runs: Runs) -> str:
        """A line never breaks between a formula and the punctuation after it."""
        parts, taken = [], 0
        for run, after in zip(runs, (*runs[1:], ""), strict=False):
            if isinstance(run, str):
                parts.append(self.words(run[taken:]))
                taken = 0
                continue
            marks = after[: len(after) - len(after.lstrip(".,:;)?"))] if isinstance(after, str) else ""
            head, gap, last = self.inline(run).rpartition("<wbr>")
            parts.append(head + gap + (f'<span class="whole">{last}{marks}</span>' if marks else last))
            taken = len(marks)
        return "".join(parts)

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        paragraph = f"<p>{self.prose(reason)}</p>" if reason else ""
        return "\n".join(filter(None, [paragraph, *(self.display(display, boxed, numbered) for display in displays)]))

    def with_answer_space(self, step: str, centimetres: float) -> str:
        return f'{step}\n<div class="room" style="--room:{centimetres:g}cm"></div>'

    def table(self, cells: Cells) -> str:
        header = "".join(f'<th scope="col">{self.prose(cell)}</th>' for cell in cells[0])
        rows = "\n".join(f"<tr>{''.join(f'<td>{self.prose(cell)}</td>' for cell in row)}</tr>" for row in cells[1:])
        columns = len(cells[0])
        # A phone shows a short, wide table transposed.
        shape = f' class="flat" style="--columns:{columns}"' if columns >= max(4, len(cells) + 1) else ""
        table = f"<table{shape}>\n<thead><tr>{header}</tr></thead>\n<tbody>{rows}</tbody>\n</table>"
        return f'<div class="table">{table}</div>'

    def figure(self, source: str | None, caption: Runs) -> str:
        image = f'<img src="{source}" alt="A figure, which its caption describes">' if source else ""
        return f"<figure>{image}<figcaption>{self.prose(caption)}</figcaption></figure>"

    def display(self, display: Display, boxed: bool = False, numbered: bool = False) -> str:
        frame = 2.0 * boxed
        width = _width(display) + frame + self.number_width * numbered
        forms, classes = self._rows(display, frame + self.number_width * numbered), ["display"]
        if width > BREAKPOINTS[0]:
            narrow = "".join(self._rows(own, frame, True) for own in arrange(display.equations, PHONE.narrowed(frame)))
            forms = f'<div class="wide">{forms}</div><div class="narrow">{narrow}</div>'
            classes.append(f"needs-{next((least for least in BREAKPOINTS if least >= width), BREAKPOINTS[-2])}")
        classes += ["numbered"] if numbered else []
        return f'<div class="{" ".join(classes)}"><div{" class=boxed" if boxed else ""}>{forms}</div></div>'

    def _rows(self, display: Display, margin: float, is_narrow: bool = False) -> str:
        cells = "".join(self._row(entry, is_narrow) for entry in _with_whole_notes(display.rows))
        width = _width(
            replace(display, rows=tuple(replace(own, note=()) for own in display.rows)) if is_narrow else display
        )
        return f'<div class="rows"{_fitted(width + margin)}>{cells}</div>'

    def _row(self, entry: DisplayRow, is_narrow: bool) -> str:
        left = "" if entry.left == NOTHING else f'<span class="left">{math(entry.left, True)}</span>'
        place = "right indented" if entry.indented else "right"
        right = "" if entry.right == NOTHING else f'<span class="{place}">{math(entry.right, True)}</span>'
        below = " below" if entry.is_note or is_narrow else ""
        return left + right + (f'<span class="note{below}">{self.prose(entry.note)}</span>' if entry.note else "")


def _with_whole_notes(rows: Sequence[DisplayRow]) -> list[DisplayRow]:
    """The browser wraps a note below its line, so its rows are joined again."""
    whole: list[DisplayRow] = []
    for entry in rows:
        if entry.is_note and whole and whole[-1].is_note:
            whole[-1] = replace(entry, note=(*whole[-1].note, " ", *entry.note))
        else:
            whole.append(entry)
    return whole


def _width(display: Display) -> float:
    rows = [entry for entry in display.rows if not entry.is_note]
    notes = max((PAPER.note_scale * PAPER.runs(entry.note) + PAPER.indent for entry in rows if entry.note), default=0)
    right = max(PAPER.formula(entry.right) + PHONE.indent * entry.indented for entry in rows)
    return max(PAPER.formula(entry.left) for entry in rows) + right + notes


def _fitted(width: float) -> str:
    """With its width, the style sheet sets a formula smaller where the column is narrower."""
    return f' style="--width:{width:.1f}"' if width > INLINE_WIDTH else ""


@cache
def _embedded_font() -> str:
    return "data:font/woff2;base64," + base64.b64encode(FONT.read_bytes()).decode()
