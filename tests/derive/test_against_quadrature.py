"""Set SYMGEN_INVENTED=200 for the long run, which also takes the whole scalar catalogue."""

import os

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from tests.expected import Scalar, value
from tests.invented import invent

pytestmark = pytest.mark.slow

LONG = int(os.environ.get("SYMGEN_INVENTED", "0"))
SCALAR = [
    name
    for name, family in sg.catalog.families().items()
    if len(family.data) == 1 and not family.sizes and not family.given
]
FEW = ["weibull", "laplace", "kumaraswamy", "negative_binomial"]


def members(family):
    """The second has the wider support."""
    p, q = {"m": 7} if "m" in family.known else {}, {}
    for k, (name, space) in enumerate(family.params.items()):
        first, second = (0.35, 0.6) if space.high == 1 else (1.3 + k, 0.9 + 2 * k)
        shift = 3 * (space.low == 1)
        p[str(name)], q[str(name)] = first + shift, second + shift
    if family is sg.catalog.uniform_scale:
        p, q = q, p
    return p, p | q


def agrees(found, expected):
    return np.allclose(found, expected, rtol=0, atol=2e-5 * np.max(np.abs(expected)))


def check_information(family, p):
    derivation, expected = sg.fisher(family), Scalar(family).information(p)
    assert agrees(derivation.compile().information(values=p), expected)
    if not derivation.information.has(sp.Integral, sp.Sum, sp.Derivative):
        assert agrees(value(derivation.information, p), expected)
    if derivation.regular:
        assert np.allclose(derivation.compile().bound(10, values=p) @ expected, np.eye(len(expected)) / 10, atol=1e-3)
    assert "Fisher information" in derivation.latex()


def check_divergence(family, p, q):
    derivation, (divergence, entropy) = sg.kl(family), Scalar(family).divergence_and_entropy(p, q)
    assert derivation.compile()(p, q) == pytest.approx(divergence, rel=1e-6, abs=5e-7)
    assert derivation.compile().entropy(p) == pytest.approx(entropy, rel=1e-6, abs=5e-7)
    both = dict(
        zip(derivation.symbols, [member[str(name)] for member in (p, q) for name in family.params], strict=True)
    )
    if not derivation.divergence.has(sp.Integral, sp.Sum, sp.Derivative):
        assert value(derivation.divergence, p | both) == pytest.approx(divergence, rel=1e-6, abs=5e-7)
    assert "Entropy" in derivation.latex()


@pytest.mark.parametrize("name", SCALAR if LONG else FEW)
def test_information_of_the_catalogue(name):
    family = getattr(sg.catalog, name)
    check_information(family, members(family)[0])


@pytest.mark.parametrize("name", SCALAR if LONG else FEW)
def test_divergence_of_the_catalogue(name):
    family = getattr(sg.catalog, name)
    check_divergence(family, *members(family))


@pytest.mark.parametrize("seed", range(LONG) or [0, 1, 154])
@pytest.mark.sweep(one_in=8)
def test_invented_families(seed):
    invented = invent(seed)
    p = {symbol.name: truth for symbol, truth in invented.truth.items()}
    if abs(Scalar(invented.family).mean(lambda x: 1 + 0 * x, p) - 1) > 1e-7:
        pytest.skip("Some of the mass lies nearer to an end than floating point can follow.")
    check_information(invented.family, p)
    check_divergence(invented.family, p, {name: 0.93 * truth for name, truth in p.items()})
