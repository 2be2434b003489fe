"""Looks names up as a job does: through the C library, with the pod's own search domains."""

import os
import socket
from pathlib import Path
from typing import Any

from .attempts import all_at_once, insist

# A server that was asked a moment too early may repeat "no such name" from its cache for 30 s.
NEGATIVE_CACHE_SECONDS = 33


def run(plan: dict[str, Any]) -> dict[str, Any]:
    os.environ["RES_OPTIONS"] = "timeout:1 attempts:1"

    def patience(outcome: str) -> float:
        return NEGATIVE_CACHE_SECONDS if outcome == "not found" else float(plan["seconds"])

    lines = [line.split() for line in Path("/etc/resolv.conf").read_text().splitlines()]
    return {
        "servers": [words[1] for words in lines if words[:1] == ["nameserver"]],
        "outcomes": all_at_once(lambda target: insist(lambda: _attempt(target), patience), plan["targets"]),
    }


def _attempt(target: dict[str, Any]) -> str:
    family = socket.AF_INET6 if ":" in target["address"] else socket.AF_INET
    try:
        found = {entry[4][0] for entry in socket.getaddrinfo(target["name"], None, family)}
    except socket.gaierror as error:
        return "no answer" if error.errno == socket.EAI_AGAIN else "not found"
    return "ok" if target["address"] in found else "wrong address"
