import functools
import os
from pathlib import Path

import pytest

import symgen as sg


@pytest.fixture
def reference_data():
    """The folder of reference data sets, which are not part of the repository."""
    if not (folder := os.environ.get("SYMGEN_REFERENCE_DATA")):
        pytest.skip("SYMGEN_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def derived():
    """A catalogue family's derivation by name, made once."""
    return functools.cache(lambda name: sg.mle(getattr(sg.catalog, name)))


@pytest.fixture(scope="session")
def compiled(derived):
    """A catalogue family's estimator by name, made once."""
    return functools.cache(lambda name: derived(name).compile())
