"""Whether linear constraints can hold together, by a linear programme for the least violation."""

from collections.abc import Mapping

import numpy as np
import scipy

from symgen.runtime.errors import Breakdown
from symgen.runtime.risk.kernels import Constrained

_LEAST_VIOLATION = 1e-8


class Infeasible(Breakdown):
    def __init__(self, conflict: dict[Constrained, np.ndarray]) -> None:
        self.conflict = conflict
        """The entries of the constraints that cannot hold together."""


def require_feasible(
    linear: Mapping[Constrained, tuple[np.ndarray, np.ndarray]], point: np.ndarray, step: np.ndarray
) -> None:
    """Each has its excess at the point, and its Jacobian. `step` is tried first."""
    ways = [(own, way) for own in linear for way in ((1, -1) if own.relation == "=" else (1,))]
    values = np.concatenate([way * np.ravel(linear[own][0]) for own, way in ways])
    rows = np.vstack([way * linear[own][1] for own, way in ways])
    unit = abs(values).max() + 1e-6 * (abs(rows) @ abs(point)).max() or 1.0
    if (values + rows @ step).max() < _LEAST_VIOLATION * unit:
        return
    table = np.column_stack([rows / abs(rows).max(axis=0).clip(min=1e-300), -np.ones(len(rows))])
    bounds = [(None, None)] * len(step) + [(0, None)]
    found = scipy.optimize.linprog(np.eye(1, len(bounds), len(step))[0], table, -values / unit, bounds=bounds)
    if found.success and found.fun > _LEAST_VIOLATION:  # The multipliers show the conflict.
        conflict: dict[Constrained, np.ndarray] = {}
        ends = np.cumsum([np.size(linear[own][0]) for own, _ in ways])
        for (own, _), prices in zip(ways, np.split(found.ineqlin.marginals, ends), strict=False):
            conflict[own] = conflict.get(own, False) | (prices < -1e-9).reshape(np.shape(linear[own][0]))
        raise Infeasible({own: entries for own, entries in conflict.items() if entries.any()})
