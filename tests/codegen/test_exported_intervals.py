"""A saved estimator has the same intervals and draws, without symgen."""

import runpy

import numpy as np
import pytest

DATA = [1, 2, 2, 4, 9, 17]


@pytest.mark.parametrize(("name", "method"), [("poisson", "exact"), ("laplace", "profile"), ("pareto", "profile")])
def test_a_saved_module_has_intervals_and_draws(compiled, tmp_path, name, method):
    estimator = compiled(name)
    path = estimator.save(tmp_path / "saved.py")
    assert "import symgen" not in path.read_text() and "from symgen" not in path.read_text()
    module = runpy.run_path(str(path))
    own, saved = estimator.fit(DATA), module["fit"](DATA)
    assert saved.interval(method=method) == own.interval(method=method)
    assert np.array_equal(saved.covariance, own.covariance)
    assert np.array_equal(
        module["sample"](5, seed=1, values=own.params), estimator.sample(5, seed=1, values=own.params)
    )
    assert module["quantile"](0.3, values=own.params) == estimator.quantile(0.3, values=own.params)
