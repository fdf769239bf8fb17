"""The estimator of a model with neural networks, and its fits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.ascent import JointEstimator
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.fit import JointFit
from symgen.runtime.joint.inputs import Observations, observations_of, require_margins
from symgen.runtime.joint.kernels import Derived, State
from symgen.runtime.joint.marginals import Marginal, Marginals, marginals_of
from symgen.runtime.joint.prediction import Prediction
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.networks.training import NetworkKernels, Trainer, batches_of, standardisation_of, with_weighty_rows
from symgen.runtime.stored import stored

_ROWS_AT_ONCE = 4096
_ROWS_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 100_000, 4, 200
"""An objective is averaged over draws for about so many rows in all."""


def estimated_objective(kernels: NetworkKernels, state: State, random: np.random.Generator) -> tuple[float, float]:
    """On all the rows, with its standard error. It needs only NumPy."""
    state = with_weighty_rows(kernels, state)
    batches = batches_of(kernels, state, np.arange(state["row_count"]), _ROWS_AT_ONCE)
    steps, rows = batches["weights"].shape

    def once() -> Any:
        arrays = batches | ({} if kernels.is_exact else kernels.drawn(state, random, steps, rows))
        each = (state | {key: own[k] for key, own in arrays.items()} | {"row_count": rows} for k in range(steps))
        return np.mean([kernels.objective(**own)["objective"] for own in each])

    if kernels.is_exact:
        return float(once()), 0.0
    values = [once() for _ in range(np.clip(_ROWS_DRAWN // state["row_count"], _FEWEST_DRAWS, _MOST_DRAWS))]
    return float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values)))


def over_parents(summary: Derived) -> Derived:
    """Moments given drawn parents become marginal ones, by the laws of total expectation and total variance."""

    def marginal(**state: Any) -> State:
        random, found = np.random.default_rng(0), dict[str, Any]()
        first = summary(**state, random=random)["mean"]
        for own in (summary(**state, random=random) for _ in range(_MOST_DRAWS)):
            own["mean"] = miss = own["mean"] - first
            own["variance"] = own["variance"] + miss**2
            own |= {"covariance": own["covariance"] + _outer(miss)} if "covariance" in own else {}
            found = {kind: found.get(kind, 0) + value / _MOST_DRAWS for kind, value in own.items()}
        found |= {"covariance": found["covariance"] - _outer(found["mean"])} if "covariance" in found else {}
        return found | {"mean": first + found["mean"], "variance": found["variance"] - found["mean"] ** 2}

    return marginal


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * vectors[..., None, :]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NetworkFit(JointFit):
    history: np.ndarray
    """The objective on all the rows after each epoch, from one draw for each."""
    objective: float
    """At the end, from many draws."""
    objective_error: float
    """The standard error that those draws leave."""
    converged = False
    """Stochastic steps never show that."""
    OBJECTIVE = ""

    def sample(self, n: int, /, *, seed: Any = 0, **given: Any) -> ByName[np.ndarray]:
        """`n` new rows and their latent variables, by name."""
        return Prediction(self.estimator.kernels, self._values, self.axes, {}).sampled(n, seed, given)

    def _paragraphs(self) -> list[list[str]]:
        numbers = {name: (value,) for name, value in self.params.items() if not np.ndim(value)}
        arrays = (f"{name} ({' by '.join(map(str, v.shape))})" for name, v in self.params.items() if np.ndim(v))
        error = f", with a Monte Carlo error of {self.objective_error:.2g}" if self.objective_error else ""
        table = self._table(("parameter", "estimate"), numbers, (".6g",))
        lines = [f"arrays  {text}"] if (text := ", ".join(arrays)) else []
        ending = f"It stopped after {len(self.history)} epochs of stochastic steps, which do not show convergence."
        return [table, [*lines, f"{self.OBJECTIVE}  {self.objective:.7g}{error}", ending]]


@stored
class AmortisedFit(NetworkFit):
    OBJECTIVE = "evidence lower bound"

    @property
    def bound(self) -> float:
        """With all its constants."""
        return self.objective

    @np.errstate(all="ignore")
    def infer(self, data: Any, /, **arguments: Any) -> Mapping[str, Marginal]:
        """The guide's distribution of the latent variables of new rows."""
        seen = self._seen(data, **arguments)
        return marginals_of(seen, seen.state, False)

    @np.errstate(all="ignore")
    def score(self, data: Any, /, *, seed: Any = 0, **arguments: Any) -> float:
        """The bound on the log-likelihood of new rows."""
        seen = self._seen(data, **arguments)
        return estimated_objective(self.estimator.kernels, seen.state, np.random.default_rng(seed))[0]

    def _seen(self, data: Any, /, weights: Any = None, values: Any = None, **named: Any) -> Observations:
        kernels = self.estimator.kernels
        named = by_declared_name(kernels.variables, self._values, values, named)
        with _without_gaps():
            return observations_of(kernels, data, named, kernels.params, weights, None, self.axes)


@stored
class AdversarialFit(NetworkFit):
    OBJECTIVE = "value of the game"

    @property
    def value(self) -> float:
        """Against the trained critic."""
        return self.objective


@contextmanager
def _without_gaps() -> Iterator[None]:
    """A network cannot integrate a gap out, so no refusal offers that."""
    try:
        yield
    except SymgenError as error:
        offer = ', or pass missing="latent"'
        raise type(error)(*(own.replace(offer, "") if type(own) is str else own for own in error.args)) from None


class NetworkEstimator(JointEstimator):
    METHODS = ("fit",)
    kernels: NetworkKernels

    @cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self.kernels)

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        *,
        epochs: int = 100,
        batch: int = 100,
        rate: float = 0.005,
        seed: Any = 0,
        start: Any = None,
        weights: Any = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> Any:
        """Train by Adam's steps on shuffled batches of rows.

        Args:
            epochs: Passes over the data.
            batch: The most rows in a step.
            rate: The size of a step, in standardised units. It falls to zero over the second half of the epochs.
            start: First values of any parameters, by name. An earlier fit's `params` continue its training.
        """
        kernels, random = self.kernels, np.random.default_rng(seed)
        for name, count in (("epochs", epochs), ("batch", batch)):
            require(isinstance(count, Integral) and count >= 1, f"{name} must be a whole number from 1 up.")
        require(isinstance(rate, Real) and 0 <= rate < np.inf, "rate must be a number from 0 up, such as 0.001.")
        with _without_gaps():
            seen, first = self._observed(data, values, named, start, weights, None, categories)
        stated = {name: first[key] for name in kernels.params if (key := kernels.variables[name].key) in first}
        used = with_weighty_rows(kernels, seen.state)
        units = standardisation_of(kernels, used, stated, random)
        history: list[float] = []
        with self._progress() as report:
            for last in self._trainer.epochs(used, units, epochs, batch, rate, random):
                history.append(_finite(last[1], len(history) + 1))
                report(history[-1])
        params = ByName({name: np.array(last[0][name])[()] for name in kernels.params})
        state = seen.state | {kernels.variables[name].key: value for name, value in params.items()}
        require_margins(kernels.parameter_margins, state)
        objective, error = estimated_objective(kernels, state, random)
        return (AdversarialFit if kernels.minimisers else AmortisedFit)(
            **self._common(seen.sample, state),
            latent=Marginals((), None) if kernels.minimisers else marginals_of(seen, state, False),
            params=params,
            history=np.array(history),
            objective=_finite(objective, epochs),
            objective_error=error,
        )


def _finite(objective: float, epoch: int) -> float:
    require(
        abs(objective) < -IMPOSSIBLE,
        f"Training broke down in epoch {epoch}, where the objective is no longer finite. The steps may be too long, "
        "or a layer may have left the space of the argument that it gives. Lower rate=, or change that activation.",
    )
    return objective
