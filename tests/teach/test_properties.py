"""What symgen prints it can read, and whatever it is given it returns a verdict."""

import os
import random

import pytest
import sympy as sp

import symgen as sg
from symgen import sheets
from symgen.record.steps import Step, in_short, line
from symgen.teach import evaluation
from tests.teach.test_answers import FRESH

EVERY = bool(os.environ.get("SYMGEN_LONG_TESTS"))
FAMILIES = sorted(sg.catalog.families())
VERBS = ["fisher.normal", "kl.normal", "posterior.bernoulli", "classifier.normal", "mixture.normal", "hmm.poisson"]
MODELS = [
    *(FAMILIES if EVERY else ["markov_chain", "multivariate_normal", *random.Random(0).sample(FAMILIES, 3)]),
    *VERBS,
]
SCRAPS = [
    *"()[]{}|^_+-*/=,.!'\\ <>:&;ijknx019Σ±@T\0é",
    r"\frac",
    "sum",
    "log",
    r"\hat ",
    "...",
    "max",
    " for i in ",
    "[0]",
]


@pytest.mark.parametrize("model", MODELS)
def test_every_result_reads_back_as_correct(asked, model):
    reads_back(asked(model))


def test_a_regressors_results_read_back():
    x, y, a = sp.symbols("x y a")
    joint = sg.Family(a * sp.exp(-a * x - y / x) / x, data={x: sg.Positive, y: sg.Positive}, params={a: sg.Positive})
    reads_back(sg.regressor(joint, y))
    reads_back(blocks := sg.regressor(sg.catalog.multivariate_normal, -1))
    assert blocks.check("conditional_variance", r"\Sigma_{yy} - \Sigma_{yx}\Sigma_{xx}^{-1}\Sigma_{xy}")


def reads_back(derivation):
    assert derivation.questions
    vocabulary = derivation._write.names.vocabulary
    for name, question in derivation._answer_key().items():
        answer = question.answer
        sides = answer.args if isinstance(answer, sp.Eq) else (question.name, answer)
        (shown,) = in_short(Step("", "", (), (line(sides[0], "=", sides[1]),))).lines
        for form in ("latex", "text"):
            typed = sheets.formula(shown, vocabulary, form, names=question.write.model.family.names)
            assert derivation.check(name, typed), (name, typed)


def mangled(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        text = text[:start] + chance.choice([*SCRAPS, *[""] * 10]) + text[start + chance.randint(0, 3) :]
    return text


def test_mangled_text_gets_only_verdicts(asked):
    chance, statuses = random.Random(0), set()
    cases = [case for case in FRESH if case["family"] in ("poisson", "pareto", "markov_chain", "isotropic_normal")]
    for case in chance.choices(cases, k=3000 if EVERY else 400):
        text = mangled(case["answer"], chance)
        verdict = asked(case["family"]).check(case["question"], text)
        assert (verdict.position is None) != (verdict.status == "unreadable"), text
        statuses.add(verdict.status)
    assert statuses >= {"correct", "wrong", "unreadable"}


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("x_1 + " * 200 + "1", "longer than"),
        ("(" * 30 + "xbar" + ")" * 30, "nested"),
        ("9^9^9^9", "number of more than"),
        ("2^(10^30)", "power above"),
        ("exp(exp(exp(99)))", "above"),
        ("(10^9)!", "above"),
        ("sum(x_i, i=1..1000000000)", "too many terms"),
        ("sum_{a=1}^{9000} sum_{b=1}^{9000} a b", "too many terms"),
        ("sum_{a=1}^{9000} sum_{b=1}^{9000} sum_{c=1}^0 1", "too many terms"),
        (r"\sum_{a=1,b=1}^{9000} 1", "too many terms"),
        ("eye(10^6)", "rows"),
        ("log " * 240 + "2", "nested"),
    ],
)
def test_input_past_a_limit_is_refused_before_the_work_is_done(asked, monkeypatch, text, limit):
    calls, value = [], evaluation.Evaluator.value
    monkeypatch.setattr(evaluation.Evaluator, "value", lambda *args: calls.append(0) or value(*args))
    verdict = asked("normal").check("estimate:mu", text)
    assert verdict.status == "unreadable" and limit in verdict.feedback
    assert len(calls) <= 2 * evaluation.MAX_STEPS


def test_nothing_in_an_answer_is_run(asked, tmp_path):
    target = tmp_path / "made"
    assert asked("normal").check("estimate:mu", f"open({str(target)!r}, 'w')").status == "unreadable"
    assert not target.exists()
