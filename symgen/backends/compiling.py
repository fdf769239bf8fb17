"""Loops compiled by Numba and cached on disk, once the work has repaid the wait."""

import hashlib
import importlib.util
import os
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

SECONDS_TO_LOAD = 1
SECONDS_TO_COMPILE = 3
_HEADER = 'import numba\nimport numpy\n\n\n@numba.njit(nogil=True, cache=True, error_model="numpy")\n'
_forgone = Counter[str]()


def when_worthwhile(source: str, seconds_saved: float, backend: str) -> Any:
    """The compiled loop, or None. "auto" waits until this process would have saved as long as it takes to get."""
    if backend == "auto":
        _forgone[source] += seconds_saved  # type: ignore[assignment]
        if _forgone[source] < SECONDS_TO_LOAD or not _has_numba():
            return None
        if _forgone[source] < SECONDS_TO_COMPILE and not _path_of(source).exists():
            return None
    return _compiled(source)


@cache
def _has_numba() -> bool:
    return importlib.util.find_spec("numba") is not None


def _path_of(source: str) -> Path:
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("SYMGEN_CACHE") or user_cache_path("symgen"))
    return folder / f"loop_{hashlib.sha256((_HEADER + source).encode()).hexdigest()[:20]}.py"


@cache
def _compiled(source: str) -> Any:
    """Numba caches a function beside its file. Where none can be written, it compiles for this process alone."""
    path, text = _path_of(source), _HEADER + source
    try:
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
                draft.write(text)
            os.replace(draft.name, path)
    except OSError:
        text = text.replace("cache=True", "cache=False")
    module = sys.modules[path.stem] = type(sys)(path.stem)
    exec(compile(text, path, "exec"), vars(module))
    return module.loop
