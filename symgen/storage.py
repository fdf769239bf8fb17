"""Open what a released symgen stored."""

import pickle
from os import PathLike
from typing import Any

from symgen.codegen.bundle import with_fingerprint
from symgen.codegen.compiled import Exportable


def load(path: str | PathLike[str]) -> Any:
    """A pickled estimator, fit or statistics. Like `pickle.load`, it runs what the file holds."""
    with open(path, "rb") as file:
        return _Unpickler(file).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if isinstance(found, type) and issubclass(found, Exportable):
            return lambda source: found(with_fingerprint(source))
        return found
