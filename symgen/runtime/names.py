"""Mappings keyed by variables."""

import keyword
import re
from collections.abc import Collection, Hashable, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from symgen.runtime.stored import stored

Value = TypeVar("Value")


def name_of(key: object) -> str:
    return key if type(key) is str else str(getattr(key, "name", key))


def declared_name(key: object, declared: Collection[Any]) -> str:
    """A Python keyword takes an underscore, so `lambda_` is `lambda`, unless a variable has that very name."""
    name = key if type(key) is str else name_of(key)
    is_escaped = name[-1:] == "_" and keyword.iskeyword(name[:-1])
    return name[:-1] if is_escaped and name not in map(name_of, declared) else name


def by_declared_name(declared: Collection[Any], *mappings: Mapping[Any, Value] | None) -> dict[str, Value]:
    """The mappings as one. A later one's value prevails."""
    return {declared_name(key, declared): value for own in mappings if own for key, value in own.items()}


def with_declared_names(text: str, declared: Collection[Any]) -> str:
    """A question such as "estimate:1/lambda_"."""
    return re.sub(r"\w+", lambda word: declared_name(word[0], declared), text)


@stored
class ByName(dict[Any, Value]):
    """A dictionary in which a variable's name and its symbol find the same entry."""

    def _own(self, key: Hashable) -> Hashable:
        name = declared_name(key, self)
        return next((own for own in self if name_of(own) == name), key)

    def __getitem__(self, key: Hashable) -> Value:
        return super().__getitem__(key if type(key) is str and super().__contains__(key) else self._own(key))

    def __deepcopy__(self, memo: Any) -> "ByName[Value]":
        return ByName({name: deepcopy(value, memo) for name, value in self.items()})

    def __contains__(self, key: object) -> bool:
        return declared_name(key, self) in map(name_of, self)

    def get(self, key: Hashable, default: Any = None) -> Any:
        return super().get(self._own(key), default)
