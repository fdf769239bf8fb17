"""Estimators that know their own source."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from symgen.backends.local import LocalBackend
from symgen.backends.progress import step_counter
from symgen.codegen.bundle import run, standalone_source
from symgen.files import protect_imports, together
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.censored import CensoredEstimator
from symgen.runtime.classes.classifier import Classifier
from symgen.runtime.classes.hmm import HiddenMarkov
from symgen.runtime.classes.mixture import Mixture
from symgen.runtime.conditional.regressor import Regressor
from symgen.runtime.data.passes import install_backend
from symgen.runtime.energy.estimator import EnergyEstimator
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.joint.ascent import AscentEstimator
from symgen.runtime.joint.sampler import GibbsSampler
from symgen.runtime.moments import MomentEstimator
from symgen.runtime.networks.estimator import NetworkEstimator
from symgen.runtime.risk.estimator import RiskEstimator
from symgen.runtime.stored import stored
from symgen.runtime.uncertainty.divergence import DivergenceFunctions
from symgen.runtime.uncertainty.information import InformationEstimator

install_backend(LocalBackend())


@stored
class Exportable:
    """Goes before a runtime class that is built from the source's `derived_kernels()` and lists its `METHODS`."""

    kernels: Any
    density = ""
    """As the user wrote it, for an export's header."""
    plain_source: Callable[[], str] | None = None

    def __init__(self, source: str) -> None:
        self.runtime_class().__init__(self, run(source)["derived_kernels"]())
        self.source = source
        """The generated kernels."""

    def __reduce__(self) -> Any:
        return type(self), (self._whole_source(),)

    def _whole_source(self) -> str:
        return self.source

    def save(self, path: str | PathLike[str], plain: bool = False) -> Path:
        """Write a module with the same functions, which imports neither SymPy nor symgen.

        A `plain` one is short enough to review, and has only `fit`, `log_density` and `gradient`.
        """
        path, kind = Path(path), self.runtime_class()
        if path.suffix != ".py":
            raise SymgenError(f"An estimator is saved as a Python module, so {path} must end in .py.")
        if not plain:
            source = standalone_source(self._whole_source(), self.kernels, kind.__name__, kind.METHODS, self.density)
        elif self.plain_source:
            source = self.plain_source()
        else:
            raise SymgenError("A plain export is made from sg.mle(family).compile(). Derive that, or leave out plain.")
        with together() as contents:
            if path.exists():  # An earlier export may be replaced.
                protect_imports(but_defining="counted_rows" if plain else "derived_kernels")
            contents[path] = source.encode()
        return path

    @classmethod
    def runtime_class(cls) -> Any:
        return next(kind for kind in cls.__mro__ if kind.__module__.startswith("symgen.runtime"))


class CompiledEstimator(Exportable, Estimator):
    pass


class CompiledMoments(Exportable, MomentEstimator):
    pass


class CompiledCensored(Exportable, CensoredEstimator):
    """`completed` gives the source with the kernels for intervals too, which are derived when they are first needed."""

    def __init__(self, source: str, completed: Callable[[], str] | None = None) -> None:
        super().__init__(source)
        self._completed = completed

    def _whole_source(self) -> str:
        try:
            return self._completed() if self._completed else self.source
        except SymgenError:
            return self.source  # It still fits rows that are censored on the right.

    def _interval_kernels(self) -> Any:
        if not self._completed:
            return super()._interval_kernels()
        return run(self._completed())["derived_kernels"]().with_intervals()


class CompiledClassifier(Exportable, Classifier):
    pass


class CompiledMixture(Exportable, Mixture):
    _progress = staticmethod(step_counter)


class CompiledHiddenMarkov(Exportable, HiddenMarkov):
    _progress = staticmethod(step_counter)


class CompiledRegressor(Exportable, Regressor):
    pass


class CompiledDivergence(Exportable, DivergenceFunctions):
    pass


class CompiledInformation(Exportable, InformationEstimator):
    pass


class CompiledBayes(Exportable, BayesEstimator):
    pass


class CompiledAscent(Exportable, AscentEstimator):
    def _progress(self) -> Any:
        return step_counter() if self.kernels.kind == "em" else step_counter("Variational Bayes", "bound")


class CompiledEnergy(Exportable, EnergyEstimator):
    def _progress(self) -> Any:
        return step_counter("Stochastic ascent", "")


class CompiledRisk(Exportable, RiskEstimator):
    pass


class CompiledNetwork(Exportable, NetworkEstimator):
    def _progress(self) -> Any:
        return step_counter("Training", "objective")


class CompiledSampler(Exportable, GibbsSampler):
    def _progress(self) -> Any:
        return step_counter("Gibbs sampling", "")
