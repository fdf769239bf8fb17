"""The results of a maximum-likelihood derivation, as questions for students."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.indexed import Entry, Holds, Index, free_indices
from symgen.algebra.matrices import is_matrix
from symgen.algebra.matrix_calculus import gradient, jacobian
from symgen.algebra.nodes import Avg
from symgen.derive.likelihood.natural import ExponentialForm, exponential_keys
from symgen.derive.result import Results
from symgen.model.model import Variable
from symgen.record.question import Question
from symgen.record.steps import Prose, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Partial
from symgen.runtime.estimator import Estimator
from symgen.solve.maximise.maximum import Maximum
from symgen.solve.maximise.problem import lagrangian_of, mean_score
from symgen.verify.checker import Checker


def hessian_block(objective: sp.Expr, first: sp.Expr, second: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """A block of the Hessian, and the second parameter under the index that it has there."""
    grad = reaverage(gradient(objective, first))
    if isinstance(second, Entry):
        second = Entry(second.symbol, Index(second.indices[0].size, sp.S(99)))
    block = jacobian(grad, second) if is_matrix(grad) and is_matrix(second) else gradient(grad, second)
    return reaverage(block), second


class LikelihoodResults(Mapping[str, Question]):
    """Each is worked out when it is first asked for."""

    def __init__(
        self, write: Writer, maximum: Maximum, scores: Mapping[sp.Expr, sp.Expr], compiled: Callable[[], Estimator]
    ) -> None:
        self._write, self._maximum, self._scores, self._compiled = write, maximum, scores, compiled
        self._model, self._objective = write.model, maximum.recipe.objective
        self._lagrangian = lagrangian_of(self._objective, write.multipliers)
        self._makers = {name: cache(make) for name, make in self._listed()}

    def __getitem__(self, name: str) -> Question:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    @cached_property
    def meanings(self) -> dict[sp.Basic, sp.Basic]:
        write, hats, meanings = self._write, self._model.parameters, {}
        for parameter, value in self._maximum.estimates.items():
            is_nested = any(mean.body.has(Avg) for mean in value.atoms(Avg))
            meanings[write.hat(parameter)] = write.mean(value, hats, bars=is_nested and not value.has(Holds))
        return meanings

    def of_function(self, kind: str, subject: sp.Expr) -> Question | None:
        """The estimate of a function of the parameters, or the derivative in a function of one."""
        write, held = self._write, {symbol.name: symbol for symbol in subject.free_symbols}
        variables = {held[v.name]: v.symbol for v in self._model.params if v.name in held}
        if not variables or any(map(is_matrix, variables.values())):
            return None
        plain = subject.xreplace({symbol: write.plain(own) for symbol, own in variables.items()})
        if kind == "estimate":
            name = subject.xreplace({symbol: write.hat(own) for symbol, own in variables.items()})
            answer = name.xreplace(self.meanings)
            return None if answer == name else self._estimated(plain, name, answer)
        (symbol, parameter), *others = variables.items()
        if kind != "gradient" or others or parameter not in self._scores or free_indices(parameter):
            return None
        scale = subject.diff(symbol).xreplace({symbol: write.plain(parameter)})
        answer = sp.Add(*(term / scale for term in sp.Add.make_args(write.total(self._scores[parameter]))))
        return self._asked(say("the derivative of the log-likelihood in {}", plain), Partial(write.ell, plain), answer)

    def _listed(self) -> Iterator[tuple[str, Callable[[], Question]]]:
        params = self._model.params
        smooth = [variable for variable in params if variable.symbol in self._scores]
        is_plain = len(smooth) == len(params) and (len(params) == 1 or not any(v.shape for v in params))
        yield "likelihood", self._likelihood
        yield "log_likelihood", self._log_likelihood
        if is_plain:
            yield "gradient", self._gradient
        yield from ((f"gradient:{v.name}", partial(self._grad, v)) for v in smooth)
        if self._write.multipliers:
            yield "lagrangian", self._with_multipliers
        yield from ((f"stationarity:{v.name}", partial(self._stationarity, v)) for v in smooth)
        if len(self._write.multipliers) == len(self._maximum.multipliers) == 1:
            yield "multiplier", self._multiplier
        yield from ((f"estimate:{v.name}", partial(self._estimate, v)) for v in params if self._is_found(v))
        for variable in (variable for variable in params if variable.symbol in self._maximum.equations):
            yield f"equation:{variable.name}", partial(self._equation, variable, self._write.plain(variable.symbol))
        has_kinks = any(score.has(sp.sign, sp.Piecewise, sp.Heaviside) for score in self._scores.values())
        vectors = [variable for variable in smooth if len(variable.shape) < 2 and not has_kinks]
        if is_plain and vectors:
            yield "hessian", partial(self._hessian, *params)
        yield from ((f"hessian:{v.name}", partial(self._hessian, v)) for v in vectors)
        yield from ((key, partial(self._of_form, key)) for key in exponential_keys(self._model))

    @cached_property
    def exponential_form(self) -> Results:
        results = Results(Writer(self._model))
        ExponentialForm(results, Checker(self._model))
        return results

    def _of_form(self, key: str) -> Question:
        return self.exponential_form.question(key)

    def _is_found(self, variable: Variable) -> bool:
        return variable.symbol in self._maximum.estimates or variable.symbol in self._maximum.equations

    def _asked(self, prompt: Prose, name: sp.Basic, answer: sp.Basic, **options: Any) -> Question:
        return Question(self._write, prompt, name, answer, meanings=self.meanings, **options)

    def _likelihood(self) -> Question:
        write, model = self._write, self._model
        row = sp.exp(write.row(model.log_density)) if model.density is None else write.row(model.density)
        name = write.call(write.likelihood, model.parameters)
        return self._asked(say("the likelihood {}", name), name, sp.Product(row, write.rows), up_to_factor=True)

    def _log_likelihood(self) -> Question:
        name = self._write.call(self._write.ell, self._model.parameters)
        answer = self._write.total(self._objective)
        return self._asked(say("the log-likelihood {}", name), name, answer, up_to_constants=True)

    def _with_multipliers(self) -> Question:
        write = self._write
        multipliers = listing([write.total(multiplier) for multiplier in write.multipliers.values()])
        prompt = say("the Lagrangian {}, with {} for the constraint", write.lagrangian, multipliers)
        return self._asked(prompt, write.lagrangian, write.total(self._lagrangian), up_to_constants=True)

    def _grad(self, variable: Variable) -> Question:
        write = self._write
        name = write.partial(write.ell, variable.symbol)
        prompt = say("the derivative of the log-likelihood in {}", write.plain(variable.symbol))
        return self._asked(prompt, name, write.total(self._scores[variable.symbol]))

    def _gradient(self) -> Question:
        gradients = [self._grad(variable) for variable in self._model.params]
        if len(gradients) == 1:
            return gradients[0]
        names, answers = zip(*((grad.name, grad.answer) for grad in gradients), strict=True)
        return self._asked(("the gradient of the log-likelihood",), sp.Tuple(*names), sp.Tuple(*answers))

    def _hessian(self, *variables: Variable) -> Question:
        write, symbols = self._write, [variable.symbol for variable in variables]
        blocks = [[hessian_block(self._objective, first, second) for second in symbols] for first in symbols]
        shown = listing([write.whole(symbol) for symbol in symbols])
        if len(symbols) == 1:
            block, second = blocks[0][0]
            prompt = say("the second derivative of the log-likelihood in {}", shown)
            return self._asked(prompt, write.partial(write.ell, symbols[0], second), write.total(block))
        answer = sp.ImmutableMatrix([[write.total(block) for block, _ in row] for row in blocks])
        name = sp.Symbol(write.names.kept("hessian", "H", "G"))
        return self._asked(say("the Hessian {} of the log-likelihood in {}", name, shown), name, answer)

    def _stationarity(self, variable: Variable) -> Question:
        write, name = self._write, self._write.plain(variable.symbol)
        score = mean_score(self._lagrangian, variable.symbol, self._model.parameters)
        equation = sp.Eq(write.total(score), write.zero(score), evaluate=False)
        return self._asked(say("the stationarity condition for {}", name), name, equation, fit=self._fit)

    def _multiplier(self) -> Question:
        write = self._write
        ((constraint, value),) = self._maximum.multipliers.items()
        name = write.total(write.multipliers[constraint])
        lagrangian = line(write.lagrangian, "=", write.ell - write.total(self._objective - self._lagrangian))
        prompt = say("the multiplier {} at the solution, where {}", name, lagrangian)
        return self._asked(prompt, name, write.total(value, self._model.parameters))

    def _estimate(self, variable: Variable) -> Question:
        hat = self._write.hat(variable.symbol)
        if hat in self.meanings:
            return self._estimated(self._write.plain(variable.symbol), hat, self.meanings[hat])
        return self._equation(variable, hat)

    def _estimated(self, subject: sp.Basic, name: sp.Basic, answer: sp.Basic) -> Question:
        write, prompt = self._write, say("the maximum-likelihood estimate of {}", subject)
        if any(step.rule == "plateau" for step in self._maximum.steps):
            prompt = say("the midpoint of the maximum-likelihood estimates of {}", subject)
        implicit = [write.whole(p, [p]) for p in self._maximum.equations]
        if needed := [hat for hat in implicit if answer.has(hat)]:
            prompt = say("{}, in terms of {}", prompt, listing(needed))
        return self._asked(prompt, name, answer, fit=self._fit)

    def _equation(self, variable: Variable, name: sp.Basic) -> Question:
        write, parameters = self._write, self._model.parameters
        hats = parameters if name != write.plain(variable.symbol) else list(self._maximum.estimates)
        left, right = self._maximum.equations[variable.symbol]
        sides = write.mean(left, hats), write.zero(left) if right == 0 else write.mean(right, hats)
        prompt = say("an equation for the maximum-likelihood estimate of {}", write.plain(variable.symbol))
        return self._asked(prompt, name, sp.Eq(*sides, evaluate=False), fit=self._fit)

    @property
    def _fit(self) -> Callable[[Mapping[str, Any]], Mapping[str, Any]] | None:
        return self._searched if self._maximum.equations else None

    def _searched(self, sample: Mapping[str, Any]) -> Mapping[str, Any]:
        model = self._model
        data, values = (
            {v.name: np.asarray(sample[v.name], int if v.space.categorical else float) for v in role}
            for role in (model.data, model.given + model.known)
        )
        fitted = self._compiled().fit(data, values=values).params
        shapes = {p.name: np.shape(sample[p.name]) for p in self._maximum.equations}
        # A category that the sample lacks has no estimate.
        return {
            name: fitted[name] if np.shape(fitted[name]) == shape else np.full(shape, np.nan)
            for name, shape in shapes.items()
        }
