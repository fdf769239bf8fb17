"""The parts of SciPy that few runs use are imported when they are first used."""

from importlib import import_module
from types import ModuleType
from typing import Any

_SELDOM_USED = ("fft", "integrate", "ndimage", "optimize", "signal", "spatial", "stats")


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


def defer_imports() -> None:
    """`from scipy import optimize` then gives a stand-in."""
    for name in _SELDOM_USED:
        vars(import_module("scipy")).setdefault(name, _Deferred(f"scipy.{name}"))
