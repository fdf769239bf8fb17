"""What every verb returns."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import sympy as sp

from symgen import sheets
from symgen.model.question import Question
from symgen.model.sheet import Plot, Sheet, Table
from symgen.model.steps import Step, in_short
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


class Derivation:
    """A record of steps, which prints and saves as a sheet."""

    _FIT_OPTIONS: tuple[str, ...] = ("weights", "categories")
    """The keywords of `fit` that a sheet with data passes on."""

    def __init__(self, write: Writer, subject: str, steps: tuple[Step, ...]) -> None:
        self._write = write
        self.family = write.model.family
        self.title = f"{self.family.name}: {subject}" if self.family.name else subject.capitalize()
        self.steps = steps
        self.options: dict[str, Any] = {}
        """Sheet options that every output of this derivation starts from, such as its remarks or data."""

    def save(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the sheet as .pdf, .tex or .md. With `data=`, it ends with the fit and a figure."""
        sheet, options = self.sheet(options)
        return sheets.save(sheet, path, **options)

    def latex(self, **options: Any) -> str:
        sheet, options = self.sheet(options)
        return sheets.latex(sheet, **options)

    def markdown(self, **options: Any) -> str:
        sheet, options = self.sheet(options)
        return sheets.markdown(sheet, **options)

    def text(self, **options: Any) -> str:
        sheet, options = self.sheet(options)
        return sheets.text(sheet, **options)

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    @property
    def questions(self) -> list[str]:
        """The names of the results."""
        return list(self._results())

    def sheet(self, options: Mapping[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        """The sheet, and those of the options that are about its looks."""
        options = self.options | dict(options)
        blocks = tuple(self._blocks(options))
        names = self.family.names | {name_of(key): shown for key, shown in (options.get("names") or {}).items()}
        return Sheet(self.title, self._write.names.vocabulary, blocks), options | {"names": names}

    def _results(self) -> Mapping[str, Question]:
        return {}

    def _result_for(self, kind: str, subject: sp.Expr) -> Question | None:
        """A result that is not listed, such as "estimate:sigma^2": the subject is a function of the parameters."""
        return None

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        """It takes the options that it uses out of the mapping."""
        blocks = list[Step | Table | Plot](map(in_short, self.steps))
        if (data := options.pop("data", None)) is None:
            return blocks
        model = self._write.model
        values = {name_of(key): value for key, value in (options.pop("values", None) or {}).items()}
        values |= {v.name: options.pop(v.name) for v in model.given + model.known if v.name in options}
        arguments = {name: options.pop(name) for name in self._FIT_OPTIONS if name in options}
        return blocks + self._with_data(data, values, arguments)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        raise SymgenError(f"The sheet '{self.title}' takes no data. Leave out data=.")
