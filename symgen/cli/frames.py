"""A table as a data frame, for formulas, censoring, robust errors and comparing families."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symgen import catalog
from symgen.cli.constants import is_vector, known_values, start_values
from symgen.cli.models import load_derivation
from symgen.cli.options import Analysis, Request, Roles, TableLayout
from symgen.cli.outputs import SHEET_SUFFIXES
from symgen.cli.tables.table import DataTable, read_table
from symgen.derive.mle import MaximumLikelihood
from symgen.files import write_whole
from symgen.model.censoring import hull_of
from symgen.model.family import Family
from symgen.runtime.data.formulas import formula_sides
from symgen.runtime.errors import RowError, SymgenError, listed, require
from symgen.runtime.names import name_of

_INFINITIES = {-1: ("-inf", "-infinity", "−inf", "-∞"), 1: ("inf", "+inf", "infinity", "∞")}
_FLAGS = {"missing='drop'": "--missing drop", "event=": "--event", "errors= and clusters=": "--errors and --clusters"}


class TableFrame:
    """The columns that the flags name, and the keywords that tell a fit about them."""

    def __init__(self, table: DataTable, roles: Roles, analysis: Analysis, family: Family | None = None) -> None:
        self._table, self._is_text, self.notes = table, dict[str, bool](), table.notes
        named = {"weights": roles.weights, "event": analysis.event, "clusters": analysis.clusters}
        named |= {"low": analysis.low, "high": analysis.high}
        self.options: dict[str, Any] = {name: own for name, own in named.items() if own is not None}
        for name in ("low", "high"):
            if name in self.options and not table.lookup(self.options[name]) and _is_number(self.options[name]):
                self.options[name] = float(self.options[name])
        given = [] if family is None else getattr(family, "base", family).given
        self.options |= {name_of(key): name_of(key) for key in given if not is_vector(key)}
        terms = []
        for name, equals, column in (request.partition("=") for request in roles.given):
            if equals and name in self.options:
                self.options[name] = column
            elif name not in self.options:
                terms.append(column if equals else name)
        columns = [own for own in self.options.values() if isinstance(own, str)]
        others = [table.name(column) for column in table.columns if column not in map(table.find, columns)]
        formulas = _by_target(analysis.formulas)
        require(
            "formula" not in formulas or not (roles.columns or terms or roles.intercept),
            "--formula names the columns itself. Leave out --column, --given and --intercept.",
        )
        if "formula" not in formulas:
            formulas["formula"] = self._formula(roles, terms, others, any(map(is_vector, given)))
        self.options |= formulas
        response, _ = formula_sides(formulas["formula"], others)
        used = [name for text in formulas.values() for side in formula_sides(text, others) for name in side]
        self._texts, self.response = " ".join(formulas.values()), response
        self._open = {self.options.get("low"): -1, self.options.get("high"): 1}
        if len(response) == 2 and (family is None or hasattr(family, "censoring")):
            self._open |= dict(zip(response, (-1, 1), strict=True))
        self._is_text |= {name: True for name in [analysis.clusters] if name and name not in used}
        is_label = family is not None and any(space.categorical for space in family.data.values())
        numbers = [self.options.get(name) for name in ("weights", "low", "high")]
        self._is_text |= {name: False for name in numbers if isinstance(name, str)} | dict.fromkeys(response, is_label)
        self._event = analysis.event
        self.frame = self.read(table, [*used, *columns])

    def _formula(self, roles: Roles, terms: Sequence[str], others: Sequence[str], has_vector: bool) -> str:
        """What --column, --given and --intercept say."""
        table = self._table
        columns = [table.name(table.find(name.rpartition("=")[2])) for name in roles.columns]
        if not columns and table.lookup("lower") and table.lookup("upper"):
            columns = ["lower", "upper"]
        require(
            columns or len(others) == 1,
            f"Say which column of {table.source} is observed, with --column NAME. {table.describe_columns()}",
        )
        require(terms or roles.intercept or not has_vector, "Name the covariates, as in --formula 'y ~ age + arm'.")
        right = ["1" if roles.intercept or not terms else "0", *(f"`{table.name(table.find(n))}`" for n in terms)]
        return f"{' + '.join(f'`{name}`' for name in columns or others)} ~ {' + '.join(right)}"

    def read(self, table: DataTable, names: Sequence[str]) -> pd.DataFrame:
        """A later table has the same kinds of column as the first."""
        return pd.DataFrame({name: self._column(table, name) for name in dict.fromkeys(names)}, range(len(table)))

    def _column(self, table: DataTable, name: str) -> pd.Series:
        place = table.lookup(name) or next((column for column in table.columns if table.name(column) == name), None)
        column, side = place or table.find(name), self._open.get(name)
        own, rows = table.filled(column, _INFINITIES[side] if side else ())
        if name == self._event and (words := pd.Series(own.texts(column)).str.lower()).isin(["true", "false"]).all():
            return (words == "true").astype(float).set_axis(rows)
        if name not in self._is_text:
            is_wrapped = re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", self._texts)
            self._is_text[name] = name != self._event and bool(is_wrapped or own.is_text(column))
        values = (own.labels(column) if self._is_text[name] else own.numbers(column)).set_axis(rows)
        if side and len(rows) < len(table):
            table.notes.append(f"Note: read each empty or infinite cell of {name!r} as an open end.")
            return values.reindex(range(len(table)), fill_value=side * np.inf)
        return values

    @contextmanager
    def rows_as_lines(self, table: DataTable | None = None) -> Iterator[None]:
        """Report a refused row by its place in the file, and a remedy by its flag."""
        table = table or self._table
        try:
            yield
        except SymgenError as error:
            words = str(error)
            if isinstance(error, RowError):
                words = f"{table.source}, {table.line(error.row)}: {error.problem}"
            for keyword, flag in _FLAGS.items():
                words = words.replace(keyword, flag)
            raise SymgenError(words) from error


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))


def _by_target(texts: Sequence[str]) -> dict[str, Any]:
    """The main formula, and those that start with the name of their covariates."""
    found = {}
    for text in texts:
        name, formula = match.groups() if (match := re.fullmatch(r"\s*(\w+)\s*=\s*(~.*)", text)) else ("formula", text)
        require(name not in found, "Two formulas give the same covariates. Name the second's, as in 'x_p=~ age'.")
        found[name] = formula
    return found


class FrameFitting:
    """As Fitting, for a family's maximum likelihood."""

    suffixes = (*SHEET_SUFFIXES, ".csv")

    def __init__(
        self,
        request: Request,
        path: Path,
        layout: TableLayout,
        roles: Roles,
        known: Mapping[str, str],
        settings: Mapping[str, Any],
        analysis: Analysis,
    ) -> None:
        idle = [name for name in settings if name not in ("start", "missing")]
        idle += [name for name in ("previous", "label", "sequence") if getattr(roles, name)]
        require(not idle, f"A formula, censoring or robust errors cannot go with --{listed(idle[:1])}. Leave it out.")
        table, self._layout = read_table(path, layout), layout
        censoring = request.censored or ("right" if analysis.event else None)
        is_cut = request.truncated or analysis.low is not None or analysis.high is not None
        self._derivation = load_derivation(replace(request, censored=censoring, truncated=is_cut))
        require(
            isinstance(self._derivation, MaximumLikelihood),
            "Formulas, censoring and robust errors are for a Family's maximum likelihood. Choose --what mle.",
        )
        family = self._derivation.family
        self._own, self.notes = TableFrame(table, roles, analysis, family), table.notes
        self._options = self._own.options | {"values": known_values(family, None, known)}
        self._options |= {"missing": "drop"} if settings.get("missing") == "drop" else {}
        self._options |= {"errors": "robust"} if analysis.errors == "robust" else {}
        self._options |= {"start": start_values(family, settings["start"], False)} if "start" in settings else {}

    def fit(self, keep_rows: bool) -> Any:
        with self._own.rows_as_lines():
            return self._derivation.compile().fit(self._own.frame, **self._options)

    def save(self, fit: Any, path: Path, options: Mapping[str, Any]) -> Path:
        if path.suffix.lower() == ".csv":
            write_whole({path: fit.summary().to_csv(index_label="parameter", lineterminator="\n").encode()})
            return path
        theirs = {"data", "values", *self._derivation._FIT_OPTIONS, *map(name_of, self._derivation.family.given)}
        self._derivation.options = {k: own for k, own in self._derivation.options.items() if k not in theirs}
        return self._derivation.save(path, data=self._own.frame, **self._options, **options)

    def predict(self, fit: Any, path: Path) -> pd.DataFrame:
        table = read_table(path, replace(self._layout, skip=None, skip_footer=0, units=None, sheet=None))
        frame = self._own.read(table, fit.design.columns)
        with self._own.rows_as_lines(table):
            means = np.asarray(fit.predict(frame))
        self.notes += [f"{text.removesuffix('.')} ({path})." for text in table.notes]
        return pd.DataFrame({"prediction": means}) if means.ndim == 1 else pd.DataFrame(means).add_prefix("prediction ")


def families_for(own: TableFrame) -> dict[str, Family]:
    """The catalogue's families of one number whose support holds the data."""
    ends, found = own.frame[own.response].to_numpy(float), {}
    seen, limits = ends[ends[:, 0] == ends[:, -1], 0], ends[np.isfinite(ends)]
    for name, family in catalog.families().items():
        (key, space), *others = family.data.items()
        if others or family.given or family.known or family.shape_of(key) or space.categorical:
            continue
        hull = hull_of(space, family)
        low, high = float(hull.low), float(hull.high)
        is_inside = ((limits >= low) & (limits <= high)).all()
        is_on_open_end = (hull.low_open and low in seen) or (hull.high_open and high in seen)
        if is_inside and not is_on_open_end and not (hull.step and (limits % float(hull.step)).any()):
            found[name] = family
    return found
