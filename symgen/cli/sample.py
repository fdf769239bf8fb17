"""The values in the matched columns, as an estimator takes them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.columns import LABEL, SEQUENCE, WEIGHT, Columns, with_ones
from symgen.cli.constants import is_vector
from symgen.cli.options import Roles
from symgen.cli.tables.table import DataTable
from symgen.model.family import Family
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class TableSample:
    table: DataTable
    columns: Columns
    rows: np.ndarray
    """The table's row for each observation."""
    observed: dict[str, Any]
    given: dict[str, Any]
    extras: dict[str, Any]
    """Any `weights`, `labels` and `lengths`."""

    @property
    def data(self) -> Any:
        return self.observed if len(self.observed) > 1 else next(iter(self.observed.values()))

    @contextmanager
    def rows_as_lines(self) -> Iterator[None]:
        """Report a refused row by its place in the file."""
        try:
            yield
        except RowError as error:
            blamed = [name for name in self.columns if re.match(rf"{re.escape(name)}\b", error.problem)]
            columns = [column for name in blamed or self.columns for column in self.columns[name]]
            columns = [c for c in columns if repr(self.table.name(c)) in error.problem] or columns
            raise SymgenError(f"{self.table.place(self.rows[error.row], columns)}: {error.problem}") from error


def read_sample(
    table: DataTable, family: Family, roles: Roles, columns: Columns, has_gaps: bool = False
) -> TableSample:
    """With `has_gaps`, a missing observation is NaN."""

    def read(role: Mapping[Any, Any], gaps: bool) -> dict[str, Any]:
        return {
            name: _values(table, k, s, columns[name], gaps) for k, s in role.items() if (name := name_of(k)) in columns
        }

    for key in (key for key, space in family.given.items() if is_vector(key) and not space.categorical):
        for column in (column for column in columns.get(name_of(key), ()) if len(table) > 2 and table.is_text(column)):
            raise SymgenError(
                f"{table.source}, column {table.name(column)!r} holds text. To make its labels covariates, name the "
                f"columns in a formula, as in --formula 'y ~ {table.name(column)} + ...'."
            )
    observed, given = read(family.data, has_gaps), read(family.given, False)
    for name in with_ones(family, roles):
        given[name].insert(0, "intercept", 1.0, allow_duplicates=True)
    extras = {"weights": table.numbers(columns[WEIGHT][0])} if WEIGHT in columns else {}
    extras |= {"labels": table.labels(columns[LABEL][0])} if LABEL in columns else {}
    sample = TableSample(table, columns, np.arange(len(table)), observed, given, extras)
    starts = _starts(table, columns[SEQUENCE][0]) if SEQUENCE in columns else sample.rows == 0
    if roles.previous:
        sample, starts = _lagged(sample, roles.previous, starts)
    return _in_sequences(sample, starts) if SEQUENCE in columns else sample


def _starts(table: DataTable, column: int) -> np.ndarray:
    """Whether each row is the first of its sequence."""
    names = table.labels(column)
    starts = (names != names.shift()).to_numpy()
    if (again := starts & names.duplicated().to_numpy()).any():
        row = int(again.argmax())
        raise SymgenError(
            f"{table.place(row, [column])}: the sequence {names[row]} goes on after another one. "
            "Sort the table so that each sequence's rows are together."
        )
    return starts


def _lagged(sample: TableSample, covariate: str, starts: np.ndarray) -> tuple[TableSample, np.ndarray]:
    """The first row of a sequence is only the covariate of its second."""
    rows = sample.rows[~starts]

    def kept(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: column.iloc[rows] for name, column in values.items()}

    (name, column), *_ = sample.observed.items()
    above = column.iloc[rows - 1]
    given, columns = kept(sample.given) | {covariate: above}, sample.columns | {covariate: sample.columns[name]}
    return TableSample(sample.table, columns, rows, kept(sample.observed), given, kept(sample.extras)), starts[rows - 1]


def _in_sequences(sample: TableSample, starts: np.ndarray) -> TableSample:
    extras: dict[str, Any] = sample.extras | {"lengths": np.diff([*np.flatnonzero(starts), len(starts)])}
    for name, role in (("labels", LABEL), ("weights", WEIGHT)):
        if "labels" in extras and name in extras:  # A classifier takes one for each sequence.
            if (changes := (extras[name] != extras[name].shift()).to_numpy() & ~starts).any():
                place = sample.table.place(sample.rows[changes.argmax()], sample.columns[role])
                raise SymgenError(f"{place}: {role} changes within a sequence. Give all its rows the same.")
            extras[name] = extras[name][starts]
    return replace(sample, extras=extras)


def _values(table: DataTable, variable: Any, space: Any, columns: Sequence[int], has_gaps: bool) -> Any:
    def read(column: int) -> pd.Series:
        own, rows = table.filled(column) if has_gaps else (table, None)
        values = own.labels(column) if space.categorical else own.numbers(column)
        if rows is None or len(rows) == len(table):
            return values
        return (values.astype(object) if space.categorical else values).set_axis(rows).reindex(range(len(table)))

    if not is_vector(variable):
        return read(columns[0])
    return pd.concat(map(read, columns), axis=1) if columns else pd.DataFrame(index=range(len(table)))
