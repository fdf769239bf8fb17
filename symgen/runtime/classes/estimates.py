"""Every class's estimates, for known memberships: a classifier's fit, and EM's M-step."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.classes.fixed_point import CONVERGED, ascend
from symgen.runtime.classes.geometry import Geometry
from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.membership import Membership
from symgen.runtime.classes.shared_search import best_shared, is_only_maximum
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.streamed import first_of, joined_blocks
from symgen.runtime.data.summaries import (
    Covariance,
    Gap,
    Mean,
    Share,
    Weighed,
    merge_weighed,
    summarise,
    summarise_rows,
)
from symgen.runtime.errors import Best, SymgenError, listed
from symgen.runtime.estimates import checked_estimates
from symgen.runtime.estimator import Estimator
from symgen.runtime.numerics.tolerances import TINY, ZERO_EIGENVALUE
from symgen.runtime.solvers.context import SearchContext, StartCount


@dataclass(frozen=True)
class ClassEstimates:
    params: Params
    weights: np.ndarray
    """The total of each class."""
    log_likelihood: float
    """Of the rows, given their classes."""
    totals: Sequence[Statistics]
    starts: StartCount | None = None


class ClassSolver:
    """`values` holds the known constants, the hyperparameters and the sizes. `start` and `warm` are for searches."""

    def __init__(
        self,
        kernels: ClassKernels,
        sample: Sample,
        values: Mapping[str, Any],
        start: Params | None = None,
        warm: bool = False,
    ) -> None:
        self.kernels, self.sample, self.values, self.start, self.warm = kernels, sample, values, start or {}, warm

    def best(self, membership: Membership, near: Params | None = None) -> ClassEstimates:
        """Where the classes' parameters and the shared ones depend on each other, they take turns until both rest."""
        if not self.kernels.coupled:
            with SearchContext() as context:
                found = self.sweep(membership, self.kernels.neutral(self.values))
                context.best = self._as_best(found) if context.refusal else None
            return replace(found, starts=context.count)

        def advance(params: Params) -> tuple[float, Params]:
            own = self._each_class(membership, params)
            return own.log_likelihood + self.log_prior(own.params), self._pooled(membership, own).params

        geometry = Geometry(self.kernels, self.values, probes_of(self.sample.rows))
        short_runs, refusals = [], []
        for shared in [near] if near else self._shared_starts(membership):
            try:
                short_runs.append(ascend(advance, geometry, self.sweep(membership, shared).params, 1e-4, 8))
            except SymgenError as refusal:
                refusals.append(refusal)
        if not short_runs:
            raise refusals[0]
        start = max(short_runs, key=lambda short_run: short_run.history[-1]).params
        search = partial(best_shared, self.kernels, self.values, membership, partial(self._each_class, membership))
        try:
            start = search(start)
            settled = near is not None or is_only_maximum(geometry, search, start)
        except SymgenError:
            settled = False
        optimum = ascend(advance, geometry, self._each_class(membership, start).params, CONVERGED, 200 * settled)
        if not optimum.converged:
            error = SymgenError(
                f"No estimate of the shared {listed(self.kernels.shared)} was found: as the classes' own parameters "
                "follow, the likelihood stays level to within rounding, or keeps rising. Centre any covariates, add "
                "rows that differ within a class, fix a parameter, or pass start=."
            )
            error.best = self._as_best(self._each_class(membership, optimum.params))
            raise error
        return self.sweep(membership, optimum.params)

    def sweep(self, membership: Membership, shared: Params) -> ClassEstimates:
        """The best of each class's parameters for these shared ones, and then the best shared ones for those."""
        own = self._each_class(membership, shared)
        return self._pooled(membership, own) if self.kernels.pooled else own

    def whole(self, rows: Rows | None = None) -> Params:
        """The fit of one member of the family to these rows, or to all."""
        kernels = self.kernels
        estimator = kernels.family if kernels.pooled else kernels.own
        return self._fit(estimator, rows or self.sample.rows)[0]

    def log_prior(self, params: Params) -> float:
        return self.kernels.log_prior(params, self.values)

    def _each_class(self, membership: Membership, params: Params) -> ClassEstimates:
        own, shared = self.kernels.own, {name: params[name] for name in self.kernels.shared}
        totals = membership.totals(own, constants_for(own.kernels, {**self.values, **shared}))
        members, loglik = [], 0.0
        for name in (name for name, total in zip(membership.names, totals, strict=True) if not total.n > 0):
            raise SymgenError(f"No estimate exists for {name}: no row belongs to it. Leave it out, or add rows.")
        weights = np.array([total.n for total in totals], float)
        if len(totals) > 2 and (found := _solved_together(own, totals)):
            return ClassEstimates(found[0] | shared, weights, weights @ found[1], totals)
        # A search over statistics is proved, or else it is safer in the rows' own units.
        uses_rows = own.kernels.needs_rows or (own.kernels.units and own.kernels.units.reach < 1e20)
        rows = membership.rows_by_class() if uses_rows else [None] * len(totals)
        for k, (name, total) in enumerate(zip(membership.names, totals, strict=True)):
            start = {p: value[k] for p, value in self.start.items() if p in own.kernels.params}
            with SearchContext(start, self.warm, partial("For {}: {}".format, name)):
                estimates, mean = own.solve(total, rows[k])
                members.append(checked_estimates(own.kernels, estimates, total.constants, total.axes))
            loglik += total.n * mean
        stacked = {name: np.array([member[name] for member in members]) for name in own.kernels.params}
        return ClassEstimates(stacked | shared, weights, loglik, totals)

    def _pooled(self, membership: Membership, own: ClassEstimates) -> ClassEstimates:
        """Each row takes its class's parameters along as covariates."""
        kernels, totals = self.kernels, own.totals
        assert kernels.pooled is not None
        stand_ins = [block for total in totals if kernels.quadratic and (block := _stand_in_rows(total))]

        def with_params(k: int, block: Block) -> Block:
            values = [own.params[name][k] for name in kernels.own.kernels.params]
            return replace(
                block, columns=[*block.columns, *(np.broadcast_to(v, (len(block), *np.shape(v))) for v in values)]
            )

        pooled = kernels.pooled
        if len(stand_ins) == len(totals):
            shared, loglik = self._fit(pooled, joined_blocks([with_params(*part) for part in enumerate(stand_ins)]))
        elif pooled.kernels.needs_rows:
            shared, loglik = self._fit(pooled, membership.pooled_rows(with_params))
        else:
            summaries = pooled.kernels.summaries(*constants_for(pooled.kernels, self.values))
            weighed = membership.reduce(
                lambda k, block: (block.total, summarise(summaries, with_params(k, block))),
                partial(merge_weighed, summaries),
            )
            shared, loglik = self._fit(pooled, None, weighed)
        return ClassEstimates(own.params | shared, own.weights, loglik, totals)

    def _fit(self, estimator: Estimator, rows: Rows | None, weighed: Weighed | None = None) -> tuple[Params, float]:
        """To the rows, or to their summaries."""
        constants = constants_for(estimator.kernels, self.values)
        n, states = weighed or summarise_rows(estimator.kernels.summaries(*constants), rows or Rows(()))
        with SearchContext({p: value for p, value in self.start.items() if p in self.kernels.shared}, self.warm):
            estimates, mean = estimator.solve(Statistics(estimator, constants, self.sample.axes, n, states), rows)
        return checked_estimates(estimator.kernels, estimates, constants, self.sample.axes), n * mean

    def _shared_starts(self, membership: Membership) -> list[Params]:
        """From all the rows as one class, and from each of a few classes alone."""
        starts = []
        for rows in [self.sample.rows, *membership.rows_by_class()[:4]]:
            with suppress(SymgenError):
                starts.append(self.whole(rows))
        starts = starts or [self.kernels.neutral(self.values)]
        stated = {name: value for name, value in self.start.items() if name in self.kernels.shared}
        return [starts[0] | stated, *starts] if stated else starts

    def _as_best(self, found: ClassEstimates) -> Best:
        """With the classes' proportions at their estimates."""
        labels = found.weights @ np.log(found.weights / found.weights.sum())
        return Best(self.kernels.ordered(found.params), float(found.log_likelihood + labels))


def _solved_together(own: Estimator, totals: Sequence[Statistics]) -> Any:
    summaries = own.kernels.summaries(*totals[0].constants)
    if not (
        own.is_closed
        and summaries
        and all(isinstance(kind, Mean | Covariance | Gap | Share) for kind in summaries.values())
    ):
        return None
    numbers = {name: np.array([kind.value(part.states[name]) for part in totals]) for name, kind in summaries.items()}
    return own.solve_all(numbers, totals[0].constants, totals[0].axes)


def probes_of(rows: Rows, count: int = 256) -> Block:
    """A few rows that stand for the sample. The first is near its middle, as scores are centred there."""
    stride = max(1, len(rows) // count)

    def picked(block: Block) -> list[Block]:
        return [Block([column[-block.start % stride :: stride].copy() for column in block.columns], None, 0, 0, None)]

    parts = rows.reduce(picked, operator.add)
    columns = joined_blocks(parts if any(map(len, parts)) else [first_of(rows, lambda block: block)]).columns
    numbers = [own.reshape(len(own), -1) for own in columns if isinstance(own, np.ndarray) and own.dtype == float]
    if numbers:
        distances = abs((table := np.hstack(numbers)) - np.median(table, axis=0))
        middle = np.argmin((distances / (distances.mean(axis=0) + TINY)).sum(axis=1))
        columns = tuple(column[np.roll(np.arange(len(table)), -middle)] for column in columns)
    return Block(list(columns), None, len(columns[0]), 0, None)


def _stand_in_rows(totals: Statistics) -> Block | None:
    """A few rows with a class's mean and covariance, which is all that a quadratic log-density sees of it."""
    summaries = totals.estimator.kernels.summaries(*totals.constants).values()
    if [type(summary) for summary in summaries] != [Mean, Covariance]:
        return None
    centre, covariance = totals.states.values()
    mean, is_matrix = centre.near + centre.rest, np.ndim(covariance) > np.ndim(centre.near)
    spread = np.sqrt(np.diagonal(covariance) if is_matrix else covariance)
    if not np.all(abs(mean) < 1e4 * spread):
        return None
    steps = np.asarray(spread)[None]
    if is_matrix:
        eigenvalues, axes = np.linalg.eigh(covariance / spread / spread[:, None])
        steps = (axes * np.sqrt(np.where(eigenvalues > ZERO_EIGENVALUE, eigenvalues, 0) * len(mean))).T * spread
    rows = np.concatenate([mean + steps, mean - steps])
    return Block([rows], np.full(len(rows), totals.n / len(rows)), totals.n, 0, None)
