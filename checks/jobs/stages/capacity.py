"""The nodes have room for the job's pods. For a job from a file these are warnings, since that can change."""

from collections.abc import Iterator
from typing import NamedTuple

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import node_fit
from seatrial.checks.jobs.cluster_records import Holder
from seatrial.checks.jobs.records import Pod
from seatrial.checks.jobs.scheduler_messages import scarce_in
from seatrial.checks.jobs.stages import unschedulable
from seatrial.checks.jobs.stages.stage import PLACED
from seatrial.checks.jobs.stages.unschedulable import Obstacle, blocked_pod, lacked_of_nodes, scheduler_evidence
from seatrial.checks.jobs.suspension import suspend_command
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.devices import GPU_RESOURCE
from seatrial.quantities import written
from seatrial.workloads import Path


class Misfit(NamedTuple):
    """A pod that does not fit."""

    pod: Pod
    evidence: list[str]
    path: Path  # of its template


def _misfits(job: JobView, obstacle: Obstacle) -> Iterator[Misfit]:
    """Of a live job its first unschedulable pod, and of a file one for each role."""
    roles = {role.name: role for role in job.spec.roles}
    if blocked := blocked_pod(job, obstacle):
        path = roles[blocked["role"]].path if blocked["role"] in roles else ()
        yield Misfit(blocked, scheduler_evidence(job, blocked), path)
    for name, pod in job.dry_run_pods:
        role = roles[name]
        if "queue" in job.record and obstacle is not Obstacle.TOO_BIG:  # it would wait its turn, and hold nothing
            continue
        if unschedulable.gpu_shortage(job, pod, replicas=role.replicas) is obstacle:
            yield Misfit(pod, [f"it has {counted(role.replicas, f'{name} pod')}"], role.path)


def _free_gpus(job: JobView, pod: Pod) -> list[str]:
    nodes = sorted(unschedulable.usable_gpu_nodes(job, pod), key=lambda node: -node["free"])
    if not nodes or not pod["gpus"]:
        return []
    counts = (f"{node['free']} on {node['name']}" for node in nodes)
    return [f"free GPUs: {listed(counts)}"]


def _amount(resource: str, thousandths: int) -> str:
    if resource == GPU_RESOURCE:
        return counted(thousandths // 1000, "GPU")
    return f"{written(resource, thousandths)} of {resource}"


def _describe_holder(holder: Holder, resource: str) -> str:
    held = _amount(resource, holder["requests"][resource])
    return f"{holder['name']} in {holder['namespace']} holds {held} on {listed(holder['nodes'])}"


@rule("job.too-big", PLACED, owner="job")
def too_big(job: JobView) -> Iterator[Claim]:
    """A pod asks for more of a resource than any node has. For a file it is a warning, since a node may be added."""
    for pod, evidence, path in _misfits(job, Obstacle.TOO_BIG):
        excess, fix = _excess(job, pod)
        if pod["selector"]:
            evidence.append(f"only nodes with {unschedulable.describe_selector(pod)} count")
        yield Claim(
            subject=job.subject,
            summary=f"A pod of {job.title} asks for {excess}.",
            evidence=evidence,
            fix=fix,
            confidence="likely" if job.facts["nodes"] is None else "certain",
            lacks=lacked_of_nodes(job, pod),
            severity="warning" if job.dry_run else "error",
            path=path,
        )


def _excess(job: JobView, pod: Pod) -> tuple[str, str]:
    """The words that follow "it asks for", and the fix."""
    scarce = [name for name in scarce_in(pod["unschedulable"]) if name in pod["requests"]] or [GPU_RESOURCE]
    asked = {name: _amount(name, pod["requests"].get(name, 0)) for name in scarce}
    offers = [node_fit.allocatable(node) for node in unschedulable.worker_nodes(job, pod)]
    if job.facts["nodes"] is None:
        fix = "Ask for less in each pod, and make sure that the resource's name is right. Waiting will not help."
        return f"{listed(asked.values())}, which no node that it may use could give even if it were empty", fix
    for name in scarce:
        most = max((offer[name] for offer in offers), default=0)
        if pod["requests"].get(name, 0) <= most:
            continue
        if most:
            fix = f"Ask for at most {written(name, most)} in each pod, with more replicas."
            return f"{asked[name]}, and no node has more than {written(name, most)}", fix
        fix = "Run it where there are such nodes, or have their device plugin installed or repaired."
        if devices := sorted({each for offer in offers for each, amount in offer.items() if amount and "/" in each}):
            fix = f"Ask for a resource that the nodes offer: {listed(devices)}. Or have its device plugin installed."
        return f"{asked[name]}, and no node offers {name}", fix
    return f"{listed(asked.values())}, and no one node has all of that", "Ask for less in each pod, with more replicas."


@rule("job.gpus-scattered", PLACED)
def gpus_scattered(job: JobView) -> Iterator[Claim]:
    """Enough GPUs are free in all, but too few nodes have as many as one pod asks for. For a file it is a warning."""
    for pod, evidence, path in _misfits(job, Obstacle.GPUS_SCATTERED):
        yield Claim(
            subject=job.subject,
            summary=f"The free GPUs are scattered: too few nodes have the {pod['gpus']} that a pod of {job.title} "
            "asks for.",
            evidence=evidence + _free_gpus(job, pod),
            fix="Ask for fewer GPUs in each pod, with more replicas, or have small pods moved together.",
            confidence="certain",
            severity="warning" if job.dry_run else "error",
            path=path,
            merge_key="gpus",
        )


@rule("job.block-each-other", PLACED)
def block_each_other(job: JobView) -> Iterator[Claim]:
    """Several jobs have each got some of their pods placed, and each waits for what the others hold."""
    if not (pod := blocked_pod(job, Obstacle.DEADLOCK)):
        return
    rivals = unschedulable.rivals(job, pod)
    names = dict.fromkeys(holder["name"] for holder, _ in rivals)
    waits = (f"{_describe_holder(holder, resource)}, and waits for more" for holder, resource in rivals)
    fix = "Suspend or delete one of them, so that the other can start"
    if command := suspend_command(job, suspend=True):
        fix += f", as with `{command}`, which deletes this job's pods"
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} and {listed(names)} block each other: each holds a part of the {rivals[0][1]}, and waits "
        "for the rest.",
        evidence=[*scheduler_evidence(job, pod), *at_most(waits)],
        fix=f"{fix}. A queue or a gang scheduler, such as Kueue or Volcano, starts a job only when all of it fits.",
        confidence="likely",  # the other may be elastic, or a third may end and make room
        merge_key=" ".join(sorted([job.title, *names])),
    )


@rule("job.no-room", PLACED)
def no_room(job: JobView) -> Iterator[Claim]:
    """The nodes have no room for all of a job's pods, so those that got a node wait. For a file it is a warning."""
    for pod, evidence, path in _misfits(job, Obstacle.NO_ROOM):
        scarce = scarce_in(pod["unschedulable"]) or [GPU_RESOURCE]
        if asked := [_amount(name, pod["requests"][name]) for name in scarce if name in pod["requests"]]:
            evidence.append(f"it asks for {listed(asked)}")
        evidence += _free_gpus(job, pod)
        for name in scarce:
            evidence += at_most((_describe_holder(each, name) for each in unschedulable.holders(job, pod, name)), 4)
        if idle := unschedulable.nodes_out_of_service(job, pod):
            evidence.append(f"there is room on {listed(node['name'] for node in idle)}, which is out of service")
        fix = (
            "Ask for less, or wait for other jobs to end. A queue such as Kueue starts a job only when all of it fits."
        )
        if unschedulable.outgrows_nodes(job, pod):
            most = node_fit.capacity_for(pod, unschedulable.usable_nodes(job, pod))
            evidence.append(f"the nodes that it may use could hold {counted(int(most), 'such pod')} if they were empty")
            fix = "Ask for fewer replicas or for less in each, or have nodes added. Waiting will not help."
        placed = sum(bool(each["node"]) for each in job.live)
        how_many = f"only {placed} of the {job.replicas}" if placed else "too few"
        yield Claim(
            subject=job.subject,
            summary=f"There is room for {how_many} pods of {job.title}: the nodes are short of {listed(scarce)}.",
            evidence=evidence,
            fix=fix,
            confidence="likely" if job.facts["nodes"] is None else "certain",
            lacks=lacked_of_nodes(job, pod),
            severity="warning" if job.dry_run else "error",
            path=path,
            merge_key=listed(scarce),
        )
