"""What a pickle holds: a format version and bare names, so that it outlives the layout of symgen's modules."""

import copyreg
import sys
from functools import partial
from typing import Any, TypeVar

STORED_FORMAT = 2

Kind = TypeVar("Kind", bound=type)


def stored(kind: Kind) -> Kind:
    """For each class that a pickle may hold. `load` must still open it after any change to its fields."""
    kind.__reduce_ex__ = _stored_form  # type: ignore[assignment]
    return kind


def _stored_form(self: Any, protocol: int) -> Any:
    form: Any = object.__reduce_ex__(self, max(protocol, 2))
    if type(self).__module__.partition(".")[0] != "symgen":
        return form  # It belongs to an exported module, or to a user's subclass.
    restore, (function, arguments, *rest) = sys.modules["symgen"].restore, form
    if isinstance(self, partial):
        return restore, (
            STORED_FORMAT,
            getattr(self.func, "func", self.func).__name__,
            "bind",
            self.args,
            self.keywords,
        )
    if function is copyreg.__newobj__:  # type: ignore[attr-defined]
        return restore, (STORED_FORMAT, type(self).__name__, "new", arguments[1:]), *rest
    return restore, (STORED_FORMAT, type(self).__name__, "call", arguments), *rest


@stored
class StoredPartial(partial):
    """Of a function or a class of the runtime."""
