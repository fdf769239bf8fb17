"""Steps, tables and figures as Markdown that Jupyter and GitHub both render."""

import re
from collections.abc import Sequence

from symgen.sheets.displays import Display
from symgen.sheets.tree import Node, Runs
from symgen.sheets.writers.latex_math import WebMath
from symgen.sheets.writers.latex_page import aligned_rows
from symgen.sheets.writers.page import Cells, Page

# A dollar needs an element of its own, or MathJax pairs it with the next one.
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "$": r"<span>\$</span>", "[": "&#91;", "]": "&#93;"}


class MarkdownPage(Page):
    template = "sheet.md.j2"
    math = WebMath()

    def words(self, text: str) -> str:
        return re.sub(r"[\\`*_#|~<>&$\[\]]", lambda found: _ENTITIES.get(found[0], "\\" + found[0]), text)

    def inline(self, node: Node) -> str:
        return f"${self.math.formula(node)}$"

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        # Text that starts like an item of a list is not one.
        paragraph = re.sub(r"^(\d+(?=[.)] )|(?=[-+] ))", r"\1\\", self.prose(reason).strip())
        return "\n\n".join(filter(None, [paragraph, *(self._display(display, boxed) for display in displays)]))

    def table(self, cells: Cells) -> str:
        header, *rows = ([self.prose(cell) for cell in row] for row in cells)
        lines = [header, ["---"] * len(header), *rows]
        return "\n".join(f"| {' | '.join(map(_without_bars, line))} |" for line in lines)

    def figure(self, source: str | None, caption: Runs) -> str:
        return f"![Figure]({source})\n\n{self.prose(caption)}".strip()

    def _display(self, display: Display, boxed: bool) -> str:
        lines = aligned_rows(display, self.math.formula, self._note)
        body = "\n".join([r"\begin{aligned}", *lines, r"\end{aligned}"] if len(lines) > 1 else lines)
        return f"$$\n\\boxed{{{body}}}\n$$" if boxed else f"$$\n{body}\n$$"

    def _note(self, note: Runs) -> str:
        parts = (self.math.words(run) if isinstance(run, str) else self.math.formula(run) for run in note)
        return rf"{{\small {' '.join(parts)}}}"


def _without_bars(cell: str) -> str:
    """A bar in a formula would end the cell."""
    return re.sub(r"(?<!\\)\|", r"\\vert ", cell)
