"""What a formula says of where to search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.solvers.context import current_context
from symgen.runtime.solvers.periodic import FrequencyScan
from symgen.runtime.solvers.surface import Domain, Surface


class Hints(NamedTuple):
    rows: Rows | None = None
    """As the user gave them. The next two are functions of their columns."""
    scales: Mapping[str, Callable[..., Any]] | None = None
    """By coordinate, its natural size: a rate's is one over the time."""
    frequencies: Mapping[str, tuple[Callable[..., Any], float]] | None = None
    """For a coordinate that enters a sine as `coordinate**power * time`, the time and the power."""
    slacks: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """From values of the parameters, those of the coordinates that stand in for some of them."""
    margins: Callable[..., Any] | None = None
    """As for a Domain."""
    conditions: Callable[..., Sequence[Any]] | None = None
    """What must be positive at a point, for the estimates that follow from it to lie in their spaces."""

    def limits(self) -> list[Callable[[np.ndarray], bool]]:
        conditions = self.conditions
        return [lambda point: not any(margin <= 0 for margin in conditions(*point))] if conditions else []

    def domain(self, arguments: Callable[[Any], Any] = tuple) -> Domain | None:
        """`arguments` turns a point into what the generated functions take."""
        if not (self.rows and (margins := self.margins)):
            return None
        return Domain(self.rows.prepared(lambda *columns: columns), lambda *point: margins(*arguments(point)))

    def start(self) -> Mapping[str, Any]:
        """The caller's first values, by coordinate."""
        start = current_context().start
        return {**start, **self.slacks(start)} if start and self.slacks else start

    def sizes(self) -> dict[str, np.ndarray]:
        """At some rows, and at the differences between them, as the origin of a time may mean nothing."""
        if not (self.rows and self.scales):
            return {}
        columns = next(self.rows.thinned(200).blocks()).columns
        columns = [
            np.concatenate([c, c - np.roll(c, len(c) // 3, 0)]) if c.dtype.kind == "f" else np.concatenate([c, c])
            for c in columns
        ]
        sizes = {name: np.ravel(scale(*columns)) for name, scale in self.scales.items()}
        return {name: values[(values > 0) & (values < np.inf)] for name, values in sizes.items()}

    def scans(self, surface: Surface) -> list[FrequencyScan]:
        return [
            FrequencyScan(surface, surface.names.index(name), self.rows, time, power)
            for name, (time, power) in (self.frequencies or {}).items()
            if self.rows
        ]

    def powers(self, surface: Surface) -> list[tuple[int, float]]:
        return [(surface.names.index(name), power) for name, (_, power) in (self.frequencies or {}).items()]


NO_HINTS = Hints()
