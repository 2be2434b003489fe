"""Reaches other probes in several ways, and makes sure that the right one answers."""

import socket
import time
from collections.abc import Callable
from typing import Any

from .attempts import ATTEMPT_SECONDS, PAUSE_SECONDS, all_at_once, family_of, insist, outcome_of

BRIEF_SECONDS, BRIEF_WAIT_SECONDS = 2.0, 0.15

Target = dict[str, Any]


def run(plan: dict[str, Any]) -> list[str]:
    return all_at_once(
        lambda target: _reach({"seconds": plan["seconds"], **target, "own": plan["own"]}), plan["targets"]
    )


def _reach(target: Target) -> str:
    """A new pod's first packets are often lost, while nodes write their rules. So brief tries come first, which can
    only succeed: a failure is always the outcome of tries that waited in full."""
    began = time.monotonic()
    while time.monotonic() - began < min(BRIEF_SECONDS, target["seconds"] / 4):
        if attempt({"wait": BRIEF_WAIT_SECONDS, **target}) == "ok":
            return "ok"
        time.sleep(PAUSE_SECONDS / 2)
    left = target["seconds"] - (time.monotonic() - began)
    return insist(lambda: attempt(target), lambda _: left)


def attempt(target: Target) -> str:
    try:
        return WAYS[target["way"]](target)
    except OSError as error:
        return outcome_of(error)


def _wait(target: Target) -> float:
    return float(target.get("wait", ATTEMPT_SECONDS))


def greet(target: Target, then: Callable[[socket.socket], None] | None = None) -> str:
    with socket.create_connection((target["address"], target["port"]), _wait(target)) as connection:
        connection.settimeout(target.get("answer_wait", _wait(target)))
        with connection.makefile("rb") as stream:
            answer = stream.readline(300)
            if then:
                then(connection)
                answer = stream.readline(300)
        return "ok" if answer.decode(errors="replace").strip() == target["name"] else "wrong answer"


def datagram(target: Target, data: bytes) -> bytes:
    with socket.socket(family_of(target["address"]), socket.SOCK_DGRAM) as sender:
        sender.settimeout(_wait(target))
        sender.connect((target["address"], target["port"]))
        sender.send(data)
        return sender.recv(1 << 16)


def _send_one_full_segment(connection: socket.socket) -> None:
    # Exactly one: several would leave as one offloaded packet, which virtual links pass whatever its size.
    connection.sendall(bytes(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) - 1) + b"\n")


def _udp(target: Target) -> str:
    return "ok" if datagram(target, target["own"].encode()).split()[:1] == [target["name"].encode()] else "wrong answer"


def _host(target: Target) -> str:
    """Any answer will do, a refusal too."""
    try:
        socket.create_connection((target["address"], target["port"]), ATTEMPT_SECONDS).close()
    except ConnectionRefusedError:
        return "ok"
    return "ok"


def _denied(target: Target) -> str:
    """For the canary, whose connections should fail. Twice, so that one lost packet is not taken for a policy.

    The far kernel accepts at once, but the far probe greets only when it gets a CPU."""
    patient = {**target, "way": "tcp", "answer_wait": max(target["seconds"], _wait(target))}
    return "allowed" if any(attempt(patient) == "ok" for _ in range(2)) else "ok"


WAYS: dict[str, Callable[[Target], str]] = {
    "tcp": greet,
    "full": lambda target: greet(target, _send_one_full_segment),
    "udp": _udp,
    "host": _host,
    "denied": _denied,
}
