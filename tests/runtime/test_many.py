"""Many samples at once give what each gives alone."""

import pickle
import runpy

import numpy as np
import pytest

import symgen as sg

random = np.random.default_rng(5)
REAL = random.normal(size=(12, 10)) * np.geomspace(1e-3, 1e3, 12)[:, None] + 5
POSITIVE = random.gamma(np.geomspace(0.3, 300, 12)[:, None], 2, (12, 10))
COUNTS = random.poisson(np.geomspace(0.5, 3e4, 12)[:, None], (12, 10))
SAMPLES = {
    **dict.fromkeys(["normal", "laplace", "uniform", "gumbel", "von_mises"], REAL),
    **dict.fromkeys(["gamma", "weibull", "nakagami", "pareto", "inverse_gaussian", "lindley"], POSITIVE),
    "beta": POSITIVE / (POSITIVE + 3),
    "poisson": COUNTS,
    "logarithmic": COUNTS[:6] + 1,
    "bernoulli": COUNTS % 2 * (COUNTS > 3),
}


def assert_same_as_alone(estimator, samples, **options):
    many = estimator.fit_many(samples, **options)
    for k, sample in enumerate(samples):
        try:
            alone = estimator.fit(sample, **options)
        except sg.SymgenError as error:
            assert many.failures[k] == str(error)
            assert all(np.isnan(values[k]).all() for values in many.params.values())
            continue
        assert k not in many.failures
        assert many.log_likelihood[k] == pytest.approx(alone.log_likelihood, rel=1e-9, abs=1e-8)
        for name, value in alone.params.items():
            assert many.params[name][k] == pytest.approx(value, rel=1e-8, abs=0)
    return many


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_gets_its_own_fit(compiled, name, monkeypatch):
    estimator, samples = compiled(name), SAMPLES[name].astype(float)
    assert_same_as_alone(estimator, samples, weights=[1, 2, 0, 1, 1, 3, 1, 1, 0.5, 1.5])
    samples[0], samples[2, 3], samples[3, 0] = samples[0, 0], np.nan, 1e300
    assert 2 in assert_same_as_alone(estimator, samples).failures
    single_fits, fit = [], estimator.fit
    monkeypatch.setattr(estimator, "fit", lambda *data, **options: single_fits.append(1) or fit(*data, **options))
    estimator.fit_many(SAMPLES[name])
    assert len(single_fits) < len(samples) / 2


def test_samples_that_are_fitted_one_by_one(compiled):
    assert_same_as_alone(compiled("cauchy"), REAL[5:8])
    assert list(assert_same_as_alone(compiled("normal"), [[1, 2, 4], [3, 9], [7], [1, None]]).failures) == [2, 3]
    assert_same_as_alone(compiled("multivariate_normal"), REAL.reshape(3, 20, 2))
    assert_same_as_alone(compiled("linear_regression"), REAL, x=POSITIVE[:2].T)
    shares = compiled("categorical").fit_many([["a", "a"], ["b", "c"]]).params["p"]
    assert shares.tolist() == [[1, 0, 0], [0, 0.5, 0.5]]
    resampled = compiled("exponential").fit_many([[1, 3]] * 2, weights=[[2, 0], [1, 1]])
    assert resampled.params["lambda"].tolist() == [1, 0.5]


def test_an_index_gives_a_whole_fit(compiled):
    samples = np.array([[1.0, 2, 6], [3, 3, 3]])
    many, alone = compiled("gamma").fit_many(samples), compiled("gamma").fit(samples[0])
    samples[:] = 1
    assert many[0].interval() == alone.interval()
    assert [fit is None for fit in many] == [False, True]
    with pytest.raises(sg.SymgenError, match="all equal"):
        many[1]
    copy = pickle.loads(pickle.dumps(many))
    assert copy.failures == many.failures
    with pytest.raises(sg.SymgenError, match="not their samples"):
        copy[0]


def test_a_mistake_in_the_call_is_refused(compiled):
    with pytest.raises(sg.SymgenError, match="For one sample, use fit"):
        compiled("normal").fit_many([1, 2, 3])
    with pytest.raises(sg.SymgenError, match="No value was given for m"):
        compiled("binomial").fit_many([[1, 2]])


def test_a_saved_module_fits_many(compiled, tmp_path):
    saved = runpy.run_path(str(compiled("gamma").save(tmp_path / "saved.py")))["fit_many"](POSITIVE)
    assert np.array_equal(saved.params["alpha"], compiled("gamma").fit_many(POSITIVE).params["alpha"])


def test_later_batches_agree_with_single_fits(compiled):
    samples = np.random.default_rng(0).gamma(np.geomspace(1e3, 0.05, 300)[:, None], 2, (300, 20))
    assert not assert_same_as_alone(compiled("gamma"), samples).failures


@pytest.mark.parametrize("name", ["normal", "pareto", "poisson", "gamma", "laplace"])
def test_the_short_way_for_a_small_sample_gives_the_same_fit(compiled, name):
    for data in ([3, 1, 4, 1, 5], [1e9, 1e9 + 1, 1e9 + 3], np.array([10, 20, 250], np.uint8)):
        short, long = compiled(name).fit(data), compiled(name).fit(tuple(data))
        assert short.params == pytest.approx(long.params, rel=1e-15, abs=0)
    assert (short.log_likelihood, short.n) == pytest.approx((long.log_likelihood, long.n), rel=1e-15, abs=0)
