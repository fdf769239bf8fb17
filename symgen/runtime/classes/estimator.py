"""What the estimators of classifiers, mixtures and hidden Markov models have in common: reading their arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase
from symgen.runtime.classes.kernels import ClassKernels, Params, constants_by_name, some_value
from symgen.runtime.classes.responsibilities import places_of
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.alignment import aligned, is_named, labelled
from symgen.runtime.data.checks import check_block, check_constraints
from symgen.runtime.data.inputs import as_numbers
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import first_of, require_here
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import by_declared_name
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.ranges import CONSTRAINT_SLACK


class ClassEstimator(EstimatorBase[ClassKernels]):
    """Covariates, known constants and hyperparameters go by keyword, or in the one mapping `values`."""

    NOUN = "class"
    MIXING: Mapping[str, int] = {}
    """Where the classes are hidden: the names of their probabilities, with the number of axes of each."""
    _kept: tuple[Any, Scorer] | None = None

    def check(self, sample: Sample, block: Block, finite: Sequence[str] = ()) -> None:
        """Refuse a row that no member of the family allows. Columns named in `finite` are known to be so."""
        kernels = self.kernels.kernels
        check_block(
            kernels, sample, block, kernels.widest_support(*block.columns, *sample.constants), kernels.columns, finite
        )
        check_constraints(kernels, sample, block)

    def score_blocks(
        self, sample: Sample, params: Params, use: Callable[[Block, np.ndarray], None], relative: bool = False
    ) -> None:
        """Check each block, and pass it on with a row of log-densities for each class. `relative` is a Scorer's."""
        if not len(sample.rows):
            return
        if not (scorer := self._kept_scorer(sample, params, relative)).is_linear:
            self.check(sample, first := next(replace(sample.rows, block_rows=16).blocks()))
            scorer = Scorer(self.kernels, params, sample.constants, first, relative)
        separated = self.kernels.separated
        fused = scorer.fused(sample.rows) if relative else None

        def of_block(block: Block) -> None:
            if fused and (scores := fused(block)) is not None:
                use(block, scores)
                return
            self.check(sample, block, separated.plain if scorer.shows_bad_values and separated else ())
            scores = scorer.scores(block)
            if scorer.shows_bad_values and not np.isfinite(scores[0].sum()):
                self.check(sample, block)
                scores = scorer.log_densities(block)
            elif not relative:
                base = scorer.base(block)  # Where it is large, as for a count of billions, it cancels the scores.
                is_large = max(map(abs, extremes(np.asarray(base)))) > 1e6
                scores = scorer.log_densities(block) if is_large else np.add(scores, base, out=scores)
            use(block, scores)

        rows = scorer.in_cache(sample.rows)
        (replace(rows, block_rows=max(rows.block_length, 2**13)) if fused else rows).reduce(of_block, np.add)

    def _kept_scorer(self, sample: Sample, params: Params, relative: bool) -> Scorer:
        """Centred on a row that no data decide, so that it serves the next call too."""
        key = relative, [(np.shape(own), np.asarray(own).tobytes()) for own in (*params.values(), *sample.constants)]
        if (kept := self._kept) is None or kept[0] != key:
            kernels, first = self.kernels.kernels, next(replace(sample.rows, block_rows=1).blocks()).columns
            blanks = [np.zeros(column.shape, column.dtype) for column in first]
            ranges = zip(blanks, kernels.widest_support(*blanks, *sample.constants), strict=True)
            row = [own + some_value(r, own.shape[1:]) if own.dtype == float else own for own, r in ranges]
            copies = {name: np.array(value)[()] for name, value in params.items()}
            scorer = Scorer(self.kernels, copies, sample.constants, Block(row, None, 1, 0, None), relative)
            self._kept = kept = key, scorer
        return kept[1]

    def score_table(self, sample: Sample, params: Params, relative: bool = False) -> np.ndarray:
        table = np.empty((self.kernels.count(params), len(sample.rows)))
        self.score_blocks(
            sample, params, lambda block, scores: table.__setitem__((..., places_of(block)), scores), relative
        )
        return table

    def _by_name(self, *mappings: Mapping[Any, Any] | None) -> dict[str, Any]:
        return by_declared_name([name for stage in self.kernels.stages for name in stage.kernels.layouts], *mappings)

    def _read(
        self, data: Any, weights: Any, categories: Any, values: Mapping[Any, Any]
    ) -> tuple[Sample, dict[str, Any]]:
        """The sample, and by name the known constants, the hyperparameters and the sizes."""
        kernels, values = self.kernels, self._by_name(values)
        if data is None:
            raise SymgenError("The data is None. Pass a list or an array of observations.")
        if missing := [name for name in kernels.hyperparameters if name not in values]:
            raise SymgenError(
                f"The prior needs a value for {listed(missing)}. Pass each by name, as in {missing[0]}=1."
            )
        hyperparameters = {name: values.pop(name) for name in kernels.hyperparameters}
        sample = read(kernels.kernels, data, weights, values, (), categories)
        if not (len(sample.rows) and (sample.rows.weights is None or first_of(sample.rows, len))):
            raise SymgenError("There is nothing to fit: the data has no rows, or none with any weight. Add data.")
        constants = constants_by_name(kernels.kernels, sample)
        for stage in (stage.kernels for stage in kernels.stages if stage.has_prior):
            stated = constants | kernels.neutral(constants) | hyperparameters
            own = {name: stated[name] for name in stage.known + stage.sizes}
            found = constants_by_name(stage, read(replace(stage, given=()), None, None, own, (), sample.axes))
            constants |= {name: found[name] for name in hyperparameters if name in found}
        return sample, constants

    def _read_params(
        self, stated: Mapping[str, Any], classes: Sequence[Any], constants: Mapping[str, Any], categories: Any
    ) -> tuple[Params, Sample]:
        """Every parameter of these classes, checked, and a sample without rows that has their sizes."""
        kernels, bare = self.kernels, replace(self.kernels.kernels, given=())
        values = [own | dict(constants) for own in self._members(stated, classes)]
        first = read(bare, None, None, values[0], bare.params, categories)
        members = [first, *(read(bare, None, None, own, bare.params, first.axes) for own in values[1:])]
        columns = zip(bare.params, zip(*(member.params for member in members), strict=True), strict=True)
        return {name: each[0] if name in kernels.shared else np.array(each) for name, each in columns}, first

    def _members(self, stated: Mapping[str, Any], classes: Sequence[Any]) -> list[dict[str, Any]]:
        """Each class's parameters, with the labels of their own axes."""
        kernels, own = self.kernels, {}
        if missing := [name for name in kernels.kernels.params if name not in stated]:
            raise SymgenError(f"No value was given for {listed(missing)}. Pass each by name.")
        for name in kernels.own.kernels.params:
            own[name] = labelled(stated[name], name).aligned(name, [classes])
            if own[name].array.shape[:1] != (len(classes),):
                raise SymgenError(
                    f"{name} needs a value for each {self.NOUN}, of which there are {len(classes)}, along its first "
                    f"axis. It has shape {own[name].array.shape}."
                )
        shared = {name: stated[name] for name in kernels.shared}
        return [shared | {name: value.part(k) for name, value in own.items()} for k in range(len(classes))]

    def _split(self, values: Mapping[Any, Any], least: int = 1) -> tuple[dict[str, Any], dict[str, Any], Sequence[Any]]:
        """The family's parameters, the other values, and the classes that those show: by label, or else a range."""
        others = self._by_name(values)
        stated = {name: others.pop(name) for name in self.kernels.kernels.params if name in others}
        own = [labelled(stated[name], name) for name in self.kernels.own.kernels.params if name in stated]
        count = max([least, *(len(value.array) for value in own if value.labels)])
        mixing = [labelled(others[name], name) for name in self.MIXING if others.get(name) is not None]
        named = next((value.labels[0] for value in own + mixing if value.labels and is_named(value.labels[0])), None)
        return stated, others, named if named and set(named) != set(range(len(named))) else range(count)


def read_probabilities(stated: Any, name: str, classes: Sequence[Any], rank: int = 1) -> np.ndarray:
    """Along the last axis. Equal ones, where none are stated."""
    shape = (len(classes),) * rank
    if stated is None:
        return np.full(shape, 1 / shape[-1])
    probabilities = aligned(stated, name, [classes] * rank).astype(float)
    if (
        probabilities.shape != shape
        or not (probabilities >= 0).all()
        or (abs(probabilities.sum(axis=-1) - 1) > 10 * CONSTRAINT_SLACK).any()
    ):
        raise SymgenError(
            f"{name} must have shape {shape}, with no negative entry, and "
            f"{'each row must ' if len(shape) > 1 else ''}sum to "
            f"one. It is {probabilities.tolist()}."
        )
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def read_lengths(lengths: Any, rows: Rows) -> np.ndarray:
    """Of the sequences that the rows fall into. Without any, they are one sequence."""
    require_here(rows, "The rows of a sequence depend on each other, so partitions cannot be taken apart and merged")
    counts = np.array([len(rows)]) if lengths is None else np.ravel(as_numbers(lengths, "lengths"))
    if lengths is not None and not ((counts >= 1) & (counts % 1 == 0)).all():
        raise SymgenError("lengths gives the number of rows in each sequence. Pass whole numbers from 1 up.")
    if counts.sum() != len(rows):
        raise SymgenError(f"The lengths add up to {counts.sum():.0f}, and there are {len(rows)} rows. Make them agree.")
    return counts.astype(np.intp)
