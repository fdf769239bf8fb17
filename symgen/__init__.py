"""From a SymPy density to its derivation sheet and a fast NumPy estimator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symgen.console import spell_out_what_stdout_lacks

if TYPE_CHECKING:
    from symgen import catalog as catalog
    from symgen.algebra.spaces import Binary as Binary
    from symgen.algebra.spaces import Categories as Categories
    from symgen.algebra.spaces import Circle as Circle
    from symgen.algebra.spaces import Counts as Counts
    from symgen.algebra.spaces import NonNegative as NonNegative
    from symgen.algebra.spaces import Positive as Positive
    from symgen.algebra.spaces import PositiveDefinite as PositiveDefinite
    from symgen.algebra.spaces import Real as Real
    from symgen.algebra.spaces import Simplex as Simplex
    from symgen.algebra.spaces import UnitInterval as UnitInterval
    from symgen.backends.settings import using as using
    from symgen.derive.adversarial import adversarial as adversarial
    from symgen.derive.classifier import classifier as classifier
    from symgen.derive.compare import compare as compare
    from symgen.derive.derivation import Derivation as Derivation
    from symgen.derive.em import em as em
    from symgen.derive.exponential_family import exponential_family as exponential_family
    from symgen.derive.fisher import fisher as fisher
    from symgen.derive.gibbs import gibbs as gibbs
    from symgen.derive.handwritten import handwritten as handwritten
    from symgen.derive.hmm import hmm as hmm
    from symgen.derive.kl import kl as kl
    from symgen.derive.likelihood_ratio import likelihood_ratio as likelihood_ratio
    from symgen.derive.minimise import minimise as minimise
    from symgen.derive.mixture import mixture as mixture
    from symgen.derive.mle import mle as mle
    from symgen.derive.moments import moments as moments
    from symgen.derive.posterior import posterior as posterior
    from symgen.derive.regressor import regressor as regressor
    from symgen.derive.summary import Summary as Summary
    from symgen.derive.variational import variational as variational
    from symgen.model.censoring import censored as censored
    from symgen.model.censoring import truncated as truncated
    from symgen.model.directed import Model as Model
    from symgen.model.draws import draw as draw
    from symgen.model.draws import pick as pick
    from symgen.model.draws import previous as previous
    from symgen.model.energy import Energy as Energy
    from symgen.model.family import Family as Family
    from symgen.model.independent import independent as independent
    from symgen.model.risk import Risk as Risk
    from symgen.runtime.errors import SymgenError as SymgenError
    from symgen.runtime.estimator import Estimator as Estimator
    from symgen.runtime.fit import Fit as Fit
    from symgen.storage import load as load
    from symgen.storage import restore as restore

# Names load on first use, so that the command line starts, and a pickled estimator opens, without SymPy.
_HOMES = {
    "algebra.spaces": "Real Positive NonNegative UnitInterval Circle Binary Counts Categories Simplex PositiveDefinite",
    "derive.derivation": "Derivation",
    "backends.settings": "using",
    "derive.adversarial": "adversarial",
    "derive.classifier": "classifier",
    "derive.compare": "compare",
    "derive.em": "em",
    "derive.gibbs": "gibbs",
    "derive.variational": "variational",
    "derive.fisher": "fisher",
    "derive.handwritten": "handwritten",
    "derive.hmm": "hmm",
    "derive.kl": "kl",
    "derive.minimise": "minimise",
    "derive.mixture": "mixture",
    "derive.mle": "mle",
    "derive.moments": "moments",
    "derive.likelihood_ratio": "likelihood_ratio",
    "derive.exponential_family": "exponential_family",
    "derive.posterior": "posterior",
    "derive.regressor": "regressor",
    "derive.summary": "Summary",
    "model.censoring": "censored truncated",
    "model.directed": "Model",
    "model.draws": "draw pick previous",
    "model.energy": "Energy",
    "model.family": "Family",
    "model.independent": "independent",
    "model.risk": "Risk",
    "runtime.errors": "SymgenError",
    "runtime.estimator": "Estimator",
    "runtime.fit": "Fit",
    "storage": "load restore",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = ["catalog", *(name for name in _MODULE_OF if name != "restore")]

spell_out_what_stdout_lacks()


def __getattr__(name: str) -> Any:
    if name == "catalog":
        return import_module("symgen.catalog")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'symgen' has no attribute {name!r}")
    return getattr(import_module(f"symgen.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
