"""Open what a released symgen stored."""

import pickle
from os import PathLike
from typing import Any


def load(path: str | PathLike[str]) -> Any:
    """A pickled estimator, fit or statistics. Like `pickle.load`, it runs what the file holds."""
    with open(path, "rb") as file:
        return pickle.load(file)
