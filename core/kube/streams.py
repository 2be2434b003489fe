"""Exec and port-forward, on an open WebSocket. The first byte of each message names its channel."""

import contextlib
import json
import select
import socket
from collections import defaultdict
from typing import TYPE_CHECKING

from seatrial.kube.errors import KubeError
from seatrial.threads import in_background

if TYPE_CHECKING:
    from websocket import WebSocket

PROTOCOL = "v4.channel.k8s.io"
OUTPUT, ERRORS, STATUS = 1, 2, 3
DATA, PORT_BYTES = 0, 2
CLOSE = 8


def result_of(websocket: "WebSocket") -> tuple[int, str, str]:
    """A command's exit code, output and error output."""
    channels: dict[int, bytearray] = defaultdict(bytearray)
    try:
        while not channels[STATUS] and (message := _receive(websocket)) is not None:
            channels[message[0] if message else 0] += message[1:]
    finally:
        websocket.shutdown()  # type: ignore[no-untyped-call]
    output, errors = (channels[each].decode(errors="replace") for each in (OUTPUT, ERRORS))
    status = json.loads(channels[STATUS] or "{}")
    if status.get("status") == "Success":
        return 0, output, errors
    for cause in status.get("details", {}).get("causes", []):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"]), output, errors
    raise KubeError(f"exec failed: {status.get('message', 'the connection closed early')}")


def tunnel(websocket: "WebSocket") -> socket.socket:
    """It ends when either side closes."""
    near, far = socket.socketpair()
    in_background(lambda: _carry(websocket, far))
    return near


def _carry(websocket: "WebSocket", local: socket.socket) -> None:
    greeted: set[int] = set()  # each channel begins with the port's number
    remote = websocket.sock
    assert remote
    with local, contextlib.closing(remote):
        while True:
            is_buffered = getattr(remote, "pending", int)()  # TLS may hold what `select` does not see
            if not is_buffered and local in select.select([local, remote], [], [])[0]:
                if not (data := local.recv(1 << 14)):
                    return
                websocket.send_binary(bytes([DATA]) + data)
            elif (message := _receive(websocket)) is None or (message and message[0] in greeted - {DATA}):
                return
            elif message:
                local.sendall(message[1 + PORT_BYTES * (message[0] not in greeted) :])
                greeted.add(message[0])


def _receive(websocket: "WebSocket") -> bytes | None:
    """None at the end, and nothing for a ping."""
    opcode, data = websocket.recv_data(control_frame=True)
    return None if opcode == CLOSE else b"" if opcode > CLOSE else bytes(data)
