"""Maximum likelihood, or the posterior's mode, for an energy."""

from typing import Any

import numpy as np

from symgen.runtime.data.passes import backend
from symgen.runtime.energy.exact import EnergyOptimum, energy_maximum
from symgen.runtime.energy.fit import EnergyFit
from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.energy.likelihood import EnergyLikelihood, exact_sum, first_parameters
from symgen.runtime.energy.stochastic import StochasticAscent
from symgen.runtime.energy.sums import ExactSum, cheapest_sum
from symgen.runtime.errors import Best, Breakdown, SymgenError, require
from symgen.runtime.joint.ascent import JointEstimator, require_counts
from symgen.runtime.joint.inputs import Observations
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.marginals import Marginals
from symgen.runtime.names import ByName

_USUAL_STARTS = 6


class EnergyEstimator(JointEstimator):
    METHODS = ("fit", "with_params", "log_likelihood", "gradient", "free_energy")
    kernels: EnergyKernels

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        *,
        epochs: int | None = None,
        batch: int | None = None,
        rate: float | None = None,
        seed: Any = 0,
        starts: int | None = None,
        start: Any = None,
        weights: Any = None,
        lengths: Any = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> EnergyFit:
        """The exact maximum, or with `epochs` the end of a stochastic ascent.

        Args:
            epochs: How many passes over the data to take.
            batch: The rows, or a chain's sequences, in one step; 100 by default. There are as many Gibbs chains.
            rate: Each step is this times the mean gradient; 0.05 by default.
            starts: How many an exact fit tries, where the likelihood may have several maxima.
            start: First values of parameters, by name.
            lengths: For a chain, the number of rows in each sequence.
        """
        require_counts(epochs=epochs, batch=batch, starts=starts)
        require(epochs or (batch is None and rate is None), "batch and rate are for a stochastic fit. Pass epochs too.")
        require(rate is None or 0 < rate < np.inf, "rate must be a positive number.")
        seen, stated = self._observed(data, values, named, start, weights, lengths, categories)
        state = seen.state | {"random": np.random.default_rng(seed)}
        if epochs is None:
            # SciPy's search and NumPy's products each have a BLAS, whose threads would spin against the other's.
            with backend().in_charge(np.inf):
                found = self._exact(seen, state, stated, starts)
        else:
            params = first_parameters(self.kernels, state, stated, 0.01 * bool(self.kernels.latent))
            try:
                with self._progress() as report:
                    ascent = StochasticAscent(self.kernels, state, batch or 100)
                    found = EnergyOptimum(ascent.ascended(params, epochs, rate or 0.05, report), [], False)
            except Breakdown as cause:
                raise SymgenError(f"The ascent broke down: {cause}. Pass a smaller rate.") from None
        state = seen.state | found.params
        return EnergyFit(
            **self._common(seen.sample, state),
            params=self._by_name(state),
            latent=Marginals((), None),
            history=np.array(found.history),
            converged=found.converged,
            log_masses=self._log_masses(state),
        )

    def _log_masses(self, state: State) -> tuple[float, float | None] | None:
        """With the data held, and free. The second waits until it is asked for, if it needs no data."""
        kernels, found = self.kernels, list[Any]([None, None])
        ways = [cheapest_sum(kernels, own, state) for own in (kernels.clamped, kernels.free)]
        for is_free, way in enumerate(ways[: 1 + bool(kernels.given or kernels.is_chain)]):
            if way is None or None in ways:
                return None
            masses = ExactSum(kernels, way, state, bool(is_free)).log_masses({})
            found[is_free] = float(masses.sum() if state["weights"] is None else state["weights"] @ masses)
        return found[0], found[1]

    def _exact(self, seen: Observations, state: State, stated: State, starts: int | None) -> EnergyOptimum:
        kernels, found = self.kernels, list[EnergyOptimum]()
        likelihood = EnergyLikelihood(
            kernels, seen.state, "Pass epochs= for a stochastic fit, which needs no such sum."
        )
        is_single = kernels.is_linear or (kernels.log_prior and not kernels.latent) or stated
        for number in range(starts or (1 if is_single else _USUAL_STARTS)):
            spread = 0.0 if not (number or kernels.latent) else 0.3 * (1 + number % 3)
            found.append(energy_maximum(likelihood, first_parameters(kernels, state, stated, spread)))
            levels = sorted(own.history[-1] for own in found if own.converged)
            if not starts and len(levels) > 2 and levels[-1] - levels[-3] < 1e-6:
                break
        best = max(found, key=lambda own: (own.converged, own.history[-1]))
        if best.converged:
            return best
        remedy = "Give the parameters a prior, with sg.posterior, or pass epochs= to stop a stochastic ascent early."
        if best.drift is None:
            refusal = SymgenError(
                "No maximum was found: the search does not settle. The likelihood may rise without bound, as where "
                f"data are constant, or be highest where the normaliser ceases to exist. {remedy}"
            )
        else:
            name = max(kernels.params, key=lambda name: abs(best.drift[kernels.variables[name].key]).max())  # type: ignore[index]
            own, step = kernels.variables[name], best.drift[kernels.variables[name].key]
            place = np.unravel_index(np.argmax(abs(step)), step.shape)
            end = own.allowed.high if step[place] > 0 else own.allowed.low
            refusal = SymgenError(
                "No estimate exists: the likelihood keeps rising as "
                f"{kernels.entry_name(name, tuple(map(int, place)), seen.sample.axes)} goes to "
                f"{f'{end:g}'.replace('inf', 'infinity')}. Some pattern never or always occurs in these data, as when "
                f"classes are separable. {remedy}"
            )
        refusal.best = Best(self._by_name(best.params), best.history[-1])
        raise refusal

    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> EnergyFit:
        """The model at stated parameters, with no data."""
        return EnergyFit(**self._stated(categories, values, named))

    @np.errstate(all="ignore")
    def free_energy(self, data: Any, /, **arguments: Any) -> np.ndarray:
        """Of each row, at parameters that are passed by name."""
        return -exact_sum(self.kernels, self._at(data, arguments), False, "Use smaller sizes.").log_masses({})

    @np.errstate(all="ignore")
    def _with_gradient(self, data: Any, arguments: dict[str, Any]) -> tuple[float, State]:
        try:
            return EnergyLikelihood(self.kernels, self._at(data, arguments), "Use smaller sizes.").with_gradient({})
        except Breakdown:
            raise SymgenError("The normaliser diverges at these parameters. Pass others.") from None

    def log_likelihood(self, data: Any, /, **arguments: Any) -> float:
        """At parameters that are passed by name."""
        return self._with_gradient(data, arguments)[0]

    def gradient(self, data: Any, /, **arguments: Any) -> ByName[Any]:
        """Of the log-likelihood."""
        return self._by_name(self._with_gradient(data, arguments)[1])
