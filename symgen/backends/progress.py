"""A progress bar for long fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def step_counter(method: str = "EM", objective: str = "log-likelihood") -> Iterator[Callable[[float], None]]:
    """It shows only in a terminal, and only once a fit has taken a while."""
    from tqdm import tqdm

    with tqdm(desc=method, unit=" steps", delay=2, disable=None, leave=False) as bar:

        def report(value: float) -> None:
            bar.set_postfix_str(objective and f"{objective} {value:.6f}", refresh=False)
            bar.update()

        yield report
