import functools

import pytest

import symgen as sg


@pytest.fixture(scope="session")
def asked(derived):
    """A derivation from "family" or "verb.family", made once."""

    @functools.cache
    def derivation(name):
        verb, _, family = name.rpartition(".")
        return getattr(sg, verb)(getattr(sg.catalog, family)) if verb else derived(family)

    return derivation
