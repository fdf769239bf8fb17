"""How much one student, and one network address, may ask of the server."""

import math
import os
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    characters: int = 4000
    seconds: float = 10
    """Of work on one answer."""
    quick_seconds: float = 1
    slow_places: int = min(max(2, (os.cpu_count() or 2) // 2), 6)
    waiting: int = 200
    """Answers in hand at once."""
    student_rate: int = 30
    """Answers a minute. A slow one counts twice for each second that it takes."""
    address_rate: int = 3000
    """A whole lecture hall may share one address."""


class Refusal(Exception):
    def __init__(self, status: int, message: str, wait: int | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait

    @classmethod
    def busy(cls) -> "Refusal":
        return cls(503, "The server is busy with other answers. Try again in a few seconds.", 5)


class _Allowance:
    """A token bucket for each key, which holds a minute's worth. A full one is forgotten."""

    def __init__(self, a_minute: int, sender: str) -> None:
        self._interval, self._sender = 60 / a_minute, sender
        self._full_at: dict[Hashable, float] = {}
        self._swept = time.monotonic()

    def require(self, key: Hashable) -> None:
        if (wait := math.ceil(self._full_at.get(key, 0) + self._interval - 60 - time.monotonic())) > 0:
            seconds = "a second" if wait == 1 else f"{wait} seconds"
            raise Refusal(429, f"{self._sender} sent a lot in the last minute. Wait {seconds}, and try again.", wait)

    def spend(self, key: Hashable, answers: float) -> None:
        now = time.monotonic()
        self._full_at[key] = max(self._full_at.get(key, now), now) + answers * self._interval
        if now > self._swept + 60:
            self._full_at, self._swept = {own: at for own, at in self._full_at.items() if at > now}, now


class Admission:
    """A student is a page in a browser, which makes up a name for itself each time that it loads."""

    def __init__(self, limits: Limits) -> None:
        self._students = _Allowance(limits.student_rate, "You have")
        self._addresses = _Allowance(limits.address_rate, "Your network has")
        self._in_hand: set[tuple[str, str]] = set()

    @contextmanager
    def of(self, address: str, name: str) -> Iterator[None]:
        student = address, name
        if student in self._in_hand:
            raise Refusal(429, "Your last answer is still being checked. Wait for its verdict.", 1)
        self._students.require(student)
        self._addresses.require(address)
        self._addresses.spend(address, 1)
        self._in_hand.add(student)
        start = time.monotonic()
        try:
            yield
        finally:
            self._in_hand.remove(student)
            self._students.spend(student, max(1, 2 * (time.monotonic() - start)))
