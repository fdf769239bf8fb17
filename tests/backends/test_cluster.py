import functools
import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import symgen as sg
from symgen.backends.cluster import ClusterRows, Parcel

pytestmark = pytest.mark.slow

N = 12_000
random = np.random.default_rng(0)
LINE, WAITS, TABLE = random.normal(size=N), random.weibull(1.5, N), random.normal(size=(N, 3))
WEIGHTS = random.integers(0, 3, N) * 0.75
GROUPS = random.integers(0, 3, N)
WORDS = np.array(["oak", "ash", "elm"])[GROUPS]


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


@functools.cache
def verb(name, family, *shared):
    return getattr(sg, name)(getattr(sg.catalog, family), shared=shared).compile()


def spread(values, parts=3):
    """In partitions of unequal length: the first is tiny, and the second empty."""
    rest = [len(part) for part in np.array_split(values[1:], parts)]
    return da.from_array(values, chunks=((1, 0, *rest), *[2] * (values.ndim - 1)))


def assert_same(found, expected, digits=10):
    for name, value in expected.params.items():
        np.testing.assert_allclose(found.params[name], value, rtol=10.0**-digits, err_msg=name)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=10.0**-digits)
    assert found.n == expected.n


FITS = {
    "normal": (1e9 + LINE, {}),
    "gamma": (WAITS, {}),
    "uniform": (LINE.astype(np.float32), {}),
    "weibull": (WAITS * 1e30, {}),
    "cauchy": (1e9 + random.standard_cauchy(N), {}),
    "multivariate_normal": (1e8 + TABLE, {}),
    "categorical": (WORDS, {}),
    "linear_regression": (TABLE @ [1, 2, 3] + LINE, {"x": TABLE + [1e6, 1e6, 0]}),
    "logistic_regression": (TABLE @ [1, 2, 3] + 3 * LINE > 0, {"x": TABLE}),
    "poisson_regression": (random.poisson(np.exp(LINE / 2)), {"x": np.column_stack([LINE + 2000, np.ones(N)])}),
    "markov_chain": (WORDS, {"prev": np.roll(WORDS, 1)}),
}


@pytest.mark.parametrize("family", FITS)
def test_arrays_give_the_fit_in_memory(compiled, family):
    (data, given), estimator = FITS[family], compiled(family)
    found = estimator.fit(spread(data), weights=spread(WEIGHTS, 2), **{k: spread(v, 2) for k, v in given.items()})
    assert_same(found, estimator.fit(data, weights=WEIGHTS, **given))


def test_copies_of_an_implicit_family():
    estimator, data = sg.mle(sg.independent(sg.catalog.weibull)).compile(), np.column_stack([WAITS, WAITS**2])
    assert_same(estimator.fit(spread(data)), estimator.fit(data))


def test_frames_by_name_beside_arrays_in_memory(compiled):
    frame = pd.DataFrame(TABLE, columns=[*"abc"]).assign(y=TABLE[:, 0] + LINE)
    lazy, estimator = dd.from_pandas(frame, 4), compiled("linear_regression")
    found = estimator.fit(lazy.y, x=lazy[[*"abc"]], weights=WEIGHTS)
    assert_same(found, estimator.fit(frame.y, x=frame[[*"abc"]], weights=WEIGHTS))
    assert "w[b]" in repr(found)
    kept = frame[frame.a > 0]
    assert_same(compiled("normal").fit(lazy[lazy.a > 0][["y"]]), compiled("normal").fit(kept.y))
    assert_same(compiled("normal").fit(lazy[lazy.a > 0].y.values), compiled("normal").fit(kept.y))


def test_columns_of_a_table_stay_in_step_when_its_order_is_random(compiled):
    frame = pd.DataFrame({"a": LINE, "y": 2 * LINE + WAITS})
    lazy = dd.from_pandas(frame, 3).map_partitions(lambda part: part.sample(frac=1))
    estimator = compiled("linear_regression")
    assert_same(estimator.fit(lazy.y, x=lazy[["a"]]), estimator.fit(frame.y, x=frame[["a"]]))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (("multivariate_normal", "Sigma"), 1e6 + TABLE + GROUPS[:, None]),
        (("diagonal_normal",), TABLE + GROUPS[:, None]),
        (("weibull",), WAITS * (1 + GROUPS)),
    ],
    ids=["shared", "naive", "implicit"],
)
def test_classifiers_with_text_labels(model, data):
    estimator, labels = verb("classifier", *model), dd.from_pandas(pd.Series(WORDS), 2)
    found, expected = estimator.fit(spread(data), labels, weights=WEIGHTS), estimator.fit(data, WORDS, weights=WEIGHTS)
    assert_same(found, expected)
    assert found.classes.tolist() == ["ash", "elm", "oak"]
    decisions = found.predict(spread(data))
    assert isinstance(decisions, da.Array)
    np.testing.assert_array_equal(decisions.compute(), expected.predict(data))
    np.testing.assert_allclose(found.predict_proba(spread(data)).compute(), expected.predict_proba(data), atol=1e-8)


@pytest.fixture
def passes(monkeypatch):
    made, reduce = [], ClusterRows.reduce
    monkeypatch.setattr(ClusterRows, "reduce", lambda *arguments: made.append(1) or reduce(*arguments))
    return made


def test_a_mixture_takes_one_pass_a_step(passes):
    estimator, data, start = verb("mixture", "normal"), LINE + 6 * (GROUPS == 0), {"mu": [1, 4], "sigma": [1, 1]}
    estimator.fit(spread(data), start=start, steps=1)
    first = len(passes)
    assert_same(estimator.fit(spread(data), start=start, steps=6), estimator.fit(data, start=start, steps=6))
    assert len(passes) - 2 * first == 5


def test_a_mixture_from_its_own_starts():
    estimator, data = verb("mixture", "normal"), 1e6 + LINE + 6 * (GROUPS == 0)
    found = estimator.fit(spread(data), 2, weights=spread(WEIGHTS), starts=2)
    expected = estimator.fit(data, 2, weights=WEIGHTS, starts=2)
    assert_same(found, expected, 8)
    height = estimator.log_likelihood(spread(data), weights=WEIGHTS, proportions=found.proportions, **found.params)
    assert height == pytest.approx(expected.log_likelihood)


def test_closed_forms_take_one_pass(compiled, passes):
    for family in ("normal", "gamma"):
        assert compiled(family).fit(da.from_array(WAITS, chunks=600)).stderr
    assert len(passes) == 2


def test_what_follows_a_fit(compiled):
    (data, given), estimator = FITS["logistic_regression"], compiled("logistic_regression")
    found, expected = estimator.fit(spread(data), x=spread(TABLE)), estimator.fit(data, **given)
    np.testing.assert_allclose(found.stderr["w"], expected.stderr["w"], rtol=1e-6)
    np.testing.assert_allclose(found.predict(x=spread(TABLE)).compute(), expected.predict(**given), rtol=1e-9)
    assert_same(pickle.loads(pickle.dumps(found)), expected)
    gamma = compiled("gamma")
    assert gamma.log_likelihood(spread(WAITS), alpha=2, beta=1) == pytest.approx(np.sum(np.log(WAITS) - WAITS))
    assert gamma.gradient(spread(WAITS), alpha=2, beta=1)["beta"] == pytest.approx(np.sum(2 - WAITS))
    assert_same(gamma.fit(gamma.statistics(spread(WAITS[:500])) + gamma.statistics(WAITS[500:])), gamma.fit(WAITS))


def spoiled(values, bad):
    values = values.astype(object if isinstance(bad, str | None) else float)
    values[[7001, 11_000]] = bad
    return spread(values, 5)


def test_the_first_bad_row_is_named_by_its_number_in_the_whole(compiled):
    gamma, classifier = compiled("gamma"), verb("classifier", "diagonal_normal")
    calls = {
        "x is -1: outside": lambda: gamma.fit(spoiled(WAITS, -1), weights=np.arange(N) % 2),
        "x is nan": lambda: gamma.fit(spoiled(WAITS, np.nan)),
        "x is 'soon'": lambda: gamma.fit(spoiled(WAITS, "soon")),
        "the weight is -2": lambda: gamma.fit(WAITS, weights=spoiled(WEIGHTS, -2)),
        "x is 'yew'": lambda: compiled("categorical").fit(spoiled(WORDS, "yew"), categories=["oak", "ash", "elm"]),
        "the label is a missing": lambda: classifier.fit(TABLE, spoiled(WORDS, None)),
        "the label is 'yew'": lambda: classifier.fit(TABLE, spoiled(WORDS, "yew"), classes=["oak", "ash", "elm"]),
        "x is inf": lambda: classifier.fit(TABLE, WORDS).predict(spoiled(TABLE, np.inf)[:8000]).compute(),
    }
    for words, call in calls.items():
        with pytest.raises(sg.SymgenError, match=rf"In row 7001 \(counting from 0\), ({words})"):
            call()


def test_refusals(compiled):
    normal, wrong = compiled("normal"), spread(LINE).map_blocks(lambda part: part[1:], dtype=float)
    calls = [
        ("order statistic", lambda: compiled("laplace").fit(spread(LINE))),
        ("sequence", lambda: verb("hmm", "normal").fit(spread(LINE), 2)),
        ("sequence", lambda: verb("classifier", "diagonal_normal").fit(spread(TABLE), [0, 1], lengths=[N - 9, 9])),
        ("12000 rows and 11 weights", lambda: normal.fit(spread(LINE), weights=spread(WEIGHTS[:11]))),
        (r"shape \(12000, 3\)", lambda: normal.fit(spread(TABLE))),
        ("nothing to fit", lambda: normal.fit(spread(LINE)[:0])),
        ("nothing to fit", lambda: verb("mixture", "normal").fit(spread(LINE), 2, weights=spread(0 * LINE))),
        ("in one place", lambda: normal.cdf(spread(LINE), mu=0, sigma=1)),
        ("declared wrongly", lambda: normal.fit(wrong)),
    ]
    for words, call in calls:
        with pytest.raises(sg.SymgenError, match=words):
            call()


def test_no_column_travels_with_the_work(monkeypatch):
    sizes, pack = [], Parcel.__init__
    monkeypatch.setattr(Parcel, "__init__", lambda self, *rest: pack(self, *rest) or sizes.append(len(self._packed)))
    verb("classifier", "multivariate_normal", "Sigma").fit(1e6 + TABLE, spread(GROUPS), weights=WEIGHTS)
    assert max(sizes) < WEIGHTS.nbytes / 2


def test_dask_is_not_imported_for_other_data():
    code = "import sys, symgen as sg; sg.mle(sg.catalog.poisson).compile().fit([1, 2]); sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_cluster_gives_the_fit_in_memory_even_if_a_worker_dies(compiled, tmp_path):
    client_process = os.getpid()

    def read(part, fatal, block_id=None):
        """The worker that reads the fifth partition for the `fatal`-th time ends on the spot."""
        assert os.getpid() != client_process
        if fatal and block_id == (4,):
            count = len(list(tmp_path.glob(f"read-{fatal}-*"))) + 1
            (tmp_path / f"read-{fatal}-{count}").write_text(str(os.getpid()))
            if count == fatal:
                os._exit(1)
        return part

    def lazy(data, fatal=0):
        return da.from_array(data, chunks=N // 10).map_blocks(read, fatal, meta=data[:0])

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set(scheduler=None, temporary_directory=str(tmp_path)),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **local) as cluster,
        Client(cluster) as client,
    ):
        for family in ("normal", "cauchy"):
            data = FITS[family][0]
            assert_same(compiled(family).fit(lazy(data)), expected := compiled(family).fit(data))
        frame = dd.from_pandas(pd.DataFrame(1e9 + TABLE).assign(label=WORDS), 3).persist()
        classifier = verb("classifier", "multivariate_normal", "Sigma")
        assert_same(classifier.fit(frame[[0, 1, 2]], frame.label), classifier.fit(1e9 + TABLE, WORDS))
        assert len(set(client.run(os.getpid).values())) == 2
        assert_same(compiled("cauchy").fit(lazy(data, fatal=4)), expected)
    victim, successor, later = ((tmp_path / f"read-4-{k}").read_text() for k in (4, 5, 6))
    assert victim not in (successor, later)


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_the_rows_of_a_shuffled_table_are_paired_or_refused(method):
    frame = pd.DataFrame({"x": LINE + 10 * GROUPS, "g": GROUPS, "k": range(N)})[:600]
    table, classifier = dd.from_pandas(frame, 3), verb("classifier", "normal")
    with dask.config.set({"dataframe.shuffle.method": method}):
        merged, expected = table[["x", "k"]].merge(table[["g", "k"]], on="k"), classifier.fit(frame.x, frame.g)
        assert_same(classifier.fit(merged.x, merged.g), expected)
        for call in (
            lambda: classifier.fit(merged.x.values, merged.g.values),
            lambda: classifier.fit(merged.x, frame.g.to_numpy()),
            lambda: classifier.fit(table.shuffle("k").x, table.g),
            lambda: expected.predict(merged.x),
        ):
            with pytest.raises(ValueError, match="shuffle.*persist"):
                call()
        for kept in (merged.persist(), table.shuffle("k").persist()):
            assert_same(classifier.fit(kept.x.values, kept.g.values), expected)
            assert (expected.predict(kept.x).compute() == kept.g.compute()).all()


def test_known_levels_are_kept(compiled):
    words = dd.from_pandas(pd.Series(WORDS), 2)
    known = words.astype(pd.CategoricalDtype(["oak", "yew", "elm", "ash"]))
    assert compiled("categorical").fit(known).categories == ["oak", "yew", "elm", "ash"]
    assert compiled("categorical").fit(words.astype("category")).categories == ["ash", "elm", "oak"]
