"""A closer look at paths that have failed."""

import contextlib
import itertools
import json
import socket
import time
from collections import Counter
from typing import Any

from . import PORT
from .attempts import all_at_once, family_of, outcome_of
from .connect import Target, datagram
from .serve import WHO_WAS_HEARD

WAIT_SECONDS = 0.4
LOSSES = 5  # of one size, before it counts as too large
MARKER_SIZES = range(1, 41)  # every link takes these; they change, so that a late answer is not taken for the next
# From Linux's headers. PROBE sets "don't fragment", and ignores what the kernel has learnt of the path.
IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE, IP_MTU, IPV6_MTU = 10, 23, 3, 14, 24
LARGEST_PACKET = 9216


def run(plan: dict[str, Any]) -> dict[str, Any]:
    looks = {"size": _sizes, "overlay": _overlay_port}
    return {
        "heard": json.loads(
            datagram({"address": "127.0.0.1", "port": plan.get("port", PORT), "wait": 9}, WHO_WAS_HEARD)
        ),
        "outcomes": all_at_once(
            lambda target: looks[target["look"]]({"seconds": plan["seconds"], **target}), plan["targets"]
        ),
    }


def _overlay_port(target: Target) -> str:
    """A port that is open or filtered is silent. With the overlay's device down it is closed, and the host says so."""
    try:
        datagram({**target, "wait": WAIT_SECONDS}, b"\0")
    except OSError as error:
        return outcome_of(error)
    return "answers"


def _sizes(target: Target) -> dict[str, int | None]:
    """The largest packet that the pod may send, and the largest that arrives, in bytes with their headers."""
    six = family_of(target["address"]) == socket.AF_INET6
    level, discover, mtu = (socket.IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_MTU) if six else (0, IP_MTU_DISCOVER, IP_MTU)
    headers = 48 if six else 28
    with socket.socket(family_of(target["address"]), socket.SOCK_DGRAM) as sender:
        sender.setsockopt(level, discover, IP_PMTUDISC_PROBE)
        sender.settimeout(WAIT_SECONDS)
        try:
            sender.connect((target["address"], target["port"]))
        except OSError:
            return {"mtu": None, "largest": None}
        own = min(sender.getsockopt(level, mtu), LARGEST_PACKET)
        largest = _largest(sender, own - headers, time.monotonic() + target["seconds"])
    return {"mtu": own, "largest": largest + headers if largest else None}


def _largest(sender: socket.socket, most: int, deadline: float) -> int | None:
    """By halving. Silence proves nothing, since the far probe may be waiting for a CPU: a packet is lost only if the
    small marker that was sent after it is answered."""
    passes, losses, markers = 0, Counter[int](), itertools.cycle(MARKER_SIZES)
    while passes < most and losses[passes + 1] < LOSSES:
        if time.monotonic() > deadline:
            return None
        too_large = min((size for size in losses if size > passes), default=most + 1)
        size, marker = max((passes + too_large) // 2, passes + 1), next(markers)
        answered = _exchange(sender, size, marker)
        if marker in answered and size not in answered:
            losses[size] += 1
        passes = max([passes, *answered])
    return passes


def _exchange(sender: socket.socket, size: int, marker: int) -> set[int]:
    """The sizes that were answered, up to the marker or a silence."""
    for each in (size, marker):
        try:
            sender.send(b" " * each)
        except OSError:  # a router's complaint about an earlier packet fails the next call, whichever that is
            with contextlib.suppress(OSError):
                sender.send(b" " * each)
    answered, until = set[int](), time.monotonic() + WAIT_SECONDS
    while marker not in answered and time.monotonic() < until:
        with contextlib.suppress(OSError, ValueError):
            answered.add(int(sender.recv(300).rpartition(b" ")[2]))
    return answered
