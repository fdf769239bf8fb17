"""One vector as a target and the rest, and the arrays that split with it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.alignment import LabelledArray, is_named, labelled
from symgen.runtime.data.inputs import as_numbers, column_names, is_pandas, named_columns
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.ranges import Range

REST, TARGET = "rest", "target"
Places = Mapping[str, np.ndarray]
"""The positions of the rest, and of the target."""


class BlockOf(NamedTuple):
    """A block of the array named `whole`. Each axis keeps the rest, the target, or with "" everything."""

    whole: str
    sides: tuple[str, ...]
    definite: bool = False

    def of(self, array: np.ndarray, places: Places) -> np.ndarray:
        for axis, side in enumerate(self.sides):
            array = array.take(places[side], axis) if side in places else array.copy()
        return array


class Cut(NamedTuple):
    vector: str
    length: str
    entries: Any
    """A position, a column's name, a slice, or a tuple of positions and names."""
    rest: str
    """What the formulas call the other entries."""
    sizes: tuple[str, ...]
    """And the lengths of the rest and the target."""
    parts: Mapping[str, BlockOf]

    @property
    def is_single(self) -> bool:
        return isinstance(self.entries, int | str)

    @property
    def by_name(self) -> bool:
        return any(isinstance(entry, str) for entry in self._listed(0))

    def places(self, width: int, columns: Sequence[Any] | None) -> Places:
        names, target = [str(name) for name in columns or ()], []
        for entry in self._listed(width):
            if isinstance(entry, str) and entry not in names and entry.removeprefix("-").isdecimal():
                entry = int(entry)  # A position, typed on the command line.
            if isinstance(entry, str) and entry not in names:
                raise SymgenError(
                    f"The target is the column {entry!r}, and the data has {names or 'no column names'}. "
                    "Pass a data frame with that column, or give the target by its position."
                )
            require(
                isinstance(entry, str) or -width <= entry < width,
                f"The target is at position {entry}, and {self.vector} has {width} entries. Count from 0.",
            )
            target.append(names.index(entry) if isinstance(entry, str) else entry % width)
        require(
            0 < len(set(target)) == len(target) < width,
            f"The target takes the positions {target} of the {width} in {self.vector}. "
            "Name at least one, each once, and leave at least one to predict from.",
        )
        taken = set(target)
        return {REST: np.array([k for k in range(width) if k not in taken]), TARGET: np.array(target)}

    def split(self, values: Mapping[str, Any], columns: Sequence[Any] | None) -> dict[str, Any]:
        """The values of a call, in the names that the formulas use."""
        values = dict(values)
        wholes = {part.whole: part for part in self.parts.values() if part.whole in values}
        stated = {name: _with_rank(values.pop(name), name, part) for name, part in wholes.items()}
        axes: list[Any] = [
            axis
            for name, p in wholes.items()
            for *axis, side in zip(stated[name].array.shape, stated[name].labels, p.sides, strict=True)
            if side
        ]
        widths = {length for length, _ in axes}
        widths |= {int(self.length)} if self.length.isdigit() else set()
        widths |= {values.pop(self.length)} if self.length in values else set()
        if missing := [part.whole for part in self.parts.values() if part.whole not in wholes]:
            raise SymgenError(f"No value was given for {missing[0]}. Pass it by name.")
        require(widths, f"Nothing shows the length of {self.vector}. Pass it by name, as in {self.length}=3.")
        require(len(widths) == 1, f"The arrays give {self.vector} the lengths {sorted(widths)}. Make them agree.")
        rows, width = values.pop(self.vector, None), widths.pop()
        table = column_names(rows) or list(named_columns(rows) or ())
        is_unnamed = table == list(range(len(table)))
        if columns is None and len(table) == width and not is_unnamed:
            columns = table
        columns = columns or next((labels for _, labels in axes if is_named(labels)), None)
        rows = as_numbers(rows, self.vector) if table and is_unnamed and not set(table) <= set(columns or ()) else rows
        arrays = {
            name: stated[name].aligned(name, [columns if side else None for side in part.sides]).array.astype(float)
            for name, part in wholes.items()
        }
        places = self.places(width, columns)
        for name, part in wholes.items():
            require(
                not part.definite or Range(definite=True).contains_all(arrays[name]),
                f"{name} is not symmetric and positive definite. Pass a matrix that is.",
            )
        values |= {name: part.of(arrays[part.whole], places) for name, part in self.parts.items()}
        values |= {size: len(places[side]) for size, side in zip(self.sizes, (REST, TARGET), strict=True)}
        return values if rows is None else values | self._halves(rows, places, columns)

    def _halves(self, rows: Any, places: Places, columns: Sequence[Any] | None) -> dict[str, Any]:
        """From the other columns alone, or from whole rows, which also give the target."""
        rest, width = places[REST], len(places[REST]) + len(places[TARGET])
        rows = (
            rows.to_frame().T if is_pandas(rows) and rows.ndim == 1 and set(rows.index) <= set(columns or ()) else rows
        )
        if (table := named_columns(rows)) is not None and columns is not None:
            names = [str(name) for name in columns]
            wanted = names if all(name in table for name in names) else [names[k] for k in rest]
            if absent := [name for name in wanted if name not in table]:
                raise SymgenError(f"The fit had the column {absent[0]!r}, and these rows lack it. Add that column.")
            rows = np.column_stack([as_numbers(table[name], name) for name in wanted])
        array = as_numbers(rows, self.vector)
        if array.ndim < 2:
            array = array.reshape((-1, 1) if len(rest) == 1 else (1, -1))
        require(
            array.ndim == 2 and array.shape[1] in (len(rest), width),
            f"{self.vector} has shape {array.shape}. Pass rows of the {len(rest)} entries that are not the target, "
            f"or of all {width}.",
        )
        if array.shape[1] < width:
            return {self.rest: array}
        return {self.rest: array[:, rest], TARGET: array[:, places[TARGET]]}

    def _listed(self, width: int) -> Sequence[int | str]:
        if isinstance(self.entries, slice):
            return range(width)[self.entries]
        return [self.entries] if self.is_single else self.entries


def _with_rank(value: Any, name: str, part: BlockOf) -> LabelledArray:
    found = labelled(value, name).squeezed(len(part.sides))
    require(found.array.ndim == len(part.sides), f"{name} has shape {np.shape(value)}. Pass {len(part.sides)} axes.")
    return found
