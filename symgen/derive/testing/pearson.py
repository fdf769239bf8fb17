"""A table of observed and expected counts, where the score statistic is Pearson's."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.substitution import sample_values
from symgen.derive.testing.information_steps import has_free_cells
from symgen.derive.testing.maxima import Maxima
from symgen.derive.testing.numbers import NestedFits, Report
from symgen.derive.testing.worked import DATA
from symgen.record.sheet import Table
from symgen.record.steps import Detail, Step, as_number, line, say
from symgen.record.written import InOrder, Ratio
from symgen.runtime.names import ByName
from symgen.verify.boxes import number_of

_MOST_CELLS = 12


def count_columns(report: Report) -> dict[str, Any]:
    """Where the one parameter has the probability of each cell."""
    ((name, estimate),) = report.params.items()
    null = report.restricted[name]
    observed, expected = report.n * estimate, report.n * null
    columns = {"Null value": null, "Observed count, O": observed, "Expected count, E": expected}
    columns["(O − E)²/E"] = (observed - expected) ** 2 / expected
    return {title: ByName({name: np.round(own, 12)}) for title, own in columns.items()}


def pearson_blocks(test: Maxima, fits: NestedFits, report: Report) -> list[Step | Table]:
    """For a model that leaves the probability of every cell free. Covariates' values make the table's rows."""
    write, model = test.write, test.model
    if has_free_cells(model) and "score" in report.tests:
        return [_total(test, report)]
    values = sample_values(write, fits.sample)
    variables, (seen, *others) = (*model.given, *model.data), model.data
    if others or not seen.space.discrete or "score" not in report.tests or any(v.name not in values for v in variables):
        return []
    counts = Counter(zip(*(values[v.name] for v in variables), strict=True))
    sizes, outcomes = Counter(cell[:-1] for cell in counts.elements()), sorted({*values[seen.name]})
    cells = [(*group, outcome) for group, outcome in product(sorted(sizes), outcomes)]
    if not 2 < len(cells) <= _MOST_CELLS or fits.fit.free_parameters != len(cells) - len(sizes):
        return []
    at = [{**values, **report.restricted, **{v.name: own[k] for k, v in enumerate(variables)}} for own in cells]
    chances = np.array([number_of(sp.exp(write.plain(model.log_density)), own) for own in at], float)
    observed, expected = np.array([counts[own] for own in cells]), chances * [sizes[own[:-1]] for own in cells]
    parts = (observed - expected) ** 2 / expected
    if not np.isclose(parts.sum(), report.tests["score"].statistic, rtol=1e-6, atol=1e-9):
        return []
    o, e = (sp.Symbol(write.names.kept(("cell count", own), *own)) for own in ("OAN", "EBM"))
    term = Ratio(InOrder(o, -e) ** 2, e)
    opening = say(
        "Compare each observed count {} with the count {} that is expected under {}, which is its estimated "
        f"probability times the size of {'its group' if model.given else 'the sample'}:",
        o, e, test.h0,
    )  # fmt: skip
    header = tuple((own,) for own in (*(write.plain(v.symbol) for v in variables), o, e, term))
    rows = zip(*zip(*cells, strict=True), observed, expected.round(9), parts.round(9), strict=True)
    return [
        Step(DATA, "expected counts", opening, detail=Detail.BRIEF),
        Table(DATA, header, tuple(tuple((as_number(own),) for own in row) for row in rows)),
        _total(test, report),
    ]


def _total(test: Maxima, report: Report) -> Step:
    words = say(
        "The last column adds up to Pearson's chi-square statistic, which is the score statistic: {}. It has "
        f"{report.df} degree{'s' * (report.df > 1)} of freedom.",
        line(test.results.by_key["score"].name, "=", as_number(round(report.tests["score"].statistic, 9))),
    )
    return Step(DATA, "pearson's statistic", words, detail=Detail.BRIEF)
