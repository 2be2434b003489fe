"""Tells a cluster that is slow from one that is stuck, by whether any pod of this run still gets further."""

import time
from collections.abc import Iterable

from seatrial.kube import Object

STILL_SECONDS = 10
MOST_OVERTIME = 120


class Pace:
    def __init__(self) -> None:
        self._steps: set[tuple[str, str]] = set()
        self._moved = -float("inf")

    def note(self, pods: Iterable[Object]) -> None:
        """Each step counts once, so a pod that crashes again and again is not moving."""
        steps = {(pod["metadata"]["uid"], step) for pod in pods for step in _steps_of(pod["status"])}
        if steps - self._steps:
            self._steps |= steps
            self.stir()

    def stir(self) -> None:
        self._moved = time.monotonic()

    @property
    def is_still(self) -> bool:
        return time.monotonic() - self._moved >= STILL_SECONDS

    def left(self, deadline: float) -> float:
        """The seconds to a deadline, which is put off while the cluster works through our other pods."""
        return min(max(deadline, self._moved + STILL_SECONDS), deadline + MOST_OVERTIME) - time.monotonic()


def _steps_of(status: Object) -> list[str]:
    return [status["phase"], *(each["type"] for each in status.get("conditions", []) if each["status"] == "True")]
