"""A model fitted to a table: whole, or a piece at a time where its statistics add up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from symgen.cli.columns import WEIGHT, Columns, calls_for_copies, match_columns
from symgen.cli.constants import known_values, start_values
from symgen.cli.joint import inferred, predicted, remedies_as_flags, roles_of, sizes_in, table_of
from symgen.cli.models import load_derivation
from symgen.cli.options import Request, Roles, TableLayout
from symgen.cli.outputs import SHEET_SUFFIXES, as_text
from symgen.cli.predictions import predictions_for, same_columns
from symgen.cli.sample import TableSample, read_sample
from symgen.cli.tables.table import DataTable, read_pieces
from symgen.files import write_whole
from symgen.model.graph import Graph
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.names import name_of

SETTINGS = (
    *("components", "states", "seed", "categories", "start", "starts", "missing"),
    *("draws", "warmup", "chains", "epochs", "batch", "rate"),
)
"""The flags that go to an estimator's `fit` under their own names."""
FLAGS = {"labels": "--label", "lengths": "--sequence"} | {name: f"--{name}" for name in (*SETTINGS, "weights")}
NEEDED = {"labels": ("NAME", "classifier"), "components": ("K", "mixture"), "states": ("K", "hmm")}
"""What a verb cannot do without: how the flag's value is shown, and the verb."""


class _CannotMerge(Exception):
    """The labels in one piece of a table do not settle those of the whole."""


class Fitting:
    def __init__(
        self,
        request: Request,
        path: Path,
        layout: TableLayout,
        roles: Roles,
        known: Mapping[str, str],
        settings: Mapping[str, Any],
    ) -> None:
        self._path, self._layout, self._roles, self._settings = path, layout, roles, dict(settings)
        pieces = read_pieces(path, layout)
        ahead = list(islice(pieces, 2))
        self._pieces: Iterator[DataTable] = chain(ahead, pieces)
        self._head, self._is_large = ahead[0], len(ahead) > 1
        self.notes = self._head.notes
        self._derivation = load_derivation(request, partial(calls_for_copies, self._head, roles))
        self._estimator: Any = self._derivation.compile()
        if not hasattr(self._estimator, "fit"):
            raise SymgenError(f"'{self._derivation.title}' fits no data. Use symgen derive, or another --what.")
        self._takes = {*signature(self._estimator.fit).parameters, "start"}
        self._check_flags()
        self._model = self._derivation.family
        self._is_joint = isinstance(self._model, Graph)
        self._family = roles_of(self._model) if self._is_joint else self._model
        self.suffixes = (*SHEET_SUFFIXES, ".csv") if self._is_joint else SHEET_SUFFIXES
        self._sizes = sizes_in(self._model, known) if self._is_joint else {}
        constants = {name: text for name, text in known.items() if name not in self._sizes}
        prior, optional = getattr(self._derivation, "prior", None), getattr(self._derivation, "optional", ())
        self._constants = known_values(self._family, prior, constants, optional)
        if self._is_joint:  # One number stands for every entry.
            self._constants = {name: np.ravel(v)[0] if np.size(v) == 1 else v for name, v in self._constants.items()}
        if "start" in settings:
            by_class = not self._takes.isdisjoint(NEEDED)
            self._settings["start"] = start_values(self._family, settings["start"], by_class)
        self._columns = match_columns(self._head, self._family, roles)

    def fit(self, keep_rows: bool) -> Any:
        """With `keep_rows`, the sheet can be saved afterwards."""
        if self._is_large and not keep_rows and self._adds_up():
            start = {name: value for name, value in self._settings.items() if name == "start"}
            try:
                return self._estimator.fit(self._statistics(), **start)
            except _CannotMerge:
                self._pieces = read_pieces(self._path, self._layout)
                self.notes.append("Note: read the whole table into memory, since its labels differ from part to part.")
        self._sample = self._read(DataTable.of(self._shown()))
        with remedies_as_flags(self._model), self._sample.rows_as_lines():
            return self._estimator.fit(self._sample.data, **self._arguments(self._sample))

    def save(self, fit: Any, path: Path, options: Mapping[str, Any]) -> Path:
        if path.suffix.lower() == ".csv":
            write_whole({path: table_of(fit).map(as_text).to_csv(index=False, lineterminator="\n").encode()})
            return path
        # Data that a model file gave its sheet must not mix with the table's.
        own = {name: value for name, value in self._derivation.options.items() if name not in self._takes}
        self._derivation.options = {name: value for name, value in own.items() if name not in self._variables()}
        with self._sample.rows_as_lines():
            return self._derivation.save(path, data=self._sample.data, **self._arguments(self._sample), **options)

    def predict(self, fit: Any, path: Path) -> pd.DataFrame:
        """What was said about the lines of one file is not applied to the other."""
        table = DataTable.of(read_pieces(path, replace(self._layout, skip=None, skip_footer=0, units=None, sheet=None)))
        self.notes += [f"{text.removesuffix('.')} ({path})." for text in table.notes]
        if self._is_joint:
            predicts = hasattr(fit, "predict") and self._model.given
            unused = (WEIGHT, *self._model.data) if predicts else (WEIGHT,)
            used = {name: found for name, found in self._columns.items() if name not in unused}
            sample = self._read(table, same_columns(used, table, self._head))
            arguments = sample.extras | {name: v for name, v in self._settings.items() if name == "missing"}
            with remedies_as_flags(self._model), sample.rows_as_lines():
                arguments |= {"values": sample.given}
                return predicted(fit, arguments) if predicts else inferred(fit, sample.data, arguments)
        return predictions_for(fit, table, self._head, self._columns, self._family, self._roles)

    def _check_flags(self) -> None:
        roles = self._roles
        passed = {"labels": roles.label, "weights": roles.weights, **self._settings}
        passed["lengths"] = None if roles.previous else roles.sequence
        for name in (name for name, value in passed.items() if value is not None and name not in self._takes):
            remedy = f"Add --what {NEEDED[name][1]}, or leave" if name in NEEDED else "Leave"
            raise SymgenError(f"'{self._derivation.title}' has no use for {FLAGS[name]}. {remedy} it out.")
        for name, (value, _) in NEEDED.items():
            if name in self._takes and passed.get(name) is None:
                raise SymgenError(f"'{self._derivation.title}' needs its {name}. Pass {FLAGS[name]} {value}.")

    def _variables(self) -> list[str]:
        return [*self._constants, *map(name_of, self._family.given)]

    def _read(self, table: DataTable, columns: Columns | None = None) -> TableSample:
        has_gaps = self._settings.get("missing") == "latent"
        if has_gaps and self._estimator.kernels.is_chain:
            table.require_unbroken()
        return read_sample(table, self._family, self._roles, columns or self._columns, has_gaps)

    def _arguments(self, sample: TableSample) -> dict[str, Any]:
        arguments = {name: value for name, value in sample.extras.items() if name in self._takes} | self._settings
        if "categories" in arguments:
            arguments["categories"] = self._categories(sample)
        return arguments | self._sizes | {"values": sample.given | self._constants}

    def _label_columns(self, sample: TableSample) -> list[pd.Series]:
        family, values = self._family, sample.observed | sample.given
        labels = [values[name_of(key)] for key, space in (family.data | family.given).items() if space.categorical]
        return [column for found in labels for _, column in pd.DataFrame(found).items()]

    def _categories(self, sample: TableSample) -> list[Any]:
        """Of the same kind as the labels in the table."""
        columns, texts = self._label_columns(sample), [text.strip() for text in self._settings["categories"].split(",")]
        if not columns:
            raise SymgenError("The model has no variable in Categories. Leave out --categories.")
        try:
            return pd.Series(texts, dtype=object).astype(columns[0].dtype).tolist()
        except ValueError:
            raise SymgenError("The table's labels are numbers, and some of --categories are not. Correct it.") from None

    def _adds_up(self) -> bool:
        in_order = self._roles.previous or self._roles.sequence
        return hasattr(self._estimator, "statistics") and not (self._estimator.kernels.needs_rows or in_order)

    def _statistics(self) -> Any:
        total, kinds = 0, None
        for piece in self._shown():
            sample = self._read(piece)
            own = [column.dtype.kind for column in self._label_columns(sample)]
            kinds = kinds or own
            if own != kinds or "f" in own:
                raise _CannotMerge
            with sample.rows_as_lines():
                arguments = {name: value for name, value in self._arguments(sample).items() if name != "start"}
                try:
                    total += self._estimator.statistics(sample.data, **arguments)
                except SymgenError as error:
                    if kinds and not isinstance(error, RowError):
                        raise _CannotMerge from error
                    raise
        return total

    def _shown(self) -> Iterator[DataTable]:
        """The pieces, with a progress bar if they are several and this is a terminal."""
        if not self._is_large:
            yield from self._pieces
            return
        shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(desc=self._path.name, total=1.0, bar_format=shape, leave=False, disable=None) as bar:
            for piece in self._pieces:
                yield piece
                bar.update(piece.share - bar.n)
