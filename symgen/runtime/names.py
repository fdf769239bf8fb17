"""Mappings keyed by variables."""

from collections.abc import Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


def name_of(key: object) -> str:
    return str(getattr(key, "name", key))


class ByName(dict[Any, Value]):
    """A dictionary in which a variable's name and its symbol find the same entry."""

    def _own(self, key: Hashable) -> Hashable:
        return next((own for own in self if name_of(own) == name_of(key)), key)

    def __getitem__(self, key: Hashable) -> Value:
        return super().__getitem__(self._own(key))

    def __contains__(self, key: object) -> bool:
        return any(name_of(own) == name_of(key) for own in self)

    def get(self, key: Hashable, default: Any = None) -> Any:
        return super().get(self._own(key), default)
