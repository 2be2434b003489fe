"""Which nodes can run the image of a framework."""

from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.kube.objects import name_of


def nodes_for_image(run: Run, *, title: str) -> list[str]:
    """Empty if we may not see the nodes. Upstream's image is for x86-64 alone; a mirror may hold one for others."""
    willing = [node for node in run.usable_nodes() if run.takes_jobs(node)] if if_allowed(run.nodes) else []
    fit = [name_of(node) for node in willing if node["status"]["nodeInfo"]["architecture"] == "amd64"]
    if not willing or (fit and run.scope.node in (None, *fit)):
        return fit
    if not run.mirror:
        raise NotObserved(
            "skipped",
            f"the {title} image is for x86-64 only; put one for these nodes in mirror.images or --image-mirror",
        )
    return list(map(name_of, willing))
