"""Where results may be written, and how they stay text there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from symgen.files import refuse_inputs
from symgen.runtime.errors import SymgenError, listed

SHEET_SUFFIXES = (".pdf", ".html", ".tex", ".md")


def as_text(cell: Any) -> Any:
    """For a CSV file: a spreadsheet must show a cell such as -n/sigma or =A1, and never work it out."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) and len(cell) > 1
    return f"'{cell}" if is_formula else cell


def from_text(cell: str) -> str:
    """Without the apostrophe that `as_text` adds, as Moodle does too."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def check_outputs(outputs: Sequence[Path], suffixes: Sequence[str]) -> None:
    """Refuse a bad name before any work is done or any file is written."""
    refuse_inputs(outputs)
    for output in outputs:
        if output.suffix.lower() not in suffixes:
            raise SymgenError(f"Cannot write {output}: its name must end in {listed(suffixes, 'or')}.")
        if not output.parent.is_dir():
            raise SymgenError(f"The folder {output.parent} does not exist. Create it, or write somewhere else.")
