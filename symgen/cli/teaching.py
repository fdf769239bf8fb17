"""The commands for a class: one verdict, a worksheet, and a table of marks."""

import json
import re
import sys
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symgen.cli.options import (
    EXISTING_FILE,
    FILE,
    Request,
    TableLayout,
    chosen,
    display_names,
    model_options,
    sheet_options,
    table_options,
    take,
)
from symgen.cli.outputs import SHEET_SUFFIXES, check_outputs
from symgen.cli.reporting import aligned, note
from symgen.files import decoded
from symgen.runtime.errors import SymgenError

if TYPE_CHECKING:
    from symgen.teach.verdict import Verdict

STEPS = "steps"
"""In place of a question, or before one and a colon: the answer is a whole derivation, with a step on each line."""

all_constants = click.option("--all-constants", is_flag=True, help="Do not let a likelihood leave out its constants.")


def _verdict(derivation: Any, question: str, answer: str, *, all_constants: bool, names: dict[str, str]) -> "Verdict":
    if re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", answer):
        raise SymgenError("This is a date. A spreadsheet may have made it out of a fraction, such as 1/2.")
    kind, _, goal = question.partition(":")
    if kind == STEPS and answer.strip():
        return derivation.check_steps(answer, goal or None, names=names).verdict
    asked = derivation.questions[0] if kind == STEPS else question
    return derivation.check(asked, answer, all_constants=all_constants, names=names)


# An answer may start with a minus sign, and hold an h.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@model_options
@click.argument("question", required=False)
@click.argument("answer", required=False)
@all_constants
@display_names
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def check(request: Request, question: str | None, answer: str | None, as_json: bool, **options: Any) -> None:
    """Judge one answer, or list the questions.

    The question 'steps' takes a whole derivation, a step on each line. The answer - is read from standard input.

    \b
      symgen check normal 'estimate:sigma^2' 'sum((x_i - xbar)^2)/(n-1)'
      symgen check poisson steps - < working.txt
    """
    from symgen.cli.models import load_derivation

    if question is not None and answer is None:
        raise click.UsageError("Give the answer after the question.")
    derivation = load_derivation(request)
    if question is None or answer is None:
        wordings = [(name, derivation.wording(name, names=options["names"])) for name in derivation.questions]
        click.echo(aligned(wordings))
        return
    answer = decoded(sys.stdin.buffer.read(), "replace") if answer == "-" else answer
    kind, _, goal = question.partition(":")
    if kind == STEPS and not as_json:
        click.echo(repr(derivation.check_steps(answer, goal or None, names=options["names"])))
        return
    verdict = _verdict(derivation, question, answer, **options)
    if as_json:
        record = asdict(verdict) | {"counterexample": verdict.counterexample and str(verdict.counterexample)}
        click.echo(json.dumps(record, ensure_ascii=False))
    else:
        click.echo(repr(verdict) + (f"\nRead as: {verdict.read_as}" if verdict.read_as else ""))


@click.command()
@click.option("-o", "--output", type=FILE, required=True, help="The exercises, as .pdf, .tex or .md.")
@click.option("-q", "--question", "questions", metavar="NAME", multiple=True, help="An exercise. Repeatable.")
@click.option("--variants", type=int, help="How many sheets to write, each with its own numbers. [default: 1]")
@click.option("--seed", type=int, help="For the numbers. [default: 0]")
@click.option("--room", type=float, metavar="CM", help="The space under each exercise. [default: 3.5]")
@model_options
@sheet_options
def worksheet(request: Request, output: Path, questions: tuple[str, ...], **options: Any) -> None:
    """Write exercises with room to work, and beside them their solutions.

    \b
      symgen worksheet poisson -o week3.pdf --variants 4 --seed 7
    """
    from symgen.cli.models import load_derivation

    check_outputs([output], SHEET_SUFFIXES)
    for path in load_derivation(request).worksheet(output, questions, **chosen(options)):
        note(f"Wrote {path}")


@click.command()
@model_options
@click.argument("answers", type=EXISTING_FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The marks, as .csv or .xlsx.")
@all_constants
@display_names
@table_options
def mark(request: Request, answers: Path, output: Path, **options: Any) -> None:
    """Mark a class's answers, and sum up its mistakes.

    ANSWERS is a table with the columns student, question and answer, or with a column for each question.

    \b
      symgen mark week3.py answers.csv -o marks.csv
    """
    from tqdm import tqdm

    from symgen.cli.answers import MARKS_SUFFIXES, answers_in, write_marks
    from symgen.cli.models import load_derivation
    from symgen.cli.tables.table import read_table
    from symgen.teach.marks import marked, summary

    check_outputs([output], MARKS_SUFFIXES)
    layout = take(TableLayout, options)
    table = read_table(answers, replace(layout, skip_footer=layout.skip_footer or 0, header=layout.header is not False))
    derivation = load_derivation(request)
    rows = answers_in(table, [*derivation.questions, STEPS])
    judge = cache(partial(_verdict, derivation, **options))
    marks = [marked(judge, *row) for row in tqdm(rows, "Marking", unit=" answers", leave=False, disable=None)]
    write_marks(marks, output)
    click.echo(summary(marks))
    for text in (*table.notes, f"Wrote {output}"):
        note(text)
