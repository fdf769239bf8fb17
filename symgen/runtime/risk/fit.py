"""A minimised risk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.fit import JointFit
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.prediction import unobserved_rows
from symgen.runtime.risk.features import KernelFeatures
from symgen.runtime.stored import stored


@stored
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RiskFit(JointFit):
    objective: float = np.nan
    gap: float | None = None
    """How far above the minimum the objective can be. None unless the problem is known to be convex."""
    multipliers: Mapping[str, Any] = field(default_factory=dict)
    converged: bool = False
    updates: int | None = None
    """How many online steps moved the parameters."""
    features: KernelFeatures | None = None
    in_features: State = field(default_factory=dict)
    """With a kernel, the parameters that are vectors among its features."""

    @property
    def log_likelihood(self) -> float:
        if self.estimator.kernels.kind != "likelihood":
            raise AttributeError("A risk has no log_likelihood. Read its objective.")
        return -self.objective

    def interval(self, *_: Any, **__: Any) -> NoReturn:
        raise SymgenError(
            "This fit has no standard errors or intervals: with kinks or inequalities, the curvature at the optimum "
            "does not give them. Fit resamples of the rows, with weights=, for a bootstrap."
        )

    stderr = property(interval)

    @property
    def support(self) -> np.ndarray:
        """The positions of the rows that have a multiplier, and so shape the fit: the support vectors."""
        own = (abs(value).reshape(len(value), -1).sum(axis=1) for k, value in self.multipliers.items() if "alpha" in k)
        return np.flatnonzero(sum(own))

    @np.errstate(all="ignore")
    def predict(self, **given: Any) -> np.ndarray:
        """The predictor's value for each row of the covariates."""
        kernels = self.estimator.kernels
        require(kernels.predictor, "Nothing was declared to predict. Declare an sg.Risk with predictor=.")
        require(kernels.given, "The risk has no covariates to predict from. Read params.")
        values = self._values
        for name in self.in_features:  # They are read at the covariates' own length.
            values[name] = np.zeros([self.sizes.get(own) or int(own) for own in kernels.variables[name].lengths])
        state = unobserved_rows(kernels, values, self.axes, None, given)[1]
        if self.features:
            size, own = kernels.feature_size, {kernels.variables[name]: v for name, v in self.in_features.items()}
            basis, vectors = None, {variable.key: value for variable, value in own.items()}
            if kernels.predicts_by_projection and all(variable.lengths[-1] == size for variable in own):
                basis = np.linalg.qr(np.vstack([value.reshape(-1, value.shape[-1]) for value in own.values()]).T)[0]
                vectors = {key: value @ basis for key, value in vectors.items()}
            table = self.features.of(state[kernels.feature_key], basis)
            state |= vectors | {kernels.feature_key: table, kernels.size_keys[size]: table.shape[1]}
        return np.array(kernels.predictor(**state)["value"])

    def _paragraphs(self) -> list[list[str]]:
        is_likelihood = self.estimator.kernels.kind == "likelihood"
        lines = [f"log-likelihood  {-self.objective:.10g}" if is_likelihood else f"objective  {self.objective:.10g}"]
        if self.updates is not None:
            lines.append(
                f"{self.updates} updates. The last pass changed {'nothing' if self.converged else 'the parameters'}."
            )
        elif self.gap is None:
            lines.append("The problem is not known to be convex, so this is the best local optimum that was found.")
        else:
            lines.append(f"duality gap  {self.gap:.2g}")
        return [*super()._paragraphs(), lines if self.n else []]
