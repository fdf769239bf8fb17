"""A posterior outside the derivation: exported, pickled, and integrated numerically."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import symgen as sg
from symgen.runtime.distributions.cubature import cloud_of

DATA = np.random.default_rng(2).standard_cauchy(12)


@pytest.fixture(scope="module")
def estimator():
    return sg.posterior(sg.catalog.cauchy.fix(gamma=1), {"mu": sg.catalog.normal}).compile()


def test_an_exported_module_gives_the_same_posterior_without_sympy(estimator, tmp_path):
    estimator.save(tmp_path / "learnt.py")
    script = (
        f"import sys, learnt; found = learnt.posterior({DATA.tolist()}, mu0=0, sigma=2); "
        "print(found.log_evidence, found.mean['mu']); assert not {'sympy', 'symgen'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    found = estimator.posterior(DATA, mu0=0, sigma=2)

    assert [*map(float, printed.stdout.split())] == [found.log_evidence, found.mean["mu"]]


def test_a_pickle_keeps_results_and_no_rows(estimator):
    data = DATA.copy()
    fit = estimator.fit(data, mu0=0, sigma=2)
    data[:] = 0
    expected = estimator.fit(DATA, mu0=0, sigma=2).log_evidence

    assert fit.log_evidence == expected
    assert DATA[3].tobytes() not in pickle.dumps(fit)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.log_evidence == expected
    with pytest.raises(sg.SymgenError, match="does not carry"):
        restored.posterior.predictive([1.0])


def test_two_peaks_far_apart_are_both_counted(estimator):
    points = np.linspace(-400, 400, 80_001)
    rows = [-100.0, -100.5, 100.0, 100.2]
    heights = stats.cauchy(points[:, None]).pdf(rows).prod(axis=1) * stats.norm(0, 80).pdf(points)

    found = estimator.posterior(rows, mu0=0, sigma=80)
    assert found.log_evidence == pytest.approx(np.log(np.trapezoid(heights, points)))


@pytest.mark.parametrize("size", [1, 2, 3])
@np.errstate(all="ignore")
def test_cubature_finds_a_narrow_tilted_peak_far_from_its_start(size):
    distribution = stats.multivariate_t([1e4] * size, 1e-4 * (0.99 + 0.01 * np.eye(size)), df=8)
    cloud = cloud_of(
        lambda points: distribution.logpdf(points.T), lambda _: [(-np.inf, np.inf)] * size, np.full(size, 9999.0)
    )

    assert cloud.log_total() == pytest.approx(0, abs=1e-6)
    assert cloud.means() == pytest.approx(1e4, abs=1e-6)


@np.errstate(all="ignore")
def test_cubature_reports_what_diverges():
    flat = cloud_of(lambda points: -np.log(points[0]), lambda _: [(0.0, np.inf)], np.ones(1))
    heavy = cloud_of(lambda points: stats.cauchy.logpdf(points[0]), lambda _: [(-np.inf, np.inf)], np.zeros(1))

    assert np.isnan(flat.log_total())
    assert heavy.log_total() == pytest.approx(0, abs=1e-7) and np.isnan(heavy.means()).all()


@pytest.mark.parametrize("centres", [[(-1000, 0), (1000, 0), (5000, 0)], [(1, 300), (300, 1)]])
@np.errstate(all="ignore")
def test_cubature_counts_every_peak(centres):
    def heights(points):
        return np.logaddexp.reduce([stats.multivariate_t(centre, df=5).logpdf(points.T) for centre in centres])

    cloud = cloud_of(heights, lambda _: [(-np.inf, np.inf)] * 2, np.array(centres[0], float))

    assert cloud.log_total() == pytest.approx(np.log(len(centres)), abs=1e-5)
