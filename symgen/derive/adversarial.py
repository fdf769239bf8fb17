"""A generator trained against a critic: the best critic, and the divergence that the generator then minimises."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.spaces import as_space
from symgen.derive.derivation import Names
from symgen.derive.joint.checker import require_close
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.symbols import algorithm_steps, copy_of, names_of, wholes
from symgen.derive.likelihood.statement import membership
from symgen.derive.networks.critic_checks import CriticChecker, in_plain_names
from symgen.derive.networks.derivation import NetworkDerivation
from symgen.infer.networks import Game, Losses
from symgen.model.directed import Model
from symgen.record.steps import Detail, Evidence, Step, line, result_step, say
from symgen.record.written import (
    Call,
    Divergence,
    Expected,
    InOrder,
    IntegralOver,
    MaxOver,
    Named,
    Partial,
    Words,
)
from symgen.runtime.errors import listed, require
from symgen.solve.networks.critic import best_critic
from symgen.teach.joint.question import JointQuestion
from symgen.teach.verdict import Verdict
from symgen.teach.working import Working
from symgen.verify.boxes import Reference
from symgen.verify.declared import declared_rows
from symgen.verify.evaluate import POINTS, value_of

GAME, CRITIC, DIVERGENCE, TRAINING = "The game", "The best critic", "What the generator minimises", "Training"


def adversarial(
    model: Model, *, real: Any, fake: Any, score: Mapping[Any, Any], critic: Any, params: Any
) -> "AdversarialDerivation":
    """Derive a generative adversarial network.

    The critic maximises, and the generator minimises, the mean of `real` on data plus that of `fake` on draws.

    Args:
        model: The generator.
        real, fake: Functions of the score.
        score: The symbol for the critic's output, with its space.
        critic: That output, as a function of one observation.
        params: The critic's parameters, with their spaces.
    """
    require_model(model, "adversarial")
    require(
        isinstance(score, Mapping) and len(score) == 1 and isinstance(next(iter(score)), sp.Symbol),
        "score maps one symbol to its space, as in {score: sp.Interval.open(0, 1)}.",
    )
    ((symbol, declared),), plain = score.items(), sp.Symbol(next(iter(score)).name, real=True)
    space = as_space(declared, symbol.name)
    require(not (space.discrete or space.free_symbols), f"The space of {symbol} must be an interval of numbers.")
    for name, loss in (("real", real), ("fake", fake)):
        require(isinstance(loss, sp.Expr) and loss.has(symbol), f"{name} must be a SymPy expression in {symbol}.")
        others = sorted(map(str, loss.free_symbols - {symbol}))
        require(not others, f"{name} holds {listed(others)}, and may hold only {symbol}. Put numbers in.")
    real, fake = (sp.nsimplify(loss.xreplace({symbol: plain}), rational=True) for loss in (real, fake))
    return AdversarialDerivation(Game(model, Losses(real, fake, plain, space), critic, params))


class AdversarialDerivation(NetworkDerivation):
    """`best_critic` and `value`, the integrand there, are in the densities `symbols.p` (data) and `symbols.g`."""

    _trained: Game

    def __init__(self, game: Game) -> None:
        super().__init__(game, "adversarial training")
        write, losses = self._write, game.losses
        p, g = (sp.Symbol(write.names.fresh(name, f"{name}_x"), positive=True) for name in "pg")
        self._best = best = best_critic(losses.real, losses.fake, losses.score, losses.space, p, g)
        self.symbols, self.best_critic, self.value = SimpleNamespace(p=p, g=g), best.score, best.value
        self._score, self._value = sp.Symbol(game.critic.node.name), sp.Symbol(write.names.fresh("V", "U"))
        self._data = wholes(write, write.joint.having("data"))
        self._at = {own: self._of_data(sp.Symbol(own.name)) for own in (p, g)}
        self._at[losses.score] = self._of_data(self._score)
        self._best_score = self._of_data(sp.Symbol(write.names.marked(self._score.name, "hat")))
        self._estimate = sp.Symbol(write.names.marked(self._value.name, "hat"))
        self._densities = tuple(sp.Symbol(own.name) for own in (p, g))
        self._maximum = Named(MaxOver(self._value, self._score), sp.Symbol("#maximum"))
        steps = [*self._model_steps(), *self._game_steps(), *self._critic_steps(), *self._divergence_steps()]
        steps += self._training_steps()
        with np.errstate(all="ignore"):
            self._finish(steps, self._references(steps))

    def _of_data(self, head: sp.Basic) -> sp.Expr:
        return Call(head, sp.Tuple(*self._data), sp.Tuple())

    def _integral(self, body: sp.Expr) -> sp.Expr:
        shown = body.xreplace(self._at)
        return Named(
            IntegralOver(shown, *self._data[:1]), sp.Integral(sp.Add(*sp.Add.make_args(shown)), sp.Symbol("#point"))
        )

    @cached_property
    def _integrand(self) -> sp.Expr:
        return InOrder(self._best.p * self._trained.losses.real, self._best.g * self._trained.losses.fake)

    def _game_steps(self) -> list[Step]:
        game, (p, g), score = self._trained, self._densities, self._at[self._trained.losses.score]
        words = say(
            "A critic gives each observation a score {}. It is trained through {}:",
            membership(score, game.losses.space),
            self._own_params(),
        )
        real, fake = (loss.xreplace(self._at) for loss in (game.losses.real, game.losses.fake))
        rule = say(
            "Let {} be the density of the data, and {} that of the model, which is the generator{}. The critic "
            "maximises, and the generator minimises,",
            p,
            g,
            ", both at the same covariates" if self.model.given else "",
        )
        means = InOrder(Expected(real, p), Expected(fake, g))
        lines = (line(self._value, "=", means), line(None, "=", self._integral(self._integrand)))
        return [
            Step(GAME, "critic", words, self._layer_lines([game.critic.node.public]), detail=Detail.BRIEF),
            Step(GAME, "game", rule, lines, detail=Detail.BRIEF),
        ]

    def _critic_steps(self) -> list[Step]:
        best, score = self._best, self._trained.losses.score
        plain = {score: self._score, best.p: self._densities[0], best.g: self._densities[1]}
        opening = "Let the critic be any function. It can then maximise the integrand at each point alone. "
        if best.slope is None:
            words = say(opening + "The integrand is piecewise linear, so its maximum is at a corner or an end:")
            lines = [
                line(value.xreplace(plain), note=say("at {}", line(self._score, "=", at))) for at, value in best.corners
            ]
            reason = "The greatest of these depends on the ratio of the densities:"
        else:
            reason = "It falls through zero once, so the maximum is at"
            parts = InOrder(*(derivative(part, score).xreplace(plain) for part in self._integrand.args))
            integrand = sp.Symbol(self._write.names.fresh("v", "f"))
            words = say(opening + "Call it {}. Its derivative is", integrand)
            lines = [line(Partial(integrand, self._score), "=", parts)]
        result = line(self._best_score, "=", best.score.xreplace(self._at))
        return [
            Step(CRITIC, "pointwise", words, tuple(lines)),
            result_step(CRITIC, "best_critic", reason, [result]),
        ]

    @cached_property
    def _named(self) -> tuple[str, sp.Expr] | None:
        """The usual name of the divergence, and its weight, if it is one of those that have a name."""
        best, parts = self._best, self._best.divergences
        if len(parts) == 2 and {(own.weight, own.to) for own in parts} == {(parts[0].weight, (best.p + best.g) / 2)}:
            return "JS", 2 * parts[0].weight
        weight = sp.cancel(2 * best.excess / sp.Abs(best.p - best.g))
        return ("TV", weight) if weight.is_number else None

    def _divergence_steps(self) -> list[Step]:
        best, (p, g) = self._best, self._densities
        value = line(self._maximum, "=", self._integral(best.value))
        steps = [result_step(DIVERGENCE, "value", "Put that critic in:", [value])]
        if best.divergences:
            plain = {best.p: p, best.g: g}
            parts = [own.weight * Divergence(plain[own.of], own.to.xreplace(plain)) for own in best.divergences]
            words = "Each density integrates to one. Normalising each mixture leaves Kullback-Leibler divergences"
        else:
            parts = [self._integral(best.excess)]
            words = "Each density integrates to one, so a part of the integrand that is linear in them is a constant"
        lines, meaning = [line(self._maximum, "=", InOrder(*parts, best.least))], ":"
        if self._named:
            name, weight = self._named
            lines.append(line(self._maximum, "=", InOrder(weight * self._distance(name), best.least)))
            meaning = {
                "JS": ", whose mean is the Jensen-Shannon divergence:",
                "TV": ". Half the integral of the absolute difference is the total variation distance:",
            }[name]
        ending = say(
            "As a maximum of functions that are linear in {} and {}, the integrand is convex, and lies above its "
            "tangent along {}. So the generator can do no better than {}, and it reaches that where {}. This holds for "
            "the best of all critics, which a network only approaches.",
            p,
            g,
            line(g, "=", p),
            best.least,
            line(g, "=", p),
        )
        steps.append(result_step(DIVERGENCE, "divergence", words + meaning, lines))
        return [*steps, Step(DIVERGENCE, "least", ending, evidence=Evidence.PROVED, detail=Detail.BRIEF)]

    def _distance(self, name: str) -> sp.Expr:
        return Call(Words(name), sp.Tuple(*self._densities), sp.Tuple())

    @cached_property
    def _scores(self) -> list[sp.Expr]:
        """Of a row of the data, and of a draw."""
        write, nodes = self._write, self._write.joint.having("data")
        seen = [copy_of(write, node) for node in nodes]
        drawn = [write.hat(own, node.name) for own, node in zip(seen, nodes, strict=True)]
        return [Call(self._score, sp.Tuple(*own), sp.Tuple()) for own in (seen, drawn)]

    def _training_steps(self) -> list[Step]:
        game, write, losses = self._trained, self._write, self._trained.losses
        steps = [step for own in game.sampled for step in self._reparameterised(TRAINING, own)]
        pairs = zip((losses.real, losses.fake), self._scores, strict=True)
        sums = (sp.Sum(loss.xreplace({losses.score: own}), (write.i, 1, write.n)) / write.n for loss, own in pairs)
        words = say(
            "Beside each observation, make such a draw from the model, {}. The value has the unbiased estimate",
            self._scores[1].args[1][0],
        )
        steps.append(result_step(TRAINING, "objective", words, [line(self._estimate, "=", InOrder(*sums))]))
        items = [
            say(
                "Take a batch of observations, and draw {}.", names_of(write, (own.noise.node for own in game.sampled))
            ),
            say("Take one of Adam's steps up the gradient of {} in {}.", self._estimate, self._own_params()),
            say("Then take one down its gradient in {}.", names_of(write, self.model.joint.having("params"))),
            ("Repeat for a set number of epochs. The steps may cycle, and do not show that the game is solved.",),
        ]
        return [*steps, *algorithm_steps(items)]

    @cached_property
    def _critic_checker(self) -> CriticChecker:
        return CriticChecker(self._trained.losses, self._best)

    def _references(self, steps: Sequence[Step]) -> dict[str, list[Reference]]:
        game, checker, own = self._trained, self._checker, self._critic_checker
        shared: Reference = {POINTS: [{"#point": k} for k in range(len(own.p))], "#maximum": own.values.mean()}
        shared |= {self._distance(name): value for name, value in own.distances.items()}
        for symbol, table in zip(self._densities, (own.p, own.g), strict=True):
            shared[symbol.name] = lambda _, values, table=table: table[int(values["#point"])]
        for step in (step for step in steps if step.boxed):
            for term in sp.Tuple(*(term for each in step.lines for term in each.terms)).atoms(Divergence):
                shared[term] = own.kullback_leibler(*term.args)
        shared[self._best_score.args[0].name] = lambda _, values: own.scores[int(values["#point"])]
        pointwise = shared | {"#point": 0}
        found = {"best_critic": [pointwise], "value": [pointwise], "divergence": [pointwise]}
        drawn = self._trial
        real = checker.other_data(drawn)
        scores = [declared_rows(game.joint, game.critic.declared, checker.by_name(state)) for state in (real, drawn)]
        pairs = zip((game.losses.real, game.losses.fake), scores, strict=True)
        estimate = sum(
            np.mean([float(value_of(loss, {game.losses.score.name: s})) for s in row]) for loss, row in pairs
        )
        require_close(checker.kernels.objective(**real)["objective"], estimate, "the compiled value of the game")
        by_term, row = dict(zip(self._scores, scores, strict=True)), self._write.i.name
        found["objective"] = [
            checker.arrays_of(drawn)
            | {self._estimate: estimate, self._score.name: lambda term, at: by_term[term][int(at[row]) - 1]}
        ]
        return found | {f"reparameterisation:{each.node.name}": [checker.arrays_of(drawn)] for each in game.sampled}

    def _asked(self) -> Iterable[JointQuestion]:
        p, g = self._densities
        densities = say("in the data's density {} and the generator's {}", p, g)
        questions = [
            ("best_critic", say("the best critic, {}", densities), self.best_critic),
            ("value", say("the integrand of the value at the best critic, {}", densities), self.value),
        ]
        for name, prompt, value in questions:
            yield self._critic_checker.pointwise_question(name, self._trained.joint, prompt, value)
        if self._named or self._best.divergences:
            terms = self._distance(self._named[0]) if self._named else "Kullback-Leibler divergences"
            prompt = say("the value at the best critic, in terms of {}", terms)
            yield self._critic_checker.distance_question("divergence", self._trained.joint, prompt)

    def _plain(self, typed: str) -> str:
        return in_plain_names(typed, self.symbols.p.name, self.symbols.g.name, self.model.data)

    def _verdict(self, question: str, answer: str, all_constants: bool, names: Names) -> Verdict:
        return super()._verdict(question, self._plain(answer), all_constants, names)

    def check_steps(self, lines: str | Sequence[str], question: str | None = None, *, names: Names = None) -> Working:
        lines = self._plain(lines) if isinstance(lines, str) else [*map(self._plain, lines)]
        return super().check_steps(lines, question, names=names)
