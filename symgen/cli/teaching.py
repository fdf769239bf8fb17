"""The commands for a class: one verdict, a worksheet, and a table of marks."""

import json
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symgen.cli.options import (
    EXISTING_FILE,
    FILE,
    Request,
    TableLayout,
    assignments,
    chosen,
    display_names,
    model_options,
    option_group,
    sheet_options,
    table_options,
    take,
)
from symgen.cli.outputs import SHEET_SUFFIXES, check_outputs
from symgen.cli.reporting import aligned, note
from symgen.files import decoded
from symgen.runtime.errors import SymgenError

if TYPE_CHECKING:
    from symgen.cli.gradebook import Outputs
    from symgen.cli.tables.table import DataTable
    from symgen.teach.marks import Mark

all_constants = click.option("--all-constants", is_flag=True, help="Do not let a likelihood leave out its constants.")
student_column = click.option("--student", metavar="COLUMN", help="The column that says who a student is.")


def _repeated(flag: str, name: str, metavar: str, help: str) -> Any:
    pairs = partial(assignments, split=str.rpartition)  # A heading may hold an equals sign.
    return click.option(flag, name, metavar=metavar, multiple=True, callback=pairs, help=f"{help} Repeatable.")


grade_options = option_group(
    click.option(
        "--gradebook", type=FILE, help="Each student's points and total, as .csv or .xlsx. Moodle imports it."
    ),
    click.option("--canvas", type=FILE, help="The totals, as the .csv that Canvas imports."),
    click.option("--feedback", type=click.Path(file_okay=False, path_type=Path), help="A folder for students' pages."),
    click.option("--attempt", type=click.Choice(["best", "first", "last"]), help="Which counts. [default: best]"),
)


def _class_table(path: Path, layout: TableLayout) -> "DataTable":
    from symgen.cli.tables.table import read_table

    has_header = layout.header is not False
    return read_table(path, replace(layout, skip_footer=layout.skip_footer or 0, header=has_header, has_prose=True))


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
    from symgen.teach.marks import judged
    from symgen.teach.working import Working

    if question is not None and answer is None:
        raise click.UsageError("Give the answer after the question.")
    derivation = load_derivation(request)
    if question is None or answer is None:
        wordings = [(name, derivation.wording(name, names=options["names"])) for name in derivation.questions]
        click.echo(aligned(wordings))
        return
    answer = decoded(sys.stdin.buffer.read(), "replace") if answer == "-" else answer
    verdict = judged(derivation, question, answer, **options)
    if isinstance(verdict, Working):
        if not as_json:
            click.echo(repr(verdict))
            return
        verdict = verdict.verdict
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
@click.option("--roster", type=EXISTING_FILE, help="A table of students. Each gets a named sheet, and you a key.")
@student_column
@model_options
@sheet_options
@table_options
def worksheet(
    request: Request, output: Path, questions: tuple[str, ...], roster: Path | None, student: str | None, **options: Any
) -> None:
    """Write exercises with room to work, and beside them their solutions.

    \b
      symgen worksheet poisson -o week3.pdf --variants 4 --seed 7
      symgen worksheet poisson -o week3.pdf --roster roster.csv
    """
    from symgen.cli.models import load_derivation
    from symgen.cli.students import roster_in

    check_outputs([output], SHEET_SUFFIXES)
    layout, notes = take(TableLayout, options), []
    if roster:
        table = _class_table(roster, layout)
        options["roster"], notes = roster_in(table, student), table.notes
    elif student or layout != TableLayout():
        raise SymgenError("--student and the options of a table describe a roster. Give one with --roster.")
    paths = load_derivation(request).worksheet(output, questions, **chosen(options))
    if roster and paths[3:]:
        notes.append(f"Wrote {len(paths) - 2} sheets, from {paths[0]} to {paths[-3]}")
        paths = paths[-2:]
    for text in (*notes, *(f"Wrote {path}" for path in paths)):
        note(text)


@click.command()
@model_options
@click.argument("answers", type=EXISTING_FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The marks, as .csv or .xlsx.")
@click.option("--key", type=EXISTING_FILE, help="What 'worksheet --roster' wrote, to mark each student's numbers.")
@student_column
@_repeated("--question", "columns", "COLUMN=QUESTION", "The question that a column answers.")
@_repeated("--points", "points", "QUESTION=N", "A question's worth, which is otherwise 1.")
@_repeated("--partial", "partial", "MISTAKE=SHARE", "What a wrong answer with this mistake earns, from 0 to 1.")
@grade_options
@all_constants
@display_names
@table_options
def mark(request: Request, answers: Path, key: Path | None, all_constants: bool, names: Any, **options: Any) -> None:
    """Mark a class's answers, total its points, and sum up its mistakes.

    ANSWERS is an export of Moodle, Canvas or Google Forms, or a table with the columns student, question and answer,
    or with a column for each question. Points and comments that you put in the marks are kept when you mark again.

    \b
      symgen mark week3.py answers.csv -o marks.csv
      symgen mark week3.py export.csv -o marks.xlsx --key week3-key.json --gradebook grades.csv
    """
    from symgen.cli.gradebook import Outputs, marks_in
    from symgen.cli.marking import Marking, with_decisions
    from symgen.cli.models import load_derivation

    (outputs := take(Outputs, options)).check()
    table = _class_table(answers, take(TableLayout, options))
    earlier = {answers: table}
    if outputs.output and outputs.output.is_file():
        try:
            earlier[outputs.output] = _class_table(outputs.output, TableLayout())
        except SymgenError as error:
            if b"marker_points" in outputs.output.read_bytes():
                raise SymgenError(f"{outputs.output} may hold your points. Save it as UTF-8, or rename it.") from error
    decisions = {path: marks_in(own) for path, own in earlier.items() if own.lookup("marker_points")}
    marks = Marking(load_derivation(request), key, all_constants, names).marks(table, **options)
    for path, own in decisions.items():
        marks = with_decisions(marks, own, path)
    _report(marks, outputs, table)


@click.command()
@click.argument("marks", type=EXISTING_FILE)
@grade_options
@table_options
def grade(marks: Path, **options: Any) -> None:
    """Total the marks again, with the points that you filled in.

    \b
      symgen grade marks.xlsx --gradebook grades.csv --feedback feedback
    """
    from symgen.cli.gradebook import Outputs, marks_in

    (outputs := take(Outputs, options)).check()
    table = _class_table(marks, take(TableLayout, options))
    _report(marks_in(table), outputs, table)


def _report(marks: "list[Mark]", outputs: "Outputs", table: "DataTable") -> None:
    from symgen.teach.grades import GradeBook
    from symgen.teach.marks import summary

    book = GradeBook(marks, outputs.attempt)
    written = outputs.write(marks, book)
    click.echo(f"{summary(marks)}\n\n{book.summary()}")
    for text in (*table.notes, *(f"Wrote {path}" for path in written)):
        note(text)
