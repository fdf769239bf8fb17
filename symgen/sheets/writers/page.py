"""What the writers of whole pages have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from symgen.sheets.displays import Display, Ruler
from symgen.sheets.tree import Infix, Node, Runs, items_of
from symgen.sheets.widths import typeset_width, words_width

PAPER = Ruler(width=40.5, formula=typeset_width, words=words_width, indent=2.0, note_scale=0.92)
"""The templates set 11 pt type on a 16 cm line, which is 41.5 em."""
SLIDE_WIDTH = 36.5
"""A slide's line is 14.4 cm."""

Cells = Sequence[Sequence[Runs]]
"""The rows of a table, with the header first."""


class Page(ABC):
    template: str
    ruler = PAPER
    number_width = 0.0
    """The room for an equation's number, where the output has them."""

    def context(self) -> dict[str, Any]:
        """What its template receives, beside the document."""
        return {}

    def paginated(self, blocks: list[str]) -> list[str]:
        """The blocks of one section, as its template takes them."""
        return blocks

    def prepare(self, node: Node) -> Node:
        """The formula as this output shows it, before lines are broken."""
        return node

    @abstractmethod
    def words(self, text: str) -> str: ...

    @abstractmethod
    def inline(self, node: Node) -> str: ...

    @abstractmethod
    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str: ...

    @abstractmethod
    def table(self, cells: Cells) -> str: ...

    @abstractmethod
    def figure(self, source: str | None, caption: Runs) -> str: ...

    def with_answer_space(self, step: str, centimetres: float) -> str:
        """The step, and on paper a blank space below it."""
        return step

    def prose(self, runs: Runs) -> str:
        return "".join(self.words(run) if isinstance(run, str) else self.inline(run) for run in runs)

    def column_widths(self, cells: Cells) -> list[float]:
        return [max(map(self.ruler.runs, column)) for column in zip(*cells, strict=True)]


def continues(node: Node) -> bool:
    """Whether the node starts with the sign of a broken formula, which needs something to its left."""
    return any(isinstance(item, Infix) and item.kind == "sign" for item in items_of(node)[:1])


def tidy(text: str) -> str:
    """Text on one line, without control characters."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text)


def wrap(words: Sequence[str], width: int, indent: str = "") -> str:
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word if lines else word)
    return "\n".join(lines)
