"""Where results may be written, and how they stay text there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from symgen.runtime.errors import SymgenError, listed

SHEET_SUFFIXES = (".pdf", ".tex", ".md")


def as_text(cell: Any) -> Any:
    """For a CSV file: a spreadsheet must show a cell such as -n/sigma or =A1, and never work it out."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) and len(cell) > 1
    return f"'{cell}" if is_formula else cell


def check_outputs(outputs: Sequence[Path], suffixes: Sequence[str], *inputs: Path | None) -> None:
    """Refuse a bad name before any work is done or any file is written."""
    for output in outputs:
        for source in inputs:
            if source and source.exists() and output.exists() and output.samefile(source):
                raise SymgenError(f"Writing {output} would overwrite the input {source}. Give -o another name.")
        if output.suffix.lower() not in suffixes:
            raise SymgenError(f"Cannot write {output}: its name must end in {listed(suffixes, 'or')}.")
        if not output.parent.is_dir():
            raise SymgenError(f"The folder {output.parent} does not exist. Create it, or write somewhere else.")
