"""A family's formulas with a class on each parameter, and a weight on each row."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import sympy as sp

from symgen.derive.bayes.summaries import MAP
from symgen.derive.classes.stages import Classes
from symgen.derive.likelihood.gradient import GRADIENT, LAGRANGIAN
from symgen.derive.likelihood.statement import MODEL, density_call, ranges_of
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, rewritten, say
from symgen.record.writer import Writer
from symgen.record.written import (
    MatrixSum,
    MaxOver,
    MinOver,
    Ordered,
    SampleMax,
    SampleMin,
    SampleQuantile,
    Subscripted,
)
from symgen.solve.maximise.problem import SOLUTION

Weight = Callable[[sp.Expr], sp.Expr]
"""From a row's index to its weight in the class."""


class ClassNotation:
    def __init__(self, classes: Classes) -> None:
        self.classes, self.write = classes, Writer(classes.model)
        names = self.write.names
        stages = [stage for stage in (classes.own, classes.pooled) if stage]
        for variable in classes.model.params:
            names.marked(variable.name, "hat")
        shown = [*(r for s in stages for r in self._results(s)), *(r for s in stages for r in _lines(self.working(s)))]
        formulas = sp.Tuple(*(term for result in shown for term in result.terms if term is not None))
        written = sp.Tuple(*map(self.write.plain, filter(None, (classes.model.density, classes.model.log_density))))
        used = {symbol.name for symbol in sp.Tuple(formulas, written).atoms(sp.Symbol, sp.MatrixSymbol)}
        used |= {variable.name for variable in classes.model.variables}
        for name in sorted(used):
            names.fresh(name, f"#{name}")
        letter = next((letter for letter in "kcmq" if not used & {letter, letter.upper()}), "k")
        self.k, self.count = (sp.Symbol(names.fresh(name), integer=True) for name in (letter, letter.upper()))
        self.complete = "full" if letter == "c" else "c"
        """The subscript of the complete-data likelihood."""
        self.other = sp.Symbol(names.fresh("l", "h", "s", "u"), integer=True)
        self.pi = sp.IndexedBase(names.fresh("pi", "rho", "tau"))
        self.pi_hat = sp.IndexedBase(names.marked(self.pi.name, "hat"))
        # A family's own counts are written out in full here, so n_k is free for the classes.
        self.size = sp.IndexedBase(self.write.n.name)[self.k]
        own = [variable.name for variable in classes.own_variables]
        self._own = {*own, *(names.marked(name, "hat") for name in own), *_brought_in(classes.own)}
        for stage in stages:
            names.adopt(stage.write.names)

    @staticmethod
    def working(stage: Any) -> list[Step]:
        """A stage's steps from its objective to its estimates."""
        steps = [step for step in stage.steps if step.section in (GRADIENT, LAGRANGIAN, SOLUTION, MAP)]
        steps = list(takewhile(lambda step: step.rule != "result", steps))
        steps = [_without_differential(step) for step in steps if step.rule != "matrix identities"]
        words = (
            "The likelihood of these parameters has the same form as the prior, so multiplying the two only "
            "changes the prior's constants. In the posterior those constants are",
        )
        return [replace(step, reason=words) for step in stage.steps if step.rule == "update"] + steps

    @property
    def each(self) -> tuple[sp.Symbol, int, sp.Symbol]:
        return self.k, 1, self.count

    @property
    def each_other(self) -> tuple[sp.Symbol, int, sp.Symbol]:
        return self.other, 1, self.count

    def of_class(self, written: Any, label: sp.Expr | None = None) -> Any:
        """mu as mu_k, in an expression, a line or prose."""
        label = self.k if label is None else label

        def rule(node: sp.Basic) -> sp.Basic | None:
            if isinstance(node, sp.Indexed):
                return sp.IndexedBase(node.base.name)[label, *node.indices] if node.base.name in self._own else node
            if isinstance(node, sp.Symbol | sp.MatrixSymbol) and node.name in self._own:
                return (
                    sp.IndexedBase(node.name)[label]
                    if node.is_Symbol and not node.is_Matrix
                    else Subscripted(node, label)
                )
            return None

        return rewritten(written, lambda expr: top_down(expr, rule))

    def density(self, label: sp.Expr | None = None, row: bool = False) -> sp.Expr:
        """f(x; mu_k, sigma_k)."""
        return self.of_class(density_call(self.write, row), label)

    def written_density(self, label: sp.Expr | None = None, row: bool = False) -> sp.Expr:
        model, write = self.classes.model, self.write.row if row else self.write.plain
        return self.of_class(sp.exp(write(model.log_density)) if model.density is None else write(model.density), label)

    def model_steps(self, opening: Prose, noun: str) -> list[Step]:
        *tails, formula, spaces = (step for step in self.classes.whole.steps if step.section == MODEL)
        where = self.of_class(spaces.reason)
        if shared := [v.symbol for v in self.classes.model.params if v.name in self.classes.shared]:
            where += say(" Every {} has the same {}.", noun, listing([self.write.whole(symbol) for symbol in shared]))
        steps = [replace(formula, reason=opening, lines=self.of_class(formula.lines)), replace(spaces, reason=where)]
        # The number of events differs by class, so it is written out in full.
        tails = [step for step in tails if step.rule != "events"]
        steps[:0] = [
            replace(step, reason=self.of_class(step.reason), lines=self.of_class(step.lines)) for step in tails
        ]
        for stage in self.classes.with_prior:
            prior = stage.prior
            distribution = line(
                self._prior_call(prior),
                "proportional",
                prior.density if prior.density is not None else sp.exp(prior.log_density),
            )
            whose = (
                "The shared parameters have the prior"
                if stage is self.classes.pooled
                else f"Independently for each {noun}, the parameters have the prior"
            )
            steps.append(Step(MODEL, "prior", (whose,), (self.of_class(distribution),), detail=Detail.BRIEF))
            if constants := stage.inference.joint.hyperparameters:
                words = say("with known {}.", ranges_of(stage.write, constants, ()))
                steps.append(Step(MODEL, "hyperparameters", words, detail=Detail.BRIEF))
        return steps

    def _prior_call(self, prior: Any) -> sp.Expr:
        covered = [variable.symbol for variable in self.classes.model.params if variable.name in prior.data]
        return self.write.call(sp.Symbol(self.write.names.kept("prior", "p", "q", "h")), covered)

    def own_results(self, weight: Weight) -> list[Line]:
        """The family's own estimates, with its rows weighted."""
        stage = self.classes.own
        return [rewritten(result, lambda expr: self.weighted(expr, weight, stage)) for result in self._results(stage)]

    def weighted(self, written: sp.Basic, weight: Weight, stage: Any) -> sp.Basic:
        n, i = stage.symbols["n"], self.write.i

        def rule(node: sp.Basic) -> sp.Basic | None:
            if node == n:
                return self.size
            if isinstance(node, SampleQuantile):
                body, level, own, index = (top_down(arg, rule) for arg in node.args)
                return SampleQuantile(body, level, own * weight(index), index)
            if isinstance(node, Ordered | SampleMin | SampleMax):
                body, index = (sp.IndexedBase(node.args[0].name)[i], i) if isinstance(node, Ordered) else node.args
                is_least = isinstance(node, SampleMin) or (isinstance(node, Ordered) and node.args[1] == 1)
                return (MinOver if is_least else MaxOver)(top_down(body, rule), weight(index).args[0])
            return _over_rows(node, n, lambda body, index: _times(weight(index), top_down(body, rule)), rule)

        return self.of_class(top_down(written, rule))

    def shared_results(self, label: Callable[[sp.Expr], sp.Expr] | None, weight: Weight | None = None) -> list[Line]:
        stage = self.classes.pooled
        return (
            [rewritten(result, partial(self.pooled, label, weight)) for result in self._results(stage)] if stage else []
        )

    def pooled(self, label: Callable[[sp.Expr], sp.Expr] | None, weight: Weight | None, written: sp.Basic) -> sp.Basic:
        """Each row takes the estimates of the class that `label` gives it, or of every class with a weight."""
        stage: Any = self.classes.pooled
        n, hats = (
            stage.symbols["n"],
            {v.name: self.write.names.marked(v.name, "hat") for v in self.classes.own_variables},
        )

        def in_row(body: sp.Basic, index: sp.Expr) -> sp.Basic:
            def estimate(node: sp.Basic) -> sp.Basic | None:
                which = label(index) if label else self.k
                if isinstance(node, sp.Indexed) and node.base.name in hats and node.indices[0] == index:
                    return sp.IndexedBase(hats[node.base.name])[which, *node.indices[1:]]
                if isinstance(node, Subscripted) and node.args[0].name in hats and node.args[1] == index:
                    return Subscripted(sp.MatrixSymbol(hats[node.args[0].name], *node.shape), which)
                return None

            body = _data_first(top_down(top_down(body, rule), estimate), set(hats.values()))
            if weight is None:
                return body
            body = _times(weight(index), body)
            return MatrixSum(body, self.k, sp.S.One, self.count) if body.is_Matrix else sp.Sum(body, self.each)

        def rule(node: sp.Basic) -> sp.Basic | None:
            return _over_rows(node, n, in_row, rule)

        return top_down(written, rule)

    def _results(self, stage: Any) -> list[Line]:
        hats = {variable.name: self.write.hat(variable.symbol) for variable in self.classes.model.params}
        unknowns = {key.name: self.write.names.marked(key.name, "hat") for key in stage.equations}
        equations = [line(renamed(e.lhs, unknowns), "=", renamed(e.rhs, unknowns)) for e in stage.equations.values()]
        results = [line(hats[key.name], "=", value) for key, value in stage.estimates.items()]
        for hat, value in (result.terms for result in list(results)):
            named = partial(_with_name, hat, value, self.write.i)
            results = [result if result.terms[0] == hat else rewritten(result, named) for result in results]
        return equations + results


def _without_differential(step: Step) -> Step:
    """Matrix calculus belongs to the sheet of the family itself."""
    if step.rule != "matrix gradient":
        return step
    return replace(
        step, reason=say("The gradient in {} is", sp.S(step.lines[-1].terms[0]).args[1]), lines=step.lines[1:]
    )


def _lines(steps: list[Step]) -> list[Line]:
    return [shown for step in steps for shown in step.lines]


def _brought_in(stage: Any) -> set[str]:
    """The names of a stage's means, multipliers and posterior constants, which differ by class."""
    write, updates = stage.write, _lines([step for step in stage.steps if step.rule == "update"])
    terms = [*(shown.terms[0] for shown in (*write.bars.values(), *updates)), *write.multipliers.values()]
    return {(term.base if isinstance(term, sp.Indexed) else sp.S(term)).name for term in terms}


def _with_name(hat: sp.Expr, mean: sp.Expr, row: sp.Symbol, written: sp.Basic) -> sp.Basic:
    """mu_hat in place of a mean that is its value, whatever letter the sum runs over."""
    for total in written.atoms(MatrixSum if mean.is_Matrix else sp.Sum):
        own = total.xreplace({total.args[1] if mean.is_Matrix else total.limits[-1][0]: row})
        if mean.is_Matrix:
            written = written.xreplace(
                {sp.MatMul(sign * mean.args[0], total): sign * hat for sign in (1, -1) if mean.args[1:] == (own,)}
            )
        elif own.free_symbols and not (scale := mean / own).has(sp.Sum, sp.Indexed) and total != own:
            written = written.xreplace({total: hat / scale})
    return written


def _over_rows(
    node: sp.Basic, n: sp.Symbol, change: Callable[[Any, sp.Expr], Any], rule: Callable[[sp.Basic], sp.Basic | None]
) -> sp.Basic | None:
    """A sum over the rows with its body changed. None for anything else."""
    if isinstance(node, MatrixSum) and node.args[3] == n:
        return MatrixSum(change(node.args[0], node.args[1]), *node.args[1:])
    if not isinstance(node, sp.Sum):
        return None
    *inner, outer = node.limits
    body = sp.Sum(node.function, *inner) if inner else node.function
    return sp.Sum(change(body, outer[0]) if outer[2] == n else top_down(body, rule), outer)


def _data_first(body: Any, hats: set[str]) -> Any:
    """(x - mu)(x - mu)^T for (mu - x)(mu - x)^T."""
    backwards = [
        total
        for total in body.atoms(sp.MatAdd)
        if list(sp.preorder_traversal(body)).count(total) == 2
        and any(isinstance(term, Subscripted) and term.args[0].name in hats for term in total.args)
    ]
    return body.xreplace({total: sp.MatAdd(*(-term for term in reversed(total.args))) for total in backwards})


def _times(weight: sp.Expr, body: Any) -> Any:
    return (
        sp.MatMul(weight, *(body.args if isinstance(body, sp.MatMul) else [body])) if body.is_Matrix else weight * body
    )


def top_down(expr: sp.Basic, rule: Callable[[sp.Basic], sp.Basic | None]) -> Any:
    """Replace each largest part for which the rule has a result."""
    if (found := rule(expr)) is not None:
        return found
    args = tuple(top_down(arg, rule) for arg in expr.args)
    return expr if args == expr.args else expr.func(*args)


def renamed(expr: sp.Basic, names: Mapping[str, str]) -> Any:
    changes = {symbol: sp.Symbol(names[symbol.name]) for symbol in expr.atoms(sp.Symbol) if symbol.name in names}
    changes |= {m: sp.MatrixSymbol(names[m.name], *m.shape) for m in expr.atoms(sp.MatrixSymbol) if m.name in names}
    return expr.xreplace(changes)
