"""Processes that mark answers, so that a slow one can be stopped, and holds up no other."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from symgen.web.limits import Limits, Refusal

Prepare = Callable[[], Callable[[Any], Any]]
"""Gives the function that does a job. A forked worker finds it made already, and a spawned one makes it again."""

QUICK_WORKERS = 3
JOBS_IN_A_LIFE = 5000
"""The marker's caches grow with what it reads."""
_FORKS = sys.platform == "linux"


class _Worker:
    def __init__(self, prepare: Prepare) -> None:
        context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
        self.pipe, other_end = context.Pipe()
        self._process = context.Process(target=_work, args=(prepare, other_end), daemon=True)
        self._process.start()
        other_end.close()
        self.jobs = 0

    async def has_answered(self, seconds: float | None) -> bool:
        return await asyncio.to_thread(self.pipe.poll, seconds)

    def stop(self) -> None:
        self._process.kill()


def _work(prepare: Prepare, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if _FORKS:
        # Held here, the server's sockets would stay open, and so would the pipe that says when it has gone.
        gc.freeze()
        os.closerange(3, pipe.fileno())
        os.closerange(pipe.fileno() + 1, min(os.sysconf("SC_OPEN_MAX"), 2**16))
    do = prepare()
    with suppress(EOFError, OSError):
        pipe.send("ready")
        while True:
            pipe.send(do(pipe.recv()))


class Workers:
    """A job that outlasts `quick_seconds` needs one of a few slow places, so some workers stay free for the rest."""

    def __init__(self, prepare: Prepare, limits: Limits) -> None:
        self._prepare, self._limits = prepare, limits
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()  # The last one used has the warmest caches.
        self._slow = asyncio.Semaphore(limits.slow_places)
        self._alive: set[_Worker] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._jobs = 0

    async def start(self) -> None:
        await asyncio.gather(*(self._add() for _ in range(QUICK_WORKERS + self._limits.slow_places)))

    def stop(self) -> None:
        for task in self._starting:
            task.cancel()
        for worker in self._alive:
            worker.stop()

    async def do(self, job: Any) -> Any:
        if self._jobs >= self._limits.waiting:
            raise Refusal.busy()
        self._jobs += 1
        try:
            with suppress(_NoSlowPlace):
                return await self._run(job, has_place=False)
            await self._in_time(self._slow.acquire())
            return await self._run(job, has_place=True)
        finally:
            self._jobs -= 1

    async def _run(self, job: Any, has_place: bool) -> Any:
        limits, worker, is_sound = self._limits, None, False
        try:
            worker = await self._in_time(self._idle.get())
            worker.pipe.send(job)
            if not await worker.has_answered(limits.quick_seconds):
                if not has_place and self._slow.locked():
                    raise _NoSlowPlace
                has_place = has_place or await self._slow.acquire()
                if not await worker.has_answered(limits.seconds - limits.quick_seconds):
                    raise Refusal(422, f"This takes over {limits.seconds:g} seconds to check. Send less at a time.")
            result, is_sound = worker.pipe.recv(), True
            return result
        except (EOFError, OSError) as error:
            raise Refusal(500, "The check was cut short. Try again.") from error
        finally:
            if has_place:
                self._slow.release()
            if worker:
                self._give_back(worker, is_sound)

    async def _in_time(self, waiting: Any) -> Any:
        try:
            return await asyncio.wait_for(waiting, 2 * self._limits.seconds)
        except TimeoutError:
            raise Refusal.busy() from None

    def _give_back(self, worker: _Worker, is_sound: bool) -> None:
        worker.jobs += 1
        if is_sound and worker.jobs < JOBS_IN_A_LIFE:
            self._idle.put_nowait(worker)
            return
        worker.stop()
        self._alive.remove(worker)
        self._starting.add(task := asyncio.create_task(self._add()))
        task.add_done_callback(self._starting.discard)

    async def _add(self) -> None:
        self._alive.add(worker := _Worker(self._prepare))
        await worker.has_answered(None)
        worker.pipe.recv()
        others = [self._idle.get_nowait() for _ in range(self._idle.qsize())]
        for idle in (worker, *reversed(others)):
            self._idle.put_nowait(idle)


class _NoSlowPlace(Exception):
    """The job is stopped, and starts again when a place is free."""
