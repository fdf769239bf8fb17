"""Risks against scikit-learn, SciPy and statsmodels, and the refusals of those with no minimum."""

import pickle
import runpy
import tracemalloc
from copy import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from scipy import optimize, special
from sklearn import isotonic, linear_model, neighbors, svm
from sklearn.metrics.pairwise import rbf_kernel

import symgen as sg
from symgen.record.steps import Evidence
from symgen.runtime.risk import model
from tests.formulas import risks
from tests.formulas.risks import bias, linear, margin, residual, t, w, y

NAMES = [name for name, own in vars(risks).items() if getattr(own, "__module__", "") == risks.__name__][1:]
_random = np.random.default_rng(0)
X, NEW = _random.normal(size=(120, 3)), _random.normal(size=(30, 3))
VALUES = X @ [1.5, -1, 0] + 0.5 + _random.standard_t(3, 120)
SIGNS, SEPARABLE = np.sign(VALUES), np.sign(X @ [1.5, -1, 0] + 0.5)
GROUPS, DESIGN = np.arange(120) % 6, np.column_stack([X, np.ones(120)])
rare = pytest.mark.sweep(one_in=4)


@cache
def derived(name):
    found = getattr(risks, name)()
    return found if isinstance(found, sg.Derivation) else sg.minimise(found)


def fitted(name, data=VALUES, x=X, **arguments):
    return derived(name).compile().fit(data, x=x, **arguments)


def coefficients(fit):
    return np.append(fit.params["w"], fit.params["bias"])


def least(function, start=(0.1, 0.1, 0.1, 0.1), **options):
    return optimize.minimize(function, start, method="SLSQP", tol=1e-12, options={"maxiter": 500}, **options).fun


@pytest.mark.sweep(one_in=1000)
@pytest.mark.parametrize("name", NAMES)
def test_every_box_is_checked(name):
    boxes = [step for step in derived(name).steps if step.boxed]
    assert boxes and [step.rule for step in boxes if step.evidence != Evidence.CHECKED] == []


@pytest.mark.parametrize("kernel", [None, partial(rbf_kernel, gamma=0.5)])
def test_the_svm_matches_svc(kernel):
    fit, peer = (
        fitted("svm", SIGNS, C=2, kernel=kernel),
        svm.SVC(C=2, kernel=kernel or "linear", tol=1e-10).fit(X, SIGNS),
    )
    assert fit.predict(x=NEW) == pytest.approx(peer.decision_function(NEW), abs=1e-4)
    assert fit.support.tolist() == sorted(peer.support_) and ("w" in fit.params) == (kernel is None)
    assert fit.multipliers["alpha"][peer.support_] == pytest.approx(abs(peer.dual_coef_[0]), abs=1e-3)


def test_the_gap_is_the_objective_less_the_dual():
    fit = fitted("svm", SIGNS, C=2)
    alpha = fit.multipliers["alpha"]
    dual = alpha.sum() - np.sum((alpha * SIGNS @ X) ** 2) / 2
    assert 0 <= fit.gap < 1e-8 * fit.objective and dual == pytest.approx(fit.objective, rel=1e-8)
    assert alpha @ SIGNS == pytest.approx(0, abs=1e-7) and alpha.min() == 0 and alpha.max() <= 2 + 1e-9


@pytest.mark.parametrize("scale, offset", [(1e-5, 0), (1, 1e4), (1e6, 0)])
def test_a_hard_margin_does_not_depend_on_units(scale, offset):
    peer = svm.SVC(C=1e9, kernel="linear", tol=1e-10).fit(X, SEPARABLE)
    assert fitted("hard_margin", SEPARABLE, X * scale + offset).params["w"] * scale == pytest.approx(
        peer.coef_[0], rel=1e-3
    )
    soft = fitted("svm", SEPARABLE, X * scale + offset, C=1e6 / scale**2)
    assert soft.params["w"] * scale == pytest.approx(peer.coef_[0], rel=1e-3)


def test_weights_repeat_rows():
    counts = np.arange(120) % 3
    fit, repeated = (
        fitted("svm", SIGNS, C=1, weights=counts),
        fitted("svm", SIGNS.repeat(counts), X.repeat(counts, 0), C=1),
    )
    assert (
        coefficients(fit) == pytest.approx(coefficients(repeated), abs=1e-7) and not fit.multipliers["alpha"][::3].any()
    )


@pytest.mark.parametrize("signs", [SEPARABLE, SIGNS])
def test_the_perceptron_takes_the_textbook_steps(signs):
    fit, peer = fitted("perceptron", signs, epochs=200), linear_model.Perceptron(shuffle=False, tol=None, max_iter=200)
    assert coefficients(fit) == pytest.approx(np.append(peer.fit(X, signs).coef_, peer.intercept_))
    assert fit.converged == (signs is SEPARABLE)


def test_the_lasso_has_exact_zeros():
    fit, peer = fitted("lasso", C=30), linear_model.Lasso(30 / 120, tol=1e-12).fit(X, VALUES)
    assert (
        coefficients(fit) == pytest.approx(np.append(peer.coef_, peer.intercept_), abs=1e-8) and fit.params["w"][2] == 0
    )


PEERS = {
    "svr": (VALUES, {"C": 2, "epsilon": 0.5}, svm.SVR(kernel="linear", C=2, epsilon=0.5, tol=1e-10)),
    "ridge_regression": (VALUES, {"C": 7}, linear_model.Ridge(7)),
    "nonnegative": (VALUES, {}, linear_model.LinearRegression(positive=True)),
    "pinball": (VALUES, {"tau": 0.77}, linear_model.QuantileRegressor(quantile=0.77, alpha=0)),
    "logistic": (SIGNS, {}, linear_model.LogisticRegression(C=np.inf, tol=1e-12)),
}


@rare
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", PEERS)
def test_estimates_match_scikit_learn(name):
    data, constants, peer = PEERS[name]
    fit = fitted(name, data, **constants)
    assert coefficients(fit) == pytest.approx(np.append(peer.fit(X, data).coef_, peer.intercept_), abs=1e-4)
    assert fit.gap < 1e-7 * fit.objective


def misfit(v):
    return VALUES - DESIGN @ v[:4]


def at_least_zero(function):
    return {"type": "ineq", "fun": function}


def least_within_budget():
    corners = np.array([(a, b, c) for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)])
    limits = [at_least_zero(lambda v: 1 - corners @ v[:3]), {"type": "eq", "fun": lambda v: v[0] - v[3]}]
    return least(lambda v: np.mean(misfit(v) ** 2), constraints=limits) * 120


OBJECTIVES = {
    "squared_hinge": (
        SIGNS,
        {},
        lambda: least(lambda v: np.sum(np.maximum(0, 1 - SIGNS * (DESIGN @ v)) ** 2) + v[:3] @ v[:3] / 2),
    ),
    "huber": (VALUES * 1e4, {"C": 1e3}, lambda: 1e8 * least(lambda v: special.huber(0.1, misfit(v)).sum())),
    "chebyshev": (
        VALUES,
        {},
        lambda: least(
            lambda v: v[4],
            [0, 0, 0, 0, 50],
            constraints=at_least_zero(lambda v: np.append(v[4] - misfit(v), v[4] + misfit(v))),
        ),
    ),
    "budget": (VALUES, {}, least_within_budget),
    "ball": (
        VALUES,
        {},
        lambda: least(
            lambda v: np.log(np.cosh(misfit(v))).sum(), constraints=at_least_zero(lambda v: 1 - v[:3] @ v[:3])
        ),
    ),
    "group_lasso": (
        VALUES,
        {"C": 30},
        lambda: least(lambda v: np.sum(misfit(v) ** 2) / 2 + 30 * np.linalg.norm(v[:3])),
    ),
}


@rare
@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives_match_an_optimiser(name):
    data, constants, reference = OBJECTIVES[name]
    fit = fitted(name, data, **constants)
    assert fit.objective == pytest.approx(reference(), rel=1e-6) and fit.gap < 1e-6 * fit.objective


@rare
def test_a_norm_can_be_least_at_zero():
    assert fitted("group_lasso", C=3000).params["w"] == pytest.approx([0, 0, 0], abs=1e-8)


@rare
def test_a_risk_that_is_not_convex_has_no_gap():
    fit = fitted("capped", 500 + DESIGN @ [3, 2, 1, 0] + 1000 * (GROUPS == 0), C=1)
    assert fit.gap is None and coefficients(fit) == pytest.approx([3, 2, 1, 500])


@rare
def test_the_least_enclosing_ball():
    fit = derived("enclosing").compile().fit([[0, 0], [4, 0], [2, 1], [1, -1]])
    assert fit.params["c"] == pytest.approx([2, 0], abs=1e-6) and fit.objective == pytest.approx(4)


@rare
def test_a_simplex():
    returns = np.exp(X * [0.3, 0.3, 0.01] + [0.03, 0.03, -0.2])
    fit, limits = derived("portfolio").compile().fit(returns), {"type": "eq", "fun": lambda v: v.sum() - 1}
    assert fit.objective == pytest.approx(
        least(lambda v: -np.log(returns @ v).sum(), [0.3] * 3, bounds=[(0, 1)] * 3, constraints=limits)
    )
    assert fit.params["p"][2] == 0 and fit.params["p"].sum() == pytest.approx(1)


def test_ordered_means_match_isotonic_regression():
    fit, means = (
        derived("ordered_means").compile().fit(VALUES, g=GROUPS),
        isotonic.IsotonicRegression().fit_transform(GROUPS, VALUES),
    )
    assert fit.params["mu"] == pytest.approx(means[:6]) and fit.params["sigma"] == pytest.approx(np.std(VALUES - means))
    assert fit.log_likelihood == pytest.approx(-60 * np.log(2 * np.pi * np.e * np.var(VALUES - means)))


@rare
def test_neighbouring_entries_fuse():
    fit = derived("fused").compile().fit([1, 1.2, 5, 5.1], g=range(4), C=0.5)
    assert fit.params["mu"] == pytest.approx([1.35, 1.35, 4.8, 4.8])


def test_a_density_need_only_be_one_where_its_inequalities_hold():
    p, q = sp.symbols("p q")
    chances = sp.Piecewise((p, sp.Eq(y, 0)), (q, sp.Eq(y, 1)), (1 - p - q, True))
    roles = {"data": {y: {0, 1, 2}}, "params": {p: sg.Positive, q: sg.Positive}}
    fit = sg.mle(sg.Family(chances, **roles, constraints=[p <= q, p + q <= 1])).compile().fit([0, 0, 0, 1, 2])
    assert fit.params == pytest.approx({"p": 0.4, "q": 0.4})


def test_quantile_regression_matches_statsmodels():
    fit = derived("quantile_regression").compile().fit(VALUES, x=DESIGN, tau=0.77)
    assert fit.params["w"] == pytest.approx(sm.QuantReg(VALUES, DESIGN).fit(q=0.77, p_tol=1e-10).params, abs=1e-4)


REFUSALS = {
    "infeasible.*no margin separates": lambda: fitted("hard_margin", SIGNS),
    "keeps falling.*separable": lambda: fitted("logistic", SEPARABLE),
    "keeps falling as w": lambda: fitted(
        "logistic", np.append(SIGNS, 1), np.block([[X, np.zeros((120, 1))], [0, 0, 0, 1]])
    ),
    "keeps falling.*infinity": lambda: (
        sg.minimise(linear(-y * margin + sp.Abs(margin) / 100)).compile().fit(SIGNS, x=X)
    ),
    "t goes to 0.*leaves out": lambda: (
        sg.minimise(linear(residual**2 + t, params={t: sg.Positive})).compile().fit(VALUES, x=X)
    ),
    "infeasible.*Remove or relax": lambda: (
        sg.minimise(linear(residual**2, constraints=[bias >= 1, bias + w[0, 0] ** 2 <= 0])).compile().fit(VALUES, x=X)
    ),
    "Write it with >=": lambda: sg.minimise(linear(residual**2, constraints=[bias > 3])).compile().fit(VALUES, x=X),
    "jumps.*surrogate": lambda: sg.minimise(linear(sp.Heaviside(-y * margin), {-1, 1})),
    "kink where its cases meet": lambda: sg.minimise(
        linear(sp.Piecewise((residual**2, residual > 0), (-residual, True)))
    ),
    "inner products": lambda: fitted("lasso", C=1, kernel=rbf_kernel),
    "not positive semidefinite": lambda: fitted("svm", SIGNS, C=1, kernel=lambda a, b: np.tanh(a @ b.T)),
    "GiB of memory": lambda: fitted("svm", np.tile(SIGNS, 500), np.tile(X, (500, 1)), C=1, kernel=rbf_kernel),
    "only sg.mle takes": lambda: sg.classifier(
        sg.Family(
            sp.exp(-((y - t) ** 2) / 2) / sp.sqrt(2 * sp.pi),
            data={y: sg.Real},
            params={t: sg.Real},
            constraints=[t >= 1],
        )
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals(cause):
    with pytest.raises(sg.SymgenError, match=cause):
        REFUSALS[cause]()


def test_a_cubic_in_years_is_right_or_refused():
    estimator = sg.minimise(linear(residual**2)).compile()
    for years in (2000 + 10 * X).T:
        try:
            fit = estimator.fit(VALUES, x=np.vander(years, 4)[:, :3])
        except sg.SymgenError as refusal:
            assert "nearly collinear" in str(refusal)
        else:
            assert fit.objective == pytest.approx(
                np.sum((VALUES - np.polynomial.Polynomial.fit(years, VALUES, 3)(years)) ** 2), rel=1e-5
            )


@pytest.mark.parametrize("offset", [1e3, 1e6, 1e8, 1e10])
@rare
def test_a_far_covariate_is_right_or_refused(offset):
    try:
        fit = fitted("ridge_regression", x=X + [offset, 0, 0], C=1)
    except sg.SymgenError as refusal:
        assert offset > 1e6 and "Centre" in str(refusal)
    else:
        assert fit.params["w"] == pytest.approx(linear_model.Ridge(1).fit(X, VALUES).coef_, abs=1e-4)


@pytest.mark.parametrize(
    "name, question, answer, is_right",
    [
        ("svm", "estimate:w", "sum_i alpha_i y_i x_i", True),
        ("svm", "estimate:w", "sum_i alpha_i x_i", False),
        ("svm", "dual", "sum_i alpha_i - 1/2 sum_i sum_j alpha_i alpha_j y_i y_j x_i^T x_j", True),
        ("svm", "dual", "sum_i alpha_i - sum_i sum_j alpha_i alpha_j y_i y_j x_i^T x_j", False),
        ("svm", "gradient:bias", "-sum_i alpha_i y_i", True),
        (
            "svm",
            "lagrangian",
            "w^T w/2 + C sum_i xi_i - sum_i alpha_i (y_i (w^T x_i + bias) - 1 + xi_i) - sum_i beta_i xi_i",
            True,
        ),
        ("svm", "lagrangian", "w^T w/2 + C sum_i xi_i - sum_i alpha_i (y_i (w^T x_i + bias) - 1 + xi_i)", False),
        ("perceptron", "update:w", "w + y x", True),
        ("perceptron", "update:w", "w + y_i x_i", True),
        ("perceptron", "update:w", "w - y x", False),
    ],
)
def test_answers(name, question, answer, is_right):
    assert derived(name).check(question, answer).status == ("correct" if is_right else "wrong")


def test_the_results_are_expressions():
    found = derived("svm")
    assert str(found.dual_constraints) == "[Eq(Sum(alpha[i]*y[i], (i, 1, n)), 0), alpha[i] <= C, alpha[i] >= 0]"
    assert not found.dual.has(w) and found.lagrangian.has(w) and found.estimates["w"].shape == w.shape


def test_a_fit_is_pickled_and_exported(tmp_path):
    fit = fitted("svm", SIGNS, C=1, kernel=rbf_kernel)
    exported = runpy.run_path(fit.estimator.save(tmp_path / "svm.py"))["fit"](SIGNS, x=X, C=1, kernel=rbf_kernel)
    for other in (pickle.loads(pickle.dumps(fit)), exported):
        assert other.predict(x=NEW) == pytest.approx(fit.predict(x=NEW))


@pytest.mark.parametrize("columns", [3, 20])
def test_nearest_neighbours_match_scikit_learn(compiled, columns):
    rows, queries = np.split(np.random.default_rng(1).normal(size=(500, columns)) + 100, [300])
    labels = np.array(["ash", "elm", "oak"])[np.digitize(rows[:, 0], [99.5, 100.5])]
    fits = compiled("categorical").fit_near(labels, near=rows, at=queries, neighbours=5)
    peer = neighbors.KNeighborsClassifier(5).fit(rows, labels)
    assert np.array_equal(fits.params["p"], peer.predict_proba(queries)) and fits.categories == ["ash", "elm", "oak"]
    assert np.array_equal(fits.neighbours, peer.kneighbors(queries)[1])
    assert fits[150].params["p"].tolist() == fits.params["p"][150].tolist()


def test_any_family_is_fitted_to_neighbours(compiled):
    means = compiled("normal").fit_near(VALUES, near=X, at=NEW, neighbours=9).params["mu"]
    assert means == pytest.approx(neighbors.KNeighborsRegressor(9).fit(X, VALUES).predict(NEW))
    lines = compiled("linear_regression").fit_near(VALUES, x=DESIGN, near=X, at=NEW, neighbours=20)
    assert lines.params["w"][4] == pytest.approx(
        np.linalg.lstsq(DESIGN[lines.neighbours[4]], VALUES[lines.neighbours[4]])[0]
    )


@pytest.mark.parametrize(("name", "known"), [("svm", {"C": 0.5}), ("logistic", {}), ("pinball", {"tau": 0.3})])
def test_online_steps_are_the_same_row_by_row_as_by_looking_ahead(name, known):
    estimator = sg.minimise(getattr(risks, name)(), method="online").compile()
    (general := copy(estimator)).kernels = replace(estimator.kernels, row_steps=None)
    found, right = (own.fit(SEPARABLE, x=X, epochs=3, rate=0.1, **known) for own in (estimator, general))
    assert estimator.kernels.row_steps and found.updates == right.updates
    assert coefficients(found) == pytest.approx(coefficients(right), rel=1e-10)


@pytest.mark.parametrize(("gamma", "C"), [(0.2, 1), (0.5, 100), (0.05, 0.01)])
def test_a_kernel_fit_by_multipliers_is_the_interior_points(monkeypatch, gamma, C):
    random, kernel = np.random.default_rng(0), partial(rbf_kernel, gamma=gamma)
    rows = random.normal(size=(100, 5))
    signs, estimator = np.sign(rows[:, 0] + random.normal(0.5, size=100)), sg.minimise(risks.svm()).compile()
    with monkeypatch.context() as patch:
        patch.delattr(model, "interior_point")
        found = estimator.fit(signs, x=rows, C=C, kernel=kernel)
    monkeypatch.setattr(model, "by_multipliers", lambda *_: None)
    right = estimator.fit(signs, x=rows, C=C, kernel=kernel)
    assert found.objective == pytest.approx(right.objective, rel=1e-8) and np.array_equal(found.support, right.support)
    assert found.predict(x=rows) == pytest.approx(right.predict(x=rows), abs=1e-5)


def test_online_steps_are_the_same_in_a_compiled_loop_whatever_the_names():
    rows, signs = sp.MatrixSymbol("zip", *w.shape), sp.Symbol("updates")
    risk = sg.Risk(sp.Max(0, -signs * sp.Trace(w.T * rows)), {signs: {-1, 1}}, {w: sg.Real}, {rows: sg.Real})
    estimator, peer = (
        sg.minimise(risk, method="online").compile(),
        partial(linear_model.Perceptron, fit_intercept=False),
    )
    right = peer(shuffle=False, tol=None, max_iter=3).fit(X, SEPARABLE).coef_[0]
    for backend in ("numpy", "numba"):
        with sg.using(backend=backend):
            assert estimator.fit(SEPARABLE, zip=X, epochs=3).params["w"] == pytest.approx(right)


def test_a_kernel_regression_with_a_tube_is_solved_by_its_multipliers(monkeypatch):
    monkeypatch.delattr(model, "interior_point")
    fit = fitted("svr", C=2, epsilon=0.5, kernel=partial(rbf_kernel, gamma=0.5))
    peer = svm.SVR(C=2, epsilon=0.5, gamma=0.5, tol=1e-10).fit(X, VALUES)
    assert fit.predict(x=NEW) == pytest.approx(peer.predict(NEW), abs=1e-5)
    assert fit.support.tolist() == sorted(peer.support_)


def test_a_predictor_that_has_a_rows_own_length_keeps_all_its_features():
    distance = sp.Trace((risks.x - risks.c).T * (risks.x - risks.c))
    risk = sg.Risk(distance * y, {y: sg.Positive}, {risks.c: sg.Real}, {risks.x: sg.Real}, predictor=distance)
    fit, gram = sg.minimise(risk).compile().fit(np.ones(30), x=NEW, kernel=rbf_kernel), rbf_kernel(NEW)
    assert fit.predict(x=NEW) == pytest.approx(1 - 2 * gram.mean(axis=0) + gram.mean())


def test_a_loss_in_cases_takes_no_matrix_for_each_row():
    rows, fit = np.random.default_rng(0).normal(size=(2000, 60)), derived("huber").compile().fit
    tracemalloc.start()
    try:
        fit(rows[:, 0] + rows[::-1, 1], x=rows, C=1)
        assert tracemalloc.get_traced_memory()[1] < 10 * rows.nbytes
    finally:
        tracemalloc.stop()
