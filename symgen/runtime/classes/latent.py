"""What the estimators of mixtures and hidden Markov models have in common."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from symgen.runtime.classes.em import Steps
from symgen.runtime.classes.em_search import EmSearch
from symgen.runtime.classes.em_starts import local_member
from symgen.runtime.classes.estimator import ClassEstimator, read_probabilities
from symgen.runtime.classes.fit import LatentFit, whole_if_it_is
from symgen.runtime.classes.fixed_point import EmOptimum
from symgen.runtime.classes.kernels import Params
from symgen.runtime.classes.likelihood import Estimated, latent_likelihood, unconverged
from symgen.runtime.data.alignment import has_labels
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import read
from symgen.runtime.data.streamed import total_weight
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.estimates import read_start
from symgen.runtime.stored import StoredPartial
from symgen.runtime.uncertainty.intervals import Uncertainty

Fitted = TypeVar("Fitted", bound=LatentFit)
_FAR_BETTER = 3
"""In the log-likelihood of each row."""


class LatentEstimator(ClassEstimator):
    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> Any:
        raise NotImplementedError

    def _at(self, data: Any, categories: Any, values: Mapping[Any, Any]) -> tuple[Any, dict[str, Any]]:
        """The model at the stated values, with the categories that these data show, and the covariates."""
        kernels, values = self.kernels.kernels, self._by_name(values)
        given = {name: values.pop(name) for name in kernels.given if name in values}
        fit = self.with_params(categories=categories, values=values)
        stated, constants, classes = self._split(values)
        known = {name: constants[name] for name in kernels.known if name in constants}
        first = fit.known | known | self._members(stated, classes)[0] | given
        axes = read(kernels, data, None, first, kernels.params, categories).axes
        is_labelled = any(map(has_labels, values.values()))
        return self.with_params(categories=axes, values=values) if is_labelled else replace(fit, axes=axes), given

    def _count(self, stated: Any, start: Any) -> int:
        if stated is None and start is not None:
            stated = len(self._split(start, 0)[2]) or None
        if not isinstance(stated, Integral) or isinstance(stated, bool) or int(stated) < 1:
            raise SymgenError(f"Say how many {self.NOUN}s to fit, as a whole number from 1 up: {self.NOUN}s=2.")
        return int(stated)

    def _optimum(self, em: Steps, start: Any, steps: Any, starts: int, seed: Any) -> EmOptimum:
        require(steps is None or start is not None, "steps= counts EM steps from a start of yours. Pass start= too.")
        require(
            steps is None or (isinstance(steps, Integral) and int(steps) >= 0),
            "steps must be a whole number from 0 up.",
        )
        require(isinstance(starts, Integral) and starts > 0, "starts must be a whole number from 1 up.")
        em.sample.rows.reduce(partial(self.check, em.sample), np.add)
        with self._progress() as report, backend().in_charge(em.sample.rows.size):
            search = EmSearch(em, report, np.random.default_rng(seed))
            if start is None:
                return self._in_order(search.from_own_starts(starts), em)
            params = self._read_start(start, em)
            return search.from_start(params) if steps is None else search.stepped(params, steps)

    def _estimated(self, fit: Fitted, em: Steps, optimum: EmOptimum, steps_for: Callable[..., Steps]) -> Fitted:
        """`fit` has the optimum's parameters. This adds what the data say of them."""
        kernels, rows, params = self.kernels, em.sample.rows, optimum.params
        n = total_weight(rows)
        estimated = Estimated(self, {**fit.params, **fit.mixing}, em.solver.values, em.sample.axes, n)
        free = sum(
            probabilities.size - probabilities.size // len(probabilities) for probabilities in fit.mixing.values()
        )
        return replace(
            fit,
            log_likelihood=optimum.history[-1] - em.solver.log_prior(params),
            n=whole_if_it_is(n),
            free_parameters=kernels.free_parameters(params, em.sample.constants) + free,
            history=np.array(optimum.history),
            converged=optimum.converged,
            starts=optimum.starts,
            uncertainty=Uncertainty(StoredPartial(latent_likelihood, estimated, steps_for), rows)
            if optimum.converged
            else Uncertainty(StoredPartial(unconverged)),
        )

    def _read_start(self, start: Any, em: Steps) -> Params:
        """What it leaves out comes from one member fitted to all the rows, unless a far group makes that far worse."""
        stated, random = read_start(start, [*self.kernels.kernels.params, *em.MIXING]), np.random.default_rng(0)
        if set(self.kernels.kernels.params) <= set(stated):
            return self._filled(stated, em, {})
        pilot = em.pilot(random)
        member = local_member(pilot.solver, len(em.names), random) if len(em.names) > 1 else None
        try:
            usual = self._filled(stated, em, em.solver.whole())
        except SymgenError as refusal:
            if member is None or isinstance(refusal, RowError):
                raise
            return self._filled(stated, em, member)
        with suppress(SymgenError):
            least = pilot.objective(usual) + _FAR_BETTER * total_weight(pilot.sample.rows)
            if member and pilot.objective(local := self._filled(stated, em, member)) > least:
                return local
        return usual

    def _filled(self, stated: Params, em: Steps, member: Params) -> Params:
        """With what is not stated from `member`, and from equal probabilities."""
        kernels, count = self.kernels, len(em.names)
        classes = shown if len(shown := self._split(stated)[2]) == count else range(count)
        stated = {name: own if name in kernels.shared else [own] * count for name, own in member.items()} | stated
        constants = {name: em.solver.values[name] for name in kernels.kernels.known + kernels.kernels.sizes}
        params = self._read_params(stated, classes, constants, em.sample.axes)[0]
        return params | {
            name: read_probabilities(stated.get(name), name, classes, rank) for name, rank in em.MIXING.items()
        }

    def _in_order(self, optimum: EmOptimum, em: Steps) -> EmOptimum:
        """By the first parameter, so that the labels do not depend on the seed."""
        params, own = dict(optimum.params), self.kernels.own.kernels.params
        order = np.lexsort(np.hstack([params[name].reshape(len(em.names), -1) for name in own]).T[::-1])
        return replace(optimum, params=self.kernels.renumbered(params, order, em.MIXING))
