"""Objectives that are trained by stochastic gradients: the bound under a guide, and the value of a game."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import sympy as sp

from symgen.algebra.indexed import substituted, under_binders
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.tensors import LogStep, Term, terms_of, total
from symgen.algebra.tidy import multiplied_out
from symgen.model.directed import Model
from symgen.model.draws import Draw, axes_of
from symgen.model.joint import DrawFactor
from symgen.model.network import INPUT, Network, given_the_data
from symgen.model.nodes import Node, in_numbers, is_entrywise
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import name_of
from symgen.solve.conditionals.base import Conditional, NoExpectation, Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import Gaussian, gradient, may_be_polynomial
from symgen.solve.conditionals.numerical import Numerical
from symgen.solve.networks.standardise import NOISE, standardised


class Reparameterised(NamedTuple):
    factor: DrawFactor
    noise: DrawFactor
    """It is the factor itself, where that has no parameters."""
    value: sp.Expr

    @property
    def node(self) -> Node:
        return self.factor.node


class Averaged(NamedTuple):
    """One closed expectation, over one variable."""

    over: Node
    before: sp.Expr
    after: sp.Expr


class ExpectedTerm(NamedTuple):
    """Of one draw's log-density. What is not averaged in closed form stays a function of the draws."""

    value: sp.Expr
    averaged: Sequence[Averaged]


class Trained:
    """A network, with draws that are functions of noise."""

    objective: list[Define]
    """The last is the result."""

    def __init__(self, network: Network, factors: Sequence[DrawFactor], sampled: Iterable[DrawFactor]) -> None:
        self.network, self.sampled = network, [_reparameterised(network, own) for own in sampled]
        self.joint = network.joint(factors)
        self.arrays = ArrayNames(self.joint)
        self.layers = [Define(own.input, own.inner) for own in network.layers]
        self.layers += [Define(own.node.entry, own.output) for own in network.layers if own.activation != INPUT]
        self.draws = [Define(own.node.entry, own.value) for own in self.sampled if own.noise is not own.factor]

    def leading_to(self, expr: sp.Basic, drawing: bool = True) -> list[Define]:
        """The layers that an expression needs, in order, and with `drawing` the draws too."""
        waiting, found = {symbol_of(own.name): own for own in [*self.layers, *(self.draws if drawing else ())]}, []

        def visit(part: sp.Basic) -> None:
            for symbol in sorted(part.free_symbols, key=str):
                if step := waiting.pop(symbol, None):
                    visit(step.value)
                    found.append(step)

        visit(expr)
        return found

    def depends(self, expr: sp.Basic, nodes: Iterable[Node]) -> bool:
        return holds(sp.Tuple(expr, *(own.value for own in self.leading_to(expr))), [node.entry for node in nodes])

    def computed(self, wish: str, expr: sp.Expr, drawing: bool = True) -> list[Define]:
        """A logarithm takes in its layer's activation, so that a sigmoid that rounds to 1 does no harm."""
        outputs = {own.node.entry: own.output for own in self.network.layers}

        def rule(part: sp.Expr) -> sp.Expr:
            return expand_logs(substituted(part, outputs), self.joint.signs) if isinstance(part, sp.log) else part

        value = under_binders(expr, rule)
        return [*self.leading_to(value, drawing), Define(self.arrays.new(wish, ()), value)]


def _reparameterised(network: Network, factor: DrawFactor) -> Reparameterised:
    own, node = factor.draw, factor.node
    entries = {key: network.argument(node, key, value) for key, value in own.arguments.items() if is_entrywise(own)}
    varying = [other.entry for other in network.nodes.values() if other.role != "known"]
    if (
        not holds(total(factor.terms), [entry for entry in varying if entry != node.entry])
        and not node.space.free_symbols
    ):
        return Reparameterised(factor, factor, node.entry)
    require(
        not node.space.discrete,
        f"{node.name} is discrete, so a draw of it has no gradient in its parameters. Use a continuous family, or sum "
        "it out with sg.em or with sg.variational without a guide.",
    )
    require(
        is_entrywise(own),
        f"The family of {node.name} draws a whole array, and symgen reparameterises one number at a time. Draw each "
        "entry, as catalog.normal does, and multiply by a matrix to correlate them.",
    )
    moving = [key for key, value in entries.items() if holds(value, varying)]
    found = standardised(own.family, moving, {key: value for key, value in entries.items() if value.is_number})
    if found is None:
        raise SymgenError(
            f"{node.name} cannot be reparameterised: symgen finds no function of it whose density is free of "
            f"{listed(moving)}. Hold its shape at a number, or use a family of locations and scales."
        )
    noise = network.noise(own, {**own.arguments, **{key.name: value for key, value in found.standard.items()}})
    values = {key: entries[key.name] for key in found.value.free_symbols - {NOISE}}
    return Reparameterised(factor, noise, found.value.xreplace(values | {NOISE: noise.node.entry}))


class Amortised(Trained):
    """Each term of the bound has its expectation in closed form if the guide gives one, and is otherwise drawn."""

    def __init__(self, model: Model, guide: Sequence[Draw], params: Any) -> None:
        _require_guide(model, guide)
        network = Network(model, given_the_data(model, guide, params, sp.Symbol("#row")))
        factors = [network.factor(network.named(own)) for own in model.draws]
        drawn = [own for own in network.side.draws if own.name in model.latent]
        self.guide = [
            network.factor(network.named(own, True), network.side.joint.nodes[own.name].space) for own in drawn
        ]
        super().__init__(network, factors, self.guide)
        self._require_supports()
        self.conditionals = {own.node.name: self._conditional(own) for own in self.guide}
        self.log_p = {own.node.name: self._expected(own.terms) for own in factors}
        self.log_q = {own.node.name: self._expected(_smooth(own)) for own in self.guide}
        self.divergences = {name: _opened(own.value - self.log_p[name].value) for name, own in self.log_q.items()}
        self.reconstruction = sp.Add(*(self.log_p[name].value for name in model.data))
        self.bound = self.reconstruction - sp.Add(*self.divergences.values())
        self.objective = self.computed("objective", self.bound)

    @cached_property
    def adjoints(self) -> dict[str, sp.Expr]:
        """For each draw that the bound still holds, an array for the bound's whole derivative in it."""
        drawn = (own for own in self.sampled if own.noise is not own.factor and self.depends(self.bound, [own.node]))
        return {own.node.name: self.arrays.new(f"delta_{own.node.name}", own.node.indices) for own in drawn}

    @cached_property
    def gradients(self) -> dict[str, sp.Expr]:
        """By the chain rule through the draws, in each output of a network and each parameter that feeds no layer."""
        drawn = (own for own in self.sampled if own.node.name in self.adjoints)
        pulled = total(Term(self.adjoints[own.node.name] * own.value, own.node.indices) for own in drawn)
        terms = terms_of(self.bound + pulled)
        layers = sp.Tuple(*(own.value for own in self.leading_to(self.bound) if own in self.layers))
        leaves = [node for node in self.joint.having("layer", "params") if not holds(layers, [node.entry])]
        return {
            node.name: total(gradient(terms, node.entry))
            for node in sorted(leaves, key=lambda node: node.role)
            if holds(self.bound + pulled, [node.entry]) and not (node.space.definite or node.space.simplex)
        }

    def log_density(self, own: DrawFactor) -> sp.Expr:
        return total(_smooth(own))

    def is_closed(self, expr: sp.Expr) -> bool:
        return not self.depends(expr, self.joint.having("latent"))

    def closed(self, own: Conditional, expr: sp.Expr) -> sp.Expr:
        """With the guide's arguments in place of the conditional's own arrays."""
        steps = (step for step in reversed([*own.natural, *own.derived]) if isinstance(step, Define))
        value = reduce(lambda part, step: substituted(part, {step.name: step.value}), steps, expr)
        return expand_logs(value, self.joint.signs)

    def _conditional(self, own: DrawFactor) -> Conditional:
        found = conditional(own.terms, own.node, Setting(self.joint, self.arrays))
        require(found, f"symgen finds no moments for the guide of {own.node.name}. Use a family of one number.")
        return found  # type: ignore[return-value]

    def _expected(self, terms: Iterable[Term]) -> ExpectedTerm:
        value, averaged = total(terms), []
        for own in reversed(self.conditionals.values()):
            parts = [total([term]) for term in terms_of(value)]
            found = [Averaged(own.node, part, self._over(own, part)) for part in parts]
            averaged += [each for each in found if each.before != each.after]
            value = sp.Add(*(each.after for each in found))
        return ExpectedTerm(value, averaged)

    def _over(self, own: Conditional, term: sp.Expr) -> sp.Expr:
        is_numerical = isinstance(own, Numerical) or not all(isinstance(step, Define) for step in own.derived)
        if is_numerical or not self.depends(term, [own.node]):
            return term
        opened, linear = term, {layer.node.entry for layer in self.network.layers if layer.activation == INPUT}
        for step in reversed(self.leading_to(term)):
            if self.depends(step.value, [own.node]):
                if step.name not in linear:
                    return term
                opened = substituted(opened, {step.name: step.value})
        if isinstance(own, Gaussian) and not may_be_polynomial(opened, [own.node.entry]):
            return term
        try:
            return self.closed(own, own.expect(opened))
        except NoExpectation:
            return term

    def _require_supports(self) -> None:
        for factor in self.joint.factors:
            require(
                not (total(factor.terms).has(LogStep) or self.depends(_ends(factor.node.space), self._unknown)),
                f"The support of {factor.node.name} moves with an unknown, or an argument of its draw may leave its "
                "space, and a gradient cannot see that jump. Use a family whose support is fixed.",
            )
        for own in self.guide:
            inner, outer = in_numbers(own.node.space), self.joint.nodes[own.node.name].space
            require(
                inner.step == outer.step
                and all(self.joint.signs.at_least(side * outer.end(side), side * inner.end(side)) for side in SIDES),
                f"The guide draws {own.node.name} in {inner}, and the model in {outer}, so the bound is minus "
                "infinity. Give the guide a family inside the model's support.",
            )

    @cached_property
    def _unknown(self) -> list[Node]:
        return self.joint.having("params", "latent")


def _ends(space: Space) -> sp.Basic:
    return sp.Tuple(space.low, space.high)


def _smooth(own: DrawFactor) -> list[Term]:
    """A guide's own draws are in its support."""
    return [term for term in own.terms if not term.body.has(LogStep)]


def _opened(expr: sp.Expr) -> sp.Expr:
    """With brackets multiplied out, where terms then cancel."""
    whole = total(Term(multiplied_out(term.body), term.summed) for term in terms_of(expr))
    return min(expr, whole, key=sp.count_ops)


def _require_guide(model: Model, guide: Sequence[Draw]) -> None:
    require(model.latent, "The model has no latent variable for a guide to draw. Leave out guide=.")
    require(
        isinstance(guide, list | tuple) and all(isinstance(own, Draw) for own in guide),
        "guide lists a draw for each latent variable, as in guide=[draw(z, catalog.normal, per=n, mu=..., sigma=...)].",
    )
    priors = {own.name: own for own in model.draws if own.name in model.latent}
    for own in guide:
        require(own.name in priors, f"The guide draws {own.name}, and the latent variables are {listed(model.latent)}.")
        prior = priors[own.name]
        require(
            (own.variable, name_of(own.per)) == (prior.variable, name_of(prior.per)),
            f"The guide must draw {own.name} with the same shape as the model does, and with per={prior.per}.",
        )
    missing = [name for name in priors if name not in {own.name for own in guide}]
    require(not missing, f"The guide has no draw of {listed(missing)}. Give it one for each latent variable.")


@dataclass(frozen=True)
class Losses:
    real: sp.Expr
    fake: sp.Expr
    score: sp.Symbol
    space: Space


class Game(Trained):
    """The mean of `real` on the data, plus that of `fake` on draws from the model."""

    def __init__(self, model: Model, losses: Losses, critic: Any, params: Any) -> None:
        for own in model.draws:
            require(
                name_of(own.per) == model.rows.name,
                f"{own.name} is not drawn per {model.rows}, and a generator makes each row afresh. Put it in params.",
            )
        require(
            isinstance(critic, sp.Expr) and not axes_of(critic),
            "critic must be a SymPy expression that gives one number for a row. End it with a layer of size 1.",
        )
        network = Network(model, given_the_data(model, [], params, losses.score, critic))
        require(model.params, "The model has no params, so the generator has nothing to learn. Declare its weights.")
        require(network.own_params, "The critic has no params of its own. Pass its weights in params=.")
        shared = [name_of(key) for key in network.side.params if key in model.params]
        require(not shared, f"The critic and the generator share {listed(shared)}. Give each its own parameters.")
        factors = [network.factor(network.named(own)) for own in model.draws]
        row, (written,) = model.joint.nodes[model.data[0]], network.side.draws[0].arguments.values()
        require(
            any(own.variable in model.data for own in network.side.draws[0].references),
            f"The critic does not look at {listed(model.data, 'or')}. Make it a function of the data.",
        )
        self.losses, self.critic = losses, network.layer(network.fresh("D", "C"), written, row, losses.space)
        super().__init__(network, factors, factors)
        score = self.critic.node
        real, fake = (
            total([Term(loss.xreplace({losses.score: score.entry}), score.indices)]) / self.joint.rows
            for loss in (losses.real, losses.fake)
        )
        on_data, on_draws = self.computed("real", real, drawing=False), self.computed("fake", fake)
        value = Define(self.arrays.new("objective", ()), on_data[-1].name + on_draws[-1].name)
        self.objective = [*on_data, *on_draws, value]
