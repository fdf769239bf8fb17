"""Writing a sheet, and its figures, to files."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from symgen.files import together
from symgen.record.sheet import Sheet
from symgen.runtime.errors import SymgenError
from symgen.sheets.document import Collection, render
from symgen.sheets.engines import run_pdflatex, run_typst
from symgen.sheets.figures import Picture, draw, embedded
from symgen.sheets.options import Options, read_options
from symgen.sheets.writers.html_page import HtmlPage
from symgen.sheets.writers.markdown_page import MarkdownPage
from symgen.sheets.writers.slides import latex_page, typst_page


@dataclass
class _Figures:
    stem: str
    image_format: str
    images: dict[str, bytes] = field(default_factory=dict)

    def place(self, picture: Picture) -> str:
        # The name has to be safe inside \includegraphics and a Markdown link.
        stem = re.sub(r"[^A-Za-z0-9_.-]", lambda found: f"{ord(found[0]):x}", self.stem.replace(" ", "-"))
        number = f"-{len(self.images) + 1}" if self.images else ""
        name = f"{stem}-figure{number}.{self.image_format}"
        self.images[name] = draw(picture, self.image_format)
        return name


def save(sheet: Sheet, path: str | os.PathLike[str], **options: Any) -> Path:
    """Write the sheet as .pdf, .html, .tex or .md. Beside the last two, each figure is a file of its own."""
    chosen, target = read_options(options), Path(path).expanduser()
    if target.suffix.lower() not in (".pdf", ".html", ".tex", ".md"):
        raise SymgenError(f"The name {target} does not say which format to write. End it in .pdf, .html, .tex or .md.")
    if not target.parent.is_dir():
        raise SymgenError(f"The folder {target.parent} does not exist. Create it, or save somewhere else.")
    with together() as contents:
        contents |= files_of(sheet, chosen, target)
    return target


def files_of(
    content: Sheet | Collection, options: Options, target: Path, web: HtmlPage | None = None
) -> dict[Path, bytes]:
    """The content of the target, after that of the figures that go beside it. `web` has a site's links."""
    if target.is_dir():
        raise SymgenError(f"{target} is a folder. Give the sheet another name.")
    suffix = target.suffix.lower()
    if suffix == ".pdf":
        return {target: _pdf(content, options)}
    if options.slides and suffix != ".tex":
        raise SymgenError(f"Slides are .pdf or .tex, and not {suffix}. Change the name, or leave out slides.")
    if suffix == ".html":
        return {target: render(content, web or HtmlPage(), options, embedded).encode()}
    figures = _Figures(target.stem, "pdf" if suffix == ".tex" else "png")
    source = render(content, latex_page(options.slides) if suffix == ".tex" else MarkdownPage(), options, figures.place)
    return {target.with_name(name): image for name, image in figures.images.items()} | {target: source.encode()}


def _pdf(content: Sheet | Collection, options: Options) -> bytes:
    if options.fragment:
        raise SymgenError("A fragment is not a whole document, so it makes no PDF. Save it as .tex instead.")
    if options.engine == "latex":
        figures = _Figures("sheet", "pdf")
        return run_pdflatex(render(content, latex_page(options.slides), options, figures.place), figures.images)
    figures = _Figures("sheet", "svg")
    template = None if options.template is None else Path(options.template).expanduser()
    if template and ".tex" in template.suffixes:
        raise SymgenError(f"The template {template} is LaTeX, which Typst cannot set. Add engine='latex'.")
    return run_typst(render(content, typst_page(options.slides), options, figures.place), figures.images, template)
