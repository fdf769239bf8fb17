"""From a model to a marked class."""

import csv
import json
import re
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pytest

ANSWERS = [
    ("Zoë", "estimate:mu", "Σxᵢ/n"),
    ("007", "estimate:sigma^2", "sum((x_i - xbar)^2)/(n-1)"),
    ("=1+1", "estimate:mu", '=HYPERLINK("a", "b")'),
    ("Ann", "gradient:sigma", "-n/sigma + sum((x-mu)^2)/sigma^3"),
    ("Ann", "estimate:tau", "xbar"),
    ("Ann", "estimate:sigma", ""),
    ("Bo", "steps", "dl/dmu = sum(x_i) - mu\nmu = sum(x_i)"),
    ("Bo", "estimate:mu", "mean"),
]
STATUSES = ["correct", "wrong", "unreadable", "correct", "undecided", "unreadable", "wrong", "correct"]


def saved(rows, header=("Student", "Question", "Answer"), **dialect):
    with open("answers.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return "answers.csv"


def marks():
    with open("marks.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_check_prints_a_verdict(symgen):
    assert "n_minus_one" in symgen("check", "normal", *ANSWERS[1][1:]).stdout
    assert symgen("check", "uniform_scale", "log_likelihood", "-n*log(theta)").stdout.startswith("correct")
    assert json.loads(symgen("check", "categorical", "estimate:p", "n_j/r", "--name", "K=r", "--json").stdout)[
        "mistake"
    ]
    assert re.search("estimate:lambda +the maximum-likelihood estimate of λ", symgen("check", "poisson").stdout)
    assert "no question 'estimat'" in symgen.refusal("check", "poisson", "estimat", "xbar")


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_class_is_marked_whatever_it_wrote(symgen, separator):
    result = symgen("mark", "normal", saved(ANSWERS, delimiter=separator), "-o", "marks.csv")
    rows = marks()
    assert [row["status"] for row in rows] == STATUSES
    assert [row["student"] for row in rows[:3]] == ["Zoë", "007", "'=1+1"]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert re.search(r"1 +n_minus_one in estimate:sigma\^2", result.stdout)


def test_a_workbook_holds_answers_as_typed_and_as_text(symgen):
    symgen("mark", "normal", saved(ANSWERS), "-o", "marks.xlsx")
    rows = list(openpyxl.load_workbook("marks.xlsx").active.iter_rows(min_row=2))
    assert [(row[2].value, row[2].data_type) for row in rows[2:4]] == [(ANSWERS[k][2], "s") for k in (2, 3)]


def test_a_column_for_each_question(symgen):
    symgen(
        "mark",
        "normal",
        saved([("Ann", "xbar", "var(x)")], ("student", "estimate:mu", "estimate:sigma")),
        "-o",
        "marks.csv",
    )
    assert [(row["question"], row["mistake"]) for row in marks()] == [
        ("estimate:mu", ""),
        ("estimate:sigma", "wrong_power"),
    ]


def test_a_missing_student_is_refused_with_the_line(symgen):
    assert "line 3" in symgen.refusal("mark", "normal", saved([ANSWERS[0], ("", *ANSWERS[0][1:])]), "-o", "marks.csv")


def test_worksheets_have_seeded_variants_and_true_solutions(symgen):
    def sample(text):
        return [float(value) for value in re.findall(r"\$(-?[\d.]+)\$", re.findall(r"^\| \$x_i.*", text, re.M)[0])]

    for name in ("a", "b"):
        symgen("worksheet", "exponential", "-o", f"{name}.md", "--variants", 2, "--seed", 3)
    first, second, again, solutions = (
        Path(f"{name}.md").read_text("utf-8") for name in ("a-1", "a-2", "b-1", "a-solutions")
    )
    assert first == again and sample(first) != sample(second)
    assert r"\hat" not in first and "maximum-likelihood estimate" in first
    found = [float(value) for value in re.findall(r"\\approx ([\d.]+)", solutions)]
    assert found == pytest.approx([1 / np.mean(sample(text)) for text in (first, second)], rel=5e-3)


def test_a_worksheet_is_a_pdf(symgen):
    symgen("worksheet", "categorical", "-o", "week.pdf", "-q", "lagrangian", "-q", "estimate:p", "--title", "Week #3 $")
    assert all(Path(name).read_bytes().startswith(b"%PDF") for name in ("week.pdf", "week-solutions.pdf"))


def test_no_answer_column_is_dropped_in_silence(symgen):
    header = ("Student", "estimate:lambda", "Gradient:lambda", "log likelihood", "Estimate lambda", "estimat:lambda")
    row = ("1", "1/xbar", "n", "n", "xbar", "1/xbar", "n", "n")
    said = symgen("mark", "exponential", saved([row], (*header, "", "Q7")), "-o", "marks.csv").stderr
    assert [(row["question"], row["status"]) for row in marks()] == [
        *(("estimate:lambda", "correct"), ("gradient:lambda", "wrong"), ("log_likelihood", "wrong")),
        *(("estimate:lambda", "wrong"), ("estimat:lambda", "undecided")),
    ]
    assert "did not mark 'column 7' and 'Q7'" in said and "'1' to 'estimate:lambda'" in said


def test_a_second_column_of_answers_is_noted(symgen):
    table = saved([("1", "estimate:lambda", "1/xbar", "n")], ("student", "question", "answer", "answer 2"))
    assert "did not mark 'answer 2'" in symgen("mark", "exponential", table, "-o", "marks.csv").stderr


def test_a_workbooks_formula_is_the_answer(symgen):
    book = openpyxl.Workbook()
    for row in [("student", "estimate:lambda"), (1, "=1/xbar"), (2, "=-n/SUM(x)"), (3, date(2025, 1, 2))]:
        book.active.append(row)
    book.save("answers.xlsx")
    symgen("mark", "exponential", "answers.xlsx", "-o", "marks.csv")
    assert [row["status"] for row in marks()] == ["correct", "wrong", "undecided"]
    assert marks()[0]["answer"] == "'=1/xbar"


def test_a_working_must_reach_its_result(symgen):
    line = "dl/dmu = sum(x_i - mu)/sigma^2"
    symgen(
        "mark",
        "normal",
        saved([("Ann", "steps", "1 = 1"), ("Bo", "steps", line), ("Cy", "steps:gradient:mu", line)]),
        "-o",
        "marks.csv",
    )
    assert [row["mistake"] or row["status"] for row in marks()] == ["unfinished", "unfinished", "correct"]
