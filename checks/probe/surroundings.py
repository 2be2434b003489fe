"""What the node has given this pod: its link, its routes, its resolver and its clock."""

import socket
import time
from pathlib import Path
from typing import Any


def run(_: dict[str, Any]) -> dict[str, Any]:
    mtu = Path("/sys/class/net/eth0/mtu")
    resolver = [line.split() for line in Path("/etc/resolv.conf").read_text().splitlines()]
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    return {
        "mtu": mtu.read_text().strip() if mtu.exists() else "unknown",
        "routes": [_destination(address=route[1], mask=route[7]) for route in routes if int(route[2], 16)],
        "resolver": {
            keyword: " ".join(word for words in resolver if words[:1] == [keyword] for word in words[1:])
            for keyword in ("nameserver", "search", "options")
        },
        "time": time.time(),
    }


def _destination(*, address: str, mask: str) -> str:
    return f"{socket.inet_ntoa(bytes.fromhex(address)[::-1])}/{bin(int(mask, 16)).count('1')}"
