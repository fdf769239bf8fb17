import tracemalloc

import numpy as np
import pytest

import symgen as sg
from symgen.runtime.data import rows, selection, streamed

SIZES = (40_000, 200_000)


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    """So that a small file is many blocks long."""
    monkeypatch.setattr(rows, "BLOCK_ROWS", 2**12)
    monkeypatch.setattr(selection, "_KEPT", 2**12)
    monkeypatch.setattr(streamed, "_MOST_MAPPED_AS_USUAL", 2**12)
    monkeypatch.setattr("symgen.runtime.data.held._MOST_COPIED", 2**12)
    with sg.using(threads=1, backend="numpy"):
        yield


def table_of(count):
    """In float32, with columns that are strided: waits, two covariates, a label and a weight."""
    random = np.random.default_rng(0)
    covariates = random.normal(size=(count, 2))
    labels = covariates[:, 0] + random.logistic(size=count) > 0
    waits = random.weibull(2, count) * (1 + 9 * labels)
    return np.column_stack([waits, covariates, labels, random.integers(0, 3, count)]).astype(np.float32)


CASES = {
    "gamma": (sg.mle, "gamma", lambda fit, t: fit(t[:, 0], weights=t[:, 4])),
    "weibull": (sg.mle, "weibull", lambda fit, t: fit(t[:, 0], weights=t[:, 4])),
    "cauchy": (sg.mle, "cauchy", lambda fit, t: fit(t[:, 1])),
    "regression": (sg.mle, "logistic_regression", lambda fit, t: fit(t[:, 3], x=t[:, 1:3])),
    "classifier": (sg.classifier, "weibull", lambda fit, t: fit(t[:, 0], t[:, 3])),
    "mixture": (sg.mixture, "normal", lambda fit, t: fit(t[:, 0], start={"mu": [1, 9]}, steps=2)),
}


@pytest.mark.parametrize(("verb", "family", "call"), CASES.values(), ids=CASES)
@pytest.mark.sweep
def test_memory_does_not_grow_with_a_mapped_file(verb, family, call, tmp_path):
    fit, peaks = verb(getattr(sg.catalog, family)).compile().fit, []
    expected = call(fit, table_of(SIZES[-1]))
    for count in SIZES:
        np.save(path := tmp_path / f"{count}.npy", table_of(count))
        tracemalloc.start()
        found = call(fit, np.load(path, mmap_mode="r"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < SIZES[1] - SIZES[0]  # Under a byte a row.
    for name, value in expected.params.items():
        np.testing.assert_allclose(found.params[name], value, rtol=1e-10)
