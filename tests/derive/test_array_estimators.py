"""What users do with a derivation over arrays: merge, save, predict, evaluate and print."""

import importlib.util
import pickle
import sys

import numpy as np
import pytest
from scipy import special

import symgen as sg
from symgen.verify.claims import check_steps
from tests.array_cases import indexed

pytestmark = pytest.mark.slow

random = np.random.default_rng(0)
VECTORS = random.normal(size=(60, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]] + [1, -1, 0.5]
# The first chunk of rows has seen only two of the labels.
LABELS = np.concatenate([random.choice(["b", "c"], 20), random.choice(["a", "b", "c"], 40)])
OUTPUTS = VECTORS @ random.normal(size=(3, 2)) + random.normal(size=(60, 2))
COUNTS = random.multinomial(9, [0.2, 0.3, 0.5], 60)
SAMPLES = {
    "categorical": (LABELS, {}),
    "markov_chain": (LABELS, {"prev": np.roll(LABELS, -1)}),
    "dirichlet": (random.dirichlet([2, 3, 5], 60), {}),
    "normal_by_group": (OUTPUTS[:, 0], {"g": LABELS}),
    "multivariate_normal": (VECTORS, {}),
    "linear_regression": (OUTPUTS[:, 0], {"x": VECTORS}),
    "multivariate_regression": (OUTPUTS, {"x": VECTORS}),
}
SUMMARISED = list(SAMPLES)
SAMPLES["logistic_regression"] = (COUNTS[:, 0] % 2, {"x": VECTORS})


def assert_same_fit(found, expected, tolerance=1e-10):
    for name, value in expected.params.items():
        np.testing.assert_allclose(found.params[name], value, rtol=tolerance, atol=1e-14)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=tolerance)


def from_chunks(estimator, data, given):
    chunks = (slice(0, 15), slice(15, 16), slice(16, None))
    parts = [estimator.statistics(data[rows], **{name: v[rows] for name, v in given.items()}) for rows in chunks]
    return estimator.fit(sum(pickle.loads(pickle.dumps(parts))))


@pytest.mark.parametrize("name", SUMMARISED)
def test_statistics_of_chunks_add_up_to_the_same_fit(compiled, name):
    data, given = SAMPLES[name]
    assert_same_fit(from_chunks(compiled(name), data, given), compiled(name).fit(data, **given))


def test_copies_without_a_closed_form_have_statistics(compiled):
    data = np.exp(VECTORS)
    fit = from_chunks(sg.mle(sg.independent(sg.catalog.gamma)).compile(), data, {})
    each = [compiled("gamma").fit(column) for column in data.T]
    np.testing.assert_allclose(fit.params["alpha"], [own.params["alpha"] for own in each], rtol=1e-10)
    assert fit.log_likelihood == pytest.approx(sum(own.log_likelihood for own in each))


def test_groups_without_a_closed_form_have_statistics(compiled):
    data = np.exp(VECTORS[:, 0])
    fit = from_chunks(sg.mle(indexed.CASES["gamma by group"].family).compile(), data, {"g": LABELS})
    each = [compiled("gamma").fit(data[label == LABELS]) for label in "abc"]
    np.testing.assert_allclose(fit.params["shape"], [own.params["alpha"] for own in each], rtol=1e-10)
    assert fit.log_likelihood == pytest.approx(sum(own.log_likelihood for own in each))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_weight_repeats_its_row(compiled, name):
    (data, given), weights = SAMPLES[name], np.arange(60) % 3
    repeated = {key: np.repeat(value, weights, axis=0) for key, value in given.items()}
    expected = compiled(name).fit(np.repeat(data, weights, axis=0), **repeated)
    assert_same_fit(compiled(name).fit(data, weights=weights, **given), expected, 1e-8)


@pytest.mark.parametrize("name", SAMPLES)
def test_saved_and_pickled_estimators_fit_alike(compiled, tmp_path, name):
    (data, given), path = SAMPLES[name], tmp_path / "saved.py"
    compiled(name).save(path)
    spec = importlib.util.spec_from_file_location("saved", path)
    module, fit = importlib.util.module_from_spec(spec), compiled(name).fit(data, **given)
    with pytest.MonkeyPatch.context() as patch:
        for library, stand_in in (("saved", module), ("sympy", None), ("symgen", None)):
            patch.setitem(sys.modules, library, stand_in)
        spec.loader.exec_module(module)
        assert_same_fit(module.fit(data, **given), fit, 0)
    assert_same_fit(pickle.loads(pickle.dumps(compiled(name))).fit(data, **given), fit, 0)
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit, 0)


def test_predict_is_the_conditional_mean(compiled):
    several = compiled("multivariate_regression").fit(OUTPUTS, x=VECTORS)
    np.testing.assert_allclose(several.predict(x=VECTORS), VECTORS @ np.linalg.lstsq(VECTORS, OUTPUTS)[0])
    groups = compiled("normal_by_group").fit(OUTPUTS[:, 0], g=LABELS)
    np.testing.assert_allclose(groups.predict(g=["c", "a"]), [OUTPUTS[k == LABELS, 0].mean() for k in "ca"])


def test_the_lagrangian_and_its_multiplier(derived):
    categorical, p, counts = derived("categorical"), np.array([0.5, 0.3, 0.4]), np.unique(LABELS, return_counts=True)[1]
    assert categorical.lambdify("multiplier")(LABELS) == pytest.approx(60)
    found = categorical.lambdify("lagrangian")(LABELS, p=p, **{"lambda": 7})
    assert found == pytest.approx(counts @ np.log(p) - 7 * 0.2)
    np.testing.assert_allclose(derived("markov_chain").lambdify("multiplier")(LABELS[::-1], prev=LABELS), counts)


def test_gradients_and_hessians_in_vectors_and_matrices(derived):
    (y, given), w = SAMPLES["logistic_regression"], np.array([0.1, -0.2, 0.3])
    chance = special.expit(VECTORS @ w)
    hessian = derived("logistic_regression").lambdify("hessian")(y, w=w, **given)
    np.testing.assert_allclose(hessian, -(VECTORS.T * chance * (1 - chance)) @ VECTORS)
    slope = derived("multivariate_normal").lambdify("gradient:Sigma")(VECTORS, mu=np.zeros(3), Sigma=np.eye(3))
    np.testing.assert_allclose(slope, (VECTORS.T @ VECTORS - 60 * np.eye(3)) / 2)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sheet_with_data_shows_the_fit(derived, compiled, tmp_path, name):
    data, given = SAMPLES[name]
    derived(name).save(tmp_path / "sheet.md", data=data, values=given)
    first = np.ravel(next(iter(compiled(name).fit(data, **given).params.values())))[-1]
    assert f"{first:.6g}"[:5].lstrip("-") in (tmp_path / "sheet.md").read_text()


@pytest.mark.parametrize("name", ["categorical", "markov_chain", "multinomial"])
def test_the_divergence_gives_the_estimate_that_the_multiplier_does(derived, name):
    by_divergence = sg.mle(getattr(sg.catalog, name), method="kl")
    assert by_divergence.estimates == derived(name).estimates
    assert check_steps(by_divergence.checker, by_divergence.claims, by_divergence.steps) > 0
    assert "Gibbs" in str(by_divergence) and "Lagrangian" not in str(by_divergence)


def test_the_divergence_is_refused_where_it_does_not_apply():
    with pytest.raises(ValueError, match="leave out method"):
        sg.mle(sg.catalog.normal, method="kl")


def test_a_category_that_is_never_seen_gets_probability_zero(compiled):
    fit = compiled("categorical").fit(["a", "c", "c", "c"], categories=["a", "b", "c"])
    assert list(fit.params["p"]) == [0.25, 0, 0.75]
    assert fit.log_likelihood == pytest.approx(np.log(0.25 * 0.75**3))


def test_a_state_that_is_never_left_is_named(compiled):
    states = [0, 0, 0, 1]
    with pytest.raises(ValueError, match=r"No estimate of A exists for .*\b1\b"):
        compiled("markov_chain").fit(states[1:], prev=states[:-1])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_covariance_keeps_its_digits_with_and_without_an_offset(compiled, offset):
    data = (VECTORS - VECTORS.mean(axis=0) + 0.1 + offset) - offset  # Rounded so that the shift is exact.
    found = compiled("multivariate_normal").fit(data + offset).params["Sigma"]
    np.testing.assert_allclose(found, np.cov(data.T, bias=True), rtol=1e-12)


def test_a_covariance_needs_more_rows_than_dimensions(compiled):
    with pytest.raises(ValueError, match="No estimate of Sigma exists"):
        compiled("multivariate_normal").fit(VECTORS[:3])
