"""What `symgen fit` prints."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.joint import intervals_of, record_of
from symgen.cli.outputs import as_text
from symgen.cli.reporting import aligned, note
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.fit import Fit
from symgen.runtime.joint.fit import JointFit

EXTRAS = (
    *("aic", "bic", "stderr", "risk", "categories", "classes"),
    *("proportions", "initial", "transitions", "coef", "intercept"),
)
"""The members of a Fit that go into JSON, where it has them."""
POSTERIOR = ("hyperparameters", "mean", "log_evidence")


def report(fit: Any, level: float | None, predictions: pd.DataFrame | None, as_json: bool) -> str:
    if isinstance(fit, JointFit):
        return _joint_report(fit, level, predictions, as_json)
    if not hasattr(fit, "log_likelihood"):  # A test, or estimates by moments.
        require(level is None, "This result has no intervals. Leave out --interval, or choose --what mle.")
        record = {name: value for name, value in vars(fit).items() if name != "estimator"}
        return json.dumps(_plain(record), ensure_ascii=False) if as_json else str(fit)
    posterior = getattr(fit, "posterior", None)
    after = _members(posterior, POSTERIOR)
    intervals = None if level is None else (posterior or fit).interval(level)
    if as_json:
        record = {"params": fit.params, "log_likelihood": fit.log_likelihood, "n": fit.n, **_members(fit, EXTRAS)}
        columns = hasattr(fit, "axes") and {variable: names for variable, names in fit.axes.columns.values() if names}
        record |= {name: value for name, value in (("columns", columns), ("posterior", after)) if value}
        record |= {"dropped": fit.dropped} if getattr(fit, "dropped", 0) else {}
        record |= {} if intervals is None else {"level": level, "interval": intervals}
        record |= {} if predictions is None else {"predictions": predictions.to_dict("list")}
        return json.dumps(_plain(record), ensure_ascii=False)
    parts = [_summary_table(fit) if getattr(fit, "design", None) else str(fit), _posterior_table(after)]
    if level and intervals:
        parts.append(_interval_table(fit, f"{100 * level:g}% {'credible ' * bool(posterior)}interval", intervals))
    return _with_predictions("\n\n".join(filter(None, parts)), predictions)


def _summary_table(fit: Fit) -> str:
    try:
        table = fit.summary().to_string(float_format="{:.6g}".format, na_rep="-")
    except SymgenError as error:
        note(f"Note: left out the standard errors. {error}")
        return str(fit)
    measures = (("log-likelihood", fit.log_likelihood), ("AIC", fit.aic), ("BIC", fit.bic))
    parts = (
        fit.heading,
        table,
        aligned([(k, f"{v:.10g}") for k, v in measures]),
    )
    return "\n\n".join([*parts, *fit.remarks])


def ranking(table: pd.DataFrame, as_json: bool) -> str:
    if as_json:
        return json.dumps(_plain(table.to_dict("index")), ensure_ascii=False)
    numbers = table.drop(columns="note").rename_axis(None).to_string(float_format="{:.6g}".format, na_rep="-")
    return "\n\n".join([numbers, *(f"{name}: {text}" for name, text in table.note.items() if text)])


def _joint_report(fit: JointFit, level: float | None, predictions: pd.DataFrame | None, as_json: bool) -> str:
    if as_json:
        more = {} if predictions is None else {"predictions": predictions.to_dict("list")}
        return json.dumps(_plain(record_of(fit, level) | more), ensure_ascii=False)
    if level is None:
        return _with_predictions(str(fit), predictions)
    rows = [("latent", f"{100 * level:g}% credible interval")]
    for name, (lows, highs) in intervals_of(fit, level).items():
        rows += [(entry, f"{lows[place]:.4g} to {highs[place]:.4g}") for entry, place in fit.entries(name, lows)]
    return f"{fit}\n\n{aligned(rows)}"


def _with_predictions(summary: str, predictions: pd.DataFrame | None) -> str:
    if predictions is None:
        return summary
    note(summary)
    return predictions.map(as_text).to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _members(result: Any, names: Sequence[str]) -> dict[str, Any]:
    found = {}
    for name in names:
        try:
            found[name] = getattr(result, name, None)
        except SymgenError as error:
            note(f"Note: left out {name}. {error}")
    return {name: value for name, value in found.items() if value is not None}


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are null."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _posterior_table(after: Mapping[str, Any]) -> str:
    rows = [(f"posterior {name}", value) for name, value in after.get("hyperparameters", {}).items()]
    rows += [(f"posterior mean of {name}", value) for name, value in after.get("mean", {}).items()]
    rows += [("log-evidence", after["log_evidence"])] if "log_evidence" in after else []
    shown = partial(np.array2string, formatter={"all": "{:.10g}".format}, separator=", ")
    return aligned([(name, " ".join(shown(np.asarray(value)).split())) for name, value in rows])


def _interval_table(fit: Any, heading: str, intervals: Mapping[str, Any]) -> str:
    rows = [("parameter", heading)]
    for name, (lows, highs) in intervals.items():
        places = [place for place, _ in fit.entries(name)] if isinstance(fit, Fit) else np.ndindex(np.shape(lows))
        for place, low, high in zip(places, np.ravel(lows), np.ravel(highs), strict=True):
            rows.append((f"{name}[{', '.join(map(str, place))}]" if place else name, f"{low:.7g} to {high:.7g}"))
    return aligned(rows)
