"""Loops compiled by Numba and cached on disk, once the work has repaid the wait."""

import hashlib
import os
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from symgen.files import write_whole

SECONDS_TO_LOAD = 1
SECONDS_TO_COMPILE = 3
_HEADER = 'import numba\nimport numpy\n\n\n@numba.njit(nogil=True, cache=True, error_model="numpy")\n'
_forgone = Counter[str]()


def when_worthwhile(source: str, seconds_saved: float, backend: str) -> Any:
    """The compiled loop, or None. "auto" waits until this process would have saved as long as it takes to get."""
    if backend == "auto":
        _forgone[source] += seconds_saved  # type: ignore[assignment]
        if _forgone[source] < SECONDS_TO_LOAD:
            return None
        if (_forgone[source] < SECONDS_TO_COMPILE and not os.path.exists(_path_of(source))) or numba_failure():
            return None
    return _compiled(source)


@cache
def numba_failure() -> str | None:
    """Why Numba cannot be used: it is missing, does not fit this NumPy, or cannot make machine code."""
    try:
        import numba

        numba.njit(lambda: 0)()
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None


def _path_of(source: str) -> Path:
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("SYMGEN_CACHE") or user_cache_path("symgen"))
    return folder / f"loop_{hashlib.sha256((_HEADER + source).encode()).hexdigest()[:20]}.py"


class _Loop:
    """Numba caches a function beside its file. Where that fails, it compiles for this process alone."""

    def __init__(self, source: str) -> None:
        self._path, text = _path_of(source), _HEADER + source
        self._loop = self._uncached = self._defined(text.replace("cache=True", "cache=False"))
        with suppress(OSError, ValueError, RuntimeError):  # The last is Numba's, where it can write to no folder.
            if not self._path.exists() or self._path.read_bytes() != text.encode():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_whole({self._path: text.encode()})
            self._loop = self._defined(text)

    def __call__(self, *arguments: Any) -> Any:
        if (loop := self._loop) is not self._uncached:
            try:
                return loop(*arguments)
            except Exception:  # Unpickling a damaged cache raises any kind. The loop itself has not started.
                self._loop = self._uncached
                with suppress(OSError):
                    for entry in Path(loop.stats.cache_path).glob(f"{self._path.stem}.*.nb[ic]"):
                        entry.unlink()
        return self._uncached(*arguments)

    def _defined(self, text: str) -> Any:
        module = sys.modules[self._path.stem] = type(sys)(self._path.stem)
        exec(compile(text, self._path, "exec"), vars(module))
        return module.loop


_compiled = cache(_Loop)
