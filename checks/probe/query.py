"""One DNS question to one server, which the C library cannot be told to ask."""

import os
import socket
import struct

from .attempts import ATTEMPT_SECONDS, family_of

A, PTR, AAAA = 1, 12, 28
REFUSALS = {2: "server failure", 3: "not found", 5: "refused"}


class NoRecord(Exception):
    pass


def ask(server: str, port: int, protocol: str, name: str, kind: int) -> list[str]:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.rstrip(".").split("."))
    question = os.urandom(2) + struct.pack("!5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)
    with socket.socket(family_of(server), socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM) as link:
        link.settimeout(ATTEMPT_SECONDS)
        link.connect((server, port))
        if protocol == "TCP":
            link.sendall(struct.pack("!H", len(question)) + question)
            with link.makefile("rb") as stream:
                answer = stream.read(int.from_bytes(stream.read(2)))
        else:
            link.send(question)
            answer = link.recv(4096)
    try:
        return _records(answer, len(question), kind)
    except (IndexError, ValueError, RecursionError, struct.error):
        raise NoRecord("garbled answer") from None


def _records(answer: bytes, at: int, wanted: int) -> list[str]:
    flags, _, count = struct.unpack_from("!3H", answer, 2)
    if code := flags & 15:
        raise NoRecord(REFUSALS.get(code, f"error {code}"))
    records = []
    for _ in range(count):
        at = _name(answer, at)[1]
        kind, _, _, length = struct.unpack_from("!HHIH", answer, at)
        at += 10 + length
        if kind == wanted == PTR:
            records.append(_name(answer, at - length)[0])
        elif kind == wanted:
            records.append(socket.inet_ntop(socket.AF_INET if kind == A else socket.AF_INET6, answer[at - length : at]))
    return records


def _name(answer: bytes, at: int) -> tuple[str, int]:
    """And where it ends."""
    length = answer[at]
    if length >= 0xC0:  # the rest stands earlier in the answer
        return _name(answer, int.from_bytes(answer[at : at + 2]) & 0x3FFF)[0], at + 2
    if not length:
        return "", at + 1
    rest, end = _name(answer, at + 1 + length)
    return f"{answer[at + 1 : at + 1 + length].decode()}.{rest}".rstrip("."), end
