"""A progress bar for long fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def step_counter() -> Iterator[Callable[[float], None]]:
    """It shows only in a terminal, and only once a fit has taken a while."""
    from tqdm import tqdm

    with tqdm(desc="EM", unit=" steps", delay=2, disable=None, leave=False) as bar:

        def report(loglik: float) -> None:
            bar.set_postfix_str(f"log-likelihood {loglik:.6f}", refresh=False)
            bar.update()

        yield report
