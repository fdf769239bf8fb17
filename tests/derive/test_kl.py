import pickle
import runpy
from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg


@cache
def derived(name):
    return sg.kl(getattr(sg.catalog, name))


def test_the_normal_has_its_textbook_form_and_keeps_its_digits():
    normal = derived("normal")
    mu_1, sigma_1, mu_2, sigma_2 = normal.symbols.values()
    squares = (sigma_1**2 + (mu_1 - mu_2) ** 2) / (2 * sigma_2**2)
    assert normal.divergence == sp.log(sigma_2 / sigma_1) + squares - sp.S.Half
    rest = normal.cross_entropy - squares - sp.log(sigma_2 * sp.sqrt(2 * sp.pi))
    assert float(rest.subs({mu_1: 1, sigma_1: 2, mu_2: 4, sigma_2: 3})) == pytest.approx(0)
    assert normal.compile()({"mu": 1e9, "sigma": 1}, {"mu": 1e9 + 1, "sigma": 1}) == pytest.approx(0.5, rel=1e-12)


def test_each_logarithm_has_a_positive_coefficient():
    assert "−p log p − (1 − p) log(1 − p)" in derived("bernoulli").text()


def test_a_pair_is_integrated_directly_and_a_score_settles_a_sum_of_statistics():
    x, y, a, first, second = sp.symbols("x y a a_1 a_2")
    pair = sg.Family(sp.exp(-a * x - y / a), data={x: sg.Positive, y: sg.Positive}, params={a: sg.Positive})
    assert sp.cancel(sg.kl(pair).divergence - (first / second + second / first - 2)) == 0
    leaning = 2 * a * (1 - x) * (x * (2 - x)) ** (a - 1)
    found = sg.kl(sg.Family(leaning, data={x: sp.Interval.open(0, 1)}, params={a: sg.Positive}))
    assert found.divergence == sp.log(first / second) + second / first - 1


def test_students_are_checked():
    normal = derived("normal")
    answer = "log(sigma_2/sigma_1) + (sigma_1^2 + (mu_1 - mu_2)^2)/(2 sigma_2^2) - 1/2"
    assert normal.check("divergence", answer).status == "correct"
    swapped = "log(sigma_1/sigma_2) + (sigma_2^2 + (mu_1 - mu_2)^2)/(2 sigma_1^2) - 1/2"
    assert normal.check("divergence", swapped).mistake == "swapped_arguments"
    assert normal.check("entropy", "log(2 pi e sigma^2)/2").status == "correct"


def test_what_q_rules_out_makes_it_infinite():
    assert derived("uniform_scale").compile()({"theta": 2}, {"theta": 1}) == np.inf
    assert derived("uniform_scale").compile()({"theta": 1}, {"theta": 2}) == pytest.approx(np.log(2))
    for first, second in ([0, 0.4, 0.6], [0.2, 0.3, 0.5]), ([0, 0.4, 0.6], [0, 0.5, 0.5]), ([0.5, 0.5], [0, 1]):
        found = derived("categorical").compile()({"p": first}, {"p": second})
        assert found == pytest.approx(special.rel_entr(first, second).sum())
    assert derived("bernoulli").compile()({"p": 0}, {"p": 0.5}) == pytest.approx(np.log(2))
    assert derived("bernoulli").compile().entropy({"p": 1}) == 0


def test_arrays_and_matrices():
    first, second = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([[1.0, -0.2], [-0.2, 3.0]])
    gap, ratio = np.array([1.0, -2.0]), np.linalg.solve(second, first)
    expected = (np.trace(ratio) + gap @ np.linalg.solve(second, gap) - 2 - np.log(np.linalg.det(ratio))) / 2
    gaussian = derived("multivariate_normal").compile()
    assert gaussian({"mu": gap, "Sigma": first}, {"mu": [0, 0], "Sigma": second}) == pytest.approx(expected)
    assert gaussian.entropy({"mu": gap, "Sigma": first}) == pytest.approx(
        stats.multivariate_normal(gap, first).entropy()
    )
    shapes = [1.5, 2, 4]
    assert derived("dirichlet").compile().entropy({"alpha": shapes}) == pytest.approx(stats.dirichlet(shapes).entropy())
    shares = [0.2, 0.3, 0.5]
    found = derived("multinomial").compile().entropy({"p": shares}, m=12)
    assert found == pytest.approx(stats.multinomial(12, shares).entropy())


def test_quadrature_works_at_any_scale():
    assert derived("poisson").compile().entropy({"lambda": 1e7}) == pytest.approx(np.log(2 * np.pi * np.e * 1e7) / 2)
    found = derived("cauchy").compile()({"mu": 1e6, "gamma": 1e-2}, {"mu": 1e6 + 1, "gamma": 2})
    assert found == pytest.approx(np.log((2.01**2 + 1) / 0.08))


def test_covariates_give_a_result_for_each_row():
    rows = np.array([[1.0, 0], [1, 2]])
    compiled = derived("poisson_regression").compile()
    first, second = np.exp(rows @ [0.5, 0.2]), np.exp(rows @ [0.1, 0.6])
    assert np.allclose(compiled({"w": [0.5, 0.2]}, {"w": [0.1, 0.6]}, x=rows), special.kl_div(first, second))
    assert np.allclose(compiled.entropy({"w": [0.5, 0.2]}, x=rows), stats.poisson(first).entropy())


def test_fits_are_members_and_the_function_is_exported(tmp_path):
    fits = [sg.mle(sg.catalog.normal).compile().fit(data) for data in ([1, 3], [2, 4])]
    compiled = derived("normal").compile()
    assert compiled(*fits) == pickle.loads(pickle.dumps(compiled))(*fits) == pytest.approx(0.5)
    module = runpy.run_path(str(derived("cauchy").compile().save(tmp_path / "cauchy_kl.py")))
    assert module["divergence"]({"mu": 0, "gamma": 1}, {"mu": 2, "gamma": 1}) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    "q, words",
    [
        ({"p": [0.5, 0.5]}, "differ in a size"),
        ({}, "No value"),
        ([0.2, 0.3, 0.5], "mapping"),
        ({"p": [1, 1, 1]}, "constraint"),
    ],
)
def test_bad_members_are_refused(q, words):
    with pytest.raises(ValueError, match=words):
        derived("categorical").compile()({"p": [0.2, 0.3, 0.5]}, q)


def test_a_link_may_restrict_the_predictor():
    d, y = sp.symbols("d y")
    w, v = sp.MatrixSymbol("w", d, 1), sp.MatrixSymbol("x", d, 1)
    risk = sp.exp(sp.Trace(w.T * v))
    family = sg.Family(risk**y * (1 - risk) ** (1 - y), data={y: sg.Binary}, given={v: sg.Real}, params={w: sg.Real})
    p, q = np.exp([-1.5, -2.8])
    found = sg.kl(family).compile()({"w": [-2, 0.25]}, {"w": [-3, 0.1]}, x=[[1, 2]])
    assert found == pytest.approx(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
