"""A fit with an analyst's options: formulas, the names of columns, incomplete rows, and robust errors."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from symgen.runtime.data.formulas import FrameArguments, by_row_names
from symgen.runtime.data.inputs import named_columns
from symgen.runtime.data.reading import read
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.errors import require
from symgen.runtime.fit import Fit
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name, name_of
from symgen.runtime.uncertainty.sandwich import SandwichUncertainty

REPORT_OPTIONS = ("formula", "missing", "errors", "clusters")


def has_report_options(kernels: Kernels, data: Any, weights: Any, values: Mapping[Any, Any]) -> bool:
    """A variable of the family keeps its name, though an option has it too. One text may be a covariate's label."""
    for name, value in values.items():
        if name in REPORT_OPTIONS and name not in kernels.layouts:
            return True
        if isinstance(value, str) and (name := name_of(name)) in by_row_names(kernels):
            is_label = name in kernels.layouts and kernels.layouts[name].categories
            if not is_label or value in (named_columns(data) or ()):
                return True
    return isinstance(weights, str)


class ReportArguments:
    """The plain arguments of `fit`, and the options apart."""

    def __init__(self, kernels: Kernels, data: Any, weights: Any, values: Mapping[Any, Any]) -> None:
        values = by_declared_name(kernels.layouts, values)
        formula, missing, errors, clusters = (
            None if name in kernels.layouts else values.pop(name, None) for name in REPORT_OPTIONS
        )
        require(errors in (None, "robust"), f"There is no errors={errors!r}. Use 'robust', or leave it out.")
        self.is_robust, self.frame = errors is not None or clusters is not None, None
        self.data, self.values, self.weights, self.clusters = data, values, weights, clusters
        is_named = isinstance(clusters, str) or has_report_options(kernels, data, weights, values)
        if is_named or formula is not None or missing not in (None, "refuse"):
            extras = {name: own for name, own in (("weights", weights), ("clusters", clusters)) if own is not None}
            self.frame = FrameArguments(kernels, data, values | extras, formula, missing)
            self.data, self.values = self.frame.data, self.frame.values
            self.weights, self.clusters = (self.values.pop(n) if n in extras else None for n in ("weights", "clusters"))


def fit_for_report(estimator: Any, data: Any, weights: Any, categories: Any, values: Any, start: Any) -> Fit:
    own = ReportArguments(estimator.kernels, data, weights, values)
    require(not isinstance(data, Statistics), "Robust errors need each row's score. Pass the rows to fit().")
    with own.frame.in_original_rows() if own.frame else nullcontext():
        first = {"start": start} if start else {}
        fit = estimator.fit(own.data, weights=own.weights, categories=categories, values=own.values, **first)
        require(isinstance(fit, Fit), "Formulas and robust errors are for the estimator of sg.mle. Use that.")
        if own.is_robust:
            kernels = fit.estimator.kernels
            sample = read(kernels, own.data, own.weights, own.values, (), fit.axes)
            fit = replace(fit, uncertainty=SandwichUncertainty(fit.uncertainty, kernels, sample, own.clusters))
    return replace(fit, design=own.frame.design) if own.frame else fit
