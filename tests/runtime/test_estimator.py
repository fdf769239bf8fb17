"""What a compiled estimator takes and gives."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
from scipy import stats

import symgen as sg

random = np.random.default_rng(3)
DATA, WEIGHTS = random.gamma(3, 2, 30), random.integers(0, 4, 30)
SUMMARISED = ["normal", "lognormal", "gamma", "inverse_gaussian", "pareto", "uniform", "lindley", "von_mises"]
NAMES = [*SUMMARISED, "weibull", "cauchy", "laplace", "gumbel"]


def assert_same(fit, other, rel=1e-9):
    assert fit.params == pytest.approx(other.params, rel=rel, abs=0)
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, rel=rel)


@pytest.fixture(scope="module")
def exposure():
    x, hours, rate, weights = sp.symbols("x hours lambda weights")
    mean = rate * hours * weights
    family = sg.Family(
        mean**x * sp.exp(-mean) / sp.factorial(x),
        data={x: sg.Counts}, given={hours: sg.Positive}, known={weights: sg.Positive},
        params={rate: sg.NonNegative},
    )  # fmt: skip
    return sg.mle(family).compile()


def test_a_fit_reports_its_likelihood_and_criteria(compiled):
    fit = compiled("normal").fit(DATA)
    best = stats.norm.logpdf(DATA, DATA.mean(), DATA.std()).sum()
    assert [fit.n, fit.log_likelihood] == pytest.approx([30, best])
    assert [fit.aic, fit.bic] == pytest.approx([4 - 2 * best, 2 * np.log(30) - 2 * best])


@pytest.mark.parametrize("name", NAMES)
def test_a_weight_repeats_its_row(compiled, name):
    fit = compiled(name).fit(DATA, weights=WEIGHTS)
    assert_same(fit, compiled(name).fit(np.repeat(DATA, WEIGHTS)))
    assert fit.n == WEIGHTS.sum()


@pytest.mark.parametrize("name", NAMES)
def test_the_scale_of_the_weights_leaves_the_estimate(compiled, name):
    expected = compiled(name).fit(DATA, weights=WEIGHTS).params
    for scale in (2.0**-60, 2.0**60):
        assert compiled(name).fit(DATA, weights=WEIGHTS * scale).params == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stray", [1e300, 1e-300, -1, np.nan])
def test_a_zero_weight_deletes_its_row(compiled, name, stray):
    assert_same(compiled(name).fit([stray, *DATA], weights=[0] + [1] * 30), compiled(name).fit(DATA))


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [1, 1], [0, 0, 0]])
def test_bad_weights_are_refused(compiled, weights):
    with pytest.raises(ValueError, match="weight"):
        compiled("normal").fit([1, 2, 4], weights=weights)


@pytest.mark.parametrize("name", SUMMARISED)
def test_statistics_add_up(compiled, name):
    estimator = compiled(name)
    total = estimator.statistics(DATA[:1]) + estimator.statistics(DATA[1:12]) + estimator.statistics(DATA[12:])
    assert_same(estimator.fit(total), estimator.fit(DATA))


def test_weighted_statistics_add_up(compiled):
    gamma = compiled("gamma")
    total = gamma.statistics(DATA[:9], weights=WEIGHTS[:9]) + gamma.statistics(DATA[9:], weights=WEIGHTS[9:])
    assert_same(gamma.fit(total), gamma.fit(np.repeat(DATA, WEIGHTS)))


def test_an_empty_chunk_adds_nothing(compiled):
    normal = compiled("normal")
    assert_same(normal.fit(normal.statistics([]) + normal.statistics(DATA)), normal.fit(DATA))


@pytest.mark.parametrize("offset", [0, 1e9, 1e14])
def test_blocks_and_chunks_keep_the_spread_under_an_offset(compiled, offset):
    normal, small = compiled("normal"), np.sort(np.random.default_rng(0).integers(0, 100, 700_001))
    first, *others = (normal.statistics(chunk + offset) for chunk in np.array_split(small, 5))
    for fit in (normal.fit(small + offset), normal.fit(sum(others, first))):
        assert fit.params["mu"] == pytest.approx(small.mean() + offset, rel=1e-14)
        assert fit.params["sigma"] == pytest.approx(small.std(), rel=1e-10)


def test_a_bad_row_in_a_late_block_is_named(compiled):
    data = np.ones(700_001)
    data[654_321] = -2
    with pytest.raises(ValueError, match=r"row 654,?321\b.*-2"):
        compiled("exponential").fit(data)


@pytest.mark.parametrize("name", ["weibull", "cauchy", "laplace"])
def test_statistics_are_refused_where_none_suffice(compiled, name):
    with pytest.raises(ValueError, match="statistic"):
        compiled(name).statistics(DATA)


def test_statistics_of_different_families_do_not_mix(compiled):
    with pytest.raises(ValueError):
        compiled("normal").statistics(DATA) + compiled("lognormal").statistics(DATA)
    with pytest.raises(ValueError):
        compiled("normal").fit(compiled("lognormal").statistics(DATA))


def test_statistics_with_different_known_values_do_not_mix(compiled):
    binomial = compiled("binomial")
    with pytest.raises(ValueError, match=r"\bm\b|known"):
        binomial.fit(binomial.statistics([1, 2], m=3) + binomial.statistics([1, 2], m=9))


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "int8": lambda rows: np.array(rows, np.int8),
    "uint64": lambda rows: np.array(rows, np.uint64),
    "float32": lambda rows: np.array(rows, np.float32),
    "strided": lambda rows: np.repeat(np.array(rows, float), 2)[::2],
    "pandas": lambda rows: pd.Series(rows, index=[9, 7, 5, 3, 1]),
    "pandas nullable": lambda rows: pd.Series(rows, dtype="Int64"),
    "pandas frame": lambda rows: pd.DataFrame({"x": rows}),
    "polars": pl.Series,
    "polars frame": lambda rows: pl.DataFrame({"x": rows}),
    "mapping": lambda rows: {"x": rows},
}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("name", ["normal", "weibull", "laplace"])
def test_containers_and_types_give_the_same_fit(compiled, name, kind):
    rows = [100, 3, 127, 58, 90]
    assert_same(compiled(name).fit(CONTAINERS[kind](rows)), compiled(name).fit(np.array(rows, float)), 1e-13)


@pytest.mark.parametrize(
    "data",
    [[1, None, 3], pd.Series([1, None, 3], dtype="Int64"), pl.Series([1, None, 3]), [1, "many", 3]],
    ids=["None", "pandas", "polars", "text"],
)
def test_a_missing_value_is_named_by_its_row(compiled, data):
    with pytest.raises(ValueError, match=r"(?i)row 1\b"):
        compiled("normal").fit(data)


@pytest.mark.parametrize("data", [np.arange(6).reshape(3, 2), np.array([1 + 2j, 3, 4])], ids=["table", "complex"])
def test_what_is_not_a_real_column_is_refused(compiled, data):
    with pytest.raises(ValueError):
        compiled("normal").fit(data)


def test_the_data_is_left_as_it_was(compiled):
    data = DATA.copy()
    compiled("laplace").fit(data)
    np.testing.assert_array_equal(data, DATA)


def test_known_values_go_by_keyword_name_or_symbol(compiled):
    (m,) = sg.catalog.binomial.known
    for values in ({"m": 10}, {"values": {"m": 10}}, {"values": {m: 10}}):
        assert compiled("binomial").fit([2, 3, 7], **values).params == pytest.approx({"p": 0.4})


@pytest.mark.parametrize(
    ("values", "message"),
    [({}, r"\bm\b"), ({"m": 7.5}, r"7\.5"), ({"m": 5}, r"row 2\b"), ({"m": 10, "trials": 3}, "trials")],
)
def test_bad_known_values_are_refused(compiled, values, message):
    with pytest.raises(ValueError, match=message):
        compiled("binomial").fit([2, 3, 7], **values)


def test_given_columns_and_reserved_names(exposure):
    fit = exposure.fit([2, 7], weights=[2, 1], hours=pl.Series([1, 3]), values={"weights": 2})
    assert fit.params == pytest.approx({"lambda": 1.1})
    assert fit.log_likelihood == pytest.approx(stats.poisson.logpmf([2, 2, 7], [2.2, 2.2, 6.6]).sum())


@pytest.mark.parametrize("hours", [[1, 2, 3], [1, -2], [1, np.nan]])
def test_a_bad_given_column_is_named(exposure, hours):
    with pytest.raises(ValueError, match="hours"):
        exposure.fit([2, 7], hours=hours, values={"weights": 2})


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "laplace"])
def test_estimators_and_fits_can_be_pickled(compiled, name):
    fit = compiled(name).fit(DATA)
    estimator, copy = pickle.loads(pickle.dumps((compiled(name), fit)))
    assert estimator.fit(DATA).params == copy.params == fit.params
    assert str(copy) == str(fit)


def test_statistics_can_be_pickled(compiled):
    gamma = compiled("gamma")
    copy = pickle.loads(pickle.dumps(gamma.statistics(DATA[:10])))
    assert_same(gamma.fit(copy + gamma.statistics(DATA[10:])), gamma.fit(DATA))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("pareto", "uniform")])
def test_the_gradient_matches_finite_differences(compiled, name):
    estimator = compiled(name)
    point = {key: 1.2 * value for key, value in estimator.fit(DATA).params.items()}
    assert estimator.log_likelihood(DATA, **point) == pytest.approx(estimator.log_density(DATA, **point).sum())
    for key, slope in estimator.gradient(DATA, **point).items():
        up, down = (estimator.log_likelihood(DATA, **point | {key: point[key] + h}) for h in (1e-6, -1e-6))
        assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("kind", ["float64", "float32", "weighted", "tied"])
@pytest.mark.parametrize("name", ["normal", "lognormal", "pareto", "laplace"])
def test_closed_forms_need_little_memory(compiled, name, kind):
    data = np.random.default_rng(0).random(3_000_001, "float32" if kind == "float32" else "float64") + 1
    data = data.round() if kind == "tied" else data
    weights, estimator = np.full(len(data), 2.0) if kind == "weighted" else None, compiled(name)
    tracemalloc.start()
    try:
        fit = estimator.fit(data, weights=weights)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16e6
    data = data.astype(float)
    first = {
        "normal": np.mean,
        "lognormal": lambda x: np.log(x).mean(),
        "pareto": np.min,
        "laplace": np.median,
    }
    assert next(iter(fit.params.values())) == pytest.approx(first[name](data), rel=1e-12)


@pytest.mark.parametrize(
    ("data", "weights", "median"),
    [
        ([1, 2, 3, 10], None, 2.5),
        ([1, 1, 1, 5], None, 1),
        ([1, 1, 5, 5], None, 3),
        ([1, 2, 3], [1, 1, 5], 3),
        ([3, 1, 2], [2, 1, 1], 2.5),
        ([1, 2, 9], [1, 0, 1], 5),
        ([1, 2, 3], [0.3, 0.3, 0.4], 2),
    ],
)
def test_weighted_and_tied_medians(compiled, data, weights, median):
    spread = np.average(np.abs(np.subtract(data, median)), weights=weights)
    assert compiled("laplace").fit(data, weights=weights).params == pytest.approx({"mu": median, "b": spread})


def test_a_long_weighted_median_with_heavy_tails(compiled):
    random = np.random.default_rng(1)
    data, weights = random.standard_cauchy(600_000) ** 3, random.integers(0, 4, 600_000)
    assert compiled("laplace").fit(data, weights=weights).params["mu"] == np.median(np.repeat(data, weights))
