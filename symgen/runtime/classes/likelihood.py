"""The likelihood of a fit with classes, for its standard errors and intervals."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from symgen.runtime.classes.em_search import EmSearch
from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.membership import Labelled
from symgen.runtime.classes.scoring import log_densities
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows, added
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import States
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.solvers.survey import MOST_LESSER_MAXIMA
from symgen.runtime.stored import stored
from symgen.runtime.uncertainty.family import Scored, likelihood_of, scored_rows, with_derivatives
from symgen.runtime.uncertainty.likelihood import Likelihood
from symgen.runtime.uncertainty.smoothness import smoothness_of, some_rows

_ON_AN_END = 1e-9
"""EM nears a closed end without reaching it. An estimate that is closer than this stands for the end."""


@stored
@dataclass(frozen=True)
class Estimated:
    """All of a fit but its rows. `params` includes the probabilities of the classes, if they were estimated."""

    estimator: Any
    params: Params
    values: Mapping[str, Any]
    axes: Axes
    n: float

    @property
    def kernels(self) -> ClassKernels:
        return self.estimator.kernels

    def sample(self, rows: Rows) -> Sample:
        return Sample(rows, (), constants_for(self.kernels.kernels, self.values), self.axes)

    def named(self, point: Sequence[Any]) -> Params:
        return dict(zip(self.params, point, strict=True))

    def likelihood(
        self, evaluate: Callable[[Params], tuple[Any, Params]], powers: Sequence[Any], **more: Any
    ) -> Likelihood:
        """`powers` has those of each class, or None."""
        kernels, constants = self.kernels, constants_for(self.kernels.kernels, self.values)

        def in_order(*point: Any) -> tuple[Any, list[Any]]:
            loglik, gradients = evaluate(self.named(point))
            return loglik, [gradients[name] for name in self.params]

        def excess(*point: Any) -> list[Any]:
            members = kernels.members(self.named(point))
            return [part for member in members for part in kernels.kernels.excess(*member, *constants)]  # type: ignore[misc]

        has_prior = any(stage.has_prior for stage in kernels.stages)
        return Likelihood(
            self.params,
            self.n,
            lambda *point: list(kernels.ranges(self.named(point), constants).values()),
            in_order,
            prior=with_derivatives(lambda *point: kernels.log_prior(self.named(point), self.values))
            if has_prior
            else None,
            excess=excess if kernels.kernels.excess else None,
            kinked=kernels.kernels.kinked,
            powers=self._least(powers) if any(powers) else None,
            **more,
        )

    def _least(self, powers: Sequence[Any]) -> list[np.ndarray]:
        least = {name: np.full(np.shape(value), np.inf) for name, value in self.params.items()}
        for k, own in enumerate(powers):
            for name, power in zip(self.kernels.kernels.params, own or (), strict=False):
                place = () if name in self.kernels.shared else k
                least[name][place] = np.minimum(least[name][place], power)
        return list(least.values())

    def gathered(self, gradients: Iterable[tuple[int, Sequence[Any]]]) -> Params:
        """Derivatives in one class's parameters at a time, added up."""
        kernels = self.kernels
        total = {name: np.zeros(np.shape(self.params[name])) for name in kernels.kernels.params}
        for k, own in gradients:
            for name, grad in zip(total, own, strict=True):
                total[name][() if name in kernels.shared else k] += grad
        return total


def no_likelihood(rows: None) -> Likelihood:
    raise SymgenError("These parameters were stated, not estimated, so they have no uncertainty. Call fit for that.")


def unconverged(rows: None) -> Likelihood:
    raise SymgenError("steps= stopped this fit short of a maximum, so it has no standard errors. Leave steps= out.")


def labelled_likelihood(
    fit: Estimated, sizes: np.ndarray, totals: Sequence[tuple[float, States]], rows: Rows | None
) -> Likelihood:
    """The classes' own likelihoods, added up. The last column of any rows holds their labels."""
    kernels, constants = fit.kernels, constants_for(fit.kernels.kernels, fit.values)
    by_class: Sequence[Rows | None] = [None] * len(totals)
    if rows:
        sample = fit.sample(replace(rows, columns=rows.columns[:-1]))
        by_class = Labelled(sample, rows.columns[-1], [""] * len(totals), lambda *block: None).rows_by_class()
    parts = [
        likelihood_of(
            kernels.family.summarise(fit.sample(own))
            if own
            else Statistics(kernels.family, constants, fit.axes, *total),
            member,
            own,
        )
        for member, own, total in zip(kernels.members(fit.params), by_class, totals, strict=True)
    ]

    def each(params: Params) -> Iterator[tuple[Likelihood, tuple[Any, ...]]]:
        return zip(parts, kernels.members(params), strict=True)

    def evaluate(params: Params) -> tuple[Any, Params]:
        logliks, gradients = zip(*(part.evaluate(*member) for part, member in each(params)), strict=True)
        loglik, total = sum(logliks), fit.gathered(enumerate(gradients))
        if (proportions := params.get("proportions")) is None:
            return loglik, total
        return loglik + sizes @ np.log(proportions), total | {"proportions": sizes / proportions}

    def feasibility(*point: Any) -> list[Any]:
        return [
            margin
            for part, member in each(fit.named(point))
            if part.feasibility
            for margin in part.feasibility(*member)
        ]

    def scored() -> Scored:
        def joint(k: int, logliks: Callable[..., np.ndarray], *point: Any) -> np.ndarray:
            params = fit.named(point)
            return logliks(*kernels.members(params)[k]) + (
                np.log(params["proportions"][k]) if "proportions" in params else 0
            )

        for k, (part, own) in enumerate(zip(parts, by_class, strict=True)):
            member = replace(fit.sample(own or Rows(())), params=tuple(part.estimates.values()))
            each = scored_rows(kernels.kernels, member, part.n, part.powers is None)
            yield from ((weights, partial(joint, k, logliks)) for weights, logliks in each)

    def local_maxima() -> Sequence[Sequence[Any]] | None:
        """Each moves one class's own parameters."""
        each, found = [part.local_maxima and part.local_maxima() for part in parts], []
        for k, maxima in enumerate(each):
            for member in maxima or ():
                params = {name: np.array(value) for name, value in fit.params.items()}
                for name in kernels.own.kernels.params:
                    params[name][k] = member[kernels.kernels.params.index(name)]
                found.append(list(params.values()))
        return None if each.count(None) == len(each) else found

    has_kinks, powers = any(part.scored for part in parts), [part.powers for part in parts]
    return fit.likelihood(
        evaluate,
        powers,
        local_maxima=local_maxima,
        some_rows=parts[0].some_rows and partial(some_rows, sample.rows),
        feasibility=feasibility if parts[0].feasibility else None,
        scored=scored if has_kinks else None,
    )


def latent_likelihood(fit: Estimated, steps_for: Callable[..., Any], rows: Rows) -> Likelihood:
    """By Fisher's identity, the gradient is that of the complete data, with the E-step's weights."""
    kernels, sample = fit.kernels, fit.sample(rows)
    em, ranges = (
        steps_for(kernels, sample, fit.values, kernels.count(fit.params)),
        kernels.ranges(fit.params, sample.constants),
    )
    closed = {name: allowed for name, allowed in ranges.items() if allowed.ends != "()" and not allowed.circular}

    def on_ends(value: Any, allowed: Any) -> Any:
        for end, bracket in zip(allowed[:2], allowed.ends, strict=True):
            value = np.where((abs(value - end) < _ON_AN_END) & (bracket in "[]"), end, value)
        return value / value.sum(axis=-1, keepdims=True) if allowed.simplex else value[()]

    def evaluate(params: Params) -> tuple[Any, Params]:
        # The weights vanish on an end, so the derivative there is taken from just inside.
        params = params | {
            n: np.clip(params[n], np.nextafter(r.low + 1e-90, np.inf), np.nextafter(r.high, -np.inf))
            for n, r in closed.items()
        }
        members = kernels.members(params)

        def of_part(k: int, block: Block) -> list[Any]:
            own = kernels.kernels.gradient(
                Rows(tuple(block.columns), block.weights, True), *members[k], *sample.constants
            )
            gradients = fit.gathered([(k, [block.total * grad for grad in own])])
            return [block.total * (np.arange(len(members)) == k), *gradients.values()]

        try:
            expected = em.expect(params)
            totals, *gradients = expected.responsibilities.reduce(of_part, added)
            loglik, counts = expected.log_likelihood(False), expected.counts(totals)
        except SymgenError:
            return -np.inf, {name: value * np.nan for name, value in params.items()}
        return loglik, dict(zip(kernels.kernels.params, gradients, strict=True)) | {
            name: count / params[name] for name, count in counts.items()
        }

    def scored() -> Scored:
        def mixed(block: Block, *point: Any) -> np.ndarray:
            params = fit.named(point)
            logliks = log_densities(kernels, kernels.members(params), sample.constants, block)
            return np.logaddexp.reduce(logliks + np.log(params["proportions"])[:, None])

        return (
            (np.ones(len(block)) if block.weights is None else block.weights, partial(mixed, block))
            for block in rows.blocks()
        )

    def order_of(params: Params) -> np.ndarray:
        first = params[kernels.own.kernels.params[0]]
        return np.lexsort(first.reshape(len(first), -1).T[::-1])

    def local_maxima() -> list[Sequence[Any]]:
        search, ranks = EmSearch(em, lambda objective: None, np.random.default_rng(0)), np.argsort(order_of(fit.params))
        found = (kernels.renumbered(own, order_of(own)[ranks], em.MIXING) for own in search.local_maxima())
        return [[params[name] for name in fit.params] for params in islice(found, MOST_LESSER_MAXIMA)]

    has_kinks, powers = zip(
        *smoothness_of(kernels.kernels, rows, kernels.members(fit.params), sample.constants), strict=True
    )
    require(
        not any(has_kinks) or "proportions" in fit.params,
        "The likelihood has kinks and its rows depend on each other, so symgen has no standard errors for it. "
        "Fix the parameters that move the kinks, or refit resampled sequences.",
    )
    snapped = replace(
        fit, params=fit.params | {name: on_ends(fit.params[name], allowed) for name, allowed in closed.items()}
    )
    return snapped.likelihood(
        evaluate,
        powers,
        scored=scored if any(has_kinks) else None,
        local_maxima=local_maxima,
        some_rows=partial(some_rows, rows),
        has_same_classes=lambda *point: np.array_equal(order_of(fit.named(point)), order_of(fit.params)),
    )
