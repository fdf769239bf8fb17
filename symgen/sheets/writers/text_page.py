"""Steps and tables for a terminal."""

from collections.abc import Sequence

from symgen.sheets.displays import Display, Ruler
from symgen.sheets.linear import linear
from symgen.sheets.tree import Node, Runs
from symgen.sheets.writers.page import Cells, Page, wrap
from symgen.sheets.writers.text_math import columns, write

WIDTH = 100
MARGIN = "    "


class TextPage(Page):
    template = "sheet.txt.j2"
    ruler = Ruler(WIDTH - len(MARGIN) - 2, lambda node: columns(write(node)), columns, indent=len(MARGIN))

    def prepare(self, node: Node) -> Node:
        return linear(node)

    def words(self, text: str) -> str:
        return text

    def inline(self, node: Node) -> str:
        return write(node).strip()

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        lines = [line for display in displays for line in self._lines(display)]
        if boxed and lines:
            width = max(map(columns, lines))
            rule = "─" * (width + 2)
            lines = [f"┌{rule}┐", *(f"│ {_padded(line, width)} │" for line in lines), f"└{rule}┘"]
        return "\n\n".join(filter(None, [self._paragraph(reason), _indented(lines)]))

    def table(self, cells: Cells) -> str:
        rows = [[self.prose(cell) for cell in row] for row in cells]
        widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["─" * width for width in widths])
        return _indented(["  ".join(map(_padded, row, widths)) for row in rows])

    def figure(self, source: str | None, caption: Runs) -> str:
        return self._paragraph(("[In a saved sheet: ", *caption, "]"))

    def _paragraph(self, runs: Runs) -> str:
        # A formula stays on one line.
        glued = "".join(run if isinstance(run, str) else self.inline(run).replace(" ", "\0") for run in runs)
        return wrap(glued.split(), WIDTH).replace("\0", " ")

    def _lines(self, display: Display) -> list[str]:
        left = max(columns(write(entry.left)) for entry in display.rows)
        lines = []
        for entry in display.rows:
            start = write(entry.left)
            rest = MARGIN * entry.indented + write(entry.right).strip()
            lines.append(" " * (left - columns(start)) + start + (" " if left else "") + rest)
        width = max(map(columns, lines))
        for place, entry in enumerate(display.rows):
            if entry.note:
                start = lines[place] if entry.is_note else _padded(lines[place], width) + MARGIN
                lines[place] = start + self.prose(entry.note)
        return lines


def _padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def _indented(lines: Sequence[str]) -> str:
    return "\n".join((MARGIN + line).rstrip() for line in lines)
