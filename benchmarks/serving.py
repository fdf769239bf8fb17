"""A class on the practice server, over loopback, while one more student sends the costliest answers allowed."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple

import numpy as np

from benchmarks.marking import class_answers

STUDENTS, PAUSE, ROUNDS = 100, 10, 3
COSTLY_LINE = "l = sum_i sum_j besselk({}, 1 + (x_i - x_j)^2)"
COSTLY = "\n".join(COSTLY_LINE.format(k) for k in range(60))


class Load(NamedTuple):
    alone: np.ndarray
    together: np.ndarray
    """The seconds of each verdict."""
    failed: int
    costly: list[tuple[int, float]]
    """The status and the seconds of each costly answer."""

    @property
    def ratio(self) -> float:
        return float(np.quantile(self.together, 0.95) / self.alone.mean())

    def __str__(self) -> str:
        stopped = sum(status == 422 for status, _ in self.costly)
        return (
            f"A verdict alone takes {1e3 * self.alone.mean():.1f} ms. In a class, 95% take at most {self.ratio:.1f}x "
            f"that, and {self.failed} of {len(self.together)} fail. Beside them ran {len(self.costly)} costly answers "
            f"of up to {max(seconds for _, seconds in self.costly):.1f} s, of which {stopped} were stopped."
        )


@contextmanager
def serving(*arguments: str) -> Iterator[int]:
    """The port of a new server on 127.0.0.1."""
    command = [sys.executable, "-m", "symgen", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (found := re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline()))):
                raise RuntimeError("The server did not start.")
            yield int(found[1])
        finally:
            server.terminate()


def send(port: int, question: str, answer: str, student: str, **flags: bool) -> tuple[int, Any, float]:
    """The status, the reply and the seconds."""
    body = json.dumps({"exercise": f"sheet.practice-1/{question}", "answer": answer, "student": student, **flags})
    connection, start = HTTPConnection("127.0.0.1", port, timeout=60), time.perf_counter()
    try:
        connection.request("POST", "/check", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response), time.perf_counter() - start
    finally:
        connection.close()


def measure_serving() -> Load:
    asked = ("likelihood", "log_likelihood", "gradient:mu", "gradient:sigma", "estimate:mu", "estimate:sigma")
    chance, is_over, costly = random.Random(0), threading.Event(), []
    answers = chance.sample([row[1:] for row in class_answers() if row[1] in asked], STUDENTS * (ROUNDS + 1))
    moments = [chance.uniform(0, PAUSE) for _ in range(STUDENTS)]

    def timed(place: int) -> tuple[float, bool]:
        question, answer, status = answers[place]
        _, reply, seconds = send(port, question, answer, str(place % STUDENTS))
        return seconds, reply.get("status") == status

    def student(number: int) -> Iterator[tuple[float, bool]]:
        for turn in range(ROUNDS):
            time.sleep(max(0, start + moments[number] + turn * PAUSE - time.monotonic()))
            yield timed(number + (turn + 1) * STUDENTS)

    def burden() -> None:
        """Under a new name each time, as after reloading the page, so that no rate limit slows it."""
        while not is_over.wait(0.01):
            status, _, seconds = send(port, "estimate:mu", COSTLY, f"costly {len(costly)}", working=True)
            costly.append((status, seconds))

    with serving("normal") as port, ThreadPoolExecutor(STUDENTS + 1) as pool:
        send(port, "estimate:mu", "0", "first")
        alone = [timed(place) for place in range(STUDENTS)]
        start, burdened = time.monotonic(), pool.submit(burden)
        try:
            together = [each for own in pool.map(list, map(student, range(STUDENTS))) for each in own]
        finally:
            is_over.set()
        burdened.result()
    failed = sum(not is_right for _, is_right in (*alone, *together))
    return Load(np.array(alone)[:, 0], np.array(together)[:, 0], failed, costly)
