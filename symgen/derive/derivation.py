"""What every verb returns."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from symgen import sheets
from symgen.model.sheet import Plot, Sheet, Table
from symgen.model.steps import Step, in_short
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


class Derivation:
    """A record of steps, which prints and saves as a sheet."""

    def __init__(self, write: Writer, subject: str, steps: tuple[Step, ...]) -> None:
        self._write = write
        self.family = write.model.family
        self.title = f"{self.family.name}: {subject}" if self.family.name else subject.capitalize()
        self.steps = steps

    def save(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the sheet as .pdf, .tex or .md. With `data=`, it ends with the fit and a figure."""
        sheet, options = self._sheet(options)
        return sheets.save(sheet, path, **options)

    def latex(self, **options: Any) -> str:
        sheet, options = self._sheet(options)
        return sheets.latex(sheet, **options)

    def markdown(self, **options: Any) -> str:
        sheet, options = self._sheet(options)
        return sheets.markdown(sheet, **options)

    def text(self, **options: Any) -> str:
        sheet, options = self._sheet(options)
        return sheets.text(sheet, **options)

    def __repr__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _with_data(
        self, data: Any, weights: Any, categories: Any, values: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        raise SymgenError(f"The sheet '{self.title}' takes no data. Leave out data=.")

    def _sheet(self, options: dict[str, Any]) -> tuple[Sheet, dict[str, Any]]:
        """The sheet, and the options that are about its looks."""
        model, blocks = self._write.model, list[Step | Table | Plot](map(in_short, self.steps))
        if (data := options.pop("data", None)) is not None:
            values = {name_of(key): value for key, value in (options.pop("values", None) or {}).items()}
            values |= {v.name: options.pop(v.name) for v in model.given + model.known if v.name in options}
            blocks += self._with_data(data, options.pop("weights", None), options.pop("categories", None), values)
        names = self.family.names | {name_of(key): shown for key, shown in (options.get("names") or {}).items()}
        return Sheet(self.title, self._write.names.vocabulary, tuple(blocks)), options | {"names": names}
