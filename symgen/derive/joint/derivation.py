"""What the derivations of `em`, `variational` and `gibbs` have in common."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.codegen.iteration import iteration_source
from symgen.derive.derivation import Names
from symgen.derive.joint.asked import AskedDerivation
from symgen.derive.joint.families import as_family
from symgen.derive.joint.fitted import fitted_blocks
from symgen.derive.joint.functions import FullConditionals
from symgen.derive.joint.questions import AscentQuestions, DensityQuestions
from symgen.derive.joint.statement import log_joint_steps, model_steps
from symgen.infer.ascent import Ascent
from symgen.model.directed import Model
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.record.sheet import Plot, Sheet, Table
from symgen.record.steps import Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, with_declared_names
from symgen.teach.joint.question import JointQuestion
from symgen.teach.worksheet import Handout, Pages
from symgen.verify.boxes import Reference
from symgen.verify.declared import check_drawn_family


def require_model(model: object, verb: str) -> None:
    if not isinstance(model, Model):
        raise SymgenError(
            f"{verb} takes a Model, not {type(model).__name__}. Declare one with sg.Model(draw(...), ..., data=[x])."
        )


class JointDerivation(AskedDerivation):
    """`estimates` and `equations` are the M-step, where there are parameters."""

    ESTIMATOR: Any

    def __init__(self, model: Model, subject: str, solve: Callable[[Joint], Any]) -> None:
        """`solve` gives the algorithm for the model, and again for the model with gaps in its data."""
        for own in model.joint.graph.draws:
            check_drawn_family(own)
        self.model, self._solve, self._solution = model, solve, solve(model.joint)
        self._iteration, arrays = self._solution.iteration, self._solution.setting.arrays
        super().__init__(TensorWriter(model.joint, arrays), subject, ())
        self._FIT_OPTIONS = (*self._FIT_OPTIONS, "seed", "lengths", "missing", *map(str, model.joint.sizes))
        self.estimates: ByName[sp.Expr] = ByName()
        self.equations: ByName[sp.Eq] = ByName()
        self._opening = [*model_steps(self._write), *log_joint_steps(self._write)]

    @cached_property
    def log_joint(self) -> sp.Expr:
        """In the sheet's notation."""
        return in_full(self._write.plain(self.model.joint.log_density))

    @property
    def status(self) -> str:
        """Whether every update has a closed form."""
        updates = (*self._iteration.leading, *self._iteration.others)
        routines = {getattr(step, "routine", None) for update in updates for step in update.statements}
        return "implicit" if routines & {"quadrature_rule", "newton_maximum", "slice_draws"} else "closed"

    def _finish(self, steps: Sequence[Step], references: Mapping[str, Sequence[Reference]]) -> None:
        super()._finish([*self._opening, *steps], references)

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
    def _full(self) -> FullConditionals:
        return FullConditionals(self.model.joint, self.compile().kernels)

    @cached_property
    def conditionals(self) -> ByName[Family]:
        """For each latent variable, its density given all the other variables."""
        return ByName({name: as_family(self._full[name], self._full.terms) for name in self.model.latent})

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A NumPy function of the data, and of every other variable's value by name.

        Args:
            question: "log_joint"; "conditional:z", for each copy's normalised log-density; or "parameters:z", for
                each copy's values of the parameters of `conditionals["z"]`.
        """
        question = with_declared_names(question, self.model.joint.nodes)
        known = [
            "log_joint",
            *(f"{kind}:{name}" for kind in ("conditional", "parameters") for name in self.model.latent),
        ]
        require(question in known, f"There is no function {question!r}. Ask for {listed(known, 'or')}.")
        return self._full.function(*question.split(":"))

    def _asked(self) -> list[JointQuestion]:
        found = [*DensityQuestions(self._write, lambda: self._full)]
        if isinstance(self._solution, Ascent):
            found += AscentQuestions(self._write, self._solution, lambda: self.compile().kernels)
        return found

    @property
    def exercises(self) -> list[str]:
        skipped = "conditional" if isinstance(self._solution, Ascent) else None
        return [name for name, question in self._questions.items() if question.kind != skipped]

    def _exercises(self, handout: Handout, names: Names) -> Callable[[Sheet], Pages]:
        if absent := [own.name for own in map(self._question, handout.questions) if own.name not in self.exercises]:
            raise SymgenError(f"This sheet has no solution for {listed(absent)}. Ask for its updates, or use gibbs.")
        return super()._exercises(handout, names)
