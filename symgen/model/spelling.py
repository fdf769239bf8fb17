"""Help with a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a space before it, or nothing."""
    spelt = {choice.lower(): choice for choice in choices}
    return "".join(f" Did you mean {spelt[close]}?" for close in get_close_matches(name.lower(), spelt, 1, likeness))
