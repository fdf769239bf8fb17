"""A whole sheet as source text: its blocks, written by a page writer, in a Jinja2 template."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2

from symgen.model.sheet import Plot, Sheet, Table
from symgen.model.steps import Detail, Prose, Step
from symgen.runtime.errors import SymgenError
from symgen.sheets.displays import Equation, arrange, break_inline
from symgen.sheets.notation import Notation
from symgen.sheets.options import Options
from symgen.sheets.tree import Runs
from symgen.sheets.writers.page import Page, tidy

PlaceFigure = Callable[[Plot], str | None]
"""Draws a plot somewhere, and says how the source refers to it."""


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: list[str]


def render(sheet: Sheet, page: Page, options: Options, place: PlaceFigure = lambda plot: None) -> str:
    blocks = _Blocks(Notation(sheet.vocabulary, options), page, place)
    detail = Detail[options.detail.upper()]
    shown = [block for block in sheet.blocks if not isinstance(block, Step) or block.detail <= detail]
    sections = [
        Section(page.words(tidy(heading).strip()), [*filter(None, map(blocks.write, members))])
        for heading, members in groupby(shown, lambda block: block.section)
    ]
    context = {
        "title": page.words(tidy(sheet.title if options.title is None else options.title).strip()),
        "author": page.words(tidy(options.author or "").strip()),
        "paper": options.paper,
        "fragment": options.fragment,
        "sections": [section for section in sections if section.blocks],
    }
    return _fill(page.template, options, context).strip() + "\n"


@dataclass(frozen=True)
class _Blocks:
    notation: Notation
    page: Page
    place: PlaceFigure

    def write(self, block: Step | Table | Plot) -> str:
        if isinstance(block, Plot):
            return self.page.figure(self.place(block), self._runs(block.caption))
        if isinstance(block, Table):
            return self.page.table([[self._runs(cell) for cell in row] for row in (block.header, *block.rows)])
        equations = []
        for line in block.lines:
            left, *links = map(self.page.prepare, self.notation.chain(line))
            equations.append(Equation(left, tuple(links), self._runs(line.note)))
        ruler = self.page.ruler.narrowed(self.page.ruler.indent * block.boxed)
        return self.page.step(self._runs(block.reason), arrange(equations, ruler) if equations else [], block.boxed)

    def _runs(self, prose: Prose) -> Runs:
        runs = (tidy(run) if isinstance(run, str) else self.page.prepare(run) for run in self.notation.prose(prose))
        return break_inline(tuple(runs), self.page.ruler)


def _fill(built_in: str, options: Options, context: dict[str, Any]) -> str:
    folder = files("symgen") / "templates"
    loaders: list[jinja2.BaseLoader] = [jinja2.FileSystemLoader(str(folder))]
    own = None if options.template is None else Path(options.template).expanduser()
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, *([jinja2.FileSystemLoader(own.parent)] if own else [])]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    if own is None:
        return environment.get_template(built_in).render(context)
    try:
        source = own.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise SymgenError(f"The template {own} cannot be read ({error}). Give a UTF-8 Jinja2 file.") from error
    try:
        return environment.from_string(source).render(context)
    except (jinja2.TemplateError, TypeError) as error:
        where = f" on line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise SymgenError(
            f"The template {own} fails{where}: {error}. Correct it; it receives {', '.join(context)}."
        ) from error
