"""A family in exponential form, and what follows from its log-partition function."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import extreme, size
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Real
from symgen.derive.derivation import require_family
from symgen.derive.likelihood.natural import ExponentialForm
from symgen.derive.likelihood.statement import density_call, model_steps
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.steps import Detail, Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import Call, Expected, Indicator, InOrder, Partial, Variance
from symgen.runtime.errors import require
from symgen.solve.matching import put_back, solve_in_turn
from symgen.verify.boxes import Reference
from symgen.verify.checker import Checker
from symgen.verify.family import check_family
from symgen.verify.means import tabulated

FORM, SUFFICIENCY, MOMENTS = "Exponential form", "Sufficiency", "Moments of the statistic"


def exponential_family(family: Family) -> "ExponentialFamily":
    """Write a density as h(x) exp(eta . T(x) - A), and derive the mean and the variance of T from A."""
    require_family(family, "exponential_family")
    require(family.params and family.normalised, "The exponential form needs a normalised density with a parameter.")
    return ExponentialFamily(family)


class ExponentialFamily(DerivationOfResults):
    """With several parameters, the statistic and the natural parameter are Tuples."""

    def __init__(self, family: Family) -> None:
        self._model = model = model_of(family)
        self._checker, write = Checker(model), Writer(model)
        check_family(self._checker)
        self.results = Results(write)
        self._form = ExponentialForm(self.results, self._checker)
        require(self.results.by_key, self._form.refusal)
        super().__init__(write, "sufficiency" if self._form.refusal else "exponential form", ())
        if self._form.refusal:
            self.steps = (*model_steps(write), *self._with_moving_support())
            return
        steps = [*model_steps(write), *self._form_steps(), *self._sufficiency(), *self._moments()]
        self.steps = self.results.checked(steps, self._trials())

    sufficient_statistic = property(lambda self: self._formula("sufficient_statistic"))
    natural_parameter = property(lambda self: self._formula("natural_parameter"))
    log_partition = property(lambda self: self._formula("log_partition"))

    def _form_steps(self) -> list[Step]:
        write, form = self._write, self._form
        f, x = density_call(write), density_call(write).args[1]
        self._h = Call(sp.Symbol(write.names.fresh("h", "b")), x, sp.Tuple())
        self._statistics = [Call(letter, x, sp.Tuple()) for letter in form.letters]
        products = (sp.Mul(eta, t, evaluate=False) for eta, t in zip(form.etas, self._statistics, strict=True))
        general = line(f, "=", self._h * sp.exp(InOrder(*products, -form.name), evaluate=False))
        terms = (write.plain(eta) * write.plain(t) for eta, t in zip(form.natural, form.statistics, strict=True))
        grouped = InOrder(*terms, *sp.Add.make_args(write.plain(-form.log_partition)), write.plain(form.base))
        forms = [write.plain(self._model.log_density)]
        lines = [line(sp.log(f), "=", forms[0])] + (
            [] if sp.Add(*grouped.args) == forms[0] else [line(None, "=", grouped)]
        )
        words = (
            "Take the logarithm, and sort its terms: a function of the {0} times one of the observation, then "
            "the {0} alone, then the observation alone:"
        )
        pairs = zip(form.etas, form.natural, self._statistics, form.statistics, strict=True)
        parts = [
            part
            for eta, natural, name, t in pairs
            for part in (line(eta, "=", write.plain(natural)), line(name, "=", write.plain(t)))
        ]
        parts += [
            line(form.name, "=", write.plain(form.log_partition)),
            line(self._h, "=", write.plain(exponentiated(form.base))),
        ]
        plural = "s" if form.etas[1:] else ""
        reason = say(
            "For parameters strictly inside their ranges, the support does not depend on them. So this is an "
            "exponential family, with natural "
            f"parameter{plural} {{}}, statistic{plural} {{}} and log-partition function {{}}:",
            listing(form.etas), listing(self._statistics), form.name,
        )  # fmt: skip
        return [
            Step(
                FORM,
                "definition",
                ("An exponential family has a fixed support, and a density of the form",),
                (general,),
                detail=Detail.BRIEF,
            ),
            Step(
                FORM,
                "logarithm",
                (words.format("parameters" if self._model.params[1:] else "parameter"),),
                tuple(lines),
            ),
            result_step(FORM, "form", reason, parts),
        ]

    def _sufficiency(self) -> list[Step]:
        write, form, row = self._write, self._form, density_call(self._write, row=True)
        totals = form.totals
        exponent = InOrder(
            *(sp.Mul(eta, t, evaluate=False) for eta, t in zip(form.etas, totals, strict=True)), -write.n * form.name
        )
        factored = sp.Mul(
            sp.exp(exponent, evaluate=False),
            sp.Product(Call(self._h.args[0], row.args[1], sp.Tuple()), write.rows),
            evaluate=False,
        )
        words = say(
            "The first factor depends on the data only through {}, and the second is free of the parameters. By "
            "the factorisation theorem, {} sufficient.",
            listing(totals), "these statistics are jointly" if totals[1:] else "this statistic is",
        )  # fmt: skip
        if form.is_full and not any(variable.space.discrete for variable in write.model.params):
            words += (
                f" The natural parameter{'s range' if totals[1:] else ' ranges'} over an open set, so "
                f"{'they are' if totals[1:] else 'it is'} also complete and minimal.",
            )
        elif len(totals) > len(self._model.params):
            words += (" There are more statistics than parameters, so the family is curved.",)
        lines = (line(sp.Product(row, write.rows), "=", factored),)
        return [
            Step(SUFFICIENCY, "product", ("For the whole sample,",), lines),
            Step(SUFFICIENCY, "factorisation", words, detail=Detail.BRIEF),
        ]

    def _with_moving_support(self) -> list[Step]:
        """There is no exponential form, but the factorisation theorem still applies."""
        write, form, model, row = self._write, self._form, self._model, density_call(self._write, row=True)
        limits = [(v.symbol, side, v.space.end(side), v.space.is_open(side)) for v, side in model.moving_ends()]
        inside = [
            {(1, True): sp.Lt, (1, False): sp.Le, (-1, True): sp.Gt, (-1, False): sp.Ge}[side, is_open](
                write.mean(extreme(side, x)), write.plain(end), evaluate=False
            )
            for x, side, end, is_open in limits
        ]
        terms = (write.plain(eta) * total for eta, total in zip(form.natural, form.totals, strict=True))
        factors = [
            exponentiated(sp.Add(*terms)),
            write.plain(exponentiated(-form.log_partition)) ** write.n,
            *map(Indicator, inside),
        ]
        g, h = (sp.Symbol(write.names.fresh(*letters)) for letters in ("gu", "hb"))
        rest = sp.Product(write.row(exponentiated(form.base)), write.rows) if form.base != 0 else sp.S.One
        opening = say(
            "The support depends on the parameters, so this is not an exponential family. The likelihood is zero "
            "unless every observation lies in the support, that is, unless {}. So it factorises:",
            listing(inside),
        )  # fmt: skip
        lines = (line(sp.Product(row, write.rows), "=", g * h), line(g, "=", sp.Mul(*factors)), line(h, "=", rest))
        statistic = self.results.by_key["sufficient_statistic"]
        words = say(
            "The factor {} is free of the parameters, and {} depends on the data only through {}. By the "
            "factorisation theorem, this is sufficient.",
            h,
            g,
            line(statistic.name, "=", statistic.shown),
        )
        return [
            Step(SUFFICIENCY, "product", opening, lines),
            Step(SUFFICIENCY, "factorisation", words, detail=Detail.BRIEF),
        ]

    def _moments(self) -> list[Step]:
        """In the natural parameters, if the others can be solved for."""
        write, form, model, table = self._write, self._form, self._model, self._checker.points.table
        if not form.is_full:
            return []
        etas = [sp.Symbol(eta.name, real=True) for eta in form.etas]
        sides = [model.signs.of(natural) for natural in form.natural]
        spaces = {
            eta: Real.with_end(-side, sp.S.Zero, True) if side else Real for eta, side in zip(etas, sides, strict=True)
        }
        signs, back = model.signs.assuming(spaces), dict(zip(etas, form.natural, strict=True))

        def gives_back(unknown: sp.Expr, root: sp.Expr) -> bool:
            return all(
                abs(table(root.xreplace(back) - unknown, param_values)) < 1e-9
                for param_values in self._checker.trial_params
            )

        stages = solve_in_turn(list(zip(form.natural, etas, strict=True)), model.parameters, signs, gives_back)
        if any(stage.value is None for stage in stages):
            return []
        own = put_back(stages, signs)
        partition = simplified(
            expand_logs(
                form.log_partition.xreplace(own).replace(sp.log, lambda a: sp.log(simplified(a, signs))), signs
            ),
            signs,
        )
        partition = min(partition, sp.expand(partition, log=False, power_exp=False), key=size)
        name = Call(form.name, sp.Tuple(*form.etas), sp.Tuple())
        lines = [line(write.plain(p), "=", write.plain(own[p])) for p in model.parameters]
        plural = "s" if etas[1:] else ""
        reason = say(f"In terms of the natural parameter{plural}, {{}}, and so", listing(lines))
        prompt = say(f"the log-partition function, in the natural parameter{plural}")
        steps = [
            self.results.box(
                MOMENTS,
                reason,
                Result(
                    "cumulant_function",
                    prompt,
                    name,
                    partition.xreplace(back),
                    form.reference,
                    shown=write.plain(partition),
                ),
            )
        ]
        results = []
        for k, (eta, statistic) in enumerate(zip(etas, self._statistics, strict=True)):
            slope = partition
            for order, kind, key in ((1, Expected, "mean"), (2, Variance, "variance")):
                slope = simplified(derivative(slope, eta), signs)
                value = simplified(expand_logs(slope.xreplace(back), model.signs), model.signs)
                working = (Partial(form.name, *[form.etas[k]] * order), write.plain(slope))
                prompt = say(f"the {key} of {{}}", write.plain(form.statistics[k]))
                reference = partial(self._moment, form.statistics[k], order)
                results.append(
                    Result(
                        f"{key}_{k + 1}" if plural else key, prompt, kind(statistic), value, reference, working=working
                    )
                )
        words = say(
            "The density {} to one at every {}. Differentiating that identity once shows that the first "
            "derivative of {} is the mean of the statistic. Differentiating again shows that the second is its "
            "variance:",
            "sums" if model.data[0].space.discrete else "integrates",
            listing(form.etas),
            form.name,
        )
        return [*steps, self.results.box(MOMENTS, words, *results)]

    def _moment(self, statistic: sp.Expr, order: int, values: Reference) -> Any:
        if (found := tabulated(self._checker, statistic, values)) is None:
            return None
        mean = found[1] @ found[0]
        return mean if order == 1 else found[1] @ (found[0] - mean) ** 2

    def _trials(self) -> Iterator[Reference]:
        table, form = self._checker.points.table, self._form
        for param_values in self._checker.trial_params[:4]:
            values = param_values | {
                eta.name: table(value, param_values) for eta, value in zip(form.etas, form.natural, strict=True)
            }
            values |= {eta: values[eta.name] for eta in form.etas}
            values |= {name: table(t, param_values) for name, t in zip(self._statistics, form.statistics, strict=True)}
            yield values | {self._h: sp.exp(table(form.base, param_values))}
