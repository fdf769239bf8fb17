"""A regressor: the conditional mean of a target, at given parameters or at those fitted to the joint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase
from symgen.runtime.conditional.averaging import QuadratureNodes, averaged_moments, nodes_on
from symgen.runtime.conditional.fit import RegressorFit
from symgen.runtime.conditional.parts import REST, TARGET, BlockOf, Cut
from symgen.runtime.data.alignment import LabelledArray, by_row, labelled, row_index
from symgen.runtime.data.checks import check_block
from symgen.runtime.data.inputs import as_numbers, column_names, from_arrow, named_columns, split_columns
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import RowError, SymgenError, listed, require
from symgen.runtime.estimator import Estimator, Values
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name
from symgen.runtime.numerics.accuracy import accurate_in_own_units, accurate_rows
from symgen.runtime.ranges import Range


@dataclass(frozen=True)
class RegressorKernels(Kernels):
    """`data` is the target, `given` starts with the rest, and `log_density` is the joint's.

    A formula that is None is replaced by quadrature.
    """

    observed: tuple[str, ...] = ()
    """The target and the rest, in the joint's order."""
    log_marginal: Callable[..., Any] | None = None
    conditional_mean: Callable[..., Any] | None = None
    conditional_variance: Callable[..., Any] | None = None
    least_risk: Callable[..., Any] | None = None
    centres: Callable[..., Sequence[Any]] | None = None
    """Given the rest, the values of the target at which a term of a mixture may have a narrow peak."""
    rest_centres: Callable[..., Sequence[Any]] | None = None
    """The same for the one other variable, whatever the target is."""
    complements: Callable[..., Sequence[Any]] | None = None
    """Matrices that are positive definite if the parameters make a density."""
    cut: Cut | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    ones: tuple[str, ...] = ()
    """The sizes that are 1, whose axes a caller may leave out."""
    joint: Callable[[], Kernels] | None = None
    """For maximum likelihood."""
    joined: Mapping[str, BlockOf] = field(default_factory=dict)
    """Where `joint` takes the rest and the target as one vector: each parameter, as a block of one of its own."""
    no_fit: str = ""
    """Why there is no `joint`."""


class _JointEstimator(Estimator):
    def __init__(self, kernels: Kernels, owner: "Regressor") -> None:
        super().__init__(kernels)
        self._owner = owner

    def __reduce__(self) -> Any:
        return getattr, (self._owner, "joint")


class Regressor(EstimatorBase[RegressorKernels]):
    """Parameters, known constants and the variables to predict from go by keyword, or in the one mapping `values`.

    Those variables may instead come first, as `rows`: alone, or with the target as `fit` takes them.
    """

    METHODS = ("fit", "predict", "variance", "risk", "marginal_density", "conditional_density")

    @property
    def _subject(self) -> str:
        return f"Regressor of {self.kernels.data[0]} on {listed(self.kernels.given)}"

    @cached_property
    def _kernels_for(self) -> dict[tuple[str, ...], Kernels]:
        """By the columns that a call reads."""
        return {own: replace(self.kernels, given=own) for own in ((), self.kernels.given, self.kernels.columns)}

    @cached_property
    def joint(self) -> Estimator:
        """The estimator of the joint's parameters."""
        if self.kernels.joint is None:
            raise SymgenError(self.kernels.no_fit)
        return _JointEstimator(self.kernels.joint(), self)

    @np.errstate(all="ignore")
    def fit(
        self, data: Any = None, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> RegressorFit:
        """Plug in the maximum-likelihood fit of the joint. One with no parameters needs no data."""
        start = {"start": named.pop("start")} if "start" in named and "start" not in self.kernels.layouts else {}
        kernels, known = self.kernels, by_declared_name(self.kernels.layouts, values, named)
        columns = column_names(data := from_arrow(data)) if kernels.cut else None
        constants = {name: value for name, value in known.items() if name not in kernels.given}
        if not kernels.params:
            n, log_pdf = (0, 0.0) if data is None else self._score(data, weights, known, categories)
            return RegressorFit(self, None, {}, constants, columns, categories, n, log_pdf)
        places, orders = None, {}
        if kernels.joined:
            require(data is not None, "The data is None. Pass the observations, by name.")
            halves = split_columns(data, kernels.observed, True)
            index = row_index(*halves.values())
            halves = {name: by_row(half, name, index) for name, half in halves.items()}
            weights = by_row(weights, "the weights", index)
            rest, target = (_as_rows(halves[name], name) for name in (kernels.given[0], kernels.data[0]))
            require(len(rest) == len(target), f"{listed(kernels.observed)} differ in their numbers of rows.")
            data, orders = np.hstack([rest, target]), {name: (name, column_names(halves[name])) for name in halves}
            places = {REST: np.arange(rest.shape[1]), TARGET: np.arange(rest.shape[1], data.shape[1])}
        joint = self.joint.fit(data, weights=weights, categories=categories, values=known, **start)
        labels = Axes(joint.axes.categories, orders if kernels.joined or kernels.cut else joint.axes.columns)
        fit = RegressorFit(self, joint, places, constants, columns, labels, joint.n, joint.log_likelihood)
        if kernels.cut and kernels.cut.parts:
            self._read(None, fit.values, (), columns, labels)  # A target that the data lack is refused now.
        elif kernels.cut:
            fit.known[kernels.cut.length] = np.shape(data)[1]
        return fit

    def predict(self, rows: Any = None, /, *, categories: Any = None, values: Values = None, **named: Any) -> Any:
        """The conditional mean of the target, for each row."""
        return self.at_rows("mean", rows, {**(values or {}), **named}, None, categories)

    def variance(self, rows: Any = None, /, *, categories: Any = None, values: Values = None, **named: Any) -> Any:
        """The conditional variance of the target, for each row: a matrix where the target is a vector."""
        return self.at_rows("variance", rows, {**(values or {}), **named}, None, categories)

    def marginal_density(
        self, rows: Any = None, /, *, categories: Any = None, values: Values = None, **named: Any
    ) -> Any:
        """The density of the rest, for each row."""
        return np.exp(self.at_rows("marginal", rows, {**(values or {}), **named}, None, categories))

    @np.errstate(all="ignore")
    def conditional_density(
        self, rows: Any = None, /, *, categories: Any = None, values: Values = None, **named: Any
    ) -> Any:
        """The density of the target given the rest, for each row of both."""
        values = {**(values or {}), **named}
        sample = self._read(rows, values, self.kernels.columns, None, categories)
        log_pdfs = np.concatenate([self._log_joint(sample, block) for block in sample.rows.blocks()])
        return np.exp(log_pdfs - self.at_rows("marginal", rows, values, None, categories))

    def risk(self, *, categories: Any = None, values: Values = None, **named: Any) -> float:
        """The mean square error of `predict`, summed over the entries of a vector."""
        return self.risk_at({**(values or {}), **named}, None, categories)

    @np.errstate(all="ignore")
    def at_rows(self, what: str, rows: Any, values: Mapping[Any, Any], columns: Any, categories: Any) -> np.ndarray:
        kernels = self.kernels
        sample, parts = self._read(rows, values, kernels.given, columns, categories), []
        constants = (*sample.params, *sample.constants)
        shape = () if what == "marginal" else sample.shape_of(kernels, kernels.data[0]) * (1 + (what == "variance"))
        for block in sample.rows.blocks():
            ranges = kernels.support(np.zeros(len(block)), *block.columns, *constants)
            check_block(kernels, sample, block, ranges[1:], kernels.given)
            found = self._moment(what, block.columns, constants, accurate=not shape) + np.zeros((len(block), *shape))
            undefined = ~np.isfinite(found) if what == "mean" else np.isnan(found)
            if np.count_nonzero(undefined):
                raise RowError(
                    block.row(int(np.argwhere(undefined)[0, 0])),
                    f"there is no conditional {what} here: the tails of {kernels.data[0]} are too heavy, or the "
                    "joint density is zero or nearly so. Check the row and the parameters.",
                )
            parts.append(found)
        whole = np.concatenate(parts) if parts else np.empty((0, *shape))
        return whole.reshape(len(whole)) if kernels.cut and kernels.cut.is_single else whole

    @np.errstate(all="ignore")
    def risk_at(self, values: Mapping[Any, Any], columns: Any, categories: Any) -> float:
        kernels = self.kernels
        sample = self._read(None, values, (), columns, categories)
        constants = (*sample.params, *sample.constants)
        if kernels.least_risk:
            return float(np.squeeze(kernels.least_risk(*constants)))
        layout = kernels.layouts[kernels.given[0]]
        require(
            len(kernels.given) == 1 and not layout.lengths,
            f"The risk has no closed form, and would need an average over {listed(kernels.given)}. "
            "Take the mean of variance(...) over your rows instead.",
        )
        nodes = self._rest_nodes(sample)
        points = nodes.points.astype(int if layout.categories else float)
        risk = float(nodes.mean(self._total_variance(points, constants))[0])
        require(
            abs(nodes.log_total[0]) < 1e-3 and not np.isnan(risk),
            "The risk has no closed form, and its integral cannot be computed, as with very heavy tails. "
            "Take the mean of variance(...) over your rows instead.",
        )
        if 0 < risk < np.inf and not layout.categories:
            # Those points follow the marginal alone, and the variance may jump where that is smooth.
            return float(np.exp(self._rest_nodes(sample, times_variance=True).log_total[0]))
        return risk

    def _rest_nodes(self, sample: Sample, times_variance: bool = False) -> QuadratureNodes:
        """The marginal of the one other variable."""
        kernels, constants = self.kernels, (*sample.params, *sample.constants)
        labels = kernels.layouts[kernels.given[0]].categories
        allowed = kernels.support(np.zeros(1), np.zeros(1, int), *constants)[1]
        if labels:
            allowed = Range(0, len(sample.axes.categories[labels]) - 1, "[]", step=1)

        def log_marginal(_: np.ndarray, points: np.ndarray) -> np.ndarray:
            log_pdfs = self._moment("marginal", [points.ravel().astype(int if labels else float)], constants)
            if times_variance:
                log_pdfs = log_pdfs + np.log(self._total_variance(points.ravel(), constants))
            return np.reshape(log_pdfs + np.zeros(points.size), points.shape)

        return nodes_on(log_marginal, allowed, 1, kernels.rest_centres(*constants) if kernels.rest_centres else ())

    def _total_variance(self, points: np.ndarray, constants: Sequence[Any]) -> Any:
        variances = self._moment("variance", [points], constants)
        return np.trace(variances, axis1=-2, axis2=-1) if np.ndim(variances) > 1 else variances

    def _moment(
        self, what: str, columns: Sequence[np.ndarray], constants: Sequence[Any], accurate: bool = False
    ) -> Any:
        kernels = self.kernels
        formulas = {
            "marginal": kernels.log_marginal,
            "mean": kernels.conditional_mean,
            "variance": kernels.conditional_variance,
        }
        if formula := formulas[what]:
            evaluate = accurate_rows if what == "marginal" else accurate_in_own_units
            return evaluate(formula, columns, constants) if accurate else formula(*columns, *constants)
        moments = averaged_moments(
            lambda *row: kernels.log_density(*row, *constants),
            lambda *row: kernels.support(*row, *constants),
            lambda *row: kernels.centres(*row, *constants) if kernels.centres else (),
            columns,
        )
        return moments[list(formulas).index(what)]

    def _log_joint(self, sample: Sample, block: Block) -> np.ndarray:
        kernels, arguments = self.kernels, (*block.columns, *sample.params, *sample.constants)
        inside = kernels.support(*arguments)[0].contains(block.columns[0]).reshape(len(block), -1).all(axis=1)
        return accurate_rows(kernels.log_density, block.columns, arguments[len(block.columns) :], inside)

    def _score(self, data: Any, weights: Any, values: Mapping[str, Any], categories: Any) -> tuple[float, float]:
        """The number of rows and their log-likelihood, each row checked."""
        kernels, n, log_pdf = self.kernels, 0.0, 0.0
        sample = self._read(data, values, kernels.columns, None, categories, weights)
        for block in sample.rows.blocks():
            check_block(kernels, sample, block, kernels.support(*block.columns, *sample.constants), kernels.columns)
            n, log_pdf = n + block.total, log_pdf + block.sum(self._log_joint(sample, block))
        return n, float(log_pdf)

    def _read(
        self,
        rows: Any,
        values: Mapping[Any, Any],
        wanted: tuple[str, ...],
        columns: Any,
        categories: Any,
        weights: Any = None,
    ) -> Sample:
        """With the `wanted` columns, in that order."""
        kernels, target = self.kernels, self.kernels.data[0]
        values = by_declared_name(kernels.layouts, kernels.defaults, values)
        if kernels.cut:
            values = kernels.cut.split(values if rows is None else {kernels.cut.vector: rows, **values}, columns)
            values |= {target: values.pop(TARGET)} if TARGET in values else {}
        elif rows is not None:
            values = self._columns_of(rows) | values
        values = {name: value for name, value in values.items() if name in wanted or name not in kernels.columns}
        for name in (name for name in kernels.params + kernels.known if name in values and kernels.ones):
            shape = [1 if length in kernels.ones else -1 for length in kernels.layouts[name].lengths]
            if 1 in shape and (-1 in shape or labelled(values[name], name).array.size == 1):
                found = labelled(values[name], name).squeezed(shape.count(-1))
                own = iter(found.labels)
                labels = tuple(next(own, None) if length == -1 else None for length in shape)
                values[name] = LabelledArray(found.array.reshape(shape), labels)
        values |= dict.fromkeys(kernels.ones, 1)
        sample = read(self._kernels_for[wanted], None, weights, values, kernels.params, categories)
        for matrix in kernels.complements(*sample.params, *sample.constants) if kernels.complements else ():
            require(
                Range(definite=True).contains_all(np.atleast_2d(matrix)),
                "The blocks do not make a positive definite matrix, so there is no density. Pass blocks that do.",
            )
        return sample

    def _columns_of(self, rows: Any) -> dict[str, Any]:
        kernels = self.kernels
        rest = tuple(name for name in kernels.observed if name not in kernels.data)
        is_array, table = bool(kernels.layouts[rest[0]].lengths), named_columns(rows)
        if table is not None and all(name in table for name in rest):
            return {name: table[name] for name in kernels.columns if name in table}
        has_target = not is_array and np.shape(rows)[1:] == (len(kernels.observed),)
        return split_columns(rows, kernels.observed if has_target else rest, is_array)


def _as_rows(values: Any, name: str) -> np.ndarray:
    array = as_numbers(values, name)
    require(array.ndim and array.size, f"{name} has no rows. Add data.")
    return array.reshape(len(array), -1)
