"""Match a table's columns to a family's variables."""

from collections.abc import Mapping, Sequence
from typing import Any

from symgen.cli.constants import is_vector
from symgen.cli.options import Roles
from symgen.cli.tables.table import DataTable
from symgen.model.family import Family
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import name_of

Columns = dict[str, list[int]]
"""By variable."""

# As the estimator's messages call them.
WEIGHT, LABEL, SEQUENCE = "the weight", "the label", "the sequence"


def calls_for_copies(table: DataTable, roles: Roles, family: Family) -> bool:
    """Whether one scalar is to be read from several columns: those asked for, or all a classifier's features."""
    (key, *others), used = family.data, [roles.label, roles.weights, roles.sequence]
    if others or is_vector(key):
        return False
    if roles.columns or not roles.label or family.given or table.lookup(name_of(key)):
        return len(roles.columns) > 1
    return len(table.columns) - sum(map(bool, used)) > 1


def match_columns(table: DataTable, family: Family, roles: Roles) -> Columns:
    if roles.intercept and not with_ones(family, roles):
        raise SymgenError("--intercept needs a model with a vector of covariates in given. Leave it out.")
    if roles.previous and (roles.previous not in family.given or len(family.data) > 1):
        raise SymgenError(
            f"--previous {roles.previous} needs one observed variable, and a covariate of that name. "
            f"The model's covariates are: {listed([*map(name_of, family.given)]) or 'none'}."
        )
    covariates = {key: space for key, space in family.given.items() if name_of(key) != roles.previous}
    columns = _assign(table, family.data, roles.columns, "--column")
    columns |= _assign(table, covariates, roles.given, "--given")
    for role, name in ((WEIGHT, roles.weights), (LABEL, roles.label), (SEQUENCE, roles.sequence)):
        columns |= {} if name is None else {role: [table.find(name)]}
    _complete(table, family, columns, with_ones(family, roles))
    return columns


def with_ones(family: Family, roles: Roles) -> list[str]:
    """The vector of covariates that starts with a one, if there is an intercept."""
    vectors = [name_of(key) for key in family.given if is_vector(key) and name_of(key) != roles.previous]
    return vectors[:1] if roles.intercept else []


def _assign(table: DataTable, role: Mapping[Any, Any], requests: Sequence[str], flag: str) -> Columns:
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


def _complete(table: DataTable, family: Family, columns: Columns, may_be_empty: Sequence[str]) -> None:
    """Give each variable without a column the one of its name. A last variable takes what is left."""

    def unused() -> list[int]:
        return [column for column in table.columns if not any(column in used for used in columns.values())]

    variables = [key for key in (*family.data, *family.given) if name_of(key) in columns]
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
        lag = (
            "" if key in family.data or is_vector(key) else f" If it is the row above's value, pass --previous {name}."
        )
        raise SymgenError(f"Say where {name} is in {table.source}, with {flag}. {table.describe_columns()}{lag}")
    columns[name] = rest
    if rest:
        table.notes.append(f"Note: read {name} from {listed([repr(table.name(column)) for column in rest])}.")
