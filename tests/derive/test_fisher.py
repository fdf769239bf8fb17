import pickle
import runpy
from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg
from symgen.solve.integrate.expectation.scores import ScoreIdentities
from tests.expected import value

x, mu, sigma, theta, a, b, c, p, rate = sp.symbols("x mu sigma theta a b c p lambda")


@cache
def derived(name):
    return sg.fisher(sg.catalog.normal.fix("sigma") if name == "known" else getattr(sg.catalog, name))


def same(first, second):
    return sp.simplify(first - second) == 0


def test_the_normal_variance_is_biased_and_the_mean_attains_the_bound():
    normal = derived("normal")
    n = normal.symbols.n
    assert normal.information == sp.diag(1 / sigma**2, 2 / sigma**2)
    assert normal.bound == sp.diag(sigma**2 / n, sigma**2 / (2 * n))
    assert same(normal.estimator_bias(sigma**2), -(sigma**2) / n)
    assert same(normal.estimator_variance("sigma^2"), 2 * (n - 1) * sigma**4 / n**2)
    assert same(normal.bound_for(mu / sigma), (1 + mu**2 / (2 * sigma**2)) / n)
    assert normal.attains_bound(mu) and not normal.attains_bound("sigma^2")


def test_a_rate_has_its_moments_from_the_distribution_of_the_total():
    exponential = derived("exponential")
    n = exponential.symbols.n
    assert same(exponential.estimator_bias(rate), rate / (n - 1))
    assert exponential.attains_bound(1 / rate)


def test_a_moment_that_is_infinite_is_refused():
    variance = derived("exponential").lambdify("estimator_variance:lambda")
    assert variance(n=3, values={rate: 2}) == pytest.approx(stats.invgamma(3, scale=6).var())
    for n, words in ((1.5, "infinite here"), (-3, "positive number")):
        with pytest.raises(ValueError, match=words):
            variance(n=n, values={rate: 2})


def test_shifts_sums_and_logarithms_of_a_scale_have_their_moments():
    normal, at = derived("normal"), {"mu": 1, "sigma": 3, "n": 6}
    spread = stats.chi(5, scale=3 / np.sqrt(6))
    assert value(normal.estimator_bias("mu + 2*sigma"), at) == pytest.approx(2 * (spread.mean() - 3))
    assert value(normal.estimator_variance("mu + 2*sigma"), at) == pytest.approx(9 / 6 + 4 * spread.var())
    assert value(normal.estimator_bias("log(sigma)"), at) == pytest.approx(spread.expect(np.log) - np.log(3))
    power = sg.Family(
        (theta + 1) * x**theta, data={x: sp.Interval.open(0, 1)}, params={theta: sp.Interval.open(-1, sp.oo)}
    )
    text = sg.fisher(power).text()
    assert "Bias(θ̂) = (θ + 1)/(n − 1)" in text and "θ ∈ [(θ̂ + 1) χ_(2n,1−α/2)²/(2n) − 1," in text


def test_counts_with_an_exposure_attain_the_bound():
    counts = sp.exp(-rate * c) * (rate * c) ** x / sp.factorial(x)
    exposed = sg.fisher(sg.Family(counts, data={x: sg.Counts}, given={c: sg.Positive}, params={rate: sg.Positive}))
    assert exposed.attains_bound(rate)
    assert exposed.lambdify("estimator_variance:lambda")([1, 4], c=[1, 3], values={rate: 2}) == pytest.approx(2 / 4)


def test_the_bound_is_refused_where_the_support_holds_a_parameter():
    uniform = derived("uniform_scale")
    assert not uniform.regular
    assert same(uniform.estimator_bias(theta), -theta / (uniform.symbols.n + 1))
    assert "The bound does not apply" in uniform.text()
    for ask in (lambda: uniform.bound, lambda: uniform.compile().bound(5, theta=1), lambda: uniform.lambdify("bound")):
        with pytest.raises(ValueError, match="the support depends on theta"):
            ask()


def test_a_moving_jump_is_irregular_and_an_infinite_information_is_refused():
    step = sp.Piecewise((1 / (2 * theta), x < theta), (1 / (2 - 2 * theta), True))
    unit = sp.Interval.open(0, 1)
    assert not sg.fisher(sg.Family(step, data={x: unit}, params={theta: unit})).regular
    ramp = sg.Family(2 * (theta - x) / theta**2, data={x: sp.Interval(0, theta)}, params={theta: sg.Positive})
    with pytest.raises(ValueError, match="infinite"):
        sg.fisher(ramp).compile().information(theta=2)


def test_constraints_are_respected():
    shares = np.array([0.2, 0.3, 0.5])
    expected = (np.diag(shares) - np.outer(shares, shares)) / 10
    assert np.allclose(derived("categorical").compile().bound(10, p=shares), expected)
    cases = sp.Piecewise((a, sp.Eq(x, 0)), (b, sp.Eq(x, 1)), (c, True))
    spaces = dict.fromkeys((a, b, c), sg.UnitInterval)
    three = sg.fisher(sg.Family(cases, data={x: sp.Range(3)}, params=spaces, constraints=[sp.Eq(a + b + c, 1)]))
    assert np.allclose(value(three.bound, {"a": 0.2, "b": 0.3, "c": 0.5, "n": 10}), expected)


def test_a_covariance_matrix_is_bounded_over_symmetric_changes():
    gaussian, covariance = derived("multivariate_normal"), np.array([[2.0, 0.6], [0.6, 1.0]])
    bound = gaussian.compile().bound(5, mu=[0, 1], Sigma=covariance)
    expected = np.einsum("ik,jl->ijkl", covariance, covariance) + np.einsum("il,jk->ijkl", covariance, covariance)
    assert np.allclose(bound[:2, :2], covariance / 5) and np.allclose(bound[2:, 2:], expected.reshape(4, 4) / 5)
    assert np.allclose(gaussian.lambdify("estimator_bias:Sigma")(n=5, mu=[0, 1], Sigma=covariance), -covariance / 5)
    assert gaussian.information.blocks[1, 1].has(sp.KroneckerProduct)


def test_regressions_add_up_their_rows():
    rows = np.column_stack([np.ones(6), np.arange(6.0)])
    regression = derived("linear_regression")
    assert np.allclose(regression.compile().bound(w=[1, 2], sigma=3, x=rows)[:2, :2], 9 * np.linalg.inv(rows.T @ rows))
    assert value(regression.estimator_bias("sigma^2"), {"sigma": 3, "n": 6, "d": 2}) == pytest.approx(-3)
    for w in ([0.5, -0.3], [0.5, 200.0]):  # The closed form overflows at the second.
        shares = special.expit(rows @ w) * special.expit(-rows @ w)
        found = derived("logistic_regression").compile().sample_information(w=w, x=rows, weights=np.arange(1, 7))
        assert np.allclose(found, rows.T * (np.arange(1, 7) * shares) @ rows)


@pytest.mark.parametrize(
    "name, question, right, wrong",
    [
        ("normal", "sample_information", "[[n/sigma^2, 0], [0, 2n/sigma^2]]", "[[n/sigma^2, 0], [0, n/(2 sigma^4)]]"),
        ("normal", "information:mu,sigma", "0", "1/sigma^2"),
        ("normal", "information:sigma^2", "1/(2 sigma^4)", "2/sigma^2"),
        ("normal", "estimator_bias:sigma^2", "-sigma^2/n", "0"),
        ("normal", "bound:log(sigma)", "1/(2n)", "sigma^2/(2n)"),
        ("normal", "estimate:mu", "xbar", "sum(x_i)"),
        ("known", "half_width:mu", "1.96*sqrt(sigma^2/n)", "1.96*sigma^2/sqrt(n)"),
        ("bernoulli", "half_width:p", "1.96 sqrt(xbar (1 - xbar)/n)", "1.96/(2 sqrt(n))"),
        ("bernoulli", "conservative_half_width:p", "0.98/sqrt(n)", "1.96/(4 sqrt(n))"),
        ("categorical", "bound:p", "p_j (1 - p_j)/n", "p_j/n"),
        ("multivariate_normal", "information:mu", "Sigma^-1", "Sigma"),
    ],
)
def test_students_are_checked(name, question, right, wrong):
    assert derived(name).check(question, right).status == "correct"
    assert derived(name).check(question, wrong).status == "wrong"


def test_results_are_functions_of_the_data_and_the_parameters():
    data, normal = [4.1, 5.0, 6.2, 5.3], derived("normal")
    assert np.allclose(normal.lambdify("sample_information")(data, mu=0, sigma=2), np.diag([1, 2]))
    assert normal.lambdify("information:sigma")(data, mu=0, sigma=2) == pytest.approx(0.5)
    assert normal.lambdify("information:sigma^2")(data, mu=0, sigma=2) == pytest.approx(1 / 32)
    assert normal.lambdify("estimator_bias:sigma^2")(data, sigma=2) == pytest.approx(-1)
    assert derived("known").lambdify("interval:mu")(data, sigma=2) == pytest.approx(stats.norm(5.15, 1).interval(0.95))
    for question in normal.questions:
        if question.partition(":")[0] not in ("stationarity", "gradient", "hessian"):
            assert np.isfinite(normal.lambdify(question)(data, mu=5, sigma=2)).all()


def test_true_coverage_of_the_bernoulli_intervals():
    bernoulli = derived("bernoulli")
    assert bernoulli.coverage(4, "conservative", p=0.5) == pytest.approx(0.875)
    assert bernoulli.coverage(20, "conservative", p=0.4808) == pytest.approx(0.929, abs=6e-4)
    ends = [stats.binomtest(k, 20).proportion_ci() for k in range(21)]
    expected = sum(stats.binom.pmf(k, 20, 0.3) for k, (low, high) in enumerate(ends) if low <= 0.3 <= high)
    assert bernoulli.coverage(20, "exact", p=0.3) == pytest.approx(expected)
    assert "92.9% at p ≈ 0.481" in bernoulli.text()
    p, k = np.arange(0.5, 20000)[:, None] / 20000, np.arange(21)
    for name, half in (("Wald", np.sqrt(k * (20 - k) / 20**3)), ("Conservative", 0.5 / np.sqrt(20))):
        mean = (stats.binom.pmf(k, 20, p) * (abs(k / 20 - p) <= 1.96 * half)).sum(axis=1).mean()
        (row,) = (row for row in bernoulli.text().splitlines() if name in row and "% at" in row)
        assert float(row.split()[-1].rstrip("%")) == pytest.approx(100 * mean, abs=0.06)
    with pytest.raises(ValueError, match="family of counts"):
        derived("normal").coverage(20, mu=0)


def test_figures_on_the_sheets_of_fisher_and_mle():
    data = np.random.default_rng(0).exponential(0.5, 30)
    sheet, _ = sg.mle(sg.catalog.exponential).sheet({"data": data, "figures": ["sampling", "likelihood", "qq"]})
    sampling, likelihood, qq = sheet.blocks[-3:]
    assert max(sampling.series[1].y) == pytest.approx(data.mean() * np.sqrt(30 / (2 * np.pi)), rel=1e-3)
    assert likelihood.series[1].y[0] == pytest.approx(-stats.chi2.ppf(0.95, 1) / 2, rel=1e-4)
    assert np.allclose(qq.series[0].x, stats.expon.ppf((np.arange(30) + 0.5) / 30, scale=data.mean()))
    assert "Exact, 90%" in derived("exponential").text(data=data, level=0.9)
    for options, words in (({"figures": "qq"}, "data="), ({"figures": "sampling"}, "at="), ({"figures": 3}, "qq")):
        with pytest.raises(ValueError, match=words):
            derived("exponential").text(**options)


def test_the_estimator_is_exported_and_pickled(tmp_path):
    estimator = derived("normal").compile()
    module = runpy.run_path(str(estimator.save(tmp_path / "normal_information.py")))
    assert np.allclose(module["bound"](4, mu=0, sigma=2), np.diag([1, 0.5]))
    assert module["fit"]([1, 3]).params["sigma"] == 1
    assert np.allclose(pickle.loads(pickle.dumps(estimator)).information(mu=0, sigma=2), np.diag([0.25, 0.5]))


def test_refusals():
    with pytest.raises(ValueError, match="normalised=False"):
        sg.fisher(sg.catalog.censored_exponential)
    with pytest.raises(ValueError, match="closed end"):
        derived("bernoulli").compile().information(p=0)
    with pytest.raises(ValueError, match="No closed form"):
        derived("normal").estimator_bias(mu / sigma)
    with pytest.raises(ValueError, match="singular"):
        derived("linear_regression").compile().bound(w=[1, 2], sigma=1, x=[[1, 2], [2, 4]])


def test_a_planted_error_is_caught(monkeypatch):
    true_mean = ScoreIdentities.mean
    monkeypatch.setattr(ScoreIdentities, "mean", lambda self, expr: true_mean(self, expr) * sp.Rational(21, 20))
    for verb in (sg.fisher, sg.kl):
        with pytest.raises(ValueError, match="own check failed"):
            verb(sg.catalog.geometric)


def test_the_example_of_a_bias_has_its_true_digits():
    assert "0.922746" in sg.fisher(sg.catalog.normal).text()
