"""Everything that the server shows, made once before it starts."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from symgen.derive.derivation import Derivation
from symgen.files import TEMPLATES
from symgen.sheets.document import DocumentPart, render
from symgen.sheets.figures import embedded
from symgen.sheets.options import suited
from symgen.sheets.site import INDEX, address_of, links_around
from symgen.sheets.writers.html_page import FONT, HtmlPage, Hyperlink
from symgen.web.exercises import Exercise, exercises_of, keys_for
from symgen.web.feedback import Submission, feedback

SCRIPT = TEMPLATES / "web" / "practice.js"


@dataclass(frozen=True)
class Chapter:
    """A model file's sheet, and the derivations on it."""

    stem: str
    part: DocumentPart
    derivations: Sequence[tuple[Derivation, DocumentPart]]


@dataclass(frozen=True)
class File:
    content: bytes
    kind: str = "text/html"

    @cached_property
    def tag(self) -> str:
        return f'W/"{_digest(self.content)}"'


@dataclass(frozen=True)
class _PracticePage(HtmlPage):
    exercises: Mapping[str, Exercise] = field(default_factory=dict)

    template = "web/practice.html.j2"

    def context(self) -> dict[str, Any]:
        own = list(self.exercises.values())
        # A browser keeps its answers under this, so they do not turn up on another model's page.
        version = _digest(repr([(name, each.prompt, each.hints) for name, each in self.exercises.items()]).encode())
        return super().context() | {"exercises": self.exercises, "keys": keys_for(own), "version": version}


class Site:
    def __init__(self) -> None:
        self.files = {
            FONT.name: File(FONT.read_bytes(), "font/woff2"),
            SCRIPT.name: File(SCRIPT.read_bytes(), "text/javascript"),
        }
        self.exercises: dict[str, Exercise] = {}
        self._practices: dict[str, dict[str, dict[str, Exercise]]] = {}
        """By chapter, by page, and by name."""
        self.chapters: dict[str, Chapter] = {}

    def add(self, chapter: Chapter) -> None:
        """Each marker is tried once, so that no student waits for it to be made."""
        pages = {}
        for number, (derivation, part) in enumerate(chapter.derivations, 1):
            stem = f"{chapter.stem}.practice-{number}"
            if exercises := {f"{stem}/{own.question}": own for own in exercises_of(derivation, part)}:
                pages[stem] = exercises
            for name, exercise in exercises.items():
                for is_working in (False, True):
                    feedback(exercise, Submission(name, "17/3", is_working, False))
        self.chapters[chapter.stem], self._practices[chapter.stem] = chapter, pages
        self.exercises |= {name: own for exercises in pages.values() for name, own in exercises.items()}

    def publish(self, whole: DocumentPart) -> None:
        """Write the pages. A lone derivation's exercises are the front page, and otherwise the contents are."""
        practices = [stem for pages in self._practices.values() for stem in pages]
        is_lone = len(self.chapters) == 1 and len(practices) <= 1
        contents = []
        for stem, chapter in self.chapters.items():
            pages, sheet = self._practices[stem], Hyperlink(address_of(stem), "The worked sheet")
            titles = {page: next(iter(own.values())).practice.options.title for page, own in pages.items()}
            parts = [
                Hyperlink(address_of(page), f"Practise: {title}" if len(pages) > 1 else "Practise")
                for page, title in titles.items()
            ]
            contents.append((sheet._replace(words=chapter.part.title), parts))
            self._write(
                stem,
                chapter.part,
                HtmlPage(_with([own._replace(words="Practise") for own in parts[:1]], stem, [*self.chapters], is_lone)),
            )
            for page, exercises in pages.items():
                practice = next(iter(exercises.values())).practice
                links = _with([sheet], page, practices, is_lone)
                self._write(
                    page, DocumentPart(practice.setting, practice.options), _PracticePage(links, exercises=exercises)
                )
        if is_lone:
            self.files[f"{INDEX}.html"] = self.files[f"{[*practices, *self.chapters][0]}.html"]
        else:
            self._write(INDEX, whole, HtmlPage(contents=contents))

    def judge(self, submission: Submission) -> dict[str, Any]:
        return feedback(self.exercises[submission.exercise], submission)

    def _write(self, stem: str, part: DocumentPart, page: HtmlPage) -> None:
        source = render(part.content, replace(page, font=FONT.name), suited(part.options, ".html"), embedded)
        self.files[f"{stem}.html"] = File(source.encode())


def _with(own: Sequence[Hyperlink], stem: str, stems: Sequence[str], is_lone: bool) -> Sequence[Hyperlink]:
    contents, *neighbours = links_around(stem, stems)
    return own if is_lone else [contents, *own, *neighbours]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
