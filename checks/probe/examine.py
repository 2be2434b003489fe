"""A closer look at paths that have failed."""

import contextlib
import json
import socket
from collections.abc import Iterable
from typing import Any

from . import PORT
from .attempts import all_at_once, family_of, outcome_of
from .connect import Target, datagram
from .serve import WHO_WAS_HEARD

WAIT_SECONDS = 0.4
COARSE_STEP = 32
# From Linux's headers. PROBE sets "don't fragment", and ignores what the kernel has learnt of the path.
IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE, IP_MTU, IPV6_MTU = 10, 23, 3, 14, 24
LARGEST_PACKET = 9216


def run(plan: dict[str, Any]) -> dict[str, Any]:
    looks = {"size": _sizes, "overlay": _overlay_port}
    return {
        "heard": json.loads(
            datagram({"address": "127.0.0.1", "port": plan.get("port", PORT), "wait": 9}, WHO_WAS_HEARD)
        ),
        "outcomes": all_at_once(lambda target: looks[target["look"]](target), plan["targets"]),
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
        largest = _largest_of(sender, range(own - headers, 0, -COARSE_STEP))
        if largest:
            largest = _largest_of(sender, range(largest, min(largest + COARSE_STEP, own - headers + 1))) or largest
    return {"mtu": own, "largest": largest + headers if largest else None}


def _largest_of(sender: socket.socket, sizes: Iterable[int]) -> int:
    arrived = [0]
    for size in sizes:
        with contextlib.suppress(OSError):
            sender.send(b" " * size)
    with contextlib.suppress(OSError, ValueError):
        while True:
            arrived.append(int(sender.recv(300).rpartition(b" ")[2]))
    return max(arrived)
