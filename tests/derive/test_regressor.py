"""Conditional means of one number, against textbook results and SciPy's quadrature."""

import pickle
import runpy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats

import symgen as sg
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.solve.integrate.conditional.checks import Checks
from tests.derive.joints import (
    SCALAR,
    a,
    b,
    fixed,
    lam,
    m,
    mu_x,
    mu_y,
    normal,
    rho,
    sigma,
    sigma_x,
    sigma_y,
    theta,
    x,
    y,
    z,
)

R = sp.Rational
TEXTBOOK = [
    ("bivariate", y, mu_y + rho * sigma_y * (x - mu_x) / sigma_x, sigma_y**2 * (1 - rho**2)),
    ("square", y, (3 * x + 2) / (6 * x + 3), R(1, 12) - sp.log(3) / 144),
    ("wedge", y, x + 1, 1),
    ("wedge", x, y / 2, R(1, 2)),
    ("wedge, by cases", x, y / 2, R(1, 2)),
    ("wedge with a rate", y, x + 1 / lam, lam**-2),
    ("triangle", x, 2 * (1 - y**3) / (3 * (1 - y**2)), (32 * sp.log(2) - 22) / 9),
    ("disc", x, 0, R(1, 4)),
    ("shares", y, b * (1 - x) / (b + 2), 2 * b / ((b + 2) * (a + b + 2) * (a + b + 3))),
    ("gamma and Poisson", y, x, a / b),
    ("gamma and Poisson", x, (a + y) / (b + 1), a / (b * (b + 1))),
    ("gamma and exponential", y, 1 / x, b**2 / ((a - 1) * (a - 2))),
    ("beta and binomial", y, m * x, m * a * b / ((a + b) * (a + b + 1))),
    ("beta and binomial", x, (a + y) / (a + b + m), a * b / ((a + b) * (a + b + 1) * (a + b + m))),
    ("thinning", x, y + lam * (1 - theta), lam * (1 - theta)),
    ("table", x, (6 * y + 14) / (3 * y + 6), R(17, 27)),
    ("kink", y, 2 * x, 2),
    ("Lomax", y, (1 + x) / a, (a + 1) / (a * (a - 1) * (a - 2))),
    ("three", x, (y + 7 * z) / 19, R(9, 19)),
]


@cache
def derived(name, target):
    return sg.regressor(SCALAR[name], target)


@pytest.mark.parametrize(("name", "target", "mean", "risk"), TEXTBOOK, ids=lambda value: str(value)[:20])
@pytest.mark.sweep(one_in=2)
def test_closed_forms_are_the_textbook_ones(name, target, mean, risk):
    found = derived(name, target)
    assert sp.cancel(found.conditional_mean - mean) == 0
    assert sp.cancel(found.risk - risk) == 0
    assert {"conditional_mean", "risk"} <= set(found.questions)
    assert "The risk" in found.latex()


def test_the_line_keeps_its_textbook_shape():
    assert derived("bivariate", y).conditional_mean == TEXTBOOK[0][2]


def test_an_invented_polynomial_on_a_triangle():
    powers = np.random.default_rng(0).integers(0, 3, (3, 3)).tolist()
    kernel = sum((1 + c) * x**j * y**k for c, j, k in powers)
    density = kernel / sp.integrate(kernel, (y, 0, 1 - x), (x, 0, 1))
    found = sg.regressor(fixed(density, x=sg.UnitInterval, y=sp.Interval(0, 1 - x)), x)
    f = sp.lambdify((x, y), density)

    def moment(k, at):
        return integrate.quad(lambda t: t**k * f(t, at), 0, 1 - at)[0]

    risk = integrate.quad(lambda at: moment(2, at) - moment(1, at) ** 2 / moment(0, at), 0, 1)[0]
    assert found.compile().predict(y=0.3) == pytest.approx(moment(1, 0.3) / moment(0, 0.3))
    assert found.compile().risk() == pytest.approx(risk)
    assert found.lambdify("marginal")([0.3]) == pytest.approx(moment(0, 0.3))
    assert found.lambdify("conditional")([[0.2, 0.3], [0.9, 0.3]]) == pytest.approx([f(0.2, 0.3) / moment(0, 0.3), 0])


def test_quadrature_finds_both_of_two_narrow_peaks():
    skewed = fixed(normal(x, R(1, 20), 1) * normal(y, x**2, R(1, 10)), x=sg.Real, y=sg.Real)
    found = sg.regressor(skewed, x)
    assert found.status == "numerical" and found.conditional_mean.has(sp.Integral)
    assert "No closed form" in found.text()
    grid = np.linspace(-30, 30, 600_001)
    for at in (0.5, 400):
        weights = special.softmax(-((grid - 0.05) ** 2) / 2 - 50 * (at - grid**2) ** 2)
        assert found.compile().predict(y=at) == pytest.approx(grid @ weights, rel=1e-8)


def test_risk_by_quadrature():
    assert derived("stick", x).compile().risk() == pytest.approx(1 / 3 - np.log(4 / 3), rel=1e-9)
    assert derived("parabola", x).lambdify("risk")(a=1, b=2, sigma=0.5) == pytest.approx(1, rel=1e-8)


def test_a_binary_target_far_in_the_tails():
    points = np.array([-900, 0.3, 2, 900])
    means = derived("switch", y).compile().predict(x=points, theta=0.3, a=2)
    assert means == pytest.approx(special.expit(special.logit(0.3) + 2 * points - 2))


def test_moments_that_do_not_exist():
    lomax = derived("Lomax", y)
    assert lomax.compile().risk(a=1.5) == np.inf
    assert lomax.compile().variance(x=1, a=0.5) == np.inf
    assert lomax.compile().predict(x=1, a=0.5) == pytest.approx(4)
    assert "Otherwise the risk is infinite" in " ".join(lomax.text().split())
    with pytest.raises(sg.SymgenError, match="no conditional mean"):
        derived("Cauchy", y).compile().predict(x=0)


def test_a_risk_that_diverges_is_infinite():
    joint = sg.Family(x * sp.exp(-x * (1 + y)), data={x: sg.Positive, y: sg.Positive}, params={})
    found = sg.regressor(joint, y)
    assert found.conditional_variance == 1 / x**2 and found.risk is sp.oo and found.compile().risk() == np.inf


def test_the_fitted_line_is_least_squares(tmp_path):
    rows = stats.multivariate_normal([1e3, 2], [[2, -1], [-1, 3]]).rvs(60, random_state=0)
    line, found = stats.linregress(*rows.T), derived("bivariate", y)
    exported = runpy.run_path(found.compile().save(tmp_path / "line.py"))
    for fit in (pickle.loads(pickle.dumps(found.compile().fit(rows))), exported["fit"](rows)):
        assert fit.predict(x=[999, 1002]) == pytest.approx(line.intercept + line.slope * np.array([999, 1002]))
        assert fit.risk == pytest.approx(rows[:, 1].var() * (1 - line.rvalue**2))
        assert fit.params["rho"] == pytest.approx(line.rvalue) and fit.n == 60 and "risk" in repr(fit)
    assert "Risk" in found.markdown(data=rows)


def test_a_joint_with_nothing_to_fit():
    regressor = derived("wedge", y).compile()
    fit = regressor.fit({"x": [1, 2], "y": [3, 2.5]})
    assert (fit.params, fit.n, fit.log_likelihood, fit.risk) == ({}, 2, -5.5, 1)
    assert regressor.fit().predict(x=[1, 2]).tolist() == regressor.predict([1, 2]).tolist() == [2, 3]
    with pytest.raises(sg.SymgenError, match="row 1.*outside its support"):
        regressor.fit([[1, 3], [2, 1]])
    with pytest.raises(sg.SymgenError, match="row 1.*x is -1"):
        fit.predict(x=[1, -1])


def test_labels_as_the_rest():
    K = sp.Symbol("K")
    p, rate = (sp.IndexedBase(name, shape=(K,)) for name in ("p", "r"))
    joint = sg.Family(
        p[x] * rate[x] * sp.exp(-rate[x] * y),
        data={x: sg.Categories(K), y: sg.Positive},
        params={p: sg.Simplex, rate: sg.Positive},
    )
    fit = sg.regressor(joint, y).compile().fit({"x": list("aabbb"), "y": [1, 3, 4, 5, 6]})
    assert fit.predict(x=["b", "a"]) == pytest.approx([5, 2])
    assert fit.risk == pytest.approx(0.4 * 4 + 0.6 * 25)
    with pytest.raises(sg.SymgenError, match="sg.classifier"):
        sg.regressor(joint, x)


def test_covariates_and_known_constants():
    joint = sg.Family(
        normal(x, z, 1) * normal(y, a * x + z, sigma),
        data={x: sg.Real, y: sg.Real},
        given={z: sg.Real},
        params={a: sg.Real},
        known={sigma: sg.Positive},
    )
    fit = sg.regressor(joint, "y").compile().fit({"x": [1, 2], "y": [3, 4]}, z=[1, 0], sigma=3)
    assert (fit.predict(x=[5], z=1), fit.risk) == (pytest.approx(11), 9)


def test_students_answers():
    found = derived("bivariate", y)
    assert found.check("conditional_mean", "mu_y + rho*sigma_y/sigma_x*(x - mu_x)").status == "correct"
    assert found.check("conditional_mean", "mu_y + rho*(x - mu_x)").status == "wrong"
    assert derived("wedge", x).check("risk", "1/2").status == "correct"
    assert derived("wedge", x).check("risk", "1").status == "wrong"


@pytest.mark.parametrize("result", ["mean", "variance", "risk"])
@pytest.mark.parametrize(("name", "target"), [("square", y), ("gamma and Poisson", x)])
def test_the_witness_catches_a_planted_error(name, target, result):
    found = derived(name, target)._found
    wrong = {result: ClosedForm(getattr(found, result).value * R(101, 100))}
    spoilt = replace(found, **wrong) if result == "risk" else replace(found, moments=replace(found.moments, **wrong))
    with pytest.raises(sg.SymgenError, match=f"own check failed.*{result}"):
        Checks(spoilt).run()


@pytest.mark.parametrize(
    ("joint", "target", "words"),
    [
        (SCALAR["square"], "w", "Name one of those"),
        (SCALAR["square"], None, "needs a target"),
        (SCALAR["two horns"], x, "the other way round"),
        (sg.catalog.normal, x, "nothing is left"),
        (sg.catalog.censored_exponential, "t", "normalised=False"),
        (fixed(R(1001, 1000) * (x + y), x=sg.UnitInterval, y=sg.UnitInterval), y, "not a density"),
        ("normal", y, "takes a Family"),
    ],
)
def test_refusals(joint, target, words):
    with pytest.raises(sg.SymgenError, match=words):
        sg.regressor(joint, target)


def test_an_exported_regressor_carries_its_quadrature(tmp_path):
    exported = runpy.run_path(derived("stick", x).compile().save(tmp_path / "stick.py"))
    assert exported["predict"](y=[0.5, 1 - 1e-9]) == pytest.approx([0.5 / np.log(2), 1 - 5e-10], rel=1e-11)


def test_a_fixed_pair_far_from_the_origin():
    density = normal(x, 17_000, 7) * normal(y, x - 100, 7)
    assert sg.regressor(fixed(density, x=sg.Real, y=sg.Real), x).conditional_mean.expand() == y / 2 + 8550
    with pytest.raises(sg.SymgenError, match="not a density"):
        sg.regressor(fixed(density / 2, x=sg.Real, y=sg.Real), x)


def test_a_narrow_spike_on_a_wide_background_is_in_the_mean():
    def cauchy(residual, scale):
        return scale / (sp.pi * (scale**2 + residual**2))

    def logistic(residual, scale):
        return 1 / (4 * scale * sp.cosh(residual / (2 * scale)) ** 2)

    x, y = sp.symbols("x y")
    spike = logistic(y - 37 - x, sp.Rational(1, 10**5))
    joint = sg.Family(cauchy(x, 1) * (7 * logistic(y, 50) + 3 * spike) / 10, data={x: sg.Real, y: sg.Real}, params={})
    assert sg.regressor(joint, y).compile().predict(x=[0, 3]) == pytest.approx([0.3 * 37, 0.3 * 40])
