"""An estimator that knows its own source."""

from os import PathLike
from pathlib import Path
from typing import Any

from symgen.codegen.bundle import run, standalone_source
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator

_METHODS = ["fit", "statistics", "log_density", "log_likelihood", "gradient", "predict"]


class CompiledEstimator(Estimator):
    def __init__(self, source: str) -> None:
        super().__init__(run(source)["derived_kernels"]())
        self.source = source
        """The generated kernels."""

    def __reduce__(self) -> Any:
        return CompiledEstimator, (self.source,)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write a module with the same functions, which imports neither SymPy nor symgen."""
        path = Path(path)
        if path.suffix != ".py":
            raise SymgenError(f"An estimator is saved as a Python module, so {path} must end in .py.")
        try:
            path.write_text(standalone_source(self.source, self.kernels.title, _METHODS), encoding="utf-8")
        except OSError as error:
            raise SymgenError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
        return path
