"""A posterior distribution: by its closed forms where they were derived, and else by numerical integration."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.bayes.weighing import Weighing
from symgen.runtime.data.checks import check_block
from symgen.runtime.data.held import HeldRows
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import values_of
from symgen.runtime.densities import is_lost_in_statistics
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.numerics.accuracy import accurate_rows, with_extremes
from symgen.runtime.ranges import Range
from symgen.runtime.stored import stored

_WORST_CONDITION = 1e11


@dataclass(frozen=True, kw_only=True)
class BayesKernels(Kernels):
    """`estimate` and `update` take the total weight n after the constants."""

    hyperparameters: tuple[str, ...]
    unweighted: tuple[str, ...]
    """The parameters on an unbounded range that the prior leaves out."""
    log_prior: Callable[..., Any]
    mean_log_density: Callable[..., Any]
    """The mean log-density: from the rows, the parameters, the constants and the summaries' values."""
    batched: bool
    """Whether `mean_log_density` takes many values of the parameters at once."""
    feasible: Callable[..., Sequence[Range]] | None = None
    """Where each parameter may lie, given those before it and the sample. Its arguments are `mean_log_density`'s."""
    updated: tuple[str, ...] = ()
    """The names of the posterior's constants."""
    definite: tuple[str, ...] = ()
    """Those of them that are positive definite matrices."""
    update: Callable[..., tuple[Sequence[Any], Any]] | None = None
    """Those constants, and the log of the integral of likelihood times prior, or NaN where it has no closed form.
    It may come as a function that gives it."""
    mode: Callable[..., Sequence[Any]] | None = None
    """This and the next take the axes, the constants and the posterior's constants."""
    posterior_mean: Callable[..., Sequence[Any]] | None = None
    quantiles: Callable[..., Sequence[Any]] | None = None
    """Of each parameter, at a level or at one minus it: from the level, the constants and the posterior's constants."""
    log_predictive: Callable[..., Any] | None = None
    """From the columns, the constants and the posterior's constants."""
    log_prior_mass: Callable[..., Sequence[Any]] | None = None
    """The log of the prior's own integral, alone in a tuple: from the axes and the constants."""


@stored
class Posterior:
    """Each result is worked out when it is first asked for."""

    def __init__(self, totals: Statistics, rows: Rows | HeldRows | None, mode: Sequence[Any] | None = None) -> None:
        self._totals, self._peak = totals, deepcopy(mode) if mode is not None else None
        rows = rows if self._kernels.needs_rows else None
        self._held = HeldRows(rows) if isinstance(rows, Rows) else rows

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_weighing"}
        with np.errstate(all="ignore"):
            return state | ({"_update": (self._update[0], _called(self._update[1]))} if "_update" in state else {})

    def __repr__(self) -> str:
        try:
            constants = ", ".join(f"{name}={value}" for name, value in self.hyperparameters.items())
        except SymgenError:
            constants = f"of {listed(self._kernels.params)}"
        return f"<Posterior {constants}>"

    @property
    def n(self) -> float:
        """The number of rows, or their total weight."""
        return self._totals.n

    @property
    def hyperparameters(self) -> ByName[Any]:
        """After the data. With a conjugate prior they have the prior's names, ready for the next batch of rows."""
        kernels = self._kernels
        require(
            kernels.update,
            "The posterior has no closed form, and so no hyperparameters. Use its mean, log_evidence or predictive.",
        )
        known = dict(zip(kernels.known, self._totals.constants, strict=False))
        same = set(kernels.updated) <= set(kernels.hyperparameters)
        values = {name: known[name] for name in kernels.hyperparameters if same}
        values |= dict(zip(kernels.updated, self._sound_constants(), strict=True))
        return ByName({name: _as_result(value) for name, value in values.items()})

    @cached_property
    @np.errstate(all="ignore")
    def log_evidence(self) -> float:
        """The logarithm of the sample's density with the parameters integrated out."""
        kernels, totals = self._kernels, self._totals
        require(
            not kernels.unweighted,
            f"There is no evidence: the prior is flat in {listed(kernels.unweighted)}, and so does not integrate to "
            "one. Put a prior on every parameter.",
        )
        if kernels.log_prior_mass:
            (mass,) = kernels.log_prior_mass(totals.axes, *totals.constants)
        else:
            mass = self._weighing.log_prior_mass()
        result = float(self.log_integral - mass)
        require(
            not (kernels.update and totals.n)
            or not is_lost_in_statistics(totals, self._with_integral, 1e-7 * max(1, abs(result) / totals.n)),
            "The evidence is lost to rounding, as the counts are so large. Use a continuous family for them.",
        )
        return result

    @property
    def evidence(self) -> float:
        """It underflows for all but small samples. Compare models by `log_evidence`."""
        return float(np.exp(self.log_evidence))

    @cached_property
    @np.errstate(all="ignore")
    def log_integral(self) -> float:
        """Of the likelihood times the prior as it is written, which need not integrate to one."""
        if self._kernels.update and self._sound_constants() and not np.isnan(found := _called(self._update[1])):
            return float(found)
        return self._weighing.log_integral()

    @property
    @np.errstate(all="ignore")
    def mean(self) -> ByName[Any]:
        """Of each parameter. For an angle, its mean direction."""
        kernels, totals = self._kernels, self._totals
        if kernels.posterior_mean:
            means = kernels.posterior_mean(totals.axes, *totals.constants, *self._update[0])
        else:
            means = self._weighing.means()
        return ByName(zip(kernels.params, map(_as_result, means), strict=True))

    @np.errstate(all="ignore")
    def interval(self, level: float = 0.95) -> ByName[tuple[Any, Any]]:
        """The credible interval with equal tails, for each parameter."""
        require(0 < level < 1, f"The level is {level!r}, and must lie between 0 and 1. For 95%, pass 0.95.")
        pairs = zip(self._quantiles((1 - level) / 2), self._quantiles((1 + level) / 2), strict=True)
        ends = [(_as_result(np.minimum(*pair)), _as_result(np.maximum(*pair))) for pair in pairs]
        return ByName(zip(self._kernels.params, ends, strict=True))

    @np.errstate(all="ignore")
    def log_predictive(self, data: Any, /, *, values: Mapping[Any, Any] | None = None, **given: Any) -> np.ndarray:
        """The log-density of each new row, on its own, with the parameters integrated out."""
        kernels, totals = self._kernels, self._totals
        known = dict(zip(kernels.known + kernels.sizes, totals.constants, strict=True))
        given = by_declared_name(kernels.layouts, values, given) if values or given else {}
        if fixed := [name for name in given if name in known]:
            raise SymgenError(f"{listed(fixed)} was set with the data, and cannot change. Pass only covariates.")
        require(data is not None, "The data is None. Pass a list or an array of observations.")
        sample = read(kernels, data, None, known | given, (), totals.axes)
        result = np.empty(len(sample.rows))
        for block in sample.rows.blocks():
            columns = with_extremes(block.columns) if kernels.log_predictive else block.columns
            inside = _possible(kernels, sample, block, columns)
            if kernels.log_predictive:
                arguments = (*totals.constants, *self._sound_constants())
                logliks: Any = accurate_rows(kernels.log_predictive, columns, arguments, inside)
            else:
                rows = (Rows(tuple(column[k : k + 1] for column in columns), None, True) for k in range(len(block)))
                logliks = [
                    self._weighing.log_predictive(replace(sample, rows=row)) if is_inside else -np.inf
                    for row, is_inside in zip(rows, np.broadcast_to(inside, len(block)), strict=True)
                ]
            result[block.start : block.start + len(block)] = logliks
        return result

    def predictive(self, data: Any, /, **given: Any) -> np.ndarray:
        return np.exp(self.log_predictive(data, **given))

    @property
    def _kernels(self) -> BayesKernels:
        return self._totals.estimator.kernels

    def _quantiles(self, level: float) -> Sequence[Any]:
        if self._kernels.quantiles:
            return self._kernels.quantiles(level, *self._totals.constants, *self._sound_constants())
        return self._weighing.quantiles(level)

    def _rows(self) -> Any:
        return self._held and self._held.checked()

    @cached_property
    @np.errstate(all="ignore")
    def _update(self) -> tuple[Sequence[Any], Any]:
        return self._updated_by(self._totals)

    def _updated_by(self, totals: Statistics) -> tuple[Sequence[Any], Any]:
        kernels = self._kernels
        assert kernels.update
        numbers = values_of(kernels.summaries(*totals.constants), totals.states)
        return kernels.update(self._rows(), totals.axes, *totals.constants, totals.n, **numbers)

    def _with_integral(self, totals: Statistics) -> tuple[Sequence[Any], Any]:
        constants, integral = self._updated_by(totals)
        return constants, _called(integral)

    @np.errstate(all="ignore")
    def _sound_constants(self) -> Sequence[Any]:
        """A definite matrix that has lost its digits would give a wrong determinant and a wrong inverse."""
        for name, value in zip(self._kernels.updated, self._update[0], strict=True):
            if name in self._kernels.definite:
                scale = np.sqrt(value.diagonal())
                scaled = value / scale / scale[:, None]
                require(
                    np.isfinite(scaled).all() and np.linalg.cond(scaled) < _WORST_CONDITION,
                    f"The posterior's {name} is singular to working precision: some columns are almost linearly "
                    "dependent. Centre the columns, drop one, or use a stronger prior.",
                )
        return self._update[0]

    @property
    def _weighing(self) -> Weighing:
        rows = self._rows()
        if "_weighing" not in vars(self):
            vars(self)["_weighing"] = Weighing(self._totals, rows, self._peak)
        return vars(self)["_weighing"]


def _possible(kernels: Kernels, sample: Sample, block: Any, columns: Sequence[Any]) -> Any:
    """Whether some member of the family allows each row. Missing values and bad covariates are refused."""
    ranges, count = kernels.widest_support(*block.columns, *sample.constants), len(kernels.data)
    if not (kernels.data_constraints or kernels.has_labels) and all(map(Range.contains_all, ranges, columns)):
        return True
    check_block(kernels, sample, block, [*[Range(ends="[]")] * count, *ranges[count:]], kernels.columns)
    tests = [allowed.contains(column) for allowed, column in zip(ranges, block.columns, strict=True)]
    tests += kernels.data_constraints(*block.columns, *sample.constants).values() if kernels.data_constraints else []
    return np.all([test.reshape(len(block), -1).all(axis=1) for test in tests], axis=0)


def _called(value: Any) -> Any:
    return value() if callable(value) else value


def _as_result(value: Any) -> Any:
    return float(value) if isinstance(value, float) or not np.ndim(value) else np.array(value, float)
