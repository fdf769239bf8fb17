import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import symgen as sg
from symgen.sklearn import Classifier, Mixture

NO_ESTIMATE = {
    "check_sample_weights_shape": "its second column is constant within each class",
    "check_sample_weights_not_overwritten": "its second column is constant within each class",
    "check_sample_weight_equivalence_on_dense_data": "it has 30 columns, and weights that leave a class one row",
    "check_sample_weight_equivalence_on_sparse_data": "the same",
}
"""scikit-learn's own Gaussian classifiers get through these by adding a small variance, or by dropping directions."""
FOR_CLASSIFIERS = {"check_estimator_sparse_array", "check_estimator_sparse_matrix"}
"""These take any estimator with predict_proba for a classifier, and read a tag that only those have."""


@pytest.mark.parametrize(
    "estimator",
    [
        Classifier("normal"),
        Classifier("multivariate_normal"),
        Classifier("multivariate_normal", shared=("Sigma",)),
        Mixture("normal", n_init=1),
    ],
    ids=["naive", "quadratic", "linear", "mixture"],
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failures = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert (
        failures.keys() == (NO_ESTIMATE.keys() if isinstance(estimator, Classifier) else FOR_CLASSIFIERS)
        and len(results) > 30
    )
    for name, error in failures.items():
        if name in FOR_CLASSIFIERS:
            assert "multi_class" in str(error.__cause__)
        else:
            assert isinstance(error, sg.SymgenError) and "No estimate" in str(error)


def test_a_search_over_families_in_a_pipeline(iris):
    choices = [
        {"classifier__family": ["normal", sg.catalog.laplace]},
        {"classifier__family": ["multivariate_normal"], "classifier__shared": [(), ("Sigma",)]},
    ]
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier()), choices, cv=3, error_score="raise").fit(*iris)
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert search.best_params_["classifier__family"] == "multivariate_normal" and copy.score(*iris) == 0.98


def test_a_prior_on_text_columns():
    rows, labels = [["red", "big"], ["red", "small"], ["blue", "big"]], ["a", "a", "b"]
    model = Classifier("categorical", prior="conjugate", values={"alpha": 2}).fit(rows, labels)
    first, second = 2 / 3 * (1 / 6) * (2 / 6), 1 / 3 * (2 / 5) * (1 / 5)
    assert model.predict_proba([["blue", "small"]])[0, 0] == pytest.approx(first / (first + second))


def test_a_mixture_beside_scikit_learns(faithful):
    ours = Mixture("multivariate_normal", 2).fit(faithful)
    theirs = GaussianMixture(2, reg_covar=0, tol=1e-12, random_state=0).fit(faithful)
    assert ours.bic(faithful) == pytest.approx(theirs.bic(faithful))
    assert np.sort(ours.proportions_) == pytest.approx(np.sort(theirs.weights_))


def test_a_class_with_no_weight_keeps_its_column():
    rows, labels = load_iris(return_X_y=True)
    whole = Classifier("multivariate_normal", shared=("Sigma",)).fit(rows, labels, sample_weight=labels > 0)
    part = Classifier("multivariate_normal", shared=("Sigma",)).fit(rows[50:], labels[50:])
    assert list(whole.classes_) == [0, 1, 2]
    np.testing.assert_allclose(whole.predict_proba(rows), np.insert(part.predict_proba(rows), 0, 0, axis=1))
    np.testing.assert_allclose(np.exp(whole.predict_log_proba(rows)), whole.predict_proba(rows), atol=1e-12)
    assert list((rows @ whole.coef_.T + whole.intercept_).argmax(axis=1)) == list(part.predict(rows))
    cautious = Classifier(loss=[[0, 1, 1], [0.1, 0, 1], [0.1, 1, 0]]).fit(rows, labels, sample_weight=labels > 0)
    assert set(cautious.predict(rows[50:])) == {0, 1, 2}


def test_labels_and_masks_outlive_validation():
    rows, labels = load_iris(return_X_y=True, as_frame=True)
    family, spread = sg.catalog.multivariate_normal.fix("Sigma"), rows.cov()
    by_name, in_order = (Classifier(family, values={"Sigma": s}) for s in (spread[::-1], spread.to_numpy()))
    assert (by_name.fit(rows, labels).predict_proba(rows) == in_order.fit(rows, labels).predict_proba(rows)).all()
    fit = Classifier(proportions=pd.Series([0.5, 0.3, 0.2], [2, 0, 1])).fit(rows, labels)
    np.testing.assert_allclose(fit.proportions_, [0.3, 0.2, 0.5])
    with pytest.raises(ValueError, match="NaN"):
        Classifier().fit(np.ma.masked_greater(rows, 7), labels)
