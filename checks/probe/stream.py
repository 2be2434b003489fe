"""Sends one TCP stream for a moment, and says how fast it went."""

import socket
import time
from typing import Any

from .connect import Target, greet

SECONDS = 0.25
MOST_BYTES = 16 << 20
DRAIN_SECONDS = 5
TRIES = 3


def run(plan: dict[str, Any]) -> list[float | None]:
    return [_best(target) for target in plan["targets"]]


def _best(target: Target) -> float | None:
    """In Gbit/s. A slow reading is taken again, since a busy node looks the same for a moment."""
    best = None
    for _ in range(TRIES):
        if (rate := _rate(target)) is None:
            break
        best = max(best or 0, rate)
        if rate >= target["enough"]:
            break
    return best


def _rate(target: Target) -> float | None:
    sent, began = 0, 0.0

    def send(connection: socket.socket) -> None:
        nonlocal sent, began
        block, began = bytes(1 << 16), time.monotonic()
        connection.settimeout(DRAIN_SECONDS)
        while sent < MOST_BYTES and time.monotonic() - began < SECONDS:
            sent += connection.send(block)
        connection.sendall(b"\n")

    try:
        return sent * 8 / (time.monotonic() - began) / 1e9 if greet(target, send) == "ok" else None
    except OSError:
        return None
