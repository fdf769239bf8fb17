"""The Bayes factor of a point null hypothesis, against the alternative that the prior describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import size
from symgen.derive.bayes.display import product_form
from symgen.derive.bayes.results import PosteriorResults
from symgen.derive.likelihood.plots import FIT
from symgen.derive.testing.hypothesis import hypothesis_of
from symgen.model.family import Family
from symgen.record.steps import Detail, Step, as_number, line, listing, result_step, say
from symgen.record.written import Call, Given, InOrder, Named, Probability, times
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.errors import require

FACTOR = "The Bayes factor"


class BayesFactor:
    """`log_value` is in favour of the null hypothesis, and None without a closed form."""

    def __init__(self, results: PosteriorResults, family: Family, null: Any) -> None:
        self._results, self._write, inference = results, results.write, results.inference
        model, stated = inference.joint.model, hypothesis_of(family, null, "null", "0").values
        require(
            len(stated) == len(model.params) and all(getattr(v, "is_number", False) for v in stated.values()),
            "A Bayes factor takes a number for each parameter, as in null={'p': 0.5}. Make any other known with fix.",
        )
        require(
            inference.joint.proper and not any(model.moving_ends()),
            "A Bayes factor needs a proper prior, and a support that does not depend on the parameters. Give such a "
            "prior, or use sg.likelihood_ratio.",
        )
        self._stated, self._point = stated, {variable.symbol: stated[variable.name] for variable in model.params}
        self._log_null = expand_logs((inference.joint.n * inference.joint.objective).xreplace(self._point), model.signs)
        require(
            not self._log_null.has(sp.nan, sp.zoo, sp.oo, -sp.oo),
            "The null value is at an end of its space, where the log-likelihood has no value. Move it inside.",
        )
        self.log_value = None if inference.log_evidence is None else self._log_null - inference.log_evidence
        self._h0, self._h1, self._name = (sp.Symbol(self._write.names.fresh(own)) for own in ("H_0", "H_1", "B_01"))

    def steps(self) -> list[Step]:
        write, results, model = self._write, self._results, self._results.inference.joint.model
        opening = say(
            "Let {} say that {}, and let {} draw the parameter from the prior. The Bayes factor is the ratio of the "
            "probabilities that they give the sample: the likelihood at that value, over the evidence.",
            self._h0, listing([line(write.plain(p), "=", value) for p, value in self._point.items()]), self._h1,
        )  # fmt: skip
        null = Call(write.likelihood, sp.Tuple(*self._point.values()), sp.Tuple())
        row = sp.exp(model.log_density) if model.density is None else model.density
        ratio = Named(null, sp.Product(write.row(row.xreplace(self._point)), write.rows)) / results.evidence
        chances = [Probability(own) for own in (self._h0, self._h1)]
        after = [Probability(Given(own, results.sample)) for own in (self._h0, self._h1)]
        odds = line(after[0] / after[1], "=", times(self._name, chances[0] / chances[1]))
        even = line(after[0], "=", self._name / InOrder(sp.S.One, self._name), note="if the prior odds are even")
        meaning = ("It turns the prior odds into the posterior odds:",)
        closing = Step(FACTOR, "odds", meaning, (odds, even), detail=Detail.BRIEF)
        if self.log_value is None:
            return [Step(FACTOR, "factor", opening, (line(self._name, "=", ratio),), detail=Detail.BRIEF), closing]
        first = line(null, "=", product_form(write, self._log_null))
        box = line(self._name, "=", ratio, "=", product_form(write, self.log_value))
        steps = [Step(FACTOR, "null", opening, (first,)), result_step(FACTOR, "factor", "So", [box])]
        if (log_posterior := results.log_posterior_density) is not None:
            at_null = expand_logs(
                (log_posterior - results.inference.joint.log_prior).xreplace(self._point), model.signs
            )
            if size(at_null) < size(self.log_value):
                words = "By Bayes' rule that is also the posterior density at the null value, over the prior's:"
                steps.append(
                    result_step(
                        FACTOR, "densities", words, [line(Named(self._name, ratio), "=", product_form(write, at_null))]
                    )
                )
        return [*steps, closing]

    def on(self, estimator: BayesEstimator, data: Any, values: Mapping[str, Any], **options: Any) -> float:
        point = {name: float(value) for name, value in self._stated.items()}
        null = estimator.log_likelihood(data, values={**values, **point}, **options)
        with np.errstate(over="ignore"):
            return float(np.exp(null - estimator.posterior(data, values=values, **options).log_evidence))

    def verdict(self, value: float) -> Step:
        words = say(
            "The Bayes factor is {}, which favours {}. With even prior odds, {}.",
            line(self._name, "=", as_number(value)),
            "neither" if value == 1 else self._h0 if value > 1 else self._h1,
            line(Probability(Given(self._h0, self._results.sample)), "=", as_number(1 - 1 / (1 + value))),
        )
        return Step(FIT, "factor", words, detail=Detail.BRIEF)
