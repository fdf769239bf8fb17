"""Maximum likelihood, or the posterior's mode, for a density that an energy declares."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.codegen.compiled import CompiledEnergy
from symgen.codegen.energy import EnergyModule
from symgen.derive.energy.checks import EnergyChecker
from symgen.derive.energy.fitted import energy_blocks
from symgen.derive.energy.questions import EnergyQuestions
from symgen.derive.energy.steps import EnergySteps
from symgen.derive.joint.asked import AskedDerivation
from symgen.derive.joint.families import as_family, unnormalised
from symgen.derive.joint.functions import FullConditionals
from symgen.derive.joint.symbols import with_rows_explained
from symgen.infer.energy import EnergySolution
from symgen.model.energy import Energy
from symgen.model.family import Family
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.runtime.errors import listed, require
from symgen.runtime.names import ByName, with_declared_names
from symgen.teach.joint.question import JointQuestion


class EnergyDerivation(AskedDerivation):
    """Results are in the sheet's notation, in which the model's expectation has the subscript "model"."""

    status = "implicit"

    def __init__(self, energy: Energy) -> None:
        self.model, self._solution = energy, EnergySolution(energy)
        subject = "the posterior's mode" if energy.log_prior else "maximum likelihood"
        title = f"{energy.name}: {subject}" if energy.name else subject.capitalize()
        self._estimator = CompiledEnergy(EnergyModule(self._solution).source(title))
        super().__init__(TensorWriter(energy.joint, self._solution.setting.arrays), subject, ())
        own = ("epochs", "batch", "rate", "seed", "starts", "lengths")
        self._FIT_OPTIONS = (*self._FIT_OPTIONS, *own, *map(str, energy.joint.sizes))
        self._written = EnergySteps(self._write, self._solution)
        steps, checker = self._written.all(), EnergyChecker(self._solution, self._estimator.kernels)
        self._finish(steps, checker.references(self._write, self._written))
        self.steps = with_rows_explained(self._write, self.steps)

    @cached_property
    def gradient(self) -> ByName[sp.Expr]:
        """Of the log-likelihood."""
        lines = {node.public: self._written.gradient_line(node) for node in self._solution.params}
        return ByName({key: self._written.in_notation(line.terms[1]) for key, line in lines.items()})

    @cached_property
    def free_energy(self) -> sp.Expr | None:
        """Of observation i, or of a whole chain. None if the sum over the latent variables has no closed form."""
        closed = self._written.closed_free_energy()
        return None if closed is None else in_full(closed)

    @cached_property
    def conditionals(self) -> ByName[Family]:
        """For each variable, its density given the others."""
        own, joint = self._solution, self.model.joint
        return ByName(
            {
                name: as_family(found, joint.terms)
                if found
                else unnormalised(joint.nodes[name], own.setting, joint.terms)
                for name, found in own.conditionals.items()
            }
        )

    def compile(self) -> CompiledEnergy:
        """The estimator, as generated NumPy."""
        return self._estimator

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A NumPy function of the data, and of the other variables' values by name.

        Args:
            question: "log_likelihood"; "gradient:J"; "free_energy", for each row; or "conditional:h", for each row's
                normalised log-density, which also takes the latent variables.
        """
        estimator, question = self._estimator, with_declared_names(question, self.model.joint.nodes)
        known = ["log_likelihood", "free_energy", *(name for name in self.questions if ":" in name)]
        require(question in known, f"There is no function {question!r}. Ask for {listed(known, 'or')}.")
        kind, _, name = question.partition(":")
        if kind == "conditional":
            return FullConditionals(self.model.joint, estimator.kernels).function(kind, name)
        if kind == "gradient":
            return lambda data, /, **values: estimator.gradient(data, **values)[name]
        return getattr(estimator, kind)

    def _asked(self) -> Iterable[JointQuestion]:
        return EnergyQuestions(self._write, self._solution, self._estimator.kernels)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return energy_blocks(self._write, self._estimator.fit(data, **values, **arguments))
