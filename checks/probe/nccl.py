"""Reads NCCL's log."""

import re


def transport(log: str) -> str:
    """How data travels between ranks, such as NET/Socket or NET/IB/GDRDMA."""
    ways = {re.sub(r"/\d+(\(\d+\))?", "", way) for way in re.findall(r"Channel .* via (\S+)", log)}
    return ", ".join(sorted(ways)) or "unknown"
