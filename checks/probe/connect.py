"""Connects to other probes, and makes sure that the right one answers."""

import errno
import socket
from typing import Any

from .attempts import all_at_once, insist

ATTEMPT_SECONDS = 1.0
OUTCOMES = {errno.ECONNREFUSED: "refused", errno.EHOSTUNREACH: "no route", errno.ENETUNREACH: "no route"}


def run(plan: dict[str, Any]) -> list[str]:
    def reach(target: dict[str, Any]) -> str:
        return insist(lambda: _attempt(target), lambda _: target.get("seconds", plan["seconds"]))

    return all_at_once(reach, plan["targets"])


def _attempt(target: dict[str, Any]) -> str:
    """Without a `name` to expect, any answer from the host will do: a refusal too."""
    try:
        with socket.create_connection((target["address"], target["port"]), ATTEMPT_SECONDS) as connection:
            if not target.get("name"):
                return "ok"
            with connection.makefile("rb") as stream:
                answer = stream.readline(300).decode(errors="replace").strip()
    except TimeoutError:
        return "timeout"
    except OSError as error:
        if error.errno == errno.ECONNREFUSED and not target.get("name"):
            return "ok"
        return OUTCOMES.get(error.errno or 0, str(error.strerror or error).lower())
    return "ok" if answer == target["name"] else "wrong answer"
