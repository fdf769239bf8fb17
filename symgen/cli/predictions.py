"""A fit's predictions for the rows of another table."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.columns import LABEL, SEQUENCE, WEIGHT, Columns
from symgen.cli.options import Roles
from symgen.cli.sample import TableSample, read_sample
from symgen.cli.tables.table import DataTable
from symgen.model.family import Family
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


def predictions_for(
    fit: Any, table: DataTable, fitted: DataTable, columns: Columns, family: Family, roles: Roles
) -> Any:
    """A data frame with a row for each of the table's. `columns` are those of the `fitted` table."""
    used = {name: found for name, found in columns.items() if name not in (LABEL, WEIGHT)}
    if hasattr(fit, "predict_proba"):
        return _classes(fit, read_sample(table, family, roles, same_columns(used, table, fitted)), roles)
    if roles.previous:
        raise SymgenError("--predict cannot take a covariate from --previous. Put it in a column, and use --given.")
    observed = [column for key in family.data for column in columns[name_of(key)]]
    if hasattr(fit, "variance"):  # A regressor, whose target is among the columns that the new rows lack.
        observed = [c for c in observed if not ((own := table.lookup(fitted.name(c))) and any(table.texts(own)))]
    elif not family.given:
        raise SymgenError("--predict needs classes, or covariates to predict from. Choose another --what or model.")
    rest = {name: [column for column in found if column not in observed] for name, found in used.items()}
    rest = {name: found for name, found in rest.items() if found or name in family.given}
    sample = read_sample(table, family, roles, same_columns(rest, table, fitted))
    with sample.rows_as_lines():
        means = np.asarray(fit.predict(values=sample.observed | sample.given))
    if means.ndim == 1:
        return pd.DataFrame({"prediction": means})
    key, space = next(iter(family.data.items()))
    if space.categorical and not sample.observed:
        labels = fit.categories if isinstance(fit.categories, list) else fit.categories[key]
        return pd.DataFrame(_chances(means, labels))
    # A regressor orders its targets itself.
    names = range(1, means.shape[1] + 1) if sample.observed else map(fitted.name, observed)
    return pd.DataFrame(means, columns=[f"prediction({name})" for name in names])


def same_columns(columns: Columns, table: DataTable, fitted: DataTable) -> Columns:
    return {name: [table.find_like(fitted, column) for column in found] for name, found in columns.items()}


def _classes(fit: Any, sample: TableSample, roles: Roles) -> pd.DataFrame:
    """A sequence that is classified whole has one row."""
    grouped = "lengths" in sample.extras and "lengths" in signature(fit.predict).parameters
    arguments = {"values": sample.given} | ({"lengths": sample.extras["lengths"]} if grouped else {})
    with sample.rows_as_lines():
        chosen, chances = fit.predict(sample.data, **arguments), fit.predict_proba(sample.data, **arguments)
    frame = pd.DataFrame({"prediction": chosen} | _chances(chances, fit.classes.tolist()))
    if roles.previous and len(frame) == len(sample.rows):  # The first row of a sequence has no prediction.
        frame.insert(0, "row", sample.rows + 1)
    if roles.sequence:
        names = sample.table.labels(sample.columns[SEQUENCE][0]).iloc[sample.rows]
        frame.insert(0, "sequence", names.to_numpy() if len(frame) == len(names) else names.unique())
    return frame


def _chances(chances: np.ndarray, labels: list[Any]) -> dict[str, np.ndarray]:
    return {f"p({label})": column for label, column in zip(labels, chances.T, strict=True)}
