"""A folder of model files, as sheets and one booklet, or as a site."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from symgen.cli.model_file import ModelFile, read_course
from symgen.cli.models import derived
from symgen.cli.options import Request
from symgen.cli.reporting import message_of, note
from symgen.cli.stamps import ForeignFile, refuse_foreign, stamped
from symgen.derive.derivation import Derivation
from symgen.files import together
from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError, listed
from symgen.sheets.document import Collection, DocumentPart
from symgen.sheets.options import read_options, suited
from symgen.sheets.saving import files_of
from symgen.sheets.site import INDEX, entry_of, links_around
from symgen.sheets.writers.html_page import HtmlPage
from symgen.web.site import Chapter

BOOKLET = "booklet"


def build_course(
    folder: Path, output: Path, suffixes: Sequence[str], only: Sequence[str], force: bool, slides: bool
) -> None:
    if slides and not {*suffixes} <= {".pdf", ".tex"}:
        raise SymgenError("Slides are written as pdf or tex. Leave out the other formats, or --slides.")
    course, paths = read_course(folder), model_files(folder, only)
    output.mkdir(parents=True, exist_ok=True)
    broken: list[str] = []
    kept: list[str] = []

    def write(part: DocumentPart, stem: str, suffixes: Iterable[str], page: HtmlPage) -> None:
        """All its formats, or none."""
        targets = [output / f"{stem}{suffix}" for suffix in dict.fromkeys(suffixes)]
        try:
            with together() as contents:
                for target in targets:
                    contents |= files_of(part.content, suited(part.options, target.suffix), target, page)
                if not force:
                    refuse_foreign(contents)
                contents |= stamped(contents)
            note(f"Wrote {listed([*map(str, targets)])}")
        except ForeignFile as error:
            note(f"Error: {error}")
            kept.append(stem)

    reserved = [BOOKLET, INDEX] if ".html" in suffixes else [BOOKLET]
    found, chapters = chapters_of(paths, course, broken, reserved), []
    stems = {chapter.stem for chapter in found}
    pages = [p.stem for p in model_files(folder, ()) if p.stem in stems or (output / f"{p.stem}.html").is_file()]
    for chapter in found:
        with reported(folder / f"{chapter.stem}.py", broken):
            part = replace(chapter.part, options=replace(chapter.part.options, slides=True)) if slides else chapter.part
            stem = f"{chapter.stem}-slides" if slides else chapter.stem
            write(part, stem, suffixes, HtmlPage(links_around(chapter.stem, pages)))
            chapters.append(chapter)
    if chapters and not (only or slides):
        whole, parts = whole_of(folder, course), tuple(chapter.part for chapter in chapters)
        if paper := [suffix for suffix in suffixes if suffix != ".html"]:
            booklet = Collection(whole.title, parts, is_booklet=True)
            write(replace(whole, content=booklet), BOOKLET, paper, HtmlPage())
        if ".html" in suffixes:
            write(whole, INDEX, [".html"], HtmlPage(contents=[entry_of(own.stem, own.part) for own in chapters]))
    if broken:
        raise SymgenError(f"Built {len(chapters)} of {len(chapters) + len(broken)} files. Mend {listed(broken)}.")
    if kept:
        raise SymgenError(f"Did not write {listed(kept)}, since other files are in the way.")
    if not chapters:
        raise SymgenError(f"{folder} has no model file. Add a .py file that defines a Family or a Derivation.")


def whole_of(folder: Path, course: Mapping[str, Any]) -> DocumentPart:
    """The course's title and options, without its chapters."""
    options = read_options({"numbered": True, **course, "fragment": False})
    return DocumentPart(Collection(_title_of(folder.resolve().name), ()), options)


def chapters_of(
    paths: Iterable[Path], course: Mapping[str, Any], broken: list[str], reserved: Sequence[str]
) -> list[Chapter]:
    """A file that fails is reported, and its name is added to `broken`."""
    chapters = []
    for path in paths:
        with reported(path, broken):
            file = ModelFile(path, course)
            if not file.parts:
                note(f"Note: skipped {path}, which defines no Family or Derivation.")
            elif path.stem.casefold() in reserved:
                raise SymgenError(f"Its sheet would have the {path.stem.casefold()}'s name. Rename the file.")
            else:
                chapters.append(chapter_of(file))
    return chapters


@contextmanager
def reported(path: Path, broken: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = message_of(error)
        note(f"Error: {message}" if message.startswith(str(path)) else f"Error: {path}: {message}")
        broken.append(path.name)


def model_files(folder: Path, only: Sequence[str]) -> list[Path]:
    """With 2_b before 10_a."""

    def order(path: Path) -> list[Any]:
        return [int(part) if k % 2 else part.casefold() for k, part in enumerate(re.split(r"(\d+)", path.stem))]

    found = {path.stem: path for path in sorted(folder.glob("*.py")) if not path.name.startswith(("_", "."))}
    wanted = [Path(name).name.removesuffix(".py") for name in only]
    for name in wanted:
        if name not in found:
            raise SymgenError(f"{folder} has no model file {name}.py.{suggestion(name, found)}")
    return sorted({found[name]: None for name in wanted or found}, key=order)


def chapter_of(file: ModelFile) -> Chapter:
    derivations, stem = [_part(file, name) for name in file.parts], file.path.stem
    parts = tuple(part for _, part in derivations)
    whole = DocumentPart(Collection(_title_of(stem), parts), read_options(file.options)) if parts[1:] else parts[0]
    return Chapter(stem, whole, derivations)


def _part(file: ModelFile, name: str) -> tuple[Derivation, DocumentPart]:
    try:
        derivation = derived(file.models[name], Request(name))
        sheet, options = derivation.sheet(file.options_of(derivation, alone=len(file.parts) == 1))
        return derivation, DocumentPart(sheet, read_options(options))
    except SymgenError as error:
        raise SymgenError(f"{file.place_of(name)}: {error}") from error


def _title_of(name: str) -> str:
    """21_markov_chains is Markov chains."""
    words = re.sub(r"^\d+[-_. ]+", "", name).replace("_", " ")
    return words[:1].upper() + words[1:]
