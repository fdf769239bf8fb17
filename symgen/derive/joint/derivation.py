"""What the derivations of `em`, `variational` and `gibbs` have in common."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.codegen.iteration import iteration_source
from symgen.derive.derivation import Derivation
from symgen.derive.joint.checks import check_conditionals
from symgen.derive.joint.fitted import fitted_blocks
from symgen.derive.joint.functions import as_family, joint_function
from symgen.derive.joint.statement import log_joint_steps, model_steps
from symgen.infer.gibbs import full_conditionals
from symgen.model.directed import Model
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import ByName, with_declared_names
from symgen.solve.conditionals.base import Conditional
from symgen.verify.boxes import Reference, checked


def require_model(model: object, verb: str) -> None:
    if not isinstance(model, Model):
        raise SymgenError(
            f"{verb} takes a Model, not {type(model).__name__}. Declare one with sg.Model(draw(...), ..., data=[x])."
        )


class JointDerivation(Derivation):
    """`estimates` and `equations` are the M-step, where there are parameters."""

    ESTIMATOR: Any

    def __init__(self, model: Model, subject: str, solve: Callable[[Joint], Any]) -> None:
        """`solve` gives the algorithm for the model, and again for the model with gaps in its data."""
        self.model, self._solve, self._solution = model, solve, solve(model.joint)
        self._iteration, arrays = self._solution.iteration, self._solution.setting.arrays
        super().__init__(TensorWriter(model.joint, arrays), subject, ())
        self._FIT_OPTIONS = (*self._FIT_OPTIONS, "seed", "lengths", "missing", *map(str, model.joint.sizes))
        self.estimates: ByName[sp.Expr] = ByName()
        self.equations: ByName[sp.Eq] = ByName()
        self._opening = [*model_steps(self._write), *log_joint_steps(self._write)]
        self.log_joint = sp.Add(*in_full(self._opening[-1].lines[0].terms[1]).args)

    @property
    def status(self) -> str:
        """Whether every update has a closed form."""
        updates = (*self._iteration.leading, *self._iteration.others)
        routines = {getattr(step, "routine", None) for update in updates for step in update.statements}
        return "implicit" if routines & {"quadrature_rule", "newton_maximum", "slice_draws"} else "closed"

    def _finish(self, steps: Sequence[Step], references: Mapping[str, Sequence[Reference]]) -> None:
        """Each box is compared with the values that its rule has on a trial sample."""
        steps = [*self._opening, *steps]
        for rule, values in references.items():
            places = [k for k, step in enumerate(steps) if step.rule == rule]
            for k, step in zip(places, checked([steps[k] for k in places], self._write, values), strict=True):
                steps[k] = step
        self.steps = tuple(steps)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return fitted_blocks(self._write, self.compile(), data, values, arguments)

    def _source(self, solution: Any, with_gaps: str | None = None) -> str:
        setting = solution.setting
        return iteration_source(setting.joint, setting.arrays, solution.iteration, self.title, with_gaps)

    @cached_property
    def _estimator(self) -> Any:
        source = None
        for imputing in (True, False):
            with suppress(SymgenError):  # Gaps can couple what was independent. A fit then refuses them.
                source = self._source(self._solve(self.model.joint.with_gaps(imputing)))
                break
        return self.ESTIMATOR(self._source(self._solution, source))

    def compile(self) -> Any:
        """The estimator, as generated NumPy."""
        return self._estimator

    @cached_property
    def _full(self) -> dict[str, Conditional]:
        found = full_conditionals(self.model.joint)
        check_conditionals(self.model.joint, found, self.compile().kernels)
        return found

    @cached_property
    def conditionals(self) -> ByName[Family]:
        """For each latent variable, one copy's density given all the other variables."""
        return ByName({name: as_family(own) for name, own in self._full.items()})

    def lambdify(self, question: str) -> Callable[..., Any]:
        """ "log_joint" or "conditional:z", as a NumPy function of the data and of every variable's value by name."""
        question = with_declared_names(question, self.model.joint.nodes)
        if question not in (known := ["log_joint", *(f"conditional:{name}" for name in self.model.latent)]):
            raise SymgenError(f"There is no function {question!r}. Ask for {listed(known, 'or')}.")
        own = self._full[question.partition(":")[2]] if ":" in question else None
        return joint_function(self.model.joint, own, self.compile().kernels)
