"""`smoke.ray`: whether real Ray trains across two nodes, and what it learns is right."""

from collections.abc import Iterator

from seatrial.checks.cluster.scheduler import SCHEDULED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.stages.ray_submitter import ALLOW_OPERATOR
from seatrial.checks.smoke.causes import SMOKE_JOBS
from seatrial.checks.smoke.ray_job import TO_LAUNCH_RAY, RayTraining, observe
from seatrial.checks.smoke.records import namespace_of, nodes_of, results, unscheduled
from seatrial.checks.smoke.verification import VERIFIED, has_trained
from seatrial.workloads.ray import RAY_JOB


def summarize(seen: RayTraining) -> str:
    job = seen["jobs"][0]
    if not results(job):
        return "it did not finish"
    first = results(job)[0]
    loss = f"loss {first['losses'][0]:.3f} to {first['losses'][-1]:.3f}"
    return f"on {' and '.join(nodes_of(job))}: {loss}, Ray {first['version']}, no GPU"


RAY = Check(
    id="smoke.ray",
    statement="a RayJob trains across two nodes",
    observe=observe,
    summarize=summarize,
    rights=TO_LAUNCH_RAY,
    order=2,
    needs=(
        "network.pairs",
        "dns.names",
        "dns.headless",
        "network.packets",
        "network.policy",
        "mesh.proxy",
        "operator.jobs",
    ),
    has_trained=has_trained,
)
SMOKE_JOBS.include(RAY, part=lambda seen: seen)
VERIFIED.include(RAY, part=lambda seen: seen)
SCHEDULED.include(RAY, part=unscheduled)


@RAY.rule("smoke.ray-not-marked-done")
def not_marked_done(seen: RayTraining, snapshot: Snapshot) -> Iterator[Claim]:
    """A RayJob has trained, and KubeRay does not mark it as complete. Such a job keeps its nodes, or fails."""
    status, job = seen.get("status"), seen["jobs"][0]
    if not status or (status["job"], status["deployment"]) == ("SUCCEEDED", "Complete"):
        return
    namespace = namespace_of(job)
    lacks = Loss.CONTROLLER.on(f"operator/{RAY_JOB.operator}")
    if status["job"] == "SUCCEEDED":
        cause = "its submitter's Job has not completed"
        fix = f"Keep the submitter's pod free of sidecars that do not end, such as a mesh proxy in {namespace}."
        lacks += Loss.NO_SIDECAR.on(f"namespace/{namespace}")
    else:
        cause, fix = "it cannot read the job's state from the Ray head", ALLOW_OPERATOR
        lacks += on_nodes(nodes_of(job), Loss.TRAFFIC, Loss.NAMES)
    yield Claim(
        subject=f"namespace/{namespace}/{RAY_JOB.word}",
        summary=f"A RayJob trained in {namespace}, and KubeRay does not mark it as complete: {cause}.",
        evidence=[
            "its submitter has logged the result and exited with 0",
            f"its jobStatus is {status['job'] or 'empty'}, and its jobDeploymentStatus is {status['deployment']}",
        ],
        fix=fix,
        confidence="likely",
        lacks=lacks,
    )
