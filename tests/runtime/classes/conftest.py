import functools

import pandas as pd
import pytest

import symgen as sg


@pytest.fixture(scope="session")
def built():
    """The estimator of a verb for a catalogue family, made once. "normal+" is independent copies."""

    @functools.cache
    def build(verb, name, shared=(), prior=None):
        family = getattr(sg.catalog, name.rstrip("+"))
        return getattr(sg, verb)(sg.independent(family) if name.endswith("+") else family, shared, prior).compile()

    return build


@pytest.fixture
def iris(reference_data):
    table = pd.read_csv(reference_data / "iris.csv")
    return table.iloc[:, :4], table.iloc[:, 4]


@pytest.fixture
def faithful(reference_data):
    return pd.read_csv(reference_data / "faithful.csv")
