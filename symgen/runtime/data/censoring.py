"""Censored and truncated rows, from the way that users hold them to the columns of the derived likelihood."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.alignment import by_row, row_index
from symgen.runtime.data.inputs import as_numbers, is_pandas, named_columns, shaped, split_columns
from symgen.runtime.errors import RowError, SymgenError, number, require
from symgen.runtime.ranges import Range

RIGHT_CENSORED, EXACT_ROW, LEFT_CENSORED, INTERVAL_CENSORED, UNSEEN_ROW = range(5)
"""The values of `kind`. The first four are those of R's `Surv`."""


class NeedsIntervals(RowError):
    """The row is not one of a likelihood that is censored on the right alone."""


class Observation(NamedTuple):
    """How the rows of a family come to be seen. An open end of a row is given a harmless number, and a code says so."""

    variable: str
    support: Range
    """Over all values of the parameters."""
    censoring: str | None = None
    """The word right or interval."""
    is_truncated: bool = False
    """Whether `low` and `high` come with the data."""

    def coded(self, data: Any, values: Mapping[str, Any], given: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        """Columns that are coded already are left alone."""
        values, table = dict(values), named_columns(data) or {}
        if "cut" in values or isinstance(data, Mapping) and table.keys() == {"kind", "lower", "upper"}:
            return data, values
        options = (("event",) if self.censoring else ()) + (("low", "high") if self.is_truncated else ())
        stated = {name: own for name in options if (own := values.pop(name, table.get(name))) is not None}
        observed = (
            {} if data is None else self._observed(data, {k: c for k, c in table.items() if k not in given}, stated)
        )
        index = row_index(*observed.values())
        columns = {name: _column(by_row(own, name, index), name) for name, own in (observed | stated).items()}
        for name, column in columns.items():
            first = next(own for own in columns if columns[own].ndim) if column.ndim else name
            require(
                column.shape == columns[first].shape,
                f"{first} has {columns[first].size} rows and {name} has {column.size}. Give each the same rows.",
            )
        low, high = self._limits(columns)
        if observed:
            coded = self._censored(columns, low, high) if self.censoring else {self.variable: columns[self.variable]}
            like = next(filter(is_pandas, observed.values()), None)
            data = {name: own if like is None else type(like)(own, like.index) for name, own in coded.items()}
        if self.is_truncated:
            values |= self._truncation(low, high)
        return data, {name: table[name] for name in given if name in table} | values

    def _observed(self, data: Any, table: Mapping[str, Any], stated: Mapping[str, Any]) -> Any:
        rest = {name: column for name, column in table.items() if name not in ("event", "low", "high")}
        names = ("lower", "upper") if self.censoring and {"lower", "upper"} <= rest.keys() else (self.variable,)
        if self.censoring and len(names) == 2:
            require(
                "event" not in stated, "The data have lower and upper, which say what is censored. Leave out event."
            )
        elif self.censoring:
            require(
                "event" in stated,
                "Say which rows are censored. Pass event=, true where the value was seen and false where it is only "
                "known to be greater; or pass the data as {'lower': ..., 'upper': ...}.",
            )
        return split_columns(rest or data, names, False)

    def _on_lattice(self, limits: np.ndarray, rounded: np.ufunc) -> np.ndarray:
        origin, step = self.support.low if np.isfinite(self.support.low) else 0, self.support.step
        return origin + step * rounded((limits - origin) / step) if step else limits

    def _limits(self, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Infinite where they cut nothing off."""
        low, high = np.broadcast_arrays(columns.get("low", -np.inf), columns.get("high", np.inf))
        _refuse(
            low > high if self.support.step else low >= high,
            "low is {} and high is {}. Put the lesser first.",
            low,
            high,
        )
        low, high = self._on_lattice(low, np.ceil), self._on_lattice(high, np.floor)
        return np.where(low <= self.support.low, -np.inf, low), np.where(high >= self.support.high, np.inf, high)

    def _censored(self, columns: Mapping[str, np.ndarray], low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        step, support = self.support.step or 0, self.support
        if "event" in columns:
            times, flags = np.broadcast_arrays(columns[self.variable], columns["event"])
            _refuse(
                (flags != 0) & (flags != 1),
                "event is {}. Use 1 or True where the value was seen, and 0 or False where it is censored.",
                flags,
            )
            lower, upper = times, np.where(flags == 1, times, np.inf)
            early = "the value is censored at {}, below {}, the least that can be seen. Correct or drop that row."
            least = np.maximum(low, support.low)
            _refuse((flags == 0) & (times < least - step), early, times, least)
        else:
            lower, upper = np.broadcast_arrays(columns["lower"], columns["upper"])
            _refuse(lower > upper, "lower is {} and upper is {}. Put the lesser first.", lower, upper)
        is_exact = lower == upper
        outside = f"outside its support, {support}. Correct or drop that row, or choose a family that allows it."
        _refuse(is_exact & ~support.contains(lower), f"{self.variable} is {{}}: {outside}", lower)
        _refuse(
            is_exact & ((lower < low) | (lower > high)),
            "the value {} is not between low and high, {} and {}, so it could not have been seen. "
            "Correct or drop that row.",
            lower,
            low,
            high,
        )
        above = np.maximum(self._on_lattice(lower, np.floor), low - step)
        upto = np.minimum(self._on_lattice(upper, np.floor), high)
        is_empty = ~is_exact & ~(np.maximum(above, support.low - step) < np.minimum(upto, support.high))
        _refuse(
            is_empty,
            f"the value is said to be above {{}} and at most {{}}, and none that can be seen is. "
            f"The support is {support}. Correct or drop that row.",
            lower,
            upper,
        )
        has_lower, has_upper = above > support.low - step, upto < support.high
        kinds = np.array([UNSEEN_ROW, RIGHT_CENSORED, LEFT_CENSORED, INTERVAL_CENSORED])[has_lower + 2 * has_upper]
        kinds = np.where(is_exact, EXACT_ROW, kinds)
        if self.censoring == "right":
            _refuse(
                (kinds > EXACT_ROW) | (high < np.inf),
                "the value is not simply censored on the right. Declare the family as sg.censored(family, 'interval').",
                kind=NeedsIntervals,
            )
            return {self.variable: np.where(is_exact, lower, above), "event": kinds}
        lower, upper = self._filled(np.where(is_exact, lower, above), has_lower | is_exact, upto, has_upper | is_exact)
        return {"lower": lower, "upper": upper, "kind": kinds}

    def _truncation(self, low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
        _refuse(
            (low > high) | (low > self.support.high) | (high < self.support.low),
            f"no value of the support, {self.support}, lies between low and high. Correct them.",
        )
        has_low, has_high = low > -np.inf, high < np.inf
        low, high = self._filled(low, has_low, high, has_high)
        return {"low": low[()], "cut": (has_low + 2.0 * has_high)[()]} | (
            {} if self.censoring == "right" else {"high": high[()]}
        )

    def _filled(self, low: np.ndarray, has_low: np.ndarray, high: np.ndarray, has_high: np.ndarray) -> Any:
        """An open end repeats the other one, or else takes some point of the support."""
        first, last, step = self.support.low, self.support.high, self.support.step
        inside = first + (0 if step else min(1, (last - first) / 2)) if first > -np.inf else min(last - (step or 1), 0)
        low = np.where(has_low, low, np.where(has_high, high, inside))
        return low, np.where(has_high, high, low)


def _column(values: Any, name: str) -> np.ndarray:
    column = as_numbers(values, name).astype(float, copy=False)
    column = shaped(column, name, ()) if column.ndim else column
    is_end = name in ("lower", "upper", "low", "high")
    _refuse(
        np.isnan(column),
        f"{name} is a missing value. {'Write an open end as -inf or inf.' if is_end else 'Correct or drop that row.'}",
    )
    return column


def _refuse(wrong: np.ndarray, problem: str, *columns: np.ndarray, kind: type[RowError] = RowError) -> None:
    if wrong.any():
        row = int(np.argmax(wrong))
        words = problem.format(*(number(np.broadcast_to(column, wrong.shape).flat[row]) for column in columns))
        raise kind(row, words) if wrong.ndim or kind is not RowError else SymgenError(words[0].upper() + words[1:])
