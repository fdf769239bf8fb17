"""The plug-in MAP classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.classes.bayes_error import BayesError, bayes_error_of
from symgen.runtime.classes.estimates import ClassSolver
from symgen.runtime.classes.estimator import ClassEstimator, read_lengths, read_probabilities
from symgen.runtime.classes.fit import ProportionsFit, whole_if_it_is
from symgen.runtime.classes.kernels import Params, constants_for
from symgen.runtime.classes.likelihood import Estimated, labelled_likelihood
from symgen.runtime.classes.membership import Labelled
from symgen.runtime.classes.scoring import normalise
from symgen.runtime.data.alignment import aligned, by_row, labelled, levels_of, row_index
from symgen.runtime.data.distinct import distinct_labels, first_row_with
from symgen.runtime.data.inputs import as_column, as_labels, as_weights, from_arrow, label_column
from symgen.runtime.data.labels import Coded
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.streamed import require_here, rows_of
from symgen.runtime.densities import are_moderate
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.estimates import checked_start, popped_start
from symgen.runtime.numerics.accuracy import accurate_rows, keeps_digits, spread_rows
from symgen.runtime.stored import StoredPartial
from symgen.runtime.uncertainty.intervals import Uncertainty


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ClassifierFit(ProportionsFit):
    """With `lengths=`, the rows of each sequence share one class, and results are by sequence."""

    loss: np.ndarray | None
    """The cost of each decision (column) for each true class (row). None is the 0-1 loss."""

    def predict(self, data: Any, /, *, lengths: Any = None, values: Any = None, **given: Any) -> np.ndarray:  # type: ignore[override]
        """The class with the least expected loss. A tie goes to the first."""
        if lengths is None:
            return super().predict(data, values=values, **given)
        return self.classes[self._least_risk(self.predict_proba(data, lengths=lengths, values=values, **given).T)]

    @np.errstate(all="ignore")
    def predict_proba(self, data: Any, /, *, lengths: Any = None, values: Any = None, **given: Any) -> np.ndarray:
        if lengths is None:
            return super().predict_proba(data, values=values, **given)
        sample = self.read(data, values, given)
        counts = read_lengths(lengths, sample.rows)
        starts = np.cumsum(counts) - counts
        rows = self.estimator.score_table(sample, self.params, relative=True)
        scores = np.add.reduceat(rows, starts, axis=1) + np.log(self.proportions)[:, None]
        try:
            normalise(scores, Block([starts], None, len(starts), 0, starts), "class")
        except RowError as error:
            raise RowError(error.row, f"a sequence starts, and {error.problem}") from None
        return scores.T

    @property
    def coef(self) -> np.ndarray:
        """Of the data's entries, a row for each class. With two classes, one row: for the log-odds of the second."""
        return self._linear()[0]

    @property
    def intercept(self) -> np.ndarray:
        return self._linear()[1]

    def bayes_error(self, *, seed: Any = 0, draws: int = 200_000, values: Any = None, **given: Any) -> BayesError:
        """The least expected loss, were the fitted densities true. With covariates, the mean over those passed."""
        return bayes_error_of(self, {**(values or {}), **given}, draws, np.random.default_rng(seed))

    def _decide(self, scores: np.ndarray, block: Block) -> np.ndarray:
        if self.loss is None:
            return super()._decide(scores, block)
        normalise(scores, block, "class")
        return self._least_risk(scores)

    def _least_risk(self, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(posterior.argmax(axis=0) if self.loss is None else (self.loss.T @ posterior).argmin(axis=0))

    @np.errstate(all="ignore")
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        kernels, separated = self._kernels, self._kernels.separated
        if kernels.kind != "linear" or separated is None or not separated.weights:
            raise AttributeError(
                f"This classifier has no coef or intercept: its boundary is {kernels.kind}, with no fixed weights."
            )
        constants, members = constants_for(kernels.kernels, self.known), kernels.members(self.params)
        each = [separated.weights(*member, *constants) for member in members]
        coef = np.array([np.concatenate([np.ravel(part) for part in own[1:]]) for own in each])
        intercept = np.array([own[0] for own in each]) + np.log(self.proportions)
        if len(coef) == 2:
            return np.where(coef[1:] == coef[:1], 0.0, coef[1:] - coef[:1]), intercept[1:] - intercept[:1]
        return coef, intercept


class Classifier(ClassEstimator):
    METHODS = ("fit", "with_params")

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        labels: Any,
        *,
        weights: Any = None,
        lengths: Any = None,
        classes: Any = None,
        proportions: Any = None,
        loss: Any = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> ClassifierFit:
        """Fit each class to its rows.

        Args:
            lengths: The number of rows in each sequence. Labels and weights are then by sequence.
            classes: The labels, in the order wanted. Without it, they are sorted, or in a Categorical's order.
            proportions: The classes' probabilities, as a list or by label. Without it, they are estimated.
            loss: The cost of each decision (column) for each true class (row).
            start: First values by name for a search, with the class first in those that are not shared.
        """
        start = popped_start(self.kernels.kernels, named)
        values, labels, counts = {**(values or {}), **named}, from_arrow(labels), None
        levels = levels_of(labels)
        if lengths is None:
            sample, constants = self._read(data, weights, categories, values)
            labels, weights = by_row(labels, "the labels", sample.index), sample.rows.weights
            labels = row_labels = label_column(labels, "the label")
        else:
            index = row_index(lengths, labels)
            labels = as_column(by_row(labels, "the labels", index), "the label", as_labels)
            weights = as_weights(by_row(weights, "the weights", index), len(labels))
            require_here(rows_of((labels,), weights), "With lengths=, each label and weight is spread over its rows")
            counts = read_lengths(lengths, self._read(data, None, categories, values)[0].rows)
            require(
                len(counts) == len(labels),
                f"There are {len(counts)} sequences and {len(labels)} labels. Give one label for each.",
            )
            row_labels, row_weights = np.repeat(labels, counts), None if weights is None else np.repeat(weights, counts)
            sample, constants = self._read(data, row_weights, categories, values)
        require(
            len(row_labels) == len(sample.rows),
            f"There are {len(sample.rows)} rows and {len(labels)} labels. Give one label for each row.",
        )
        classes = _classes(labels, weights, classes, levels)
        names = [f"class {label!r}" for label in classes.tolist()]
        solver = ClassSolver(self.kernels, sample, constants, self._checked_start(start, classes.tolist(), sample))
        with backend().in_charge(sample.rows.size):
            membership = Labelled(sample, Coded(row_labels, classes), names, partial(self.check, sample))
            found = solver.best(membership)
            log_likelihood = self._checked_log_likelihood(found, membership, sample)
        sizes = found.weights
        if counts is not None:
            sizes = np.array([np.sum((labels == label) * (1 if weights is None else weights)) for label in classes])
        priors = (
            sizes / sizes.sum()
            if proportions is None
            else read_probabilities(proportions, "proportions", classes.tolist())
        )
        estimated = found.params | ({"proportions": priors} if proportions is None else {})
        fit = Estimated(
            self, {**self.kernels.ordered(found.params), **estimated}, constants, sample.axes, found.weights.sum()
        )
        return replace(
            self._fit_of(found.params, sample, classes, priors, loss),
            log_likelihood=float(log_likelihood + sizes @ np.log(priors)),
            n=whole_if_it_is(fit.n),
            starts=found.starts,
            free_parameters=self.kernels.free_parameters(found.params, sample.constants)
            + (len(classes) - 1) * (proportions is None),
            uncertainty=self._uncertainty(fit, sizes, found.totals, sample.rows, Coded(row_labels, classes)),
        )

    def _checked_log_likelihood(self, found: Any, membership: Labelled, sample: Sample) -> float:
        """The solver's own, unless digits may have been lost at the estimates. That takes another pass."""
        family, members = self.kernels.kernels, self.kernels.members(found.params)
        known = sample.constants[: len(family.known)]
        if not family.cancels or self.kernels.are_moderate(found.params) and are_moderate(*known):
            return found.log_likelihood
        arguments, columns = [(*member, *sample.constants) for member in members], spread_rows(sample.rows, 256)
        is_large = any(np.maximum.reduce(abs(column), axis=None) > 1e6 for column in columns)
        if not is_large and all(keeps_digits(family.log_density, columns, own) for own in arguments):
            return found.log_likelihood

        def of_block(block: Block) -> float:
            parts = membership.split(block)[0]
            return sum(part.sum(accurate_rows(family.log_density, part.columns, arguments[k])) for k, part in parts)

        total = membership.source.reduce(of_block, np.add)
        return total if np.isfinite(total) else found.log_likelihood

    def _checked_start(self, start: Params, classes: Sequence[Any], sample: Sample) -> Params:
        kernels, count = self.kernels, len(classes)
        own = {
            name: labelled(value, name).aligned(name, [classes])
            for name, value in start.items()
            if name not in kernels.shared
        }
        for name, value in own.items():
            require(
                value.array.shape[:1] == (count,), f"In start, {name} needs a value for each of the {count} classes."
            )
        members = [
            checked_start(
                kernels.kernels, start | {p: v.part(k) for p, v in own.items()}, sample.constants, sample.axes
            )
            for k in range(count if start else 0)
        ]
        return {name: np.array([each[name] for each in members]) if name in own else members[0][name] for name in start}

    def _uncertainty(
        self, fit: Estimated, sizes: np.ndarray, totals: Sequence[Statistics], rows: Rows, codes: Coded
    ) -> Uncertainty:
        """From the classes' statistics, if they are the family's own and suffice."""
        family = self.kernels.family
        constants = constants_for(family.kernels, fit.values)
        suffice = (
            not family.kernels.intervals_need_rows
            and family.kernels.summaries(*constants).keys() <= totals[0].states.keys()
        )
        build = StoredPartial(labelled_likelihood, fit, sizes, [(total.n, total.states) for total in totals])
        return Uncertainty(build, None if suffice else rows_of((*rows.columns, codes), rows.weights))

    @np.errstate(all="ignore")
    def with_params(
        self,
        *,
        classes: Any = None,
        proportions: Any = None,
        loss: Any = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> ClassifierFit:
        """The MAP classifier at stated parameters, with no data. Without `proportions`, they are equal."""
        stated, constants, shown = self._split({**(values or {}), **named}, 2)
        classes = np.array(list(shown if classes is None else classes))
        require(len(classes) > 1, "A classifier needs two classes or more. Give the parameters of each.")
        params, sample = self._read_params(stated, classes.tolist(), constants, categories)
        return self._fit_of(
            params, sample, classes, read_probabilities(proportions, "proportions", classes.tolist()), loss
        )

    def _fit_of(
        self, params: Params, sample: Sample, classes: np.ndarray, priors: np.ndarray, loss: Any
    ) -> ClassifierFit:
        loss = None if loss is None else read_loss(loss, classes)
        return ClassifierFit.stated(self, params, sample, classes=classes, mixing={"proportions": priors}, loss=loss)


def read_loss(stated: Any, classes: np.ndarray) -> np.ndarray:
    loss = aligned(stated, "loss", [classes.tolist()] * 2).astype(float)
    require(
        loss.shape == (len(classes),) * 2 and np.isfinite(loss).all(),
        f"loss must be a finite {len(classes)} x {len(classes)} matrix: a row for each true class, a column for each "
        "decision.",
    )
    return loss


def _classes(
    labels: np.ndarray, weights: np.ndarray | None, stated: Any, levels: Sequence[Sequence[Any]]
) -> np.ndarray:
    """A level of a Categorical that no row has is no class, as nothing could be estimated for it."""
    seen = distinct_labels({"the label": labels}, weights)
    if stated is None and levels:
        stated = [level for level in levels[0] if level in seen.tolist()]
    classes = seen if stated is None else np.array(list(stated))
    if strangers := [label for label in seen.tolist() if label not in classes.tolist()]:
        row = first_row_with(strangers[0], labels, weights)
        raise RowError(
            row, f"the label is {strangers[0]!r}, which is not among the classes. Correct that row, or list the label."
        )
    if len(set(classes.tolist())) < len(classes):
        raise SymgenError(f"The classes {classes.tolist()} repeat a label. List each once.")
    require(
        len(classes) > 1,
        f"The labels show only one class, {classes.tolist()[0]!r}. A classifier needs rows of two or more.",
    )
    return classes
