"""The measurements."""

import subprocess
import sys
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

import symgen
from benchmarks.rows import Row

ROUNDS = 7
BATCH_SECONDS = 0.05
DERIVATION_CEILING = 3

# A fresh process has no SymPy caches to flatter a derivation.
DERIVE_ONE = """
import sys, time
start = time.perf_counter()
import sympy
imported = time.perf_counter()
from symgen import catalog, mle
ready = time.perf_counter()
mle(catalog.families()[sys.argv[1]])
print(time.perf_counter() - ready, imported - start)
"""


@dataclass(frozen=True)
class Result:
    size: str
    peer_name: str
    seconds: float
    peer_seconds: float
    floor: float | None
    megabytes: float | None = None
    megabytes_allowed: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def met(self) -> bool:
        small = self.megabytes_allowed is None or (self.megabytes or 0) < self.megabytes_allowed
        return small and self.ratio >= (self.floor or 0)


def measure_fit(row: Row) -> Result:
    drawn = row.draw(np.random.default_rng(0), row.size)
    data, given = drawn if isinstance(drawn, tuple) else (drawn, {})
    estimator = symgen.mle(row.family).compile()

    def ours() -> Any:
        return estimator.fit(data, **given)

    def theirs() -> Any:
        return row.peer(data, **given)

    for (name, value), expected in zip(ours().params.items(), row.as_params(theirs()), strict=True):
        # Relative to the largest entry, since a vector's other entries may be near zero.
        if not np.max(np.abs(value - expected)) <= row.tolerance * np.max(np.abs(expected)):
            raise SystemExit(f"symgen finds {name} = {value}, and {row.peer_name} finds {expected}.")
    seconds, peer_seconds = _interleaved(ours, theirs)
    size = f"{row.size:,}"
    return Result(size, row.peer_name, seconds, peer_seconds, row.floor, _peak_megabytes(ours), row.megabytes)


def measure_derivations() -> Result:
    families = symgen.catalog.families()
    runs = [subprocess.check_output([sys.executable, "-c", DERIVE_ONE, name]).split() for name in families]
    seconds, peer_seconds = (median(map(float, times)) for times in zip(*runs, strict=True))
    return Result(f"{len(families)} families", "`import sympy`", seconds, peer_seconds, 1 / DERIVATION_CEILING)


def _interleaved(*calls: Callable[[], Any]) -> list[float]:
    """Each call's median time. They take turns, so that a change in the machine's load meets both."""
    batches = [max(1, int(BATCH_SECONDS / timeit.timeit(call, number=1))) for call in calls]
    rounds = [
        [timeit.timeit(call, number=batch) / batch for call, batch in zip(calls, batches, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [median(times) for times in zip(*rounds, strict=True)]


def _peak_megabytes(call: Callable[[], Any]) -> float:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
