"""A model file, run: its models, and what it and its course say about their sheets."""

import ast
import runpy
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from symgen import catalog
from symgen.cli.slips import explained
from symgen.derive.derivation import Derivation
from symgen.files import decoded, protect
from symgen.model.family import Family
from symgen.model.graph import Graph
from symgen.runtime.errors import SymgenError

Declared = Family | Graph | Derivation
SETTINGS = "course.toml"
OPENING = ("title", "remarks")
"""The options that belong to one document, and are not handed down to its parts."""


def read_course(folder: Path) -> dict[str, Any]:
    """The sheet options in a folder's settings file."""
    from symgen.sheets.options import read_options

    path = folder / SETTINGS
    if not path.is_file():
        return {}
    try:
        course = tomllib.loads(decoded(path.read_bytes()))
        if "date" in course:
            course["date"] = str(course["date"])  # TOML reads 2025 as a number, and 2025-10-01 as a date.
        read_options(course)
    except SymgenError as error:
        raise SymgenError(f"{path}: {error}") from error
    except ValueError as error:
        raise SymgenError(f'{path}: {error}. Write UTF-8 lines such as title = "Inference".') from error
    return _with_template_in(folder, course)


class ModelFile:
    def __init__(self, path: Path, course: Mapping[str, Any]) -> None:
        from symgen.sheets.options import merged

        self.path = path
        protect(path)
        defined = _run(path)
        self.models = dict(_models_in(defined))
        derivations = {name: model for name, model in self.models.items() if isinstance(model, Derivation)}
        self.parts = candidates(derivations or self.models, wants_family=False)
        """The names of the models that make its sheet."""
        handed_down = {name: value for name, value in course.items() if name not in OPENING}
        subtitle = {"subtitle": course["title"]} if "title" in course else {}
        self.options = merged(handed_down, subtitle, _own_options(path, defined) if self.models else {})

    def place_of(self, name: str) -> str:
        """The file, with the last line that assigns to the name."""
        nodes = ast.walk(ast.parse(self.path.read_bytes()))
        assigned = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        lines = [node.lineno for node in assigned if node.id == name.partition("[")[0]]
        return f"{self.path}, line {max(lines)}" if lines else str(self.path)

    def options_of(self, derivation: Derivation, alone: bool) -> dict[str, Any]:
        """A derivation that is `alone` on the sheet takes the file's title and remarks."""
        from symgen.sheets.options import merged

        inherited = {name: value for name, value in self.options.items() if alone or name not in OPENING}
        options = merged(inherited, derivation.options)
        remarks = [layer["remarks"] for layer in (inherited, derivation.options) if layer.get("remarks")]
        if len(remarks) == 2:
            first, second = ([text] if isinstance(text, str) else text for text in remarks)
            options["remarks"] = [*first, "\n\n", *second]
        return options


def candidates(models: Mapping[str, Declared], wants_family: bool) -> list[str]:
    """The names of the models, less those that the file only uses on the way to another."""
    derivations = [model for model in models.values() if isinstance(model, Derivation)]
    passed_over = derivations if wants_family else [derivation.family for derivation in derivations]
    if any(isinstance(model, Graph) for model in models.values()):  # Its draws may use the file's own families.
        drawn_from = {id(own.family) for model in models.values() if isinstance(model, Graph) for own in model.draws}
        models = {name: model for name, model in models.items() if id(model) not in drawn_from}
    public = {name: model for name, model in models.items() if not name.startswith("_")} or models
    first_names: dict[int, str] = {}
    for name, model in public.items():
        first_names.setdefault(id(model), name)
    names = list(first_names.values())
    for others in (passed_over, catalog.families().values()):
        identities = set(map(id, others))
        names = [name for name in names if id(models[name]) not in identities] or names
    return names


def _models_in(defined: Mapping[str, Any]) -> Iterator[tuple[str, Declared]]:
    """Those in a list or a dictionary count too, as `name[0]`."""
    for name, value in defined.items():
        if isinstance(value, Declared):
            yield name, value
        elif isinstance(value, list | tuple | dict) and not name.startswith("__"):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f"{name}[{key}]", member) for key, member in members if isinstance(member, Declared))


def _own_options(path: Path, defined: Mapping[str, Any]) -> dict[str, Any]:
    from symgen.sheets.options import read_options

    notation = defined.get("notation", {})
    if not isinstance(notation, Mapping):
        raise SymgenError(f"{path}: notation must map sheet options to values, as in notation = {{'log': 'ln'}}.")
    options = {**notation, **{name: defined[name] for name in OPENING if name in defined}}
    try:
        read_options(options)
    except SymgenError as error:
        raise SymgenError(f"{path}: {error}") from error
    return _with_template_in(path.parent, options)


def _with_template_in(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    if not options.get("template"):
        return options
    protect(template := folder / Path(options["template"]).expanduser())
    return options | {"template": template}


def _run(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SymgenError(f"There is no model file {path}. Check the name and the folder.")
    try:
        with _importing_from(path.resolve().parent), redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise SymgenError(explained(error, path)) from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    # Last on the path: the file finds its neighbours, and one called statistics.py hides no library.
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
