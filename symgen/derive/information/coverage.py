"""How often an interval really covers, for counts whose total is sufficient: a finite sum, with no simulation."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import integrate, signal, special

from symgen.algebra.spaces import SIDES
from symgen.derive.information.forms import Forms
from symgen.derive.tables import axis_name
from symgen.model.model import Variable
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Detail, Step, as_number, line, say
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.uncertainty.information import InformationEstimator
from symgen.solve.information.bound import largest_bound
from symgen.solve.information.totals import summand_of
from symgen.solve.maximise.natural import natural_form
from symgen.verify.evaluate import value_of

COVERAGE = "True coverage"
METHODS = {"wald": "Wald", "conservative": "Conservative", "profile": "Likelihood", "exact": "Exact"}
SIZES = (4, 20)
MAX_COUNTS = 11
MAX_TOTALS = 3000
NOT_COUNTS = (
    "The exact coverage is given for a family of counts with one parameter, whose total is sufficient. For others, "
    "draw samples with compile().sample and count how often fit.interval() holds the true value."
)
TOO_MANY = f"The total of the sample takes more than {MAX_TOTALS} likely values. Use a smaller sample size."


def coverage_blocks(
    forms: Forms, estimator: InformationEstimator, values: Mapping[str, Any], level: float
) -> list[Step | Table | Plot]:
    """Empty unless the coverage can be found, and the sheet has the known constants."""
    if not Coverage.applies(forms) or any(variable.name not in values for variable in forms.write.model.known):
        return []
    return Coverage(forms, estimator, values, level).blocks()


class Coverage:
    def __init__(self, forms: Forms, estimator: InformationEstimator, known: Mapping[str, Any], level: float) -> None:
        require(self.applies(forms), NOT_COUNTS)
        require(isinstance(level, float) and 0 < level < 1, f"The level is {level!r}. Pass a share such as 0.95.")
        self._forms, self._estimator, self._known, self._level = forms, estimator, dict(known), level
        (self._parameter,), self._largest = forms.params, largest_bound(forms.information, forms.bound)
        self.methods = [method for method in METHODS if method != "conservative" or self._largest]
        self._ends: dict[tuple[str, int, int], tuple[float, float]] = {}
        self._counts = self._ends_of(forms.write.model.data[0])

    @staticmethod
    def applies(forms: Forms) -> bool:
        """Whether the ratio of two members' masses is exponential in the count, so that the total is sufficient."""
        model, checker = forms.write.model, forms.information.expectations.checker
        (x, *others), space = model.data, model.data[0].space
        if others or model.params[1:] or model.given or not checker.points.all_scalar or not forms.information.regular:
            return False
        if space.step != 1 or space.categorical or space.low.is_infinite:
            return False
        first, second = (
            checker.trial_params[0],
            checker.trial_params[0] | {v.name: checker.trial_params[1][v.name] for v in model.params},
        )
        low, high = map(float, checker.points.ends(x, first))
        ratios = [
            float(checker.log_density(first | {x.name: k}) - checker.log_density(second | {x.name: k}))
            for k in np.arange(low, min(high, low + 12) + 1)
        ]
        return bool(np.all(abs(np.diff(ratios, 2)) < 1e-9))

    def at(self, n: int, method: str, value: float) -> float:
        """A sample that has no estimate counts as not covered."""
        require(method in self.methods, f"There is no interval {method!r} here. Use {listed(self.methods, 'or')}.")
        require(
            isinstance(n, int | np.integer) and n > 0, f"The sample size is {n!r}. Pass a whole number, such as 20."
        )
        values = self._known | {self._parameter.name: value}
        low, high = self._counts
        high = high if high - low < 64 else float(self._estimator.quantile(1 - 1e-13, values=values))
        require(n * (high - low) < 2**21, TOO_MANY)
        single = np.exp(self._estimator.log_density(np.arange(low, high + 1), values=values))
        masses = np.ones(1)
        for bit in f"{n:b}":
            convolve = np.convolve if len(masses) < 500 else signal.fftconvolve
            masses = convolve(masses, masses)
            masses = convolve(masses, single) if bit == "1" else masses
        likely = np.flatnonzero(masses > 1e-12)
        require(len(likely) <= MAX_TOTALS, TOO_MANY)
        ends = np.array([self._interval(method, n, int(total + n * low)) for total in likely])
        return float(masses[likely] @ ((ends[:, 0] <= value) & (value <= ends[:, 1])))

    def _total_name(self) -> str | None:
        model, form = self._forms.write.model, natural_form(self._forms.write.model)
        x = model.data[0].symbol
        natural = dict(zip(form.statistics, form.coefficients, strict=True)).get(x) if form else None
        summand = natural and summand_of(self._forms.information.expectations, x, natural, self._parameter.symbol)
        return summand.NAME if summand and summand.term == x else None

    def blocks(self) -> list[Step | Table | Plot]:
        """Empty unless the parameter is bounded and the support has only a few points."""
        write, theta = self._forms.write, self._forms.entry(self._parameter)
        low, high = self._ends_of(self._parameter)
        if np.ptp(self._counts) >= MAX_COUNTS or not np.isfinite(high - low):
            return []
        rows, series = [], []
        for method in self.methods:
            cells: list[Any] = [(METHODS[method],)]
            for n in SIZES:
                places, coverages = self._curve(n, method, low, high)
                worst = int(np.argmax(coverages < coverages.min() + 1e-9))
                where = line(theta, "approx", as_number(round(float(places[worst]), 3)))
                cells.append(say(f"{coverages[worst]:.1%} at {{}}", where))
            rows.append((*cells, (f"{integrate.simpson(coverages, x=places) / (high - low):.1%}",)))
            drawn = np.where(coverages < self._level - 0.17, np.nan, coverages)
            series.append(Series("line", METHODS[method], places.tolist(), drawn.tolist()))
        name = self._total_name()
        reason = say(
            "Each interval depends on the sample only through the total of its {} independent observations{}. So "
            "the true coverage is a finite sum: add the probabilities of the totals whose interval holds {}. The "
            "likelihood interval keeps the values at which twice the log-likelihood's fall from its maximum is below "
            "the chi-square point with one degree of freedom (Wilks' theorem). The exact interval keeps those for "
            "which two probabilities exceed half the error rate: that of a total no greater than the observed one, and "
            "that of a total no smaller. The table gives the least coverage over the true values, and its average "
            "over their range, weighted evenly. "
            f"At a nominal {100 * self._level:g}%:",
            write.n,
            f", which has a {name} distribution" if name else "",
            theta,
        )
        header = [
            ("Interval",),
            *(say("Least, {}", line(write.n, "=", n)) for n in SIZES),
            say("Mean, {}", line(write.n, "=", SIZES[-1])),
        ]
        nominal = Series("line", "nominal", [low, high], [self._level] * 2)
        caption = say(
            "The true coverage at {}. Where a curve breaks off, it is lower still.", line(write.n, "=", SIZES[-1])
        )
        return [
            Step(COVERAGE, "coverage", reason, detail=Detail.BRIEF),
            Table(COVERAGE, tuple(header), tuple(rows)),
            Plot(COVERAGE, caption, axis_name(write, self._parameter.name), "coverage", (*series[:2], nominal)),
        ]

    def _ends_of(self, variable: Variable) -> list[float]:
        return [float(value_of(self._forms.write.plain(variable.space.end(side)), self._known)) for side in SIDES]

    def _curve(self, n: int, method: str, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        """On both sides of every jump, where the least values are, and midway between, for Simpson's rule."""
        first, last = (int(n * end) for end in self._counts)
        ends = np.ravel([(low, high), *(self._interval(method, n, total) for total in range(first, last + 1))])
        places = np.concatenate([np.linspace(low, high, 31), ends - 1e-8, ends + 1e-8])
        places = np.unique(places[(places > low) & (places < high)])
        places = np.sort([*places, *(places[1:] + places[:-1]) / 2])
        return places, np.array([self.at(n, method, place) for place in places])

    def _interval(self, method: str, n: int, total: int) -> tuple[float, float]:
        if (key := (method, n, total)) not in self._ends:
            self._ends[key] = (np.nan, np.nan)
            with suppress(SymgenError):
                self._ends[key] = self._from_a_fit(method, n, total)
        return self._ends[key]

    def _from_a_fit(self, method: str, n: int, total: int) -> tuple[float, float]:
        name, (each, more) = self._parameter.name, divmod(total, n)
        fit = self._estimator.fit([each, each + bool(more)], weights=[n - more, more], values=self._known)
        if method in ("profile", "exact"):
            return fit.interval(self._level, method)[name]
        values = self._known | fit.params
        if self._largest and method == "conservative":
            each_row = value_of(self._forms.mean(self._largest[1]), values)
        elif (variance := self._forms.bound.variance(self._parameter)) is not None:
            each_row = value_of(self._forms.mean(variance), values)
        else:
            each_row = self._estimator.bound(1, values=values)[0, 0]
        half = special.ndtri((1 + self._level) / 2) * np.sqrt(float(each_row) / n)
        return fit.params[name] - half, fit.params[name] + half
