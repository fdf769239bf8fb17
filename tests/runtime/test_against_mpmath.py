"""Compiled log-densities beside the user's formula in mpmath, from 1e-12 to 1e12. Each is right, or refused.

`pytest tests/runtime/test_against_mpmath.py --thorough -s` prints the counts.
"""

from collections import Counter

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledEstimator
from symgen.codegen.module import density_module
from symgen.model.model import model_of
from tests.precise import is_right, log_of, magnitude, mp, settled, trials, value_of
from tests.scipy_families import CASES

pytestmark = pytest.mark.slow

CATALOGUE = sg.catalog.families()
SCALAR = {name: case.family for name, case in CASES.items()} | {n: f for n, f in CATALOGUE.items() if not f.sizes}
x, a = sp.symbols("x a")
R, P, UNIT, SMALL = sg.Real, sg.Positive, sp.Interval(0, 1), sp.Interval(-9, 9)


@pytest.fixture(scope="module")
def tally():
    yield (counts := Counter())
    print(dict(counts))


@pytest.fixture
def draws(request):
    return 400 if request.config.getoption("thorough") else 20


def evaluator_of(family):
    """Without the derivation of an estimate, which takes most of the time."""
    return CompiledEstimator(kernel_source(density_module(model_of(family), "")))


def compare(cases, tally):
    """Of pairs of a call and its true value. Hardly any may be refused."""
    counts = Counter()
    for values, call, expected in cases:
        try:
            found = call()
        except ValueError as error:
            assert "lost to rounding" in str(error), values
            counts["refused"] += 1
        else:
            assert is_right(found, settled(expected)), values
            counts["right"] += 1
    tally.update(counts)
    assert counts["right"] >= 9 * max(counts["refused"], 1)


def row_of(family, values):
    data = {symbol.name: [values[symbol.name]] for symbol in family.data}
    return data, {name: value for name, value in values.items() if name not in data}


@pytest.mark.sweep
@pytest.mark.parametrize("name", SCALAR)
def test_families_of_numbers(name, draws, tally):
    family = SCALAR[name]
    estimator = evaluator_of(family)

    def case(values):
        data, others = row_of(family, values)
        return values, lambda: estimator.log_density(data, values=others)[0], lambda: log_of(family.density, values)

    compare(map(case, trials(family, 0, draws)), tally)


@pytest.mark.sweep
@pytest.mark.parametrize("name", SCALAR)
def test_gradients(name, draws):
    family = SCALAR[name]
    estimator, names = evaluator_of(family), [symbol.name for symbol in family.params]

    def case(k, values):
        (data, others), own = row_of(family, values), names[k % len(names)]

        def difference():
            step = abs(mp.mpf(values[own]) or 1) / 10 ** min(mp.dps // 3, 36)
            ahead, behind = (log_of(family.density, values | {own: values[own] + shift}) for shift in (step, -step))
            return (ahead - behind) / (2 * step)

        return values, lambda: estimator.gradient(data, values=others)[own], difference

    # Beside a log-density of -1e30, differences in 70 digits would be too rough.
    usable = (
        v for v in trials(family, 1, max(draws // 8, 20)) if settled(lambda v=v: log_of(family.density, v)) > -1e30
    )
    compare((case(*pair) for pair in enumerate(usable)), Counter())


SPECIAL_FUNCTIONS = [
    (sp.log(sp.besselk(a, x)), R, P),
    (sp.log(sp.expint(a, x)), SMALL, P),
    (sp.log(sp.gamma(a - x) ** 2), R, R),
    (sp.log(sp.uppergamma(a, x)), SMALL, P),
    (sp.log(sp.lowergamma(a, x)), sp.Interval(0, 1000), P),
    (sp.lowergamma(a, x), SMALL, P),
    (sp.zeta(a * x), SMALL, UNIT),
    (sp.zeta(a, x), SMALL, sp.Interval(0, 99)),
    (sp.besseli(a, x) * sp.exp(-x), SMALL, P),
    (sp.besselj(a, x) + sp.bessely(a, x), SMALL, P),
    (sp.expint(a, x), SMALL, P),
    (sp.LambertW(a * x - sp.exp(-1)), P, P),
    (sp.LambertW(-a * x / sp.E, -1), UNIT, UNIT),
    (sp.log(sp.erfi(a * x)), P, P),
    (sp.Ei(a - x), SMALL, P),
    (sp.log(sp.binomial(a, x) ** 2), R, R),
    (sp.polygamma(0, a - x), R, R),
    (sp.polygamma(1, a - x), SMALL, sp.Interval(0, 20000)),
    (sp.erfinv(a * x) + sp.erfcinv(a * x), UNIT, UNIT),
    (sp.tan(a * x) + sp.log(1 - sp.cos(a * x)), R, R),
    (sp.log(sp.sinh(a * x)) + sp.log(1 - sp.tanh(90 * x / (1 + x))), P, P),
    (a * sp.acosh(1 + a * x) + sp.atanh(x / (1 + x)) + sp.log(sp.pi / 2 - sp.atan(a * x)), P, P),
    (sp.log(sp.exp(-a * x) + 2 * sp.exp(-(x**2)) + x**-a), P, P),
    (sp.log(sp.beta(a, x) * sp.rf(a, x)), P, P),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("formula", "space", "support"), SPECIAL_FUNCTIONS, ids=lambda part: str(part)[:20])
def test_special_functions_over_sympys_domain(formula, space, support, draws):
    family = sg.Family(log_density=formula, data={x: support}, params={a: space}, normalised=False)
    estimator = evaluator_of(family)

    def case(v):
        return v, lambda: estimator.log_density([v["x"]], a=v["a"])[0], lambda: mp.re(value_of(formula, v))

    compare(map(case, trials(family, 0, max(draws // 8, 15))), Counter())


def normal(residual, covariance):
    residual, covariance = mp.matrix(residual), mp.matrix(covariance)
    return -(mp.log(mp.det(2 * mp.pi * covariance)) + (residual.T * mp.lu_solve(covariance, residual))[0]) / 2


def array_cases(random):
    """For each family, a row, the other values, and the log-density in terms of them all."""
    size, other = magnitude(random), magnitude(random)
    shares, units = random.dirichlet([1, 1, 1]), np.array([magnitude(random) ** 0.5 for _ in range(3)])
    turn, noise, count = np.linalg.qr(random.normal(size=(3, 3)))[0], random.normal(size=3), round(1 + size)
    root = units[:, None] * turn * 10 ** random.uniform(-6, 0, 3)
    matrix, centre = (root @ root.T + (root @ root.T).T) / 2, other * noise[::-1]
    counts, covariates = random.multinomial(count, shares), np.array([1, other, -other])
    w = np.array([np.log(size), shares[0], shares[0]])
    linked = {"x": [covariates], "w": w}

    def eta(v):
        return mp.fdot(v["w"], v["x"][0])

    def wishart(scatter, nu, scale):
        volume = 3 * mp.log(mp.pi) / 2 + 3 * nu * mp.log(2) / 2 + sum(mp.loggamma((nu - j) / 2) for j in range(3))
        trace = sum((scale**-1 * scatter)[j, j] for j in range(3))
        return ((nu - 4) * mp.log(mp.det(scatter)) - trace - nu * mp.log(mp.det(scale))) / 2 - volume

    scatter, spread = np.diag(units**2), np.outer(units, units) * (np.eye(3) + 0.5)
    return {
        "wishart": (
            [scatter],
            {"nu": 2.5 + size, "W": spread},
            lambda y, v: wishart(mp.matrix(y), v["nu"], mp.matrix(v["W"])),
        ),
        "inverse_wishart": (
            [scatter],
            {"nu": 2.5 + size, "Psi": spread},
            lambda y, v: wishart(mp.matrix(y) ** -1, v["nu"], mp.matrix(v["Psi"]) ** -1) - 4 * mp.log(mp.det(y)),
        ),
        "categorical": ([1], {"p": shares, "categories": [0, 1, 2]}, lambda y, v: mp.log(v["p"][1])),
        "markov_chain": (
            [1],
            {"prev": [0], "A": [shares] * 3, "categories": [0, 1, 2]},
            lambda y, v: mp.log(shares[1]),
        ),
        "multinomial": (
            [counts],
            {"p": shares, "m": count},
            lambda y, v: (
                mp.loggamma(count + 1) + sum(c * mp.log(p) - mp.loggamma(c + 1) for c, p in zip(y, v["p"], strict=True))
            ),
        ),
        "dirichlet": (
            [shares],
            {"alpha": size * shares + shares**2},
            lambda y, v: (
                mp.loggamma(sum(v["alpha"]))
                + sum((k - 1) * mp.log(u) - mp.loggamma(k) for u, k in zip(y, v["alpha"], strict=True))
            ),
        ),
        "poisson_by_group": (
            [count],
            {"g": [1], "lambda": [other, size], "categories": [0, 1]},
            lambda y, v: y * mp.log(size) - size - mp.loggamma(y + 1),
        ),
        "normal_by_group": (
            [size + other],
            {"g": [1], "mu": [0, size], "sigma": other, "categories": [0, 1]},
            lambda y, v: normal([y - size], [v["sigma"] ** 2]),
        ),
        "multivariate_normal": (
            [centre + root @ noise],
            {"mu": centre, "Sigma": matrix},
            lambda y, v: normal(y - v["mu"], matrix),
        ),
        "multivariate_normal_precision": (
            [np.linalg.solve(root.T, noise)],
            {"mu": np.zeros(3), "Lambda": matrix},
            lambda y, v: normal(y, mp.inverse(mp.matrix(matrix))),
        ),
        "isotropic_normal": (
            [centre + size * noise],
            {"mu": centre, "sigma": size},
            lambda y, v: normal(y - v["mu"], mp.eye(3) * v["sigma"] ** 2),
        ),
        "diagonal_normal": (
            [centre + units * noise],
            {"mu": centre, "v": units**2},
            lambda y, v: normal(y - v["mu"], mp.diag(v["v"])),
        ),
        "linear_regression": (
            [w @ covariates + size],
            linked | {"sigma": size},
            lambda y, v: normal([y - eta(v)], [v["sigma"] ** 2]),
        ),
        "multivariate_regression": (
            [turn @ covariates + root @ noise],
            {"x": [covariates], "W": turn, "Sigma": matrix},
            lambda y, v: normal(y - v["W"] @ v["x"][0], matrix),
        ),
        "logistic_regression": ([1], linked, lambda y, v: -mp.log(1 + mp.exp(-eta(v)))),
        "probit_regression": ([0], linked, lambda y, v: mp.log(mp.ncdf(-eta(v)))),
        "poisson_regression": ([count], linked, lambda y, v: y * eta(v) - mp.exp(eta(v)) - mp.loggamma(y + 1)),
        "gamma_regression": (
            [size],
            linked | {"alpha": other},
            lambda y, v: other * (mp.log(other * y) - eta(v) - y / mp.exp(eta(v))) - mp.log(y) - mp.loggamma(other),
        ),
    }


@pytest.mark.sweep
@pytest.mark.parametrize("name", sorted(CATALOGUE.keys() - SCALAR.keys()))
def test_families_of_arrays(name, draws, tally):
    estimator, random, exactly = evaluator_of(CATALOGUE[name]), np.random.default_rng(0), np.frompyfunc(mp.mpf, 1, 1)

    def case(data, values, formula):
        numbers = {key: exactly(np.array(value, float)) for key, value in values.items()}
        row = exactly(np.array(data[0], float))
        return values, lambda: estimator.log_density(data, **values)[0], lambda: formula(row, numbers)

    compare((case(*array_cases(random)[name]) for _ in range(draws)), tally)
