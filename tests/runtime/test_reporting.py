"""Formulas, robust errors, summaries and fitted distributions, against statsmodels, lifelines and SciPy."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import sympy as sp
from scipy import optimize, stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.othermod.betareg import BetaModel

import symgen as sg
from symgen import catalog

MODELS = {
    "poisson": lambda: catalog.poisson.link(lambda_=sp.exp),
    "logistic": lambda: catalog.logistic_regression,
    "beta": lambda: catalog.beta_mean.link(mu="logit", phi="log"),
    "truncated": lambda: sg.truncated(catalog.poisson.link(lambda_=sp.exp), low=1),
    "tobit": lambda: sg.censored(catalog.normal.link(mu=None), "interval"),
    "weibull": lambda: sg.censored(sg.truncated(catalog.weibull.link(lambda_=sp.exp))),
    "lognormal": lambda: sg.censored(sg.truncated(catalog.lognormal.link(mu=None))),
    "log_logistic": lambda: sg.censored(sg.truncated(catalog.log_logistic.link(alpha=sp.exp))),
    "lifetimes": lambda: sg.censored(catalog.exponential.link(lambda_=sp.exp)),
}


@functools.cache
def estimator(name):
    return sg.mle(MODELS[name]()).compile()


@pytest.fixture(scope="module")
def visits():
    frame = sm.datasets.randhie.load_pandas().data.iloc[::10].copy()
    frame["health"] = np.select([frame.hlthg == 1, frame.hlthf + frame.hlthp == 1], ["good", "poor"], "best")
    frame["site"] = np.arange(len(frame)) // 40
    return frame


FORMULA = "mdvis ~ health * idp + np.log1p(disea)"


def errors_for(kind, frame):
    """symgen's options, and statsmodels'."""
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": frame.site.to_numpy(), "use_correction": False}}
    return {"plain": ({}, {}), "robust": ({"errors": "robust"}, {"cov_type": "HC0"})}.get(
        kind, ({"clusters": "site"}, clustered)
    )


@pytest.mark.parametrize("kind", ["plain", "robust", "clustered"])
def test_a_count_regression_has_statsmodels_table(visits, kind):
    ours, theirs = errors_for(kind, visits)
    table = estimator("poisson").fit(visits, formula=FORMULA, **ours).summary()
    peer = smf.poisson(FORMULA, visits).fit(disp=0, **theirs)
    expected = pd.concat([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()], axis=1)
    assert list(table) == ["estimate", "stderr", "z", "p_value", "low", "high"]
    np.testing.assert_allclose(table.loc[[f"w_lambda[{name}]" for name in peer.params.index]], expected, 1e-5, 1e-12)


def test_predictions_and_wald_tests_follow_the_formula(visits):
    fit = pickle.loads(pickle.dumps(estimator("poisson").fit(visits, formula=FORMULA, errors="robust")))
    peer, new = smf.poisson(FORMULA, visits).fit(disp=0, cov_type="HC0"), visits.tail(3)[["disea", "idp", "health"]]
    np.testing.assert_allclose(fit.predict(new), peer.predict(new), 1e-7)
    np.testing.assert_allclose(fit.distribution(new).sf(40), stats.poisson(peer.predict(new)).sf(40), 1e-5)
    np.testing.assert_allclose(fit.summary().stderr["w_lambda[idp]"], peer.bse["idp"], 1e-6)
    fit = estimator("poisson").fit(visits, formula=FORMULA, errors="robust")
    found = fit.test(w_lambda=[np.nan, 0, 0, *[np.nan] * 4])
    assert found.statistic == pytest.approx(peer.wald_test(np.eye(7)[1:3], scalar=True).statistic, 1e-5)
    with pytest.raises(ValueError, match="had no level 'dead'"):
        fit.predict(new.assign(health="dead"))
    with pytest.raises(ValueError, match="no column 'idp'"):
        fit.predict(new.drop(columns="idp"))


def test_incomplete_rows_are_refused_or_counted(visits):
    fit, gaps = estimator("poisson").fit, visits.assign(health=visits.health.astype("string"))
    gaps.iloc[3, gaps.columns.get_loc("health")] = None
    with pytest.raises(ValueError, match="row 3 .* health is a missing value.*missing='drop'"):
        fit(gaps, formula=FORMULA)
    found = fit(gaps, formula=FORMULA, missing="drop", clusters=gaps.site.to_numpy())
    whole = fit(visits.drop(visits.index[3]), formula=FORMULA, clusters="site")
    pd.testing.assert_frame_equal(found.summary(), whole.summary())
    assert "Dropped 1 incomplete row." in repr(found)
    gaps.iloc[7, gaps.columns.get_loc("mdvis")] = -1
    with pytest.raises(ValueError, match="row 7 "):
        fit(gaps, formula=FORMULA, missing="drop")


@pytest.mark.parametrize("options", [{"errors": "robust"}, {"clusters": "site"}])
def test_a_weight_counts_its_row_so_many_times(visits, options):
    frame = visits.assign(times=np.arange(len(visits)) % 3)
    weighted = estimator("poisson").fit(frame, formula=FORMULA, weights="times", **options)
    repeated = estimator("poisson").fit(frame.loc[frame.index.repeat(frame.times)], formula=FORMULA, **options)
    np.testing.assert_allclose(weighted.summary(), repeated.summary(), 1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "mdvis ~ age"}, "no column 'age'"),
        ({"formula": "mdvis ~ (idp"}, "cannot be worked out"),
        ({"formula": "mdvis + idp ~ disea"}, "left side"),
        ({"formula": "~ disea"}, "which of the columns"),
        ({"formula": FORMULA, "errors": "HC3"}, "no errors='HC3'"),
        ({"formula": FORMULA, "clusters": np.zeros(2019)}, "one cluster"),
    ],
)
def test_slips_are_named(visits, options, words):
    with pytest.raises(ValueError, match=words):
        estimator("poisson").fit(visits, **options)


def test_a_function_of_the_parameters_has_its_profile_interval(compiled, visits):
    x = np.random.default_rng(0).gamma(3, 2, 25)
    fit = compiled("gamma").fit(x)
    for mean in fit.interval(params="alpha/beta")["alpha/beta"]:
        best = optimize.minimize_scalar(
            lambda a, m=mean: -stats.gamma.logpdf(x, a, scale=m / a).sum(), bounds=(0.1, 50)
        )
        assert 2 * (fit.log_likelihood + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-5)
    fit = estimator("poisson").fit(visits, formula=FORMULA)
    ratio = "exp(w_lambda[health[T.good]])"
    ends = np.array(fit.interval()["w_lambda"])[:, 1]
    assert fit.interval(params=ratio)[ratio] == pytest.approx(np.exp(ends), 1e-6)
    with pytest.raises(ValueError, match="no function of them"):
        fit.interval(params="open('x')")


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("gamma", lambda a, b: stats.gamma(a, scale=1 / b)),
        ("gumbel", stats.gumbel_r),
        ("poisson", stats.poisson),
    ],
)
def test_the_fitted_distribution_is_scipys(compiled, name, peer):
    fit = compiled(name).fit([1, 2, 2, 3, 5, 8])
    ours, peer, points = fit.distribution(), peer(*fit.params.values()), np.array([-1, 0.5, 2, 7, 30, 90])
    density = "pmf" if name == "poisson" else "pdf"
    for method in (density, "cdf", "sf"):
        np.testing.assert_allclose(
            getattr(ours, method)(points), getattr(peer, method)(points), 1e-7, 1e-16 * (method == "cdf")
        )
    assert (ours.mean(), ours.var(), ours.ppf(0.9)) == pytest.approx((peer.mean(), peer.var(), peer.ppf(0.9)), 1e-7)
    assert ours.hazard(7) == pytest.approx(getattr(peer, density)(7) / peer.sf(7 - (name == "poisson")), 1e-7)
    assert ours.rvs((4000, 2), random_state=0).mean() == pytest.approx(peer.mean(), 0.05)


def test_censored_lifetimes_are_a_poisson_regression_with_an_offset():
    frame = sm.datasets.heart.load_pandas().data
    fit = estimator("lifetimes").fit(frame, formula="survival ~ age", event="censors")
    peer = smf.poisson("censors ~ age", frame, exposure=frame.survival).fit(disp=0)
    np.testing.assert_allclose(fit.summary().iloc[:, :2], np.c_[peer.params, peer.bse], 1e-6)
    assert fit.predict(frame.head(2)) == pytest.approx(np.exp(-peer.params @ [[1, 1], frame.age[:2]]))
    assert fit.distribution(frame.head(1)).ppf(0.5) == pytest.approx(np.log(2) * fit.predict(frame.head(1))[0])


class Tobit(GenericLikelihoodModel):
    def loglikeobs(self, params):
        member = stats.norm(self.exog @ params[:-1], params[-1])
        return np.where(self.endog > 0, member.logpdf(self.endog), member.logcdf(0))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["plain", "robust", "clustered"])
@pytest.mark.parametrize("name", ["beta", "truncated", "tobit"])
def test_other_regressions_match_statsmodels(visits, name, kind):
    if name == "beta":
        frame = sm.datasets.star98.load_pandas().data
        frame = frame.assign(y=frame.NABOVE / (frame.NABOVE + frame.NBELOW), site=np.arange(len(frame)) // 10)
        arguments = {"formula": "y ~ LOWINC + PERASIAN", "x_phi": "~ LOWINC"}
        peer = BetaModel.from_formula(arguments["formula"], frame, exog_precision_formula="~ LOWINC")
    elif name == "truncated":
        frame, arguments = visits[visits.mdvis > 0], {"formula": "mdvis ~ idp + disea"}
        peer = sm.TruncatedLFPoisson.from_formula(arguments["formula"], frame)
    else:
        frame = visits.assign(least=visits.mdvis.where(visits.mdvis > 0, -np.inf))
        arguments, peer = {"formula": "least + mdvis ~ idp + disea"}, Tobit.from_formula("mdvis ~ idp + disea", frame)
    ours, theirs = errors_for(kind, frame)
    table = estimator(name).fit(frame, **arguments, **ours).summary()
    peer = peer.fit(table.estimate.to_numpy() * 1.01, method="newton", disp=0, **theirs)
    np.testing.assert_allclose(table.iloc[:, :2], np.c_[peer.params, peer.bse], 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("scheme", ["right", "late entry", "left", "interval"])
@pytest.mark.parametrize("name", ["weibull", "lognormal", "log_logistic"])
def test_survival_regressions_match_lifelines(name, scheme):
    lifelines = pytest.importorskip("lifelines")
    datasets = pytest.importorskip("lifelines.datasets")
    peer = getattr(lifelines, {"weibull": "Weibull", "lognormal": "LogNormal"}.get(name, "LogLogistic") + "AFTFitter")()
    fit = estimator(name).fit
    if scheme == "right":
        frame = datasets.load_rossi()
        ours = fit(frame, formula="week ~ fin + age + prio", event="arrest")
        peer.fit(frame, "week", "arrest", formula="fin + age + prio")
    elif scheme == "late entry":
        frame = datasets.load_multicenter_aids_cohort_study()
        ours = fit(frame, formula="T ~ center(AIDSY)", event="D", low="W")
        peer.fit(frame, "T", "D", entry_col="W", formula="center(AIDSY)")
    elif scheme == "left":
        frame = datasets.load_lcd()
        ours = fit(frame.assign(least=frame["T"] * frame.E), formula="least + T ~ group")
        peer.fit_left_censoring(frame, "T", "E", formula="group")
    else:
        frame = datasets.load_diabetes().query("left > 0")  # Its log-normal fails at zero.
        ours = fit(frame, formula="left + right ~ gender")
        peer.fit_interval_censoring(frame, "left", "right", formula="gender")
    table = ours.summary()
    shape = next(row for row in table.index if "[" not in row)
    table.loc[shape, ["estimate", "stderr"]] = (
        np.log(table.estimate[shape]),
        table.stderr[shape] / table.estimate[shape],
    )
    for (parameter, term), own in peer.summary.iterrows():
        row = table.loc[f"w_{parameter}"[:-1] + f"[{term}]" if parameter == peer._primary_parameter_name else shape]
        assert row.estimate == pytest.approx(own["coef"], abs=0.02 * row.stderr)  # lifelines stops early.
        assert row.stderr == pytest.approx(own["se(coef)"], 2e-3)
    assert -1e-7 < ours.log_likelihood - peer.log_likelihood_ < 1e-3


class TestUntidyFrames:
    FRAME = pd.DataFrame({"y": [1, 3, 9, 11, 4, 6], "dose": [1, 1, 2, 2, 3, 3], "wt.loss": [1.0, 2, 4, 3, 6, 5]})

    @pytest.fixture(scope="class")
    @classmethod
    def poisson(cls):
        return sg.mle(sg.catalog.poisson.link(lambda_="log")).compile()

    @pytest.fixture(scope="class")
    @classmethod
    def waits(cls):
        return sg.mle(sg.truncated(sg.censored(sg.catalog.exponential))).compile()

    def test_a_column_keeps_its_kind_in_new_rows(self, poisson):
        fit = poisson.fit(self.FRAME.astype({"dose": "category"}), formula="y ~ dose")
        assert fit.predict(pd.DataFrame({"dose": [1, 2, 3]})) == pytest.approx([2, 10, 5])
        with pytest.raises(ValueError, match="held numbers"):
            poisson.fit(self.FRAME, formula="y ~ dose").predict(pd.DataFrame({"dose": ["1", "2"]}))

    def test_a_term_that_pools_the_rows_is_not_worked_out_afresh(self, poisson):
        with pytest.raises(ValueError, match="from all the rows"):
            poisson.fit(self.FRAME, formula="y ~ I(dose - dose.mean())").predict(self.FRAME.head(1))
        for terms in ("center(dose)", "C(dose) + np.log(`wt.loss`)", "bs(`wt.loss`, df=3)"):
            fit = poisson.fit(self.FRAME, formula=f"y ~ {terms}")
            assert fit.predict(self.FRAME.head(1)) == pytest.approx(fit.predict(self.FRAME)[:1])

    @pytest.mark.parametrize("term", ["wt.loss", "`wt.loss`", "Q('wt.loss')", "I(`wt.loss` + 0)"])
    def test_a_name_may_have_a_dot(self, poisson, term):
        right = poisson.fit(self.FRAME.rename(columns={"wt.loss": "w"}), formula="y ~ w").log_likelihood
        assert poisson.fit(self.FRAME, formula=f"y ~ {term}").log_likelihood == pytest.approx(right)

    def test_an_open_end_is_never_dropped(self, waits):
        frame = pd.DataFrame({"lo": [2, 3, 10], "hi": [2, 3, None], "entry": [1, None, 1]})
        for options in ({"formula": "lo + hi ~ 1"}, {"formula": "lo ~ 1", "event": [1, 1, 0], "low": "entry"}):
            with pytest.raises(ValueError, match="open end"):
                waits.fit(frame, missing="drop", **options)

    @pytest.mark.parametrize(("time", "entry"), [(1, 9), (-99, 0)])
    def test_a_row_cannot_be_censored_before_it_can_be_seen(self, waits, time, entry):
        with pytest.raises(ValueError, match="the least that can be seen"):
            waits.fit([2, 3, time], event=[1, 1, 0], low=[0, 0, entry])

    def test_a_contrast_has_a_profile_interval(self, poisson):
        fit, contrast = poisson.fit(self.FRAME, formula="y ~ C(dose)"), "w_lambda[2] - w_lambda[1]"
        other = poisson.fit(self.FRAME.assign(dose=[3, 3, 1, 1, 2, 2]), formula="y ~ C(dose)")
        right = np.array(other.interval()["w_lambda"])[:, 1]
        assert fit.interval(params=contrast)[contrast] == pytest.approx(right, 1e-4)


def test_a_function_of_one_parameter_maps_its_interval(compiled):
    edge, normal = compiled("uniform_scale").fit([1, 2, 4, 3.3]), compiled("normal").fit([-1, 0.5, 1.2, -0.3, 0.1])
    assert edge.interval(params="theta/2")["theta/2"] == pytest.approx((2, 2 / 0.05**0.25))
    found, ends = normal.interval(params=["mu**2", "1/mu"]), np.array(normal.interval()["mu"])
    assert found["mu**2"] == pytest.approx((0, max(ends**2))) and found["1/mu"] == (-np.inf, np.inf)
    with pytest.raises(ValueError, match="denominator may be zero"):
        normal.interval(params="sigma/mu")


def test_a_dot_among_numbers_does_not_make_a_column_categorical():
    estimator = sg.mle(MODELS["poisson"]()).compile()
    frame = pd.DataFrame({"y": [1, 3, 9, 11, 4, 6], "dose": ["1", "1", ".", ".", "3", "3"]})
    with pytest.raises(sg.SymgenError, match=r"row 2 .* dose is '\.', among numbers"):
        estimator.fit(frame, formula="y ~ dose")
    assert estimator.fit(frame, formula="y ~ C(dose)").predict(frame) == pytest.approx([2, 2, 10, 10, 5, 5])


@pytest.mark.parametrize("errors", [{}, {"errors": "robust"}])
def test_errors_beside_a_column_far_from_zero_are_those_of_the_centred_column(errors):
    random, fit = np.random.default_rng(3), estimator("logistic").fit
    far, labels = np.column_stack([np.ones(150), 1e12 + 10 * random.random(150)]), random.random(150) < 0.5
    raw, centred = (fit(labels, x=x, **errors).stderr["w"][1] for x in (far, far - [0, 1e12]))
    assert raw == pytest.approx(centred, 3e-3)


def test_moments_and_far_tails_keep_their_digits_where_the_mass_crowds_an_end(compiled):
    fit = compiled("beta").fit([0.01, 0.6, 0.99, 1 - 1e-6, 1 - 1e-12])
    ours, peer = fit.distribution(), stats.beta(*fit.params.values())
    assert (ours.mean(), ours.var()) == pytest.approx((peer.mean(), peer.var()), 1e-11)
    fit = compiled("pareto").fit([1, 1e5, 1e10, 1e20])
    assert fit.distribution().sf(1e250) == pytest.approx(1e250 ** -fit.params["alpha"], 1e-11, abs=0)
