"""Training pods that get a mesh proxy: a sidecar, or the node's proxy of an ambient mesh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from typing_extensions import TypedDict

from seatrial import meshes
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Link, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import counted, listed
from seatrial.checks.smoke.trials import outcomes_in
from seatrial.checks.webhook.config import CONFIG
from seatrial.checks.webhook.dry_runs import TO_DRY_RUN, DryRun, dry_runs
from seatrial.checks.webhook.injection import sidecar_in
from seatrial.meshes import AMBIENT_OPT_OUT, ISTIO, ISTIO_DATAPLANE
from seatrial.names import GUARD, GUARD_WEBHOOK


class AdmittedPods(TypedDict):
    pods: list[DryRun]  # those that got as far as a pod: each has "pod" or "denied"
    namespaces: dict[str, dict[str, str]]  # the mesh labels of each
    incomplete: dict[str, str]


def observe(run: Run) -> AdmittedPods:
    """Dry-runs a job of each kind in each namespace, then a pod made from the admitted job, and reads that pod."""
    tried = run.shared(dry_runs)
    pods = [each for each in tried if "pod" in each or (each.get("of_pod") and "denied" in each)]
    why_not_tried = next((each["not_tried"] for each in tried if "not_tried" in each), "")
    if not pods and not why_not_tried:
        raise NotObserved("blocked", "blocked: no job is admitted")
    unseen = [name for name in run.namespaces if not any(each["namespace"] == name for each in pods)]
    return {
        "pods": pods,
        "namespaces": {name: _mesh_labels(run, name) for name in run.namespaces},
        "incomplete": dict.fromkeys(unseen, why_not_tried or "no job is admitted"),
    }


def _mesh_labels(run: Run, namespace: str) -> dict[str, str]:
    labels = run.shared(reads.namespace_labels, namespace)
    return {key: labels[key] for key in meshes.NAMESPACE_KEYS if key in labels}


def summarize(seen: AdmittedPods) -> str:
    admitted = [each["pod"] for each in seen["pods"] if "pod" in each]
    with_sidecar = sum(sidecar_in(pod) is not None for pod in admitted)
    return f"a sidecar in {with_sidecar or 'none'} of {counted(len(admitted), 'admitted pod')}"


PROXY = Check(
    id="mesh.proxy",
    statement="training pods get no mesh proxy",
    observe=observe,
    summarize=summarize,
    rights=TO_DRY_RUN,
    order=1,
)


@PROXY.rule("mesh.sidecar")
def sidecar(seen: AdmittedPods, snapshot: Snapshot) -> Iterator[Claim]:
    """Training pods in a namespace get a sidecar proxy, classic or native. It is a warning if test jobs train."""
    for namespace, pods in _by_namespace(filter(_gets_sidecar, seen["pods"])):
        first, labels = pods[0], seen["namespaces"][namespace]
        if "pod" in first and (found := sidecar_in(first["pod"])):
            mesh, what = found.mesh, f"a {found.style} mesh sidecar"
            field = "initContainers" if found.style == "native" else "containers"
            proof = f"an admitted pod of {listed(each['kind'] for each in pods)} has {mesh.proxy} in its {field}"
        else:
            mesh, what, proof = ISTIO, "a mesh sidecar", first["denied"]

        opt_out, command = mesh.opt_out, None
        fix = (
            f'Give each job\'s pod templates the {opt_out.section.removesuffix("s")} {opt_out.key}: "{opt_out.value}", '
            "or let the guard do that (seatrial:guard)."
        )
        if meshes.injects_sidecars(labels):
            fix += _about_leaving_the_mesh(namespace)
            no_mesh = [f"{key}={value}" for key, value in meshes.NAMESPACE_LABELS["none"].items()]
            command = kubectl("label", "namespace", namespace, *no_mesh, "--overwrite")

        trained = outcomes_in(snapshot, namespace)
        is_harmless = bool(trained) and all(trained)
        about_guard, lacks = _part_of_the_guard(snapshot, namespace)
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"Training pods in {namespace} get {what}{_effect(trained)}.",
            evidence=[
                proof,
                *(f"the namespace has the label {key}={value}" for key, value in labels.items()),
                *about_guard,
            ],
            fix=fix,
            fix_command=command,
            confidence="certain",
            severity="warning" if is_harmless else "error",
            takes=[Loss.NO_SIDECAR],
            lacks=lacks,
        )


def _effect(trained: Sequence[bool]) -> str:
    """Some jobs train behind a proxy, so only one that was tried here shows that ranks hang."""
    if not trained:
        return ", which can make ranks hang"
    return "" if all(trained) else ", which makes ranks hang"


def _gets_sidecar(tried: DryRun) -> bool:
    """A denial counts if it names an injected container, as Pod Security does with Istio's init container."""
    if "pod" in tried:
        return sidecar_in(tried["pod"]) is not None
    return ISTIO.container_prefix in tried["denied"]


@PROXY.rule("mesh.ambient")
def ambient(seen: AdmittedPods, snapshot: Snapshot) -> Iterator[Claim]:
    """Training pods in a namespace are in an ambient mesh, behind the node's proxy. A warning unless jobs fail."""
    in_mesh = (each for each in seen["pods"] if _is_ambient(each, seen["namespaces"][each["namespace"]]))
    for namespace, pods in _by_namespace(in_mesh):
        fix = (
            f"Label each job's pod templates {AMBIENT_OPT_OUT.key}: {AMBIENT_OPT_OUT.value}. "
            "The opt-out for sidecars has no effect on an ambient mesh."
        )
        command = None
        if meshes.is_ambient(pod_labels={}, namespace_labels=seen["namespaces"][namespace]):
            fix += _about_leaving_the_mesh(namespace)
            command = kubectl("label", "namespace", namespace, f"{ISTIO_DATAPLANE}-")

        jobs_fail = not all(outcomes_in(snapshot, namespace))
        about_guard, lacks = _part_of_the_guard(snapshot, namespace)
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"Training pods in {namespace} are in the ambient mesh, so all their traffic passes through "
            f"{meshes.AMBIENT_PROXY}.",
            evidence=[
                f"{ISTIO_DATAPLANE} is ambient for an admitted pod of {listed(each['kind'] for each in pods)}",
                *about_guard,
            ],
            fix=fix,
            fix_command=command,
            confidence="likely" if jobs_fail else "certain",
            severity="error" if jobs_fail else "warning",
            takes=[Loss.NO_AMBIENT_MESH],
            lacks=lacks,
        )


def _is_ambient(tried: DryRun, namespace_labels: dict[str, str]) -> bool:
    if "pod" not in tried or sidecar_in(tried["pod"]):
        return False
    return meshes.is_ambient(pod_labels=tried["pod"]["labels"], namespace_labels=namespace_labels)


def _by_namespace(pods: Iterable[DryRun]) -> list[tuple[str, list[DryRun]]]:
    groups = defaultdict(list)
    for pod in pods:
        groups[pod["namespace"]].append(pod)
    return sorted(groups.items())


def _part_of_the_guard(snapshot: Snapshot, namespace: str) -> tuple[list[str], list[Link]]:
    """Why the guard did not opt the pods out: evidence if it skips the namespace, or else a link to its faults."""
    config = CONFIG.seen(snapshot)
    for webhook in config["webhooks"] if config else []:
        if webhook["name"] == GUARD_WEBHOOK and namespace not in webhook["namespaces"]:
            return [f"the guard's namespace selector leaves {namespace} out"], []
    return [], Loss.ADMISSION.on(f"webhook/{GUARD}")


def _about_leaving_the_mesh(namespace: str) -> str:
    return (
        f" The command takes all of {namespace} out of the mesh. If a stack puts that team in the mesh, give the team "
        "`mesh: none` too, or the change counts as drift and the next `up` undoes it."
    )
