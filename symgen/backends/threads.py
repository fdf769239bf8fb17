"""Threads over the stretches of a sample. While they run, BLAS keeps to one thread in each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

_NAME = "symgen-worker"
_lock = threading.Lock()
_limits: list[Any] = []
"""An entry for each pass that is running. The first holds BLAS's own setting."""


def in_threads(work: Callable[[Any], Any], tasks: Sequence[Any], threads: int) -> Iterator[Any]:
    """In order, and only a few ahead, so that memory stays flat."""
    with one_blas_thread():
        if threads == 1 or threading.current_thread().name.startswith(_NAME):
            yield from map(work, tasks)
            return
        pool, running = _pool(threads, os.getpid()), deque[Future[Any]]()
        try:
            for task in tasks:
                running.append(pool.submit(copy_context().run, work, task))  # NumPy's error state is in the context.
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(threads, _NAME)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also on one thread of ours: BLAS's sums depend on how it splits them."""
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
