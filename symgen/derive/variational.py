"""Mean-field variational Bayes: each factor is a conditional, with its natural parameters averaged over the others."""

from collections.abc import Iterable, Sequence
from typing import Any

import sympy as sp

from symgen.derive.joint.ascent import LOCAL_MAXIMUM, AscentDerivation
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.label_steps import split_steps
from symgen.derive.joint.statement import itemised
from symgen.derive.joint.symbols import algorithm_steps, density, joint_density, names_of, wholes
from symgen.derive.networks.amortised import AmortisedDerivation
from symgen.infer.ascent import ascent_of
from symgen.infer.factorised import interact
from symgen.model.directed import Model
from symgen.model.draws import Draw
from symgen.record.sheet import heading
from symgen.record.steps import Detail, Evidence, Prose, Step, line, listing, result_step, say
from symgen.record.written import Expected, InOrder
from symgen.runtime.errors import listed, require
from symgen.runtime.names import declared_name

FACTORS, BOUND = "The mean-field approximation", "The evidence lower bound"


def variational(
    model: Model, together: Iterable[Sequence[Any]] = (), *, guide: Sequence[Draw] | None = None, params: Any = None
) -> "VariationalDerivation | AmortisedDerivation":
    """Derive variational inference: by coordinate ascent, or with a guide by stochastic gradients.

    The model's `params` maximise the bound.

    Args:
        together: Groups of latent variables that share a factor. Any other has one of its own.
        guide: A draw for each latent variable, whose arguments may be networks of the data, as in a VAE.
        params: The guide's own parameters, with their spaces.
    """
    require_model(model, "variational")
    if guide is not None:
        require(not together, "A guide says itself which variables depend on each other. Leave out together=.")
        return AmortisedDerivation(model, guide, params)
    require(params is None, "params= declares a guide's parameters. Pass guide=, or declare them in the Model.")
    require(all(isinstance(group, list | tuple | set) for group in together), "together lists groups, as in [(m, L)].")
    groups = [[declared_name(key, model.latent) for key in group] for group in together]
    listed_ones = [name for group in groups for name in group]
    for name in listed_ones:
        require(name in model.latent, f"{name} is in together, and the latent variables are {listed(model.latent)}.")
        require(listed_ones.count(name) == 1, f"{name} is in together twice. Join those groups.")
    each = (next((group for group in groups if name in group), [name]) for name in model.latent)
    return VariationalDerivation(model, list(dict.fromkeys(map(tuple, each))))


class VariationalDerivation(AscentDerivation):
    def __init__(self, model: Model, groups: Sequence[Sequence[str]]) -> None:
        super().__init__(
            model,
            "variational Bayes",
            lambda joint: ascent_of("variational", joint, [[joint.nodes[name] for name in group] for group in groups]),
        )
        write, ascent = self._write, self._solution
        bound, order = sp.Symbol(write.names.fresh("cal_L")), [*ascent.leading, *ascent.following]
        factors = [density(write, wholes(write, group.nodes), head="q") for group in order]
        steps = self._approximation(bound, factors) if factors else []
        for k, split in enumerate(ascent.splits):
            steps += split_steps(write, split, ascent.natural[split], f"split:{k}", is_sampled=False)
        for group in order:
            others = (other for other in ascent.groups if other is not group)
            linked = (other for other in others if interact(ascent.terms, other.variables, group.variables))
            averaged = wholes(write, (node for other in linked for node in other.nodes))
            section = heading("The factor of {}", names_of(write, group.nodes))
            steps += self._factor_steps(group, section, averaged=averaged, is_factor=True)
            steps += self._label_recursions(group)
        params = names_of(write, [own.node for own in ascent.estimates])
        items = [
            ("Split the counts.",) if ascent.splits else (),
            say("Update {}{}.", listing(factors), ", in turn" if factors[1:] else "") if factors else (),
            params and say("Update {}.", params),
            say("Repeat until {} stops rising. No update lowers it. {}", bound, LOCAL_MAXIMUM),
        ]
        steps += [*self._bound_steps(bound), *self._m_steps(bound), *algorithm_steps(items)]
        self._conclude(steps, self._references(bound))

    def _approximation(self, bound: sp.Symbol, factors: list[sp.Expr]) -> list[Step]:
        write = self._write
        whole_q = density(write, wholes(write, write.joint.having("latent")), head="q")
        evidence = sp.log(density(write, wholes(write, write.joint.having("data"))))
        parts = InOrder(Expected(sp.log(joint_density(write))), -Expected(sp.log(whole_q)))
        lines = [line(whole_q, "=", sp.Mul(*factors))] if factors[1:] else []
        lines.append(line(evidence, ">=", bound, "=", parts))
        reason = say(
            "Approximate the posterior by {}, and take every expectation under that. By Jensen's inequality, it gives "
            "a lower bound on the log-evidence:",
            "a product of factors" if factors[1:] else say("a distribution {}", whole_q),
        )
        rule = (
            "The gap is its Kullback-Leibler divergence from the posterior. With the other factors held, the logarithm "
            "of the best one is the log-joint averaged over them, up to a constant."
        )
        return [
            Step(FACTORS, "jensen", reason, tuple(lines), evidence=Evidence.PROVED, detail=Detail.BRIEF),
            Step(FACTORS, "rule", (rule,)),
        ]

    def _bound_steps(self, bound: sp.Symbol) -> list[Step]:
        terms = self._expected_terms()
        (expected, term_lines), (entropy, entropies) = itemised(terms), itemised(self._entropies())
        opening: Prose = ("Average each draw's terms over the factors.",)
        if bounds := [name for name, _ in terms if name.is_Symbol]:
            opening += say(" Where counts are split, {} is the lower bound that the split gives.", listing(bounds))
        steps = [Step(BOUND, "expected", opening, term_lines, detail=Detail.BRIEF)]
        if entropies:
            steps.append(Step(BOUND, "entropy", ("The entropies of the factors are",), entropies, detail=Detail.BRIEF))
        added = line(bound, "=", InOrder(expected, entropy))
        return [*steps, result_step(BOUND, "bound", "The bound is the sum of them all:", [added])]
