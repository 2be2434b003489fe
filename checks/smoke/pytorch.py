"""`smoke.pytorch`: whether real PyTorch trains across two nodes, and what it learns is right."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial.checks.cluster.scheduler import SCHEDULED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.gpu import gpu_pods
from seatrial.checks.gpu.untested import USES_GPUS
from seatrial.checks.report.results import Report
from seatrial.checks.smoke.causes import SMOKE_JOBS
from seatrial.checks.smoke.launch import TO_LAUNCH
from seatrial.checks.smoke.pytorch_job import RankResult, Training, observe
from seatrial.checks.smoke.records import SmokeJob, kind_name, nodes_of, results, unscheduled
from seatrial.checks.smoke.runtime_rules import describe_flaws
from seatrial.workloads import TRAIN_JOB

LOSS_MUST_FALL_TO = 0.5  # of its first value
TOLERANCE = 1e-9  # the job computes in float64


def summarize(seen: Training) -> str:
    lines = []
    for job in seen["jobs"]:
        line = _summarize_job(seen, job)
        lines.append(f"as a {kind_name(job)}, {line}" if kind_name(job) == TRAIN_JOB.kind else line)
    return ("; ".join(lines) or "no job was submitted") + describe_flaws(seen)


def _summarize_job(seen: Training, job: SmokeJob[RankResult]) -> str:
    if not results(job):
        return "it did not finish"
    first = results(job)[0]
    hardware = "one GPU each" if seen["gpu"] else f"no GPU{seen['gpu_remark']}"
    if first["simulated_gpu"]:
        hardware = "one simulated GPU each"
    backend = first["backend"]
    if nccl := first["nccl"]:
        backend += f" over {nccl['transport']} at {nccl['gbps']:.3g} Gbit/s"
    loss = f"loss {first['losses'][0]:.3f} to {first['losses'][-1]:.3f}"
    return f"on {' and '.join(nodes_of(job))}: {loss}, {backend}, {hardware}"


def has_trained(seen: Training) -> bool:
    return any(map(results, seen["jobs"])) and not any(_errors_in(results(job)) for job in seen["jobs"])


def add_losses(seen: Training, report: Report) -> Report:
    """Those of the first job's ranks."""
    if not seen["jobs"]:
        return report
    return replace(report, losses=tuple(tuple(result["losses"]) for result in results(seen["jobs"][0])))


PYTORCH = Check(
    id="smoke.pytorch",
    statement="a PyTorchJob trains across two nodes",
    observe=observe,
    summarize=summarize,
    rights=(*TO_LAUNCH, *gpu_pods.RIGHTS),
    order=1,
    needs=(
        "network.pairs",
        "dns.names",
        "dns.headless",
        "network.packets",
        "network.policy",
        "mesh.proxy",
        "operator.jobs",
        "gpu.allocation",
        "gpu.compute",
    ),
    holds_gpus=True,
    has_trained=has_trained,
    add_to_report=add_losses,
)
SMOKE_JOBS.include(PYTORCH, part=lambda seen: seen)
SCHEDULED.include(PYTORCH, part=unscheduled)
USES_GPUS.include(PYTORCH, part=lambda seen: seen)


@PYTORCH.rule("smoke.wrong-result")
def wrong_result(seen: Training, snapshot: Snapshot) -> Iterator[Claim]:
    """The job finished, but the loss did not fall, the ranks disagree, or they differ from a single process."""
    for job in seen["jobs"]:
        if evidence := _errors_in(results(job)):
            nodes = " and ".join(nodes_of(job))
            yield Claim(
                subject="cluster",
                summary=f"The {kind_name(job)} finished with a wrong result.",
                evidence=evidence,
                fix=f"Do not train on {nodes} until their GPUs, memory and network cards have been tested.",
                confidence="certain",
            )


def _errors_in(ranks: Sequence[RankResult]) -> list[str]:
    errors = []
    places = [(result["rank"], result["world_size"]) for result in ranks]
    if sorted(places) != [(rank, len(ranks)) for rank in range(len(ranks))]:
        errors.append("the ranks did not form one group: " + ", ".join(f"{rank} of {size}" for rank, size in places))
    for result in ranks:
        rank, first, last = result["rank"], result["losses"][0], result["losses"][-1]
        if not last <= first * LOSS_MUST_FALL_TO:  # also true of NaN
            errors.append(f"the loss of rank {rank} went from {first:.4g} to {last:.4g}")
        if result is not ranks[0] and (gap := _largest_gap(result["weights"], ranks[0]["weights"])) > 0:
            errors.append(f"the weights of ranks {ranks[0]['rank']} and {rank} differ by {gap:.3g}")
        if (gap := _largest_gap(result["weights"], result["single_process_weights"])) > TOLERANCE:
            errors.append(f"the weights of rank {rank} differ from a single process's by {gap:.3g}")
    return errors


def _largest_gap(one: list[float], other: list[float]) -> float:
    if len(one) != len(other) or not one or not all(map(math.isfinite, one + other)):
        return math.inf
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


@PYTORCH.rule("smoke.nccl-slow")
def nccl_slow(seen: Training, snapshot: Snapshot) -> Iterator[Claim]:
    """On real GPUs, the bus bandwidth of NCCL's all-reduce stays below the stack's floor."""
    floor = seen["floor"]
    measured = [result["nccl"] for job in seen["jobs"] for result in results(job) if result["nccl"]]
    if not floor or not measured or (best := max(each["gbps"] for each in measured)) >= floor:
        return
    transport = measured[0]["transport"]
    nodes = " and ".join(sorted({node for job in seen["jobs"] for node in nodes_of(job)}))
    fix = "Repair any link of the fabric that is slow or counts errors, and turn GPUDirect on."
    if "Socket" in transport:
        fix = "NCCL uses plain sockets. This job asks for no RDMA device, so give pods one by default."
    yield Claim(
        subject="cluster",
        summary=f"NCCL reaches {best:.3g} Gbit/s between {nodes}, and the floor is {floor:g}.",
        evidence=[f"its transport is {transport}"],
        fix=fix,
        confidence="likely",
    )
