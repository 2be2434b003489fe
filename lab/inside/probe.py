"""Asks one question from a node's network, and prints the answer. Run as a file: standard library only."""

import socket
import struct
import sys

SECONDS = 0.7


def connect(host: str, port: str) -> str:
    try:
        socket.create_connection((host, int(port)), SECONDS).close()
    except ConnectionRefusedError:
        return "refused"
    except OSError:
        return "silent"
    return "open"


def resolve(server: str, name: str) -> str:
    """Its address, "unknown" or "silent"."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in [*name.split("."), ""])
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(SECONDS)
        try:
            link.connect((server, 53))
            link.send(struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + struct.pack("!2H", 1, 1))
            reply = link.recv(512)
        except OSError:
            return "silent"
    record = reply.find(b"\0\1\0\1", 12 + len(labels) + 4)  # type A, class IN; then a lifetime and a length
    return socket.inet_ntoa(reply[record + 10 : record + 14]) if any(reply[6:8]) and record > 0 else "unknown"


if __name__ == "__main__":
    print({"connect": connect, "resolve": resolve}[sys.argv[1]](*sys.argv[2:]))
