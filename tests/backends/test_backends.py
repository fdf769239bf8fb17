import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp
from threadpoolctl import threadpool_info, threadpool_limits

import symgen as sg
from symgen.backends import compiling
from symgen.backends.fusion import FusedSummaries
from symgen.runtime.data.rows import Rows


def bits(fit):
    return [np.asarray(value).tobytes() for value in (*fit.params.values(), fit.log_likelihood)]


@pytest.fixture
def served(monkeypatch):
    """What the fused loop returned for each block."""
    results, call = [], FusedSummaries.__call__
    monkeypatch.setattr(FusedSummaries, "__call__", lambda *arguments: results.append(call(*arguments)) or results[-1])
    return results


def test_results_do_not_depend_on_the_number_of_threads(compiled):
    random = np.random.default_rng(0)
    line, table = random.gamma(3, size=700_000), random.normal(size=(120_000, 6))
    mixture = sg.mixture(sg.catalog.normal).compile()
    fits = [
        lambda: compiled("weibull").fit(line),
        lambda: compiled("multivariate_normal").fit(table, weights=line[: len(table)]),
        lambda: mixture.fit(line, start={"mu": [2, 5]}, steps=2),
    ]
    for fit in fits:
        with sg.using(threads=1), threadpool_limits(1):
            alone = bits(fit())
        with sg.using(threads=3), threadpool_limits(2):
            assert bits(fit()) == alone


def test_blas_keeps_to_one_thread_in_a_pass_and_gets_its_own_back():
    def seen(block):
        return {
            (threading.current_thread().name[:13], pool["num_threads"])
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        }

    with threadpool_limits(2), sg.using(threads=2):
        before = threadpool_info()
        assert Rows((np.zeros(60),), block_rows=10).reduce(seen, set.union) == {("symgen-worker", 1)}
        assert threadpool_info() == before


def test_the_first_bad_row_is_named_whichever_thread_meets_it(compiled):
    data = np.ones(1_500_000).cumsum()
    data[[600_000, 1_400_000]] = -1, np.nan
    with sg.using(threads=4), pytest.raises(sg.SymgenError, match="row 600000"):
        compiled("gamma").fit(data)


def test_fits_from_several_of_the_users_threads(compiled):
    data, estimator = np.random.default_rng(0).normal(size=800_000), compiled("normal")
    with ThreadPoolExecutor(3) as pool:
        assert list(map(bits, pool.map(estimator.fit, [data] * 3))) == [bits(estimator.fit(data))] * 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_fused_loop_gives_numpys_result(served, compiled, offset, weighted):
    random = np.random.default_rng(0)
    data, labels = offset + random.normal(size=(5001, 3)), random.integers(4, size=5001)
    weights = random.integers(3, size=5001) if weighted else None
    classifier = sg.classifier(sg.independent(sg.catalog.normal)).compile()
    for fit in (
        lambda: compiled("normal").fit(data[:, 0].copy(), weights=weights),
        lambda: classifier.fit(data, labels, weights=weights),
    ):
        plain, fused = (sg.using(backend=name)(fit)() for name in ("numpy", "numba"))
        assert served[-1] and fused.params["sigma"] == pytest.approx(plain.params["sigma"], rel=1e-13)
        assert fused.params["mu"] == pytest.approx(plain.params["mu"], rel=1e-15, abs=1e-14)


@pytest.mark.parametrize(
    ("shape", "units", "fused"),
    [(2.5, 1, True), (0.2, 1e9, True), (2.5, 1e30, False), (2.5, 1e-20, False), (1e9, 1, False)],
)
def test_fused_logarithms_give_way_where_they_would_lose_digits(served, compiled, shape, units, fused):
    data = units * np.random.default_rng(0).gamma(shape, size=5001)
    plain, found = (sg.using(backend=name)(compiled("gamma").fit)(data) for name in ("numpy", "numba"))
    assert found.params == pytest.approx(plain.params, rel=1e-13, abs=0) and bool(served[-1]) == fused


def test_a_product_that_underflows_and_recovers_is_not_trusted(compiled):
    data = np.random.default_rng(0).gamma(2, size=64 * 16)
    data[64 : 64 * 13 : 64] = [1e-160, 1e-162, *[1e3] * 10]
    plain, found = (sg.using(backend=name)(compiled("gamma").fit)(data) for name in ("numpy", "numba"))
    assert found.params == pytest.approx(plain.params, rel=1e-13)


@pytest.mark.parametrize(("name", "bad"), [("normal", np.inf), ("normal", np.nan), ("bernoulli", 0.5), ("poisson", -1)])
def test_fused_scores_are_numpys_and_check_the_rows(name, bad):
    random = np.random.default_rng(0)
    data, labels = 1.0 * (random.random((400, 20)) < 0.4), random.integers(3, size=400)
    fit = sg.classifier(sg.independent(getattr(sg.catalog, name))).compile().fit(data, labels)
    plain, fused = (sg.using(backend=backend)(fit.predict_proba)(data) for backend in ("numpy", "numba"))
    assert fused == pytest.approx(plain, rel=1e-11) and (fused != plain).any()
    data[321, 7] = bad
    with sg.using(backend="numba"), pytest.raises(sg.SymgenError, match="row 321.*column 7"):
        fit.predict(data)


def test_a_loop_is_written_for_any_family_and_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("SYMGEN_CACHE", str(tmp_path))
    x, t = sp.symbols("x t")
    family = sg.Family(
        sp.exp(-t * x**5) * t ** sp.Rational(1, 5) / sp.gamma(sp.Rational(6, 5)),
        data={x: sg.Positive},
        params={t: sg.Positive},
    )
    data, estimator = np.linspace(0.1, 2, 5000), sg.mle(family).compile()
    with sg.using(backend="numba"):
        assert estimator.fit(data).params["t"] == pytest.approx(0.2 / np.mean(data**5), rel=1e-14)
    assert any("x ** 5" in path.read_text() for path in tmp_path.glob("loop_*.py")) and list(tmp_path.rglob("*.nbi"))


def test_auto_compiles_only_once_the_work_repays_it(monkeypatch, tmp_path):
    monkeypatch.setenv("SYMGEN_CACHE", str(tmp_path))
    chosen = [compiling.when_worthwhile("def loop():\n    return 1\n", 1.1, "auto") for _ in range(3)]
    assert [loop is None for loop in chosen] == [True, True, False]


@pytest.mark.parametrize(("settings", "message"), [({"threads": 0}, "from 1 up"), ({"backend": "gpu"}, "no back end")])
def test_bad_settings(settings, message):
    with pytest.raises(sg.SymgenError, match=message), sg.using(**settings):
        pass
