"""Verdicts on typed answers, each from a real derivation."""

import json
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen.teach.mistakes import MISTAKES

pytestmark = pytest.mark.slow

DATA = Path(__file__).parent / "data"
LECTURE, FRESH = (json.loads((DATA / f"{name}_answers.json").read_text("utf-8")) for name in ("lecture", "fresh"))
STATUSES = {"+": "correct", "-": "wrong", "?": "unreadable", "~": "undecided"}


def blocks_in(name):
    return [block.splitlines() for block in f"\n{(DATA / name).read_text('utf-8')}".split("\n# ")[1:]]


def spellings():
    for heading, *lines in (*blocks_in("spellings.txt"), *blocks_in("mixed_answers.txt")):
        expected = {line[2:].replace("␤", "\n"): STATUSES[line[0]] for line in lines}
        yield pytest.param(*heading.split(), expected, id=heading)


@pytest.fixture(scope="module")
def lectures(asked):
    features = sg.independent(sg.catalog.bernoulli)
    return {
        "naive_bayes": sg.classifier(features, names={"p_1": "alpha", "p_2": "beta"}),
        "information": asked("fisher.normal"),
        "known_sigma": sg.fisher(sg.catalog.normal.fix("sigma")),
    }


@pytest.mark.parametrize("case", LECTURE, ids=range(len(LECTURE)))
def test_answers_to_the_lectures_questions(asked, lectures, case):
    derivation = lectures.get(case["model"]) or asked(case["model"])
    verdict = derivation.check(case["question"], case["answer"], all_constants=True, names={"K": "r"})
    assert (verdict.status, verdict.mistake) == ("correct" if case["correct"] else "wrong", case["code"])


@pytest.mark.parametrize("family", sorted({case["family"] for case in FRESH}))
def test_answers_written_without_sight_of_the_reader(asked, family):
    for case in (case for case in FRESH if case["family"] == family):
        verdict = asked(family).check(case["question"], case["answer"])
        assert verdict.status == ("correct" if case["correct"] else "wrong"), case


@pytest.mark.parametrize(("model", "question", "expected"), list(spellings()))
def test_ways_to_type_an_answer(asked, model, question, expected):
    assert {answer: asked(model).check(question, answer).status for answer in expected} == expected


@pytest.mark.parametrize(
    ("model", "question", "answer", "code"),
    [
        ("normal", "estimate:mu", "x_i/n", "lost_sum"),
        ("normal", "estimate:mu", "2 xbar", "constant_factor"),
        ("normal", "estimate:mu", "mu = sum(x_i) = xbar", "broken_chain"),
        ("normal", "estimate:sigma^2", "sigma_hat * sigma_hat", "restated"),
        ("exponential", "estimate:lambda", "xbar", "reciprocal"),
        ("exponential", "log_likelihood", "-n log(lambda) - sum(x)/lambda", "wrong_parameterisation"),
        ("lognormal", "estimate:mu", "xbar", "lost_log"),
        ("pareto", "estimate:x_m", "max(x)", "wrong_statistic"),
        ("gamma", "log_likelihood", "nβ log α - n log Γ(β) + (β-1) Σ log x - α Σx", "swapped_parameters"),
        ("gamma", "equation:alpha", "n log beta - n psi(alpha) + sum log x_i = 0", "parameter_left_in"),
        ("poisson", "likelihood", "e^(-n lambda) lambda^(sum x)/(sum x)!", "wrong_constants"),
        ("uniform_scale", "likelihood", "theta^-n I(min x <= theta)", "wrong_support"),
        ("categorical", "lagrangian", "sum n_j log p_j", "constraint_forgotten"),
        ("markov_chain", "estimate:A", "n_kj/n_k", "transposed"),
        ("logistic_regression", "gradient:w", "sum(y_i - sigmoid(w^T x_i))", "chain_rule"),
        ("linear_regression", "estimate:w", "X^-1 y", "shape"),
    ],
)  # fmt: skip
def test_mistakes_have_names(asked, model, question, answer, code):
    assert asked(model).check(question, answer).mistake == code


def test_every_code_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text("utf-8")
    assert [code for code in MISTAKES if f"`{code}`" not in manual] == []


def test_a_counterexample_is_small_and_true(asked):
    example = asked("normal").check("estimate:sigma^2", "sum((x_i - xbar)^2)/(n-1)").counterexample
    sample = example.values["x"]
    assert len(sample) <= 4 and all(value.is_integer() for value in sample)
    assert (example.found, example.expected) == pytest.approx((np.var(sample, ddof=1), np.var(sample)))


def test_constants_may_be_dropped_unless_all_are_asked_for(asked):
    check, answer = asked("poisson").check, "sum(x) log(lambda) - n lambda"
    verdict = check("log_likelihood", answer)
    assert verdict and verdict.up_to_constants and "constants" in verdict.feedback
    assert check("log_likelihood", answer, all_constants=True).mistake == "missing_constants"


@pytest.mark.parametrize(
    ("z", "is_right"), [("1.96", True), ("1.95996", True), ("1.959", False), ("1.95", False), ("2", False)]
)
def test_a_rounded_constant_matches_to_the_digits_written(lectures, z, is_right):
    assert bool(lectures["known_sigma"].check("half_width:mu", f"{z} sigma/sqrt(n)")) == is_right


def test_unreadable_text_has_a_position(asked):
    verdict = asked("normal").check("estimate:mu", r"\frac{1}{n} \sum q_i")
    assert (verdict.status, verdict.position, verdict.mistake) == ("unreadable", 18, None)
    assert "'q'" in verdict.feedback


def test_read_as_shows_the_brackets_that_were_assumed(asked):
    assert asked("rayleigh").check("estimate:sigma^2", "Σxᵢ²/2n").read_as == "sum(x_i^2)/(2*n)"


def test_a_family_of_ones_own_with_names_that_clash():
    t, rate, n = sp.symbols("t failure_rate n")
    family = sg.Family(
        (rate * n) * sp.exp(-rate * n * t), data={t: sg.Positive}, params={rate: sg.Positive}, known={n: sg.Positive}
    )
    mle = sg.mle(family)
    assert mle.check("estimate:failure_rate", "N/(n sum t_i)")
    assert not mle.check("estimate:failure_rate", "1/sum t_i")
    assert mle.check("gradient:rho", "N/rho - n N tbar", names={rate: "rho"})


@pytest.mark.parametrize("question", ["estimate:tau", "estimat:mu", "lagrangian", "estimate", "estimate:9^9^9^9"])
def test_an_unknown_question_is_refused(asked, question):
    with pytest.raises(sg.SymgenError, match="mu"):
        asked("normal").check(question, "xbar")


def test_a_familys_own_names_are_not_taken_for_a_languages():
    t, rate, exposure, size = sp.symbols("t rate E size")
    scale = rate * exposure**2 * size
    known = {exposure: sg.Positive, size: sg.Positive}
    mle = sg.mle(sg.Family(scale * sp.exp(-scale * t), data={t: sg.Positive}, params={rate: sg.Positive}, known=known))
    assert mle.check("estimate:rate", "rate = 1/(E^2 size(mean(t)))")
