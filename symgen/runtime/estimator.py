"""An estimator: generated kernels, with the checks and the passes over the data around them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.errors import RowError, SymgenError, listed, number
from symgen.runtime.fit import Fit
from symgen.runtime.inputs import as_column, as_numbers, as_weights, check_block, named_columns, split_columns
from symgen.runtime.names import ByName, name_of
from symgen.runtime.ranges import Range
from symgen.runtime.rows import Rows
from symgen.runtime.summaries import States, Summary, merge, summarise

Values = Mapping[Any, Any] | None


@dataclass(frozen=True)
class Kernels:
    """What is generated for one family. Arguments go in the order data, given, params, known."""

    title: str
    fingerprint: str
    data: tuple[str, ...]
    given: tuple[str, ...]
    params: tuple[str, ...]
    known: tuple[str, ...]
    spaces: Callable[..., Sequence[Range]]
    """Of the parameters and the known constants."""
    support: Callable[..., Sequence[Range]]
    widest_support: Callable[..., Sequence[Range]]
    """Over all values of the parameters, which it does not take."""
    log_density: Callable[..., Any]
    score: Callable[..., tuple[Any, ...]]
    summaries: Callable[..., Mapping[str, Summary]]
    estimate: Callable[..., tuple[Sequence[Any], Any]]
    """From the rows, the known constants and the summaries' values, to the estimates and the mean log-density."""
    needs_rows: bool
    """Whether the summaries are not enough."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that a fit needs of some rows. Add those of several chunks, and fit the total."""

    estimator: "Estimator"
    known: tuple[Any, ...]
    n: float
    states: States

    def __add__(self, other: Any) -> "Statistics":
        if isinstance(other, int) and other == 0:
            return self
        if not isinstance(other, Statistics):
            return NotImplemented
        kernels = self.estimator.kernels
        if other.estimator.kernels.fingerprint != kernels.fingerprint or other.known != self.known:
            raise SymgenError(
                "These statistics are for different families or known values. Add only like to like."
            )
        with np.errstate(all="ignore"):
            states = merge(kernels.summaries(*self.known), self.states, other.states)
        return Statistics(self.estimator, self.known, self.n + other.n, states)

    __radd__ = __add__

    def __repr__(self) -> str:
        summaries = self.estimator.kernels.summaries(*self.known)
        values = (f"{name}={summaries[name].value(state)}" for name, state in self.states.items())
        return f"Statistics({', '.join([f'n={number(self.n)}', *values])})"


class Estimator:
    """Covariates, known constants and parameters go by keyword, or in the one mapping `values`."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def __reduce__(self) -> Any:
        return "estimator"  # Its name in an exported module.

    def __repr__(self) -> str:
        return f"<Estimator of {listed(self.kernels.params)} for {self.kernels.title}>"

    def fit(self, data: Any, /, *, weights: Any = None, values: Values = None, **named: Any) -> Fit:
        """The maximum-likelihood fit to rows of data, or to their `statistics`. A weight of 2 counts a row twice."""
        kernels = self.kernels
        with np.errstate(all="ignore"):
            if isinstance(data, Statistics):
                if weights is not None or values or named:
                    raise SymgenError(
                        "Statistics hold their weights and values already. Pass those to statistics()."
                    )
                rows, totals = None, Statistics(self, data.known, 0, {}) + data
            else:
                rows, _, known = self.read(data, weights, {**(values or {}), **named}, ())
                totals = self.summarise(rows, known)
            if not totals.n:
                raise SymgenError(
                    "There is nothing to fit: the data has no rows, or none with any weight. Add data."
                )
            summaries = kernels.summaries(*totals.known)
            numbers = {name: summary.value(totals.states[name]) for name, summary in summaries.items()}
            estimates, height = kernels.estimate(rows, *totals.known, **numbers)
            return self._finish(estimates, height, totals)

    def statistics(
        self, data: Any, /, *, weights: Any = None, values: Values = None, **named: Any
    ) -> Statistics:
        """The sufficient statistics of a chunk of rows."""
        if self.kernels.needs_rows:
            raise SymgenError(
                f"{self.kernels.title} has no statistics that are free of the parameters and suffice for a fit. "
                "Pass all the rows to fit()."
            )
        with np.errstate(all="ignore"):
            rows, _, known = self.read(data, weights, {**(values or {}), **named}, ())
            return self.summarise(rows, known)

    def log_density(self, data: Any, /, *, values: Values = None, **named: Any) -> np.ndarray:
        """Of each row. Minus infinity outside the support."""
        with np.errstate(all="ignore"):
            rows, params, known = self.read(data, None, {**(values or {}), **named}, self.kernels.params)
            result = np.empty(len(rows))
            for block in rows.blocks():
                result[block.start : block.start + int(block.total)] = self._log_density(
                    block, (*params, *known)
                )
        return result

    def log_likelihood(
        self, data: Any, /, *, weights: Any = None, values: Values = None, **named: Any
    ) -> float:
        """Of the sample, with all its constants."""
        with np.errstate(all="ignore"):
            rows, params, known = self.read(data, weights, {**(values or {}), **named}, self.kernels.params)
            return float(
                sum(block.sum(self._log_density(block, (*params, *known))) for block in rows.blocks())
            )

    def gradient(
        self, data: Any, /, *, weights: Any = None, values: Values = None, **named: Any
    ) -> ByName[Any]:
        """Of the sample's log-likelihood, by parameter."""
        kernels = self.kernels
        with np.errstate(all="ignore"):
            rows, params, known = self.read(data, weights, {**(values or {}), **named}, kernels.params)
            totals = np.zeros(len(params))
            for block in rows.blocks():
                check_block(
                    block, kernels.data + kernels.given, kernels.support(*block.columns, *params, *known)
                )
                scores = kernels.score(*block.columns, *params, *known)
                totals += [block.sum(score + np.zeros(len(block.columns[0]))) for score in scores]
        return ByName(zip(kernels.params, totals.tolist(), strict=True))

    def read(
        self, data: Any, weights: Any, values: Mapping[Any, Any], params: Sequence[str]
    ) -> tuple[Rows, tuple[Any, ...], tuple[Any, ...]]:
        """The rows, the values of the parameters that are asked for, and the known constants."""
        kernels = self.kernels
        values = {name_of(key): value for key, value in values.items()}
        wanted = (*kernels.given, *params, *kernels.known)
        if strangers := [name for name in values if name not in wanted]:
            takes = f"It takes {listed(wanted)}" if wanted else "It takes only the data and weights"
            remedy = (
                ". To hold a parameter at a value, use family.fix" if strangers[0] in kernels.params else ""
            )
            raise SymgenError(f"This call has no use for {listed(strangers)}. {takes}{remedy}.")
        table = named_columns(data) if kernels.given else None
        if table:
            values = {name: table[name] for name in kernels.given if name in table} | values
            data = {name: column for name, column in table.items() if name not in kernels.given}
        if missing := [name for name in wanted if name not in values]:
            raise SymgenError(
                f"No value was given for {listed(missing)}. Pass values={{{missing[0]!r}: ...}}, or a keyword."
            )
        columns = [
            np.atleast_1d(as_column(c, name))
            for c, name in zip(split_columns(data, kernels.data), kernels.data, strict=True)
        ]
        for name in kernels.given:
            column = as_column(values[name], name)
            columns.append(np.broadcast_to(column, len(columns[0])) if column.ndim == 0 else column)
        for name, column in zip(kernels.data + kernels.given, columns, strict=True):
            if len(column) != len(columns[0]):
                raise SymgenError(
                    f"{kernels.data[0]} has {len(columns[0])} rows and {name} has {len(column)}. Give each the same rows."
                )
        constants = {name: _as_constant(values[name], name) for name in (*params, *kernels.known)}
        if constants:
            self._check_constants(constants)
        rows = Rows(tuple(columns), as_weights(weights, len(columns[0])))
        return (
            rows,
            tuple(constants[name] for name in params),
            tuple(constants[name] for name in kernels.known),
        )

    def _check_constants(self, constants: Mapping[str, Any]) -> None:
        names = self.kernels.params + self.kernels.known
        spaces = self.kernels.spaces(*(constants.get(name, np.nan) for name in names))
        for name, space in zip(names, spaces, strict=True):
            if name in constants and not space.contains(constants[name]):
                raise SymgenError(
                    f"{name} = {number(constants[name])} is outside its space, {space}. Pass a value inside it."
                )

    def summarise(self, rows: Rows, known: tuple[Any, ...]) -> Statistics:
        kernels = self.kernels
        summaries, names = kernels.summaries(*known), kernels.data + kernels.given
        states: States = {}
        n = 0.0
        for block in rows.blocks():
            check_block(block, names, kernels.widest_support(*block.columns, *known))
            states, n = merge(summaries, states, summarise(summaries, block)), n + block.total
        return Statistics(self, known, n, states)

    def _log_density(self, block: Any, constants: tuple[Any, ...]) -> np.ndarray:
        kernels = self.kernels
        heights = kernels.log_density(*block.columns, *constants) + np.zeros(len(block.columns[0]))
        ranges = kernels.support(*block.columns, *constants)
        for name, column, allowed in zip(kernels.data + kernels.given, block.columns, ranges, strict=True):
            if not allowed.contains_all(column):
                if name in kernels.given or np.isnan(column).any():
                    check_block(
                        block,
                        kernels.data + kernels.given,
                        [
                            r if n in kernels.given else Range(ends="[]")
                            for n, r in zip(kernels.data + kernels.given, ranges, strict=True)
                        ],
                    )
                heights[~allowed.contains(column)] = -np.inf
        if np.isnan(heights).any():
            raise RowError(
                block.row(int(np.argmax(np.isnan(heights)))),
                "the log-density is undefined at these parameters. Check the row and the values.",
            )
        return heights

    def _finish(self, estimates: Sequence[Any], height: Any, totals: Statistics) -> Fit:
        kernels = self.kernels
        params: ByName[Any] = ByName()
        for name, value, space in zip(
            kernels.params, estimates, kernels.spaces(*estimates, *totals.known), strict=False
        ):
            if not space.contains(value):
                raise SymgenError(
                    f"No estimate of {name} exists: the likelihood is greatest at {number(value)}, outside its "
                    f"space, {space}. Check the data, widen the space, or fix {name}."
                )
            params[name] = float(space.wrapped(value)) + 0.0
        if not np.isfinite(height):
            raise SymgenError(
                f"No estimate exists: the likelihood is {'unbounded' if height > 0 else 'zero or undefined'} at "
                f"{', '.join(f'{name} = {number(value)}' for name, value in params.items())}. "
                "Check the data for rows on an end of the support, or fix a parameter."
            )
        n = int(totals.n) if totals.n % 1 == 0 else float(totals.n)
        known = ByName(zip(kernels.known, map(float, totals.known), strict=True))
        return Fit(kernels.title, params, float(height * n), n, known, len(params))


def _as_constant(value: Any, name: str) -> Any:
    array = as_numbers(value, name)
    if array.size != 1:
        raise SymgenError(
            f"{name} is one number, and {array.size} were given. If it changes by row, declare it in given."
        )
    return np.float64(array.item())
