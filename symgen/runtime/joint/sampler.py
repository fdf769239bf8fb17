"""Gibbs sampling, with all the chains side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.estimates import read_start
from symgen.runtime.joint.ascent import JointEstimator
from symgen.runtime.joint.diagnostics import effective_size, split_rhat
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.fit import JointFit, Marginal, Marginals
from symgen.runtime.joint.inputs import latent_value, observations_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.starts import UNITS, latent_values
from symgen.runtime.names import ByName, by_declared_name

_WORST_RHAT, _LEAST_ESS = 1.05, 100
_MOST_KEPT = 10**9
"""Numbers, over all the draws."""
_TRIAL_SWEEPS = 8
_ENTRIES_AT_ONCE = 256


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GibbsFit(JointFit):
    @property
    def draws(self) -> ByName[np.ndarray]:
        """By name, led by (chains, draws), as `arviz.from_dict` takes them. A label is its position."""
        return ByName({name: own.draws for name, own in self.latent.items()})

    @cached_property
    def rhat(self) -> ByName[Any]:
        """Split R-hat, by name and in each variable's shape. It is near 1 where the chains agree."""
        return ByName({name: _by_entry(split_rhat, draws) for name, draws in self.draws.items()})

    @cached_property
    def ess(self) -> ByName[Any]:
        """The effective sample size, likewise."""
        return ByName({name: _by_entry(effective_size, draws) for name, draws in self.draws.items()})

    @property
    def unmixed(self) -> list[str]:
        """The variables with an R-hat above 1.05 or fewer than 100 effective draws."""
        return [
            name
            for name in self.latent
            if not (np.max(self.rhat[name]) <= _WORST_RHAT and np.min(self.ess[name]) >= _LEAST_ESS)
        ]

    @property
    def heading(self) -> str:
        chains, count = next(iter(self.draws.values())).shape[:2]
        return f"{super().heading}, {chains} chains of {count} draws"

    def _paragraphs(self) -> list[list[str]]:
        variables = self.estimator.kernels.variables
        columns = {
            name: (
                own.mean,
                np.sqrt(own.variance),
                *np.quantile(own.draws, [0.025, 0.975], axis=(0, 1)),
                self.rhat[name],
                self.ess[name],
            )
            for name, own in self.latent.items()
            if not variables[name].categories
        }
        header = ("latent", "mean", "std. dev.", "2.5%", "97.5%", "R-hat", "ESS")
        table, lines = self._table(header, columns, (".4g",) * 4 + (".3f", ".0f")), []
        if names := self.unmixed:
            worst, least = max(np.max(self.rhat[n]) for n in names), min(np.min(self.ess[n]) for n in names)
            lines = [
                f"The chains have not mixed for {listed(names)}: R-hat is up to {worst:.3f}, and the effective sample "
                f"size is down to {least:.0f}.",
                "Do not rely on these summaries. Raise draws and warmup, or see whether labels or signs have swapped "
                "between chains.",
            ]
        return [table, lines]


@np.errstate(all="ignore")
def _by_entry(measure: Callable[[np.ndarray], Any], draws: np.ndarray) -> Any:
    flat = draws.reshape(*draws.shape[:2], -1)
    parts = [
        measure(flat[..., k : k + _ENTRIES_AT_ONCE].astype(float)) for k in range(0, flat.shape[2], _ENTRIES_AT_ONCE)
    ]
    return np.concatenate(parts).reshape(draws.shape[2:])[()]


class GibbsSampler(JointEstimator):
    METHODS = ("fit",)

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        *,
        draws: int = 1000,
        warmup: int = 1000,
        chains: int = 4,
        seed: Any = 0,
        start: Any = None,
        weights: Any = None,
        lengths: Any = None,
        categories: Any = None,
        missing: str = "refuse",
        values: Any = None,
        **named: Any,
    ) -> GibbsFit:
        """Draws from the posterior. Each chain starts somewhere else, unless `start` gives first values by name."""
        for name, count, least in (("draws", draws, 4), ("warmup", warmup, 0), ("chains", chains, 1)):
            require(isinstance(count, Integral) and count >= least, f"{name} must be a whole number from {least} up.")
        named = by_declared_name(self.kernels.variables, values, named)
        seen = observations_of(self.kernels, data, named, (), weights, lengths, categories, missing)
        kernels, random, names = seen.kernels, np.random.default_rng(seed), self.kernels.having("latent")
        shapes = {name: (chains, draws, *kernels.shape_of(name, seen.state)) for name in names}
        require(
            sum(np.prod(shape, dtype=float) for shape in shapes.values()) <= _MOST_KEPT,
            f"The draws would hold more than {_MOST_KEPT:,} numbers. Ask for fewer, or use sg.variational.",
        )
        stated = {
            name: latent_value(kernels, name, value, seen.state, "In start, ")
            for name, value in read_start(start or {}, names).items()
        }
        kept = {
            name: np.empty(shape, np.int32 if kernels.variables[name].categories else float)
            for name, shape in shapes.items()
        }
        try:
            state = _first_state(kernels, seen.state | {"batch": (chains,), "random": random, "warming": True}, stated)
            with self._progress() as report:
                for step in range(-warmup, draws):
                    state["warming"] = step < 0
                    sweep(kernels, state)
                    if step == 0 or step == draws - 1:
                        require(
                            np.all(kernels.objective(**state)["objective"] > IMPOSSIBLE),
                            "some chain found no values at which the data are possible",
                        )
                    for name in kept if step >= 0 else ():
                        kept[name][:, step] = state[kernels.variables[name].key]
                    report(np.nan)
        except SymgenError as refusal:
            raise SymgenError(f"Sampling failed: {refusal}. Check the data and the priors, or pass start=.") from None
        for name, own in kept.items():
            require(
                np.isfinite(own).all(), f"The draws of {name} overflow. Give it a narrower prior, or rescale the data."
            )
        labels = {name: kernels.variables[name].categories for name in names}
        counts = {name: kernels.length_of(size, state) for name, size in labels.items() if size}
        latent = Marginals(names, partial(_summary, kernels, kept, counts))
        return GibbsFit(**self._common(seen.sample, seen.state), latent=latent)


def sweep(kernels: JointKernels, state: State) -> None:
    for own in (*kernels.leading, *kernels.others):
        state |= own.update(**state)


def _first_state(kernels: JointKernels, state: State, stated: State) -> State:
    """Of the units that the latent variables may be in, the one that is most probable after a few sweeps."""
    found, failure = [], None
    for units in UNITS:
        each = [latent_values(kernels, state, state["random"], number, units) for number in range(state["batch"][0])]
        trial = state | {key: np.array([own[key] for own in each]) for key in each[0]}
        trial |= {kernels.variables[name].key: np.array([value] * len(each)) for name, value in stated.items()}
        if stated:
            return trial
        try:
            for _ in range(_TRIAL_SWEEPS):
                sweep(kernels, trial)
            found.append((np.nan_to_num(np.min(kernels.objective(**trial)["objective"]), nan=-np.inf), trial))
        except SymgenError as refusal:
            failure = refusal
    if not found:
        raise failure or SymgenError("no start was found")
    return max(found, key=lambda pair: pair[0])[1]


def _summary(kernels: JointKernels, kept: State, counts: dict[str, int], name: str) -> Marginal:
    draws = kept[name]
    if name in counts:
        return Marginal(
            probabilities=np.stack([(draws == k).mean(axis=(0, 1)) for k in range(counts[name])], -1), draws=draws
        )
    moments = {"mean": draws.mean(axis=(0, 1)), "variance": draws.var(axis=(0, 1))}
    if kernels.variables[name].is_vector:
        centred = np.moveaxis((draws - moments["mean"]).reshape(-1, *draws.shape[2:]), 0, -1)
        moments["covariance"] = centred @ centred.mT / centred.shape[-1]
    return Marginal(**moments, draws=draws)
