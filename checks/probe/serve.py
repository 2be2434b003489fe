"""Tells whoever connects the name of this pod."""

import contextlib
import socket
from typing import Any, NoReturn

from . import PORT


def run(plan: dict[str, Any]) -> NoReturn:
    address = plan.get("address", "")
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    server = socket.create_server((address, plan.get("port", PORT)), family=family, dualstack_ipv6=both, backlog=512)
    while True:
        with contextlib.suppress(OSError), server.accept()[0] as connection:
            connection.sendall(plan["name"].encode() + b"\n")
