"""The measurements."""

import subprocess
import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

import symgen
from benchmarks.contest import Row

ROUNDS = 5
BATCH_SECONDS = 0.1
REST_SECONDS = 0.15
"""BLAS's threads spin for about 0.1 s after a call, which would slow the next contender."""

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
    seconds: dict[str, float]
    """By contender: "numpy" and "numba" are symgen's back ends, then "peer", "fastest" and "read"."""
    megabytes: float
    growth: float
    """Of the time with NumPy, at ten times the size."""
    larger_megabytes: float

    def ratio(self, *backends: str, against: str = "peer") -> float:
        return self.seconds[against] / min(self.seconds[backend] for backend in backends)


def measure(row: Row) -> Result:
    contest = row.contest(np.random.default_rng(0), row.size)
    calls = {"numpy": contest.ours, "numba": contest.ours, "peer": contest.peer}
    calls |= {"fastest": contest.fastest} if contest.fastest else {}
    expected = list(contest.peer())
    for name, call in calls.items():
        with _backend_of(name):
            results = call()
        for found, right in zip(results, expected, strict=True):
            # Relative to the largest entry, since a vector's other entries may be near zero.
            if not np.max(np.abs(found - right)) <= row.tolerance * np.max(np.abs(right)):
                raise SystemExit(f"{name} finds {found}, and {row.peer_name} finds {right}.")
    larger = row.contest(np.random.default_rng(0), 10 * row.size).ours
    calls |= {"read": contest.data.max, "larger": larger}
    seconds = _interleaved(calls)
    seconds["fastest"] = min(seconds.get("fastest", np.inf), seconds["peer"])
    return Result(
        seconds, _peak_megabytes(calls["numpy"]), seconds["larger"] / seconds["numpy"], _peak_megabytes(larger)
    )


def measure_derivations() -> tuple[float, float]:
    """The median time of a catalogue derivation, and that of importing SymPy."""
    runs = [
        subprocess.check_output([sys.executable, "-c", DERIVE_ONE, name]).split() for name in symgen.catalog.families()
    ]
    seconds, import_seconds = (median(map(float, times)) for times in zip(*runs, strict=True))
    return seconds, import_seconds


def _backend_of(contender: str) -> AbstractContextManager[None]:
    return symgen.using(backend="numba" if contender == "numba" else "numpy")


def _interleaved(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Each call's median time. They take turns, so that a change in the machine's load meets them all."""

    def timed(name: str, batch: int) -> float:
        time.sleep(REST_SECONDS)
        with _backend_of(name):
            return timeit.timeit(calls[name], number=batch) / batch

    batches = {name: max(1, int(BATCH_SECONDS / timed(name, 1))) for name in calls}
    rounds = [{name: timed(name, batch) for name, batch in batches.items()} for _ in range(ROUNDS)]
    return {name: median(times[name] for times in rounds) for name in calls}


def _peak_megabytes(call: Callable[[], Any]) -> float:
    tracemalloc.start()
    try:
        with _backend_of("numpy"):
            output = sum(np.asarray(part).nbytes for part in call())
        return (tracemalloc.get_traced_memory()[1] - output) / 1e6
    finally:
        tracemalloc.stop()
