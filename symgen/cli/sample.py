"""Match a table's columns to a family's variables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from symgen.cli.constants import is_vector
from symgen.cli.table import Table
from symgen.model.family import Family
from symgen.runtime.errors import RowError, SymgenError, listed
from symgen.runtime.names import name_of

Columns = dict[str, list[int]]
"""By variable."""

WEIGHT = "the weight"  # As the estimator's messages call it.


@dataclass(frozen=True)
class Sample:
    table: Table
    columns: Columns
    data: Any
    given: dict[str, Any]
    weights: pd.Series | None

    @contextmanager
    def rows_as_lines(self) -> Iterator[None]:
        """Report a refused row by its place in the file."""
        try:
            yield
        except RowError as error:
            blamed = [name for name in self.columns if re.match(rf"{re.escape(name)}\b", error.problem)]
            columns = [column for name in blamed or self.columns for column in self.columns[name]]
            columns = [c for c in columns if repr(self.table.name(c)) in error.problem] or columns
            raise SymgenError(f"{self.table.place(error.row, columns)}: {error.problem}") from error


def select_sample(
    table: Table,
    family: Family,
    observed: Sequence[str],
    given: Sequence[str],
    weights: str | None,
    intercept: bool,
) -> Sample:
    """`observed` and `given` hold the values of --column and --given."""
    with_ones = [name_of(key) for key in family.given if is_vector(key)][:1] if intercept else []
    if intercept and not with_ones:
        raise SymgenError("--intercept needs a model with a vector of covariates in given. Leave it out.")
    columns = _assign(table, family.data, observed, "--column") | _assign(table, family.given, given, "--given")
    if weights is not None:
        columns[WEIGHT] = [table.find(weights)]
    _complete(table, family, columns, with_ones)
    values = {
        name_of(key): _values(table, key, space, columns[name_of(key)])
        for key, space in (*family.data.items(), *family.given.items())
    }
    for name in with_ones:
        values[name].insert(0, "intercept", 1.0, allow_duplicates=True)
    data = {name_of(key): values.pop(name_of(key)) for key in family.data}
    return Sample(
        table,
        columns,
        data if len(data) > 1 else next(iter(data.values())),
        values,
        None if weights is None else table.numbers(columns[WEIGHT][0]),
    )


def _assign(table: Table, role: Mapping[Any, Any], requests: Sequence[str], flag: str) -> Columns:
    """A request that names a variable goes to it. Others fill the scalars in order, and then a vector."""
    vector = {name_of(key): is_vector(key) for key in role}
    columns: Columns = {name: [] for name in vector}
    loose = []
    for request in requests:
        variable, equals, column = (part.strip() for part in request.partition("="))
        if variable in vector and (equals or not vector[variable]):
            columns[variable].append(table.find(column if equals else variable))
        else:
            loose.append(request)
    open_names = sorted((name for name in vector if vector[name] or not columns[name]), key=vector.__getitem__)
    for request in loose:
        if not open_names:
            raise SymgenError(
                f"The model has no use for {flag} {request}: "
                + (f"it takes one column for {listed(list(vector))}." if vector else "it has no covariates.")
            )
        name = open_names[0] if vector[open_names[0]] else open_names.pop(0)
        columns[name].append(table.find(request))
    for name, found in columns.items():
        if len(found) > 1 and not vector[name]:
            raise SymgenError(f"{name} takes one column, and {flag} gives it {len(found)}. Keep one.")
    return columns


def _complete(table: Table, family: Family, columns: Columns, may_be_empty: Sequence[str]) -> None:
    """Give each variable without a column the one of its name. A last variable takes what is left."""

    def unused() -> list[int]:
        return [column for column in table.columns if not any(column in used for used in columns.values())]

    variables = (*family.data, *family.given)
    for name in (name_of(key) for key in variables if not is_vector(key)):
        if not columns[name] and (column := table.lookup(name)) in unused():
            columns[name] = [column]
    waiting, rest = [key for key in variables if not columns[name_of(key)]], unused()
    if not waiting:
        return
    key, name = waiting[0], name_of(waiting[0])
    fits = (rest or name in may_be_empty) if is_vector(key) else len(rest) == 1 and key in family.data
    if len(waiting) > 1 or not fits:
        flag = "--column NAME" if key in family.data else f"--given {name}=NAME"
        raise SymgenError(f"Say where {name} is in {table.source}, with {flag}. {table.describe_columns()}")
    columns[name] = rest
    if rest:
        table.notes.append(f"Note: read {name} from {listed([repr(table.name(column)) for column in rest])}.")


def _values(table: Table, variable: Any, space: Any, columns: Sequence[int]) -> Any:
    read = table.labels if space.categorical else table.numbers
    if not is_vector(variable):
        return read(columns[0])
    return pd.concat(map(read, columns), axis=1) if columns else pd.DataFrame(index=range(len(table)))
