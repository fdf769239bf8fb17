"""From the MODEL argument to a derivation."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import symgen
from symgen import catalog
from symgen.cli.constants import fixed_values
from symgen.cli.model_file import Model, ModelFile, candidates, read_course
from symgen.cli.options import VERBS
from symgen.cli.reporting import suggestion
from symgen.derive.derivation import Derivation
from symgen.model.family import Family
from symgen.runtime.errors import SymgenError, listed

FILE_AND_NAME = re.compile(r"(?P<file>.+\.py)(:(?P<name>[^:/\\]*))?", re.IGNORECASE)


def model_file(argument: str) -> Path | None:
    """None for a catalogue name."""
    found = FILE_AND_NAME.fullmatch(argument)
    return Path(found["file"]) if found else None


def load_derivation(argument: str, verb: str | None, method: str | None, fix: Mapping[str, str]) -> Any:
    wants_family = bool(verb or method or fix)
    found = FILE_AND_NAME.fullmatch(argument)
    file = ModelFile(Path(found["file"]), read_course(Path(found["file"]).parent)) if found else None
    model = _from_file(file, found["name"], wants_family) if found and file else _from_catalogue(argument)
    if isinstance(model, Derivation):
        if wants_family:
            raise SymgenError(
                f"{argument} is derived already, and --what, --method and --fix apply to a Family. "
                "Leave them out, or name a Family as file.py:name."
            )
        derivation = model
    else:
        family = model.fix(fixed_values(model, fix)) if fix else model
        derivation = getattr(symgen, verb or next(iter(VERBS)))(family, **({"method": method} if method else {}))
    if file:
        derivation.options = file.options_of(derivation, alone=not wants_family and len(file.parts) == 1)
    return derivation


def _from_catalogue(name: str) -> Family:
    families = catalog.families()
    if family := families.get(re.sub(r"[- ]", "_", name.lower())):
        return family
    raise SymgenError(
        f"The catalogue has no family {name!r}.{suggestion(name, families)} "
        "See 'symgen list', or give a model file that ends in .py."
    )


def _from_file(file: ModelFile, name: str | None, wants_family: bool) -> Model:
    path, models = file.path, file.models
    if not models:
        raise SymgenError(
            f"{path} defines no Family or Derivation at its top level. Add one, as in model = sg.Family(...)."
        )
    if name:
        if name not in models:
            raise SymgenError(f"{path} has no Family or Derivation {name!r}. It has {listed(list(models))}.")
        return models[name]
    names = candidates(models, wants_family)
    if len(names) > 1:
        raise SymgenError(f"{path} defines {listed(names)}. Choose one, as in {path}:{names[0]}.")
    return models[names[0]]
