"""Join generated kernels to the runtime: by importing it, or by writing in the parts that they use."""

import ast
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

import jinja2

_RUNTIME = "symgen.runtime"


@dataclass(frozen=True)
class Definition:
    """A top-level statement of the runtime."""

    module: str
    source: str
    defines: frozenset[str]
    uses: frozenset[str]
    is_import: bool


def _names_used(tree: ast.AST) -> frozenset[str]:
    """Without the local variables of each function, which may share a name with something in the runtime."""
    if isinstance(tree, ast.Name):
        return frozenset([tree.id])
    used = frozenset().union(*map(_names_used, ast.iter_child_nodes(tree)))
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return used - stored - {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
    return used


def _modules_of(package: str, folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    for file in folder.iterdir():
        if file.is_dir():
            yield from _modules_of(f"{package}.{file.name}", file)
        elif file.name.endswith(".py"):
            yield f"{package}.{file.name[:-3]}", file


@cache
def runtime_definitions() -> tuple[Definition, ...]:
    """Every module's statements, each module after those that it imports."""
    files = dict(_modules_of(_RUNTIME, resources.files(_RUNTIME)))
    found: list[Definition] = []

    def read(module: str) -> None:
        if module not in files:
            return
        text = files.pop(module).read_text(encoding="utf-8")
        lines, statements = text.splitlines(), ast.parse(text).body[1:]
        for node, following in zip(statements, [*statements[1:], None], strict=False):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_RUNTIME):
                read(node.module or "")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    single = (
                        ast.Import([alias]) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, [alias], 0)
                    )
                    found.append(
                        Definition(
                            module,
                            ast.unparse(single),
                            frozenset([alias.asname or alias.name]),
                            frozenset(),
                            True,
                        )
                    )
            elif not isinstance(node, ast.Expr):
                first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", []))])
                last = (following if isinstance(following, ast.Expr) else node).end_lineno
                targets = [
                    target.id
                    for target in ast.walk(node)
                    if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
                ]
                defines = [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else targets
                found.append(
                    Definition(
                        module,
                        "\n".join(lines[first - 1 : last]),
                        frozenset(defines),
                        _names_used(node),
                        False,
                    )
                )

    for module in sorted(files):
        read(module)
    return tuple(found)


@cache
def runtime_names() -> frozenset[str]:
    """What generated code may refer to, and so must not hide. Plain words that it never uses stay free for users."""
    names = frozenset().union(*(definition.defines for definition in runtime_definitions()))
    return names - {"number", "read", "merge"}


@cache
def _template(name: str) -> jinja2.Template:
    text = resources.files("symgen").joinpath("templates", name).read_text(encoding="utf-8")
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["repr"] = repr
    return environment.from_string(text)


def kernel_source(module: object) -> str:
    """Function definitions only, so that they can stand above the runtime in an exported module."""
    return _template("kernels.py.j2").render(module=module)


def run(source: str) -> dict[str, Any]:
    """Execute generated source, with the runtime's names in scope."""
    used = _names_used(ast.parse(source))
    imports = [
        definition.source if definition.is_import else f"from {definition.module} import {name}"
        for definition in runtime_definitions()
        for name in definition.defines & used
    ]
    scope: dict[str, Any] = {"__source__": source}  # Compiled back ends write their loops from it.
    scope["__name__"] = "<symgen>"  # Without one, pickling a function searches every module for it.
    exec(compile("\n".join([*dict.fromkeys(imports), source]), "<symgen>", "exec"), scope)
    return scope


def standalone_source(kernels: str, title: str, kind: str, methods: Sequence[str]) -> str:
    wanted = _names_used(ast.parse(kernels)) | {kind}
    while (more := wanted.union(*(d.uses for d in runtime_definitions() if d.defines & wanted))) != wanted:
        wanted = more
    kept = [definition for definition in runtime_definitions() if definition.defines & wanted]
    return _template("estimator.py.j2").render(
        title=json.dumps(title, ensure_ascii=False)[1:-1],
        imports=sorted(
            {d.source for d in kept if d.is_import},
            key=lambda line: (line.split()[1] in ("numpy", "scipy"), line[0] == "f", line),
        ),
        kernels=kernels,
        runtime=[definition.source for definition in kept if not definition.is_import],
        kind=kind,
        methods=methods,
    )
