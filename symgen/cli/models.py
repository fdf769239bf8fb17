"""From the MODEL argument to a derivation."""

import re
import runpy
import sys
import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import symgen
from symgen import catalog
from symgen.cli.constants import fixed_values
from symgen.cli.options import VERBS
from symgen.cli.reporting import suggestion
from symgen.derive.derivation import Derivation
from symgen.model.family import Family
from symgen.runtime.errors import SymgenError, listed

Model = Family | Derivation
FILE_AND_NAME = re.compile(r"(?P<file>.+\.py)(:(?P<name>[^:/\\]*))?", re.IGNORECASE)


def model_file(argument: str) -> Path | None:
    """None for a catalogue name."""
    found = FILE_AND_NAME.fullmatch(argument)
    return Path(found["file"]) if found else None


def load_derivation(argument: str, verb: str | None, method: str | None, fix: Mapping[str, str]) -> Any:
    wants_family = bool(verb or method or fix)
    if found := FILE_AND_NAME.fullmatch(argument):
        model = _from_file(Path(found["file"]), found["name"], wants_family)
    else:
        model = _from_catalogue(argument)
    if isinstance(model, Derivation):
        if wants_family:
            raise SymgenError(
                f"{argument} is derived already, and --what, --method and --fix apply to a Family. "
                "Leave them out, or name a Family as file.py:name."
            )
        return model
    family = model.fix(fixed_values(model, fix)) if fix else model
    return getattr(symgen, verb or next(iter(VERBS)))(family, **({"method": method} if method else {}))


def _from_catalogue(name: str) -> Family:
    families = catalog.families()
    if family := families.get(re.sub(r"[- ]", "_", name.lower())):
        return family
    raise SymgenError(
        f"The catalogue has no family {name!r}.{suggestion(name, families)} "
        "See 'symgen list', or give a model file that ends in .py."
    )


def _from_file(path: Path, name: str | None, wants_family: bool) -> Model:
    models = {key: value for key, value in _run(path).items() if isinstance(value, Model)}
    if not models:
        raise SymgenError(
            f"{path} defines no Family or Derivation at its top level. Add one, as in model = sg.Family(...)."
        )
    if name:
        if name not in models:
            raise SymgenError(f"{path} has no Family or Derivation {name!r}. It has {listed(list(models))}.")
        return models[name]
    names = _candidates(models, wants_family)
    if len(names) > 1:
        raise SymgenError(f"{path} defines {listed(names)}. Choose one, as in {path}:{names[0]}.")
    return models[names[0]]


def _candidates(models: Mapping[str, Model], wants_family: bool) -> list[str]:
    """The names of the models, less those that the file only uses on the way to another."""
    derivations = [model for model in models.values() if isinstance(model, Derivation)]
    passed_over = derivations if wants_family else [derivation.family for derivation in derivations]
    names = list({id(model): name for name, model in models.items()}.values())
    names = [name for name in names if not name.startswith("_")] or names
    for others in (passed_over, catalog.families().values()):
        identities = set(map(id, others))
        names = [name for name in names if id(models[name]) not in identities] or names
    return names


def _run(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SymgenError(f"There is no model file {path}. Check the name and the folder.")
    # Last on the path: the file finds its neighbours, and one called statistics.py hides no library.
    sys.path.append(folder := str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise SymgenError(_located(error, path)) from error
    finally:
        sys.path.remove(folder)


def _located(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
    kind = "" if isinstance(error, SymgenError) else f"{type(error).__name__}: "
    return f"{path}{''.join(lines[-1:])}: {kind}{error}"
