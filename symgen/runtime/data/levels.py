"""A long column of text or objects, as a few levels and each row's place among them."""

import sys
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

_LEAST_LEVELLED = 1000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Levelled:
    """It reads as `levels[codes]`. A level may be repeated, or unused."""

    def __init__(self, codes: np.ndarray, levels: np.ndarray) -> None:
        self.codes, self.levels = codes, levels
        self.shape, self.ndim, self.size, self.dtype = codes.shape, codes.ndim, codes.size, levels.dtype

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Any:
        return Levelled(codes, self.levels) if np.ndim(codes := self.codes[key]) else self.levels[codes]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.levels[self.codes]

    def copy(self) -> "Levelled":
        return Levelled(self.codes.copy(), self.levels)

    def used(self) -> np.ndarray:
        return self.levels[are_used(self.codes.ravel(), len(self.levels))]


def are_used(codes: np.ndarray, count: int) -> np.ndarray:
    """Which of so many codes appear. The first few often show them all."""
    used = np.zeros(count, bool)
    used[codes[: 20 * count]] = True
    if not used.all():
        used[codes] = True
    return used


def in_own_levels(values: Any) -> Levelled | None:
    """Of a series whose library holds its codes, or finds them without making an object of each row."""
    kind = type(getattr(values, "dtype", None))
    if kind.__module__.startswith("pandas") and values.ndim == 1 and len(values):
        own = getattr(values, "array", values)
        codes, levels = (own.codes, own.categories) if kind.__name__ == "CategoricalDtype" else own.factorize()
        levels = np.asarray(levels)
        return Levelled(codes, np.array([*levels, None], object) if codes.min() < 0 else levels)
    if kind.__module__.startswith("polars") and kind.__name__ in ("String", "Categorical", "Enum"):
        text = values if kind.__name__ == "Enum" else values.cast(str)
        if len(text) >= _LEAST_LEVELLED and not text.null_count():
            coded = text if kind.__name__ == "Enum" else text.cast(sys.modules["polars"].Enum(text.unique()))
            return Levelled(coded.to_physical().to_numpy(), np.array(coded.dtype.categories.to_list(), object))
    return None


def in_levels(labels: np.ndarray) -> Any:
    """Numbers, and a few labels of any kind, stay as they are."""
    if labels.size < _LEAST_LEVELLED or labels.dtype.kind not in "OUS":
        return labels
    flat = labels.ravel()
    if flat.dtype.kind == "O":
        codes, levels = _of_objects(flat)
    else:
        words: Any = flat.view(np.uint32 if flat.itemsize % 4 == 0 else np.uint8).reshape(len(flat), -1)
        codes, places = _of_keys(np.einsum("ij,j->i", words, np.cumprod(np.full(words.shape[1], _GOLDEN))))
        if not (words[places].take(codes, axis=0) == words).all():  # Two labels have one key.
            return labels
        levels = flat[places]
    return Levelled(codes.reshape(labels.shape), levels)


def _of_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Readers of tables keep one object for all the equal labels, and then its address serves as a key."""
    if len(set(map(id, labels[:_LEAST_LEVELLED]))) < 0.9 * _LEAST_LEVELLED:
        codes, places = _of_keys(np.frombuffer(labels.tobytes(), np.uintp).astype(np.uint64, copy=False))
        return codes, labels[places]
    positions = defaultdict[Any, int](count().__next__)
    codes = np.fromiter(map(positions.__getitem__, labels.tolist()), np.intp, len(labels))
    return codes, np.fromiter(positions, object)


def _of_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code for each key, and a place that has each code. Only the keys that collide in a hash table are sorted."""
    bits = min(len(keys).bit_length(), 16)
    slots = keys * _GOLDEN
    slots = np.right_shift(slots, 64 - bits, out=slots).view(np.int64)
    holders = np.full(2**bits, -1)
    holders[slots] = np.arange(len(keys))
    lost = np.flatnonzero(keys[holders].take(slots) != keys)
    codes, places = (np.cumsum(holders >= 0) - 1).take(slots), holders[holders >= 0]
    _, firsts, others = np.unique(keys[lost], return_index=True, return_inverse=True)
    codes[lost] = len(places) + others
    return codes, np.append(places, lost[firsts])
