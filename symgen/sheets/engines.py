"""From source text and figures to the bytes of a PDF."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symgen.runtime.errors import SymgenError

LATEX_SECONDS = 120
OTHER_ENGINE = "use engine='typst', which needs no TeX"


def run_typst(source: str, figures: Mapping[str, bytes], template: Path | None) -> bytes:
    import typst

    inputs = {name: image.decode() for name, image in figures.items()}
    # A template finds its logo and the like beside itself.
    root: dict[str, Any] = {"root": template.parent} if template else {}
    try:
        return typst.compile(source.encode(), sys_inputs=inputs, **root)
    except typst.TypstError as error:
        remedy = (
            f"Correct the template {template}; if it is LaTeX, add engine='latex'."
            if template
            else "Try engine='latex', or save the sheet as .tex."
        )
        raise SymgenError(f"Typst could not set the sheet: {error}. {remedy}") from error


def run_pdflatex(source: str, figures: Mapping[str, bytes]) -> bytes:
    program = shutil.which("pdflatex")
    if program is None:
        raise SymgenError(f"pdflatex is not on the PATH. Install TeX Live or MiKTeX, or {OTHER_ENGINE}.")
    command = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "sheet.tex"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in {"sheet.tex": source.encode(), **figures}.items():
            (folder / file).write_bytes(content)
        # Later passes settle the columns of a long table, the contents, and a template's references.
        for _ in range(3):
            try:
                run = subprocess.run(
                    command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=LATEX_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise SymgenError(f"pdflatex did not finish ({error}). Repair it, or {OTHER_ENGINE}.") from error
            log = (run.stdout + run.stderr).decode(errors="replace")
            if run.returncode or not (folder / "sheet.pdf").exists():
                raise SymgenError(
                    f"pdflatex failed: {_complaint(log)} Save the sheet as .tex to see its source, or {OTHER_ENGINE}."
                )
            if "Rerun" not in log and not (folder / "sheet.toc").exists():
                break
        return (folder / "sheet.pdf").read_bytes()


def _complaint(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line.lstrip("! ") for line in lines if line.startswith(("!", "l."))]
    return " ".join(errors[:2] or lines[-2:] or ["it gave no reason"]).rstrip(".") + "."
