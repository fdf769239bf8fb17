"""A folder of model files, as sheets and one booklet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from symgen.cli.model_file import ModelFile, read_course
from symgen.cli.models import derived
from symgen.cli.options import Request
from symgen.cli.reporting import message_of, note
from symgen.cli.stamps import ForeignFile, refuse_foreign, stamped
from symgen.files import together
from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError, listed
from symgen.sheets.document import Collection, DocumentPart
from symgen.sheets.options import Options, read_options
from symgen.sheets.saving import files_of

BOOKLET = "booklet"


def build_course(folder: Path, output: Path, suffixes: Sequence[str], only: Sequence[str], force: bool) -> None:
    course, paths = read_course(folder), _model_files(folder, only)
    output.mkdir(parents=True, exist_ok=True)
    chapters, broken, kept = [], [], []

    def write(part: DocumentPart, stem: str) -> None:
        """All its formats, or none."""
        targets = [output / f"{stem}{suffix}" for suffix in dict.fromkeys(suffixes)]
        try:
            with together() as contents:
                for target in targets:
                    contents |= files_of(part.content, _suited(part.options, target.suffix), target)
                if not force:
                    refuse_foreign(contents)
                contents |= stamped(contents)
            note(f"Wrote {listed([*map(str, targets)])}")
        except ForeignFile as error:
            note(f"Error: {error}")
            kept.append(stem)

    for path in paths:
        try:
            if chapter := _chapter(path, course):
                write(chapter, path.stem)
                chapters.append(chapter)
        except Exception as error:
            message = message_of(error)
            note(f"Error: {message}" if message.startswith(str(path)) else f"Error: {path}: {message}")
            broken.append(path.name)
    if chapters and not only:
        booklet = Collection(_title_of(folder.resolve().name), tuple(chapters), is_booklet=True)
        write(DocumentPart(booklet, read_options({"numbered": True, **course, "fragment": False})), BOOKLET)
    if broken:
        raise SymgenError(f"Built {len(chapters)} of {len(chapters) + len(broken)} files. Mend {listed(broken)}.")
    if kept:
        raise SymgenError(f"Did not write {listed(kept)}, since other files are in the way.")
    if not chapters:
        raise SymgenError(f"{folder} has no model file. Add a .py file that defines a Family or a Derivation.")


def _model_files(folder: Path, only: Sequence[str]) -> list[Path]:
    """With 2_b before 10_a."""

    def order(path: Path) -> list[Any]:
        return [int(part) if k % 2 else part.casefold() for k, part in enumerate(re.split(r"(\d+)", path.stem))]

    found = {path.stem: path for path in sorted(folder.glob("*.py")) if not path.name.startswith(("_", "."))}
    wanted = [Path(name).name.removesuffix(".py") for name in only]
    for name in wanted:
        if name not in found:
            raise SymgenError(f"{folder} has no model file {name}.py.{suggestion(name, found)}")
    return sorted({found[name]: None for name in wanted or found}, key=order)


def _chapter(path: Path, course: Mapping[str, Any]) -> DocumentPart | None:
    file = ModelFile(path, course)
    if not file.parts:
        note(f"Note: skipped {path}, which defines no Family or Derivation.")
        return None
    if path.stem.casefold() == BOOKLET:
        raise SymgenError("Its sheet would have the booklet's name. Rename the file.")
    parts = [_part(file, name) for name in file.parts]
    if len(parts) == 1:
        return parts[0]
    return DocumentPart(Collection(_title_of(path.stem), tuple(parts)), read_options(file.options))


def _part(file: ModelFile, name: str) -> DocumentPart:
    try:
        derivation = derived(file.models[name], Request(name))
        sheet, options = derivation.sheet(file.options_of(derivation, alone=len(file.parts) == 1))
        return DocumentPart(sheet, read_options(options))
    except SymgenError as error:
        raise SymgenError(f"{file.place_of(name)}: {error}") from error


def _title_of(name: str) -> str:
    """21_markov_chains is Markov chains."""
    words = re.sub(r"^\d+[-_. ]+", "", name).replace("_", " ")
    return words[:1].upper() + words[1:]


def _suited(options: Options, suffix: str) -> Options:
    """One set of options serves every format, so each leaves out the template that is in another's markup."""
    markup = suffix if suffix != ".pdf" else ".tex" if options.engine == "latex" else ".typ"
    others = {".tex", ".typ", ".md"} - {markup}
    template = options.template if others.isdisjoint(Path(options.template or "").suffixes) else None
    return replace(options, template=template, fragment=options.fragment and suffix != ".pdf")
