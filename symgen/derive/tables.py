"""The numbers at the end of a sheet: what was given, and a row for each entry of a parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.model import Variable
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Line, Prose, as_number, line, say
from symgen.record.writer import Writer
from symgen.record.written import Between
from symgen.runtime.data.labels import Axes
from symgen.sheets.alphabet import SPELLINGS

MAX_ROWS, MAX_ENTRIES, MAX_LISTED = 30, 6, 10
CRITERIA = (
    "AIC and BIC compare models, and less is better. Each is minus twice the log-likelihood, plus a charge for each "
    "free parameter: 2 in AIC, and the logarithm of the sample size in BIC."
)

Place = tuple[int, ...]


class StandIn(list[float]):
    """Numbers that only have a given summary, so a sheet does not show them."""


def sample_facts(write: Writer, n: float, constants: Sequence[Any], weighted: bool) -> list[Line | Prose]:
    """The sample size, and the known constants that are numbers or short vectors."""
    size = say("{}{}", line(write.n, "=", as_number(n)), " (the total weight)" if weighted and n % 1 else "")
    pairs = [*zip(write.model.known + write.model.sizes, constants, strict=True)]
    short = (
        (v, value) for v, value in pairs if len(v.indices) == 1 and np.ndim(value) == 1 and len(value) <= MAX_ENTRIES
    )
    vectors = [line(write.whole(v.symbol), "=", sp.Tuple(*map(as_number, value))) for v, value in short]
    numbers = [line(write.plain(v.symbol), "=", as_number(value)) for v, value in pairs if not v.shape]
    return [size, *numbers, *vectors]


def observations(write: Writer, data: Any, values: Mapping[Any, Any]) -> list[Prose]:
    """The data themselves, where they are a few numbers."""
    (variable, *others), found = write.model.columns, values.get(write.model.columns[0].name, ())
    if isinstance(data, StandIn) or others or variable.space.categorical or not 0 < len(found) <= MAX_LISTED:
        return []
    return [say("the data {}", sp.Tuple(*map(as_number, found)) if found[1:] else as_number(found[0]))]


def places_of(variable: Variable, value: Any) -> list[Place]:
    """Of a symmetric matrix, the upper triangle."""
    return [place for place in np.ndindex(np.shape(value)) if not (variable.space.definite and place[0] > place[1])]


def entry_name(name: str, place: Place) -> sp.Expr:
    """Numbered from 1, as on the rest of the sheet."""
    return sp.IndexedBase(name)[*(k + 1 for k in place)] if place else sp.Symbol(name)


def axis_name(write: Writer, name: str, place: Place = ()) -> str:
    """The same name as plain text, for a figure."""
    entry = f" ({', '.join(str(k + 1) for k in place)})" if place else ""
    return _as_text(write.model.family.names.get(name, name)) + entry


def with_axis_names(plot: Plot, declared: Mapping[str, str], chosen: Mapping[str, str]) -> Plot:
    """With the display names that a sheet's options chose, in place of those that the family declared."""
    changes = {_as_text(declared.get(name, name)): _as_text(shown) for name, shown in chosen.items()}
    x, y = (" ".join(changes.get(word, word) for word in own.split(" ")) for own in (plot.x_label, plot.y_label))
    return replace(plot, x_label=x, y_label=y)


def _as_text(name: str) -> str:
    stem = (shown := name.replace("^2", "²")).removesuffix("²")
    return SPELLINGS.get(stem, stem) + shown[len(stem) :]


def entry_rows(name: str, variable: Variable, columns: Sequence[Any], axes: Axes) -> list[tuple[Prose, ...]]:
    """A column has the variable's shape, or is a tuple of two such, for intervals. Labels stand beside the names."""
    first = columns[0][0] if isinstance(columns[0], tuple) else columns[0]
    lengths = [str(length) for length in variable.shape]
    is_labelled = any(length in axes.categories or axes.columns.get(length, ("", None))[1] for length in lengths)
    labels = [axes.labels(length, count) for length, count in zip(lengths, np.shape(first), strict=False)]
    places, rows = places_of(variable, first), []
    for place in places[:MAX_ROWS]:
        words = ", ".join(str(axis[k]) for axis, k in zip(labels, place, strict=False))
        is_new = is_labelled and words != ", ".join(str(k + 1) for k in place)
        title = say("{} ({})", entry_name(name, place), words) if is_new else (entry_name(name, place),)
        rows.append((title, *(_cell(column, place) for column in columns)))
    rest = ((f"and {len(places) - MAX_ROWS} more entries",), *[()] * len(columns))
    return rows + ([rest] if len(places) > MAX_ROWS else [])


def parameter_table(
    section: str, variables: Sequence[Variable], columns: Mapping[str, Mapping[str, Any]], axes: Axes
) -> list[Table]:
    """`columns` has the results by title, and then by parameter. With none, there is no table."""
    if not columns:
        return []
    parts = (entry_rows(v.name, v, [column[v.name] for column in columns.values()], axes) for v in variables)
    return [Table(section, tuple((title,) for title in ("Parameter", *columns)), tuple(chain(*parts)))]


def _cell(column: Any, place: Place) -> Prose:
    numbers = [float(np.asarray(part)[place]) for part in (column if isinstance(column, tuple) else [column])]
    if np.isnan(numbers).any():
        return ("none",)
    return (Between(*map(as_number, numbers)) if numbers[1:] else as_number(numbers[0]),)
