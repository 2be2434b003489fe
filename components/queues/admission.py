"""Kueue's webhooks. They see only the teams' namespaces, and of pods only those that no queue has counted yet."""

from collections.abc import Sequence
from dataclasses import replace

from seatrial.components.queues.kinds import CLUSTER_QUEUES, COHORTS, FLAVORS, WORKLOADS
from seatrial.components.webhooks import Configuration, Webhook
from seatrial.devices import GPU_RESOURCE
from seatrial.kube import JOBS, PODS, Resource
from seatrial.names import RUN_LABEL
from seatrial.products.kueue import GROUP, MANAGED_LABEL, QUEUE_LABEL

MUTATING, VALIDATING = (f"kueue-{verb}-webhook-configuration" for verb in ("mutating", "validating"))
ADMITTED_LABEL = f"{GROUP}/podset"  # Kueue puts it in the pod templates of a job that it admits


def _labelled(key: str) -> str:
    return f"(has(object.metadata.labels) && '{key}' in object.metadata.labels)"


def _asks_for_gpus(containers: str) -> str:
    """By limits, since a request for a device is valid only beside an equal limit."""
    asks = f"has(c.resources) && has(c.resources.limits) && '{GPU_RESOURCE}' in c.resources.limits"
    return f"(has(object.spec.{containers}) && object.spec.{containers}.exists(c, {asks}))"


def _autoscales(spec: str) -> str:
    return f"(has({spec}) && has({spec}.enableInTreeAutoscaling) && {spec}.enableInTreeAutoscaling)"


def _has_newer_train_job_fields() -> str:
    """Those that Trainer has added since v2.2, the one that Kueue knows."""
    pod = "j.?template.?spec.?template.?spec"
    tests = [f"{pod}.?{key}.hasValue()" for key in ("terminationGracePeriodSeconds", "schedulerName", "resourceClaims")]
    tests += [f"{pod}.?{key}.orValue([]).exists(c, has(c.resources))" for key in ("containers", "initContainers")]
    jobs = "p.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])"
    patched = f"object.?spec.?runtimePatches.orValue([]).exists(p, {jobs}.exists(j, {' || '.join(tests)}))"
    return f"({patched} || object.?spec.?trainer.?resourceClaimsPerNode.hasValue())"


NAMES_A_QUEUE = _labelled(QUEUE_LABEL)
# The probes of `check` must run while Kueue is down, and must never preempt a job.
IS_NO_PROBE = f"{NAMES_A_QUEUE} || !{_labelled(RUN_LABEL)}"
# By kind, in CEL: which new objects go to Kueue. Of any other kind, all do.
CONDITIONS = {
    JOBS.kind: {"is-no-probe": IS_NO_PROBE},
    PODS.kind: {
        "is-no-probe": IS_NO_PROBE,
        "needs-a-queue": f"{NAMES_A_QUEUE} || {_asks_for_gpus('containers')} || {_asks_for_gpus('initContainers')}",
        # So an admitted job can replace a pod while Kueue is down.
        "is-not-admitted": f"!(has(object.metadata.ownerReferences) && {_labelled(ADMITTED_LABEL)})",
    },
    # Kueue would refuse a Ray cluster that has no fixed size. Its pods are queued one by one instead.
    "RayCluster": {"has-a-size": f"{NAMES_A_QUEUE} || !{_autoscales('object.spec')}"},
    "RayJob": {"has-a-size": f"{NAMES_A_QUEUE} || !(has(object.spec) && {_autoscales('object.spec.rayClusterSpec')})"},
    # Kueue would drop these fields, and JobSet would then refuse to start the job.
    "TrainJob": {"is-understood": f"{NAMES_A_QUEUE} || !{_has_newer_train_job_fields()}"},
}


def configurations(kinds: Sequence[Resource], teams: Sequence[str]) -> list[Configuration]:
    # Those of its own kinds fail open, so that `up` can mend a Kueue that is down.
    mutating = [replace(_webhook("mutate", kind), fail_open=True) for kind in (CLUSTER_QUEUES, FLAVORS, WORKLOADS)]
    own = (CLUSTER_QUEUES, COHORTS, FLAVORS, WORKLOADS)
    validating = [replace(_webhook("validate", kind), fail_open=True) for kind in own]
    for kind in (*kinds, PODS) if teams else ():
        conditions = CONDITIONS.get(kind.kind, {})
        mutating.append(replace(_webhook("mutate", kind), only_in=teams, only_if=conditions))
        label = MANAGED_LABEL if kind == PODS else QUEUE_LABEL
        validating.append(replace(_webhook("validate", kind), only_in=teams, only_with_label=label))
    return [Configuration(MUTATING, mutating, mutating=True), Configuration(VALIDATING, validating)]


def _webhook(verb: str, resource: Resource) -> Webhook:
    kind, version = resource.kind.lower(), resource.api_version.rpartition("/")[2]
    path = f"/{verb}-{resource.group.replace('.', '-')}-{version}-{kind}"
    operations = ("CREATE",) if verb == "mutate" else ("CREATE", "UPDATE")
    # Upstream ends these names in kb.io, as JobSet does, so that a refusal could be either's.
    return Webhook(f"{verb[0]}{kind}.{GROUP}", path, [resource], operations)
