"""Censored and truncated families, against SciPy's distributions and optimiser."""

import functools

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import symgen as sg
from symgen.runtime.distributions.masses import log_mass, mass_ratio
from symgen.runtime.numerics.functions import log_gamma_between
from tests.scalar_peers import KNOWN, PEERS

pytestmark = pytest.mark.slow

INF = np.inf


@functools.cache
def estimator(name, censored=False, truncated=False):
    family = getattr(sg.catalog, name)
    # A support that moves with a constant may be refused, and the remedy is to fix that.
    family = family.fix(**KNOWN[name]) if censored and truncated and name in KNOWN else family
    family = sg.truncated(family) if truncated else family
    return sg.mle(sg.censored(family) if censored else family).compile()


def log_likelihood(member, lower, upper, low=-INF, high=INF):
    step = hasattr(member, "pmf") and not isinstance(member, type(PEERS["lindley"][0](1)))

    def between(above, upto):
        return np.where(
            member.cdf(above) < 0.5, member.cdf(upto) - member.cdf(above), member.sf(above) - member.sf(upto)
        )

    low, high = np.broadcast_arrays(low - step, high, lower)[:2]
    exact = (member.pmf if step else member.pdf)(np.where(lower == upper, lower, 0.5))
    terms = np.where(lower == upper, exact, between(np.maximum(lower, low), np.minimum(upper, high)))
    return np.log(terms / between(low, high)).sum()


def sample_of(name, scheme):
    """The arguments of `fit`, and the same rows as limits."""
    peer, truth = PEERS[name]
    random = np.random.default_rng(1)
    x, a, b, c = (peer(*truth).rvs(size=300, random_state=random).astype(float) for _ in range(4))
    limits = {}
    if "truncated" in scheme:
        low, high = np.minimum(b, c), np.maximum(b, c)
        low, high = np.where(random.random(300) < 0.5, low, -INF), np.where(random.random(300) < 0.4, high, INF)
        high = high + INF if "right" in scheme else high
        seen = (x >= low) & (x <= high)
        x, a, limits = x[seen], a[seen], {"low": low[seen], "high": high[seen]}
    if "right" in scheme:
        is_exact = (x <= a) | (a < limits.get("low", -INF))
        lower, upper = np.where(is_exact, x, a), np.where(is_exact, x, INF)
        return (lower, {"event": is_exact} | limits), (lower, upper, *limits.values())
    if "interval" in scheme:
        visits = np.sort([np.full(len(x), -INF), a, a[::-1], np.full(len(x), INF)], axis=0)
        after, rows, is_exact = (visits < x).sum(axis=0), np.arange(len(x)), random.random(len(x)) < 0.4
        lower, upper = (np.where(is_exact, x, visits[after + k, rows]) for k in (-1, 0))
        return ({"lower": lower, "upper": upper}, limits), (lower, upper, *limits.values())
    return (x, limits), (x, x, *limits.values())


def assert_reaches_the_optimum(name, scheme):
    (data, options), rows = sample_of(name, scheme)
    peer, truth = PEERS[name]
    known = {} if "truncated " in scheme else KNOWN.get(name, {})
    fit = estimator(name, scheme != "truncated", "truncated" in scheme).fit(data, **options, **known)

    def loss(point):
        with np.errstate(all="ignore"):
            found = log_likelihood(peer(*point), *rows)
        return -found if np.isfinite(found) else 1e30

    found = list(fit.params.values())
    nudged = min(
        loss(np.array(found) * (1 + 1e-13 * np.array(signs[: len(found)]))) for signs in ([0] * 3, [1] * 3, [-1, 1, 1])
    )
    assert fit.log_likelihood == pytest.approx(-nudged, rel=1e-8)
    for start in (truth, found):
        best = optimize.minimize(loss, start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9})
        assert fit.log_likelihood >= -best.fun - 1e-7


@pytest.mark.sweep(one_in=1000)
@pytest.mark.parametrize("scheme", ["right", "interval", "truncated", "truncated right", "truncated interval"])
@pytest.mark.parametrize("name", PEERS)
def test_each_scalar_family_reaches_an_independent_optimum(name, scheme):
    try:
        assert_reaches_the_optimum(name, scheme)
    except sg.SymgenError as error:
        assert name.startswith("uniform") and "cannot truncate this family" in str(error)


@pytest.mark.parametrize(
    ("name", "scheme"), [("weibull", "truncated right"), ("geometric", "right"), ("log_logistic", "truncated")]
)
def test_a_few_reach_an_independent_optimum(name, scheme):
    assert_reaches_the_optimum(name, scheme)


def test_the_censored_exponential_has_the_textbook_estimate():
    fit = estimator("exponential", True).fit([1, 2, 3, 6], event=[1, 0, 1, 1])
    assert fit.params["lambda"] == pytest.approx(3 / 12)
    assert fit.distribution().mean() == pytest.approx(4)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "Say which rows are censored"), ({"event": [1, 2]}, "event is 2"), ({"event": [0, 0]}, "No estimate")],
)
def test_censored_rows_are_refused_with_the_cause(options, words):
    with pytest.raises(ValueError, match=words):
        estimator("exponential", True).fit([1, 2], **options)


def test_em_takes_the_textbooks_step():
    em, times, seen = sg.em(sg.censored(sg.catalog.exponential)), [1, 2, 3, 6], [1, 0, 1, 1]
    assert em.lambdify("update:lambda")(times, event=seen, lambda_=0.5) == pytest.approx(4 / (12 + 1 / 0.5))
    assert all(step.evidence == "checked numerically" for step in em.steps if step.boxed)


def test_a_wrong_constant_is_refused_though_the_family_is_censored():
    own = sg.catalog.exponential
    with pytest.raises(ValueError, match="integrates to|mass"):
        sg.mle(sg.censored(sg.Family(2 * own.density, data=own.data, params=own.params)))


def best_value(log_likelihood, start):
    options = {"xatol": 1e-9, "fatol": 1e-11, "maxfev": 4000}
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda point: np.nan_to_num(-log_likelihood(*point), nan=1e30), start, method="Nelder-Mead", options=options
        )
    return -found.fun


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "peer", "truth"),
    [
        ("maxwell", lambda a: stats.maxwell(scale=a), [2]),
        ("uniform", lambda a, b: stats.uniform(a, b - a), [1, 6]),
        ("pareto", lambda m, a: stats.pareto(a, scale=m), [2, 2.5]),
        ("shifted_exponential", lambda m, rate: stats.expon(m, 1 / rate), [2, 0.7]),
        ("student_t", lambda m, s, n: stats.t(n, m, s), [2, 1.5, 3]),
    ],
)
def test_exact_rows_among_intervals(name, peer, truth):
    random, member = np.random.default_rng(7), peer(*truth)
    x, cuts = member.ppf(random.uniform(0.002, 0.998, 120)), np.r_[-INF, member.ppf([0.15, 0.35, 0.55, 0.75, 0.9]), INF]
    is_exact, after = random.random(120) < 0.25, np.searchsorted(cuts, x)
    lower, upper = (np.where(is_exact, x, cuts[after + k]) for k in (-1, 0))
    fit = estimator(name, True).fit({"lower": lower, "upper": upper})

    def own(*point):
        return log_likelihood(peer(*point), lower, upper)

    assert fit.log_likelihood == pytest.approx(own(*fit.params.values()))
    assert fit.log_likelihood > best_value(own, truth) - 1e-7


@pytest.mark.thorough
def test_a_truncated_gamma_integral_passes_its_checks():
    x = stats.nakagami.ppf(np.linspace(0.1, 0.95, 40), 2, scale=2)
    best = best_value(lambda m, o: log_likelihood(stats.nakagami(m, scale=o**0.5), x, x, 1, 3.3), [2, 4])
    assert estimator("nakagami", truncated=True).fit(x, low=1, high=3.3).log_likelihood == pytest.approx(best)


def test_a_gamma_integral_keeps_its_digits_far_above_the_mean():
    assert log_gamma_between(2, 100, 101) == pytest.approx(np.log(101 - 102 / np.e) - 100, rel=1e-14)


@pytest.mark.thorough
def test_a_support_that_ends_for_some_parameters_only():
    x, a, b = sp.symbols("x a b")
    density = sp.Piecewise(((1 + a * x / b) ** (-1 / a - 1) / b, 1 + a * x / b > 0), (0, True))
    family = sg.Family(density, data={x: sg.Positive}, params={a: sg.Real, b: sg.Positive})
    times = np.minimum(stats.genpareto.rvs(-0.25, scale=3, size=150, random_state=1), 5)
    upper = np.where(times < 5, times, INF)
    best = best_value(lambda a, b: log_likelihood(stats.genpareto(a, scale=b), times, upper), [-0.25, 3])
    assert sg.mle(sg.censored(family)).compile().fit(times, event=times < 5).log_likelihood == pytest.approx(best)


@np.errstate(all="ignore")
def test_rows_that_share_a_density_keep_their_own_digits():
    def normal(t, mu):
        return -((t - mu) ** 2) / 2 - np.log(2 * np.pi) / 2

    low, mu = np.linspace(-8, 45, 70), np.arange(70) % 2
    arguments = (normal, -INF, INF, 0, low, INF, mu)
    assert log_mass(*arguments) == pytest.approx(special.log_ndtr(mu - low), abs=1e-11)
    hazard = np.exp(normal(low, mu) - special.log_ndtr(mu - low))
    assert mass_ratio(lambda t, mu: t - mu, *arguments) == pytest.approx(hazard, abs=1e-9)
    counts = np.array([0.0, 3, 3, 90, 500])
    found = log_mass(lambda t, rate: stats.poisson.logpmf(t, rate), 0, INF, 1, counts, counts + [0, 4, 200, 1, 0], 40)
    each = [np.arange(first, first + more + 1) for first, more in zip(counts, [0, 4, 200, 1, 0], strict=True)]
    assert found == pytest.approx([special.logsumexp(stats.poisson.logpmf(own, 40)) for own in each], abs=1e-10)


@np.errstate(all="ignore")
def test_a_peak_too_narrow_for_floats_gives_no_mass_that_is_too_small():
    found = log_mass(lambda t, width: -np.log(np.hypot(t - 2.3, width)), -INF, INF, 0, 1, 4, 1e-100)
    assert np.isnan(found) or found == pytest.approx(np.log(np.arcsinh(1.3e100) + np.arcsinh(1.7e100)))


def test_counts_from_one_have_the_textbooks_condition():
    mle = sg.mle(sg.truncated(sg.catalog.poisson, low=1))
    assert mle.check("estimate:lambda", "xbar + LambertW(-xbar*exp(-xbar))")
    with pytest.raises(ValueError, match=r"mean\(x\) > 1"):
        mle.compile().fit([1, 1])


def test_one_less_a_few_terms_keeps_its_digits_and_is_explained(tmp_path):
    mle = sg.mle(sg.truncated(sg.catalog.poisson, low=3))
    assert mle.compile().fit([3] * 2000 + [4]).params["lambda"] == pytest.approx(4 / 2001, rel=1e-3)
    sheet = mle.save(tmp_path / "sheet.md").read_text()
    assert r"1 - \sum_{t=0}^2" in sheet and "is a value drawn from" in sheet and r"\lambda \gt 0" in sheet


def test_a_censored_sheet_explains_its_notation(tmp_path):
    sheet = sg.mle(sg.censored(sg.catalog.exponential.link(lambda_="log"))).save(tmp_path / "sheet.md").read_text()
    survival = r"S(x) = \int_x^\infty p(t)\thinspace \mathrm{d}t = e^{-\lambda x}"
    for words in (survival, r"e^\eta", "which is an event", r"r = \sum_{i=1}^n \delta_i"):
        assert words in sheet


def test_classes_of_censored_rows(tmp_path):
    family, times, seen = sg.censored(sg.catalog.exponential), [1, 2, 3, 6, 9, 9], [1, 0, 1, 1, 0, 0]
    classifier = sg.classifier(family)
    fit = classifier.compile().fit(times, list("aaabbb"), event=seen)
    assert fit.params["lambda"] == pytest.approx(rates := np.array([2 / 6, 1 / 24]))
    assert fit.predict_proba([2], event=[0])[0] == pytest.approx(special.softmax(-2 * rates))
    assert fit.sample(3, seed=0)[0].shape == (3,)
    assert "errs on" in classifier.save(tmp_path / "a.md", data=times, labels=list("aaabbb"), event=seen).read_text()
    with pytest.raises(ValueError, match="how rows come to be censored"):
        fit.bayes_error()


def test_a_mixture_of_censored_rows():
    times = np.minimum(np.random.default_rng(1).exponential(np.repeat([1, 12], 100)), 20)
    fit = sg.mixture(sg.censored(sg.catalog.exponential)).compile().fit(times, 2, event=(seen := times < 20))

    def own(p, a, b):
        return np.log(p * a**seen * np.exp(-a * times) + (1 - p) * b**seen * np.exp(-b * times)).sum()

    assert fit.log_likelihood == pytest.approx(best_value(own, [0.5, 1, 0.1]))


def test_a_likelihood_ratio_takes_the_rows_as_fit_does():
    tests = sg.likelihood_ratio(sg.truncated(sg.censored(sg.catalog.exponential)), null={"lambda": 1}).compile()
    frame = {"t": [1, 2, 3, 6], "seen": [1, 0, 1, 1], "entry": [0, 1, 1, 0]}
    for report in (
        tests.fit(frame["t"], event=frame["seen"], low=frame["entry"]),
        tests.fit(frame, formula="t ~ 1", event="seen", low="entry"),
    ):
        assert report.tests["statistic"].statistic == pytest.approx(2 * (3 * np.log(3 / 10) - 3 + 10))


@pytest.mark.parametrize("shape", [0.9, 1.05, 2.3])
def test_a_heavy_tail_has_the_moments_that_are_finite(shape):
    fit = estimator("pareto").fit(stats.pareto.ppf((np.arange(200) + 0.5) / 200, shape))
    peer = stats.pareto(fit.params["alpha"], scale=fit.params["x_m"])
    for name in ("mean", "var"):
        if np.isfinite(right := getattr(peer, name)()):
            assert getattr(fit.distribution(), name)() == pytest.approx(right, rel=1e-9)
        else:
            with pytest.raises(ValueError, match="heavy tails"):
                getattr(fit.distribution(), name)()


@pytest.mark.parametrize(
    ("events", "words"),
    [([0] * 6, "all the rows are censored"), ([1, 0, 1, 0, 0, 0], r"rising as w_mu\[1\] grows without bound, so")],
)
def test_a_regression_without_events_is_refused_with_the_cause(events, words):
    estimator = sg.mle(sg.censored(sg.catalog.lognormal.link(mu="identity"))).compile()
    design = np.column_stack([np.ones(6), np.repeat([0, 1], 3)])
    with pytest.raises(sg.SymgenError, match=words):
        estimator.fit([3, 5, 4, 8, 12, 20], x_mu=design, event=events)
