"""Where the work of a pass over the data is done. An exported module does it all here, in plain NumPy."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from symgen.runtime.errors import SymgenError


class Backend:
    """symgen installs its own, with threads and compiled loops."""

    def mapped(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterable[Any]:
        """The results in the order of the tasks, however they are shared out."""
        return map(work, tasks)

    def in_charge(self, size: float) -> AbstractContextManager[None]:
        """Around a whole fit of `size` numbers, for what must hold between its passes too."""
        return nullcontext()

    def distant(self, values: Any) -> Any:
        """A Dask collection, as a column that stays on the workers."""
        raise SymgenError("An exported module does not read Dask data. Use symgen's own estimator, or .compute().")

    def precise_rows(self, function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """A generated function's value for each row, worked out in as many digits as that takes. NaN if it cannot."""
        return math.nan

    def precise_results(self, function: Callable[..., Any], rows: Any, arguments: Any, like: Sequence[Any]) -> Any:
        """The same for a function of all the rows and `arguments` by place and name, in the shapes of `like`."""
        return [math.nan] * len(like)

    def fused_summaries(self, kernels: Any, constants: Sequence[Any], size: int) -> Callable[..., Any] | None:
        """A quicker way to summarise `size` numbers: from a block, its classes and their number, to each one's total
        weight and states. It returns None for a block that it cannot do accurately."""
        return None

    def fused_scores(self, size: int) -> Callable[..., Any] | None:
        """For `size` numbers, a loop that scores rows by a polynomial, and counts the entries outside a range."""
        return None

    def fused_smoothing(self, states: int, steps: int) -> Callable[..., Any] | None:
        """A quicker forward-backward pass in plain arithmetic."""
        return None

    def fused_best_path(self, states: int, steps: int) -> Callable[..., Any] | None:
        """A quicker Viterbi pass."""
        return None

    def fused_row_steps(self, loop: Callable[..., Any], rows: int) -> Callable[..., Any] | None:
        """A generated loop of online steps, compiled."""
        return None


_installed = [Backend()]


def backend() -> Backend:
    return _installed[0]


def install_backend(chosen: Backend) -> None:
    _installed[0] = chosen
