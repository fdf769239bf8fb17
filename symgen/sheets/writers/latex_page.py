"""Steps, tables and figures as LaTeX."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from symgen.sheets.displays import NOTHING, Display, DisplayRow
from symgen.sheets.tree import Glyph, Infix, Node, Runs, items_of, walk
from symgen.sheets.writers.latex_math import LatexMath
from symgen.sheets.writers.latex_text import count_unknown, escape
from symgen.sheets.writers.page import PAPER, SLIDE_WIDTH, Cells, Page, continues, wrap

SOURCE_WIDTH = 100
ROWS_KEPT_TOGETHER = 12
CODE_POINT_WIDTH = 4.5


def _words_width(text: str) -> float:
    return PAPER.words(text) + CODE_POINT_WIDTH * count_unknown(text)


def _formula_width(node: Node) -> float:
    names = "".join(part.text for part in walk(node) if isinstance(part, Glyph) and part.style != "sign")
    return PAPER.formula(node) + CODE_POINT_WIDTH * count_unknown(names)


class LatexPage(Page):
    template = "sheet.tex.j2"
    math = LatexMath()
    ruler = replace(PAPER, formula=_formula_width, words=_words_width)
    number_width = 3.8

    def __init__(self, is_slide: bool = False) -> None:
        self.ruler = replace(self.ruler, width=SLIDE_WIDTH) if is_slide else self.ruler
        self._is_slide = is_slide
        self._figure_size = r"width=0.8\linewidth" + (r",height=5.4cm,keepaspectratio" if is_slide else "")

    def words(self, text: str) -> str:
        # A very long word, such as a file name, may break anywhere.
        return r"\allowbreak{}".join(map(escape, re.split(r"(?<=\S{30})(?=\S)", text)))

    def inline(self, node: Node) -> str:
        return f"${'{}' * continues(node)}{self.math.write(node).strip()}$"

    def step(self, reason: Runs, displays: Sequence[Display], boxed: bool, numbered: bool) -> str:
        # No blank line comes before a display, so TeX keeps it on the page of its reason.
        parts = [self._paragraph(reason), *(self._display(display, boxed, numbered) for display in displays)]
        return "\n".join(filter(None, parts))

    def with_answer_space(self, step: str, centimetres: float) -> str:
        return f"{step}\n\\par\\nopagebreak\\rule{{0pt}}{{{centimetres:g}cm}}"

    def table(self, cells: Cells) -> str:
        widths = self.column_widths(cells)
        room = self.ruler.width - 1.2 * len(widths)
        columns = "l" * len(widths)
        is_wide = sum(widths) > room
        shrinks = len(widths) > 4 or (self._is_slide and sum(widths) < 1.5 * room)
        if is_wide and not shrinks:
            shares = [min(width, room / 2) for width in widths]
            columns = "".join(f"p{{{room * share / sum(shares):.1f}em}}" for share in shares)
        # The empty group stops the line above from reading a leading [ or * as its own argument.
        header, *rows = (re.sub(r"^(?=[\[*(])", "{}", " & ".join(map(self.prose, row))) + r" \\" for row in cells)
        if is_wide and shrinks:
            table = _environment("tabular", [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"], columns)
            return _environment("center", [rf"\resizebox{{\linewidth}}{{!}}{{{table}}}"])
        if len(rows) > 2 * ROWS_KEPT_TOGETHER:
            lines = [r"\toprule", header, r"\midrule", r"\endhead", *rows, r"\bottomrule"]
            return _environment("longtable", lines, columns)
        table = _environment("tabular", [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"], columns)
        return _environment("center", [table])

    def figure(self, source: str | None, caption: Runs) -> str:
        if source is None:
            return "% A figure stands here when the sheet is saved to a file."
        picture = rf"\includegraphics[{self._figure_size}]{{{source}}}\par\nopagebreak"
        return _environment("center", [picture, r"\small " + self._paragraph(caption)])

    def _paragraph(self, runs: Runs) -> str:
        words = re.findall(r"(?:\\.|\$(?:\\.|[^$\\])*\$|[^ ])+", self.prose(runs))
        return wrap(words, SOURCE_WIDTH)

    def _display(self, display: Display, boxed: bool, numbered: bool) -> str:
        lines = aligned_rows(display, self.math.write, lambda note: rf"\text{{\small {self.prose(note)}}}")
        lines = [wrap(_terms(line), SOURCE_WIDTH - 4, "  ") for line in lines]
        # A number stands beside the middle of its display, unless that is long enough to break across pages.
        if len(lines) > (ROWS_KEPT_TOGETHER if numbered else 1) and not (boxed or display.overflows):
            if numbered:
                lines = [line.removesuffix(r"\\") + r"\notag \\" for line in lines[:-1]] + lines[-1:]
            source = _environment("align" if numbered else "align*", lines)
            return f"{{\\allowdisplaybreaks\n{source}}}" if len(lines) > ROWS_KEPT_TOGETHER else source
        body = _environment("aligned", lines) if len(lines) > 1 else lines[0]
        if boxed:
            body = rf"\boxed{{{body}}}"
        if display.overflows:
            body = rf"\resizebox{{{0.88 if numbered else 0.98}\linewidth}}{{!}}{{$\displaystyle {body}$}}"
        return _environment("equation", [body]) if numbered else f"\\[\n{_indented(body)}\n\\]"


def aligned_rows(display: Display, formula: Callable[[Node], str], note: Callable[[Runs], str]) -> list[str]:
    """The rows of an `aligned` environment; a single row needs no alignment marks."""
    if len(display.rows) == 1:
        only = display.rows[0]
        parts = [formula(only.left), formula(only.right), rf"\qquad {note(only.note)}" if only.note else ""]
        return [" ".join(filter(None, map(str.strip, parts)))]
    lines = []
    for entry in display.rows:
        remark = "" if not entry.note else note(entry.note) if entry.is_note else f" && {note(entry.note)}"
        lines.append(f"{formula(entry.left)} &{_lead(entry)}{formula(entry.right).strip()}{remark}".strip())
    return [rf"{line} \\" for line in lines[:-1]] + lines[-1:]


def _terms(source: str) -> list[str]:
    """Source cut before each sign or note that is outside all brackets."""
    terms: list[str] = []
    for part in re.split(r" (?=[-+=] |&& |\\qquad |\\\\.* )", source):
        if terms and sum(map(terms[-1].count, "{([")) > sum(map(terms[-1].count, "})]")):
            terms[-1] += f" {part}"
        else:
            terms.append(part)
    return terms


def _lead(entry: DisplayRow) -> str:
    if entry.indented:
        return r"\qquad "
    return "" if entry.right != NOTHING and isinstance(items_of(entry.right)[0], Infix) else " "


def _environment(name: str, lines: Sequence[str], argument: str = "") -> str:
    opening = rf"\begin{{{name}}}" + (f"{{{argument}}}" if argument else "")
    return "\n".join([opening, *map(_indented, lines), rf"\end{{{name}}}"])


def _indented(source: str) -> str:
    return "  " + source.replace("\n", "\n  ")
