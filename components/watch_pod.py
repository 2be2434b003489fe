"""The watcher's pod, which meets the restricted level of Pod Security."""

from pulumi_kubernetes.core import v1 as core

from seatrial.checks.watch.scheduled import CLEAN_UP_SECONDS
from seatrial.components import overrides, pods
from seatrial.errors import UsageError
from seatrial.products.watcher import EVIDENCE_CLAIM, METRICS_PORT, NAME
from seatrial.quantities import quantity
from seatrial.settings import Settings
from seatrial.settings.watch import Evidence

VOLUME = "/evidence"
# Not the volume's root, which may hold lost+found.
FOLDER = f"{VOLUME}/bundles"
SHARE_FOR_BUNDLES = 0.8  # the kubelet evicts a pod whose emptyDir outgrows its limit


def pod(settings: Settings) -> core.PodSpecArgsDict:
    watch = settings.watch
    container: core.ContainerArgsDict = {
        "name": "watch",
        "image": watch.required_image(),
        "image_pull_policy": "IfNotPresent",
        "command": ["seatrial", "watch"],
        "args": arguments(settings),
        # A variable, so that `kubectl exec ... seatrial why` finds the evidence too.
        "env": [{"name": "SEATRIAL_EVIDENCE", "value": FOLDER}, {"name": "HOME", "value": "/tmp"}],
        "ports": [{"name": "metrics", "container_port": METRICS_PORT}],
        "resources": {"requests": {"cpu": "100m", "memory": "512Mi" if watch.check_every else "256Mi"}},
        "security_context": {**pods.unprivileged(), "read_only_root_filesystem": True},
        "readiness_probe": pods.readiness(METRICS_PORT, "/readyz", "HTTP"),
        "liveness_probe": pods.probe(METRICS_PORT, "/healthz", "HTTP", every=20, misses=6),
        "volume_mounts": [{"name": "evidence", "mount_path": VOLUME}, {"name": "tmp", "mount_path": "/tmp"}],
    }
    spec: core.PodSpecArgsDict = {
        **pods.placed_as_nobody(watch),
        "service_account_name": NAME,
        "termination_grace_period_seconds": CLEAN_UP_SECONDS + 15,
        "containers": [container],
        "volumes": [_volume(watch.evidence), {"name": "tmp", "empty_dir": {}}],
    }
    if watch.pull_secret:
        spec["image_pull_secrets"] = [{"name": watch.pull_secret}]
    return overrides.applied(spec, watch)


def arguments(settings: Settings) -> list[str]:
    watch = settings.watch
    namespaces = watch.followed(settings.teams)
    if not namespaces and not watch.all_namespaces:
        raise UsageError("seatrial:watch has nothing to follow: add a team, or set its namespaces or allNamespaces")
    words = [
        *(f"--namespace={name}" for name in namespaces),
        f"--metrics=:{METRICS_PORT}",
        f"--evidence-size={int(quantity(watch.evidence.size) * SHARE_FOR_BUNDLES) // 2**20}Mi",
        f"--evidence-days={watch.evidence.days}",
    ]
    if watch.check_every:  # with no options, it checks every team's namespace, or else the pod's own
        words += [f"--check-every={watch.check_every}", "--check-with="]
    return words


def _volume(evidence: Evidence) -> core.VolumeArgsDict:
    if evidence.volume == "claim":
        return {"name": "evidence", "persistent_volume_claim": {"claim_name": EVIDENCE_CLAIM}}
    return {"name": "evidence", "empty_dir": {"size_limit": evidence.size}}
