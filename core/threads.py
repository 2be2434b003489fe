"""Background work that Ctrl-C does not have to wait for."""

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread never keeps the process from ending. It has its starter's context."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def each_in_background(work: Callable[[A], T], items: Iterable[A], at_once: int = 32) -> list[T]:
    turns = threading.Semaphore(at_once)
    futures = []
    for item in list(items):
        turns.acquire()
        futures.append(in_background(partial(work, item)))
        futures[-1].add_done_callback(lambda _: turns.release())
    wait(futures)
    return [future.result() for future in futures]
