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
from benchmarks.models import DERIVATIONS

ROUNDS, SLOW_ROUNDS = 5, 3
BATCH_SECONDS = 0.1
LONG_SECONDS = 5
"""A call that takes longer is timed once."""
REST_SECONDS = 0.15
"""BLAS's threads spin for about 0.1 s after a call, which would slow the next contender."""

# A fresh process has no SymPy caches to flatter a derivation.
DERIVE_ONE = """
import sys, time
start = time.perf_counter()
import sympy
imported = time.perf_counter()
from symgen import catalog, mle
family, ready = catalog.families()[sys.argv[1]], time.perf_counter()
mle(family)
print(time.perf_counter() - ready, imported - start)
"""
DERIVE_JOINT = """
import sys, time
start = time.perf_counter()
import sympy
imported = time.perf_counter()
from benchmarks import models
from symgen import em, variational
ready = time.perf_counter()
getattr(models, sys.argv[1])()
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
    if row.is_slow:
        del calls["numba"]
    expected = list(contest.peer())
    for name in (name for name in calls if name != "peer"):
        with _backend_of(name):
            results = calls[name]()
        for found, right in zip(results, expected, strict=True):
            # Relative to the largest entry, since a vector's other entries may be near zero.
            if not np.max(right - found if row.is_objective else np.abs(found - right)) <= row.tolerance * np.max(
                np.abs(right)
            ):
                raise SystemExit(f"{name} finds {found}, and {row.peer_name} finds {right}.")
    larger = row.contest(np.random.default_rng(0), 10 * row.size).ours
    calls |= {"read": contest.data.max, "larger": larger}
    seconds = _interleaved(calls, SLOW_ROUNDS if row.is_slow else ROUNDS)
    seconds.setdefault("numba", seconds["numpy"])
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


def measure_joint_derivations() -> tuple[float, float]:
    """The longest time of a derivation for several variables, and the median of importing SymPy."""
    runs = [subprocess.check_output([sys.executable, "-c", DERIVE_JOINT, own.__name__]).split() for own in DERIVATIONS]
    seconds, import_seconds = ([float(time) for time in times] for times in zip(*runs, strict=True))
    return max(seconds), median(import_seconds)


def _backend_of(contender: str) -> AbstractContextManager[None]:
    return symgen.using(backend="numba" if contender == "numba" else "numpy")


def _interleaved(calls: dict[str, Callable[[], Any]], count: int) -> dict[str, float]:
    """Each call's median time. They take turns, so that a change in the machine's load meets them all."""

    def timed(name: str, batch: int) -> float:
        time.sleep(REST_SECONDS)
        with _backend_of(name):
            return timeit.timeit(calls[name], number=batch) / batch

    first = {name: timed(name, 1) for name in calls}
    batches = {name: max(1, int(BATCH_SECONDS / seconds)) for name, seconds in first.items()}
    rounds = [first] if count == SLOW_ROUNDS or max(first.values()) >= LONG_SECONDS else []
    while len(rounds) < count:
        rounds.append({name: timed(name, batch) for name, batch in batches.items() if first[name] < LONG_SECONDS})
    return {name: median(times[name] for times in rounds if name in times) for name in calls}


def _peak_megabytes(call: Callable[[], Any]) -> float:
    tracemalloc.start()
    try:
        with _backend_of("numpy"):
            output = sum(np.asarray(part).nbytes for part in call())
        return (tracemalloc.get_traced_memory()[1] - output) / 1e6
    finally:
        tracemalloc.stop()
