"""What is valid, and does not do what its author meant."""

import json
import posixpath
from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.report.wording import counted, dotted, listed
from seatrial.checks.spec.spec import SPEC, Spec
from seatrial.devices import gpus_of
from seatrial.meshes import OPT_OUTS
from seatrial.workloads import Object, Role

HOSTNAME = "kubernetes.io/hostname"
REQUIRED, PREFERRED = (f"{need}DuringSchedulingIgnoredDuringExecution" for need in ("required", "preferred"))
SHM_SNIPPET = """volumes: [{name: shm, emptyDir: {medium: Memory}}]  # in the pod's spec
volumeMounts: [{name: shm, mountPath: /dev/shm}]  # in its container"""


def misplaced_opt_outs(spec: Spec) -> list[tuple[str, str]]:
    """The section and key of each mesh opt-out that is on the job's own metadata, and not on every pod template."""

    def lacks(role: Role, key: str) -> bool:
        return key not in role.metadata("labels") and key not in role.metadata("annotations")

    return [
        (section, key)
        for section in ("labels", "annotations")
        for key, opt_out in OPT_OUTS.items()
        if (spec.metadata.get(section) or {}).get(key) == opt_out.value
        if any(lacks(role, key) for role in spec.roles)
    ]


def opt_out_snippet(key: str) -> str:
    opt_out = OPT_OUTS[key]
    return f'metadata:\n  {opt_out.section}:\n    {key}: "{opt_out.value}"'


@rule("job.opt-out-misplaced", SPEC, owner="job")
def opt_out_misplaced(spec: Spec) -> Iterator[Claim]:
    """The mesh opt-out is on the job's own metadata, which its pods do not inherit. This is a warning."""
    if misplaced := misplaced_opt_outs(spec):
        section, key = misplaced[0]
        yield spec.claim(
            ("metadata", section, key),
            summary=f"{key} does nothing on the job itself: its pods still join the mesh.",
            fix=f"Put it under each of {listed(dotted(role.path) for role in spec.roles)}:",
            snippet=opt_out_snippet(key),
            confidence="certain",
            severity="warning",
        )


def has_shm(pod: Object) -> bool:
    """Whether the pod's /dev/shm is anything but the container runtime's default."""
    mounts = (mount for container in pod.get("containers") or [] for mount in container.get("volumeMounts") or [])
    mounted = {posixpath.normpath(mount.get("mountPath", "")) for mount in mounts}
    return bool(pod.get("hostIPC") or {"/dev", "/dev/shm"} & mounted)


@rule("job.small-shm", SPEC, owner="job")
def small_shm(spec: Spec) -> Iterator[Claim]:
    """A pod with several GPUs keeps the default /dev/shm of 64 MB, of which NCCL takes 33 MB for each rank. This is a
    warning."""
    if spec.kind.adds_shm:
        return
    for role in spec.roles:
        gpus = gpus_of(role.pod)
        if gpus > 1 and not has_shm(role.pod):
            yield spec.claim(
                (*role.path, "spec", "containers", 0),
                summary=f"The {role.name} has {gpus} GPUs and the default /dev/shm of 64 MB, too little for NCCL.",
                fix="Mount memory there. Add to these lists:",
                snippet=_shm_snippet(role.pod),
                confidence="likely",
                severity="warning",
            )


def _shm_snippet(pod: Object) -> str:
    volumes = {volume.get("name"): volume for volume in pod.get("volumes") or []}
    if "shm" not in volumes:
        return SHM_SNIPPET
    if (volumes["shm"].get("emptyDir") or {}).get("medium") == "Memory":
        return SHM_SNIPPET.splitlines()[1]  # only the mount is missing
    return SHM_SNIPPET.replace("name: shm", "name: shm-in-memory")


def _node_affinity(role: Role) -> Object:
    return (role.pod.get("affinity") or {}).get("nodeAffinity") or {}


def weighs_nodes(role: Role) -> bool:
    """Whether its preferred node affinity seems meant to share the pods out, and not to name a second choice."""
    terms = _node_affinity(role).get(PREFERRED) or []
    is_spread = role.pod.get("topologySpreadConstraints") or "podAntiAffinity" in (role.pod.get("affinity") or {})
    if role.replicas < 2 or len(terms) < 2 or is_spread:
        return False
    preferences = [term.get("preference") or {} for term in terms]
    keys = {each.get("key") for own in preferences for each in own.get("matchExpressions") or []}
    return keys <= {HOSTNAME} or sum(term.get("weight", 0) for term in terms) == role.replicas


def spreading(spec: Spec, role: Role) -> Object:
    """The pod fields that spread a role. The nodes become required, or any other idle node would count as skew."""
    own = _node_affinity(role)
    required = own.get(REQUIRED) or {"nodeSelectorTerms": [term.get("preference") for term in own[PREFERRED]]}
    keys = [spec.kind.job_label, *spec.kind.role_labels[:1]] if spec.kind.job_label else [*role.metadata("labels")]
    constraint = {
        "maxSkew": 1,
        "topologyKey": HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {},
        "matchLabelKeys": keys,
    }
    affinity = role.pod["affinity"] | {"nodeAffinity": {REQUIRED: required, PREFERRED: own[PREFERRED]}}
    return {"topologySpreadConstraints": [constraint], "affinity": affinity}


def not_a_ratio(spec: Spec, role: Role) -> Claim:
    weights = " and ".join(str(term.get("weight")) for term in _node_affinity(role)[PREFERRED])
    return spec.claim(
        (*role.path, "spec", "affinity", "nodeAffinity", PREFERRED),
        summary=f"The weights {weights} are scores, not a ratio: all {counted(role.replicas, role.name + ' pod')} go "
        "to the best node while it has room.",
        evidence=["a Deployment's pods are spread by default, and a job's are not"],
        fix=f"To spread them evenly over those nodes, and use no others, put this in {dotted(role.path)}.spec:",
        snippet="\n".join(f"{key}: {json.dumps(value)}" for key, value in spreading(spec, role).items()),
        confidence="certain",
        severity="warning",
    )


@rule("job.weights-are-no-ratio", SPEC, owner="job")
def weights_are_no_ratio(spec: Spec) -> Iterator[Claim]:
    """A preferred node affinity has weights that seem meant to divide the pods between nodes. Weights do not do that,
    since each pod goes to the node with the best score. This is a warning."""
    return (not_a_ratio(spec, role) for role in spec.roles if weighs_nodes(role))


@rule("job.ssh-key-mode", SPEC, owner="job")
def ssh_key_mode(spec: Spec) -> Iterator[Claim]:
    """An MPI launcher has an fsGroup, which makes root's ssh key readable by the group, so ssh will not use it."""
    for problem in spec.kind.ssh_key_problems(spec.job):
        # The launcher may copy the key first, or use no ssh.
        yield spec.report(problem, confidence="likely", severity="warning")
