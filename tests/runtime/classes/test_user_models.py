"""Families that are in no catalogue, with what users ask of their classes."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg

pytestmark = pytest.mark.slow

x, y, z, t, w, a, b, c, r, K = sp.symbols("x y z t w a b c r K")
LABELS = np.repeat([0, 1], [80, 120])


def normal(value, mean, spread):
    return sp.exp(-((value - mean) ** 2) / (2 * spread**2)) / sp.sqrt(2 * sp.pi * spread**2)


LINE = sg.Family(
    normal(y, w * z + b, r), data={y: sg.Real}, given={z: sg.Real}, params={w: sg.Real, b: sg.Real, r: sg.Positive}
)


@pytest.fixture(scope="module")
def parallel_lines():
    return sg.classifier(LINE, shared=[w, r]).compile()


@pytest.mark.parametrize("gap", [1, 1e3, 1e4])
def test_a_shared_slope_that_is_nearly_tied_to_the_intercepts(parallel_lines, gap):
    within, noise = np.random.default_rng(0).normal(size=(2, 200))
    fit = parallel_lines.fit(2 * (within + gap * LABELS) + noise, LABELS, z=within + gap * LABELS)
    expected = np.linalg.lstsq(np.column_stack([within, LABELS, 1 - LABELS]), 2 * within + noise)[0][0]
    assert fit.params["w"] == pytest.approx(expected, rel=1e-7)


def test_a_shared_slope_that_the_data_do_not_settle(parallel_lines):
    with pytest.raises(sg.SymgenError, match="No estimate"):
        parallel_lines.fit(np.random.default_rng(0).normal(size=200), LABELS, z=1.0 + LABELS)


def test_a_mixture_of_lines_through_one_distant_point():
    random = np.random.default_rng(0)
    years = 2000.0 + random.integers(21, size=200)
    values = (2 + 0.01 * LABELS) * years + random.normal(size=200)
    fit = sg.mixture(LINE, shared=[b, r]).compile().fit(values, components=2, z=years, starts=3)
    expected = np.linalg.lstsq(np.column_stack([years * (1 - LABELS), years * LABELS, np.ones(200)]), values)[0]
    assert [*fit.params["w"], fit.params["b"]] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("as_array", [True, False])
def test_sharing_beside_probabilities(as_array):
    p, waiting = sp.IndexedBase("p", shape=(K,)), r * sp.exp(-r * t)
    if as_array:
        family = sg.Family(
            p[x] * waiting, data={x: sg.Categories(K), t: sg.Positive}, params={p: sg.Simplex, r: sg.Positive}
        )
    else:
        family = sg.Family(
            sp.Piecewise((a, sp.Eq(x, 0)), (b, sp.Eq(x, 1)), (c, True)) * waiting,
            data={x: sp.Range(3), t: sg.Positive},
            params=dict.fromkeys([a, b, c], sg.UnitInterval) | {r: sg.Positive},
            constraints=[sp.Eq(a + b + c, 1)],
        )
    fit = (
        sg.classifier(family, shared=[r])
        .compile()
        .fit({"x": [0, 1, 2, 0, 1, 2, 2], "t": [1] * 6 + [8]}, [0] * 3 + [1] * 4)
    )
    assert fit.params["r"] == pytest.approx(0.5) and fit.free_parameters == 6
    assert fit.predict_proba({"x": [2], "t": [3]})[0] == pytest.approx([1 / 3, 2 / 3])


def test_one_observed_variable_given_another():
    family = sg.Family(
        normal(x, a, 1) * normal(y, b * x, r),
        data={x: sg.Real, y: sg.Real},
        params={a: sg.Real, b: sg.Real, r: sg.Positive},
    )
    fit = sg.classifier(family).compile().with_params(a=[0, 2], b=[1, 1], r=[1, 1])
    assert fit.bayes_error() == pytest.approx(stats.norm.cdf(-1), abs=1e-5)


def test_bayes_error_over_covariates():
    family = sg.Family(
        sp.exp(-r * t) * (r * t) ** y / sp.factorial(y),
        data={y: sg.Counts},
        given={t: sg.Positive},
        params={r: sg.Positive},
    )
    fit, counts = sg.classifier(family).compile().with_params(r=[2, 5]), np.arange(80)[:, None]
    expected = np.minimum(*(stats.poisson.pmf(counts, rate * np.array([1, 2])) for rate in (2, 5))).sum() / 4
    assert fit.bayes_error(t=[1, 2]) == pytest.approx(expected)
    simulated = fit.bayes_error(t=[1, 2] * 30)
    assert simulated == pytest.approx(expected, abs=4 * simulated.stderr)


def test_bayes_error_of_a_narrow_class(built):
    narrow = 1e-4
    low, high = np.sort(np.roots([1 - narrow**-2, 1.4 / narrow**2, -0.49 / narrow**2 - 2 * np.log(narrow)]))
    expected = (
        stats.norm.cdf(high) - stats.norm.cdf(low) + stats.norm.cdf(low, 0.7, narrow) + stats.norm.sf(high, 0.7, narrow)
    ) / 2
    assert built("classifier", "normal").with_params(mu=[0, 0.7], sigma=[1, narrow]).bayes_error() == pytest.approx(
        expected, rel=1e-6
    )
