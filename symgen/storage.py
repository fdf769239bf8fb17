"""Open what any released symgen stored. Every migration of an older format lives here."""

import pickle
import re
from functools import partial
from importlib import import_module
from os import PathLike
from typing import Any

from symgen.codegen import compiled
from symgen.codegen.bundle import runtime_imports, with_fingerprint, with_mixing
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.stored import STORED_FORMAT, StoredPartial

_RENAMED_IN_FORMAT_1 = {
    "Part": "BlockOf",
    "room": "feasibility",
    "mean_height": "mean_log_density",
    "log_phi_slope": "log_phi_derivative",
    "numerical_slope": "numerical_derivative",
}
"""What its generated source calls, and the fields of Kernels that it sets."""


def load(path: str | PathLike[str]) -> Any:
    """A pickled estimator, fit or statistics. Like `pickle.load`, it runs what the file holds."""
    with open(path, "rb") as file:
        try:
            return _Unpickler(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise SymgenError(f"{path} is not a whole pickle ({error}). Write it again with pickle.dump.") from None


def restore(version: int, name: str, way: str, arguments: tuple[Any, ...], keywords: Any = None) -> Any:
    """What a pickle calls for each of symgen's objects in it."""
    require(
        version <= STORED_FORMAT,
        f"This pickle has format {version}, and this symgen reads up to format {STORED_FORMAT}. Upgrade symgen.",
    )
    kind = _named(name)
    if way == "bind":
        return StoredPartial(kind, *arguments, **keywords)
    return kind.__new__(kind, *arguments) if way == "new" else kind(*arguments)


restore.__module__ = "symgen"


def _named(name: str) -> Any:
    """A compiled class, or a definition of the runtime, in which no two have one name."""
    if name.startswith("Compiled"):
        return getattr(compiled, name)
    return getattr(import_module(runtime_imports()[name].split()[1]), name)


class _Unpickler(pickle.Unpickler):
    """Format 1 has no version, and names each class and function by the module that it was in."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("functools", "partial"):
            return lambda function: (StoredPartial if isinstance(function, StoredPartial) else partial)(function)
        if not module.startswith(("symgen.runtime", "symgen.codegen")):
            return super().find_class(module, name)
        found = _named(name)
        if name.startswith("Compiled"):
            return lambda source: found(_migrated(source, name))
        # Classes of EM's steps, like functions, were held to be called later.
        return found if isinstance(found, type) and not name.endswith("Steps") else StoredPartial(found)


def _migrated(source: str, kind: str) -> str:
    """The user's own names are left alone: no variable is called, and none is a keyword argument of Kernels."""
    for old, new in _RENAMED_IN_FORMAT_1.items():
        source = re.sub(rf"\b{old}(?=\(|=derived_)", new, source)
    if kind in ("CompiledMixture", "CompiledHiddenMarkov"):  # It had only the family's own updates.
        labels = import_module("symgen.derive.classes.labels").label_model(kind == "CompiledHiddenMarkov")
        source = with_mixing(source, labels.source)
    return with_fingerprint(source)
