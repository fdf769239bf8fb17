"""The sizes of a call's arrays, and the labels along them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.alignment import LabelledArray, in_order, is_named, labelled, levels_of
from symgen.runtime.data.distinct import distinct_labels, sorted_labels, united_levels
from symgen.runtime.data.inputs import (
    column_names,
    label_column,
    number_column,
)
from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import declared_name


class Lengths:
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
