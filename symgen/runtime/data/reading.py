"""The arguments of a call, as a sample with its sizes, labels and constants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.data.alignment import LabelledArray, by_row, row_index
from symgen.runtime.data.inputs import (
    NUMBERS,
    as_numbers,
    as_weights,
    column_names,
    from_arrow,
    is_pandas,
    named_columns,
    plain_numbers,
    split_columns,
)
from symgen.runtime.data.labels import Axes, Coded
from symgen.runtime.data.lengths import Lengths
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import Streamed, rows_of
from symgen.runtime.errors import SymgenError, listed, number
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name
from symgen.runtime.ranges import Range

_NAN, _NO_AXES = np.float64(np.nan), Axes()


@dataclass(slots=True)
class Sample:
    rows: Rows
    params: tuple[Any, ...]
    constants: tuple[Any, ...]
    axes: Axes
    index: Any = None
    """Of the rows, where the data had one."""

    def shape_of(self, kernels: Kernels, name: str) -> tuple[int, ...]:
        """Of one value of a variable."""
        if not kernels.layouts[name].lengths:
            return ()
        sizes = dict(zip(kernels.sizes, self.constants[len(kernels.known) :], strict=True))
        return tuple(sizes.get(length) or int(length) for length in kernels.layouts[name].lengths)

    def per_row(self, work: Callable[["Sample"], np.ndarray]) -> Any:
        """An array with a result for each row. For Dask data it is lazy, and `work` sees a partition at a time."""
        if isinstance(self.rows, Streamed):
            return self.rows.per_row(lambda rows: work(replace(self, rows=rows)))
        return work(self)


def read(
    kernels: Kernels,
    data: Any,
    weights: Any,
    values: Mapping[Any, Any],
    params: Sequence[str] = (),
    categories: Any = None,
) -> Sample:
    """`params` names the parameters that the call needs. With no data, the rows hold only the covariates.

    For new rows, `categories` is the Axes of a fit: they then take its labels, and its order of named columns.
    Whatever has labels is aligned by them.
    """
    wanted = (*kernels.given, *params, *kernels.known)
    if plain := _read_plain(kernels, data, weights, values, params, wanted, categories):
        return plain
    values, data = by_declared_name(kernels.layouts, kernels.fixed, values), from_arrow(data)
    if observation := getattr(kernels, "observation", None):
        data, values = observation.coded(data, values, kernels.given)
    if strangers := [name for name in values if name not in wanted + kernels.sizes]:
        takes = f"It takes {listed(wanted)}" if wanted else "It takes only the data and weights"
        remedy = ". To hold a parameter at a value, use family.fix" if strangers[0] in kernels.params else ""
        raise SymgenError(f"This call has no use for {listed(strangers)}. {takes}{remedy}.")
    if kernels.given and (table := by_declared_name(kernels.layouts, named_columns(data))).keys() & kernels.given:
        values = {name: table[name] for name in kernels.given if name in table} | values
        data = {name: column for name, column in table.items() if name not in kernels.given}
    if missing := [name for name in wanted if name not in values]:
        raise SymgenError(
            f"No value was given for {listed(missing)}. Pass values={{{missing[0]!r}: ...}}, or a keyword."
        )
    if isinstance(data, str):
        raise SymgenError("The data is one piece of text. Pass a list of observations, such as list(text).")
    raw = {} if data is None else split_columns(data, kernels.data, bool(kernels.layouts[kernels.data[0]].lengths))
    raw = {name: from_arrow(column) for name, column in (raw | {name: values[name] for name in kernels.given}).items()}
    fitted = categories if isinstance(categories, Axes) else None
    lengths = Lengths(kernels, {name: values[name] for name in kernels.sizes if name in values}, fitted)
    spread = [name for name in kernels.known if kernels.layouts[name].lengths and np.isscalar(values[name])]
    arrays = {name: lengths.constant(name, values[name]) for name in (*params, *kernels.known) if name not in spread}
    raw = lengths.in_order(raw, arrays)
    index = row_index(*raw.values())
    columns = lengths.columns({name: by_row(column, name, index) for name, column in raw.items()})
    weights = as_weights(by_row(weights, "the weights", index), len(next(iter(columns.values()), ())))
    stated = fitted.categories or None if fitted else categories
    axes = Axes(lengths.categories(columns, weights, stated, raw, arrays), lengths.column_names)
    constants = {name: _aligned_to(axes, kernels, name, array) for name, array in arrays.items()}
    coded = [
        c if (length := kernels.layouts[name].categories) is None else Coded(c, axes.categories[length])
        for name, c in columns.items()
    ]
    sizes = lengths.sizes()
    if spread:  # One number stands for every entry, or for that multiple of the identity.
        blanks = _blanks(kernels, sizes)
        spaces = dict(zip(blanks, kernels.spaces(*blanks.values(), *sizes), strict=True))
        for name in spread:
            pattern = np.eye(len(blanks[name])) if spaces[name].definite else np.ones(blanks[name].shape)
            constants[name] = as_numbers(values[name], name) * pattern
    if constants:
        _check_constants(kernels, constants, sizes)
    known = tuple(constants[name] for name in kernels.known)
    rows = rows_of(tuple(coded), weights)
    return Sample(rows, tuple(constants[name] for name in params), (*known, *sizes), axes, index)


def _read_plain(
    kernels: Kernels, data: Any, weights: Any, values: Any, params: Sequence[str], wanted: Sequence[str], fitted: Any
) -> Sample | None:
    """The short way, for numbers in just the declared shapes, with no labels to match. None for anything else."""
    if not isinstance(kernels, Kernels) or kernels.has_labels:  # Other models have their own layouts.
        return None
    if not (fitted is None or type(fitted) is Axes) or not (data is None or len(kernels.data) == 1):
        return None
    sizes: dict[Any, int] = {}
    if len(values) != len(wanted):
        sizes = {name: values[name] for name in kernels.sizes if type(values.get(name)) is int}
        if len(values) != len(wanted) + len(sizes):
            return None
    if not all(map(values.__contains__, wanted)):
        values = by_declared_name(kernels.layouts, values)
    columns, constants, names, index = [], dict[str, Any](), dict(fitted.columns) if fitted else {}, None
    for name in wanted if data is None else (*kernels.data, *wanted):
        value, (lengths, is_column), own = values.get(name) if name in wanted else data, kernels.extents[name], None
        if type(value) is not np.ndarray:
            if not lengths and type(value) in NUMBERS:
                constants[name] = np.float64(value)
                continue
            if is_pandas(value):
                # A frame may hold covariates beside the data, or have its own order of columns in a fit.
                is_mixed = value.ndim == 2 and (name not in wanted and kernels.given or names.keys() - lengths)
                if is_mixed or not is_column or value.ndim != len(lengths):
                    return None
                value, own = by_row(value, name, index), column_names(value)
                index = value.index if index is None else index
            elif name not in wanted and type(value) in NUMBERS:
                value = [value]
            if kernels.observation or (value := plain_numbers(value)) is None:
                return None
        if value.ndim != len(lengths) or value.dtype.kind not in "biuf":
            return None
        for length, count in zip(lengths, value.shape):  # noqa: B905
            if not 0 < count == (length if type(length) is int else sizes.setdefault(length, count)):
                return None
        if not is_column:
            constants[name] = value.astype(float)[()]
            continue
        columns.append(value)
        if len(lengths) == 2 and names.setdefault(str(lengths[1]), (name, own))[1] != own and own:
            return None
    if None in (found := tuple(map(sizes.get, kernels.sizes))):
        return None
    if weights is not None:
        weights = as_weights(by_row(weights, "the weights", index), sizes.get("", 0))
    if constants:
        _check_constants(kernels, constants, found)
    first, known = tuple(map(constants.get, params)), tuple(map(constants.get, kernels.known))
    return Sample(rows_of(tuple(columns), weights), first, known + found, Axes({}, names) if names else _NO_AXES, index)


def _aligned_to(axes: Axes, kernels: Kernels, name: str, value: LabelledArray) -> Any:
    if any(value.labels):
        value = value.aligned(name, axes.wanted(kernels.layouts[name].lengths, value.labels))
    return value.array.astype(float)[()]


def _blanks(kernels: Kernels, sizes: tuple[int, ...]) -> dict[str, Any]:
    """NaN in the shape of each parameter and known constant."""
    blanks: dict[str, Any] = dict.fromkeys(kernels.params + kernels.known, _NAN)
    for name in blanks:
        if own := kernels.layouts[name].lengths:
            lengths = dict(zip(kernels.sizes, sizes, strict=True))
            blanks[name] = np.full([lengths.get(k) or int(k) for k in own], np.nan)
    return blanks


def _check_constants(kernels: Kernels, constants: dict[str, Any], sizes: tuple[Any, ...]) -> None:
    names = kernels.params + kernels.known
    stated = _blanks(kernels, sizes) | constants if len(constants) < len(names) else constants
    arguments = (*map(stated.get, names), *sizes)
    for name, space in zip(names, kernels.spaces(*arguments)):  # noqa: B905
        if name not in constants or space.is_well_inside(constants[name]):
            continue
        if space.step and space.contains_all(constants[name]):
            continue
        if np.isnan(space.low).any() or np.isnan(space.high).any():  # It moves with a parameter that has no value.
            space = Range()
        if not (inside := space.contains(constants[name])).all():
            place = tuple(np.argwhere(~inside)[0]) if inside.ndim else ()
            value = (
                name if space.definite else f"{name}{[int(k) for k in place] or ''} = {number(constants[name][place])}"
            )
            raise SymgenError(f"{value} is outside its space, {space.at(place, inside.shape)}. Pass a value inside it.")
    if kernels.parameter_constraints and all(name in constants for name in names):
        for words, holds in kernels.parameter_constraints(*arguments).items():
            if not np.all(holds):
                raise SymgenError(f"The parameters do not meet the constraint {words}. Pass values that do.")
