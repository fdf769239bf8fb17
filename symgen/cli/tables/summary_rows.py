"""Rows that sum up other rows, such as a total or a mean, told by their shape and their values.

Each candidate gets the odds that it is a summary and not an ordinary row. A cell that equals a statistic of its column
counts for as much as that coincidence is unlikely: much for 1210 below twenty values near 60, and little for 3 below
1 and 2.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symgen.cli.tables.numerals import is_missing, read_loosely

LONGEST_FOOTER = 12
RECENT_ROWS = 5000
"""Of the rows above these, only the count and the sum are kept."""
COLUMNS = 8
"""How many are looked at, from each end of the table."""
PRIOR_AT_END, PRIOR_ELSEWHERE = 5e-3, 5e-4
UNEXPLAINED, STRONGEST, NEXT_IN_SERIES = 0.05, 3e3, 2e-3
"""Likelihood ratios: of a number that is no statistic, at most of one that is, and of an identifier such as 21."""
_HINT = re.compile(r"\b((sub|grand ?)?totals?|sum|mean|average)\b", re.IGNORECASE)


class Suspect(NamedTuple):
    odds: float
    line: int
    reason: str
    footer: int = 0
    """How many rows there are from this one on, if they end the table."""


@dataclass(frozen=True)
class _Column:
    cells: np.ndarray
    values: np.ndarray
    """NaN where a cell is no number."""
    earlier_count: int = 0
    earlier_sum: float = 0

    def __getitem__(self, rows: slice) -> "_Column":
        return replace(self, cells=self.cells[rows], values=self.values[rows])

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def step(self) -> float:
        """What all the numbers are multiples of."""
        distinct = np.unique(self.numbers)
        numbers = [Decimal(repr(value)) for value in distinct[:: 1 + len(distinct) // 50].tolist()]
        place = min(int(number.as_tuple().exponent) for number in numbers)
        return float(Decimal(math.gcd(*(int(number.scaleb(-place)) for number in numbers)) or 1).scaleb(place))

    @cached_property
    def shapes(self) -> Counter[str]:
        return Counter(map(_shape, self.cells[-50:]))

    @cached_property
    def statistics(self) -> list[tuple[str, float, float, float]]:
        """Each with its value, its chance of being the one that a summary gives, and how far off it may be."""
        x, n = self.numbers, len(self.numbers) + self.earlier_count
        total, variances = x.sum() + self.earlier_sum, (x.var(), x.var(ddof=1))
        others = [("count", n), ("standard error", (variances[1] / n) ** 0.5), ("range", np.ptp(x))]
        others += [("variance", v) for v in variances] + [("standard deviation", v**0.5) for v in variances]
        quantiles = ("minimum", "lower quartile", "median", "upper quartile", "maximum")
        others += zip(quantiles, np.quantile(x, np.linspace(0, 1, 5)), strict=True)
        return [
            ("sum", total, 0.5, 0),
            ("mean", total / n, 0.2, 0),
            ("sum, up to rounding,", total, 0.03, min(self.step * n**0.5 / 2, abs(total) / 100)),
            ("sum, less subtotals,", total / 2, 0.02, 0),
            *((name, value, 0.015, 0) for name, value in others),
        ]

    def compare(self, value: float) -> tuple[float, str]:
        """The likelihood ratio of a number, and the statistic that it equals."""
        digits = Decimal(f"{value:.12g}").normalize()
        unit = max(10.0 ** min(0, int(digits.as_tuple().exponent)), 1e-11 * abs(value))
        matches = [
            (weight / self._chance(value, unit, slack), name)
            for name, statistic, weight, slack in self.statistics
            if abs(value - statistic) <= 0.501 * unit + slack
        ]
        return min(STRONGEST, UNEXPLAINED + sum(ratio for ratio, _ in matches)), max(matches, default=(0, ""))[1]

    def is_followed_by(self, cell: Any, value: float) -> bool:
        """As 20 is by 21, or S-20 by another such code."""
        if math.isnan(value):
            return "9" in _shape(cell) and _shape(cell) in self.shapes and cell not in self.cells
        gaps = np.diff([*self.numbers[-5:], value])
        return len(gaps) > 2 and gaps[0] != 0 and np.allclose(gaps, gaps[0], 1e-9, 0)

    def outlying(self, value: float) -> float:
        """How far outside the numbers, in units of their range."""
        return max(0, value - self.numbers.max(), self.numbers.min() - value) / (np.ptp(self.numbers) + self.step)

    def _chance(self, value: float, unit: float, slack: float) -> float:
        """That an ordinary cell comes this near: by a nearest-neighbour density, with heavy tails."""
        n, distances = len(self.numbers), np.sort(abs(self.numbers - value))
        is_finer = abs(math.remainder(value, self.step)) > unit / 2  # As 60.5 is among whole numbers.
        k, width = math.isqrt(n - 1) + 1, (unit if is_finer else max(unit, self.step)) + 2 * slack
        rarity = n if is_finer else min(5, max(1, unit / self.step))
        chance = k / n * width / (2 * distances[k - 1] + width) / (1 + self.outlying(value)) / rarity
        return max(chance, float(np.mean(distances < min(width, self.step) / 2)), 1e-300)


class SummaryRows:
    """Takes a table's rows, a piece at a time."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal, self._lines = decimal, np.empty(0, int)
        self._first_lines = self._lines
        self._columns: dict[int, _Column] = {}
        self._first: dict[int, _Column] = {}

    @np.errstate(all="ignore")
    def add(self, rows: pd.DataFrame) -> None:
        is_first, lines = not self._columns, rows.index.to_numpy()
        filled = [number for number, cell in rows.iloc[-1].items() if str(cell)]
        for number in list(self._columns) or sorted({*rows.columns[:COLUMNS], *filled[-COLUMNS:]}):
            old = self._columns.get(number, _Column(np.empty(0, object), np.empty(0)))
            values = np.r_[old.values, read_loosely(rows[number], self._decimal)]
            if is_first:
                self._first[number] = _Column(_plain(rows[number].iloc[:RECENT_ROWS]), values[:RECENT_ROWS])
            cells = np.r_[old.cells, _plain(rows[number].iloc[-RECENT_ROWS:])][-RECENT_ROWS:]
            gone = values[:-RECENT_ROWS][~np.isnan(values[:-RECENT_ROWS])]
            count, total = old.earlier_count + len(gone), old.earlier_sum + gone.sum()
            self._columns[number] = _Column(cells, values[-RECENT_ROWS:].copy(), count, total)
        self._lines = np.r_[self._lines, lines][-RECENT_ROWS:]
        if is_first:
            self._first_lines = lines[:RECENT_ROWS]

    @np.errstate(all="ignore")
    def suspect(self) -> Suspect | None:
        """The likeliest one."""
        found = [*self._footers(), *self._top_row(), *self._subtotals()]
        return max(found, key=lambda one: (one.odds > 1 and one.footer > 0, one.odds, one.footer), default=None)

    def _footers(self) -> Iterator[Suspect]:
        columns, n = list(self._columns.values()), len(self._lines)
        for first in range(n - 1, max(1, n // 3, n - LONGEST_FOOTER - 1), -1):
            above, gaps = [column[:first] for column in columns], np.diff(self._lines[: first + 1]) > 1
            top, *rest = (_Row(columns, above, row) for row in range(first, n))
            if any(row.has_identifier for row in rest):
                return
            is_apart = gaps[-1] and not gaps[:-1].any()
            odds = PRIOR_AT_END * max(top.shape, 80 * is_apart) * top.ratio
            odds *= math.prod(row.ratio * (max(1, row.shape) ** 0.5 if row.reason else 1) / 2 for row in rest)
            if top.reason:
                yield Suspect(odds, self._lines[first], top.reason, n - first)
            if reason := top.oddity(is_apart):
                yield Suspect(math.inf, self._lines[first], top.reason or reason, n - first)

    def _top_row(self) -> Iterator[Suspect]:
        upturned = []
        for head, whole in zip(self._first.values(), self._columns.values(), strict=True):
            count = whole.earlier_count + len(whole.numbers) - len(head.numbers)
            total = whole.earlier_sum + whole.numbers.sum() - head.numbers.sum()
            upturned.append(_Column(head.cells[::-1], head.values[::-1], count, total if count else 0))
        return _lone(upturned, len(self._first_lines) - 1, self._first_lines[0])

    def _subtotals(self) -> Iterator[Suspect]:
        """The first one sums up all the rows above it, so it equals a running sum or has a label of another shape."""
        columns = list(self._first.values())
        shapes = [*map(_shape, columns[0].cells)]
        rows = [row for row, shape in enumerate(shapes) if shape != shapes[0]][:1]
        for column in columns:
            sums = np.nancumsum(column.values)[:-1]
            rows += list(1 + np.flatnonzero((sums != 0) & np.isclose(sums, column.values[1:], 1e-9, 0))[:3])
        for row in sorted(set(rows) - {len(shapes) - 1})[:LONGEST_FOOTER]:
            yield from _lone(columns, row, self._first_lines[row])


def _lone(columns: Sequence[_Column], place: int, line: int) -> Iterator[Suspect]:
    row = _Row(columns, [column[:place] for column in columns], place)
    if row.reason and (odds := PRIOR_ELSEWHERE * row.shape * row.ratio) > 1:
        yield Suspect(odds, line, row.reason)


class _Row:
    """One row against those above. Its `ratio` is of its values, and its `reason` is the most telling of them."""

    def __init__(self, columns: Sequence[_Column], above: Sequence[_Column], place: int) -> None:
        self._columns, self._above, self._place = columns, above, place
        cells = [(c.cells[place], float(c.values[place]), others) for c, others in zip(columns, above, strict=True)]
        self._numbers = [cell for cell in cells if not math.isnan(cell[1]) and len(cell[2].numbers) > 1]
        self.has_identifier = any(others.is_followed_by(cell, value) for cell, value, others in cells)
        # A run of equal values, as at the end of sorted and censored data, is one coincidence and not many.
        compared = [
            (*others.compare(value), cell)
            for column, (cell, value, others) in zip(columns, cells, strict=True)
            if not (math.isnan(value) or len(others.numbers) < 2 or others.is_followed_by(cell, value))
            and (place == len(others.cells) or value != column.values[place - 1])
        ]
        self.ratio = math.prod(ratio for ratio, *_ in compared) * (NEXT_IN_SERIES if self.has_identifier else 1)
        _, name, cell = max(compared, key=lambda found: found[0], default=(0, "", ""))
        self.reason = name and f"{cell} is the {name} of other cells in its column"

    @cached_property
    def shape(self) -> float:
        """The ratio of the most surprising cell that is no number: an empty one, or a label that is new."""
        ratios = [1e4] if self._names_a_statistic else []
        for column, others in zip(self._columns, self._above, strict=True):
            if np.isnan(column.values[self._place]):
                (cell, *below), counts = column.cells[self._place : self._place + 2], Counter(others.cells)
                if cell in counts or (cell != "" and cell in below):
                    ratios.append(0.1)
                else:
                    ratios.append(4 * _surprise(counts if _shape(cell) in others.shapes else others.shapes))
        return max(ratios, default=1)

    def oddity(self, is_apart: bool) -> str | None:
        """What gives away a statistic that is not among those compared, or a total that is out of date."""
        labels, shapes = self._columns[0].cells, self._above[0].shapes
        label = labels[self._place]
        if self.has_identifier or not self._numbers:
            return None
        is_word = (
            re.fullmatch(r"\W*[^\W\d]\D{2,}", str(label)) and not is_missing(label) and (labels == label).sum() == 1
        )
        if is_word and shapes.total() > 4 and all("9" in shape for shape in shapes):
            return f"it says {label!r} where the rows above have digits"
        far = [cell for cell, value, others in self._numbers if len(others.numbers) > 4 and others.outlying(value) > 2]
        if far and (is_apart or self._names_a_statistic or (label == "" and "" not in shapes)):
            return f"it is unlike the rows above, and {far[0]} is far from their values"
        return None

    @cached_property
    def _names_a_statistic(self) -> bool:
        """This only breaks ties, where the numbers are too small to tell, as in 1, 2, Total 3."""
        return any(
            _HINT.search(str(column.cells[self._place])) and not _HINT.search(" ".join(map(str, others.cells)))
            for column, others in zip(self._columns, self._above, strict=True)
        )


def _plain(cells: pd.Series) -> np.ndarray:
    """Parquet's may be lists."""
    return (cells.map(str) if cells.dtype == object else cells).to_numpy(object)


def _surprise(counts: Counter[Any]) -> float:
    """One over the Good-Turing chance of something new."""
    return min(30, (counts.total() + 1) / (sum(count == 1 for count in counts.values()) + 1))


def _shape(cell: Any) -> str:
    """S-12 and tx-3 are both a-9."""
    return re.sub(r"[^\W\d]+(\s+[^\W\d]+)*", "a", re.sub(r"\d+", "9", str(cell)))
