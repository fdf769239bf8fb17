"""What a benchmark is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

Call = Callable[[], Iterable[Any]]
"""It does the job, and returns the arrays on which all must agree."""


@dataclass(frozen=True)
class Contest:
    data: np.ndarray
    ours: Call
    peer: Call
    fastest: Call | None = None
    """The peer at its fastest setting, if it has another."""


@dataclass(frozen=True)
class Row:
    contest: Callable[[np.random.Generator, int], Contest]
    size: int
    peer_name: str
    floor: float
    """The least speed-up that NumPy alone must give."""
    tolerance: float = 1e-9
    """Relative. Wider where the peer stops its own search early."""
    megabytes: float | None = None
    """The most extra memory that it may take."""
    is_slow: bool = False
    """Whether it gets three rounds, and no turn with Numba, whose loops it does not use."""
    is_objective: bool = False
    """Whether the calls return the objective that they reach, where ours may be the higher."""


def without_checks(call: Call) -> Call:
    def unchecked() -> Iterable[Any]:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return call()

    return unchecked
