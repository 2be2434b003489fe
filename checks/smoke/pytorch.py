"""`smoke.pytorch`: whether real PyTorch trains across two nodes, and what it learns is right."""

from collections.abc import Iterator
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
from seatrial.checks.smoke.pytorch_job import TorchResult, Training, observe
from seatrial.checks.smoke.records import SmokeJob, kind_name, nodes_of, results, unscheduled
from seatrial.checks.smoke.runtime_rules import describe_flaws
from seatrial.checks.smoke.verification import VERIFIED, has_trained
from seatrial.workloads import TRAIN_JOB


def summarize(seen: Training) -> str:
    lines = []
    for job in seen["jobs"]:
        line = _summarize_job(seen, job)
        lines.append(f"as a {kind_name(job)}, {line}" if kind_name(job) == TRAIN_JOB.kind else line)
    return ("; ".join(lines) or "no job was submitted") + describe_flaws(seen)


def _summarize_job(seen: Training, job: SmokeJob[TorchResult]) -> str:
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
VERIFIED.include(PYTORCH, part=lambda seen: seen)
SCHEDULED.include(PYTORCH, part=unscheduled)
USES_GPUS.include(PYTORCH, part=lambda seen: seen)


@PYTORCH.rule("smoke.nccl-slow")
def nccl_slow(seen: Training, snapshot: Snapshot) -> Iterator[Claim]:
    """On real GPUs, the bus bandwidth of NCCL's all-reduce is below the setting `floors.ncclGbps`."""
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
