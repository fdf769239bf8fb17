"""The questions about a bound under a guide. An answer may be for one observation, or have a subscript for the row."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import terms_of, total
from symgen.codegen.statements import compiled_value
from symgen.derive.joint.cases import without_rows
from symgen.derive.joint.questions import variant_of
from symgen.derive.joint.symbols import whole
from symgen.derive.networks.checks import NetworkChecker
from symgen.infer.networks import Amortised
from symgen.model.nodes import Node
from symgen.record.steps import Prose, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.joint.kernels import State
from symgen.teach.joint.question import JointQuestion, TrialCase

_SIZES = ((2, 3, 4, 6), (3, 4, 2, 6), (4, 2, 3, 6))


class BoundQuestions:
    def __init__(self, write: TensorWriter, own: Amortised, checker: NetworkChecker) -> None:
        self._write, self._own, self._checker, self._nodes = write, own, checker, own.joint.nodes

    def __iter__(self) -> Iterator[JointQuestion]:
        own = self._own
        for name, value in own.divergences.items():
            prompt = self._worded("the divergence of the guide of {} from its prior", value, name)
            yield self._question(f"divergence:{name}", prompt, value, owner=name)
        prompt = self._worded("the reconstruction term", own.reconstruction)
        yield self._question("reconstruction", prompt, own.reconstruction, is_value=False)
        for drawn in (each for each in own.sampled if each.node.name in own.adjoints):
            name, noise = drawn.node.name, whole(self._write, drawn.noise.node)
            prompt = say("a draw of {} from its guide, as a function of the noise {}", self._whole(name), noise)
            yield self._question(f"reparameterisation:{name}", prompt, drawn.value, drawn.node, name)
        yield self._question("bound", self._worded("the evidence lower bound", own.bound), own.bound, is_value=False)
        for name, value in own.gradients.items():
            prompt = say("the derivative of the objective in {}", self._whole(name))
            for latent, array in own.adjoints.items():
                if holds(value, [array]):
                    prompt += say(", with {} for that in {}", sp.Symbol(symbol_of(array).name), self._whole(latent))
            owner = next((each.node.name for each in own.guide if name in self._arguments(each.node.name).values()), "")
            yield self._question(f"gradient:{name}", prompt, value, self._nodes[name], owner)

    def _whole(self, name: str) -> sp.Basic:
        return whole(self._write, self._nodes[name])

    def _worded(self, words: str, value: sp.Expr, *names: str) -> Prose:
        return say(words + ("" if self._own.is_closed(value) else ", at one draw"), *map(self._whole, names))

    def _arguments(self, name: str) -> dict[str, str]:
        """Books write mu for the guide's mu_z."""
        pairs = (pair for own in self._own.guide if own.node.name == name for pair in own.draw.arguments.items())
        return {key: value.name for key, value in pairs if getattr(value, "name", "") == f"{key}_{name}"}

    def _question(
        self, name: str, prompt: Prose, value: sp.Expr, node: Node | None = None, owner: str = "", is_value: bool = True
    ) -> JointQuestion:
        found, short = [], self._arguments(owner)
        for aliases, is_one in product([{}, short] if short else [{}], (False, True)):
            joint = without_rows(self._own.joint) if is_one else self._own.joint
            variants = [variant_of(self._cases, value, node, is_one, aliases, name.startswith("reparam"))]
            own = node and joint.nodes[node.name]
            found.append(JointQuestion(name, joint, prompt, variants, own, is_value=is_value))
        return found[0].or_else(found[1:])

    def _cases(
        self, value: sp.Expr, node: Node | None, is_one: bool, aliases: dict[str, str], is_draw: bool
    ) -> list[TrialCase]:
        checker, own = self._checker, self._own
        result = compiled_value(own.joint, own.arrays, (), value, node.indices if node else ())
        unknown = [each.entry for each in own.joint.having("latent", "params", "layer", "noise")]
        parts = (total([term]) for term in terms_of(value) if not (node or holds(term.body, unknown)))
        constants = [checker.value(part) for part in parts]

        def one(array: Any, name: str) -> Any:
            return array[0] if is_one and self._nodes[name].plate == own.joint.rows else array

        def case(state: State, others: Sequence[TrialCase] = ()) -> TrialCase:
            state = checker.settled(state)
            values = {name: one(state[checker.key(each)], name) for name, each in self._nodes.items()}
            values |= {name: values[name] + 1 for name, each in self._nodes.items() if each.space.categorical}
            for name, array in own.adjoints.items():
                state[checker.key_of(array)] = slopes = checker.slopes(own.bound, self._nodes[name], state)
                values[symbol_of(array).name] = one(slopes, name)
                if len(own.adjoints) == 1:
                    values.setdefault("delta", one(slopes, name))
            values |= {size.name: state[checker.key_of(size)] for size in own.joint.sizes}
            values |= {short: values[name] for short, name in aliases.items()}
            level = one(result(state), node.name) if node else float(result(state))
            if node and is_draw:  # Or else the variable's own name would be a right answer.
                values[node.name] = np.zeros_like(level)
            return TrialCase(values, lambda _: level, None, others, [float(each(state)) for each in constants])

        shapes = [((1 if is_one else 5,), sizes) for sizes in _SIZES]
        return checker.each(lambda state, others: case(state, [*map(case, others[:2])]), shapes)
