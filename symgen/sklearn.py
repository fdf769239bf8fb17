"""Classifiers and mixtures of any family as scikit-learn estimators. It needs the extra `symgen[sklearn]`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

import symgen
from symgen.model.family import Family
from symgen.runtime.classes.classifier import read_loss
from symgen.runtime.classes.estimator import read_probabilities
from symgen.runtime.data.alignment import levels_of
from symgen.runtime.data.inputs import from_arrow, unmasked
from symgen.runtime.errors import SymgenError, listed, require

_MOST_REMEMBERED = 32
_compiled: dict[str, Any] = {}
"""A search clones its estimator for every fold, and should derive it only once."""


@lru_cache(_MOST_REMEMBERED)
def _for_columns(family: Family) -> tuple[Family, str]:
    """A family of one number stands for independent columns. The text tells it from any other family."""
    is_scalar = len(family.data) == 1 and not family.given and not family.shape_of(next(iter(family.data)))
    family = symgen.independent(family) if is_scalar and not family.constraints else family
    shapes = [family.shape_of(variable) for role in (family.data, family.params) for variable in role]
    return family, repr((family, family.constraints, family.values, family.name, family.normalised, shapes))


class _FamilyEstimator(BaseEstimator):
    family: Family | str
    shared: Any
    prior: Any
    values: Mapping[str, Any] | None
    categories: Any

    def _family(self) -> Family:
        family = getattr(symgen.catalog, self.family) if isinstance(self.family, str) else self.family
        if not isinstance(family, Family):
            raise SymgenError(f"family must be a Family or a catalogue name, not {type(family).__name__}.")
        return family

    def _estimator(self, verb: str) -> Any:
        family, key = _for_columns(self._family())
        key += repr((verb, self.shared, self.prior))
        if key not in _compiled:
            if len(_compiled) == _MOST_REMEMBERED:
                _compiled.clear()
            _compiled[key] = getattr(symgen, verb)(family, self.shared, self.prior).compile()
        return _compiled[key]

    def _rows(self, X: Any, **options: Any) -> Any:
        has_labels = any(
            space.categorical for role in ("data", "given") for space in getattr(self._family(), role).values()
        )
        options |= {"dtype": None} if has_labels else {"accept_sparse": "csr"}
        return validate_data(self, unmasked(from_arrow(X)), **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _columns(self, X: Any, estimator: Any) -> dict[str, np.ndarray]:
        """The observed variables and then the covariates, by name or in order. A vector takes the spare ones."""
        kernels = estimator.kernels.kernels
        vectors = [name for name in kernels.columns if kernels.layouts[name].lengths]
        spare = X.shape[1] - len(kernels.columns) + 1
        if len(vectors) > 1 or spare < 1 or (spare > 1 and not vectors):
            raise SymgenError(
                f"X has {X.shape[1]} columns, and the family takes {listed(kernels.columns)}. "
                "Give one column for each, with at most one vector among them."
            )
        if vectors == list(kernels.columns):
            return {vectors[0]: X}
        X, names = X.toarray() if sparse.issparse(X) else X, list(getattr(self, "feature_names_in_", ()))
        if not vectors and sorted(names) == sorted(kernels.columns):
            return {name: X[:, k] for k, name in enumerate(names)}
        parts = np.split(X, np.cumsum([spare if name in vectors else 1 for name in kernels.columns])[:-1], axis=1)
        return {
            name: part if name in vectors else part[:, 0] for name, part in zip(kernels.columns, parts, strict=True)
        }

    def _named_columns(self, X: np.ndarray, estimator: Any) -> dict[str, Any]:
        """With a vector's columns under their names, so that the labelled arrays in `values` are aligned to them."""
        columns = self._columns(X, estimator)
        if not hasattr(self, "feature_names_in_"):
            return columns
        names = self._columns(self.feature_names_in_[None], estimator)
        return {
            name: pd.DataFrame(part, columns=names[name][0], copy=False) if part.ndim == 2 else part
            for name, part in columns.items()
        }

    def _categories(self, X: Any, estimator: Any) -> Any:
        """Validation turns a Categorical into an array, which has no levels."""
        kinds = {layout.categories for layout in estimator.kernels.layouts.values()} - {None}
        levels = levels_of(from_arrow(X)) if self.categories is None and len(kinds) == 1 else []
        return levels[0] if levels and levels == levels[:1] * len(levels) else self.categories

    def _new_rows(self, X: Any) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        return self._columns(self._rows(X, reset=False), self.fit_.estimator)

    def _keep(self, fit: Any) -> Self:
        self.fit_, self.params_, self.proportions_ = fit, fit.params, fit.proportions
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return self.fit_.predict(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return self.fit_.predict_proba(rows)


class Classifier(ClassifierMixin, _FamilyEstimator):
    """The plug-in MAP classifier of a family. After `fit`, `fit_` is symgen's own Fit.

    Args:
        family: A Family, or a catalogue name. One of a single number is used for each column: naive Bayes.
        values: Known constants and the prior's hyperparameters, by name.
        categories: All the labels of a categorical family, so that a fold may lack some.
    """

    def __init__(
        self,
        family: Family | str = "normal",
        *,
        shared: Any = (),
        prior: Any = None,
        values: Mapping[str, Any] | None = None,
        proportions: Any = None,
        loss: Any = None,
        categories: Any = None,
    ) -> None:
        self.family, self.shared, self.prior, self.values = family, shared, prior, values
        self.proportions, self.loss, self.categories = proportions, loss, categories

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, y = self._rows(X, y=unmasked(y), ensure_min_samples=2)
        check_classification_targets(y)
        estimator, classes = self._estimator("classifier"), np.unique(y)
        weights = None if sample_weight is None else _check_sample_weight(unmasked(sample_weight), rows)
        # A class whose rows have no weight has no estimate. It keeps its column, with a probability of zero.
        weighted = np.full(len(classes), True) if weights is None else np.isin(classes, y[weights != 0])
        proportions, self._loss = self.proportions, self.loss
        if proportions is not None:
            proportions = read_probabilities(proportions, "proportions", classes.tolist())
            require(not proportions[~weighted].any(), "A class has no weight, and yet a proportion. Make that zero.")
        if self.loss is not None:
            self._loss = read_loss(self.loss, classes)
        fit = estimator.fit(
            self._named_columns(rows, estimator),
            y,
            weights=weights,
            proportions=None if proportions is None else proportions[weighted],
            loss=None if self.loss is None else self._loss[np.ix_(weighted, weighted)],
            categories=self._categories(X, estimator),
            values=self.values,
        )
        self._keep(fit).classes_ = classes
        self.proportions_ = self._for_all_classes(fit.proportions, 0.0)
        return self

    def _for_all_classes(self, values: np.ndarray, absent: float) -> np.ndarray:
        """Along the last axis."""
        if values.shape[-1] == len(self.classes_):
            return values
        whole = np.full((*values.shape[:-1], len(self.classes_)), absent)
        whole[..., np.isin(self.classes_, self.fit_.classes)] = values
        return whole

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self.loss is not None and len(self.fit_.classes) < len(self.classes_):
            return self.classes_[(self.predict_proba(X) @ self._loss).argmin(axis=1)]
        return super().predict(X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._for_all_classes(super().predict_proba(X), 0.0)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        joint = self.fit_.log_joint(rows)
        return self._for_all_classes(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True), -np.inf)

    @property
    def coef_(self) -> np.ndarray:
        return self._linear(self.fit_.coef.T, 0.0).T

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear(self.fit_.intercept, -np.inf)

    def _linear(self, values: np.ndarray, absent: float) -> np.ndarray:
        """Two classes have one column, for the second's log-odds."""
        if len(self.classes_) == 2:
            return values
        return self._for_all_classes(np.insert(values, 0, 0, axis=-1) if values.shape[-1] == 1 else values, absent)


class Mixture(DensityMixin, _FamilyEstimator):
    """A mixture of a family, fitted by EM. The arguments are as for `Classifier`, and `n_init` counts the starts."""

    def __init__(
        self,
        family: Family | str = "normal",
        n_components: int = 1,
        *,
        shared: Any = (),
        prior: Any = None,
        values: Mapping[str, Any] | None = None,
        n_init: int = 10,
        random_state: Any = 0,
        categories: Any = None,
    ) -> None:
        self.family, self.shared, self.prior, self.values = family, shared, prior, values
        self.n_components, self.n_init, self.random_state, self.categories = (
            n_components,
            n_init,
            random_state,
            categories,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        rows, estimator = self._rows(X, ensure_min_samples=2), self._estimator("mixture")
        fit = estimator.fit(
            self._named_columns(rows, estimator),
            self.n_components,
            weights=None if sample_weight is None else _check_sample_weight(unmasked(sample_weight), rows),
            seed=check_random_state(self.random_state).randint(2**31),
            starts=self.n_init,
            categories=self._categories(X, estimator),
            values=self.values,
        )
        return self._keep(fit)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X)
        return self.fit_.log_density(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())

    def aic(self, X: Any) -> float:
        return float(-2 * self.score_samples(X).sum() + 2 * self.fit_.free_parameters)

    def bic(self, X: Any) -> float:
        log_pdfs = self.score_samples(X)
        return float(-2 * log_pdfs.sum() + np.log(len(log_pdfs)) * self.fit_.free_parameters)
