"""From a roster to a grade book."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import symgen as sg
from symgen.teach.roster import Value, file_stems

ROSTER = [("007", "Zoë", "Lee", "zoe@example.edu"), ("12", "<b>Bo", "O'Neil, Jr", "bo@example.edu")]
STORED_KEY = Path(__file__).parents[1] / "stored" / "key-1.json"


def saved(name, rows):
    with open(name, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return name


def table(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def totals():
    return {row["student"]: row["total"] for row in table("grades.csv")}


def rate_on(sheet):
    row = re.search(r"^\| \$x_i.*", Path(sheet).read_text("utf-8"), re.M)[0]
    return 1 / np.mean([float(value) for value in re.findall(r"\$([\d.]+)\$", row)])


@pytest.fixture
def week(symgen):
    """Exercise 1 is the estimate, and 2 its value. It gives each student's value, worked out from their sheet."""
    saved("roster.csv", [("ID number", "First name", "Last name", "Email address"), *ROSTER])
    symgen("worksheet", "exponential", "-o", "w.md", "--roster", "roster.csv", "-q", "estimate:lambda")
    return [f"{rate_on(f'w-{row[0]}.md'):.3g}" for row in ROSTER]


@pytest.fixture
def mark(symgen):
    def mark(rows, *options, run=symgen):
        outputs = ("-o", "marks.csv", "--gradebook", "grades.csv")
        return run("mark", "exponential", saved("answers.csv", rows), *outputs, *options)

    return mark


def test_a_student_has_a_named_sheet_whatever_the_rest_of_the_roster(week, derived):
    sheet = Path("w-007.md").read_text("utf-8")
    assert "Zoë Lee (007)" in sheet and "(2) Work out (1)" in sheet.replace("\\", "") and week[0] != week[1]
    assert "<b>" not in Path("w-12.md").read_text("utf-8").replace("\\<", "")
    derived("exponential").worksheet("again.md", ["estimate:lambda"], roster={"1": "Al", "007": "Zoë Lee"})
    assert Path("again-007.md").read_text("utf-8") == sheet


def test_a_roster_with_a_student_twice_or_no_ids_is_refused(symgen):
    def refusal(*rows):
        return symgen.refusal("worksheet", "exponential", "-o", "w.md", "--roster", saved("roster.csv", rows))

    assert "line 3" in refusal(["name"], ["Al"], ["Al"])
    assert "--student" in refusal(["Al"], ["Bo"])


def test_canvas_grade_book_is_a_roster(symgen):
    header = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Quiz (5)")
    rows = [header, ("", "", "", "", "", "Manual Posting"), ("    Points Possible", "", "", "", "", "9")]
    saved("roster.csv", [*rows, ("Lee, Al", "41", "007", "al", "A", "")])
    symgen("worksheet", "exponential", "-o", "w.md", "--roster", "roster.csv")
    assert [(own["id"], own["name"]) for own in json.loads(Path("w-key.json").read_text())["students"]] == [
        ("41", "Lee, Al")
    ]


def test_file_names_are_safe_and_distinct():
    stems = file_stems(["../a", "_a", "Al", "al", "solutions", "NUL", "."], ["solutions"])
    assert len({stem.casefold() for stem in stems} - {"solutions", "nul"}) == 7
    assert all(re.fullmatch(r"\w[\w-]*", stem) for stem in stems)


@pytest.mark.parametrize(
    ("values", "expected", "answers"),
    [
        ([6 / 7], "correct", ["0.857", ".86", "0,857", "6/7", r"\hat\lambda \approx 0.8571", "<p>8.57e-1</p>"]),
        ([6 / 7], "correct", ["n/sum(x) = 6/7 = 0.857 (3 s.f.)", "8.57 × 10^-1", r"$\frac{6}{7}$", "0.857142"]),
        ([6 / 7], "wrong", ["0.858", "0.85", "-0.857", "8.57", "7/6", "857", "0", "0.8"]),
        ([6 / 7], "undecided", ["0.9", "1", "0.8574"]),
        ([6 / 7], "unreadable", ["1/xbar", "0.857 or 0.9", "0.857, 0.9", "not 0.857", "", "1/0"]),
        ([1234.4], "correct", ["1230", "1,234", "1234", "1.23e3"]),
        ([0.125], "correct", ["0.125", "0.13", "1/8"]),
        ([0.0], "correct", ["0", "0.000"]),
        ([0.0], "wrong", ["0.01", "1"]),
        ([-0.5, 2.5], "correct", ["(−0.5, 2.5)", "-0,5; 2,5", "a = -0.5, b = 2.5", "1 ± 1.5", "[-1/2, 5/2]"]),
        ([-0.5, 2.5], "wrong", ["2.5, -0.5"]),
    ],
)
def test_a_number_is_judged_to_its_digits(derived, values, expected, answers):
    check = derived("exponential").check_number
    found = {answer: check("estimate:lambda", answer, Value(values, {})).status for answer in answers}
    assert found == dict.fromkeys(answers, expected)


def test_a_stored_key_marks_its_class(mark):
    shutil.copy(STORED_KEY, "key.json")
    mark([("student", "2"), ("007", "0.732"), ("12", "0.732"), ("7", "0.732")], "--key", "key.json")
    assert totals() == {"007": "1", "12": "0", "7": ""}


def test_a_key_is_for_its_own_model(symgen, week):
    answers = saved("answers.csv", [("student", "1"), ("007", "xbar")])
    assert "another model" in symgen.refusal("mark", "poisson", answers, "-o", "m.csv", "--key", "w-key.json")
    other_verb = ("exponential", "--what", "moments", answers, "-o", "m.csv", "--key", "w-key.json")
    assert "another model" in symgen.refusal("mark", *other_verb)
    assert "not a key" in symgen.refusal("mark", "exponential", answers, "-o", "m.csv", "--key", answers)


def moodle(week):
    header = ["Last name", "First name", "Email address", "Status", "Started", "Completed", "Duration", "Grade/2.00"]
    zoe, bo = (["Lee", "Zoë", "Zoe@example.edu"], ["O'Neil", "Bo", "bo@example.edu"])
    return [
        [*header, "Response 1", "Response 2"],
        [*zoe, "Finished", "10 March 2026  9:05 AM", "-", "1 min", "Not yet graded", "xbar", "-"],
        [*zoe, "Finished", "9 March 2026  1:05 PM", "-", "1 min", "Not yet graded", "<p>1/xbar</p>", week[0]],
        [*bo, "Finished", "9 March 2026  1:05 PM", "-", "1 min", "Not yet graded", "'=1/xbar", week[0]],
        [*bo, "In progress", "9 March 2026  2:05 PM", "-", "-", "-", "1/xbar", week[1]],
    ]


@pytest.mark.parametrize(("attempt", "total"), [("best", "4"), ("first", "4"), ("last", "0")])
def test_moodle(mark, week, attempt, total):
    said = mark(moodle(week), "--key", "w-key.json", "--points", "2=3", "--attempt", attempt).stderr
    assert totals() == {"Zoe@example.edu": total, "bo@example.edu": "1"}
    assert "line 5" in said and "did not mark" not in said


def test_responses_need_their_questions(mark, symgen):
    assert "--question 'Response 1=" in mark(moodle("12"), run=symgen.refusal)
    assert "did not mark 'Response 2'" in mark(moodle("12"), "--question", "Response 1=estimate:lambda").stderr
    assert "no question" in mark(moodle("12"), "--question", "Response 1=estimat", run=symgen.refusal)


def test_canvas(mark, week):
    picture = r"[LaTeX: \frac{1}{\bar{x}}] (/equation_images/%255Cfrac?scale=1)"
    header = ["name", "id", "sis_id", "section", "section_id", "section_sis_id", "submitted", "attempt"]
    header += ["901:\xa0Find the maximum-likelihood estimate of λ.", "1.0", "902: Its value?", "2", "n correct"]
    rows = [
        [*header, "n incorrect", "score"],
        ["Zoë Lee", "12", "007", "A", "3", "", "2026-03-09 13:05:00 UTC", "2", picture, "0", week[0], "0", 0, 2, 0],
        ["Zoë Lee", "12", "007", "A", "3", "", "2026-03-09 12:05:00 UTC", "1", "", "0", "", "0", 0, 2, 0],
        ["Bo", "88", "12", "A", "3", "", "2026-03-09 12:05:00 UTC", "1", "", "0", week[1], "0", 0, 2, 0],
    ]
    mark(rows, "--key", "w-key.json", "--question", "902=2", "--attempt", "last", "--canvas", "Week 3.csv")
    assert totals() == {"12": "2", "88": "1"}
    assert [list(row.values()) for row in table("Week 3.csv")] == [
        ["Points Possible", "", "", "", "", "2"],
        ["Zoë Lee", "12", "", "", "", "2"],
        ["Bo", "88", "", "", "", "1"],
    ]


def test_google_forms(mark, week):
    titles = [
        f"{title}{end}" for title in ("1. The estimate", "2. Its value") for end in ("", " [Score]", " [Feedback]")
    ]
    mean = f"{1 / rate_on('w-12.md'):.3g}"
    rows = [
        ["Timestamp", "Username", "Total score", *titles],
        ["2026/03/09 1:05:00 PM GMT+1", "zoe@example.edu", "0.00 / 2", "1/xbar", "-- / 1", "", week[0], "-- / 1", ""],
        ["2026/03/09 1:06:00 PM GMT+1", "bo@example.edu", "0.00 / 2", "xbar", "-- / 1", "", mean, "-- / 1", ""],
    ]
    assert "did not mark" not in mark(rows, "--key", "w-key.json", "--partial", "reciprocal=0.25").stderr
    assert totals() == {"zoe@example.edu": "2", "bo@example.edu": "0.5"}


def test_namesakes_are_not_merged(mark, symgen):
    rows = [("student", "email", "estimate:lambda"), ("Al", "a@example.edu", "1/xbar"), ("Al", "b@example.edu", "n")]
    assert "--student" in mark(rows, run=symgen.refusal)
    mark(rows, "--student", "email")
    assert totals() == {"a@example.edu": "1", "b@example.edu": "0"}


def test_a_working_earns_its_share_of_lines(mark):
    start = "dl/dlambda = n/lambda - sum(x_i) = 0\n# so, 1, 2\n"
    slip = "dl/dlambda = n/lambda - sum(x_i) = 0\n1/lambda = sum(x_i)\nlambda_hat = 1/sum(x_i)"
    rows = [
        ("student", "steps"),
        ("A", slip),
        ("B", slip.splitlines()[0]),
        ("C", start + "lambda_hat = 1/(xbar + ?)"),
        ("D", "1 = 1"),
    ]
    mark(rows, "--points", "steps=6")
    assert totals() == {"A": "3", "B": "3", "C": "", "D": "0"}


UNSURE = [
    ("student", "estimate:lambda", "log_likelihood"),
    ("007", "<script>?</script>", "n log(lambda) - lambda n xbar"),
]


def test_the_lecturer_decides_the_rest_and_the_totals_follow(mark, symgen):
    assert "007  estimate:lambda" in mark(UNSURE).stdout
    assert list(table("grades.csv")[0].values()) == ["007", "", "1", ""]
    rows = table("marks.csv")
    rows[0] |= {"points": "0,5", "comment": "<i>See me"}
    saved("marks.csv", [rows[0], *((row | {"student": "7"}).values() for row in rows)])  # As a spreadsheet saves it.
    symgen("grade", "marks.csv", "--gradebook", "grades.csv", "--feedback", "pages")
    page = Path("pages/007.html").read_text("utf-8")
    assert totals() == {"007": "1.5"} and "1.5 of 2" in page
    assert "&lt;script&gt;" in page and "<script" not in page and "&lt;i&gt;See me" in page
    mark(UNSURE, "--points", "estimate:lambda=4")
    assert totals() == {"007": "3"}
    assert "your points" in mark([UNSURE[0], ("007", "xbar", "n")], run=symgen.refusal)


def test_points_in_a_workbook_are_numbers_within_the_worth(symgen):
    symgen("mark", "exponential", saved("answers.csv", UNSURE), "-o", "marks.xlsx")
    book = openpyxl.load_workbook("marks.xlsx")
    assert [cell.value for cell in book.active["I"]] == ["points", None, 1]
    book.active["I2"] = 5
    book.save("marks.xlsx")
    assert "row 2" in symgen.refusal("grade", "marks.xlsx")


def test_an_undecided_attempt_matters_only_if_it_may_be_the_best(mark):
    mark([("student", "estimate:lambda"), ("A", "1/xbar"), ("A", "??"), ("B", "??"), ("B", "xbar")])
    assert totals() == {"A": "1", "B": ""}


def test_vectors_are_in_the_key(symgen):
    sg.mle(sg.catalog.categorical).worksheet("w.md", ["estimate:p"], roster=["a"])
    entries = json.loads(Path("w-key.json").read_text())["values"]["2"]["a"]["entries"]
    assert len(entries) == 3 and sum(entries) == pytest.approx(1)


def test_shuffled_questions_go_by_their_texts(week, mark, symgen):
    header = ("Email address", "Question 1", "Response 1", "Question 2", "Response 2")
    first, second = "Find the maximum-likelihood estimate of λ.", "Work out (1) for these numbers."
    rows = [header, (ROSTER[0][3], first, "1/xbar", second, week[0]), (ROSTER[1][3], second, week[1], first, "xbar")]
    mark(rows, "--key", "w-key.json")
    assert [*totals().values()] == ["2", "1"]
    rows[1:] = [(ROSTER[0][3], "One", "1/xbar", "Other", week[0]), (ROSTER[1][3], "Other", week[1], "One", "xbar")]
    assert "another order" in mark(rows, "--key", "w-key.json", run=symgen.refusal)


@pytest.mark.parametrize("days", [("1/20/2027", "1/19/2027"), ("20/01/2027", "19/01/2027"), ("1/3/2027", "1/2/2027")])
def test_the_last_attempt_is_that_of_the_latest_date(mark, days):
    rows = [(f"{day} 9:00:00", "zoe@example.edu", answer) for day, answer in zip(days, ("1/xbar", "xbar"), strict=True)]
    mark([("Timestamp", "Email Address", "estimate:lambda"), *rows], "--attempt", "last")
    assert totals() == {"zoe@example.edu": "1"}


def test_one_email_under_two_ids_is_refused(mark, symgen):
    rows = [("Email", "Student ID", "estimate:lambda"), ("zoe@example.edu", "007", "1"), ("Zoe@example.edu", "7", "1")]
    assert "may be one student" in mark(rows, run=symgen.refusal)


def test_a_roster_may_not_change_the_numbers_of_a_key(week, symgen):
    header, key = ("ID number", "First name", "Last name", "Email address"), Path("w-key.json").read_bytes()
    for row, cause in ((("", "A", "B", "a@example.edu"), "would change"), (("Average", "", "", ""), "a summary")):
        roster = saved("roster.csv", [header, *ROSTER, row])
        assert cause in symgen.refusal("worksheet", "exponential", "-o", "w.md", "--roster", roster)
    assert Path("w-key.json").read_bytes() == key


def test_a_workbook_keeps_the_zeros_that_it_shows(symgen):
    book = openpyxl.Workbook()
    for row in (["id", "name"], [7, "Zoë"], [12, "Bo"]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save("roster.xlsx")
    symgen("worksheet", "exponential", "-o", "w.md", "--roster", "roster.xlsx")
    assert Path("w-007.md").exists() and Path("w-12.md").exists()
