"""A whole document as source text: its blocks, written by a page writer, in a Jinja2 template."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from typing import Any

import jinja2
import sympy as sp

from symgen.files import TEMPLATES, decoded, protect
from symgen.record.sheet import Diagram, Heading, Plot, Sheet, Table, Vocabulary
from symgen.record.steps import Detail, Prose, Step
from symgen.runtime.errors import SymgenError
from symgen.sheets.displays import Equation, arrange, break_inline
from symgen.sheets.figures import Picture
from symgen.sheets.notation import Notation
from symgen.sheets.options import Options
from symgen.sheets.plates import LabelledDiagram
from symgen.sheets.tree import Runs
from symgen.sheets.writers.page import Page, tidy

PlaceFigure = Callable[[Picture], str | None]
"""Draws a plot somewhere, and says how the source refers to it."""


@dataclass(frozen=True)
class DocumentPart:
    content: "Sheet | Collection"
    options: Options

    @property
    def title(self) -> str:
        return self.content.title if self.options.title is None else self.options.title


@dataclass(frozen=True)
class Collection:
    """Several sheets, or collections of them, under one title. Each keeps its own notation."""

    title: str
    parts: tuple[DocumentPart, ...]
    is_booklet: bool = False

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary("n", frozenset().union(*(part.content.vocabulary.observed for part in self.parts)))


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: list[str]
    level: int


def render(content: Sheet | Collection, page: Page, options: Options, place: PlaceFigure = lambda plot: None) -> str:
    document, is_booklet = DocumentPart(content, options), isinstance(content, Collection) and content.is_booklet
    # The headings inside sheets are on one level, below those of files and derivations.
    deepest = 3 if is_booklet else 1 if isinstance(content, Sheet) else 2

    figures = count(1)

    def words(text: str | None) -> str:
        return page.words(tidy(text or "").strip())

    def sections(member: DocumentPart, heading: str, level: int) -> Iterator[Section]:
        blocks = _Blocks(Notation(member.content.vocabulary, member.options), page, place, options.numbered, figures)
        remarks = [blocks.write(Step("", "remark", paragraph)) for paragraph in _paragraphs(member.options.remarks)]
        yield Section(words(heading), page.paginated(remarks), level)
        if isinstance(member.content, Collection):
            for part in member.content.parts:
                yield from sections(part, part.title, level + 1)
            return
        detail = Detail[member.options.detail.upper()]
        shown = [block for block in member.content.blocks if not isinstance(block, Step) or block.detail <= detail]
        for name, group in groupby(shown, lambda block: block.section):
            if sources := page.paginated([*filter(None, map(blocks.write, group))]):
                yield Section(blocks.heading(name) if isinstance(name, Heading) else words(name), sources, deepest)

    context = {
        "title": words(document.title),
        "subtitle": words(options.subtitle),
        "author": words(options.author),
        "date": words(options.date),
        "paper": options.paper,
        "fragment": options.fragment,
        "booklet": is_booklet,
        "sections": [section for section in sections(document, "", 0) if section.heading or section.blocks],
    }
    return _fill(page.template, options, context | page.context()).strip() + "\n"


def written(step: Step, vocabulary: Vocabulary, page: Page, options: Options) -> str:
    """One step, outside any document."""
    return _Blocks(Notation(vocabulary, options), page, lambda plot: None, False, count(1)).write(step)


def _paragraphs(remarks: str | Sequence[str | sp.Basic]) -> list[Prose]:
    """An empty line starts a new one."""
    paragraphs: list[Prose] = [()]
    for part in [remarks.strip()] if isinstance(remarks, str) else remarks:
        first, *rest = re.split(r"\s*\n\s*\n\s*", part) if isinstance(part, str) else [part]
        paragraphs[-1] += (first,)
        paragraphs += [(text,) for text in rest]
    return [paragraph for paragraph in paragraphs if any(part != "" for part in paragraph)]


@dataclass(frozen=True)
class _Blocks:
    notation: Notation
    page: Page
    place: PlaceFigure
    numbered: bool
    figures: Iterator[int]

    def heading(self, name: Heading) -> str:
        return self.page.prose(self._runs(name.prose))

    def write(self, block: Step | Table | Plot) -> str:
        if isinstance(block, Diagram):
            named = (part for vertex in block.vertices for part in (vertex.label, vertex.plate) if part is not None)
            if source := self.place(LabelledDiagram(block, {part: self.notation.layout(part) for part in named})):
                return self.page.figure(source, self._caption(block))
        if isinstance(block, Plot):
            return self.page.figure(self.place(block), self._caption(block))
        if isinstance(block, Table):
            return self.page.table([[self._runs(cell) for cell in row] for row in (block.header, *block.rows)])
        equations = []
        for line in block.lines:
            left, *links = map(self.page.prepare, self.notation.chain(line))
            equations.append(Equation(left, tuple(links), self._runs(line.note)))
        ruler = self.page.ruler.narrowed(self.page.ruler.indent * block.boxed + self.page.number_width * self.numbered)
        displays = arrange(equations, ruler) if equations else []
        source = self.page.step(self._runs(block.reason), displays, block.boxed, self.numbered)
        return self.page.with_answer_space(source, block.room) if block.room else source

    def _caption(self, figure: Plot | Diagram) -> Runs:
        return self._runs((f"Figure {next(self.figures)}. ", *figure.caption))

    def _runs(self, prose: Prose) -> Runs:
        runs = (tidy(run) if isinstance(run, str) else self.page.prepare(run) for run in self.notation.prose(prose))
        return break_inline(tuple(runs), self.page.ruler)


class _Loader(jinja2.FileSystemLoader):
    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        source, file, is_current = super().get_source(environment, template)
        protect(Path(file))
        return source, file, is_current


def _fill(built_in: str, options: Options, context: dict[str, Any]) -> str:
    own = None if options.template is None else Path(options.template).expanduser()
    environment = jinja2.Environment(
        loader=_Loader([TEMPLATES, own.parent] if own else TEMPLATES, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    if own is None:
        return environment.get_template(built_in).render(context)
    protect(own)
    try:
        source = decoded(own.read_bytes())
    except (OSError, UnicodeError) as error:
        raise SymgenError(f"The template {own} cannot be read ({error}). Give a UTF-8 Jinja2 file.") from error
    try:
        return environment.from_string(source).render(context)
    except (jinja2.TemplateError, TypeError) as error:
        where = f" on line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise SymgenError(
            f"The template {own} fails{where}: {error}. Correct it; it receives {', '.join(context)}."
        ) from error
