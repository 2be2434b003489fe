"""network.pairs: whether pods reach each other. More of its rules are in cut_off.py and wrong_cni.py."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from seatrial.checks.cluster.pod_starts import PROBED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import by_node, ends, failed, grouped, narrowed, where
from seatrial.checks.harness import reads
from seatrial.checks.harness.pod_records import ProbeCoverage
from seatrial.checks.harness.run import Run
from seatrial.checks.network.paths import common_ends, path_line, pattern, tally_outcomes
from seatrial.checks.network.policy import OTHER_POLICIES, is_forbidden
from seatrial.checks.network.sweep import TO_SWEEP, PairPath, ProbedNode, SweptPath, sweep
from seatrial.checks.report.results import Report
from seatrial.checks.report.wording import at_most, counted, listed


class Pairs(ProbeCoverage):
    namespace: str
    nodes: dict[str, ProbedNode]
    paths: list[PairPath]
    saw_policies: bool  # whether we may list the namespace's network policies


def observe(run: Run) -> Pairs:
    """Connects pods over TCP and UDP: within each node, both ways between nodes, and to the nodes' own addresses."""
    swept = run.shared(sweep, run.namespace)
    seen: Pairs = {
        **swept.coverage,
        "namespace": run.namespace,
        "nodes": swept.nodes,
        "paths": [_pair_path(path) for path in swept.paths],
        "saw_policies": run.shared(reads.policies, run.namespace) is not None,
    }
    if len(swept.nodes) == 1 and not seen["unstarted"]:
        seen["untested"] = seen["untested"] | {"traffic between nodes": "only one node can run pods"}
    return seen


def _pair_path(swept: SweptPath) -> PairPath:
    """Without what other checks report."""
    path: PairPath = {
        "from": swept["from"],
        "to": swept["to"],
        "outcome": swept["outcome"],
        "udp": swept["udp"],
        "barred": swept["barred"],
    }
    if "host" in swept:
        path["host"] = swept["host"]
    if "arrives" in swept:
        path["arrives"] = swept["arrives"]
    if "overlay" in swept:
        path["overlay"] = swept["overlay"]
    return path


def summarize(seen: Pairs) -> str:
    return tally_outcomes(seen["paths"], noun="path")


def add_paths(seen: Pairs, report: Report) -> Report:
    return replace(report, paths=tuple((path["from"], path["to"], path["outcome"]) for path in seen["paths"]))


PAIRS = Check(
    id="network.pairs",
    statement="pods reach each other, within and between nodes",
    observe=observe,
    summarize=summarize,
    rights=TO_SWEEP,
    order=2,
    add_to_report=add_paths,
)
PROBED.include(PAIRS, part=lambda seen: seen)


def between_nodes(seen: Pairs, snapshot: Snapshot) -> list[PairPath]:
    """The paths between nodes that no network policy forbids."""
    return [path for path in seen["paths"] if path["from"] != path["to"] and not is_forbidden(snapshot, path)]


def within_nodes(seen: Pairs, snapshot: Snapshot) -> list[PairPath]:
    """The paths within a node that no network policy forbids."""
    return [path for path in seen["paths"] if path["from"] == path["to"] and not is_forbidden(snapshot, path)]


def a_host_answers(paths: Iterable[PairPath]) -> bool:
    """Whether the far node of any of these paths answers on its own address."""
    return any(path.get("host") == "ok" for path in paths)


@PAIRS.rule("network.split")
def split(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """The nodes fall into groups. Pods reach each other within a group, and not between groups."""
    if islands := pattern(between_nodes(seen, snapshot)).islands:
        yield Claim(
            subject="cluster",
            summary=f"The pod network is split into {len(islands)} groups of nodes.",
            evidence=at_most(f"{counted(len(island), 'node')}: {listed(island)}" for island in islands),
            fix="Find what each group shares, such as a rack, subnet or security group, "
            "and allow traffic between the groups.",
            confidence="likely",
            takes=[Loss.TRAFFIC],
            lacks=[Loss.TRAFFIC],
            node_count=sum(map(len, islands)),
        )


@PAIRS.rule("network.paths-fail")
def paths_fail(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """Some paths to or from a node fail, and others work."""
    tried = between_nodes(seen, snapshot)
    for node, paths in by_node(pattern(tried).stray).items():
        evidence = at_most(map(path_line, paths))
        if a_host_answers(tried) and all(path.get("host", "ok") != "ok" for path in paths):
            evidence.append("the node addresses fail on these paths too")
        yield Claim(
            subject=f"node/{node}",
            summary=f"Pods on {node} lose {counted(len(paths), 'path')} to or from other nodes, and keep the rest.",
            evidence=evidence,
            fix="Compare the routes and firewall rules of these nodes with those of a pair that works.",
            confidence="likely",
            takes=[Loss.TRAFFIC],
            lacks=[Loss.TRAFFIC, *on_nodes(common_ends(paths), Loss.POD_ADDRESSES)],
        )


@PAIRS.rule("network.same-node-fails")
def same_node_fails(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """Two pods on one node do not reach each other."""
    within = within_nodes(seen, snapshot)
    cut_off = {f"node/{node}" for node in pattern(between_nodes(seen, snapshot)).nodes}
    for subject, paths in grouped(failed(within), ends(within), "from").items():
        yield Claim(
            subject=subject,
            summary=f"Pods on the same node do not reach each other, on {where(subject)}.",
            evidence=at_most(f"within {path['from']}: {path['outcome']}" for path in paths),
            fix="Check the CNI's bridge or routes there, and the firewall's FORWARD chain.",
            confidence="likely",
            takes=[Loss.LOCAL_TRAFFIC, Loss.TRAFFIC] if subject in cut_off else [Loss.LOCAL_TRAFFIC],
            lacks=[Loss.LOCAL_TRAFFIC],
            node_count=len(paths),
        )


@PAIRS.rule("network.udp-lost")
def udp_lost(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """UDP is lost on a path where TCP works. This is a warning, since ranks use TCP and DNS has its own checks."""
    working = [path for path in between_nodes(seen, snapshot) if path["outcome"] == "ok"]
    tried = [path for path in working if not is_forbidden(snapshot, path, "udp")]
    for subject, paths in narrowed(failed(tried, "udp"), tried).items():
        yield Claim(
            subject=subject,
            summary=f"UDP between pods is lost on {where(subject)}, while TCP works.",
            evidence=at_most(path_line(path, "udp") for path in paths),
            fix=f"Check the firewall there, and try turning off the overlay's checksum offload. {OTHER_POLICIES}",
            confidence="likely",
            lacks=[
                Loss.POD_ADDRESSES,
                *on_nodes(ends(paths), Loss.RANDOM_PORTS),
                *Loss.RANDOM_PORTS.on(f"namespace/{seen['namespace']}"),
            ],
            severity="warning",
        )
