"""What a job needs from the platform. A claim that lacks one of these is explained by whatever takes it away."""

from seatrial.checks.cluster.leases import CONTROLLER_MANAGER
from seatrial.checks.engine.links import CLUSTER, Link, Loss, on_nodes
from seatrial.checks.jobs.view import JobView


def of_operator(job: JobView) -> list[Link]:
    """What it needs in order to get its pods."""
    if job.kind.controller == CONTROLLER_MANAGER:
        return Loss.CONTROLLERS.on(CLUSTER)
    operators = [*job.kind.operators(), *job.kind.rival_operators]
    if job.kind.group.endswith("volcano.sh"):
        operators.append("volcano")
    return [Link(Loss.CONTROLLER, f"operator/{name}") for name in operators]


def between_ranks(job: JobView) -> list[Link]:
    """What its ranks need in order to meet."""
    if len(job.pods) < 2 or not job.kind.ranks_meet(job.body):
        return []
    namespace = f"namespace/{job.namespace}"
    needs = [*Loss.TRAFFIC.on(namespace), *Loss.RANDOM_PORTS.on(namespace)]
    if len(job.nodes) > 1:
        needs += on_nodes(job.nodes, Loss.TRAFFIC, Loss.OLD_PODS_TRAFFIC, Loss.LARGE_PACKETS, Loss.RANDOM_PORTS)
    else:
        needs += on_nodes(job.nodes, Loss.LOCAL_TRAFFIC)
    if not job.last_progress:  # ranks that have trained look up no more names
        needs += on_nodes(job.nodes, Loss.NAMES) + Loss.NAMES.on(namespace)
    return needs
