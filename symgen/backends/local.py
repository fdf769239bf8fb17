"""Threads and compiled loops, as the runtime's back end."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from symgen.backends.compiling import when_worthwhile
from symgen.backends.fusion import FusedSummaries, loop_of
from symgen.backends.loops import BEST_PATH, SCORES, SMOOTHING, VECTOR_STEPS
from symgen.backends.precise import PreciseBackend
from symgen.backends.settings import current_settings
from symgen.backends.threads import in_threads, one_blas_thread

LEAST_TASKS = 3
LEAST_FUSED = 50_000
"""With fewer numbers, "auto" would lose more in looking for a loop than it could save."""
SAVED_PER_NUMBER = 1e-9
SAVED_PER_EMISSION, SAVED_PER_CHAIN = 2e-8, 2e-4
SAVED_PER_STEP = 7e-7


class LocalBackend(PreciseBackend):
    def mapped(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterable[Any]:
        return map(work, tasks) if len(tasks) < LEAST_TASKS else in_threads(work, tasks, current_settings().threads)

    def in_charge(self, size: float) -> AbstractContextManager[None]:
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
        compiled = _chain_loop(SMOOTHING, states, steps)
        return compiled and partial(_smoothed, compiled)

    def fused_best_path(self, states: int, steps: int) -> Callable[..., Any] | None:
        compiled = _chain_loop(BEST_PATH, states, steps)
        return compiled and partial(_best_path, compiled)

    def fused_row_steps(self, loop: Any, rows: int) -> Callable[..., Any] | None:
        names = set(loop.__code__.co_names) - {"np", "zip_rows", "len", "abs", "blas_dot", "blas_axpy"}
        if (backend := current_settings().backend) == "numpy" or not names <= {"exp", "log", "sqrt", "tanh", "log1p"}:
            return None
        text = loop.__globals__.get("__source__", "").partition(f"def {loop.__name__}(")[2].partition("\n\n\n")[0]
        return text and when_worthwhile(f"def loop({text}\n{VECTOR_STEPS}", rows * SAVED_PER_STEP, backend)


def _chain_loop(source: str, states: int, steps: int) -> Any:
    if (backend := current_settings().backend) == "numpy":
        return None
    return when_worthwhile(source.format(states=states), SAVED_PER_CHAIN + states * steps * SAVED_PER_EMISSION, backend)


def _smoothed(compiled: Any, factors: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> tuple[Any, ...]:
    gains, pairs = np.empty((*transitions.shape[:-2], len(starts))), np.zeros(transitions.shape)
    filtered, transitions = np.empty(factors.shape[:-3:-1]), np.ascontiguousarray(transitions)
    for chain in np.ndindex(transitions.shape[:-2]):
        compiled(transitions[chain], factors[chain], starts, filtered, gains[chain], pairs[chain])
    return np.log(gains, out=gains), factors, transitions * pairs


def _best_path(compiled: Any, emissions: np.ndarray, moves: np.ndarray, starts: np.ndarray) -> np.ndarray | None:
    path = np.empty(len(starts), np.intp)
    return path if compiled(np.ascontiguousarray(moves), np.ascontiguousarray(emissions), starts, path) else None
