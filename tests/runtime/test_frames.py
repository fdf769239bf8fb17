"""Columns with names are matched by them, wherever a fit meets more data."""

import numpy as np
import pandas as pd
import pytest

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
TARGETS = TABLE @ np.array([1, 2, 3]) + np.cos(np.arange(20))


def test_predict_takes_the_columns_that_the_fit_had(compiled):
    fit = compiled("linear_regression").fit(TARGETS, x=TABLE)
    expected = TABLE.to_numpy() @ fit.params["w"]
    for covariates in (TABLE[["c", "a", "b"]], TABLE.assign(note="text"), TABLE.to_numpy()):
        np.testing.assert_allclose(fit.predict(x=covariates), expected)
        np.testing.assert_allclose(fit.predict(covariates), expected)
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
