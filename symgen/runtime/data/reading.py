"""The arguments of a call, as a sample with its sizes, labels and constants."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.data.alignment import LabelledArray, by_row, in_order, is_named, labelled, levels_of, row_index
from symgen.runtime.data.distinct import distinct_labels, sorted_labels, united_levels
from symgen.runtime.data.inputs import (
    as_numbers,
    as_weights,
    column_names,
    from_arrow,
    label_column,
    named_columns,
    number_column,
    split_columns,
)
from symgen.runtime.data.labels import Axes, Coded
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import Streamed, rows_of
from symgen.runtime.errors import RowError, SymgenError, listed, number
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name, declared_name
from symgen.runtime.numerics.accuracy import with_extremes
from symgen.runtime.numerics.rounding import value_part
from symgen.runtime.numerics.tolerances import FEASIBLE
from symgen.runtime.ranges import Range

_NAN, _NUMBERS, _NO_AXES = np.float64(np.nan), (float, int, np.float64), Axes()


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
    if weights is None and (plain := _read_plain(kernels, data, values, params, wanted, categories)):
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
    lengths = _Lengths(kernels, {name: values[name] for name in kernels.sizes if name in values}, fitted)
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
    kernels: Kernels, data: Any, values: Mapping[Any, Any], params: Sequence[str], wanted: Sequence[str], fitted: Any
) -> Sample | None:
    """The short way, for arrays of numbers in just the declared shapes. None for anything else."""
    if not isinstance(kernels, Kernels) or kernels.has_labels:  # Other models have their own layouts.
        return None
    if fitted is not None and (type(fitted) is not Axes or any(own[1] for own in fitted.columns.values())):
        return None
    sizes: dict[Any, int] = {name: values[name] for name in kernels.sizes if type(values.get(name)) is int}
    if len(values) != len(wanted) + len(sizes) or not (data is None or len(kernels.data) == 1):
        return None
    if not all(map(values.__contains__, wanted)):
        values = by_declared_name(kernels.layouts, values)
    columns, constants, names = [], dict[str, Any](), dict(fitted.columns) if fitted else {}
    for name in wanted if data is None else (*kernels.data, *wanted):
        value, (lengths, is_column) = values.get(name) if name in wanted else data, kernels.extents[name]
        if not lengths and type(value) in _NUMBERS:
            constants[name] = np.float64(value)
            continue
        if type(value) is not np.ndarray or value.ndim != len(lengths) or value.dtype.kind not in "iuf":
            return None
        for length, count in zip(lengths, value.shape):  # noqa: B905
            if not 0 < count == (length if type(length) is int else sizes.setdefault(length, count)):
                return None
        if not is_column:
            constants[name] = value.astype(float)[()]
            continue
        columns.append(value)
        if len(lengths) == 2:
            names.setdefault(str(lengths[1]), (name, None))
    if None in (found := tuple(map(sizes.get, kernels.sizes))):
        return None
    if constants:
        _check_constants(kernels, constants, found)
    own, known = tuple(map(constants.get, params)), tuple(map(constants.get, kernels.known))
    return Sample(rows_of(tuple(columns)), own, known + found, Axes({}, names) if names else _NO_AXES)


def _aligned_to(axes: Axes, kernels: Kernels, name: str, value: LabelledArray) -> Any:
    if any(value.labels):
        value = value.aligned(name, axes.wanted(kernels.layouts[name].lengths, value.labels))
    return value.array.astype(float)[()]


class _Lengths:
    """Reads each size from the first array that shows it, and holds the others to that."""

    def __init__(self, kernels: Kernels, stated: Mapping[str, Any], fitted: Axes | None) -> None:
        self._kernels = kernels
        self._found = {length: (int(count), "the call") for length, count in stated.items()}
        self.column_names: dict[str, tuple[str, Sequence[Any] | None]] = dict(fitted.columns) if fitted else {}

    def _expected(self, length: str) -> int | None:
        return int(length) if length.isdigit() else self._found.get(length, (None,))[0]

    def _note(self, name: str, shape: Sequence[int]) -> None:
        for length, count in zip(self._kernels.layouts[name].lengths, shape, strict=True):
            expected, source = (
                (int(length), "the family") if length.isdigit() else self._found.setdefault(length, (count, name))
            )
            if count != expected or not count:
                raise SymgenError(
                    f"{name} has {count} entries along an axis that has {expected or 'at least 1'} in {source}. Make "
                    "them agree."
                )

    def sizes(self) -> tuple[int, ...]:
        if missing := [length for length in self._kernels.sizes if length not in self._found]:
            raise SymgenError(
                f"The data do not show the size {listed(missing)}. Pass it by name, as in {missing[0]}=3."
            )
        return tuple(self._found[length][0] for length in self._kernels.sizes)

    def constant(self, name: str, value: Any) -> LabelledArray:
        rank = len(self._kernels.layouts[name].lengths)
        found = labelled(value, name).squeezed(rank)
        if found.array.ndim != rank:
            wanted = (
                f"an array with the axes ({', '.join(self._kernels.layouts[name].lengths)})" if rank else "one number"
            )
            remedy = "Pass one of that shape" if rank else "If it changes by row, declare it in given"
            raise SymgenError(f"{name} is {wanted}, but its value has shape {np.shape(value)}. {remedy}.")
        self._note(name, found.array.shape)
        return found

    def _named_axes(self, arrays: Mapping[str, LabelledArray]) -> Iterator[tuple[str, str, Any]]:
        for name, array in arrays.items():
            if any(array.labels):
                axes = zip(self._kernels.layouts[name].lengths, array.labels, strict=True)
                yield from ((name, length, labels) for length, labels in axes if is_named(labels))

    def in_order(self, raw: Mapping[str, Any], arrays: Mapping[str, LabelledArray]) -> dict[str, Any]:
        """The columns of tables in the order that a fit had, or else the first table, or else a labelled array."""
        raw, names = dict(raw), self.column_names
        for name, order in names.values():
            if order and name in raw:
                raw[name] = in_order(raw[name], name, order)
        for name in (name for name in raw if len(self._kernels.layouts[name].lengths) == 1):
            (length,), own = self._kernels.layouts[name].lengths, column_names(raw[name])
            first = names.setdefault(length, (name, own))[1]
            if own and first and set(own) == set(first):
                raw[name] = in_order(raw[name], name, first)
            if own and own != first:
                names.setdefault(f"{length} {name}", (name, column_names(raw[name])))
        for name, length, labels in self._named_axes(arrays):
            is_categorical = any(layout.categories == length for layout in self._kernels.layouts.values())
            if not is_categorical and Axes({}, names).wanted([length]) == [None]:
                vectors = [own for own in self._kernels.columns if self._kernels.layouts[own].lengths == (length,)]
                is_numbered = set(labels) == set(range(len(labels)))
                names[length] = [*vectors, name][0], None if is_numbered else labels
                raw |= {own: in_order(raw[own], own, labels) for own in vectors if own in raw and not is_numbered}
        return raw

    def columns(self, raw: Mapping[str, Any]) -> dict[str, np.ndarray]:
        columns = {}
        for name, values in raw.items():
            lengths, categories = self._kernels.layouts[name]
            convert = number_column if categories is None else label_column
            columns[name] = convert(values, name, lengths, self._expected(lengths[0]) if lengths else None)
            self._note(name, columns[name].shape[1:])
        if not columns:
            return columns
        shared = [name for name in self._kernels.given if len(columns[name]) == 1 and np.ndim(raw[name]) == 0]
        first = next((name for name in columns if name not in shared), next(iter(columns)))
        count = len(columns[first])
        for name, column in columns.items():
            if len(column) != count and name not in shared:
                raise SymgenError(f"{first} has {count} rows and {name} has {len(column)}. Give each the same rows.")
        return columns | {name: np.broadcast_to(columns[name], (count, *columns[name].shape[1:])) for name in shared}

    def categories(
        self,
        columns: Mapping[str, np.ndarray],
        weights: np.ndarray | None,
        stated: Any,
        raw: Mapping[str, Any],
        arrays: Mapping[str, LabelledArray],
    ) -> dict[str, np.ndarray]:
        """Those that are stated, or else a Categorical's levels, or else an array's labels, or else those seen."""
        layouts, found = self._kernels.layouts, {}
        lengths = {name: length for name, layout in layouts.items() if (length := layout.categories)}
        if stated is not None and (not lengths or (not isinstance(stated, Mapping) and len(set(lengths.values())) > 1)):
            raise SymgenError(
                "categories= takes one list of labels for a family with one kind of category, and otherwise a "
                "mapping by variable."
            )
        if not isinstance(stated, Mapping):
            stated = {} if stated is None else dict.fromkeys(lengths, stated)
        for key, labels in stated.items():
            name = declared_name(key, layouts)
            found[lengths.get(name, name)] = labels = np.array(list(labels))
            if len(set(labels.tolist())) < len(labels):
                raise SymgenError(f"The categories {labels.tolist()} repeat a label. List each once.")
        for length in dict.fromkeys(lengths.values()):
            names = [name for name in columns if lengths.get(name) == length]
            expected = self._expected(length)
            if length not in found and (levels := [own for name in names for own in levels_of(raw[name])]):
                found[length] = united_levels(
                    listed(names), levels, distinct_labels({name: columns[name] for name in names}, weights)
                )
            elif length not in found and (
                given := [own for _, axis, own in self._named_axes(arrays) if axis == length]
            ):
                found[length] = sorted_labels(np.array(given[0], object), listed(list(arrays)))
            elif length not in found and not names:
                found[length] = np.arange(expected or 0) + self._kernels.numbered
            elif length not in found:
                found[length] = self._completed(
                    distinct_labels({name: columns[name] for name in names}, weights), expected
                )
            if expected not in (None, len(found[length])):
                raise SymgenError(
                    f"{listed(names) or 'The family'} has {expected} categories, and there are "
                    f"{len(found[length])} labels: {found[length].tolist()[:10]}. List all {expected}, in order, "
                    "with categories=."
                )
            self._found.setdefault(length, (len(found[length]), listed(names)))
        return found

    def _completed(self, seen: np.ndarray, count: int | None) -> np.ndarray:
        """Whole numbers that leave some categories out are read as positions, if only one reading is possible."""
        if count is None or len(seen) >= count or seen.dtype.kind not in "iuf":
            return seen
        readings = [np.arange(first, first + count) for first in ((1,) if self._kernels.numbered else (0, 1))]
        possible = [labels for labels in readings if np.isin(seen, labels).all()]
        return possible[0] if len(possible) == 1 else seen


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


def check_block(
    kernels: Kernels,
    sample: Sample,
    block: Block,
    ranges: Sequence[Range | None],
    names: Sequence[str],
    summed: Sequence[str] = (),
) -> None:
    """Refuse the first value that is outside its range. Labels are always checked."""
    for position, name in enumerate(names):
        column, allowed = block.columns[position], ranges[position]
        if kernels.layouts[name].categories is not None:
            if column.min() < 0:
                whole = sample.rows.columns[position]
                k, *entry = np.argwhere(column < 0)[0]
                label = np.asarray(whole.labels[(block.row(k), *entry)]).tolist()
                raise RowError(
                    block.row(k),
                    f"{name} is {label!r}, which is not among the categories {whole.categories.tolist()[:10]}. "
                    "Correct that row, or list the label.",
                )
        elif allowed is not None and not allowed.contains_all(column, name in summed):
            place = _first_outside(allowed, column := value_part(column))
            lengths = kernels.layouts[name].lengths
            where = f" in {sample.axes.place(lengths, place[1:])}" if lengths else ""
            cause = (
                "a missing value. Correct or drop that row"
                if np.isnan(column[place])
                else f"outside its support, {allowed.at(place, column.shape)}. Correct or drop that row, or "
                "choose a family that allows it"
            )
            raise RowError(block.row(int(place[0])), f"{name} is {number(column[place])}{where}: {cause}.")


def _first_outside(allowed: Range, column: Any) -> tuple[int, ...]:
    """A missing value comes before any other."""
    wrong = missing if (missing := np.isnan(column)).any() else ~allowed.contains(column)
    row = int(np.argmin((~wrong).reshape(len(column), -1).all(axis=1)))
    return row, *np.argwhere(wrong[row])[0]


def check_covariates(kernels: Kernels, sample: Sample, block: Block) -> list[Any]:
    """For a block that holds only them. It returns them `with_extremes`."""
    blanks = [np.zeros((len(block), *sample.shape_of(kernels, name))) for name in kernels.data]
    ranges = kernels.widest_support(*blanks, *block.columns, *sample.constants)
    read_once = Block(with_extremes(block.columns), block.weights, block.total, block.start, block.kept)
    check_block(kernels, sample, read_once, ranges[len(blanks) :], kernels.given)
    check_domain(kernels, (*sample.params, *sample.constants), block)
    return read_once.columns


def check_domain(kernels: Kernels, constants: Sequence[Any], block: Block, occasion: str = "these parameters") -> None:
    """For a block whose last columns are the covariates."""
    if not kernels.domain:
        return
    for words, margin in kernels.domain(*block.columns[-len(kernels.given) :], *constants).items():
        if (outside := margin < -FEASIBLE * np.max(np.abs(margin))).any():
            raise RowError(
                block.row(int(np.argmax(outside))),
                f"the density needs {words} >= 0, which fails in this row at {occasion}. Check the row, or use a "
                "link that is defined for every value of the predictor.",
            )


def check_constraints(kernels: Kernels, sample: Sample, block: Block) -> None:
    for words, holds in kernels.constraints_met(block.columns, sample.constants).items():
        if not holds.all():
            raise RowError(
                block.row(int(np.argwhere(~holds)[0, 0])),
                f"the data do not meet the constraint {words}. Correct or drop that row.",
            )
