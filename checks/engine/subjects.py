"""Narrows many failures to the fewest subjects that account for them: some nodes, or the whole cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from seatrial.checks.engine.links import CLUSTER
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.report.wording import listed

Record = TypeVar("Record", bound=Mapping[str, object])  # any TypedDict. A path is one that has these two keys:
ENDS = ("from", "to")


def failed(records: Iterable[Record], key: str = "outcome") -> list[Record]:
    return [record for record in records if record[key] != "ok"]


def ends(paths: Iterable[Mapping[str, object]]) -> set[str]:
    """The nodes on which any of these paths begins or ends."""
    return {node for path in paths for node in _ends_of(path)}


def by_node(broken: Sequence[Record]) -> dict[str, list[Record]]:
    """Gives each failed path to the one of its ends that fails more often."""
    counts = Counter(node for path in broken for node in _ends_of(path))
    groups: dict[str, list[Record]] = defaultdict(list)
    for path in sorted(broken, key=lambda path: -max(counts[node] for node in _ends_of(path))):
        # With a tie the source is the better guess, since it holds the routes, unless the target is blamed already.
        groups[max(_ends_of(path), key=lambda node: (counts[node], node in groups))].append(path)
    return dict(groups)


def narrowed(broken: Sequence[Record], tried: Sequence[object]) -> dict[str, list[Record]]:
    """Failed paths by subject: the cluster if every path that was tried fails, and otherwise the nodes."""
    if broken and len(broken) == len(tried):
        return {CLUSTER: list(broken)}
    return {f"node/{node}": paths for node, paths in by_node(broken).items()}


def grouped(broken: Sequence[Record], tried: Iterable[str | None], key: str = "node") -> dict[str, list[Record]]:
    """Failures that have one node each, by subject: the cluster if all of several nodes that were tried fail."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in broken:
        groups[f"node/{record[key]}"].append(record)
    if len(groups) > 1 and len(groups) >= len(set(tried)):
        return {CLUSTER: list(broken)}
    return dict(groups)


def merged(claims: Iterable[Claim], snapshot: Snapshot) -> list[Claim]:
    """Makes one finding of the claims on nodes that share a merge key and a severity.

    A node that has a waiver, or is the one under test, stays apart, since the verdict treats it apart.
    """
    apart = {f"node/{snapshot.node}", *(waiver["subject"] for waiver in snapshot.waivers)}
    groups: dict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        groups[claim.subject if claim.subject in apart else f"{claim.severity} {claim.merge_key}"].append(claim)
    found = []
    for key, own in groups.items():
        count = sum(claim.node_count for claim in own)
        nodes = f"{count} nodes have this fault: {listed(where(claim.subject) for claim in own)}"
        for claim in own:
            if claim.subject in apart or len(own) == 1:
                found.append(replace(claim, merge_key=""))
            else:
                found.append(replace(claim, evidence=[*claim.evidence, nodes], merge_key=key, node_count=count))
    return found


def where(subject: str) -> str:
    """A subject as it follows "on" in a sentence."""
    return "all nodes" if subject == CLUSTER else subject.removeprefix("node/")


def _ends_of(path: Mapping[str, object]) -> list[str]:
    return [str(path[end]) for end in ENDS]
