"""What a fit says of new rows: their latent variables, and draws."""

from typing import Any

import numpy as np

from symgen.runtime.data.checks import check_block
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import require_here
from symgen.runtime.distributions.simulation import count_of_draws
from symgen.runtime.errors import Breakdown, SymgenError, require
from symgen.runtime.joint.inputs import constants_of, observations_of, sequences_of
from symgen.runtime.joint.kernels import JointKernels, State, Updater
from symgen.runtime.joint.marginals import Marginals, marginals_of
from symgen.runtime.joint.starts import RANDOM_START, latent_values, neutral_factors
from symgen.runtime.joint.sweeps import Sweeps
from symgen.runtime.names import ByName, by_declared_name

_MOST_LOCAL_SWEEPS = 2000


class Prediction:
    """`values` has a fit's sizes, constants and parameters by name, and `shared` the arrays of its shared factors."""

    def __init__(self, kernels: JointKernels, values: dict[str, Any], axes: Axes, shared: State) -> None:
        staying = [own for own in kernels.variables.values() if not own.is_local and own.role not in ("data", "given")]
        # A plate that holds only local variables starts afresh.
        fresh = {kernels.variables[name].categories for name in kernels.given}
        fresh -= {length for own in staying for length in own.lengths}
        self._kernels, self._shared = kernels, shared
        self._values = {name: value for name, value in values.items() if name not in fresh}
        self._axes = Axes({length: own for length, own in axes.categories.items() if length not in fresh}, axes.columns)

    @np.errstate(all="ignore")
    def inferred(
        self,
        data: Any,
        scored: bool,
        /,
        *,
        filtered: bool = False,
        weights: Any = None,
        lengths: Any = None,
        missing: str = "refuse",
        values: Any = None,
        **named: Any,
    ) -> tuple[Marginals, float]:
        """With the objective, which is NaN if it is neither `scored` nor needed to show that the rows are possible."""
        kernels = self._kernels
        for name in kernels.having("latent"):
            require(
                self._shared or kernels.variables[name].is_local,
                f"{name} is shared by all rows, and only data tell of it. Use fit(data, start=..., steps=0).",
            )
        require(kernels.is_chain or not filtered, "filtered=True is for a model with previous. Leave it out.")
        require(not (filtered and kernels.local), "filtered=True needs the chain to be the only local latent variable.")
        require(
            all(len(_localities(kernels, own)) < 2 for own in kernels.leading),
            "The local latent variables are in one factor with shared ones, so they cannot be inferred alone. Fit all "
            "the rows.",
        )
        named = by_declared_name(kernels.variables, self._values, values, named)
        seen = observations_of(kernels, data, named, kernels.params, weights, lengths, self._axes, missing)
        require_here(seen.sample.rows, "infer gives a result for each row")
        local = [own.update for own in seen.kernels.leading if False not in _localities(seen.kernels, own)]
        sweeps, state = Sweeps(seen.kernels, seen.state, local), seen.state | self._shared
        try:
            if seen.kernels.local:
                state = sweeps.settled(_local_start(seen.kernels, state), _MOST_LOCAL_SWEEPS, 1e-8)
            before, state = state, sweeps.led(state)
            found = (value for key, value in state.items() if value is not before.get(key))
            is_possible = not scored and seen.kernels.quadratic == "" and all(np.isfinite(np.sum(v)) for v in found)
            objective = np.nan if is_possible else sweeps.objective(state)
            state = sweeps.led(state | {"filtered": True}) if filtered else state
        except Breakdown as cause:
            raise SymgenError(f"These rows cannot be inferred: {cause}. Check the data and the values.") from None
        return marginals_of(seen, state, False), objective

    @np.errstate(all="ignore")
    def sampled(self, count: int, seed: Any, given: dict[str, Any]) -> ByName[np.ndarray]:
        kernels = self._kernels
        sample, state = unobserved_rows(kernels, self._values, self._axes, count, given)
        state = state | self._shared | {"random": np.random.default_rng(seed)}
        drawn = self._draw_shared(state)
        for name, draw in kernels.draws.items():
            if name not in drawn:
                if isinstance(draw, str):
                    raise SymgenError(f"symgen cannot sample {name}: {draw}. Simulate it from the fit's values.")
                state |= draw(**state)
        found = {}
        for name in kernels.draws:
            own = kernels.variables[name]
            value, labels = np.array(state[own.key])[()], sample.axes.categories.get(own.categories or "")
            found[name] = value if labels is None else labels[value]
        return ByName(found)

    def _draw_shared(self, state: State) -> set[str]:
        """Put values from the shared factors in the state, and return their names."""
        drawn: set[str] = set()
        for own in (*self._kernels.leading, *self._kernels.others) if self._shared else ():
            if own.draw and False in _localities(self._kernels, own):
                require(
                    True not in _localities(self._kernels, own),
                    "The shared latent variables are in one factor with the fitted rows' own, so new rows cannot be "
                    "drawn.",
                )
                state |= own.draw(**state)
                drawn.update(own.variables)
        return drawn


def unobserved_rows(
    kernels: JointKernels, values: dict[str, Any], axes: Axes, count: int | None, given: dict[str, Any]
) -> tuple[Sample, State]:
    """Rows that have only their covariates, which give their number if `count` is None."""
    stated = given.pop("lengths", None)
    named = by_declared_name(kernels.variables, values, given.pop("values", None), given)
    if count is not None:
        count = count_of_draws(count)
        named |= {name: np.full(count, named[name]) for name in kernels.given if np.ndim(named.get(name, [])) == 0}
    sample = read(kernels, None, None, named, kernels.params, axes)  # type: ignore[arg-type]
    count = len(sample.rows) if count is None else count
    lengths = np.ravel([count] if stated is None else stated).astype(np.intp)
    require(
        count > 0 and lengths.sum() == count and lengths.min() > 0,
        f"Ask for at least one row, with lengths that add up to {count}.",
    )
    state = constants_of(kernels, sample, kernels.params, count) | sequences_of(lengths)
    return sample, state | _covariates(kernels, sample, count)


def _localities(kernels: JointKernels, update: Updater) -> set[bool]:
    """For its variables, whether they are local."""
    return {kernels.variables[name].is_local for name in update.variables}


def _local_start(kernels: JointKernels, state: State) -> State:
    random = np.random.default_rng(0)
    state = state | latent_values(kernels, state, random, RANDOM_START, "standard") | {"random": random}
    for own in kernels.others:
        state |= own.draw(**state) if own.draw and own not in kernels.local else {}
    for own in (*kernels.leading, *kernels.local):
        state |= own.start(**state) if own.start else {}
    return state | neutral_factors(kernels, state)


def _covariates(kernels: JointKernels, sample: Sample, count: int) -> State:
    if not (variables := [kernels.variables[name] for name in kernels.given]):
        return {}
    require(len(sample.rows) == count, f"The covariates have {len(sample.rows)} rows, and {count} are asked for.")
    pairs = zip(variables, sample.rows.columns, strict=True)
    columns = {own.key: column[:] if own.categories else np.asarray(column, float) for own, column in pairs}
    block = Block(list(columns.values()), None, count, 0, None)
    check_block(kernels, sample, block, [own.allowed for own in variables], kernels.given)  # type: ignore[arg-type]
    return columns
