"""From the MODEL argument to a derivation."""

import re
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import symgen
from symgen import catalog
from symgen.cli.constants import fixed_values
from symgen.cli.joint import remedies_as_flags
from symgen.cli.model_file import Declared, ModelFile, candidates, read_course
from symgen.cli.options import MODEL_VERBS, Request
from symgen.derive.derivation import Derivation
from symgen.model.directed import Model
from symgen.model.family import Family
from symgen.model.formula import Formula
from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import name_of

FILE_AND_NAME = re.compile(r"(?P<file>.+\.py)(:(?P<name>[^:/\\]*))?", re.IGNORECASE)


def load_derivation(request: Request, several_columns: Callable[[Family], bool] = lambda family: False) -> Any:
    """`several_columns` says whether the data call for independent copies of the family."""
    file, model = _load(request.model, wants_family=request != Request(request.model))
    if isinstance(model, Derivation) and request != Request(request.model):
        raise SymgenError(
            f"{request.model} is derived already, and options such as --what and --fix apply to a Family or a Model. "
            "Leave them out, or name one as file.py:name."
        )
    derivation = derived(model, request, several_columns)
    if file:
        derivation.options = file.options_of(derivation, alone=len(file.parts) == 1 and not request.what)
    return derivation


def load_family(argument: str) -> Family:
    if not isinstance(found := _load(argument, wants_family=True)[1], Family):
        raise SymgenError(f"{argument} is not a Family. Name one, as in file.py:name.")
    return found


def derived(model: Declared, request: Request, several_columns: Callable[[Family], bool] = lambda family: False) -> Any:
    if isinstance(model, Derivation):
        return model
    if isinstance(model, Model):
        with remedies_as_flags(model):
            return _derive_joint(model, request)
    if isinstance(model, Formula):
        with remedies_as_flags(model):
            return _derive_formula(model, request)
    assert isinstance(model, Family)
    return _derive(model, request, several_columns(model))


def _derive_joint(model: Model, request: Request) -> Any:
    name = request.what or ("variational" if request.together else "em" if model.params else "gibbs")
    if name not in MODEL_VERBS:
        raise SymgenError(
            f"--what {name} takes a Family, and this is a Model of several variables. "
            f"Choose {listed(MODEL_VERBS, 'or')}."
        )
    idle = [option for option, value in vars(request).items() if value and option not in ("model", "what", "together")]
    if idle:
        raise SymgenError(f"--{idle[0]} applies to a Family. Leave it out, and say this in the Model's declaration.")
    if request.together and name != "variational":
        raise SymgenError(f"--what {name} has no use for --together. Leave that out, or choose --what variational.")
    groups = [[part.strip() for part in text.split(",")] for text in request.together]
    return getattr(symgen, name)(model, **({"together": groups} if groups else {}))


def _derive_formula(model: Formula, request: Request) -> Any:
    name, kind = request.what or model.VERBS[0], type(model).__name__
    if name not in model.VERBS:
        raise SymgenError(f"--what {name} does not take an sg.{kind}. Choose {listed(model.VERBS, 'or')}.")
    verb = getattr(symgen, name)
    options = {key: value for key, value in vars(request).items() if value and key not in ("model", "what")}
    if idle := [f"--{key}" for key in options if key not in signature(verb).parameters]:
        raise SymgenError(f"--what {name} of an sg.{kind} has no use for {listed(idle)}. Leave that out.")
    if request.prior and request.prior != "conjugate":
        options["prior"] = _load(request.prior, wants_family=True)[1]
    return verb(model, **options)


def _load(argument: str, wants_family: bool) -> tuple[ModelFile | None, Declared]:
    if not (found := FILE_AND_NAME.fullmatch(argument)):
        return None, _from_catalogue(argument)
    path = Path(found["file"])
    file = ModelFile(path, read_course(path.parent))
    return file, _from_file(file, found["name"], wants_family)


def _derive(family: Family, request: Request, several_columns: bool) -> Any:
    name = request.what or ("likelihood_ratio" if request.null else "mle")
    is_censored = request.censored or getattr(family, "censoring", None)
    if (name in MODEL_VERBS and not (name == "em" and is_censored)) or request.together:
        raise SymgenError(
            f"{f'--what {name}' if name in MODEL_VERBS else '--together'} takes a Model of several variables, and "
            "this is a Family. Declare an sg.Model in a model file, or choose another --what, such as mixture."
        )
    verb = getattr(symgen, name)
    shared = tuple(part.strip() for text in request.shared for part in text.split(","))
    target = request.target[0] if len(request.target) == 1 else list(request.target)
    arguments: dict[str, Any] = {"method": request.method, "shared": shared, "prior": request.prior, "target": target}
    arguments |= {"significance": request.significance, "n": request.n, "estimator": request.estimator}
    arguments |= {role: _hypothesis(family, vars(request)[role]) for role in ("null", "alternative")}
    arguments = {option: value for option, value in arguments.items() if value}
    takes = signature(verb).parameters
    if idle := [f"--{option}" for option in arguments if option not in takes]:
        raise SymgenError(f"--what {name} has no use for {listed(idle)}. Leave that out, or choose another --what.")
    needed = {option for option, own in takes.items() if own.default is own.empty} - arguments.keys()
    if "target" in needed:
        choices = listed([*map(name_of, family.data)], "or") if len(family.data) > 1 else "and the name of a column"
        raise SymgenError(f"Say what to predict, with --target {choices}.")
    if "null" in needed:
        raise SymgenError(f"Say what to test, as in --null {name_of(next(iter(family.params), 'mu'))}=1.")
    if request.prior and request.prior not in ("conjugate", "jeffreys"):
        arguments["prior"] = _load(request.prior, wants_family=True)[1]
    # One number holds for every copy, and a list gives each copy its own.
    copied = request.independent or several_columns
    lists = {name: text for name, text in request.fix.items() if copied and "," in text}
    family = _fixed(family, {name: text for name, text in request.fix.items() if name not in lists})
    family = family.link(request.link) if request.link else family
    if request.truncated and not getattr(family, "truncation", None):
        family = symgen.truncated(family)
    if request.censored and not getattr(family, "censoring", None):
        family = symgen.censored(family, request.censored)
    return verb(_fixed(symgen.independent(family), lists) if copied else family, **arguments)


def _hypothesis(family: Family, texts: Mapping[str, str]) -> dict[str, Any]:
    """A list of numbers is read as for --fix. The verb reads a name or a formula."""
    return {**texts, **fixed_values(family, {name: text for name, text in texts.items() if "," in text})}


def _fixed(family: Family, texts: Mapping[str, str]) -> Family:
    return family.fix(fixed_values(family, texts)) if texts else family


def _from_catalogue(name: str) -> Family:
    if isinstance(family := getattr(catalog, re.sub(r"[- ]", "_", name.lower()), None), Family):
        return family
    raise SymgenError(
        f"The catalogue has no family {name!r}.{suggestion(name, catalog.families())} "
        "See 'symgen list', or give a model file that ends in .py."
    )


def _from_file(file: ModelFile, name: str | None, wants_family: bool) -> Declared:
    path, models = file.path, file.models
    if not models:
        raise SymgenError(
            f"{path} defines no Family or Derivation at its top level. "
            "Add one, as in model = sg.Family(...) or sg.Model(...)."
        )
    if name:
        if name not in models:
            raise SymgenError(f"{path} has no Family or Derivation {name!r}. It has {listed(list(models))}.")
        return models[name]
    names = candidates(models, wants_family)
    if len(names) > 1:
        raise SymgenError(f"{path} defines {listed(names)}. Choose one, as in {path}:{names[0]}.")
    return models[names[0]]
