"""Ranking families, against SciPy's fits and tests."""

import numpy as np
import pytest
from scipy import stats

import symgen as sg
from symgen import catalog


def test_families_are_ranked_with_scipys_figures(tmp_path):
    x = np.random.default_rng(0).gamma(2, 3, 200)
    families = [catalog.exponential, catalog.power, catalog.gamma]
    table = sg.compare(families, x, sheet=tmp_path / "which.md")
    assert list(table.index) == [catalog.gamma.name, catalog.exponential.name, catalog.power.name]
    peer = stats.gamma(*stats.gamma.fit(x, floc=0))
    loglik = peer.logpdf(x).sum()
    expected = [loglik, 4 - 2 * loglik, 2 * np.log(200) - 2 * loglik, stats.kstest(x, peer.cdf).statistic]
    assert list(table.iloc[0, :4]) == pytest.approx(expected, 1e-6)
    assert np.isnan(table.aic.iloc[2]) and "outside its support" in table.note.iloc[2]
    assert "quantiles" in (tmp_path / "which.md").read_text()
    with pytest.raises(ValueError, match="missing value"):
        sg.compare(families, [1, np.nan])


def test_a_censored_fit_is_measured_against_the_kaplan_meier_curve():
    times, seen = np.array([1.0, 2, 2, 3, 5, 8, 9]), np.array([1, 0, 1, 1, 0, 1, 0])
    curve = stats.ecdf(stats.CensoredData.right_censored(times, seen == 0)).sf
    fitted, at = stats.expon(scale=times.sum() / seen.sum()), times[seen == 1]
    distance = max(abs(curve.evaluate(at - shift) - fitted.sf(at)).max() for shift in (0, 1e-9))
    assert sg.compare([catalog.exponential], times, event=seen).ks.iloc[0] == pytest.approx(distance)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "limit", "data"),
    [
        ("student_t", "normal", stats.norm.ppf(np.linspace(0.01, 0.99, 300))),
        ("negative_binomial", "poisson", np.random.default_rng(0).binomial(10, 0.4, 300)),
    ],
)
def test_a_likelihood_that_rises_to_a_limit_gives_its_supremum(name, limit, data):
    table = sg.compare({own: getattr(catalog, own) for own in (name, limit)}, data)
    assert "supremum" in table.note[name]
    assert table.log_likelihood[name] == pytest.approx(table.log_likelihood[limit], abs=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_the_distance_of_a_large_sample_is_exact(seed):
    random = np.random.default_rng(seed)
    x = random.gamma(1 + seed / 10, 3000, 5000)
    assert sg.compare([catalog.exponential], x).ks.iloc[0] == pytest.approx(
        stats.kstest(x, stats.expon(scale=x.mean()).cdf).statistic
    )
    counts = np.ceil(x)
    grid = np.arange(counts.max() + 1)
    gaps = stats.ecdf(counts).cdf.evaluate(grid) - stats.geom.cdf(grid, 1 / counts.mean())
    assert sg.compare([catalog.geometric], counts).ks.iloc[0] == pytest.approx(abs(gaps).max())
