"""Threads and compiled loops, as the runtime's back end."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from symgen.backends.compiling import when_worthwhile
from symgen.backends.fusion import FusedSummaries, loop_of
from symgen.backends.loops import SCORES, SMOOTHING
from symgen.backends.precise import PreciseBackend
from symgen.backends.settings import current_settings
from symgen.backends.threads import in_threads, one_blas_thread

LEAST_TASKS = 3
LEAST_FUSED = 50_000
"""With fewer numbers, "auto" would lose more in looking for a loop than it could save."""
SAVED_PER_NUMBER = 1e-9
SAVED_PER_EMISSION = 2e-8


class LocalBackend(PreciseBackend):
    def mapped(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterable[Any]:
        return map(work, tasks) if len(tasks) < LEAST_TASKS else in_threads(work, tasks, current_settings().threads)

    def in_charge(self, size: int) -> AbstractContextManager[None]:
        """Once woken, BLAS's threads spin for a tenth of a second, and would take the cores from the next pass."""
        return one_blas_thread() if size >= LEAST_FUSED else nullcontext()

    def distant(self, values: Any) -> Any:
        from symgen.backends.cluster import ClusterRows
        from symgen.backends.partitions import partitioned

        return partitioned(values, ClusterRows)

    def fused_summaries(self, kernels: Any, constants: Sequence[Any], size: int) -> Callable[..., Any] | None:
        backend = current_settings().backend
        if backend == "numpy" or (backend == "auto" and size < LEAST_FUSED) or any(map(np.ndim, constants)):
            return None
        loop = loop_of(kernels.summaries.__globals__.get("__source__", ""), kernels.fingerprint)
        compiled = loop and when_worthwhile(loop.source, size * SAVED_PER_NUMBER, backend)
        return FusedSummaries(loop, compiled, kernels.summaries(*constants), constants) if loop and compiled else None

    def fused_scores(self, size: int) -> Callable[..., Any] | None:
        backend = current_settings().backend
        if backend == "numpy" or (backend == "auto" and size < LEAST_FUSED):
            return None
        return when_worthwhile(SCORES, size * SAVED_PER_NUMBER, backend)

    def fused_smoothing(self, states: int, steps: int) -> Callable[..., Any] | None:
        backend = current_settings().backend
        if backend == "numpy":
            return None
        compiled = when_worthwhile(SMOOTHING.format(states=states), states * steps * SAVED_PER_EMISSION, backend)
        return compiled and partial(_smoothed, compiled)


def _smoothed(compiled: Any, factors: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[Any, ...]:
    gains, pairs = np.empty(len(starts)), np.zeros(transitions.shape)
    compiled(np.ascontiguousarray(transitions), factors, starts, np.empty(factors.shape[::-1]), gains, pairs)
    return np.log(gains, out=gains), factors, transitions * pairs
