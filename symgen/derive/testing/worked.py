"""The tests on a sheet with data: each statistic with the numbers put in, beside its critical value."""

from collections.abc import Sequence
from dataclasses import replace

from scipy import stats

from symgen.derive.substitution import Substitution, hat_values, lines_of, sample_values, upper_points, usual_points
from symgen.derive.tables import sample_facts
from symgen.derive.testing.maxima import Maxima
from symgen.derive.testing.numbers import NestedFits, Report
from symgen.record.steps import Detail, Line, Step, line, listing, say

DATA = "The tests on the data"


def worked_tests(test: Maxima, steps: Sequence[Step], fits: NestedFits, report: Report, level: float) -> list[Step]:
    """Where there is an exact test, only that is worked."""
    write, sample, results = test.write, fits.sample, test.results.by_key
    values = sample_values(write, sample) | hat_values(write, report.params) | {write.n.name: report.n}
    values |= {test.hats[name]: value for name, value in fits.free.items()}
    values |= {results[key].name: outcome.statistic for key, outcome in report.tests.items() if key in results}
    values |= usual_points(write, test.fisher.forms.quantile if test.fisher else "z", level)
    values |= upper_points({(results["exact"].name.name, 3): stats.f} if "exact" in results else {})
    numbers, rules = Substitution(write, values), [step for step in steps if step.rule == "exact rule"]
    estimates = [line(name, "=", meaning) for name, meaning in test.results.meanings.items() if not meaning.is_number]
    keys = ("exact",) if "exact" in results else ("statistic",) if rules else ("statistic", "wald", "score")
    lines = [
        line(results[key].name, "=", test.results.answer(key))
        for key in keys
        if key in report.tests and results[key].shown is not None
    ]
    if lines_of(steps, "pearson"):  # A table has the counts.
        estimates, lines = [], []
    found = numbers.opening(DATA, facts := sample_facts(write, report.n, sample.constants, True), estimates)
    found += numbers.steps(DATA, "So", lines)
    wilks = (part for step in steps if step.rule == "wilks" for part in step.reason)
    rejections = [own for step in rules for own in step.lines] or [
        p for p in wilks if isinstance(p, Line) and p.relations == (">",)
    ]
    if points := numbers.points(*(term for own in rejections for term in own.terms)):
        words = f"At the level {level:g}, the critical value{'s are' if points[1:] else ' is'} {{}}."
        if not any(step.lines for step in found):
            found = [replace(found[0], reason=say("Here {}.", listing(facts)))]
        found.append(Step(DATA, "critical value", say(words, listing(points)), detail=Detail.BRIEF))
    return found
