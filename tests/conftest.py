import functools
import gc
import os
from pathlib import Path

import pytest

import symgen as sg

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Else each command that a test runs compiles the package again.
os.environ.setdefault("SYMPY_CACHE_SIZE", "20000")  # Many tests derive the same families. symgen imports SymPy later.
gc.set_threshold(50_000)  # SymPy's caches make each full collection slow.


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case of the sweeps, not a few")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        swept = [(item, mark) for item in items if (mark := item.get_closest_marker("sweep"))]
        left_out = {item for k, (item, mark) in enumerate(swept) if k % mark.kwargs.get("one_in", 3)}
        left_out |= {item for item in items if item.get_closest_marker("thorough")}
        if config.getoption("markexpr") != "slow":
            left_out |= {item for item in items if item.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def reference_data():
    """The folder of reference data sets, which are not part of the repository."""
    if not (folder := os.environ.get("SYMGEN_REFERENCE_DATA")):
        pytest.skip("SYMGEN_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(params=["numpy", "numba"])
def each_backend(request):
    with sg.using(backend=request.param):
        yield


@pytest.fixture(scope="session")
def derived():
    """A catalogue family's derivation by name, made once."""
    return functools.cache(lambda name: sg.mle(getattr(sg.catalog, name)))


@pytest.fixture(scope="session")
def compiled(derived):
    """A catalogue family's estimator by name, made once."""
    return functools.cache(lambda name: derived(name).compile())
