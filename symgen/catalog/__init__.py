"""Ready families: densities and spaces, and nothing else."""

from symgen.catalog.arrays import *  # noqa: F403
from symgen.catalog.continuous import *  # noqa: F403
from symgen.catalog.discrete import *  # noqa: F403
from symgen.model.family import Family


def families() -> dict[str, Family]:
    """Every family in the catalogue, by name."""
    return {name: value for name, value in sorted(globals().items()) if isinstance(value, Family)}
