"""What `symgen fit` prints."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.reporting import note
from symgen.runtime.errors import SymgenError

EXTRAS = ("aic", "bic", "stderr", "categories", "classes", "proportions", "initial", "transitions", "coef", "intercept")
"""The members of a Fit that go into JSON, where it has them."""
FORMULA_STARTS = ("=", "+", "-", "@")


def report(fit: Any, level: float | None, predictions: pd.DataFrame | None, as_json: bool) -> str:
    intervals = None if level is None else fit.interval(level)
    if as_json:
        record = {"params": fit.params, "log_likelihood": fit.log_likelihood, "n": fit.n, **_extras(fit)}
        record |= {} if intervals is None else {"level": level, "interval": intervals}
        record |= {} if predictions is None else {"predictions": predictions.to_dict("list")}
        return json.dumps(_plain(record), ensure_ascii=False)
    summary = str(fit) if intervals is None else f"{fit}\n\n{_interval_table(fit, level, intervals)}"
    if predictions is None:
        return summary
    note(summary)
    return predictions.map(_as_text).to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _extras(fit: Any) -> dict[str, Any]:
    found = {}
    for name in EXTRAS:
        try:
            found[name] = getattr(fit, name, None)
        except SymgenError as error:
            note(f"Note: there is no {name}. {error}")
    found["columns"] = {variable: names for variable, names in fit.axes.columns.values() if names} or None
    return {name: value for name, value in found.items() if value is not None}


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are null."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _interval_table(fit: Any, level: Any, intervals: Mapping[str, Any]) -> str:
    rows = [("parameter", f"{100 * level:g}% interval")]
    for name, (lows, highs) in intervals.items():
        for (place, _), low, high in zip(fit.entries(name), np.ravel(lows), np.ravel(highs), strict=True):
            rows.append((f"{name}[{', '.join(map(str, place))}]" if place else name, f"{low:.7g} to {high:.7g}"))
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(f"{name:{width}}{interval}" for name, interval in rows)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a label such as =A1 as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) and len(cell) > 1 else cell
