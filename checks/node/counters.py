"""Finds what drops a failing path's packets: the counter that rises while the path is tried, and not while it rests."""

import re
import time
from collections import Counter
from itertools import pairwise

from typing_extensions import TypedDict

from seatrial.checks.cluster import firewall
from seatrial.checks.cluster.firewall import Dropper
from seatrial.checks.harness.node_shell import NodeShell, Outputs
from seatrial.checks.node.retries import ATTEMPTS, Retry
from seatrial.threads import each_in_background

QUEUES, KERNEL = "tc", "kernel"
REVERSE_PATH, BAD_CHECKSUM = "IPReversePathFilter", "InCsumErrors"
COMMANDS = firewall.COMMANDS | {QUEUES: "tc -s qdisc", KERNEL: "cat /proc/net/snmp /proc/net/netstat"}
TRIES = 3  # two must agree, since an agent that rewrites a table sets its counters back to zero
LEAST_RISE = ATTEMPTS * 3 // 4


class Drop(TypedDict):
    node: str
    program: str  # these three are a Dropper's
    table: str
    rule: str
    writer: str  # who probably wrote it; empty if nothing tells
    while_tried: list[int]  # the packets that it dropped during each try
    while_idle: list[int]  # and during the pause before each


def read_around_tries(shell: NodeShell, nodes: list[str], retries: list[Retry]) -> dict[str, list[Outputs]]:
    """By node, the readings around a pause, a try, a pause as long as that try, and so on.

    There are none if the path has begun to work.
    """
    readings, seconds = [shell.read_alike(nodes, COMMANDS)], max(retry.seconds for retry in retries)
    if not readings[0]:
        return {}
    for _ in range(TRIES):
        time.sleep(seconds)
        readings.append(shell.read_alike(nodes, COMMANDS))
        began = time.monotonic()
        if not any(each_in_background(lambda retry: retry.still_fails(), retries)):
            return {}
        seconds = time.monotonic() - began
        readings.append(shell.read_alike(nodes, COMMANDS))
    return {node: [reading[node] for reading in readings] for node in readings[-1]}


def rising(node: str, readings: list[Outputs]) -> list[Drop]:
    counts = [firewall.counters(each) | _kernel_counters(each) for each in readings]
    drops: list[Drop] = []
    for dropper in dict.fromkeys(dropper for count in counts for dropper in count):
        rises = [_rise(before[dropper], after[dropper]) for before, after in pairwise(counts)]
        idle, tried = rises[::2], rises[1::2]
        if _stands_out(tried, idle) and not any(_is_same_rule(dropper, drop) for drop in drops):
            drops.append(
                {
                    "node": node,
                    "program": dropper.program,
                    "table": dropper.table,
                    "rule": dropper.rule,
                    "writer": firewall.writer_of(dropper, readings[-1]),
                    "while_tried": tried,
                    "while_idle": idle,
                }
            )
    return drops


def _stands_out(tried: list[int], idle: list[int]) -> bool:
    """Only the quietest pause shows other traffic alone, since a peer sends its lost replies again after a try."""
    return sum(rise >= LEAST_RISE + max(before, 2 * min(idle)) for before, rise in zip(idle, tried, strict=True)) >= 2


def _rise(before: int, after: int) -> int:
    return after - before if after >= before else after


def _is_same_rule(dropper: Dropper, earlier: Drop) -> bool:
    """Several programs list the rules of iptables, and nft does so in its own words."""
    if dropper.program == firewall.NFT and (table := firewall.IPTABLES_TABLE.match(dropper.table)):
        return table[1] == earlier["table"]
    return (dropper.table, dropper.rule) == (earlier["table"], earlier["rule"])


def _kernel_counters(outputs: Outputs) -> Counter[Dropper]:
    counts = Counter[Dropper]()
    # What an ingress or clsact queue drops was dropped by a CNI's program, most often for a network policy.
    queues = r"qdisc (?!ingress|clsact)(\S+) \S+ dev (\S+) (.*)\n.*\(dropped (\d+)"
    for kind, device, options, dropped in re.findall(queues, outputs[QUEUES]):
        counts[Dropper(QUEUES, device, f"{kind} {options.strip()}")] = int(dropped)
    lines = [line.split() for line in outputs[KERNEL].splitlines()]
    for names, values in zip(lines[::2], lines[1::2], strict=False):
        for name, value in zip(names, values, strict=False):
            if name in (REVERSE_PATH, BAD_CHECKSUM):
                counts[Dropper(KERNEL, "", name)] += int(value)
    return counts
