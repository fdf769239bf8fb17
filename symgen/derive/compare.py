"""Which family? Several fits to one sample, ranked by AIC."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from symgen import sheets
from symgen.derive.derivation import require_family
from symgen.derive.likelihood.plots import bulk, continuous_series, discrete_series
from symgen.derive.likelihood.survival import KaplanMeier, kaplan_meier, survival_plot
from symgen.derive.mle import mle
from symgen.model.censoring import censored, truncated
from symgen.model.family import Family
from symgen.record.sheet import Plot, Series, Sheet, Table, Vocabulary
from symgen.record.steps import Step, as_number
from symgen.runtime.data.inputs import named_columns
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import Best, RowError, SymgenError, require
from symgen.runtime.fit import Fit
from symgen.runtime.names import ByName, name_of
from symgen.runtime.reporting import ReportArguments

RANKING, FIGURES = "The families, best first", "The best fits beside the data"
_MOST_DRAWN, _QUANTILES = 4, 150
_LEVEL_SLOPE = 5e-3
"""The most that the log-likelihood may gain at a limit, as a parameter's distance from it shrinks by a factor of e."""
_Curves = dict[Hashable, tuple[Sample, KaplanMeier | None]]
"""Families that read the data alike share the sample's curve."""


@dataclass
class _Candidate:
    name: str
    step: float | None
    log_likelihood: float = np.nan
    free: float = np.nan
    n: float = np.nan
    note: str = ""
    fit: Fit | None = None
    sample: Sample | None = None
    curve: KaplanMeier | None = None
    ks: float = np.nan
    label: str = ""


def compare(
    families: Iterable[Family] | Mapping[str, Family],
    data: Any,
    /,
    *,
    sheet: str | PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each family, best first by AIC. `options` go to each `fit`; `event`, `low` and `high` also censor or
    truncate the families. `sheet` is a file for the table and its figures."""
    comparison = Comparison(families, data, options)
    if sheet is not None:
        comparison.save(sheet)
    return comparison.table


class Comparison:
    def __init__(self, families: Any, data: Any, options: Mapping[str, Any]) -> None:
        require(not isinstance(families, Family | str), "compare takes a list of families, or a mapping by name.")
        pairs = list(families.items() if isinstance(families, Mapping) else ((None, own) for own in families))
        require(pairs, "There is no family to compare. Pass at least one.")
        self._label, found = "value", dict[str, _Candidate]()
        curves: _Curves = {}
        for k, (key, family) in enumerate(pairs, 1):
            require_family(family, "compare")
            name = str(key or family.name or f"Family {k}")
            name = f"{name} ({k})" if name in found else name
            found[name] = _tried(name, family, data, options, curves)
            self._label = found[name].label or self._label
        self._ranked = sorted(found.values(), key=lambda own: (np.isnan(_aic(own)), not own.step, _aic(own)))
        scored = [own for own in self._ranked if not np.isnan(own.log_likelihood)]
        if scored and scored[0].step and (first := next((own for own in scored if not own.step), None)):
            first.note = f"The densities start here, and are ranked apart from probabilities. {first.note}".strip()
        rows = [
            (own.log_likelihood, _aic(own), own.free * np.log(own.n) - 2 * own.log_likelihood, own.ks, own.note)
            for own in self._ranked
        ]
        names = pd.Index([own.name for own in self._ranked], name="family")
        self.table = pd.DataFrame(rows, names, ["log_likelihood", "aic", "bic", "ks", "note"])

    def save(self, path: str | PathLike[str]) -> Any:
        header = ("Family", "Log-likelihood", "AIC", "BIC", "Kolmogorov-Smirnov")
        rows = tuple(
            ((name,), *((("none",) if np.isnan(value) else (as_number(value),)) for value in numbers))
            for name, *numbers, _ in self.table.itertuples()
        )
        notes = [Step(RANKING, "note", (f"{own.name}: {own.note}",)) for own in self._ranked if own.note]
        blocks: Any = (Table(RANKING, tuple((title,) for title in header), rows), *notes, *self._plots())
        return sheets.save(Sheet("Which family fits?", Vocabulary("n"), blocks), path)

    @np.errstate(all="ignore")
    def _plots(self) -> list[Plot]:
        drawn = [own for own in self._ranked if own.curve]
        drawn = [own for own in drawn if bool(own.step) == bool(drawn[0].step)][:_MOST_DRAWN]
        if not drawn:
            return []
        best, fitted = drawn[0], {own.name: own.fit.distribution() for own in drawn if own.fit}
        assert best.curve and best.sample and best.fit
        quantiles = _quantile_plot(best.curve, fitted, self._label)
        if best.fit.estimator.kernels.observation:
            return [survival_plot(FIGURES, best.curve, fitted, self._label), quantiles]
        return [_density_plot(best.sample, best.step, fitted, self._label), quantiles]


def _aic(own: _Candidate) -> float:
    return 2 * own.free - 2 * own.log_likelihood


@lru_cache(maxsize=256)
def _estimator(family: Family, is_censored: bool, is_truncated: bool) -> Any:
    """Kept, since deriving takes far longer than fitting."""
    if is_truncated and not getattr(family, "truncation", None):
        family = truncated(family)
    return mle(censored(family) if is_censored and not getattr(family, "censoring", None) else family).compile()


@np.errstate(all="ignore")
def _tried(name: str, family: Family, data: Any, options: Mapping[str, Any], curves: _Curves) -> _Candidate:
    declared = {name_of(key) for role in (family.data, family.given, family.known) for key in role}
    stated = {*options, *(named_columns(data) or ())} - declared
    has_ends = {"lower", "upper"} <= stated or "+" in str(options.get("formula", "")).partition("~")[0]
    is_censored, is_truncated = "event" in stated or has_ends and len(family.data) == 1, bool(stated & {"low", "high"})
    space = next(iter(getattr(family, "base", family).data.values()))
    found = _Candidate(name, float(space.step or space.categorical) or None)
    try:
        estimator = _estimator(family, is_censored, is_truncated)
    except SymgenError as error:
        found.note = str(error)
        return found
    own = ReportArguments(
        estimator.kernels, data, options.get("weights"), {k: v for k, v in options.items() if k != "weights"}
    )
    found.label = str(getattr(own.data, "name", None) or "")
    try:
        found.fit = fit = estimator.fit(own.data, weights=own.weights, values=own.values)
    except SymgenError as error:
        if isinstance(error, RowError) and any(words in error.problem for words in ("missing value", "not a number")):
            raise
        found.note = str(error)
        if error.best and np.isfinite(error.best.log_likelihood) and "keeps rising" in found.note:
            _at_the_limit(found, estimator, own, error.best)
        return found
    found.log_likelihood, found.free, found.n = fit.log_likelihood, fit.free_parameters, fit.n
    kernels = fit.estimator.kernels
    base = kernels.underlying() if kernels.underlying else kernels
    if base.observes_one_number and not (base.given or space.categorical or space.circular):
        if (key := (kernels.columns, kernels.observation, found.step)) not in curves:
            sample = read(kernels, own.data, own.weights, own.values)
            curves[key] = sample, kaplan_meier(kernels, sample, found.step or 0)
        found.sample, found.curve = curves[key]
        try:
            found.ks = found.curve.distance(fit.distribution()) if found.curve else np.nan
        except SymgenError as error:
            found.curve, found.note = None, f"No distance was found. {error}"
    return found


def _at_the_limit(found: _Candidate, estimator: Any, own: ReportArguments, best: Best) -> None:
    """The highest point reached stands for the supremum only if the likelihood has levelled off there."""
    kernels, values = estimator.kernels, ByName({**own.values, **best.params})
    try:
        loglik = estimator.log_likelihood(own.data, weights=own.weights, values=values)
        slopes = estimator.gradient(own.data, weights=own.weights, values=values)
        sample = read(kernels, own.data, own.weights, own.values)
    except SymgenError:
        return
    spaces, gains = kernels.spaces(*best.params.values(), *sample.constants), []
    for (name, value), space in zip(best.params.items(), spaces, strict=False):
        room = np.minimum(value - space.low, space.high - value)
        gains.append(np.sum(slopes[name] * np.where(np.isfinite(room), room, 0)))
    # Along a ridge, the parameters' gains are large and cancel.
    if min(abs(np.dot(gains, np.array(signs) * 2 - 1)) for signs in np.ndindex((2,) * len(gains))) < _LEVEL_SLOPE:
        found.log_likelihood, found.free = loglik, sum(map(np.size, best.params.values()))
        found.n = len(sample.rows) if sample.rows.weights is None else float(np.sum(sample.rows.weights))
        limit = found.note.partition("keeps rising ")[2].partition(", so")[0]
        found.note = f"No estimate: the likelihood rises towards a limit {limit}. These figures are its supremum."


def _density_plot(sample: Sample, step: float | None, fitted: Mapping[str, Any], label: str) -> Plot:
    rows = sample.rows.prepared(lambda *columns: columns)
    points, series = (rows.columns[0], rows.weights, *bulk(rows.columns[0], rows.weights)), []
    for k, (name, own) in enumerate(fitted.items()):
        bars, curve = discrete_series(*points, step, own.pdf) if step else continuous_series(*points, own.pdf)
        series += [Series("bars", "sample", bars.x, bars.y, colour=-1)] if not k else []
        series.append(Series(curve.kind, name, curve.x, curve.y, colour=k))
    kind = "probability" if step else "density"
    return Plot(FIGURES, (f"The sample, and each fitted {kind}.",), label, kind, tuple(series))


def _quantile_plot(curve: KaplanMeier, fitted: Mapping[str, Any], label: str) -> Plot:
    picks = np.unique(np.linspace(0, len(curve.times) - 1, _QUANTILES).astype(int))
    times, above = curve.times[picks], (curve.survival + curve.before)[picks] / 2
    series = [Series("line", "equality", times[[0, -1]].tolist(), times[[0, -1]].tolist(), colour=-1)]
    for k, (name, own) in enumerate(fitted.items()):
        quantiles = own.ppf(1 - above * own.sf(curve.entry))
        shown = abs(quantiles - times) < 2 * np.ptp(times)
        series.append(Series("points", name, times[shown].tolist(), quantiles[shown].tolist(), colour=k))
    caption = "Each fit's quantiles against the sample's. A good fit stays near the line."
    return Plot(FIGURES, (caption,), label, "fitted quantile", tuple(series))
