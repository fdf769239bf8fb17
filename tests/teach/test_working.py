"""Whole derivations, line by line."""

import pytest

import symgen as sg
from tests.teach.test_answers import STATUSES, blocks_in

pytestmark = pytest.mark.slow

NORMAL = r"""
L(mu, sigma) = prod 1/(sqrt(2pi) sigma) exp(-(x_i-mu)^2/(2 sigma^2))
l(mu,sigma) = log L = -n/2 log(2 pi) - n log sigma - sum((x_i-mu)^2)/(2 sigma^2)
dl/dmu = sum(x_i - mu)/sigma^2 = 0
sum x_i = n mu, so mu_hat = xbar
\frac{\partial \ell}{\partial \sigma} = -\frac{n}{\sigma} + \frac{1}{TWO\sigma^3}\sum (x_i-\mu)^2
= (sum((x_i-mu)^2) - TWO n sigma^2)/(TWO sigma^3)
TWO n sigma^2 = sum((x_i - mu)^2)
σ̂² = (1/(TWO n)) Σ(xᵢ − x̄)²
"""


def outline(working):
    return [verdict.follows_from or verdict.status for verdict in working.verdicts]


def test_right_working_has_full_credit(asked):
    working = asked("normal").check_steps(NORMAL.replace("TWO", ""))
    assert working and (working.first_error, working.credit, outline(working)) == (None, 8, ["correct"] * 8)


def test_lines_that_follow_from_a_slip_have_credit(asked):
    working = asked("normal").check_steps(NORMAL.replace("TWO", "2") + "sigma_hat = sum((x_i-xbar)^2)/(2n)")
    assert not working and (working.first_error, working.credit) == (5, 7)
    assert outline(working) == [*["correct"] * 4, "wrong", 5, 5, 5, "wrong"]
    assert working.verdict.feedback.startswith("Line 5")


@pytest.mark.parametrize(
    ("model", "lines", "expected"),
    [
        ("exponential", ["L = λ^n e^(λ Σx)", "l = n ln λ + λΣx", "l'(λ) = n/λ + Σx", "λ = -1/x̄"], ["wrong", 1, 1, 1]),
        ("poisson", ["l = Σx log λ - λ", "λ = Σx"], ["wrong", 1]),
        ("poisson", ["l = Σx log λ - λ", "λ = n Σx"], ["wrong", "wrong"]),
        ("poisson", ["Σ(x log λ - λ)", "n xbar log λ - nλ", "Σx/λ - n", "Σx/λ = n", "λ = xbar"], ["correct"] * 5),
        ("normal", ["mu_hat = sum x_i", "sigma_hat^2 = mean((x_i - sum x_j)^2)"], ["wrong", 1]),
        ("gamma", ["β = xbar/α", "n log(xbar/α) - n ψ(α) + Σ log x = 0"], ["wrong", 1]),
        ("uniform_scale", ["L = theta^-n", "what?", "theta_hat = max x_i"], ["correct", "unreadable", "correct"]),
        (
            "categorical",
            ["L = Σ n_j log p_j + λ(Σ p_j - 1)", "∂L/∂p_j = n_j/p_j + λ = 0", "p_j = -n_j/λ", "λ = -n", "p_j = n_j/K"],
            [*["correct"] * 4, "wrong"],
        ),
        ("categorical", ["∂L/∂p_j = n_j/p_j² - λ = 0", "p_j = √(n_j/λ)", "p_j = √n_j/Σ_k √n_k"], ["wrong", 1, 1]),
        ("linear_regression", ["dl/dw = X^T(y - Xw)/σ^2", "X^T X w = X^T y", "w = (X^T X)^-1 X^T y"], ["correct"] * 3),
        ("exponential", ["L = λ^n e^(-λΣx)", "E[x] = 1/λ", "The MLE is xbar"], ["correct", "correct", "wrong"]),
        ("exponential", ["f(x; λ) = λe^(-λx), x > 0", "L = ∏ f(x_i; λ)", "= λ^n e^(-λΣx)"], ["correct"] * 3),
        ("poisson", ["P(X = x) = λ^x e^(-λ)/x!", r"\ell = \sum_{i=1}^n \ln p(x_i \mid \lambda)"], ["correct"] * 2),
        ("poisson", ["f(x) = λ^x e^(-λ)", "log L = ∏ f(x_i)", "L = ∏ f(x_i; 2)"], ["undecided", *["unreadable"] * 2]),
        ("poisson", ["dl/dλ = Q/λ - n = 0"], ["unreadable"]),
        ("posterior.bernoulli", ["a_n = a + Σx", "p | x ~ Beta(a_n, b + n)"], ["correct", "wrong"]),
        ("fisher.normal", ["I(mu) = 1/sigma^2", "= sigma^-2", "= 2/sigma"], ["correct", "correct", "wrong"]),
    ],
)  # fmt: skip
def test_each_line_is_judged_on_those_above(asked, model, lines, expected):
    assert outline(asked(model).check_steps(lines)) == expected


def mark_of(verdict, has_credit):
    if verdict:
        return "+" if has_credit else "="
    return (
        "." if "not marked" in verdict.feedback else {status: mark for mark, status in STATUSES.items()}[verdict.status]
    )


@pytest.mark.parametrize("block", blocks_in("workings.txt"), ids=lambda block: block[0])
def test_credit_and_the_verdict_on_the_whole(asked, block):
    (subject, _, expected), lines = block[0].partition(": "), [line[2:] for line in block[1:]]
    model, *question = subject.split()
    working = asked(model).check_steps(lines, *question)
    assert [*map(mark_of, working.verdicts, working.credited)] == [line[0] for line in block[1:]], working
    assert f"{working.verdict.status}, {working.credit}" == expected


def test_words_step_numbers_and_definitions_are_passed_over(asked):
    lines = [
        "Let S = sum x_i",
        "1. Taking logs, l = S log λ - nλ",
        "Differentiate with respect to lambda:",
        r"(2) dl/dλ = S/λ - n \overset{!}{=} 0",
        "Solve for λ: λ = S/n, which is a maximum",
    ]
    working = asked("poisson").check_steps(lines)
    assert working and outline(working) == ["undecided", "correct", "undecided", "correct", "correct"]
    assert asked("poisson").check_steps([*lines, "Hence λ = S"]).first_error == 6
    assert not asked("poisson").check_steps(lines[:1])


def test_a_chain_for_one_question(asked):
    lines = ["sum((x_i - xbar)^2)/n", "= mean(x^2) + xbar^2", "= (sum(x^2) + n xbar^2)/n"]
    assert outline(asked("normal").check_steps(lines, "estimate:sigma^2")) == ["correct", "wrong", 2]


@pytest.mark.parametrize("lines", ["", ["x"] * 61, [1]])
def test_working_past_the_limits_is_refused(asked, lines):
    with pytest.raises(sg.SymgenError, match="line"):
        asked("normal").check_steps(lines)


def test_one_number_does_not_follow_from_another(asked):
    assert outline(asked("poisson").check_steps(["l = 5", "l = 7"])) == ["wrong", "wrong"]
