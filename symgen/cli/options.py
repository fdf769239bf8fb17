"""The groups of options that commands share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from symgen.files import protect

MODEL_VERBS = ("em", "variational", "gibbs")
VERBS = (
    *("mle", "moments", "exponential_family", "fisher", "likelihood_ratio", "kl", "posterior"),
    *("classifier", "regressor", "mixture", "hmm", *MODEL_VERBS, "minimise"),
)
"""What `--what` offers. Each is a function of that name in `symgen`."""

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Group = TypeVar("Group", bound="DataclassInstance")


class _Input(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        protect(Path(value))
        return super().convert(value, param, ctx)


FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = _Input(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class TableLayout:
    """How a table was saved. What is None is worked out from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    skip_footer: int | None = None
    header: bool | None = None
    units: bool | None = None
    spelling: str | None = None
    sheet: str | None = None
    has_prose: bool = False
    """Whether cells of several lines are to be expected."""


@dataclass(frozen=True)
class Request:
    """MODEL, and what to derive from it."""

    model: str
    what: str | None = None
    method: str | None = None
    fix: Mapping[str, str] = field(default_factory=dict)
    link: Mapping[str, str] = field(default_factory=dict)
    censored: str | None = None
    truncated: bool = False
    independent: bool = False
    shared: tuple[str, ...] = ()
    prior: str | None = None
    target: tuple[str, ...] = ()
    estimator: tuple[str, ...] = ()
    together: tuple[str, ...] = ()
    null: Mapping[str, str] = field(default_factory=dict)
    alternative: Mapping[str, str] = field(default_factory=dict)
    significance: float | None = None
    n: int | None = None


@dataclass(frozen=True)
class Roles:
    """What the columns of a table are for."""

    columns: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    intercept: bool = False
    previous: str | None = None
    weights: str | None = None
    label: str | None = None
    sequence: str | None = None


@dataclass(frozen=True)
class Analysis:
    """What needs the table as a data frame."""

    formulas: tuple[str, ...] = ()
    event: str | None = None
    low: str | None = None
    high: str | None = None
    errors: str | None = None
    clusters: str | None = None


def take(kind: type[Group], flags: dict[str, Any]) -> Group:
    """Remove one group of options from a command's flags."""
    return kind(**chosen({member.name: flags.pop(member.name, None) for member in fields(kind)}))


def chosen(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user set, so that defaults live with the code that uses them."""
    return {name: value for name, value in flags.items() if value not in (None, {}, ())}


def assignments(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...], split: Any = str.partition
) -> dict[str, str]:
    """Repeated NAME=VALUE options, by name."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in split(text, "="))
        if not name or not value:
            raise click.BadParameter(f"{text!r} is not of the form NAME=VALUE.")
        if name in found:
            raise click.BadParameter(f"{name} is set twice. Keep one.")
        found[name] = value
    return found


def _separator(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(text or "", text)
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in "\r\n"):
        raise click.BadParameter("give one ASCII character, or the word tab or space.")
    return separator


def option_group(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _choice(flag: str, *choices: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, type=click.Choice(choices), help=f"{help} [default: {choices[0]}]")


def _as_request(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**flags: Any) -> None:
        request = take(Request, flags)
        command(request=request, **flags)

    return run


model_options = option_group(
    click.argument("model"),
    click.option(
        "--what",
        type=click.Choice(VERBS),
        help="What to derive. [default: mle for a Family; for a Model, em if it has params, or else gibbs]",
    ),
    click.option("--method", metavar="NAME", help="Another route to the result, where the verb has one."),
    click.option(
        "--fix",
        metavar="NAME=VALUE",
        multiple=True,
        callback=assignments,
        help="Hold a parameter at a value, such as sigma=2, p=1/3 or mu=0,0. Repeatable.",
    ),
    click.option(
        "--link",
        metavar="NAME=LINK",
        multiple=True,
        callback=assignments,
        help="Tie a parameter to covariates, by the link identity, log, logit, probit, cloglog or inverse. Repeatable.",
    ),
    click.option("--censored", type=click.Choice(["right", "interval"]), help="Some rows are only known by limits."),
    click.option("--truncated", is_flag=True, help="A row is seen only between limits of its own."),
    click.option("--independent", is_flag=True, help="Take independent copies of the family, one for each column."),
    click.option("--shared", metavar="NAME", multiple=True, help="A parameter common to all classes. Repeatable."),
    click.option("--prior", metavar="MODEL", help="The word conjugate or jeffreys, or a Family as file.py:name."),
    click.option(
        "--target",
        metavar="NAME",
        multiple=True,
        help="What a regressor predicts: a variable, or a vector's column. Repeatable. For fisher, what to estimate.",
    ),
    click.option("--estimator", metavar="FORMULA", multiple=True, help="For fisher, a statistic of yours. Repeatable."),
    click.option(
        "--together", metavar="A,B", multiple=True, help="Latent variables that share a variational factor. Repeatable."
    ),
    click.option(
        "--null",
        metavar="NAME=VALUE",
        multiple=True,
        callback=assignments,
        help="A null hypothesis to test, such as mu=0, mu=mu0, mu1=mu2 or p=0.2,0.8. Repeatable.",
    ),
    click.option(
        "--alternative",
        metavar="NAME=VALUE",
        multiple=True,
        callback=assignments,
        help="A simple alternative such as mu=1, or a side, as in mu=greater. Repeatable.",
    ),
    click.option("--significance", metavar="LEVEL", type=float, help="A test's level. [default: 0.05]"),
    click.option("--n", metavar="N", type=click.IntRange(1), help="The sample size for a test's power."),
    _as_request,
)

role_options = option_group(
    click.option(
        "--column",
        "columns",
        metavar="[VARIABLE=]NAME",
        multiple=True,
        help="A column of observations, by name or by number from 1. Repeat it for a vector or independent copies.",
    ),
    click.option("--given", metavar="[VARIABLE=]NAME", multiple=True, help="A column of covariates. Repeatable."),
    click.option("--intercept", is_flag=True, help="Put a column of ones first in the vector of covariates."),
    click.option("--previous", metavar="VARIABLE", help="The covariate that is the observation in the row above."),
    click.option("--weights", metavar="NAME", help="A column of weights. A weight of 2 counts a row twice."),
    click.option("--label", metavar="NAME", help="The column of classes, for a classifier."),
    click.option("--sequence", metavar="NAME", help="A column whose value is the same along each sequence of rows."),
)

limit_options = option_group(
    click.option("--event", metavar="NAME", help="A column that is 1 where the value was seen, and 0 where censored."),
    click.option("--low", metavar="NAME", help="A column or a number, below which no row is seen, as with late entry."),
    click.option("--high", metavar="NAME", help="Likewise, above which no row is seen."),
)

analysis_options = option_group(
    click.option(
        "--formula",
        "formulas",
        metavar="TEXT",
        multiple=True,
        help="Such as 'y ~ age + arm'. Repeat it for other covariates, as 'x_p=~ age'. It is run as Python.",
    ),
    limit_options,
    _choice("--errors", "model", "robust", help="Standard errors from the likelihood, or the sandwich."),
    click.option("--clusters", metavar="NAME", help="A column of labels, for clustered standard errors."),
)

search_options = option_group(
    click.option("--seed", metavar="N", type=click.IntRange(0), help="For random starts and draws."),
    click.option("--starts", metavar="N", type=click.IntRange(1), help="How many starts a search tries."),
    click.option("--draws", metavar="N", type=click.IntRange(4), help="A Gibbs chain's draws. [default: 1000]"),
    click.option("--warmup", metavar="N", type=click.IntRange(0), help="The sweeps before them. [default: 1000]"),
    click.option("--chains", metavar="N", type=click.IntRange(1), help="How many Gibbs chains run. [default: 4]"),
    click.option("--epochs", metavar="N", type=click.IntRange(1), help="Passes over the data, in a stochastic fit."),
    click.option("--batch", metavar="N", type=click.IntRange(1), help="The rows in one of its steps. [default: 100]"),
    click.option("--rate", metavar="X", type=click.FloatRange(0, min_open=True), help="Its learning rate."),
    _choice("--missing", "refuse", "drop", "latent", help="Drop incomplete rows, or integrate out a Model's gaps."),
)

display_names = click.option(
    "--name",
    "names",
    metavar="SYMBOL=SHOWN",
    multiple=True,
    callback=assignments,
    help="Your own name for a symbol, such as beta=lambda. Repeatable.",
)

sheet_options = option_group(
    click.option("--title", help="The sheet's title."),
    click.option("--subtitle", help="A line under the title."),
    click.option("--author", help="The sheet's author."),
    click.option("--date", help="The date, as you want it shown."),
    click.option("--remarks", help="Text to open the sheet with."),
    _choice("--paper", "a4", "letter", help="The page size."),
    _choice("--detail", "normal", "brief", "full", help="How many steps are shown."),
    click.option("--section", "sections", metavar="TITLE", multiple=True, help="Keep only this section. Repeatable."),
    click.option("--sample-size", metavar="NAME", help="The symbol for the sample size. [default: n]"),
    _choice("--log", "log", "ln", help="How the logarithm is written."),
    _choice("--estimate", "hat", "mle", help="Mark an estimate with a hat or a subscript."),
    display_names,
    click.option("--template", type=EXISTING_FILE, help="Your own Jinja2 template."),
    click.option("--numbered", is_flag=True, default=None, help="Number the equations, in PDF, LaTeX and HTML."),
    click.option("--fragment", is_flag=True, default=None, help="Write LaTeX without a preamble, to \\input."),
    click.option("--slides", is_flag=True, default=None, help="Write 16:9 slides, as PDF or beamer."),
    _choice("--engine", "typst", "latex", help="What typesets a PDF; latex needs pdflatex."),
)

table_options = option_group(
    click.option(
        "--sep", metavar="CHAR", callback=_separator, help="The table's separator: a character, tab or space."
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The table's decimal mark. The other mark may then group thousands.",
    ),
    click.option("--encoding", metavar="NAME", help="Such as cp1252. [default: utf-8, or what a byte-order mark says]"),
    click.option("--skip", metavar="N", type=click.IntRange(0), help="Lines to skip above the table."),
    click.option(
        "--skip-footer", metavar="N", type=click.IntRange(0), help="Rows to skip at its end. 0 keeps every row."
    ),
    click.option("--header/--no-header", default=None, help="Whether its first row names the columns."),
    click.option("--units/--no-units", default=None, help="Whether a row of units, to skip, follows the header."),
    click.option(
        "--spelling",
        type=click.Choice(["exact", "merge"]),
        help="Whether labels such as Oak and oak are two or one.",
    ),
    click.option("--sheet", metavar="NAME", help="The worksheet to read from an Excel workbook."),
)
