"""The source of the kernels for an energy."""

from collections.abc import Mapping, Sequence

import sympy as sp

from symgen.algebra.spaces import Positive
from symgen.algebra.tensors import Term, partial, total
from symgen.codegen.statements import routine_sources
from symgen.codegen.tensor_module import TensorModule, block_of, mapping_of
from symgen.infer.ancestral import with_finer_rule
from symgen.infer.energy import EnergySolution, Summation, by_row
from symgen.model.nodes import Node
from symgen.record.iteration import Define, Run, Statement
from symgen.solve.conditionals.chains import LabelChain
from symgen.solve.conditionals.labels import Enumerated


class EnergyModule(TensorModule):
    def __init__(self, solution: EnergySolution) -> None:
        self._solution, self._any = solution, solution.random[0]
        self._conditionals = solution.conditionals
        super().__init__(solution.joint, solution.setting.arrays)

    def source(self, title: str) -> str:
        own, joint, prior = self._solution, self._joint, self._solution.energy.log_prior
        fields = self._declared(title, "energy") | self._about_data()
        energy = {"log_mass": by_row(joint.log_density, self._any)}
        fields["objective"] = self._results("minus_energy", "Minus each row's energy.", energy)
        fields["gradients"] = self._by_parameter("energy_gradients", "The gradient of its total.", own.statistics)
        fields["squares"] = self._by_parameter("squares", "A scale for each parameter's curvature.", self._squares())
        for side, words, ways in (
            ("clamped", "the latent variables", own.clamped),
            ("free", "all variables", own.free),
        ):
            fields[side] = block_of("(", [self._summation(side, words, way, fields) for way in ways], ")")
        fields["samplers"] = mapping_of({node.name: self._sampler(node) for node in own.random})
        if prior:
            fields["log_prior"] = self._results("log_prior", "The log-prior.", {"log_prior": total(prior)})
            fields["prior_gradients"] = self._by_parameter("prior_gradients", "Its gradient.", own.prior_gradients)
        fields["is_linear"] = repr(own.is_concave)
        kept = [node.entry for node in own.random]
        functions = routine_sources(joint, self._names, self._routines, kept, not joint.is_chain)
        return self._joined(functions, "EnergyKernels", fields)

    def _by_parameter(self, wish: str, purpose: str, values: Mapping[str, sp.Expr]) -> str:
        nodes = self._solution.params
        return self._arrays_of(wish, purpose, {self._names[v.symbol]: (values[v.name], v.indices) for v in nodes})

    def _squares(self) -> dict[str, sp.Expr]:
        found = {}
        for node in self._solution.params:
            statistic = by_row(self._solution.statistics[node.name], self._any)
            prior = sp.Abs(total([Term(partial(self._solution.prior_gradients[node.name], node.entry))]))
            found[node.name] = total([Term(statistic**2, self._any.indices[:1])]) + prior
        return found

    def _summation(self, side: str, words: str, own: Summation, plain: Mapping[str, str]) -> str:
        """`plain` has the functions that serve where nothing is summed in closed form."""
        listed = tuple(node.name for node in own.listed)
        if not own.members:
            return f"Summed(listed={listed!r}, log_mass={plain['objective']}, gradients={plain['gradients']})"
        closed = ", ".join(member.node.name for member in own.members)
        stem = f"{side}_{closed}".rstrip("_")
        purpose = f"For the sum over {words}: the conditional of {closed}."
        mass = {"log_mass": (by_row(own.log_mass, self._any), self._any.indices[:1])}
        positive = [c.name for member in own.members for c in member.coordinates if c.space == Positive]
        mass |= {f"positive_{k}": (name, getattr(name, "indices", ())) for k, name in enumerate(positive)}
        draws = [*map(with_finer_rule, own.statements)] if self._is_numerical(own) else []
        draws += [step for group in own.groups for step in group.draw()]
        parts = {
            "listed": repr(listed),
            "prepare": self._add(f"prepare_{stem}", purpose, own.statements),
            "log_mass": self._arrays_of(f"log_mass_{stem}", f"Each row's log-sum over {closed}.", mass),
            "gradients": self._by_parameter(f"gradients_{stem}", "The expected statistics.", own.gradients),
            "draw": self._add(f"draw_{stem}", "Values from that conditional.", draws),
            "summaries": mapping_of(self._summaries(stem, own)),
            "is_numerical": repr(self._is_numerical(own)),
        }
        if len(own.members) == 1 and isinstance(chain := own.members[0], LabelChain):
            logits = {name: (logit, logit.indices) for name, logit in zip(("own", "move"), chain.logits, strict=True)}
            parts["chain"] = self._arrays_of(f"chain_{stem}", "The logits of a label and of a move.", logits)
        return block_of("Summed(", [f"{name}={value}" for name, value in parts.items()], ")")

    def _is_numerical(self, own: Summation) -> bool:
        return any(member.name == "numerical" for member in own.members)

    def _summaries(self, stem: str, own: Summation) -> dict[str, str]:
        found = {}
        for member, summaries in ((member, group.summaries) for group in own.groups for member in group.members):
            steps: list[Statement] = []
            results = summaries(member, steps)
            if isinstance(member, Enumerated) and not member.kernel.labels:
                results.setdefault("probabilities", member.probabilities)
            name = member.node.name
            found[name] = self._add(f"summary_{stem}_{name}", f"What a fit reports of {name}.", steps, results=results)
        return found

    def _sampler(self, node: Node) -> str:
        purpose = f"Draw {node.name} given the other variables."
        if own := self._conditionals[node.name]:
            steps, results = [*own.natural, *own.derived, *own.draw()], {self._names[node.symbol]: node.entry}
            memories = (step.memory for step in steps if isinstance(step, Run) and step.memory is not None)
            results |= {self._names[memory]: memory for memory in memories}
            return f"Sampled({self._add(f'sample_{node.name}', purpose, steps, results=results)})"
        if (odds := self._solution.log_odds.get(node.name)) is None:
            return "Sampled()"
        sites = [self._arrays.new("site", ()) for _ in node.indices[1:]]
        odds = odds.xreplace(dict(zip(node.indices[1:], sites, strict=True)))
        name = self._arrays.new("log_odds", node.indices[:1])
        purpose = f"The log-odds of one entry of {node.name}, given all else."
        routine = self._add(f"log_odds_{node.name}", purpose, [Define(name, odds)], results={"log_odds": name})
        return f"Sampled(log_odds={routine}, sites={self._keys(sites)!r})"

    def _keys(self, arrays: Sequence[sp.Expr]) -> tuple[str, ...]:
        return tuple(self._names[array] for array in arrays)
