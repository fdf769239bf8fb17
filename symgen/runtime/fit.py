"""What a fit returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.base import FitBase, in_columns
from symgen.runtime.data.alignment import has_labels, labelled
from symgen.runtime.data.inputs import split_columns
from symgen.runtime.data.labels import Axes, Labels
from symgen.runtime.data.reading import read
from symgen.runtime.distributions.fitted import FittedDistribution
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import ByName, by_declared_name, declared_name, name_of
from symgen.runtime.numerics.tolerances import DROP_ROUGH, LOGLIK_EQUAL, LOGLIK_TIE
from symgen.runtime.solvers.context import StartCount
from symgen.runtime.stored import stored
from symgen.runtime.uncertainty.functions import function_interval
from symgen.runtime.uncertainty.intervals import RatioTest, Uncertainty

_MOST_PRINTED = 40
_MOST_READ_TO_PRINT = 200_000
"""Entries of the parameters times numbers in the data."""


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitBase):
    estimator: Any
    params: ByName[Any]
    log_likelihood: float
    """With all its constants."""
    n: float
    """The number of rows, or their total weight."""
    known: ByName[Any]
    axes: Axes
    free_parameters: int
    uncertainty: Uncertainty = field(kw_only=True)
    starts: StartCount | None = field(default=None, kw_only=True)
    """Where nothing proves the maximum unique: how many starts `reached` it, and how many were `tried`."""
    design: Any = field(default=None, kw_only=True)
    """For a fit to a data frame: how a new one gives the covariates."""

    @property
    def stderr(self) -> ByName[Any]:
        """In the shape of each parameter. NaN where there is none, as on a closed end of a space: use `interval`."""
        return self.uncertainty.stderr()

    @property
    def covariance(self) -> np.ndarray:
        """Of every entry of the parameters, in their order, with each array flattened row by row."""
        return self.uncertainty.covariance()

    def interval(self, level: float = 0.95, method: str | None = None, params: Any = None) -> ByName[tuple[Any, Any]]:
        """`(low, high)` for each parameter, or for those in `params`, which may be functions such as "alpha/beta".

        The methods are profile, wald and exact. The default is the first, or with robust errors the second.
        """
        method = str(self.uncertainty.default_method if method is None else method)
        asked = list(params) if isinstance(params, list | tuple | set | Mapping) else [params]
        if params is None or all(declared_name(name, self._printed) in self._printed for name in asked):
            return self.uncertainty.interval(level, method, params)
        found: ByName[tuple[Any, Any]] = ByName()
        for text in map(name_of, asked):
            if declared_name(text, self._printed) in self._printed:
                found |= self.uncertainty.interval(level, method, text)
            else:
                found[text] = function_interval(self.uncertainty, text, self._spellings(), level, method.lower())
        return found

    def _spellings(self) -> dict[str, int]:
        """The place of each entry: by its labels, bare or quoted, or else by its position."""
        found: dict[str, int] = {}
        estimates = self.uncertainty.entries.likelihood.estimates
        places = (
            (name, labels, position)
            for name, value in estimates.items()
            for (labels, _), position in zip(self.entries(name), np.ndindex(np.shape(value)), strict=True)
        )
        others: dict[str, int] = {}
        for k, (name, labels, position) in enumerate(places):
            found[entry_title(name, labels)] = k
            forms = ([*map(repr, labels)], [f'"{label}"' for label in labels], position)
            others |= {entry_title(own, form): k for own in (name, f"{name}_") for form in forms}
        return found | {text: k for text, k in others.items() if text not in found}

    def summary(self, level: float = 0.95, method: str = "wald") -> Any:
        """A data frame with a row for each entry. `z` and `p_value` are Wald's, against zero.

        An estimate that is not approximately normal has neither, and its interval is the profile's.
        """
        require(0 < level < 1, f"The level is {level!r}, and must lie between 0 and 1. For 95%, pass 0.95.")
        errors, rows = self.stderr, {}
        has_edges = getattr(self.estimator.kernels, "feasibility", True)
        for name in self._printed:
            reach, is_normal = special.ndtri((1 + level) / 2) * errors[name], True
            if has_edges or np.isnan(reach).any():
                try:
                    ends = self.interval(level, "wald", name)[name]
                except SymgenError:
                    ends, is_normal = self.interval(level, None, name)[name], False
            else:
                ends = self.params[name] - reach, self.params[name] + reach
            ends = ends if method == "wald" else self.interval(level, method, name)[name]
            for (labels, value), error, *own in zip(
                self.entries(name), *map(np.ravel, (errors[name], *ends)), strict=True
            ):
                z = value / error if is_normal and error else np.nan
                rows[entry_title(name, labels)] = value, error, z, math.erfc(abs(z) / math.sqrt(2)), *own
        columns = ["estimate", "stderr", "z", "p_value", "low", "high"]
        return import_module("pandas").DataFrame(list(rows.values()), list(rows), columns)

    def distribution(self, covariates: Any = None, /, **given: Any) -> FittedDistribution:
        """Uncensored and untruncated, at covariates as `predict` takes them."""
        kernels = self.estimator.kernels
        require(isinstance(kernels, Kernels), "distribution() is for the fit of one family. Use sample or log_density.")
        kernels = kernels.underlying() if kernels.underlying else kernels
        values = {**self._by_name(covariates, kernels), **given.pop("values", {}), **given, **self.params, **self.known}
        with np.errstate(all="ignore"):
            return FittedDistribution(kernels, read(kernels, None, None, values, kernels.params, self.axes))

    @property
    def remarks(self) -> list[str]:
        """What a report should say beside the numbers."""
        dropped = self.dropped and f"Dropped {self.dropped} incomplete row{'s' if self.dropped > 1 else ''}."
        return [text for text in (self.uncertainty.remark, dropped) if text]

    @property
    def dropped(self) -> int:
        """How many incomplete rows `missing="drop"` left out."""
        return self.design.dropped if self.design else 0

    def profile(self, name: Any, values: Any, entry: Any = ()) -> Any:
        """The greatest log-likelihood with a parameter, or one `entry` of an array, held at each of the values."""
        entry = entry if isinstance(entry, tuple) else (entry,)
        if name in self.params and any(isinstance(label, str) for label in entry):
            places = zip(self.entries(name), np.ndindex(np.shape(self.params[name])), strict=True)
            entry = next((place for (labels, _), place in places if labels == entry), entry)
        return self.log_likelihood - self.uncertainty.drops(name, values, entry)

    def test(self, null: "Fit | Mapping[Any, Any] | None" = None, /, **fixed: Any) -> RatioTest:
        """The likelihood-ratio test of some parameters' values, or of another fit that has them fixed."""
        if not isinstance(null, Fit):
            require(null is None or isinstance(null, Mapping), "test takes a fit, or values by name: test(mu=0).")
            values = by_declared_name(self.params, null, fixed.pop("values", None), fixed)
            return self.uncertainty.test({name: self._aligned(name, value) for name, value in values.items()})
        statistic, df = 2 * (self.log_likelihood - null.log_likelihood), self.free_parameters - null.free_parameters
        require(
            not fixed and null.n == self.n and df > 0 and statistic > -LOGLIK_TIE * (1 + abs(self.log_likelihood)),
            "The other fit must be to the same rows, by this family with some parameters fixed. Call test on the "
            "fit that has more parameters.",
        )
        if set(self.params) - set(null.params) <= set(null.known) and set(null.params) < set(self.params):
            found = self.test({name: null.known[name] for name in self.params if name not in null.params})
            require(
                abs(found.statistic - statistic)
                < DROP_ROUGH * (1 + statistic) + LOGLIK_EQUAL * abs(self.log_likelihood),
                "The other fit is not this one with those parameters fixed. Fit both to the same rows.",
            )
            return found
        return self.uncertainty.nested_test(max(statistic, 0.0), df)

    def _aligned(self, name: str, value: Any) -> Any:
        if name not in self._printed or not has_labels(value):
            return value
        found = labelled(value, name).squeezed(len(self._wanted(name, ())))
        return found.aligned(name, self._wanted(name, found.labels)).array

    def _wanted(self, name: str, own: Sequence[Labels]) -> list[Labels]:
        return self.axes.wanted(self.estimator.kernels.layouts[name].lengths, own)

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.free_parameters * math.log(self.n or 1) - 2 * self.log_likelihood

    @property
    def categories(self) -> Any:
        """The labels, in the order of the parameters' entries. With several kinds, a mapping by variable."""
        kinds = self.axes.categories
        if len(kinds) < 2:
            return next((labels.tolist() for labels in kinds.values()), None)
        layouts = self.estimator.kernels.layouts
        return ByName({name: kinds[length].tolist() for name, (_, length) in layouts.items() if length})

    def predict(self, covariates: Any = None, /, **given: Any) -> np.ndarray:
        """The mean of the data given these covariates. For a category, the probability of each label.

        They go by keyword, or in one mapping or data frame. A family's only covariate needs no name.
        """
        values = {**self._by_name(covariates), **given.pop("values", {}), **given}
        return self.estimator.predict(values={**values, **self.params, **self.known}, categories=self.axes)

    def _by_name(self, covariates: Any, kernels: Any = None) -> Mapping[Any, Any]:
        kernels = kernels or self.estimator.kernels
        kernels = kernels.underlying() if getattr(kernels, "observation", None) else kernels
        if covariates is None or not kernels.given:
            return {}
        if (
            self.design
            and self.design.sources
            and not (isinstance(covariates, Mapping) and _has_any(covariates, kernels))
        ):
            return self.design.covariates(covariates)
        if isinstance(covariates, Mapping):
            return covariates
        return split_columns(covariates, kernels.given, bool(kernels.layouts[kernels.given[0]].lengths))

    def entries(self, name: str) -> list[tuple[tuple[Any, ...], float]]:
        """Each entry of a parameter, with its labels, its columns' names or its position."""
        name = declared_name(name, self.params)
        value, lengths = np.asarray(self.params[name]), self.estimator.kernels.layouts[name].lengths
        names = [self.axes.labels(length, count) for length, count in zip(lengths, value.shape, strict=True)]
        return [
            (tuple(axis[k] for axis, k in zip(names, place, strict=True)), float(value[place]))
            for place in np.ndindex(value.shape)
        ]

    def __getstate__(self) -> dict[str, Any]:
        if self.uncertainty.size:
            self._quick_errors()  # They are kept, so that the copy prints the same without the rows.
        return vars(self)

    def _paragraphs(self) -> list[list[str]]:
        errors = self._quick_errors()
        rows = [("parameter", "estimate", "std. error" if errors else "")]
        for name in self._printed:
            entries = self.entries(name)
            spreads = (
                [f"{e:.4g}".replace("nan", "-") for e in np.ravel(errors[name])]
                if name in (errors or ())
                else [""] * len(entries)
            )
            rows += [
                (entry_title(name, place), f"{value:.10g}", spread)
                for (place, value), spread in zip(entries[:_MOST_PRINTED], spreads, strict=False)
            ]
            rows += (
                [(name, f"({len(entries) - _MOST_PRINTED} more entries)", "")] if len(entries) > _MOST_PRINTED else []
            )
        measures = [("log-likelihood", self.log_likelihood), ("AIC", self.aic), ("BIC", self.bic)]
        rows += [("", "", ""), *((name, f"{value:.10g}", "") for name, value in measures)]
        starts = ["{} of {} starts reached this maximum.".format(*self.starts)] if self.starts else []
        has_gaps = any(np.isnan(error).any() for error in errors.values())
        mark = "An estimate marked - is not approximately normal. Use interval() for its uncertainty."
        return [in_columns(rows), starts, self.remarks, [mark] if has_gaps else []]

    @property
    def _printed(self) -> list[str]:
        return list(self.params)

    def _quick_errors(self) -> ByName[Any]:
        """Printing never takes long, and never fails."""
        count = sum(map(np.size, self.params.values()))
        is_slow = count * self.uncertainty.size > _MOST_READ_TO_PRINT and not self.uncertainty.remark
        if count > _MOST_PRINTED or is_slow:
            return ByName()
        try:
            return self.stderr
        except SymgenError:
            return ByName()


def entry_title(name: str, labels: Sequence[Any]) -> str:
    return f"{name}[{', '.join(map(str, labels))}]" if labels else name


def _has_any(covariates: Mapping[Any, Any], kernels: Kernels) -> bool:
    """Whether a mapping has a vector of covariates itself, and not the columns that a formula reads."""
    return any(kernels.layouts[name].lengths for name in kernels.given if name in map(name_of, covariates))
