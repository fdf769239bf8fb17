"""Conjugate pairs against the textbook, and other priors against an independent optimiser."""

import functools

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg
from symgen.verify.evaluate import ROW_COUNT, value_of
from tests.oracle import best_value

catalog = sg.catalog
random = np.random.default_rng(5)
REAL, POSITIVE, COUNTS = random.normal(1, 2, 15), random.gamma(3, 1, 15), random.poisson(2, 15)
ROWS = random.normal(size=(30, 3))
TARGETS = ROWS @ [1, -2, 0.02] + random.normal(size=30)
BITS = [1, 0, 0, 1, 1, 1]

a, b, d, m, p, s, x, mu, tau, sigma, rate = sp.symbols("a b d m p s x mu tau sigma lambda")
w = sp.MatrixSymbol("w", d, 1)
FAMILIES = catalog.families() | {
    "normal_mean": catalog.normal.fix(sigma=2),
    "normal_precision": sg.Family(
        sp.sqrt(tau / (2 * sp.pi)) * sp.exp(-tau * (x - mu) ** 2 / 2),
        data={x: sg.Real},
        params={mu: sg.Real, tau: sg.Positive},
    ),
    "bits": sg.independent(catalog.bernoulli),
    "normals": sg.independent(catalog.normal_variance),
    "labels": sg.independent(catalog.categorical),
}


@functools.cache
def conjugate(name):
    return sg.posterior(FAMILIES[name])


def prior(density, data, known=(), **options):
    return sg.Family(density, data=data, params={}, known=dict(known), **options)


@functools.cache
def ridge():
    density = sp.exp(-sp.Trace(w.T * w) / (2 * tau**2)) / (2 * sp.pi * tau**2) ** (d / 2)
    return sg.posterior(catalog.linear_regression.fix("sigma"), prior(density, {w: sg.Real}, {tau: sg.Positive}))


def same(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-10, err_msg=name)


def test_beta_bernoulli():
    derivation = conjugate("bernoulli")
    fit = derivation.compile().fit(BITS, a=2, b=3)

    assert (derivation.hyperparameters, derivation.status, derivation.conjugate) == (["a", "b"], "closed", True)
    assert float(derivation.prior.density.subs({p: 0.3, a: 2, b: 3})) == pytest.approx(stats.beta(2, 3).pdf(0.3))
    same(fit.params, {"p": 5 / 9})
    same(fit.posterior.hyperparameters, {"a": 6, "b": 5})
    same(fit.posterior.mean, {"p": 6 / 11})
    assert fit.log_likelihood == pytest.approx(stats.bernoulli(5 / 9).logpmf(BITS).sum())
    assert fit.log_evidence == pytest.approx(special.betaln(6, 5) - special.betaln(2, 3))
    assert fit.posterior.predictive([0, 1, 2]) == pytest.approx([5 / 11, 6 / 11, 0])
    assert fit.posterior.interval(0.9)["p"] == pytest.approx(stats.beta(6, 5).interval(0.9), rel=1e-6)


@pytest.mark.parametrize(
    "name, data, later, mode, predictive",
    [
        (
            "poisson",
            COUNTS,
            (2 + COUNTS.sum(), 18),
            lambda a, b: (a - 1) / b,
            lambda a, b: stats.nbinom(a, b / (b + 1)).pmf,
        ),
        (
            "exponential",
            POSITIVE,
            (17, 3 + POSITIVE.sum()),
            lambda a, b: (a - 1) / b,
            lambda a, b: stats.lomax(a, scale=b).pdf,
        ),
    ],
)
def test_gamma_priors(name, data, later, mode, predictive):
    fit = conjugate(name).compile().fit(data, a=2, b=3)

    same(fit.posterior.hyperparameters, dict(zip("ab", later, strict=True)))
    same(fit.params, {"lambda": mode(*later)})
    assert fit.posterior.predictive([0, 4]) == pytest.approx(predictive(*later)([0, 4]))


def test_pareto_uniform():
    fit = conjugate("uniform_scale").compile().fit([1, 4, 2], a=2, c=3)

    same(fit.posterior.hyperparameters, {"a": 5, "c": 4})
    same(fit.params, {"theta": 4})
    same(fit.posterior.mean, {"theta": 5})
    assert fit.posterior.evidence == pytest.approx(2 * 3**2 / (5 * 4**5))
    assert fit.posterior.predictive([1, 8]) == pytest.approx([5 / 24, 5 / 6 * 4**5 / 8**6])


def test_normal_mean():
    fit = conjugate("normal_mean").compile().fit(REAL, m=-1, v=3)
    variance = 1 / (1 / 3 + 15 / 4)
    centre = variance * (-1 / 3 + REAL.sum() / 4)

    same(fit.posterior.hyperparameters, {"m": centre, "v": variance})
    assert fit.log_evidence == pytest.approx(stats.multivariate_normal([-1] * 15, 4 * np.eye(15) + 3).logpdf(REAL))
    assert fit.posterior.predictive([2]) == pytest.approx(stats.norm(centre, np.sqrt(4 + variance)).pdf([2]))


def test_normal_gamma():
    posterior = conjugate("normal_precision").compile().posterior(REAL, m=0, kappa=2, a=3, b=4)
    centre, scale = REAL.sum() / 17, 4 + 15 * REAL.var() / 2 + 15 * REAL.mean() ** 2 / 17
    marginal = stats.multivariate_t([0] * 15, 4 / 3 * (np.eye(15) + 1 / 2), df=6)

    same(posterior.hyperparameters, {"m": centre, "kappa": 17, "a": 10.5, "b": scale})
    same(posterior.mean, {"mu": centre, "tau": 10.5 / scale})
    assert posterior.log_evidence == pytest.approx(marginal.logpdf(REAL))
    assert posterior.predictive([5]) == pytest.approx(stats.t(21, centre, np.sqrt(scale * 18 / 17 / 10.5)).pdf([5]))
    spread = np.sqrt(scale / 17 / 10.5)
    assert posterior.interval()["mu"] == pytest.approx(stats.t(21, centre, spread).interval(0.95), rel=1e-5)


def test_dirichlet_categorical_takes_one_number_for_every_entry():
    fit = conjugate("categorical").compile().fit(list("abaab"), alpha=2, categories=list("abc"))

    same(fit.params, {"p": np.array([4, 3, 1]) / 8})
    same(fit.posterior.mean, {"p": np.array([5, 4, 2]) / 11})
    assert fit.posterior.predictive(["c"]) == pytest.approx([2 / 11])
    assert fit.log_evidence == pytest.approx(stats.dirichlet_multinomial([2] * 3, 5).logpmf([3, 2, 0]) - np.log(10))


@pytest.mark.parametrize("name", ["multivariate_normal", "multivariate_normal_precision"])
def test_normal_wishart(name):
    inverted = name.endswith("precision")
    posterior_scale = 2 * np.eye(3) + 30 * np.cov(ROWS.T, bias=True) + 60 / 32 * np.outer(*[ROWS.mean(0) - 1] * 2)
    centre, estimator = (2 + ROWS.sum(0)) / 32, conjugate(name).compile()
    values = {"m": 1, "kappa": 2, "nu": 5} | ({"W": 0.5} if inverted else {"Psi": 2})
    fit = estimator.fit(ROWS, **values)

    (_, peak), (_, mean) = fit.params.values(), fit.posterior.mean.values()
    distribution = (
        stats.wishart(35, np.linalg.inv(posterior_scale)) if inverted else stats.invwishart(35, posterior_scale)
    )
    assert mean == pytest.approx(distribution.mean())
    assert peak == pytest.approx(32 * np.linalg.inv(posterior_scale) if inverted else posterior_scale / 40)
    student = stats.multivariate_t(centre, posterior_scale * 33 / (32 * 33), df=33)
    assert fit.posterior.log_predictive(ROWS[:2]) == pytest.approx(student.logpdf(ROWS[:2]))
    first = stats.multivariate_t([1] * 3, 2 * np.eye(3) * 3 / (2 * 3), df=3).logpdf(ROWS[0])
    assert estimator.posterior(ROWS[:1], **values).log_evidence == pytest.approx(first)


def test_ridge_regression():
    derivation = ridge()
    fit = derivation.compile().fit(TARGETS, x=ROWS, sigma=2, tau=0.5)

    assert (derivation.status, derivation.conjugate) == ("closed", False)
    same(fit.params, {"w": np.linalg.solve(ROWS.T @ ROWS + 16 * np.eye(3), ROWS.T @ TARGETS)})
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=4 * np.eye(30) + ROWS @ ROWS.T / 4).logpdf(TARGETS)
    )
    assert fit.predict(x=ROWS[:2]) == pytest.approx(ROWS[:2] @ fit.params["w"])
    assert "ridge" in [step.rule for step in derivation.steps]


def test_ridge_keeps_its_digits_on_a_regressor_with_an_offset():
    rows, targets = [[1, 1_700_000_000 + 10 * k] for k in range(5)], [1, 3, 4, 7, 10]
    design = sp.Matrix(rows)
    exact = (design.T * design + sp.eye(2) / 10**20).inv() * design.T * sp.Matrix(targets)
    fit = ridge().compile().fit(targets, x=rows, sigma=1, tau=1e10)

    assert fit.params["w"] == pytest.approx(np.array(exact, float).ravel(), rel=1e-7)
    with pytest.raises(sg.SymgenError, match="Centre the columns"):
        _ = fit.log_evidence


def test_independent_copies_are_learnt_entry_by_entry():
    bits = conjugate("bits").compile().fit([[1, 0], [1, 0], [0, 0]], a=[2, 3], b=2)
    labels = conjugate("labels").compile().fit([[0, 1], [0, 1], [2, 1]], alpha=2)
    values = {"m": 0, "kappa": 1, "a": 2, "b": 1}
    both = conjugate("normals").compile().fit(1e9 + ROWS[:, :2], **values | {"m": 1e9})
    each = [conjugate("normal_variance").compile().fit((1e9 + column) - 1e9, **values) for column in ROWS.T[:2]]

    same(bits.params, {"p": [3 / 5, 2 / 6]})
    same(labels.params, {"p": np.array([[3, 1, 2], [1, 4, 1]]) / 6})
    assert both.params["sigma2"] == pytest.approx([fit.params["sigma2"] for fit in each], rel=1e-7)
    assert both.log_evidence == pytest.approx(sum(fit.log_evidence for fit in each), rel=1e-7)


def test_a_prior_resolves_a_state_that_is_never_left():
    estimator = conjugate("markov_chain").compile()

    same(estimator.fit([0, 0, 1], prev=[0, 0, 0], alpha=2).params, {"A": [[0.6, 0.4], [0.5, 0.5]]})
    with pytest.raises(sg.SymgenError, match="for category 1"):
        estimator.fit([0, 0, 1], prev=[0, 0, 0], alpha=1)


def test_a_posterior_with_no_peak_still_has_its_mean():
    estimator = conjugate("bernoulli").compile()

    with pytest.raises(sg.SymgenError, match=r"a_n - 1 >= 0.*posterior\(data\).mean"):
        estimator.fit([0, 0, 0], a=0.5, b=0.5)
    same(estimator.posterior([0, 0, 0], a=0.5, b=0.5).mean, {"p": 1 / 8})
    same(estimator.fit([1, 1, 1], weights=[0.1, 0.2, 0.4], a=1, b=1).params, {"p": 1})


@pytest.mark.parametrize(
    "name, values", [("normal_variance", {"m": 0, "kappa": 1, "a": 2, "b": 1}), ("lindley", {"nu": 2, "t": 1})]
)
def test_batches_weights_and_statistics_agree(name, values):
    estimator = conjugate(name).compile()
    whole, first = estimator.fit(POSITIVE, **values), estimator.fit(POSITIVE[:6], **values)
    second = estimator.fit(POSITIVE[6:], **first.posterior.hyperparameters)
    chunks = estimator.statistics(POSITIVE[:6], **values) + estimator.statistics(POSITIVE[6:], **values)

    for fit in (second, estimator.fit(chunks), estimator.fit([*POSITIVE] * 2, weights=[0.5] * 30, **values)):
        same(fit.params, whole.params)
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence)


def test_a_users_conjugate_prior_is_updated_in_its_own_hyperparameters():
    by_scale = prior(
        rate ** (a - 1) * sp.exp(-rate / s) / (sp.gamma(a) * s**a),
        {rate: sg.Positive},
        {a: sg.Positive, s: sg.Positive},
    )
    derivation = sg.posterior(catalog.poisson, by_scale)

    assert derivation.prior is by_scale and derivation.conjugate
    assert sp.simplify(derivation.update["s"] - s / (1 + derivation.symbols.n * s)) == 0
    same(derivation.compile().posterior([1, 3], a=2, s=0.5).hyperparameters, {"a": 6, "s": 0.25})


def test_an_improper_prior_has_a_posterior_and_no_evidence():
    estimator = sg.posterior(catalog.normal, prior(1 / sigma, {sigma: sg.Positive}, normalised=False)).compile()
    fit = estimator.fit(REAL)

    same(fit.params, {"mu": REAL.mean(), "sigma": np.sqrt(15 * REAL.var() / 16)})
    assert fit.posterior.predictive([0]) == pytest.approx(
        stats.t(14, REAL.mean(), REAL.std(ddof=1) * np.sqrt(16 / 15)).pdf([0])
    )
    with pytest.raises(sg.SymgenError, match="flat in mu"):
        _ = fit.log_evidence
    with pytest.raises(sg.SymgenError, match="not a distribution"):
        estimator.fit([3.0, 3.0])
    with pytest.raises(sg.SymgenError, match="tails are too heavy"):
        _ = estimator.posterior([1.0, 2.0]).mean


def test_a_prior_on_one_parameter_that_is_not_conjugate():
    derivation = sg.posterior(catalog.normal, {mu: catalog.cauchy.fix(mu=0)})
    fit = derivation.compile().fit(REAL, gamma=0.5)

    def height(point):
        return stats.norm(point[0], abs(point[1])).logpdf(REAL).sum() + stats.cauchy(0, 0.5).logpdf(point[0])

    assert derivation.status == "implicit" and derivation.log_evidence is None
    assert height(list(fit.params.values())) >= best_value(height, [1, 2]) - 1e-9


def test_a_prior_is_cut_to_the_parameters_space():
    fit = sg.posterior(catalog.exponential, {rate: catalog.normal}).compile().fit(POSITIVE, mu=0.5, sigma=1)
    points = np.linspace(0, 3, 3001)
    heights = points**15 * np.exp(-points * POSITIVE.sum()) * stats.truncnorm(-0.5, np.inf, 0.5).pdf(points)

    assert fit.log_evidence == pytest.approx(np.log(np.trapezoid(heights, points)))


def test_a_laplace_prior_gives_the_lasso():
    from sklearn.linear_model import Lasso

    sparse = sg.posterior(catalog.linear_regression.fix(sigma=1), {w: catalog.laplace.fix(mu=0)}).compile()
    shrunk = sg.posterior(FAMILIES["normal_mean"], {mu: catalog.laplace}).compile()
    weights = sparse.fit(TARGETS, x=ROWS, b=0.1).params["w"]

    assert weights == pytest.approx(Lasso(1 / 3, fit_intercept=False, tol=1e-14).fit(ROWS, TARGETS).coef_)
    assert weights[2] == 0
    same(shrunk.fit(REAL, mu0=1, b=0.01).params, {"mu": 1})
    same(shrunk.fit(REAL, mu0=9, b=2).params, {"mu": REAL.mean() + 2 / 15})


def test_results_are_in_the_users_symbols_and_lambdify_agrees():
    derivation = conjugate("poisson")
    values = {"a": 2, "b": 3, "lambda": 1.5}
    sample = values | {"x": COUNTS.tolist(), "n": 15, ROW_COUNT: 15}
    results = {
        "update:a": derivation.update[a],
        "estimate:lambda": derivation.estimates[rate],
        "mean:lambda": derivation.mean[rate],
        "gradient:lambda": derivation.gradient[rate],
        "log_posterior": derivation.log_posterior,
        "evidence": derivation.evidence,
    }
    for question, result in results.items():
        assert derivation.lambdify(question)(COUNTS, values=values) == pytest.approx(float(value_of(result, sample)))
    later = stats.gamma(2 + COUNTS.sum(), scale=1 / 18)
    assert derivation.lambdify("posterior")(COUNTS, values=values) == pytest.approx(later.pdf(1.5))
    assert derivation.lambdify("estimate:1/lambda")(COUNTS, a=2, b=3) == pytest.approx(18 / (1 + COUNTS.sum()))
    assert derivation.lambdify("predictive")(COUNTS, a=2, b=3, x_new=0) == pytest.approx(
        (18 / 19) ** (2 + COUNTS.sum())
    )
    with pytest.raises(sg.SymgenError, match="There is no result 'mode'"):
        derivation.lambdify("mode")


@pytest.mark.parametrize(
    "name, question, answer, status",
    [
        ("bernoulli", "update:b", "b + n - sum(x_i)", "correct"),
        ("bernoulli", "estimate:p", "(a + sum(x_i) - 1)/(a + b + n - 2)", "correct"),
        ("bernoulli", "estimate:p", "a_n/(a_n + b_n)", "wrong"),
        ("bernoulli", "posterior", "p^(a_n - 1) (1 - p)^(b_n - 1)", "correct"),
        ("bernoulli", "predictive", "a_n^x_new b_n^(1 - x_new)/(a_n + b_n)", "correct"),
        ("poisson", "estimate:1/lambda", "b_n/(a_n - 1)", "correct"),
        ("categorical", "update:alpha", "alpha_j + n_j", "correct"),
        ("normal_mean", "mean:mu", "(4 m + n v xbar)/(4 + n v)", "correct"),
    ],
)
def test_students_answers(name, question, answer, status):
    assert conjugate(name).check(question, answer).status == status


def test_a_sheet_with_data_has_the_posterior_in_numbers():
    text = conjugate("bernoulli").text(data=BITS, a=2, b=3)

    for words in ("The prior", "beta integral", "The evidence", "The predictive distribution", "credible", "0.545455"):
        assert words in text
    assert "AIC" not in text
    without_peak = conjugate("bernoulli").text(data=[0, 0], a=0.5, b=0.5)
    assert "no MAP estimate" in without_peak and f"{stats.beta(0.5, 2.5).ppf(0.975):.6g}]" in without_peak


def test_credible_intervals_of_arrays():
    low, high = conjugate("categorical").compile().posterior(list("abca"), alpha=1).interval(0.9)["p"]
    assert np.allclose([low, high], stats.beta([3, 2, 2], [4, 5, 5]).interval(0.9))
    found = conjugate("linear_regression").compile().posterior(TARGETS, x=ROWS, m=0, Lambda=1, a=2, b=1).interval()
    spread = np.linalg.inv(ROWS.T @ ROWS + np.eye(3))
    centre = spread @ ROWS.T @ TARGETS
    shape, scale = 2 + len(ROWS) / 2, 1 + TARGETS @ (TARGETS - ROWS @ centre) / 2
    assert np.allclose(
        found["w"], stats.t(2 * shape, centre, np.sqrt(scale / shape * spread.diagonal())).interval(0.95)
    )
    assert np.allclose(found["sigma"], np.sqrt(stats.invgamma(shape, scale=scale).interval(0.95)))


@pytest.mark.parametrize(
    "family, choice, words",
    [
        (catalog.weibull, None, "no conjugate prior.*fix k"),
        (sg.Family(1, data={x: sp.Interval(mu, mu + 1)}, params={mu: sg.Real}), None, "flat wherever"),
        (catalog.bernoulli, "flat", "is not a prior"),
        (catalog.normal, prior(1, {p: sg.UnitInterval}), "density of p.*mu and sigma"),
        (catalog.bernoulli, prior(p, {p: sg.UnitInterval}), "prior is refused.*integrates to 0.5"),
        (catalog.bernoulli, prior(x * p ** (x - 1), {p: sg.UnitInterval}, {x: sg.Positive}), "holds x"),
        (catalog.bernoulli, prior(1, {p: sp.Interval(2, 3)}), "no room"),
        (catalog.bernoulli, {p: catalog.poisson}, "same kind"),
    ],
)
def test_refusals(family, choice, words):
    with pytest.raises(sg.SymgenError, match=words):
        sg.posterior(family, choice)


@pytest.mark.parametrize("order", [1, -1])
def test_two_ends_that_depend_on_each_other_get_their_marginal_intervals(order):
    """The posterior is (b - a)^-6 for a < 1 and b > 5, so b - 1 is Pareto with shape 4 and scale 4."""
    spaces = [{a: sg.Real, b: sp.Interval.open(a, sp.oo)}, {b: sg.Real, a: sp.Interval.open(-sp.oo, b)}][order < 0]
    bayes = sg.posterior(sg.Family(1 / (b - a), data={x: sp.Interval(a, b)}, params=spaces))
    ends = dict(zip(bayes.hyperparameters[1:], (2, 3)[::order], strict=True))
    interval = bayes.compile().fit([1, 2, 5], nu=3, **ends).posterior.interval(0.9)
    widths = 4 * np.array([0.95, 0.05]) ** -0.25
    assert interval["b"] == pytest.approx(1 + widths, rel=1e-4)
    assert interval["a"] == pytest.approx(5 - widths[::-1], rel=1e-4)


def test_a_lognormal_prior_on_a_mean_count_with_many_rows():
    learning = sg.posterior(sg.catalog.poisson, {"lambda": sg.catalog.lognormal})
    mode = learning.compile().fit([30] * 1000, mu=0, sigma=0.5).params["lambda"]
    assert 1000 * mode + 4 * np.log(mode) == pytest.approx(30 * 1000 - 1, rel=1e-12)
    assert not learning.exceptions
