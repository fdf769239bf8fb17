"""What a user may set about a sheet."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import sympy as sp

from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError, listed

CHOICES = {
    "paper": ("a4", "letter"),
    "detail": ("brief", "normal", "full"),
    "log": ("log", "ln"),
    "estimate": ("hat", "mle"),
    "engine": ("typst", "latex"),
}


@dataclass(frozen=True)
class Options:
    title: str | None = None
    subtitle: str | None = None
    author: str | None = None
    date: str | None = None
    remarks: str | Sequence[str | sp.Basic] = ""
    paper: str = "a4"
    detail: str = "normal"
    sample_size: str | None = None
    log: str = "log"
    estimate: str = "hat"
    names: Mapping[Any, Any] = field(default_factory=dict)
    template: str | os.PathLike[str] | None = None
    numbered: bool = False
    fragment: bool = False
    slides: bool = False
    engine: str = "typst"

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            self._require(option, getattr(self, option) in choices, listed([*map(repr, choices)], "or"))
        for option in ("title", "subtitle", "author", "date"):
            self._require(option, isinstance(getattr(self, option), str | None), "a string")
        for option in ("numbered", "fragment", "slides"):
            self._require(option, isinstance(getattr(self, option), bool), "True or False")
        self._require(
            "remarks",
            isinstance(self.remarks, Sequence) and all(isinstance(part, str | sp.Basic) for part in self.remarks),
            "text, or a list of texts and SymPy expressions",
        )
        self._require("template", isinstance(self.template, str | os.PathLike | None), "the path of a file")
        self._require("sample_size", self.sample_size is None or _name(self.sample_size), "a name such as 'N'")
        self._require(
            "names",
            isinstance(self.names, Mapping) and all(map(_name, [*self.names, *self.names.values()])),
            "a mapping from symbols or their names to display names, such as {'rate': 'lambda'}",
        )

    def _require(self, option: str, holds: object, expected: str) -> None:
        if not holds:
            raise SymgenError(f"The option {option} cannot be {getattr(self, option)!r}. Give {expected}.")

    def display_names(self, size: str) -> dict[str, str]:
        names = {_name(symbol): _name(shown) for symbol, shown in self.names.items()}
        return names | ({size: _name(self.sample_size)} if self.sample_size else {})


def read_options(given: Mapping[str, Any]) -> Options:
    known = [option.name for option in fields(Options)]
    for name in given:
        if name not in known:
            hint = suggestion(name, known)
            raise SymgenError(f"A sheet has no option {name!r}.{hint} The options are {listed(known)}.")
    return Options(**given)


def suited(options: Options, suffix: str) -> Options:
    """One set of options serves every format, so each leaves out the template that is in another's markup."""
    markup = suffix if suffix != ".pdf" else ".tex" if options.engine == "latex" else ".typ"
    others = {".tex", ".typ", ".md", ".html"} - {markup}
    template = options.template if others.isdisjoint(Path(options.template or "").suffixes) else None
    slides = options.slides and suffix in (".pdf", ".tex")
    return replace(options, template=template, fragment=options.fragment and suffix in (".tex", ".md"), slides=slides)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Options from several places. A later one wins, and display names are merged one by one."""
    options = {name: value for layer in layers for name, value in layer.items()}
    names = [layer["names"] for layer in layers if layer.get("names")]
    if names and all(isinstance(mapping, Mapping) for mapping in names):
        options["names"] = {_name(key) or key: shown for mapping in names for key, shown in mapping.items()}
    return options


def _name(symbol: object) -> str:
    """The name of a symbol, or a string itself; empty for anything else."""
    name = getattr(symbol, "name", symbol)
    return name if isinstance(name, str) and name.strip() else ""
