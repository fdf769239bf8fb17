"""A fit's predictions for the rows of another table."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.columns import LABEL, SEQUENCE, WEIGHT, Columns
from symgen.cli.options import Roles
from symgen.cli.sample import read_sample
from symgen.cli.table import Table
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


def predictions_for(
    fit: Any, table: Table, fitted: Table, columns: Columns, derivation: Any, roles: Roles
) -> pd.DataFrame:
    """A row for each of the table's, or for each sequence that is classified whole. `fitted` has the `columns`."""
    family, has_classes = derivation.family, hasattr(fit, "predict_proba")
    target = getattr(derivation, "target", None)
    unseen = [] if has_classes else [name_of(target)] if target is not None else [*map(name_of, family.data)]
    if not hasattr(fit, "predict") or (len(unseen) == len(family.data) and not family.given):
        raise SymgenError("--predict needs classes, or covariates to predict from. Choose another --what or model.")
    if roles.previous and not has_classes:
        raise SymgenError("--predict cannot take a covariate from --previous. Put it in a column, and use --given.")
    wanted = {name: found for name, found in columns.items() if name not in (LABEL, WEIGHT, *unseen)}
    wanted = {name: [table.find_like(fitted, column) for column in found] for name, found in wanted.items()}
    sample = read_sample(table, family, roles, wanted)
    with sample.rows_as_lines():
        if not has_classes:
            means = np.asarray(fit.predict(values=sample.observed | sample.given))
            return _means(means, [fitted.name(c) for name in unseen for c in columns[name]], fit, family)
        grouped = "lengths" in sample.extras and "lengths" in signature(fit.predict).parameters
        arguments = {"values": sample.given} | ({"lengths": sample.extras["lengths"]} if grouped else {})
        chosen, chances = fit.predict(sample.data, **arguments), fit.predict_proba(sample.data, **arguments)
    frame = pd.DataFrame({"prediction": chosen} | _chances(chances, fit.classes.tolist()))
    if roles.previous and len(frame) == len(sample.rows):  # The first row of a sequence has no prediction.
        frame.insert(0, "row", sample.rows + 1)
    if SEQUENCE in wanted:
        names = table.labels(wanted[SEQUENCE][0]).iloc[sample.rows]
        frame.insert(0, "sequence", names.to_numpy() if len(frame) == len(names) else names.unique())
    return frame


def _means(means: np.ndarray, names: list[str], fit: Any, family: Any) -> pd.DataFrame:
    if means.ndim == 1:
        return pd.DataFrame({"prediction": means})
    key, space = next(iter(family.data.items()))
    if not space.categorical:
        return pd.DataFrame(means, columns=[f"prediction({name})" for name in names])
    return pd.DataFrame(_chances(means, fit.categories if isinstance(fit.categories, list) else fit.categories[key]))


def _chances(chances: np.ndarray, labels: list[Any]) -> dict[str, np.ndarray]:
    return {f"p({label})": column for label, column in zip(labels, chances.T, strict=True)}
