"""What a user may set about how fits run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from symgen.backends.compiling import numba_failure
from symgen.runtime.errors import SymgenError, listed

BACKENDS = ("auto", "numpy", "numba")


class Settings(NamedTuple):
    threads: int
    backend: str


_chosen: ContextVar[Settings | None] = ContextVar("settings", default=None)


def current_settings() -> Settings:
    return _chosen.get() or _checked(os.environ.get("SYMGEN_THREADS"), os.environ.get("SYMGEN_BACKEND", "auto"))


@contextmanager
def using(*, threads: int | None = None, backend: str | None = None) -> Iterator[None]:
    """Within a `with`, run fits on this many threads, and with the back end "numpy", "numba" or "auto"."""
    before = current_settings()
    token = _chosen.set(_checked(before.threads if threads is None else threads, backend or before.backend))
    try:
        yield
    finally:
        _chosen.reset(token)


def _checked(threads: object, backend: str) -> Settings:
    if threads is None:
        threads = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    if not str(threads).isdecimal() or int(str(threads)) < 1:
        raise SymgenError(f"The number of threads cannot be {threads!r}. Give a whole number from 1 up.")
    if backend not in BACKENDS:
        raise SymgenError(f"There is no back end {backend!r}. Use {listed([*map(repr, BACKENDS)], 'or')}.")
    if backend == "numba" and (failure := numba_failure()):
        raise SymgenError(
            f"The back end 'numba' needs a Numba that works ({failure}). "
            "Install symgen with its extra, pip install '.[numba]', or use the back end 'auto'."
        )
    return Settings(int(str(threads)), backend)
