"""Reaches other probes in several ways, and makes sure that the right one answers."""

import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from .attempts import ATTEMPT_SECONDS, PAUSE_SECONDS, family_of, in_parallel, outcome_of, retry

BRIEF_SECONDS, BRIEF_WAIT_SECONDS = 2.0, 0.15

Target = dict[str, Any]


def run(plan: dict[str, Any]) -> list[str]:
    return in_parallel(
        lambda target: _reach({"seconds": plan["seconds"], **target, "own": plan["own"]}), plan["targets"]
    )


def _reach(target: Target) -> str:
    """A new pod's first packets are often lost while nodes write their rules, so attempts with a short timeout come
    first. Only their success counts: a failure is always reported from an attempt with the full timeout."""
    began = time.monotonic()
    while time.monotonic() - began < min(BRIEF_SECONDS, target["seconds"] / 4):
        if attempt({"wait": BRIEF_WAIT_SECONDS, **target}) == "ok":
            return "ok"
        time.sleep(PAUSE_SECONDS / 2)
    left = target["seconds"] - (time.monotonic() - began)
    return retry(lambda: attempt(target), lambda _: left)


def attempt(target: Target) -> str:
    try:
        return WAYS[target["way"]](target)
    except OSError as error:
        return outcome_of(error)


def _timeout(target: Target) -> float:
    return float(target.get("wait", ATTEMPT_SECONDS))


def _tcp(target: Target, send: Callable[[socket.socket], None] | None = None) -> str:
    with socket.create_connection((target["address"], target["port"]), _timeout(target)) as connection:
        connection.settimeout(target.get("answer_wait", _timeout(target)))
        with connection.makefile("rb") as stream:
            answer = stream.readline(300)
            if send:
                send(connection)
                answer = stream.readline(300)
        return "ok" if answer.decode(errors="replace").strip() == target["name"] else "wrong answer"


def datagram(target: Target, data: bytes) -> bytes:
    with socket.socket(family_of(target["address"]), socket.SOCK_DGRAM) as sender:
        sender.settimeout(_timeout(target))
        sender.connect((target["address"], target["port"]))
        sender.send(data)
        return sender.recv(1 << 16)


def _send_one_full_segment(connection: socket.socket) -> None:
    # Closing it then resets it. Else a lost segment is sent on and on, and would blur a firewall's counters.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    # Exactly one: several would leave as one offloaded packet, which virtual links pass whatever its size.
    connection.sendall(bytes(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) - 1) + b"\n")


def _udp(target: Target) -> str:
    return "ok" if datagram(target, target["own"].encode()).split()[:1] == [target["name"].encode()] else "wrong answer"


def _host(target: Target) -> str:
    """Reaches a node's own address. Any answer counts, even a refusal."""
    try:
        socket.create_connection((target["address"], target["port"]), ATTEMPT_SECONDS).close()
    except ConnectionRefusedError:
        return "ok"
    return "ok"


def _denied(target: Target) -> str:
    """For a connection that a policy should block. It tries twice, so that a lost packet is not taken for the policy.

    The peer's kernel accepts at once, but its probe answers only when it gets a CPU."""
    with_long_wait = {**target, "way": "tcp", "answer_wait": max(target["seconds"], _timeout(target))}
    return "allowed" if any(attempt(with_long_wait) == "ok" for _ in range(2)) else "ok"


WAYS: dict[str, Callable[[Target], str]] = {
    "tcp": _tcp,
    "full": lambda target: _tcp(target, _send_one_full_segment),
    "udp": _udp,
    "host": _host,
    "denied": _denied,
}
