"""Variational inference with a guide, as in a variational autoencoder: the bound, and its reparameterised gradient."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.derive.joint.checker import require_close
from symgen.derive.joint.formula import derivative_line
from symgen.derive.joint.statement import draw_lines
from symgen.derive.joint.symbols import algorithm_steps, density, joint_density, names_of, wholes, with_rows_explained
from symgen.derive.networks.derivation import NetworkDerivation
from symgen.derive.networks.questions import BoundQuestions
from symgen.infer.networks import Amortised, ExpectedTerm
from symgen.model.directed import Model
from symgen.model.draws import Draw
from symgen.record.steps import Detail, Evidence, Line, Step, line, listing, result_step, say
from symgen.record.writer import in_full
from symgen.record.written import Divergence, Expected, InOrder, Partial
from symgen.runtime.names import ByName
from symgen.teach.joint.question import JointQuestion
from symgen.verify.boxes import Reference

GUIDE, BOUND, DIVERGENCE = "The guide", "The evidence lower bound", "The divergence term"
RECONSTRUCTION, NOISE, GRADIENT = "The reconstruction term", "Reparameterisation", "The gradient"


class AmortisedDerivation(NetworkDerivation):
    """Results are in the sheet's notation. What has no closed expectation is a function of one draw."""

    _trained: Amortised

    def __init__(self, model: Model, guide: Sequence[Draw], params: Any) -> None:
        super().__init__(own := Amortised(model, guide, params), "amortised variational inference")
        names = self._write.names
        self._bound = sp.Symbol(names.fresh("cal_L"))
        self._is_exact = own.is_closed(own.bound)
        self._estimate = self._bound if self._is_exact else sp.Symbol(names.marked(self._bound.name, "hat"))
        self._slopes = {name: own.arrays.new(f"#slope_{name}", own.joint.nodes[name].indices) for name in own.gradients}
        self._divergences = {name: self._divergence(name) for name in own.log_q}
        self._reconstruction = Expected(sp.Add(*(sp.log(self._density(name)) for name in model.data)))
        steps = [*self._model_steps(), *self._guide_steps(), *self._bound_steps()]
        steps += [step for name in own.divergences for step in self._divergence_steps(name)]
        steps += [*self._reconstruction_steps(), *self._objective_steps(), *self._gradient_steps()]
        with np.errstate(all="ignore"):
            self._finish([*steps, *self._algorithm()], dict.fromkeys((s.rule for s in steps), [self._reference()]))
        self.steps = with_rows_explained(self._write, self.steps)

    @cached_property
    def bound(self) -> sp.Expr:
        return in_full(self._write.plain(self._trained.bound))

    @cached_property
    def divergences(self) -> ByName[sp.Expr]:
        """For each latent variable, the Kullback-Leibler divergence of its guide from its prior."""
        return ByName({name: in_full(self._write.plain(own)) for name, own in self._trained.divergences.items()})

    @cached_property
    def gradient(self) -> ByName[sp.Expr]:
        """In each network's output, and each parameter outside the networks. delta_z is that in the draw z."""
        return ByName({name: in_full(self._gradient_line(name).terms[1]) for name in self._trained.gradients})

    def _density(self, name: str, head: str = "p") -> sp.Expr:
        """Of all the copies, given the variables that they are drawn from."""
        write, network = self._write, self._trained.network
        (own,) = (own for own in (network.side if head == "q" else network.model).draws if own.name == name)
        used = {part.variable for reference in own.references for part, _ in reference.parts()}
        parents = [node for node in write.joint.having("latent", "data", "given") if node.name in used]
        return density(write, wholes(write, [write.joint.nodes[name]]), wholes(write, parents), head)

    def _divergence(self, name: str) -> sp.Expr:
        """One that is conditional on other latent variables is averaged over them."""
        term = Divergence(self._density(name, "q"), self._density(name))
        others = wholes(self._write, (node for node in self._write.joint.having("latent") if node.name != name))
        return Expected(term) if term.has(*others) else term

    def _guide_steps(self) -> list[Step]:
        draws = [own.draw for own in self._trained.guide]
        lines = tuple(each for own in draws for each in draw_lines(self._write, own))
        posterior = sp.Mul(*(self._density(own.name, "q") for own in draws))
        steps = [Step(GUIDE, "guide", say("Approximate the posterior by {}:", posterior), lines, detail=Detail.BRIEF)]
        steps += self._network_steps(GUIDE, draws)
        if self._trained.network.own_params:
            steps.append(
                Step(GUIDE, "roles", say("It is trained through {}.", self._own_params()), detail=Detail.BRIEF)
            )
        return steps

    def _bound_steps(self) -> list[Step]:
        write = self._write
        evidence = sp.log(density(write, wholes(write, write.joint.having("data"))))
        ratio = joint_density(write) / sp.Mul(*(self._density(name, "q") for name in self._divergences))
        jensen = line(evidence, "=", sp.log(Expected(ratio)), ">=", Expected(sp.log(ratio)), "=", self._bound)
        parts = (-own for own in self._divergences.values())
        words = "Take every expectation under the guide. By Jensen's inequality,"
        split = "The gap is the guide's divergence from the posterior. Split the joint density into its draws:"
        return [
            Step(BOUND, "jensen", (words,), (jensen,), evidence=Evidence.PROVED, detail=Detail.BRIEF),
            Step(BOUND, "split", (split,), (line(self._bound, "=", InOrder(self._reconstruction, *parts)),)),
        ]

    def _averages(self, section: str, parts: Iterable[ExpectedTerm]) -> list[Step]:
        write = self._write
        pairs = (own for part in parts for own in part.averaged)
        lines = tuple(line(Expected(write.plain(own.before)), "=", write.plain(own.after)) for own in pairs)
        return [Step(section, "moments", ("The guide's moments give",), lines)] if lines else []

    def _term(self, section: str, rule: str, name: sp.Basic, value: sp.Expr) -> Step:
        if self._trained.is_closed(value):
            return result_step(section, rule, "So it needs no draws:", [line(name, "=", self._write.plain(value))])
        words = "Where no closed form was found, an expectation is estimated, without bias, at one draw from the guide:"
        return result_step(section, rule, words, [line(name, "approx", self._write.plain(value))])

    def _logs(self, section: str, factors: Iterable[tuple[Any, str]]) -> Step:
        pairs = ((self._density(own.node.name, head), self._trained.log_density(own)) for own, head in factors)
        lines = tuple(line(sp.log(name), "=", self._write.plain(value)) for name, value in pairs)
        return Step(section, "log-densities", ("Put the arguments into each density, and add the logarithms:",), lines)

    def _divergence_steps(self, name: str) -> list[Step]:
        own, term = self._trained, self._divergences[name]
        pairs = [(each, "q") for each in own.guide] + [(each, "p") for each in own.joint.factors]
        meaning = line(term, "=", Expected(InOrder(sp.log(self._density(name, "q")), -sp.log(self._density(name)))))
        return [
            Step(DIVERGENCE, "definition", say("By definition, {}.", meaning)),
            self._logs(DIVERGENCE, (pair for pair in pairs if pair[0].node.name == name)),
            *self._averages(DIVERGENCE, (own.log_q[name], own.log_p[name])),
            self._term(DIVERGENCE, f"divergence:{name}", term, own.divergences[name]),
        ]

    def _reconstruction_steps(self) -> list[Step]:
        own = self._trained
        averages = self._averages(RECONSTRUCTION, (own.log_p[name] for name in self.model.data))
        logs = self._logs(RECONSTRUCTION, ((each, "p") for each in own.joint.factors if each.node.role == "data"))
        result = self._term(RECONSTRUCTION, "reconstruction", self._reconstruction, own.reconstruction)
        return [logs, *averages, result] if averages else [result]

    def _objective_steps(self) -> list[Step]:
        own = self._trained
        drawn = (each for each in own.sampled if each.node.name in own.adjoints)
        steps = [step for each in drawn for step in self._reparameterised(NOISE, each)]
        words = "The bound is exact:" if self._is_exact else "At such draws, the bound has the unbiased estimate"
        result = line(self._estimate, "=", self._write.plain(own.bound))
        return [*steps, result_step("The objective", "bound", words, [result])]

    def _gradient_line(self, name: str) -> Line:
        own = self._trained
        return derivative_line(
            self._write, self._estimate, own.joint.nodes[name], self._slopes[name], own.gradients[name]
        )

    def _gradient_steps(self) -> list[Step]:
        own, write, steps = self._trained, self._write, []
        if own.adjoints:
            pairs = (write.together(array, own.joint.nodes[name].entry) for name, array in own.adjoints.items())
            words = say(
                "The noise does not move with the weights, so the gradient of {} is an unbiased estimate of that "
                "of {}. Backpropagation through the model's layers gives {}.",
                self._estimate,
                self._bound,
                listing([line(array, "=", Partial(self._estimate, drawn)) for array, drawn in pairs]),
            )
            steps.append(Step(GRADIENT, "adjoints", words, detail=Detail.BRIEF))
        for k, name in enumerate(own.gradients):
            opening = "By the chain rule through the draws," if own.adjoints else "Differentiate each term:"
            steps.append(result_step(GRADIENT, f"gradient:{name}", () if k else opening, [self._gradient_line(name)]))
        if own.network.layers:
            steps.append(Step(GRADIENT, "backpropagation", ("Backpropagation carries these to each layer's weights.",)))
        return steps

    def _algorithm(self) -> list[Step]:
        write, own = self._write, self._trained
        noise = names_of(write, (each.noise.node for each in own.sampled if own.depends(own.bound, [each.node])))
        return algorithm_steps(
            [
                say("Take a batch of observations, and scale its sums to stand for all {}.", write.n),
                noise and say("Draw {}.", noise),
                say("Take one of Adam's steps up the gradient of {}, in all the parameters.", self._estimate),
                ("Repeat for a set number of epochs. Stochastic steps do not show that a maximum is reached.",),
            ]
        )

    def _reference(self) -> Reference:
        own, checker, state, network = self._trained, self._checker, self._trial, self._trained.network
        checker.require_finite_mean(own.bound, state)
        log_p = {name: checker.expectation(self.model.joint, name, each, state) for name, each in own.log_p.items()}
        log_q = {name: checker.expectation(network.side.joint, name, each, state) for name, each in own.log_q.items()}
        bound = sum(log_p.values()) - sum(log_q.values())
        require_close(checker.kernels.objective(**state)["objective"], bound, "the compiled bound")
        found: Reference = {term: log_q[name] - log_p[name] for name, term in self._divergences.items()}
        found |= {self._reconstruction: sum(log_p[name] for name in self.model.data), self._estimate: bound}
        for name, array in (own.adjoints | self._slopes).items():
            found[symbol_of(array).name] = np.asarray(checker.slopes(own.bound, own.joint.nodes[name], state)).tolist()
        return checker.arrays_of(state) | found

    def _asked(self) -> Iterable[JointQuestion]:
        return BoundQuestions(self._write, self._trained, self._checker)
