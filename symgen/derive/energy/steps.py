"""The sheet for an energy: its conditionals, its free energy, and the score as a difference of two expectations."""

from collections.abc import Sequence
from functools import partial, reduce

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Term, total
from symgen.derive.joint.conditional_steps import ConditionalSteps
from symgen.derive.joint.formula import derivative_line, variables_in_words, without_row
from symgen.derive.joint.label_steps import forward_backward_steps
from symgen.derive.joint.statement import MODEL
from symgen.derive.joint.symbols import algorithm_steps, copy_of, density, names_of, whole
from symgen.infer.energy import EnergySolution, Summation, by_row
from symgen.model.nodes import Node
from symgen.record.iteration import Define, Normalise
from symgen.record.sheet import heading
from symgen.record.steps import Detail, Line, Prose, Step, line, result_step, rewritten, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import (
    AsMatrix,
    Bracketed,
    Call,
    Expected,
    Given,
    InOrder,
    IntegralOver,
    Named,
    Partial,
    Probability,
    SumOver,
    Words,
)
from symgen.solve.conditionals.chains import LabelChain

FREE_ENERGY, GRADIENT, MODEL_SIDE = "The free energy", "The gradient", "The model's expectation"
ON_MODEL = Words("model")


class EnergySteps:
    """Without a chain, all but the likelihood is written for one observation."""

    def __init__(self, write: TensorWriter, solution: EnergySolution) -> None:
        self._write, self._own, self._joint = write, solution, solution.joint
        self._is_chain, arrays = self._joint.is_chain, write.arrays
        self._data, self._latent, self._given = map(self._joint.having, ("data", "latent", "given"))
        self._is_alike = not (self._given or self._is_chain)
        row = () if self._is_chain else self._data[0].indices[:1]
        self.references = {
            (kind, node.name): arrays.new(f"{kind}_{node.name}", (*(row if kind == "statistic" else ()), *node.indices))
            for kind in ("statistic", "score", "data", "model")
            for node in solution.params
        }
        """Arrays that stand behind the notation in boxes, and that the checker finds by differences."""
        names = {"E": ("E", "U"), "F": ("F", "G"), "Z": ("Z", "C"), "ell": ("ell", "L"), "theta": ("theta", "vartheta")}
        self._E, self._F, self._Z, self._ell, self._theta = (
            sp.Symbol(write.names.fresh(*own)) for own in names.values()
        )
        self.energy = self._call(self._E, [*self._data, *self._latent, *self._given])
        self.free_energy = self._call(self._F, [*self._data, *self._given])
        self._normaliser = self._call(self._Z, self._given) if self._given else self._Z
        self.closed = next((own for own in solution.clamped if not own.listed), None)
        """The sum over the latent variables, if it has a closed form."""

    def all(self) -> list[Step]:
        steps = [*self._model(), *self._conditionals(), *self._free_energy(), *self._statistics()]
        steps = steps if self._is_chain else [rewritten(s, partial(without_row, self._write)) for s in steps]
        return [*steps, *self._gradient(), *self._model_side(), *self._algorithm()]

    @property
    def _log_prior(self) -> sp.Expr:
        return sp.log(sp.Symbol(self._write.names.kept("prior", "pi", "rho")))

    def _subjects(self, nodes: Sequence[Node]) -> list[sp.Basic]:
        return [(whole if self._is_chain else copy_of)(self._write, node) for node in nodes]

    def _call(self, head: sp.Symbol, nodes: Sequence[Node]) -> sp.Expr:
        return Call(head, sp.Tuple(*self._subjects(nodes)), sp.Tuple())

    def _one(self, expr: sp.Expr) -> sp.Expr:
        """A total over the rows, for one observation. A chain is one."""
        return expr if self._is_chain else by_row(expr, self._data[0])

    def _over(self, body: sp.Expr, nodes: Sequence[Node]) -> sp.Expr:
        for node in reversed(nodes):
            body = (SumOver if node.space.discrete else IntegralOver)(body, whole(self._write, node))
        return body

    def _model(self) -> list[Step]:
        write, random, weight = self._write, self._own.random, sp.exp(-self.energy)
        energy = write.plain(total([Term(-self._one(self._joint.log_density))]))
        chance = density(write, self._subjects(random), self._subjects(self._given))
        lines = (line(chance, "=", weight / self._normaliser), line(self._normaliser, "=", self._over(weight, random)))
        of = "a whole sequence" if self._is_chain else "an observation"
        opening = (*variables_in_words(write), f" The energy of {of} is")
        closing = say("Low energy means high probability. The normaliser {} depends on the parameters:", self._Z)
        steps = [
            result_step(MODEL, "energy", opening, [line(self.energy, "=", energy)]),
            Step(MODEL, "density", closing, lines, detail=Detail.BRIEF),
        ]
        if terms := self._own.energy.log_prior:
            prior = line(self._log_prior, "=", write.plain(total(terms)))
            steps.append(Step(MODEL, "prior", ("The log-density of the prior is",), (prior,), detail=Detail.BRIEF))
        return steps

    def _conditionals(self) -> list[Step]:
        write, steps = self._write, list[Step]()
        for node in (*self._latent, *self._data):
            own, rule = self._own.conditionals[node.name], f"conditional:{node.name}"
            section = heading("The conditional of {}", whole(write, node))
            others = self._subjects([other for other in (*self._own.random, *self._given) if other != node])
            if own:
                steps += ConditionalSteps(write, section, rule, given=others).of(own, own.natural)
                if isinstance(own, LabelChain):
                    steps += forward_backward_steps(write, own, f"messages:{node.name}", "if the sequence ended there")
            elif (odds := self._own.log_odds.get(node.name)) is not None:
                steps.append(self._coupled(node, odds, section, rule))
        return steps

    def _coupled(self, node: Node, odds: sp.Expr, section: str, rule: str) -> Step:
        write = self._write
        entry, odds = write.together(node.entry, odds, axes=(), letters=write.letters_for(node.indices))
        high, low = (
            Probability(Given(sp.Eq(entry, end, evaluate=False), Words("rest")))
            for end in (node.space.high, node.space.low)
        )
        words = say(
            "The entries of {} are coupled, so take one at a time. In the ratio of its two probabilities {} cancels, "
            "and leaves the fall in energy from {} to {}, in which the entry itself cancels too:",
            copy_of(write, node),
            self._Z,
            *(line(entry, "=", end) for end in (node.space.low, node.space.high)),
        )
        stands = write.together(self.odds_reference(node), axes=(), letters=write.letters_for(node.indices))[0]
        return result_step(section, rule, words, [line(Named(sp.log(high / low), stands), "=", odds)])

    def odds_reference(self, node: Node) -> sp.Expr:
        if ("odds", node.name) not in self.references:
            self.references["odds", node.name] = self._write.arrays.new(f"odds_{node.name}", node.indices)
        return self.references["odds", node.name]

    def spelt_out(self, expr: sp.Expr, own: Summation) -> sp.Expr:
        """With the log-odds and the log-totals in place of their names."""
        steps = [
            part for step in own.statements for part in (step.spelt_out() if isinstance(step, Normalise) else [step])
        ]
        short = [s for s in steps if isinstance(s, Define) and symbol_of(s.name).name.startswith(("eta", "log_total"))]
        return reduce(lambda e, step: substituted(e, {step.name: step.value}), reversed(short), expr)

    def closed_free_energy(self) -> sp.Expr | None:
        if not self.closed:
            return None
        return self._write.plain(total([Term(-self._one(self.spelt_out(self.closed.log_mass, self.closed)))]))

    def _free_energy(self) -> list[Step]:
        if not self._latent:
            return []
        seen, hidden = density(self._write, self._subjects(self._data), self._subjects(self._given)), self._latent
        lines = (
            line(seen, "=", sp.exp(-self.free_energy) / self._normaliser),
            line(self.free_energy, "=", -sp.log(self._over(sp.exp(-self.energy), hidden))),
        )
        words = say("Only {} is seen, so sum {} out:", *(names_of(self._write, own) for own in (self._data, hidden)))
        steps = [Step(FREE_ENERGY, "definition", words, lines, detail=Detail.BRIEF)]
        if (closed := self.closed_free_energy()) is None:
            return steps
        assert self.closed
        is_product = all(set(own.kernel.copies) > set(own.node.indices[:1]) for own in self.closed.members)
        words = say(
            "The terms without {} come out of the sum. What is left is the normalising constant of its conditional"
            + (", which is a product with a factor for each entry:" if is_product else ":"),
            names_of(self._write, hidden),
        )
        return [*steps, result_step(FREE_ENERGY, "free_energy", words, [line(self.free_energy, "=", closed)])]

    def _statistics(self) -> list[Step]:
        theta, random, log_z = self._theta, self._own.random, sp.log(self._normaliser)
        fall, weight = -Partial(self._E, theta), sp.exp(-self.energy) / self._normaliser
        lines = [
            line(Partial(log_z, theta), "=", Partial(self._normaliser, theta) / self._normaliser),
            line(None, "=", self._over(weight * Bracketed(fall), random), note="by the chain rule"),
            line(None, "=", Expected(fall, ON_MODEL), note="as those weights are the model's probabilities"),
        ]
        words = say("Let {} be any parameter. Differentiate the log-normaliser:", theta)
        steps = [Step(GRADIENT, "normaliser", words, tuple(lines))]
        if self._latent:
            held = line(-Partial(self._F, theta), "=", Expected(Given(fall, *self._subjects(self._data))))
            words = say("The same steps, with the sum over {} alone, give", names_of(self._write, self._latent))
            steps.append(Step(GRADIENT, "clamped", words, (held,)))
        each = [
            derivative_line(self._write, self._E, v, self.references["statistic", v.name], self._statistic(v), sign=-1)
            for v in self._own.params
        ]
        return [*steps, result_step(GRADIENT, "statistics", "The derivatives to be averaged are", each)]

    def _statistic(self, node: Node) -> sp.Expr:
        return self._one(self._own.statistics[node.name])

    def _gradient(self) -> list[Step]:
        write, first = self._write, self.free_energy if self._latent else self.energy
        rows, log_z = (write.i, 1, write.n), sp.log(self._normaliser)
        if self._is_chain:
            value, words = (
                InOrder(-first, -log_z),
                "For one sequence, the log-likelihood is as follows. Several add up.",
            )
        else:
            value = InOrder(-sp.Sum(first, rows), -(write.n * log_z if self._is_alike else sp.Sum(log_z, rows)))
            words = "The observations are independent, so the log-likelihood is"
        steps = [Step(GRADIENT, "likelihood", (words,), (line(self._ell, "=", value),), detail=Detail.BRIEF)]
        words = "Each derivative is therefore the data's expectation less the model's:"
        steps.append(result_step(GRADIENT, "gradient", words, [*map(self.gradient_line, self._own.params)]))
        if self._latent and self.closed:
            held = say("In the first terms, {} has its conditional given the data.", names_of(write, self._latent))
            steps.append(Step(GRADIENT, "data side", held, detail=Detail.BRIEF))
        if self._own.energy.log_prior:
            lines = [
                derivative_line(write, self._log_prior, node, self.prior_reference(node), slope)
                for node in self._own.params
                if (slope := self._own.prior_gradients[node.name]) != 0
            ]
            words = "The posterior's mode maximises the log-likelihood plus the log-prior, so its gradient also has"
            steps.append(result_step(GRADIENT, "prior_gradients", words, lines))
        return steps

    def prior_reference(self, node: Node) -> sp.Expr:
        if ("prior", node.name) not in self.references:
            self.references["prior", node.name] = self._write.arrays.new(f"prior_{node.name}", node.indices)
        return self.references["prior", node.name]

    def gradient_line(self, node: Node) -> Line:
        write, (score, data, model) = self._write, (self.references[k, node.name] for k in ("score", "data", "model"))
        statistic, whole_statistic = self._statistic(node), self._own.statistics[node.name]
        exact = next((own for own in self._own.free if not own.listed and not self._latent), None)
        values = [self.closed.gradients[node.name] if self.closed else data, model, whole_statistic]
        values += [exact.gradients[node.name]] if exact and (self._is_chain or self._given) else []
        own, left, held, average, summed, *explicit = write.together(node.entry, score, *values, axes=node.indices)
        spelt = () if own.is_Matrix else node.indices
        letters = write.letters_for(() if self._is_chain else self._data[0].indices[:1], write.letters_for(spelt))
        one = write.together(node.entry, statistic, axes=node.indices, letters=letters)[1]

        def named(shown: sp.Expr, array: sp.Expr) -> sp.Expr:
            return AsMatrix(Named(shown, array), *array.shape) if array.is_Matrix else Named(shown, array)

        if not self.closed:
            held = named(sp.Sum(Expected(Given(one, *self._subjects(self._data))), (write.i, 1, write.n)), held)
        if self._is_alike:
            expected = write.n * named(Expected(without_row(write, one), ON_MODEL), average)
        else:
            expected = named(Expected(summed, ON_MODEL), average)
        difference = sp.MatAdd if own.is_Matrix else InOrder
        sides = [difference(held, -other) for other in (expected, *explicit)]
        return line(Named(Partial(self._ell, own), left), *(part for side in sides for part in ("=", side)))

    def in_notation(self, written: sp.Basic) -> sp.Basic:
        """With the expectations themselves in place of the arrays behind them."""
        return written.xreplace({name: name.args[0] for name in written.atoms(Named)})

    def _model_side(self) -> list[Step]:
        write, ways, random = self._write, self._own.free, self._own.random
        routes = [self._route(own) for own in ways]
        if ways and not ways[0].listed:
            words = say("The conditional above gives {} and the model's expectation exactly.", self._Z)
            if any(own.name == "numerical" for own in ways[0].members):
                words = say(
                    "No closed form was found for {} or the model's expectation. Find both numerically.", self._Z
                )
            elif len(random) > 1:
                words = say(
                    "Summing out {} in turn gives {} and the model's expectation exactly.",
                    names_of(write, random),
                    self._Z,
                )
            return [Step(MODEL_SIDE, "model side", words, detail=Detail.BRIEF)]
        exact = (
            say("To find it exactly, {}. ", routes[0] + tuple(p for r in routes[1:] for p in ("; or ", *r)))
            if ways
            else ("No closed form was found for it. ",)
        )
        chains = say(
            "{} estimate it from Gibbs chains, which draw {} in turn from their conditionals. The parameters move "
            "little in one step, so the chains are kept from step to step, and need only one sweep each time.",
            "The number of terms grows exponentially with the sizes. Where they are too many," if ways else "So",
            names_of(write, random) if random[1:] else say("the entries of {}", names_of(write, random)),
        )
        is_small = ways and not any(node.indices[1:] for node in ways[0].listed)
        return [Step(MODEL_SIDE, "model side", exact if is_small else exact + chains, detail=Detail.BRIEF)]

    def _route(self, own: Summation) -> Prose:
        listed = say("go through every value of {}", names_of(self._write, own.listed))
        closed = [member.node for member in own.members]
        return listed + (say(", with {} summed out in closed form", names_of(self._write, closed)) if closed else ())

    def _algorithm(self) -> list[Step]:
        if self._own.is_concave:
            shape = (
                "The energy is linear in the parameters, so the Hessian is minus a covariance matrix, and the "
                "log-likelihood is concave. Any point at which the two expectations agree is a maximum."
            )
        else:
            shape = "The objective need not be concave, so the ascent may end at a local maximum."
        step = say("Move each parameter {} a small step along its derivative.", self._theta)
        return algorithm_steps([("Find both expectations at the present parameters.",), step, (f"Repeat. {shape}",)])
