"""Ready families: densities and spaces, and nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symgen.catalog.continuous import *  # noqa: F403
from symgen.catalog.discrete import *  # noqa: F403
from symgen.model.family import Family

if TYPE_CHECKING:
    from symgen.catalog.arrays import *  # noqa: F403


def families() -> dict[str, Family]:
    """Every family in the catalogue, by name."""
    return {name: value for name, value in sorted(_with_arrays().items()) if isinstance(value, Family)}


def _with_arrays() -> dict[str, Any]:
    """The families over arrays are slow to build, so that waits until one is asked for."""
    arrays = vars(import_module("symgen.catalog.arrays"))
    globals().update({name: value for name, value in arrays.items() if isinstance(value, Family)})
    return globals()


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return ["families", *families()]
    if name.startswith("_") or name not in _with_arrays():
        raise AttributeError(f"module 'symgen.catalog' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return [*_with_arrays()]
