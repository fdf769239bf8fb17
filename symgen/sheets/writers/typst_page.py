"""Steps, tables and figures as calls of the functions that the Typst template defines."""

import re
from collections.abc import Sequence

from symgen.sheets.displays import Display, DisplayRow
from symgen.sheets.tree import BAR, Node, Runs
from symgen.sheets.writers.page import Cells, Page, continues
from symgen.sheets.writers.typst_math import string, write


class TypstPage(Page):
    template = "sheet.typ.j2"
    number_width = 3.8

    def words(self, text: str) -> str:
        # Inside a string nothing is markup. A very long word may break anywhere.
        text = re.sub(r"(?<=\S{30})(?=\S)", "\u200b", re.sub(r"(?<=\w)'", "’", text))
        return f"#{string(text)}" if text else ""

    def inline(self, node: Node) -> str:
        # A line may break after a relation, which a conditioning bar would be.
        source = write(node).replace(f" {write(BAR)} ", f' thick class("normal", {write(BAR)}) thick ')
        return f"${'#box() ' * continues(node)}{source}$"

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        introduces = bool(reason) and isinstance(reason[-1], str) and reason[-1].endswith(":")
        if not (displays or introduces):
            return self.prose(reason)
        parts = [f"#reason[{self.prose(reason)}]"] if reason else []
        for display in displays:
            rows = " \\\n  ".join(map(self._row, display.rows))
            flags = f"boxed: {boxed}, long: {len(display.rows) > 12}, numbered: {numbered}".lower()
            parts.append(f"#equations({flags}, $ {rows} $)")
        return "\n".join(parts)

    def with_answer_space(self, step: str, centimetres: float) -> str:
        return f"#block(breakable: false)[{step}\n#block(height: {centimetres:g}cm)]"

    def table(self, cells: Cells) -> str:
        rows = ("(" + "".join(f"[{self.prose(cell)}], " for cell in row) + ")" for row in cells)
        return "#numbers(\n  " + ",\n  ".join(rows) + ",\n)"

    def figure(self, source: str | None, caption: Runs) -> str:
        return f"#plot({string(source or '')})[{self.prose(caption)}]"

    def _row(self, entry: DisplayRow) -> str:
        # The empty box makes a leading sign a binary one.
        source = f"{write(entry.left)} & {'wide #box() ' * entry.indented}{write(entry.right)}"
        if entry.note:
            source += f"{'' if entry.is_note else ' && wide'} #note[{self.prose(entry.note)}]"
        return source
