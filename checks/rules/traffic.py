"""Paths that work, and not well enough: large packets, speed and Services."""

import statistics
from collections.abc import Iterator

from seatrial.checks import speeds
from seatrial.checks.cnis import CNIS
from seatrial.checks.rule import Claim, rule
from seatrial.checks.rules import hosts, links
from seatrial.checks.rules.paths import ends, failed, line, narrowed, where
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import at_most
from seatrial.kube import Object

PACKETS, THROUGHPUT, SERVICES = "network.packets", "network.throughput", "network.services"


def _is_capped(path: Object) -> bool:
    size = path.get("size") or {}
    return bool(size.get("largest") and size["largest"] < size["mtu"])


@rule("network.mtu", PACKETS)
def mtu(snapshot: Snapshot) -> Iterator[Claim]:
    """Connections open, and full-size packets vanish: a link on the way takes less than the pods' MTU."""
    tried = snapshot.all_seen(PACKETS, "paths")
    for subject, paths in narrowed(failed(tried), tried).items():
        sizes = [path["size"] for path in paths if _is_capped(path)]
        evidence = at_most(f"{line(path)} for a full-size segment, while small ones pass" for path in paths)
        fix = f"Raise the MTU of the link on {where(subject)} and of its switch port, or lower the CNI's"
        if sizes:
            largest = min(size["largest"] for size in sizes)
            evidence.insert(0, f"pods send packets of {sizes[0]['mtu']} bytes; the largest that passes has {largest}")
            fix += f" to {largest}"
        if cni := snapshot.seen("network.pairs").get("nodes", {}).get(paths[0]["from"], {}).get("cni"):
            fix += f" (for {cni}: {CNIS[cni].mtu})"
        proof = hosts.oddity(snapshot, where(subject), hosts.MTU)
        # One failed path does not say which of its ends is at fault.
        is_narrowed = subject == "cluster" or len(ends(paths)) > 2
        yield Claim(
            subject,
            f"Full-size packets are lost on {where(subject)}: the MTU is too low on the way.",
            evidence + proof,
            f"{fix}.",
            "certain" if proof or (sizes and is_narrowed) else "likely",
            width=len(ends(paths)) if subject == "cluster" else 1,
        )


@rule("network.slow", THROUGHPUT)
def slow(snapshot: Snapshot) -> Iterator[Claim]:
    """A stream between nodes stays below the stack's floor. Without a floor, one far below the rest is a warning."""
    seen = snapshot.seen(THROUGHPUT)
    if not (streams := seen["streams"]):
        return
    median = statistics.median(stream["gbps"] for stream in streams)
    limit = speeds.limit(streams, seen["floor"])
    usual = f"the floor is {limit:g} Gbit/s" if seen["floor"] else f"the median is {median:.3g} Gbit/s"
    for subject, own in narrowed([stream for stream in streams if stream["gbps"] < limit], streams).items():
        yield Claim(
            subject,
            f"Pod traffic is slow on {where(subject)}.",
            [*at_most(f"{each['from']} to {each['to']}: {each['gbps']:.3g} Gbit/s" for each in own), usual],
            "Look at the link's speed and errors, at traffic shaping, and at what else uses the link.",
            "likely",
            "error" if seen["floor"] else "warning",
            follows=links.on(links.NO_LARGE_PACKETS, ends(own)),
        )


@rule("network.service-unreachable", SERVICES)
def service_unreachable(snapshot: Snapshot) -> Iterator[Claim]:
    """A new Service's address does not lead to its pod. If the pod's own address works, kube-proxy is at fault."""
    seen = snapshot.seen(SERVICES)
    direct = [path for path in seen["paths"] if path["direct"] == "ok"]
    for subject, paths in narrowed(failed(direct), direct).items():
        sources = {path["from"] for path in paths}
        if len(sources) == 1:  # it holds the Service rules
            subject = f"node/{next(iter(sources))}"
        pods = [pod for pod in seen["troubled_pods"] if pod["node"] in sources]
        yield Claim(
            subject,
            f"New Services do not work on {where(subject)}: kube-proxy is dead or stale.",
            [
                *at_most(map(line, paths)),
                "the same pods answer on their own addresses",
                *at_most(f"{pod['name']} is {pod['trouble']}" for pod in pods),
            ],
            f"Restart kube-proxy, or what stands in for it, on {where(subject)}, and read its log.",
            "likely",
            width=len(sources),
        )


@rule("network.service-pods-unreachable", SERVICES)
def service_pods_unreachable(snapshot: Snapshot) -> Iterator[Claim]:
    """A Service does not lead to its pod, and neither does the pod's own address."""
    seen = snapshot.seen(SERVICES)
    for subject, paths in narrowed(failed(failed(seen["paths"]), "direct"), seen["paths"]).items():
        yield Claim(
            subject,
            f"Services fail to or from {where(subject)}, as the pods' own addresses do.",
            at_most(map(line, paths)),
            "The pod network is at fault, and not kube-proxy: run network.pairs.",
            "likely",
            follows=[
                *links.on(links.NO_TRAFFIC, ends(paths)),
                ("network.policy-blocks", f"namespace/{seen['namespace']}"),
            ],
        )
