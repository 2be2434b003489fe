"""Tells whoever asks the name of this pod, over TCP and UDP."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable
from typing import Any, NoReturn

IDLE_SECONDS = 10
MOST_HEARD = 200
WHO_WAS_HEARD = b"?"


def run(plan: dict[str, Any]) -> NoReturn:
    address, name, ports = plan.get("address", ""), plan["name"].encode(), plan["ports"]
    for port in ports:
        _in_background(_accept, listen(address, port), name)
    datagrams = socket.socket(_family(address), socket.SOCK_DGRAM)
    datagrams.bind((address, ports[0]))
    heard: set[str] = set()
    while True:
        with contextlib.suppress(OSError):
            data, sender = datagrams.recvfrom(1 << 16)
            if data == WHO_WAS_HEARD and sender[0].endswith("127.0.0.1"):
                datagrams.sendto(json.dumps(sorted(heard)).encode(), sender)
                continue
            if len(heard) < MOST_HEARD:
                heard.add(data[:80].partition(b" ")[0].decode(errors="replace"))
            datagrams.sendto(b"%s %d" % (name, len(data)), sender)  # small, so that a loss has one direction


def listen(address: str, port: int) -> socket.socket:
    family = _family(address)
    return socket.create_server((address, port), family=family, dualstack_ipv6=family == socket.AF_INET6, backlog=512)


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if not address and socket.has_dualstack_ipv6() else socket.AF_INET


def _in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _accept(server: socket.socket, name: bytes) -> None:
    while True:
        with contextlib.suppress(OSError):
            _in_background(_answer, server.accept()[0], name)


def _answer(connection: socket.socket, name: bytes) -> None:
    """The name at once, and again after each line."""
    with contextlib.suppress(OSError), connection:
        connection.settimeout(IDLE_SECONDS)
        connection.sendall(name + b"\n")
        while data := connection.recv(1 << 18):
            if data.endswith(b"\n"):
                connection.sendall(name + b"\n")
