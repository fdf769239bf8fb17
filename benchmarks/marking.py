"""Marking a class from the command line, beside the time that `import sympy` takes."""

import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

STUDENTS = 300
IMPORT_SYMPY = "import time; start = time.perf_counter(); import sympy; print(time.perf_counter() - start)"

SQUARES = ("sum((x_i - mu)^2)", r"\sum_{i=1}^n (x_i-\mu)^2", "Σ(xᵢ − μ)²", "np.sum((x - mu)**2)")
QUESTIONS = {
    "likelihood": ("(2 pi sigma^2)^(-n/2) * exp(-S/(2 sigma^2))", "(2 pi sigma^2)^(-n/2) * exp(S/(2 sigma^2))"),
    "log_likelihood": ("-n log(sigma) - S/(2 sigma^2)", "-log(sigma) - S/(2 sigma^2)"),
    "gradient:mu": ("sum(x_i - mu)/sigma^2", "sum(x_i - mu)/sigma"),
    "gradient:sigma": ("-n/sigma + S/sigma^3", "-n/(2 sigma^2) + S/(2 sigma^4)"),
    "stationarity:sigma": ("n sigma^2 = S", "n sigma = S"),
    "estimate:mu": (r"\hat\mu = \frac{1}{n} \sum_{i=1}^n x_i", "mu = (x_1 + ... + x_n)/3"),
    "estimate:sigma": ("sqrt(sum((x_i - xbar)^2)/n)", "sqrt(S/n)"),
    "estimate:sigma^2": ("sum(x_i^2)/n - xbar^2", "sum((x_i - xbar)^2)/(n - 1)"),
    "hessian:mu": ("-n / sigma^2", "n / sigma^2"),
    "hessian:sigma": ("n/sigma^2 - 3 S/sigma^4", "n/sigma^2 - 7 S/sigma^4"),
}
"""A right and a wrong answer to each, about the normal family. S is the sum of squares."""


def class_answers() -> list[tuple[str, str, str, str]]:
    """No two students type the same text, so that no verdict is reused. Two answers in five are wrong."""
    chance, rows = random.Random(0), []
    for student in range(STUDENTS):
        for question, (right, wrong) in QUESTIONS.items():
            status, answer = ("wrong", wrong) if chance.random() < 0.4 else ("correct", right)
            start, _, rest = answer.partition(" ")
            typed = f"{start}{' ' * (1 + student)}{rest}".replace("S", chance.choice(SQUARES))
            rows.append((f"student {student}", question, typed, status))
    return rows


def measure_marking() -> tuple[float, float]:
    """The seconds that the class takes, and those of `import sympy`."""
    rows = class_answers()
    with tempfile.TemporaryDirectory() as folder:
        answers, marks = Path(folder, "answers.csv"), Path(folder, "marks.csv")
        with answers.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("student", "question", "answer"), *(row[:3] for row in rows)])
        command = [sys.executable, "-m", "symgen", "mark", "normal", str(answers), "-o", str(marks)]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        with marks.open(encoding="utf-8-sig", newline="") as file:
            for mark, row in zip(csv.DictReader(file), rows, strict=True):
                if mark["status"] != row[3]:
                    raise SystemExit(f"symgen finds {row[2]} {mark['status']}, and it is {row[3]}.")
    return seconds, median(float(subprocess.check_output([sys.executable, "-c", IMPORT_SYMPY])) for _ in range(5))
