"""Derived results as NumPy functions, against explicit formulas."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg

DATA = np.array([1.0, 2.5, 4.0, 4.5, 9.0])
MU, SIGMA, N = 3.0, 2.0, len(DATA)
FIRST, SECOND = np.sum(DATA - MU), np.sum((DATA - MU) ** 2)
GRADIENT = [FIRST / SIGMA**2, -N / SIGMA + SECOND / SIGMA**3]
CROSS = -2 * FIRST / SIGMA**3


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("likelihood", stats.norm.pdf(DATA, MU, SIGMA).prod()),
        ("log_likelihood", stats.norm.logpdf(DATA, MU, SIGMA).sum()),
        ("gradient", GRADIENT),
        ("gradient:mu", GRADIENT[0]),
        ("gradient:sigma", GRADIENT[1]),
        ("hessian", [[-N / SIGMA**2, CROSS], [CROSS, N / SIGMA**2 - 3 * SECOND / SIGMA**4]]),
    ],
)
def test_results_at_given_parameters(derived, question, expected):
    found = derived("normal").lambdify(question)(DATA, mu=MU, sigma=SIGMA)
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "question", "expected"),
    [
        ("normal", "estimate:mu", DATA.mean()),
        ("normal", "estimate:sigma", DATA.std()),
        ("normal", "estimate:sigma^2", DATA.var()),
        ("normal", "estimate:sigma/mu", DATA.std() / DATA.mean()),
        ("exponential", "estimate:1/lambda", DATA.mean()),
        ("laplace", "estimate:mu", 4),
        ("laplace", "estimate:b", 2),
        ("uniform", "estimate:b - a", 8),
        ("gamma", "estimate:alpha", stats.gamma.fit(DATA, floc=0)[0]),
        ("gamma", "estimate:alpha/beta", DATA.mean()),
    ],
)
def test_estimates_need_only_the_data(derived, name, question, expected):
    assert derived(name).lambdify(question)(DATA) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "laplace", "pareto", "cauchy"])
def test_every_listed_question_has_finite_values(derived, compiled, name):
    params = compiled(name).fit(DATA).params
    for question in derived(name).questions:
        assert np.isfinite(derived(name).lambdify(question)(DATA, **params)).all(), question


def test_the_equation_left_to_the_solver_vanishes_only_at_the_estimate(derived, compiled):
    equation, alpha = derived("gamma").lambdify("equation:alpha"), compiled("gamma").fit(DATA).params["alpha"]
    assert equation(DATA, alpha=alpha) == pytest.approx(0, abs=1e-10)
    assert equation(DATA, alpha=alpha / 2) * equation(DATA, alpha=alpha * 2) < 0


def test_an_offset_does_not_cancel(derived):
    normal = derived("normal")
    assert normal.lambdify("estimate:sigma")(DATA + 1e9) == pytest.approx(DATA.std(), rel=1e-9)
    assert normal.lambdify("gradient:sigma")(DATA + 1e9, mu=MU + 1e9, sigma=SIGMA) == pytest.approx(GRADIENT[1])


def test_small_integers_neither_wrap_nor_overflow(derived):
    found = derived("poisson").lambdify("log_likelihood")(np.array([200, 250], np.uint8), **{"lambda": 200})
    assert found == pytest.approx(450 * np.log(200) - 400 - special.gammaln([201, 251]).sum(), rel=1e-12)


def test_given_and_known_values_go_by_name():
    x, t, rate, area = sp.symbols("x t rate area")
    mean = rate * t * area
    family = sg.Family(
        mean**x * sp.exp(-mean) / sp.factorial(x),
        data={x: sg.Counts}, given={t: sg.Positive}, known={area: sg.Positive}, params={rate: sg.Positive},
    )  # fmt: skip
    mle = sg.mle(family)
    assert mle.lambdify("estimate:rate")([2, 7], t=[1, 2], area=2) == pytest.approx(1.5)
    assert mle.lambdify("gradient:rate")([2, 7], t=[1, 2], area=2, rate=1) == pytest.approx(3)


def test_the_log_likelihood_is_minus_infinity_beyond_an_edge(derived):
    log_likelihood = derived("uniform_scale").lambdify("log_likelihood")
    assert log_likelihood(DATA, theta=10) == pytest.approx(-N * np.log(10))
    assert log_likelihood(DATA, theta=5) == -np.inf


@pytest.mark.parametrize("question", ["gradient:tau", "estimate:tau", "tau"])
def test_an_unknown_question_is_refused(derived, question):
    with pytest.raises(ValueError, match="tau"):
        derived("normal").lambdify(question)


def test_a_missing_parameter_is_named(derived):
    with pytest.raises(ValueError, match="sigma"):
        derived("normal").lambdify("log_likelihood")(DATA, mu=0)
