"""A path is broken only if it stays broken: rules and records take a moment to reach every node."""

import threading
import time
from collections.abc import Callable
from typing import Any

PAUSE_SECONDS = 0.2
LEAST_ATTEMPTS = 3  # however long the pod was kept off its CPU


def insist(attempt: Callable[[], str], patience: Callable[[str], float]) -> str:
    """Try until the outcome is "ok", or the patience for that outcome is spent."""
    started, attempts = time.monotonic(), 0
    while (outcome := attempt()) != "ok":
        attempts += 1
        if attempts >= LEAST_ATTEMPTS and time.monotonic() - started >= patience(outcome):
            break
        time.sleep(PAUSE_SECONDS)
    return outcome


def all_at_once(work: Callable[[Any], str], targets: list[Any]) -> list[str]:
    outcomes: dict[int, str] = {}

    def run(index: int) -> None:
        outcomes[index] = work(targets[index])

    threads = [threading.Thread(target=run, args=(index,)) for index in range(len(targets))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [outcomes[index] for index in range(len(targets))]
