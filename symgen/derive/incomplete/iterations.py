"""What the sheets of EM share: their sections, the superscripts that count iterations, and a table of iterates."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from symgen.derive.classes.notation import renamed
from symgen.derive.joint.figures import SECTION
from symgen.record.namer import Namer
from symgen.record.sheet import Table
from symgen.record.steps import Detail, Prose, Step, listing, rewritten, say
from symgen.record.written import Words

COMPLETE, E_STEP, M_STEP, ALGORITHM = "The complete data", "The E-step", "The M-step", "The algorithm"
CONSTANT = Words("const")
_MOST_ITERATES = 10
Point = Mapping[str, float]


def numbered(names: Namer, part: Any, old: Iterable[str] = (), new: Iterable[str] = ()) -> Any:
    """A step, a line or a term, with those names at this iteration and at the next. A hat is a new value too."""
    _ = names.iteration
    hats = {name: own.of for name, own in names.vocabulary.decorations.items() if own.mark == "hat"}
    marks = {name: names.marked(name, "old") for name in old} | {name: names.marked(name, "new") for name in new}
    marks |= {hat: names.marked(name, "new") for hat, name in hats.items()}

    def change(expr: sp.Basic) -> sp.Basic:
        return renamed(expr, marks)

    return rewritten(part, change)


def at_current(names: Namer, params: Sequence[sp.Basic]) -> Prose:
    values = numbered(names, tuple(params), old=[str(own) for own in params])
    return say(
        "Let {} be the value{} after {} iterations.", listing(values), "s" if params[1:] else "", names.iteration
    )


def closing_step(ell: sp.Expr, has_one_maximum: bool = False) -> Step:
    words = say(
        "Choose a starting value, and repeat the E-step and the M-step until the change is negligible. No iteration "
        "lowers {}, the log-likelihood of the observed data.{}",
        ell,
        ""
        if has_one_maximum
        else " EM may stop at a local maximum or another stationary point, so try several starts.",
    )
    return Step(ALGORITHM, "algorithm", words, detail=Detail.BRIEF)


def iterates_table(
    names: Namer,
    ell: sp.Expr,
    start: Point,
    step: Callable[[Point], Point],
    loglik: Callable[[Point], float],
    expected: Callable[[Point], Point] = lambda _: {},
) -> Table:
    """Plain steps, until the digits that are shown stop changing. `expected` gives the E-step's counts."""
    rows, point, last = list[tuple[Prose, ...]](), start, None
    for count in range(_MOST_ITERATES + 1):
        cells = tuple((f"{float(value):z.4f}".replace("-", "−"),) for value in (*point.values(), loglik(point)))
        if cells == last:
            break
        rows.append(((str(count),), *cells, *((f"{float(value):.2f}",) for value in expected(point).values())))
        point, last = step(point), cells
    params, counts = (numbered(names, tuple(map(sp.Symbol, own)), old=own) for own in (start, expected(start)))
    header = (names.iteration, *params, ell, *counts)
    return Table(SECTION, tuple((cell,) for cell in header), tuple(rows))
