"""The commands. Each imports what it needs when it runs, so that help appears at once."""

from pathlib import Path
from typing import Any

import click

from symgen.cli import serving, teaching
from symgen.cli.options import (
    EXISTING_FILE,
    FILE,
    Analysis,
    Request,
    Roles,
    TableLayout,
    analysis_options,
    assignments,
    chosen,
    limit_options,
    model_options,
    role_options,
    search_options,
    sheet_options,
    table_options,
    take,
)
from symgen.cli.outputs import SHEET_SUFFIXES, check_outputs
from symgen.cli.reporting import PlainErrors, note
from symgen.cli.stamps import stamped
from symgen.files import protect_imports, together

MODEL_HELP = (
    "MODEL is a name from 'symgen list', or file.py, or file.py:name where the file defines several "
    "Families, Models or Derivations. A model file is Python and is run: use only files that you trust."
)

sheet_outputs = click.option(
    "-o",
    "--output",
    "outputs",
    type=FILE,
    multiple=True,
    help="Write the sheet as .pdf, .html, .tex or .md. Repeatable.",
)


@click.group(cls=PlainErrors, epilog=MODEL_HELP, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="symgen")
def main() -> None:
    """From a SymPy density to its derivation sheet and a fast NumPy estimator.

    \b
      symgen derive normal -o normal.pdf
      symgen fit gamma waits.csv --column minutes
      symgen compile my_model.py -o my_fit.py
    """


@main.command("list")
def list_catalogue() -> None:
    """Show the catalogue of ready families."""
    from symgen import catalog

    def spaces(*roles: dict[Any, Any]) -> str:
        return ", ".join(f"{key} in {space}" for role in roles for key, space in role.items())

    families = catalog.families()
    width = max(map(len, families)) + 2
    for name, family in families.items():
        facts = [spaces(family.data), spaces(family.params)]
        facts += [f"{role} {spaces(getattr(family, role))}" for role in ("given", "known") if getattr(family, role)]
        click.echo(f"{name:{width}}{family.expression}\n{'':{width}}{'; '.join(facts)}")


@main.command(epilog=MODEL_HELP)
@sheet_outputs
@model_options
@sheet_options
def derive(request: Request, outputs: tuple[Path, ...], **sheet: Any) -> None:
    """Print a derivation, and write its sheet.

    \b
      symgen derive normal -o normal.pdf -o normal.tex
      symgen derive gamma --fix alpha=2 --detail brief
    """
    from symgen.cli.models import load_derivation

    sheet = chosen(sheet)
    check_outputs(outputs, SHEET_SUFFIXES)
    derivation = load_derivation(request)
    text = derivation.text(**sheet | {"template": None})
    # Files first: a reader that stops early, such as `head`, must not prevent them.
    with together() as contents:
        written = [derivation.save(path, **sheet) for path in outputs]
        if request == Request(request.model) and request.model.endswith(".py") and not sheet:  # What build writes.
            contents |= stamped(contents)
    click.echo(text)
    for path in written:
        note(f"Wrote {path}")


@main.command(epilog=MODEL_HELP)
@model_options
@click.argument("data", type=EXISTING_FILE)
@role_options
@analysis_options
@click.option(
    "--known",
    metavar="NAME=VALUE",
    multiple=True,
    callback=assignments,
    help="The value of a known constant, a hyperparameter or a size, such as m=10 or mu=1,2,3. Repeatable.",
)
@click.option(
    "--start",
    metavar="NAME=VALUE",
    multiple=True,
    callback=assignments,
    help="A parameter's first value in a search, such as b=0.9, or mu=2,4 for two components. Repeatable.",
)
@click.option("--categories", metavar="A,B,...", help="The labels of a categorical variable, in order.")
@click.option("--components", metavar="K", type=click.IntRange(1), help="How many a mixture has.")
@click.option("--states", metavar="K", type=click.IntRange(1), help="How many a hidden Markov model has.")
@search_options
@click.option(
    "--interval",
    "level",
    metavar="LEVEL",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add intervals at this level, such as 0.95.",
)
@click.option("--predict", type=EXISTING_FILE, help="A table of new rows. Print their predictions as CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@sheet_outputs
@table_options
@sheet_options
def fit(
    request: Request,
    data: Path,
    known: dict[str, str],
    level: float | None,
    predict: Path | None,
    as_json: bool,
    outputs: tuple[Path, ...],
    **flags: Any,
) -> None:
    """Fit a model to a CSV, TSV, Excel or Parquet table.

    Without --column, the data are the columns named like the observed variables, or the only column. With -o,
    the sheet ends with the numbers and a figure. For a Model, -o also takes .csv, for every estimate and latent
    variable.

    \b
      symgen fit gamma waits.csv --column minutes -o waits.pdf
      symgen fit binomial trials.xlsx --column hits --known m=10 --json
      symgen fit normal iris.csv --what classifier --label species --predict new.csv
      symgen fit normal waits.csv --column minutes --what mixture --components 2
      symgen fit weibull trial.csv --link lambda=log --formula "weeks ~ age + arm" --event relapsed
      symgen fit factors.py wine.csv --known q=2 -o results.csv
    """
    from symgen.cli.fitting import SETTINGS, Fitting
    from symgen.cli.frames import FrameFitting
    from symgen.cli.results import report

    layout, roles, analysis = take(TableLayout, flags), take(Roles, flags), take(Analysis, flags)
    settings = chosen({name: flags.pop(name) for name in SETTINGS})
    check_outputs([path for path in outputs if path.suffix.lower() != ".csv"], SHEET_SUFFIXES)
    arguments = (request, data, layout, roles, known, settings)
    as_frame = analysis != Analysis() or request.censored or request.truncated or settings.get("missing") == "drop"
    fitting = FrameFitting(*arguments, analysis) if as_frame else Fitting(*arguments)
    check_outputs(outputs, fitting.suffixes)
    result = fitting.fit(keep_rows=bool(outputs))
    text = report(result, level, predict and fitting.predict(result, predict), as_json)
    with together():
        written = [fitting.save(result, path, chosen(flags)) for path in outputs]
    click.echo(text)
    for remark in (*fitting.notes, *(f"Wrote {path}" for path in written)):
        note(remark)


@main.command()
@click.argument("data", type=EXISTING_FILE)
@click.option("--column", "columns", metavar="NAME", multiple=True, help="The observations. Twice for intervals.")
@click.option("--weights", metavar="NAME", help="A column of weights. A weight of 2 counts a row twice.")
@limit_options
@click.option("--family", "models", metavar="MODEL", multiple=True, help="Try only these. Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@sheet_outputs
@table_options
def compare(data: Path, models: tuple[str, ...], as_json: bool, outputs: tuple[Path, ...], **flags: Any) -> None:
    """Rank families by their fit to one column.

    It tries each family of the catalogue whose support holds the data. With -o, the sheet has the table and figures.

    \b
      symgen compare waits.csv --column minutes -o which.pdf
      symgen compare trial.csv --column weeks --event relapsed --family weibull --family lognormal
    """
    from symgen.cli.frames import TableFrame, families_for
    from symgen.cli.models import load_family
    from symgen.cli.results import ranking
    from symgen.cli.tables.table import read_table
    from symgen.derive.compare import Comparison

    check_outputs(outputs, SHEET_SUFFIXES)
    table, roles = read_table(data, take(TableLayout, flags)), Roles(flags.pop("columns"), weights=flags.pop("weights"))
    own = TableFrame(table, roles, Analysis(**flags))
    with own.rows_as_lines():
        found = Comparison({name: load_family(name) for name in models} or families_for(own), own.frame, own.options)
    with together():
        written = [found.save(path) for path in outputs]
    click.echo(ranking(found.table, as_json))
    for remark in (*table.notes, *(f"Wrote {path}" for path in written)):
        note(remark)


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="The folder to write to.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(["pdf", "tex", "md", "html"]),
    multiple=True,
    default=["pdf", "tex"],
    help="What to write. Repeatable. [default: pdf and tex]",
)
@click.option("--only", metavar="NAME", multiple=True, help="Build this model file, and no booklet. Repeatable.")
@click.option("--slides", is_flag=True, help="Write NAME-slides for each file, and no booklet.")
@click.option("--force", is_flag=True, help="Also replace files that build did not write, or that were edited.")
def build(folder: Path, output: Path | None, formats: tuple[str, ...], only: tuple[str, ...], **flags: bool) -> None:
    """Write the sheet of every model file in a folder, and one booklet.

    The files are Python and are run, in the order of their names. FOLDER/course.toml gives the title and the
    defaults. A broken file is reported, the rest are built, and the exit status is 1. As HTML, the sheets are
    linked, and index.html takes the booklet's place.
    """
    from symgen.cli.course import build_course

    build_course(folder, output or folder, [f".{name}" for name in formats], only, **flags)


@main.command("compile", epilog=MODEL_HELP)
@click.option("-o", "--output", type=FILE, required=True, help="The module to write, ending in .py.")
@click.option("--plain", is_flag=True, help="A short module to review, with fit, log_density and gradient alone.")
@model_options
def compile_estimator(request: Request, output: Path, plain: bool) -> None:
    """Write an estimator that needs only NumPy and SciPy.

    \b
      symgen compile weibull -o weibull_fit.py
      python -c "import weibull_fit; print(weibull_fit.fit([1.2, 0.7, 2.9]))"
    """
    from symgen.cli.models import load_derivation

    check_outputs([output], [".py"])
    estimator = load_derivation(request).compile()
    protect_imports()
    note(f"Wrote {estimator.save(output, plain=True) if plain else estimator.save(output)}")


main.add_command(teaching.check)
main.add_command(teaching.worksheet)
main.add_command(teaching.mark)
main.add_command(teaching.grade)
main.add_command(serving.serve)
