"""The short export, against the package."""

import runpy

import numpy as np
import pytest

import symgen as sg
from tests.derive.test_catalogue import KNOWN, SAMPLES
from tests.derive.test_nist import DIGITS, ERROR_DIGITS, read

QUICK = ["normal", "gamma", "exponential"]
NAMES = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.thorough) for name in SAMPLES]


@pytest.fixture(scope="module")
def plain(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")

    def module(name):
        if not (path := folder / f"{name}.py").exists():
            compiled(name).save(path, plain=True)
        return runpy.run_path(str(path)) | {"text": path.read_text()}

    return module


def assert_agree(module, estimator, data, **options):
    found, right = module["fit"](data, **options), estimator.fit(data, **options)
    assert np.hstack([*found.params.values()]) == pytest.approx(np.hstack([*right.params.values()]), 1e-6, 0)
    assert found.log_likelihood == pytest.approx(right.log_likelihood, 1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_the_catalogue_is_short_and_agrees(plain, derived, compiled, name):
    module, data, is_closed = plain(name), SAMPLES[name][0], derived(name).status == "closed"
    assert all(words in module["text"] for words in ("Density: ", "Made by symgen 0.", "Licence: MIT"))
    assert_agree(module, compiled(name), data, weights=np.arange(len(data)) % 3, **KNOWN.get(name, {}))
    with pytest.raises(ValueError, match="missing value"):
        module["fit"]([*data, np.nan], **KNOWN.get(name, {}))
    assert len(module["text"].splitlines()) < (80 if is_closed else 200)


@pytest.mark.parametrize("name", ["normal", "gamma"])
def test_hard_samples_agree_or_are_refused(plain, compiled, name):
    module, data = plain(name), SAMPLES["gamma"][0]
    for sample in (data * 1e-9, data * 1e9, data + 1e3):
        assert_agree(module, compiled(name), sample)
    with pytest.raises(ValueError, match="No estimate"):
        module["fit"]([0.1] * 7)
    with pytest.raises(ValueError, match="missing value"):
        module["fit"](np.ma.masked_greater(data, np.median(data)))


def test_terms_that_cancel_are_refused(plain):
    with pytest.raises(ValueError, match="Rounding"):
        plain("gamma")["log_density"]([1.0], alpha=1e13, beta=1e13)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["linear", "logistic", "probit", "poisson", "gamma"])
def test_regressions_agree(plain, compiled, name):
    random, module = np.random.default_rng(0), plain(name := f"{name}_regression")
    x = np.column_stack([np.ones(200), random.normal(2000, 10, 200), random.normal(0, 1e-3, 200)])
    truth = {key: [-100, 0.05, 300] if key == "w" else 2 for key in compiled(name).kernels.params}
    assert module["text"].count("\n") < (80 if name == "linear_regression" else 200)
    assert_agree(module, compiled(name), compiled(name).sample(seed=1, x=x, **truth), x=x)
    with pytest.raises(ValueError, match="collinear"):
        module["fit"](compiled(name).sample(seed=1, x=x, **truth), x=x[:, [0, 1, 1]])
    if name == "logistic_regression":
        with pytest.raises(ValueError, match="No estimate"):
            module["fit"](x[:, 1] > 2000, x=x)


@pytest.mark.parametrize("name", DIGITS)
def test_nist_samples_agree(plain, compiled, reference_data, name):
    assert_agree(plain("normal"), compiled("normal"), read(reference_data / "nist_univariate" / f"{name}.dat")[0])


@pytest.mark.thorough
@pytest.mark.parametrize("name", [*ERROR_DIGITS, "Wampler1", "Wampler2"])
def test_nist_regressions_agree(plain, compiled, reference_data, name):
    header, _, rows = (reference_data / "nist_linear" / f"{name}.dat").read_text().rpartition("\nData:")
    table, powers = np.loadtxt(rows.splitlines()[1:]), [k for k in range(11) if f" B{k} " in header]
    design = table[:, 1:] ** powers if table.shape[1] == 2 else np.column_stack([np.ones(len(table)), table[:, 1:]])
    if name in ERROR_DIGITS:
        assert_agree(plain("linear_regression"), compiled("linear_regression"), table[:, 0], x=design)
    else:
        with pytest.raises(ValueError, match="No estimate"):
            plain("linear_regression")["fit"](table[:, 0], x=design)


def test_what_it_does_not_cover_is_refused(compiled, tmp_path):
    with pytest.raises(sg.SymgenError, match="no plain export, since it has labels"):
        compiled("categorical").save(tmp_path / "labels.py", plain=True)
