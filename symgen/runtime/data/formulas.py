"""A data frame, with formulas and the names of columns, as the arguments of a fit.

pandas and formulaic are imported on first use, so an exported module needs them only for this.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from symgen.runtime.data.alignment import by_row
from symgen.runtime.data.inputs import is_pandas, named_columns
from symgen.runtime.errors import RowError, SymgenError, listed, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.stored import stored

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(['"]([^'"]*)['"]\)""")


@stored
@dataclass(frozen=True)
class FrameDesign:
    """How a frame gives the covariates: by name, formulaic's specification of a matrix, or the name of a column."""

    sources: Mapping[str, Any]
    dropped: int = 0
    """How many incomplete rows were left out."""
    pooled: tuple[str, ...] = ()
    """The terms whose value in one row depends on the other rows, in a way that is not remembered."""

    def covariates(self, data: Any) -> dict[str, Any]:
        require(
            not self.pooled,
            f"The term {listed(self.pooled)} is worked out from all the rows, so on new rows it would mean something "
            "else. Fit with center(), scale() or a column that you compute first.",
        )
        frame = _as_frame(data)
        return {name: _covariate(source, frame) for name, source in self.sources.items()}

    @property
    def columns(self) -> list[str]:
        """Those that new rows need."""
        used = ([own] if isinstance(own, str) else _used(own.formula) for own in self.sources.values())
        return list(dict.fromkeys(str(name) for names in used for name in names))


class FrameArguments:
    """`data` and `values` for a fit, from a frame. `values` also has any weights and clusters."""

    def __init__(self, kernels: Kernels, data: Any, values: Mapping[str, Any], formula: Any, missing: Any) -> None:
        require(missing in (None, "refuse", "drop"), f"There is no missing={missing!r}. Use 'drop', or leave it out.")
        self._kernels, frame = kernels, _as_frame(data)
        per_row = {"weights", "clusters", *by_row_names(kernels)}
        vectors = [name for name in kernels.given if kernels.layouts[name].lengths]
        texts = {name: own for name, own in values.items() if isinstance(own, str) and name in per_row}
        formulas = {name: own for name, own in texts.items() if name in vectors and own not in frame}
        names = {
            name: name for name in by_row_names(kernels) if name in frame and name not in (*values, *vectors, "cut")
        }
        names |= {name: own for name, own in texts.items() if name not in formulas}
        response, sides = self._sides(formula, formulas, vectors, [c for c in frame if c not in names.values()])
        if response is None:
            response = self._observed_columns([column for column in frame if column not in names.values()])
        used = [*response, *names.values()] if isinstance(response, list) else [*_used(response), *names.values()]
        used = list(dict.fromkeys([*used, *(name for side in sides.values() for name in _used(side))]))
        arrays = {
            name: by_row(own, name, frame.index)
            for name, own in values.items()
            if name in per_row and name not in texts and np.ndim(own)
        }
        limits = ("low", "high") if kernels.observation else ()
        ends = [*limits, *(names[name] for name in limits if name in names)]
        if kernels.observation and kernels.observation.censoring and len(response) == 2:
            ends += response if isinstance(response, list) else _used(response)
        self._kept = _complete_rows(frame, used, arrays, missing == "drop", ends)
        dropped = len(frame) - len(self._kept)
        if dropped:
            frame = frame.iloc[self._kept]
            arrays = {
                name: own.iloc[self._kept] if is_pandas(own) else _taken(own, self._kept)
                for name, own in arrays.items()
            }
        frame = _with_seen_levels(frame, used)
        with self.in_original_rows():
            for name in (name for side in sides.values() for name in _bare(side)):
                _refuse_marks_among_numbers(frame[name])
            matrices = {name: _matrix(side, frame) for name, side in sides.items()}
            self.data = self._observed(response, frame)
        sources = {name: matrix.model_spec for name, matrix in matrices.items()}
        sources |= {name: own for name, own in names.items() if name in kernels.given and name not in limits}
        self.design = FrameDesign(sources, dropped, tuple(t for own in matrices.values() for t in _pooled(own, frame)))
        self.values = {**values, **arrays, **{name: frame[own] for name, own in names.items()}}
        self.values |= {name: matrix.__wrapped__ for name, matrix in matrices.items()}

    @contextmanager
    def in_original_rows(self) -> Iterator[None]:
        """A refused row is counted as it was before any was dropped."""
        try:
            yield
        except RowError as error:
            raise RowError(int(self._kept[error.row]), error.problem) from None

    def _sides(self, formula: Any, others: Mapping[str, str], vectors: Sequence[str], columns: Sequence[Any]) -> Any:
        """The response, and the terms of each vector of covariates."""
        response, sides = None, {}
        if formula is not None:
            response, terms = _parsed(formula, columns)
            if free := [name for name in vectors[:1] if name not in others]:
                sides[free[0]] = terms
            elif vectors:
                raise SymgenError(f"formula= and {vectors[0]}= both give {vectors[0]}. Keep one.")
            else:
                require(
                    str(terms) == "1",
                    f"{self._kernels.title} has no vector of covariates for the terms of the formula. Link a "
                    f"parameter to them, as in family.link({self._kernels.params[0]}=...), or write 'y ~ 1'.",
                )
        for name, text in others.items():
            left, sides[name] = _parsed(text, [c for c in columns if c not in _used(response)])
            require(left is None, f"The formula for {name} has a left side. Start it with ~.")
        return response, sides

    def _observed_columns(self, columns: list[Any]) -> list[Any]:
        seen = self._kernels.observation
        options = [[seen.variable], ["lower", "upper"]] if seen else [list(self._kernels.data)]
        found = next((own for own in options[::-1] if set(own) <= set(columns)), None)
        is_vector = bool(self._kernels.layouts[self._kernels.data[0]].lengths)
        require(
            found or len(columns) == len(options[0]) or (is_vector and not self._kernels.given),
            f"Say which of the columns {listed([*map(str, columns)])} is observed, as in formula='y ~ 1'.",
        )
        return found or columns

    def _observed(self, response: Any, frame: Any) -> Any:
        kernels, seen = self._kernels, self._kernels.observation
        names = response if isinstance(response, list) else [term.factors[0].expr for term in response]
        is_plain = isinstance(response, list) or all(term.degree == 1 for term in response)
        table = frame[names] if is_plain and set(names) <= set(frame) else _matrix(response, frame).__wrapped__
        if kernels.layouts[kernels.data[0]].lengths and len(kernels.data) == 1:
            return table
        wanted = list(kernels.data)
        if seen:
            wanted = ["lower", "upper"] if seen.censoring and table.shape[1] == 2 else [seen.variable]
        require(
            table.shape[1] == len(wanted),
            f"The left side of the formula gives the columns {listed([*map(str, table)])}, and the family observes "
            f"{listed(wanted)}. Give each one column.",
        )
        table = table[wanted] if set(table) == set(wanted) else table
        columns = {name: table.iloc[:, k] for k, name in enumerate(wanted)}
        return columns if wanted[1:] else columns[wanted[0]]


def by_row_names(kernels: Kernels) -> tuple[str, ...]:
    """The keywords that take a value for each row."""
    if not (seen := kernels.observation):
        return kernels.given
    return (*kernels.given, *(["event"] if seen.censoring else []), *(["low", "high"] if seen.is_truncated else []))


def formula_sides(text: str, columns: Sequence[Any]) -> list[list[str]]:
    """The columns that each side reads."""
    return [list(dict.fromkeys(_used(side))) for side in _parsed(text, columns)]


def _as_frame(data: Any) -> Any:
    pandas = import_module("pandas")
    if isinstance(data, pandas.DataFrame):
        require(data.columns.is_unique, "Two columns of the data frame have one name. Rename one.")
        return data
    if hasattr(data, "to_pandas"):
        return _as_frame(data.to_pandas())
    if (columns := named_columns(data)) is None:
        raise SymgenError(
            f"Formulas, the names of columns and missing= need a data frame, not {type(data).__name__}. Pass one."
        )
    try:
        return pandas.DataFrame(columns, index=[0] if all(map(np.isscalar, columns.values())) else None)
    except ValueError as error:
        raise SymgenError(f"The columns do not make a table ({error}). Give each the same rows.") from None


@contextmanager
def _explained(formula: Any) -> Iterator[None]:
    errors = import_module("formulaic.errors")
    try:
        with warnings.catch_warnings(action="error", category=errors.DataMismatchWarning):
            yield
    except errors.DataMismatchWarning as warning:
        levels = str(warning).partition("{")[2].rpartition("}")[0]
        raise SymgenError(f"The fit to '{formula}' had no level {levels}. Correct or drop those rows.") from None
    except (errors.FormulaicError, SyntaxError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SymgenError(f"The formula '{formula}' cannot be worked out: {cause}. Correct it, or the data.") from None


def _parsed(text: Any, columns: Sequence[Any]) -> tuple[Any, Any]:
    """The left side, if there is one, and the right."""
    require(isinstance(text, str), f"A formula is text, such as 'y ~ a + b', not {type(text).__name__}.")
    formulaic = import_module("formulaic")
    with _explained(text):
        parsed = formulaic.Formula.from_spec(text, context={"__formulaic_variables_available__": [*map(str, columns)]})
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    require(
        all(side is None or isinstance(side, formulaic.SimpleFormula) for side in sides),
        f"The formula '{text}' has parts split by |. Give each vector of covariates its own, as in x_p='~ age'.",
    )
    return sides


def _bare(side: Any) -> list[str]:
    """A bare name is a column, even if a transform has that name too, as `scale` does."""
    return [factor.expr for term in side or () for factor in term.factors if factor.eval_method.value == "lookup"]


def _used(side: Any) -> list[str]:
    factors, bare = [factor for term in side or () for factor in term.factors], _bare(side)
    # Of a quoted name with a dot, formulaic keeps only the first part.
    quoted = [a or b for factor in factors for a, b in _QUOTED.findall(factor.expr) if "." in a or b]
    stems = {name.partition(".")[0] for name in (*bare, *quoted) if "." in name}
    return [*bare, *quoted, *sorted({*map(str, side.required_variables)} - stems)] if side else []


def _require_columns(frame: Any, names: Sequence[Any]) -> None:
    if absent := [repr(name) for name in names if name not in frame]:
        raise SymgenError(f"The data have no column {listed(absent, 'or')}. They have {listed([*map(repr, frame)])}.")


def _complete_rows(frame: Any, used: Sequence[Any], arrays: Mapping[str, Any], drop: bool, ends: Sequence[Any]) -> Any:
    """A gap in one of the `ends` may mean that it is open, so that row is never dropped."""
    _require_columns(frame, used)
    is_complete, pandas = np.ones(len(frame), bool), import_module("pandas")
    for name, column in [*((name, frame[name]) for name in used), *arrays.items()]:
        gaps: Any = np.asarray(pandas.isna(column))
        require(
            len(gaps) == len(frame), f"The data have {len(frame)} rows and {name} has {len(gaps)}. Make them agree."
        )
        if gaps.any():
            gaps = gaps.reshape(len(frame), -1).any(axis=1)
            if not drop or name in ends:
                remedy = (
                    "Write an open end as -inf or inf" if name in ends else "Correct that row, or pass missing='drop'"
                )
                raise RowError(int(gaps.argmax()), f"{name} is a missing value. {remedy}.")
            is_complete &= ~gaps
    return np.flatnonzero(is_complete)


def _refuse_marks_among_numbers(column: Any) -> None:
    """One dot for a missing value would make every number a level of its own."""
    if column.dtype.kind != "O" or column.dtype == "category":
        return
    levels = column.drop_duplicates()
    words = levels[import_module("pandas").to_numeric(levels, errors="coerce").isna()]
    if 0 < len(words) < len(levels) and not any(map(str.isalnum, "".join(map(str, words)))):
        raise RowError(
            int(column.isin(words).argmax()),
            f"{column.name} is {words.iloc[0]!r}, among numbers. If that is a missing value, leave it empty. If the "
            f"column is categorical, write C({column.name}).",
        )


def _taken(values: Any, rows: np.ndarray) -> np.ndarray:
    return np.asarray(values)[rows]


def _with_seen_levels(frame: Any, used: Sequence[Any]) -> Any:
    """A level without rows would be a column of zeros. Any kind of text is a label."""
    frame = frame.copy(deep=False)
    for name in used:
        if frame[name].dtype == "category":
            frame[name] = frame[name].cat.remove_unused_categories()
        elif frame[name].dtype.kind in "OU":
            frame[name] = frame[name].astype(object).infer_objects()
    return frame


def _matrix(terms: Any, frame: Any) -> Any:
    """`terms` is one side of a formula, or the specification that it gave on the fitted rows."""
    with _explained(getattr(terms, "formula", terms)):
        return terms.get_model_matrix(frame, context={}, na_action="raise")


def _covariate(source: Any, frame: Any) -> Any:
    used = FrameDesign({"": source}).columns
    _require_columns(frame, used)
    if isinstance(source, str):
        return frame[source]
    if (gaps := np.argwhere(frame[used].isna().to_numpy(bool))).size:
        raise RowError(int(gaps[0, 0]), f"{used[gaps[0, 1]]} is a missing value. Correct or drop that row.")
    frame = _with_seen_levels(frame, used)
    for name, (kind, _) in source.encoder_state.items():
        if name in used and kind.value == "categorical":
            frame[name] = frame[name].astype("category")
        elif name in used and frame[name].dtype.kind not in "biuf":
            raise SymgenError(f"{name} held numbers in the fit, and holds {frame[name].dtype} here. Give numbers.")
    return _matrix(source, frame).__wrapped__


def _pooled(matrix: Any, frame: Any) -> list[str]:
    """The terms that come out differently for the first row alone, or for the last."""
    spec = matrix.model_spec
    computed = [term for term in spec.terms if any(f.eval_method.value == "python" for f in term.factors)]
    if not (computed and len(frame)):
        return []
    try:
        alone = [_covariate(spec, frame.iloc[[k]]).to_numpy(float)[0] for k in (0, -1)]
    except SymgenError:
        return [*map(str, computed)]
    agrees = np.isclose(alone, matrix.iloc[[0, -1]].to_numpy(float), atol=0)
    return [str(term) for term in computed if not agrees[:, spec.term_indices[term]].all()]
