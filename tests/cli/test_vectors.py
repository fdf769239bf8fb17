"""How columns and constants become vectors and labels."""

from types import SimpleNamespace

import pytest
import sympy as sp

from symgen.algebra.spaces import Real
from symgen.cli.constants import known_values
from symgen.cli.options import Layout
from symgen.cli.sample import select_sample
from symgen.cli.table import read_table
from symgen.runtime.errors import SymgenError

d, y = sp.symbols("d y")
x, mu, S = sp.MatrixSymbol("x", d, 1), sp.IndexedBase("mu", shape=(d,)), sp.MatrixSymbol("S", d, d)


def declared(data, given=(), known=()):
    """Only the variables matter here, so there is no density."""
    return SimpleNamespace(data=data, given=dict(given), known=dict(known), params={})


@pytest.fixture
def table(write):
    return read_table(write("t.csv", ",area,y,age,w\n0,50,3,10,1\n1,70,5,20,2\n"), Layout())


def test_a_vector_takes_the_unused_columns(table):
    sample = select_sample(table, declared({x: Real}), [], [], "w", False)
    assert sample.data.to_dict("list") == {"area": [50, 70], "y": [3, 5], "age": [10, 20]}


@pytest.mark.parametrize(
    ("given", "columns"),
    [([], ["area", "age", "w"]), (["age", "area"], ["age", "area"]), (["x=age", "w"], ["age", "w"])],
)
def test_covariates_follow_the_intercept(table, given, columns):
    sample = select_sample(table, declared({y: Real}, {x: Real}), [], given, None, True)
    assert sample.data.tolist() == [3, 5]
    assert list(sample.given["x"]) == ["intercept", *columns]
    assert sample.given["x"]["intercept"].tolist() == [1, 1]


def test_two_vectors_are_not_guessed(table):
    with pytest.raises(SymgenError, match="--column"):
        select_sample(table, declared({mu: Real}, {x: Real}), [], [], None, False)


def test_categories_take_labels(write):
    table = read_table(write("t.csv", "kind\noak\nash\n"), Layout())
    family = declared({y: SimpleNamespace(categorical=True)})
    assert select_sample(table, family, [], [], None, False).data.tolist() == ["oak", "ash"]


def test_known_vectors_and_matrices():
    family = declared({x: Real}, known={mu: Real, S: Real})
    values = known_values(family, {"mu": "1, 2.5", "S": "2,0;0,1/2"})
    assert (values["mu"].tolist(), values["S"].tolist()) == ([1, 2.5], [[2, 0], [0, 0.5]])
    with pytest.raises(SymgenError, match="rows of one length"):
        known_values(family, {"mu": "1,2", "S": "1,0;1"})
