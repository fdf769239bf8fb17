"""Hand-written sheets, and the formulas on the two that prove the optimality theorems."""

import operator
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen.writing import Expected, line, say, step

FOLDER = Path(__file__).parents[2] / "derivations"
RELATIONS = {"=": np.isclose, ">=": lambda a, b: a >= b - 1e-12}


class Reader:
    """Evaluates a sheet's own formulas on a finite joint table, whose rows are x and whose columns are y."""

    def __init__(self, table, ys, rules, loss):
        self.table, self.ys, self.rules, self.loss = table, ys, rules, loss

    def mean(self, body, at):
        rows = [at["x"]] if type(body).__name__ == "Given" else range(len(self.table))
        body = body.args[0] if type(body).__name__ == "Given" else body
        cells = [(x, y, self.table[x, k]) for x in rows for k, y in enumerate(self.ys)]
        return sum(p * self(body, at | {"x": x, "y": y}) for x, y, p in cells) / sum(p for *_, p in cells)

    def call(self, name, arguments, at):
        if name == "R":
            rule = self.rules[str(arguments[0])]
            return sum(p * self.loss(self.ys[k], rule[x]) for (x, k), p in np.ndenumerate(self.table))
        if name == "ell":
            return self.loss(*(self(argument, at) for argument in arguments))
        row = self.table[at["x"]]
        if name != "p" or arguments[0].is_Symbol:
            return row.sum() if name == "p" else self.rules[name][at["x"]]
        if str(arguments[0].args[0]) == "y":
            return row[self.ys.index(at["y"])] / row.sum()
        return row[at["k"] - 1] / self.table[:, at["k"] - 1].sum()

    def __call__(self, expr, at):
        kind, args = type(expr).__name__, expr.args
        if not args:
            return at[expr.name] if expr.is_Symbol else float(expr)
        if kind in ("Expected", "Probability"):
            return self.mean(args[0], at)
        if kind == "Variance":
            body, *given = args[0].args if type(args[0]).__name__ == "Given" else args
            squared = type(args[0])(body**2, *given) if given else body**2
            return self.mean(squared, at) - self.mean(args[0], at) ** 2
        if kind == "Call":
            return self.call(args[0].name, args[1], at)
        if kind in ("Sum", "IntegralOver", "MaxOver", "ArgMax"):
            name = str(args[1][0] if kind == "Sum" else args[1])
            terms = [self(args[0], at | {name: v}) for v in (range(len(self.table)) if name == "x" else self.ys)]
            return {"MaxOver": max(terms), "ArgMax": self.ys[np.argmax(terms)]}.get(kind, sum(terms))
        values = [self(arg, at) for arg in args]
        operations = {"Equality": operator.eq, "Unequality": operator.ne, "Bracketed": float, "Indicator": float}
        return float(operations.get(kind, expr.func)(*values))

    def check(self, sheet):
        """Every displayed relation, at every cell. Returns how many there are."""
        relations, last = [], None
        for shown in (shown for own in sheet.steps for shown in own.lines):
            terms = [last if term is None else term for term in shown.terms]
            relations, last = [*relations, *zip(terms, shown.relations, terms[1:], strict=False)], terms[-1]
        for (left, relation, right), x, y in product(relations, range(len(self.table)), self.ys):
            at = {"x": x, "y": y}
            assert RELATIONS[relation](self(left, at), self(right, at)), (left, relation, right)
        return len(relations)


def table(seed):
    return np.random.default_rng(seed).dirichlet(np.ones(9)).reshape(3, 3)


@pytest.mark.parametrize("seed", range(2))
def test_the_map_rule_is_best(seed):
    joint, sheet = table(seed), runpy.run_path(FOLDER / "30_map_rule_is_optimal.py")["theorem"]
    best = joint.argmax(axis=1) + 1
    errors = {rule: 1 - sum(joint[x, k - 1] for x, k in enumerate(rule)) for rule in product((1, 2, 3), repeat=3)}
    assert min(errors, key=errors.get) == tuple(best)
    assert Reader(joint, [1, 2, 3], {"g": [2, 1, 3], "g^*": best}, operator.ne).check(sheet) > 10
    with pytest.raises(AssertionError):
        Reader(joint, [1, 2, 3], {"g": [2, 1, 3], "g^*": best % 3 + 1}, operator.ne).check(sheet)
    assert "probability one" in sheet.latex()


@pytest.mark.parametrize("seed", range(2))
def test_the_conditional_mean_is_best(seed):
    joint, sheet = table(seed), runpy.run_path(FOLDER / "34_conditional_mean_is_optimal.py")["theorem"]
    ys, random = [-1, 0.5, 4], np.random.default_rng(seed)
    mean = joint @ ys / joint.sum(axis=1)
    risks = [(joint * (ys - rule[:, None]) ** 2).sum() for rule in (mean, *(mean + random.normal(0, 0.1, (50, 3))))]
    assert np.argmin(risks) == 0
    assert Reader(joint, ys, {"g": [0.3, -2, 1], "m": mean}, lambda y, g: (y - g) ** 2).check(sheet) > 8


def test_a_sheet_by_hand(tmp_path):
    x = sp.Symbol("x")
    claim = step(say("For 100% of {}:", x), line(Expected(x**2), ">=", Expected(x) ** 2), boxed=True)
    sheet = sg.handwritten("Jensen & co", {"The claim": [claim]})
    assert r"100\%" in sheet.latex() and r"Jensen \& co" in sheet.latex() and sheet.questions == []
    assert sheet.save(tmp_path / "sheet.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda: line(1, "==", 2), "relations are"),
        (lambda: line("x", "=", 2), "SymPy terms"),
        (lambda: say("{} and {}", 1), "2 gaps"),
        (lambda: step(line(1, "<", 2)), "words and then lines"),
        (lambda: sg.handwritten("A", {"B": ["words"]}), "Wrap it"),
        (lambda: sg.handwritten("A", {"B": [step("C")]}).compile(), "no estimator"),
        (lambda: sg.handwritten("A", {"B": [step("C")]}).text(data=[1]), "no data"),
    ],
)
def test_slips_are_explained(slip, words):
    with pytest.raises(sg.SymgenError, match=words):
        slip()
