"""Join generated kernels to the runtime: by importing it, or by writing in the parts that they use."""

import ast
import hashlib
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from itertools import groupby, zip_longest
from typing import Any

import jinja2

from symgen.files import TEMPLATES
from symgen.runtime.kernels import Kernels

_RUNTIME = "symgen.runtime"
_PRIVATE = re.compile(r"^(?:def |class )?(_\w+)", re.MULTILINE)
_DEFINED = re.compile(r"\n(?:(?:def|class) (\w+)|(\w+(?:, \w+)*)(?::[^=\n]+)? = )")
_FOREIGN_IMPORT = re.compile(r"\n((?:from|import) (?!symgen)[^\n(]*(?:\([^)]*\))?)")

_STATISTICS = ("derived_summaries", "derived_copy_summaries", "derived_widest_support", "derived_data_constraints")
_VARIABLES = ("data", "given", "params", "known", "sizes", "layouts")
_SAME_FUNCTIONS = {"row_sums": "np.sum", "expit": "special.expit", "logaddexp": "np.logaddexp"}
"""The runtime's quicker forms, which give the same statistics."""


@dataclass(frozen=True)
class Definition:
    """A top-level statement of the runtime."""

    module: str
    source: str
    defines: frozenset[str]
    about: str = ""
    """What its module is for."""
    is_import: bool = False

    @cached_property
    def uses(self) -> frozenset[str]:
        return names_used(ast.parse(self.source))


def _names_stored(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def names_used(tree: ast.AST) -> frozenset[str]:
    """Without the local variables of each function, which may share a name with something in the runtime."""
    if isinstance(tree, ast.Name):
        return frozenset([tree.id])
    used = frozenset().union(*map(names_used, ast.iter_child_nodes(tree)))
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        return used - _names_stored(tree) - {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
    return used


def _modules_of(package: str, folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    for file in folder.iterdir():
        if file.is_dir():
            yield from _modules_of(f"{package}.{file.name}", file)
        elif file.name.endswith(".py"):
            yield f"{package}.{file.name[:-3]}", file


def _imports_in(node: ast.Import | ast.ImportFrom, module: str) -> Iterator[Definition]:
    """One for each name."""
    for alias in node.names:
        single = ast.Import([alias]) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, [alias], 0)
        yield Definition(module, ast.unparse(single), frozenset([alias.asname or alias.name]), is_import=True)


def _definition(
    node: ast.stmt, following: ast.stmt | None, lines: Sequence[str], module: str, about: str
) -> Definition:
    """With its decorators, and the docstring that may follow a constant."""
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    last = (following if isinstance(following, ast.Expr) else node).end_lineno
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
    defines = {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else _names_stored(target)
    return Definition(module, "\n".join(lines[first - 1 : last]), frozenset(defines), about)


@cache
def runtime_definitions() -> tuple[Definition, ...]:
    """Every module's statements, each module after those that it imports."""
    files = dict(_modules_of(_RUNTIME, resources.files(_RUNTIME)))
    found: list[Definition] = []
    private: set[str] = set()

    def read(module: str) -> None:
        if module not in files:
            return
        text = files.pop(module).read_text(encoding="utf-8")
        for name in set(_PRIVATE.findall(text)):  # Modules may share a private name, and one file may not.
            if name in private:
                text = re.sub(rf"(?<![.\w]){name}\b", f"{name}_{module.rpartition('.')[2]}", text)
            private.add(name)
        lines, tree = text.splitlines(), ast.parse(text)
        about = (ast.get_docstring(tree) or "").partition("\n")[0]
        for node, following in zip_longest(tree.body, tree.body[1:]):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_RUNTIME):
                read(node.module or "")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                found.extend(_imports_in(node, module))
            elif not isinstance(node, ast.Expr):
                found.append(_definition(node, following, lines, module, about))

    for module in sorted(files):
        read(module)
    return tuple(found)


@cache
def runtime_imports() -> dict[str, str]:
    """For each name of the runtime, a statement that imports it. To parse the modules takes longer than to derive."""
    found, foreign = dict[str, str](), set[str]()
    for module, file in _modules_of(_RUNTIME, resources.files(_RUNTIME)):
        text = file.read_text(encoding="utf-8")
        names = (name for groups in _DEFINED.findall(text) for name in "".join(groups).split(", "))
        found |= {name: f"from {module} import {name}" for name in names}
        foreign.update(_FOREIGN_IMPORT.findall(text))
    nodes: Any = ast.parse("\n".join(sorted(foreign))).body
    return {name: own.source for node in nodes for own in _imports_in(node, "") for name in own.defines} | found


@cache
def runtime_names() -> frozenset[str]:
    """What generated code may refer to, and so must not hide. Plain words that it never uses stay free for users."""
    return frozenset(runtime_imports()) - {"number", "read", "merge"}


@cache
def template(name: str) -> jinja2.Template:
    text = (TEMPLATES / name).read_text(encoding="utf-8")
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["repr"] = repr
    return environment.from_string(text)


def kernel_source(module: object) -> str:
    """Function definitions only, so that they can stand above the runtime in an exported module."""
    return with_fingerprint(template("kernels.py.j2").render(module=module))


def with_fingerprint(source: str) -> str:
    """Stamped with a hash of its variables and statistics alone, so that stored statistics outlive other changes."""
    parts = [
        ast.unparse(node)
        for function in ast.parse(source).body
        for node in ast.walk(function)
        if (isinstance(node, ast.FunctionDef) and node is function and node.name in _STATISTICS)
        or (isinstance(node, ast.keyword) and node.arg in _VARIABLES)
    ]
    text = re.sub(r"(?<![.\w])\w+(?=\()", lambda name: _SAME_FUNCTIONS.get(name[0], name[0]), "\n".join(parts))
    stamp = hashlib.sha256(text.encode()).hexdigest()[:16]
    return re.sub(r"(?m)^( {8}fingerprint=)'\w*',$", rf"\1'{stamp}',", source)


def with_mixing(source: str, mixing: str) -> str:
    """With the function `derived_mixing` among the kernels."""
    opening = "def derived_kernels():\n    return ClassKernels(\n"
    return source.replace(f"\n{opening}", f"\n{mixing}\n\n\n{opening}        mixing=derived_mixing,\n")


def run(source: str) -> dict[str, Any]:
    """Execute generated source, with the runtime's names in scope."""
    imports = [runtime_imports()[name] for name in names_used(ast.parse(source)) & runtime_imports().keys()]
    scope: dict[str, Any] = {"__source__": source}  # Compiled back ends write their loops from it.
    scope["__name__"] = "<symgen>"  # Without one, pickling a function searches every module for it.
    for text in ("\n".join(sorted(imports)), source):  # Apart, so that a function knows its line in the source.
        exec(compile(text, "<symgen>", "exec"), scope)
    return scope


def definitions_for(wanted: Iterable[str], without: frozenset[str] = frozenset()) -> list[Definition]:
    """Every definition of the runtime that these names reach."""
    names = set(wanted)
    while (more := names.union(*(d.uses - without for d in runtime_definitions() if d.defines & names))) != names:
        names = more
    return [definition for definition in runtime_definitions() if definition.defines & names]


def header_of(kernels: Any, density: str, methods: Sequence[str]) -> str:
    """The opening of an export's docstring."""
    variables = ". ".join(f"{role}: {names}" for role, names in _variables_of(kernels).items() if names)
    facts = [density and f"Density: {_as_docstring(density)}", variables, f"Functions: {', '.join(methods)}"]
    lines = [f"{_as_docstring(kernels.title)}: an estimator derived by symgen. It needs only NumPy and SciPy.", ""]
    lines += [line for fact in facts for line in _wrapped(fact)]
    return "\n".join([*lines, f"Made by symgen {metadata.version('symgen')}. Licence: MIT, as symgen's own."])


def _wrapped(text: str) -> list[str]:
    """Only at spaces, so that no escape is split."""
    return textwrap.wrap(text, 110, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _working(kernels: Any, methods: Sequence[str]) -> list[str]:
    """Without those that a family's estimator would always refuse."""
    if not isinstance(kernels, Kernels):
        return list(methods)
    base = kernels.underlying() if kernels.observation and kernels.underlying else kernels
    is_ordered = base.observes_one_number and not base.layouts[base.data[0]].categories
    works = {"statistics": not kernels.needs_rows, "sample": base.normalised, "cdf": is_ordered, "quantile": is_ordered}
    works["predict"] = bool(base.given and (base.mean or base.observes_one_number))
    return [method for method in methods if works.get(method, True)]


def standalone_source(source: str, kernels: Any, kind: str, methods: Sequence[str], density: str = "") -> str:
    """The generated source, and every definition of the runtime that it or the class `kind` reaches."""
    kept = definitions_for(names_used(ast.parse(source)) | {kind})
    sections = groupby((d for d in kept if not d.is_import), lambda definition: definition.about)
    return template("estimator.py.j2").render(
        header=header_of(kernels, density, _working(kernels, methods)),
        imports=import_blocks({definition.source for definition in kept if definition.is_import}),
        kernels=source,
        runtime=[(about, [definition.source for definition in own]) for about, own in sections],
        kind=kind,
        methods=methods,
    )


def _as_docstring(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _variables_of(kernels: Any) -> dict[str, str]:
    """The names in each role that has any."""
    family = getattr(kernels, "kernels", kernels)
    roles = {"Data": "data", "Covariates": "given", "Known constants": "known", "Parameters": "params"}
    return {word: _as_docstring(", ".join(names)) for word, role in roles.items() if (names := getattr(family, role))}


def import_blocks(statements: set[str]) -> list[list[str]]:
    """The standard library's, then the others, with one line for each module."""
    merged: dict[str, list[str]] = {}
    for statement in sorted(statements, key=lambda statement: (statement.startswith("from"), statement)):
        opening, _, name = statement.partition(" import ")
        merged.setdefault(opening, []).append(name)
    lines = [f"{opening} import {', '.join(names)}" if any(names) else opening for opening, names in merged.items()]
    others = [line for line in lines if line.split()[1].startswith(("numpy", "scipy"))]
    return [[line for line in lines if line not in others], others]
