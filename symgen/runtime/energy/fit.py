"""A fitted energy: its likelihood, its latent variables, its predictions and its draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.energy.gibbs import gibbs_sweep, random_values
from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.energy.likelihood import exact_sum
from symgen.runtime.energy.sums import ExactSum, cheapest_sum
from symgen.runtime.errors import Breakdown, SymgenError, listed, require
from symgen.runtime.joint.fit import JointFit
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.label_chain import likeliest_labels
from symgen.runtime.joint.marginals import Marginal
from symgen.runtime.joint.prediction import unobserved_rows
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.stored import stored

_SMALLER = "Use smaller sizes, or take draws with sample."


@stored
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class EnergyFit(JointFit):
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    """An exact fit's objective at each step."""
    converged: bool = False
    log_masses: tuple[float, float | None] | None = None

    @property
    def _kernels(self) -> EnergyKernels:
        return self.estimator.kernels

    @cached_property
    def log_likelihood(self) -> float | None:
        """Of the fitted data, without any prior. None if the normaliser cannot be summed."""
        if self.log_masses is None:
            return None
        held, whole = self.log_masses
        return held - (self.n * float(self._masses(self._new_rows(1, {}), True)[0]) if whole is None else whole)

    def _new_rows(self, count: int | None, given: dict[str, Any]) -> State:
        return unobserved_rows(self._kernels, self._values, self.axes, count, given)[1]

    def _seen(self, data: Any, arguments: dict[str, Any]) -> State:
        weights, lengths = arguments.pop("weights", None), arguments.pop("lengths", None)
        named = by_declared_name(self._kernels.variables, self._values, arguments.pop("values", None), arguments)
        return observations_of(self._kernels, data, named, self._kernels.params, weights, lengths, self.axes).state

    @np.errstate(all="ignore")
    def _masses(self, state: State, is_free: bool) -> np.ndarray:
        try:
            return exact_sum(self._kernels, state, is_free, _SMALLER).log_masses({})
        except Breakdown:
            raise SymgenError("The normaliser diverges at these parameters. Pass others.") from None

    def free_energy(self, data: Any, /, **arguments: Any) -> np.ndarray:
        """Of each row: minus the logarithm of the sum of exp(-energy) over its latent variables."""
        return -self._masses(self._seen(data, arguments), False)

    def score(self, data: Any, /, **arguments: Any) -> float:
        """The log-likelihood of new rows."""
        state = self._seen(data, arguments)
        terms = self._masses(state, False) - self._masses(state, True)
        return float(terms.sum() if state["weights"] is None else state["weights"] @ terms)

    @np.errstate(all="ignore")
    def infer(self, data: Any, /, **arguments: Any) -> Mapping[str, Marginal]:
        """The latent variables of each row, given its data."""
        own = exact_sum(self._kernels, self._seen(data, arguments), False, _SMALLER)
        return ByName({name: Marginal(**own.moments(name, {})) for name in self._kernels.latent})

    def _only(self) -> str:
        name, *others = self._kernels.data
        require(not others, f"This predicts one variable, and the data are {listed(self._kernels.data)}. Use sample.")
        require(self._kernels.given, "The energy has no covariates to predict from. Use sample, or infer.")
        return name

    @np.errstate(all="ignore")
    def _marginal(self, name: str, state: State) -> dict[str, np.ndarray]:
        own, values = exact_sum(self._kernels, state, True, _SMALLER).moments(name, {}), self._values_of(name, state)
        if values is not None and "probabilities" not in own:
            high = (own["mean"] - values[0]) / (values[1] - values[0])
            own["probabilities"] = np.stack([1 - high, high], axis=-1)
        return own

    def _values_of(self, name: str, state: State) -> Any:
        return self.axes.categories.get(
            self._kernels.variables[name].categories or "", self._kernels.values_of(name, state)
        )

    def predict_proba(self, **given: Any) -> np.ndarray:
        """Each row's marginal probabilities given the covariates, with the values along the last axis."""
        own = self._marginal(name := self._only(), self._new_rows(None, given))
        require("probabilities" in own, f"{name} has no finite set of values. Use predict for its mean.")
        return own["probabilities"]

    @np.errstate(all="ignore")
    def predict(self, **given: Any) -> np.ndarray:
        """A chain's likeliest path; otherwise each entry's likeliest value, or the mean of one with endless values."""
        name, state = self._only(), self._new_rows(None, given)
        values, way = self._values_of(name, state), cheapest_sum(self._kernels, self._kernels.free, state)
        if way and way.chain:
            own, move = way.chain(**state | way.prepare(**state)).values()
            return values[likeliest_labels(own, move, state["first"])]
        found = self._marginal(name, state)
        return found["mean"] if values is None else values[found["probabilities"].argmax(axis=-1)]

    @np.errstate(all="ignore")
    def sample(self, n: int, /, *, seed: Any = 0, sweeps: int = 1000, **given: Any) -> ByName[np.ndarray]:
        """`n` new rows by name: exact where the normaliser can be summed, and else each after `sweeps` of Gibbs."""
        kernels, names = self._kernels, self._kernels.data + self._kernels.latent
        state = self._new_rows(n, given) | {"random": np.random.default_rng(seed), "warming": True}
        if way := cheapest_sum(kernels, kernels.free, state):
            state = ExactSum(kernels, way, state, True).drawn({}, state)
        else:
            state |= random_values(kernels, names, state)
            for sweep in range(sweeps):
                state = gibbs_sweep(kernels, names, state | {"warming": 2 * sweep < sweeps})
        own = {name: kernels.variables[name] for name in names}
        return ByName(
            {k: self._values_of(k, state)[state[v.key]] if v.categories else state[v.key] for k, v in own.items()}
        )

    def _paragraphs(self) -> list[list[str]]:
        ending = [] if self.converged or not self.n else ["The ascent was stochastic, and claims no convergence."]
        value = [] if self.log_likelihood is None else [f"log-likelihood  {self.log_likelihood:.10g}"]
        return [*super()._paragraphs(), [*value, *ending]]
