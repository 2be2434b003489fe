"""Sends one DNS query to one chosen server, which the C library cannot do."""

import os
import socket
import struct

from .attempts import ATTEMPT_SECONDS, family_of

A, PTR, AAAA = 1, 12, 28
SERVER_FAILURE = "server failure"
RESPONSE_CODES = {2: SERVER_FAILURE, 3: "not found", 5: "refused"}


class NoRecord(Exception):
    pass


def ask(server: str, port: int, protocol: str, name: str, kind: int) -> list[str]:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.rstrip(".").split("."))
    question = os.urandom(2) + struct.pack("!5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)
    with socket.socket(family_of(server), socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM) as connection:
        connection.settimeout(ATTEMPT_SECONDS)
        connection.connect((server, port))
        if protocol == "TCP":
            connection.sendall(struct.pack("!H", len(question)) + question)
            with connection.makefile("rb") as stream:
                answer = stream.read(int.from_bytes(stream.read(2)))
        else:
            connection.send(question)
            answer = connection.recv(4096)
    try:
        return _records(answer, len(question), kind)
    except (IndexError, ValueError, RecursionError, struct.error):
        raise NoRecord("garbled answer") from None


def _records(answer: bytes, offset: int, wanted: int) -> list[str]:
    flags, _, count = struct.unpack_from("!3H", answer, 2)
    if code := flags & 15:
        raise NoRecord(RESPONSE_CODES.get(code, f"error {code}"))
    records = []
    for _ in range(count):
        offset = _name(answer, offset)[1]
        kind, _, _, length = struct.unpack_from("!HHIH", answer, offset)
        offset += 10 + length
        if kind == wanted == PTR:
            records.append(_name(answer, offset - length)[0])
        elif kind == wanted:
            records.append(
                socket.inet_ntop(socket.AF_INET if kind == A else socket.AF_INET6, answer[offset - length : offset])
            )
    return records


def _name(answer: bytes, offset: int) -> tuple[str, int]:
    """The name at this offset, and the offset after it."""
    length = answer[offset]
    if length >= 0xC0:  # a compression pointer to an earlier name
        return _name(answer, int.from_bytes(answer[offset : offset + 2]) & 0x3FFF)[0], offset + 2
    if not length:
        return "", offset + 1
    rest, end = _name(answer, offset + 1 + length)
    return f"{answer[offset + 1 : offset + 1 + length].decode()}.{rest}".rstrip("."), end
