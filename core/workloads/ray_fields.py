"""The fields of a RayJob that KubeRay takes only together, or never together. The API server accepts them all."""

from collections.abc import Iterator

from seatrial.workloads.records import Object, Problem

NEED_SHUTDOWN = {"suspend": "be suspended", "ttlSecondsAfterFinished": "have a ttlSecondsAfterFinished"}
NOT_WITH_SIDECAR = ("submitterPodTemplate", "submitterConfig", "clusterSelector")
NOT_WITH_SHARED_CLUSTER = ("suspend", "backoffLimit")


def conflicts(spec: Object) -> Iterator[Problem]:
    if "rayClusterSpec" not in spec and "clusterSelector" not in spec:
        fix = "Add a rayClusterSpec, or a clusterSelector that names a cluster which exists."
        yield Problem(path=("spec",), summary="The RayJob has no cluster to run on.", fix=fix)
    for key, action in NEED_SHUTDOWN.items():
        if spec.get(key) and not spec.get("shutdownAfterJobFinishes"):
            yield Problem(
                path=("spec", key),
                summary=f"A RayJob can {action} only if its cluster is shut down when it finishes.",
                fix="Write this beside it:",
                snippet="shutdownAfterJobFinishes: true",
            )
    if spec.get("submissionMode") == "SidecarMode":
        yield from _refused(spec, NOT_WITH_SIDECAR, beside="submissionMode: SidecarMode")
    if spec.get("clusterSelector"):
        yield from _refused(spec, NOT_WITH_SHARED_CLUSTER, beside="a clusterSelector")


def _refused(spec: Object, keys: tuple[str, ...], *, beside: str) -> Iterator[Problem]:
    for key in filter(spec.get, keys):
        summary = f"KubeRay refuses a RayJob that has both {key} and {beside}."
        yield Problem(path=("spec", key), summary=summary, fix="Remove one of the two.")
