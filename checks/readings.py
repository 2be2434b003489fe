"""The versions and the speeds in a snapshot, by names that are the same from run to run."""

import statistics
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from seatrial.checks.cluster.control_plane import CONTROL_PLANE
from seatrial.checks.cluster.hosts import HOSTS
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.gpu.compute import CHECK as COMPUTE
from seatrial.checks.jobs.records import JOBS
from seatrial.checks.jobs.view import views_in
from seatrial.checks.network.throughput import THROUGHPUT
from seatrial.checks.report.wording import counted
from seatrial.checks.smoke.pytorch import PYTORCH
from seatrial.checks.smoke.verification import has_trained


class Speed(NamedTuple):
    value: float
    unit: str


def versions(snapshot: Snapshot) -> dict[str, str]:
    """What was not observed is left out."""
    found = {"seatrial": snapshot.origin.version, "Kubernetes": snapshot.origin.kubernetes}
    if control_plane := CONTROL_PLANE.seen(snapshot):
        found["kubelet"] = _on_nodes(version for version, nodes in control_plane["kubelets"].items() for _ in nodes)
    if computed := COMPUTE.seen(snapshot):
        proofs = [each["proof"] for each in computed["proofs"]]
        found["NVIDIA driver"] = _on_nodes(proof["driver"] for proof in proofs)
        found["CUDA"] = _on_nodes(proof["cuda"] for proof in proofs)
    if hosts := HOSTS.seen(snapshot):
        found["NVIDIA driver on the hosts"] = _on_nodes(host["driver"] for host in hosts["hosts"].values())
    found |= {part["subject"]: ", ".join(part["images"]) for part in snapshot.parts}
    for job in views_in(snapshot) if JOBS in snapshot.checks else ():
        found[job.subject] = ", ".join(sorted({job.main(pod)["image"] or "" for pod in job.pods}))
    return {name: version for name, version in found.items() if version}


def speeds(snapshot: Snapshot) -> dict[str, Speed]:
    found = {}
    if (throughput := THROUGHPUT.seen(snapshot)) and throughput["streams"]:
        rates = [stream["gbps"] for stream in throughput["streams"]]
        found["median stream between nodes"] = Speed(statistics.median(rates), "Gbit/s")
        found["slowest stream between nodes"] = Speed(min(rates), "Gbit/s")
    if (training := PYTORCH.seen(snapshot)) and has_trained(training):
        measured = [result["nccl"] for job in training["jobs"] for result in job["results"].values()]
        if rates := [nccl["gbps"] for nccl in measured if nccl]:
            found["NCCL bus bandwidth"] = Speed(min(rates), "Gbit/s")
        found["time to train the PyTorch job"] = Speed(snapshot.checks[PYTORCH.id].seconds, "s")
    return found


def _on_nodes(versions: Iterable[str | None]) -> str:
    """The nodes are counted only if they differ, so that a cluster that has grown shows no change."""
    counts = Counter(filter(None, versions))
    if len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{version} on {counted(count, 'node')}" for version, count in sorted(counts.items()))
