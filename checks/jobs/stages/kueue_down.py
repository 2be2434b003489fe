"""A job's place in a queue means nothing while Kueue does not run."""

from collections.abc import Iterator

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.stages.stage import PODS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.operator.controllers import CONTROLLERS
from seatrial.checks.operator.discovery import KUEUE, is_running
from seatrial.names import KUEUE_LABEL


def waits_for_kueue(job: JobView) -> bool:
    is_gated = any(KUEUE in gate for pod in job.live for gate in pod["gates"])
    is_held = (job.state == "suspended" and KUEUE_LABEL in job.labels) or is_gated
    return is_held and not job.dry_run


@rule("job.kueue-down", PODS)
def kueue_down(job: JobView) -> Iterator[Claim]:
    """A job waits for Kueue to admit it, and Kueue is not running."""
    seen = CONTROLLERS.seen(job.snapshot)
    deployments = seen["operators"][KUEUE]["deployments"] if seen and KUEUE in seen["operators"] else []
    if waits_for_kueue(job) and deployments and not any(map(is_running, deployments)):
        name, namespace = deployments[0]["name"], deployments[0]["namespace"]
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} waits in a queue, and no job is admitted while Kueue is not running.",
            evidence=[f"the Deployment {name} in {namespace} has no ready pod"],
            fix=f"Get a pod of {name} in {namespace} Ready. The job keeps its place.",
            confidence="likely",
            lacks=Loss.CONTROLLER.on(f"operator/{KUEUE}"),
            merge_key=KUEUE,
        )
