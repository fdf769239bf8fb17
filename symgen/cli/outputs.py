"""Where results may be written, and a fit as JSON."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symgen.runtime.errors import SymgenError, listed

if TYPE_CHECKING:
    from symgen.runtime.fit import Fit

SHEET_SUFFIXES = (".pdf", ".tex", ".md")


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


def fit_as_json(fit: "Fit") -> str:
    record: dict[str, Any] = {"params": fit.params, "log_likelihood": fit.log_likelihood, "n": fit.n}
    if fit.categories:
        record["categories"] = fit.categories
    return json.dumps(record, default=lambda array: array.tolist(), ensure_ascii=False)
