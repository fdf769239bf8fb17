"""Censored and truncated families, against SciPy's distributions and optimiser."""

import functools

import numpy as np
import pytest
from scipy import optimize

import symgen as sg
from tests.scalar_peers import KNOWN, PEERS

INF = np.inf


@functools.cache
def estimator(name, censored=False, truncated=False):
    family = getattr(sg.catalog, name)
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
    fit = estimator(name, scheme != "truncated", "truncated" in scheme).fit(data, **options, **KNOWN.get(name, {}))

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
