"""Whatever has labels is matched by them: columns, the entries of arrays, and rows."""

import pickle
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import stats

import symgen as sg

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
TARGETS = TABLE @ np.array([1, 2, 3]) + np.cos(np.arange(20))
BACK = ["c", "a", "b"]
LETTERS = pd.Series(list("cccccccbba"))
FREQUENCIES = LETTERS.value_counts(normalize=True)
HEALTH = pd.Series(np.repeat(["well", "ill"], 10))
SHIFTED = TABLE + 2.0 * (HEALTH == "ill").to_numpy()[:, None]


@pytest.fixture(scope="module")
def lda():
    return sg.classifier(sg.catalog.multivariate_normal, shared=["Sigma"]).compile()


def test_predict_takes_the_columns_that_the_fit_had(compiled):
    fit = compiled("linear_regression").fit(TARGETS, x=TABLE)
    expected = TABLE.to_numpy() @ fit.params["w"]
    for covariates in (TABLE[["c", "a", "b"]], TABLE.assign(note="text"), TABLE.to_numpy()):
        assert_allclose(fit.predict(x=covariates), expected)
        assert_allclose(fit.predict(covariates), expected)
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.predict(x=TABLE.rename(columns={"b": "z"}))


def test_chunks_must_agree_on_columns_and_kinds_of_label(compiled):
    vectors, labels = compiled("multivariate_normal"), compiled("categorical")
    with pytest.raises(ValueError, match="same order"):
        vectors.statistics(TABLE) + vectors.statistics(TABLE[["c", "b", "a"]])
    with pytest.raises(ValueError, match="same order"):
        vectors.fit_many([TABLE, TABLE[["c", "b", "a"]]])
    with pytest.raises(ValueError, match="mix numbers and text"):
        labels.statistics([1, 2]) + labels.statistics(["1", "a"])


def test_text_is_not_one_label(compiled):
    with pytest.raises(ValueError, match=r"list\(text\)"):
        compiled("categorical").fit("ACGTTA")


class TestArrays:
    @pytest.mark.parametrize("p", [FREQUENCIES, FREQUENCIES.to_dict(), FREQUENCIES.to_frame()])
    def test_by_category(self, compiled, p):
        estimator = compiled("categorical")
        assert_allclose(estimator.log_likelihood(LETTERS, p=p), -8.0181855)
        assert_allclose(estimator.log_density(["c", "a"], p=p), np.log([0.7, 0.1]))
        assert_allclose(estimator.log_density(["c"], p=p, categories=["b", "c", "a"]), np.log([0.7]))
        assert 0.6 < np.mean(estimator.sample(500, seed=0, p=p) == "c") < 0.8
        assert_allclose(estimator.fit(LETTERS).test(p=p).statistic, 0, atol=1e-7)

    def test_whole_numbers_are_labels_but_a_default_index_is_not(self, compiled):
        estimator, dice = compiled("categorical"), pd.Series([3, 3, 3, 1, 1, 2])
        assert_allclose(estimator.log_density([3, 2], p=dice.value_counts(normalize=True)), np.log([1 / 2, 1 / 6]))
        assert_allclose(estimator.log_density([3, 2, 1], p=pd.Series([0.1, 0.2, 0.7])), np.log([0.7, 0.2, 0.1]))

    @pytest.mark.parametrize("labels", ["cbz", "xyz", "cbb"])
    def test_a_partial_match_is_refused(self, compiled, labels):
        p = FREQUENCIES.set_axis(list(labels))
        with pytest.raises(ValueError, match="labels|categories"):
            compiled("categorical").log_likelihood(LETTERS, p=p)
        with pytest.raises(ValueError, match="lacks 'a'"):
            compiled("categorical").fit(LETTERS).test(p=p)

    def test_both_axes_of_a_matrix(self, compiled):
        moves = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], index=["wet", "dry"], columns=["dry", "wet"])
        for A in (moves, moves.to_dict("index")):
            found = compiled("markov_chain").log_density(["dry", "wet"], prev=["wet", "dry"], A=A)
            assert_allclose(found, np.log([0.9, 0.7]))

    def test_by_column(self, compiled):
        estimator, mean, covariance = compiled("multivariate_normal"), TABLE.mean(), TABLE.cov()
        expected, other = stats.multivariate_normal(mean, covariance).logpdf(TABLE), covariance.loc[BACK, BACK]
        for Sigma in (covariance.loc[BACK, ::-1], other.reset_index(drop=True), pl.from_pandas(other)):
            assert_allclose(estimator.log_density(TABLE, mu=mean[BACK], Sigma=Sigma), expected)
            assert_allclose(estimator.log_density(TABLE.to_numpy(), mu=mean, Sigma=Sigma), expected)
        with pytest.raises(ValueError, match="lacks 'c', and also has 'z'"):
            estimator.log_density(TABLE, mu=mean.rename({"c": "z"}), Sigma=covariance)

    def test_coefficients_null_values_and_one_row(self, compiled, derived):
        estimator, w = compiled("linear_regression"), pd.Series({"c": 3, "a": 1, "b": 2})
        fit = estimator.fit(TARGETS, x=TABLE)
        assert_allclose(estimator.predict(x=TABLE, w=w, sigma=1), TABLE @ w)
        assert_allclose(fit.predict(x=TABLE[BACK].iloc[3]), fit.predict(x=TABLE)[3])
        assert fit.test(w=w.replace(2, np.nan)) == fit.test(w=[1, np.nan, 3])
        assert fit.profile("w", 2.5, entry="c") == fit.profile("w", 2.5, entry=2)
        hessian = derived("linear_regression").lambdify("hessian")
        assert_allclose(hessian(TARGETS, x=TABLE, w=w, sigma=1), hessian(TARGETS, x=TABLE, w=[1, 2, 3], sigma=1))

    def test_two_tables_along_one_axis(self):
        y, d = sp.symbols("y d")
        x, u, w, v = (sp.MatrixSymbol(name, d, 1) for name in "xuwv")
        mean = sp.Trace(w.T * x) + sp.Trace(v.T * u)
        family = sg.Family(
            sp.exp(-((y - mean) ** 2) / 2) / sp.sqrt(2 * sp.pi),
            data={y: sg.Real},
            params={w: sg.Real, v: sg.Real},
            given={x: sg.Real, u: sg.Real},
        )
        estimator, squares = sg.mle(family).compile(), (TABLE**2).set_axis(["a", "e", "f"], axis=1)
        fit = estimator.fit(TARGETS, x=TABLE, u=squares)
        expected, v = fit.predict(x=TABLE, u=squares), pd.Series(fit.params["v"], squares.columns)[::-1]
        assert_allclose(fit.predict(x=TABLE[BACK], u=squares.iloc[:, ::-1]), expected)
        assert_allclose(estimator.predict(x=TABLE, u=squares, w=fit.params["w"], v=v), expected)

    def test_a_prior(self):
        estimator = sg.posterior(sg.catalog.categorical).compile()
        fit = estimator.fit(LETTERS, alpha=pd.Series({"z": 5, "c": 4, "b": 3, "a": 2}))
        assert fit.categories == ["a", "b", "c", "z"]
        assert_allclose(fit.posterior.hyperparameters["alpha"], [3, 5, 11, 5])

    def test_a_fixed_array_also_when_exported_or_pickled(self, tmp_path):
        estimator = sg.mle(sg.catalog.multivariate_normal.fix(mu=TABLE.mean()[BACK])).compile()
        estimator.save(tmp_path / "own.py")
        exported = runpy.run_path(str(tmp_path / "own.py"))["fit"]
        for fit in (estimator.fit, exported, pickle.loads(pickle.dumps(estimator)).fit):
            assert_allclose(fit(TABLE).params["Sigma"], TABLE.cov(ddof=0))
        assert_allclose(exported(pa.table(TABLE)).params["Sigma"], TABLE.cov(ddof=0))

    def test_two_members_of_a_divergence(self, compiled):
        divergence, p = sg.kl(sg.catalog.categorical).compile(), {"p": FREQUENCIES}
        for q in ({"p": FREQUENCIES[BACK]}, {"p": [0.1, 0.2, 0.7]}, compiled("categorical").fit(LETTERS)):
            assert_allclose([divergence(p, q), divergence(q, p)], 0, atol=1e-12)

    def test_a_regressor(self):
        regressor = sg.regressor(sg.catalog.multivariate_normal, target="b").compile()
        expected, stated = regressor.fit(TABLE).predict(TABLE), {"mu": TABLE.mean()[BACK], "Sigma": TABLE.cov()}
        for rows in (TABLE, TABLE[["c", "a"]], pa.table(TABLE)):
            assert_allclose(regressor.predict(rows, **stated), expected)
        assert_allclose(regressor.fit(pa.table(TABLE)).predict(TABLE[["c", "a"]].iloc[4]), expected[4])


class TestClasses:
    def test_loss_and_proportions(self, lda):
        loss = pd.DataFrame([[0, 1], [50, 0]], index=["well", "ill"], columns=["well", "ill"])
        fit = lda.fit(SHIFTED, HEALTH, loss=loss, proportions=pd.Series({"well": 0.9, "ill": 0.1}))
        assert (fit.loss.tolist(), fit.proportions.tolist()) == ([[0, 50], [1, 0]], [0.1, 0.9])
        with pytest.raises(ValueError, match="lacks 'ill'"):
            lda.fit(SHIFTED, HEALTH, loss=loss.rename(columns={"ill": "sick"}))

    def test_stated_and_null_parameters(self, lda):
        fit, means = lda.fit(SHIFTED, HEALTH), SHIFTED.groupby(HEALTH, sort=False).mean()[BACK]
        Sigma = pd.DataFrame(fit.params["Sigma"], TABLE.columns, TABLE.columns)
        stated = lda.with_params(mu=means, Sigma=Sigma, classes=["ill", "well"])
        assert_allclose(stated.predict_proba(SHIFTED), fit.predict_proba(SHIFTED))
        assert list(lda.with_params(mu=means, Sigma=Sigma).predict(SHIFTED)) == list(fit.predict(SHIFTED))
        assert_allclose(fit.test(mu=means).statistic, 0, atol=1e-6)

    def test_first_values(self, compiled):
        with pytest.raises(ValueError, match="lacks 'c'"):
            compiled("logistic_regression").fit(TARGETS > 9, x=TABLE, start={"w": dict.fromkeys("abz", 0)})
        mixture, means = sg.mixture(sg.catalog.multivariate_normal).compile(), SHIFTED.groupby(HEALTH).mean()
        start = {"mu": means[BACK], "proportions": {"well": 0.3, "ill": 0.7}}
        fit = mixture.fit(SHIFTED, start=start, steps=0)
        assert_allclose(fit.params["mu"], means)
        assert_allclose(fit.proportions, [0.7, 0.3])
        stated = start | {"Sigma": dict.fromkeys(["well", "ill"], SHIFTED.cov(ddof=0).loc[BACK, BACK])}
        assert_allclose(mixture.log_likelihood(SHIFTED, **stated), fit.log_likelihood)

    def test_hidden_states(self):
        emissions = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], index=["sun", "rain"], columns=["walk", "read"])
        moves = pd.DataFrame([[0.6, 0.4], [0.3, 0.7]], index=["rain", "sun"], columns=["rain", "sun"])
        stated = {"p": emissions, "transitions": moves, "initial": {"rain": 0, "sun": 1}}
        found = sg.hmm(sg.catalog.categorical).compile().log_likelihood(["walk", "walk"], **stated)
        assert_allclose(found, np.log(0.9 * (0.7 * 0.9 + 0.3 * 0.2)))


class TestRows:
    NAMED = TABLE.assign(y=TARGETS, weight=np.arange(20.0), health=HEALTH).rename("row {}".format)
    MIXED = NAMED.sample(frac=1, random_state=0)

    def test_weights_covariates_and_labels_follow_the_data(self, compiled, lda):
        def fits(other):
            line = compiled("linear_regression").fit(self.NAMED.y, x=other[BACK], weights=other.weight)
            many = compiled("normal").fit_many(self.NAMED[BACK].T, weights=other.weight)
            classes = lda.fit(self.NAMED[BACK], other.health, weights=other.weight)
            chances = line.estimator.cdf(self.NAMED.y[:3], x=other[BACK][other.weight < 3], **line.params)
            return [*chances, *line.params["w"], *many.params["mu"], *classes.params["mu"].flat]

        assert_allclose(fits(self.MIXED), fits(self.NAMED))

    def test_an_index_that_may_only_number_the_rows_is_ambiguous(self, compiled):
        with pytest.raises(ValueError, match="another order.*to_numpy"):
            compiled("linear_regression").fit(TARGETS.sort_values(), x=TABLE)

    def test_rows_dropped_from_each_on_its_own(self, compiled):
        with pytest.raises(ValueError, match="only some"):
            compiled("normal").fit(self.NAMED.y.drop("row 3"), weights=self.NAMED.weight.drop("row 9"))

    def test_a_lag_goes_by_position(self, compiled):
        fit = compiled("markov_chain").fit(LETTERS[:-1], prev=LETTERS[1:])
        assert_allclose(fit.params["A"], [[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]])


class TestTypes:
    LEVELS = ["low", "mid", "high", "top"]
    GRADES = pd.Categorical(["high", "low", "high", "mid"], LEVELS, ordered=True)

    @pytest.mark.parametrize(
        "grades",
        [GRADES, pd.DataFrame({"grade": GRADES}), pa.array(GRADES), pl.Series(list(GRADES), dtype=pl.Enum(LEVELS))],
    )
    def test_levels_and_their_order_are_kept(self, compiled, grades):
        fit = compiled("categorical").fit(grades)
        assert fit.categories == self.LEVELS
        assert_allclose(fit.params["p"], [0.25, 0.25, 0.5, 0])
        assert_allclose(compiled("categorical").fit_many([grades, grades]).params["p"][1], fit.params["p"])

    def test_intervals_as_levels(self, compiled):
        bins = pd.cut(TARGETS, [-99, -50, 0, 99])
        assert_allclose(
            compiled("categorical").log_density(bins, p=bins.value_counts() / 20).sum(),
            compiled("categorical").fit(bins).log_likelihood,
        )

    def test_classes_in_the_order_of_the_levels(self, lda):
        labels = pd.Categorical(HEALTH, ["well", "unseen", "ill"])
        assert lda.fit(SHIFTED, labels).classes.tolist() == ["well", "ill"]

    def test_a_masked_value_is_missing(self, compiled, lda):
        masked = np.ma.masked_where(TABLE.b[4] == TABLE, TABLE)
        calls = [
            lambda: compiled("multivariate_normal").fit(list(masked)),
            lambda: compiled("categorical").fit(np.ma.masked_equal(list("aaaabc"), "b")),
            lambda: lda.fit(SHIFTED, np.ma.array(HEALTH, mask=np.arange(20) == 4)),
        ]
        for call in calls:
            with pytest.raises(ValueError, match="row 4.*missing"):
                call()
        with pytest.raises(ValueError, match="nan"):
            lda.with_params(mu=masked[3:5], Sigma=np.eye(3))
        with pytest.raises(ValueError, match="finite"):
            sg.catalog.multivariate_normal.fix(mu=masked[4])

    @pytest.mark.parametrize("table", [pa.table, pa.RecordBatch.from_pandas, pl.from_pandas])
    def test_other_tables(self, compiled, table):
        some = TABLE.iloc[[0, 2, 3, 7, 8, 9, 15]]  # Arrow keeps such an index as a column.
        fit = compiled("linear_regression").fit(table(TARGETS[some.index].to_frame("y")), x=table(some))
        assert_allclose(fit.params["w"], np.linalg.lstsq(some, TARGETS[some.index])[0])
        assert_allclose(fit.predict(table(TABLE[BACK])), TABLE @ fit.params["w"])


class TestKeywordsAsNames:
    WAITS = [0.5, 1.0, 2.5, 4.0]

    def test_of_a_fit(self, compiled):
        fit = compiled("exponential").fit(self.WAITS, start={"lambda_": 1})
        assert (fit.params["lambda_"], fit.stderr["lambda_"]) == pytest.approx((0.5, 0.25))
        assert fit.test(lambda_=1) == fit.test({"lambda": 1})
        assert fit.interval(params="lambda_") == fit.interval()
        assert fit.profile("lambda_", 1) == pytest.approx(-8)

    def test_of_a_derivation(self, derived):
        derivation, weibull = derived("exponential"), sg.catalog.weibull
        assert derivation.lambdify("gradient:lambda_")(self.WAITS, lambda_=1) == pytest.approx(-4)
        assert derivation.lambdify("hessian:lambda_")(self.WAITS, lambda_=1) == pytest.approx(-4)
        assert derivation.lambdify("estimate:1/lambda_")(self.WAITS) == pytest.approx(2)
        assert derivation.check("estimate:lambda_", "1/xbar").status == "correct"
        assert derivation.latex(names={"lambda_": "rho"}) == derivation.latex(names={"lambda": "rho"})
        assert repr(weibull.fix(lambda_=2)) == repr(weibull.fix({"lambda": 2}))
        assert "lambda" in weibull.fix("lambda_").known

    def test_of_the_other_verbs(self):
        family = sg.catalog.exponential
        assert sg.fisher(family).lambdify("information:lambda_")(lambda_=2) == pytest.approx(0.25)
        prior = sg.posterior(family, {"lambda_": sg.catalog.exponential.fix(lambda_=2)})
        assert prior.lambdify("estimate:lambda_")(self.WAITS) == pytest.approx(0.4)
        found = sg.mixture(family).compile().log_density([0], lambda_=[1, 3])
        assert found == pytest.approx(np.log([2]))

    def test_a_variable_with_that_very_name(self):
        x, rate = sp.symbols("x lambda_")
        family = sg.Family(rate * sp.exp(-rate * x), data={x: sg.Positive}, params={rate: sg.Positive})
        assert sg.mle(family).compile().fit(self.WAITS).test(lambda_=0.5).statistic == pytest.approx(0)
