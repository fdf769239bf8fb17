import pickle

import numpy as np
import pytest
import sympy as sp

import symgen as sg

ROWS = np.array([[1.0, 2], [3, 1], [0, 0]])


@pytest.mark.parametrize("mean", [[1, 0], np.array([[1.0], [0]]), sp.Matrix([1, 0])])
def test_a_vector_is_taken_in_any_form(mean):
    assert sg.catalog.multivariate_normal.fix(mu=mean).values["mu"].tolist() == [1, 0]


def test_the_estimator_carries_the_value():
    family = sg.catalog.isotropic_normal.fix(mu=[1, 0])
    estimator = pickle.loads(pickle.dumps(sg.mle(family).compile()))
    assert estimator.fit(ROWS).params == {"sigma": pytest.approx(np.sqrt(10 / 6))}


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        ("multivariate_normal", {"mu": 0}, r"shape \(d\)"),
        ("multivariate_normal", {"mu": [1, np.nan]}, "finite"),
        ("multivariate_normal", {"Sigma": np.ones((2, 3))}, r"shape \(d, d\)"),
        ("multivariate_normal", {"Sigma": [[2, 1], [0, 2]]}, "PositiveDefinite"),
        ("categorical", {"p": [0.5, 0.6]}, "Simplex"),
        ("dirichlet", {"alpha": [1, 0]}, "its space"),
    ],
)
def test_a_value_outside_its_space_or_shape_is_refused(family, values, message):
    with pytest.raises(sg.SymgenError, match=message):
        getattr(sg.catalog, family).fix(**values)


def test_a_fixed_number_still_limits_the_size():
    estimator = sg.mle(sg.catalog.wishart.fix(nu=2)).compile()
    assert estimator.fit([np.eye(2), 3 * np.eye(2)]).params["W"] == pytest.approx(np.eye(2))
    with pytest.raises(sg.SymgenError, match="nu"):
        estimator.fit([np.eye(4), 3 * np.eye(4)])
