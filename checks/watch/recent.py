"""Answers of the API server that are not watched, so that many looks at jobs share one request."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from seatrial.checks.watch.items import pack, unpack
from seatrial.kube import Absent, Forbidden

T = TypeVar("T")
LONGEST_SECONDS = 300
MOST_ANSWERS = 1000


class Recent:
    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[float, Future[bytes]]] = {}  # the oldest first
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], T], *, seconds: float = LONGEST_SECONDS) -> T:
        """A copy of plain data that is at most so old. A refusal is an answer too, and no other error is."""
        now = time.monotonic()
        with self._lock:
            at, answer = self._answers.get(key, (0.0, None))
            is_ours = answer is None or now - at > seconds
            if is_ours or answer is None:
                self._answers.pop(key, None)
                self._forget_old(now)
                answer = Future()
                self._answers[key] = now, answer
        if is_ours:
            self._fill(key, answer, read)
        status, value = unpack(answer.result())
        if status:
            raise (Forbidden if status == 403 else Absent)(status, value)
        found: T = value
        return found

    def _fill(self, key: Hashable, answer: Future[bytes], read: Callable[[], Any]) -> None:
        try:
            answer.set_result(pack((0, read())))
        except (Forbidden, Absent) as refusal:  # as data, since an exception would keep a look's frames alive
            answer.set_result(pack((refusal.status, str(refusal))))
        except Exception as error:
            with self._lock:
                self._answers.pop(key, None)
            answer.set_exception(error)

    def _forget_old(self, now: float) -> None:
        while self._answers:
            key, (at, _) = next(iter(self._answers.items()))
            if now - at <= LONGEST_SECONDS and len(self._answers) < MOST_ANSWERS:
                return
            del self._answers[key]
