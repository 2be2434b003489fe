"""Faults that leave a job with no controller, or with two."""

from collections.abc import Callable

from seatrial import workloads
from seatrial.kube import CLUSTER_ROLES, CLUSTER_RUNTIMES, CRDS, LEASES, Object, Resource
from seatrial.kube.objects import name_of
from seatrial.lab import addons
from seatrial.lab.faults import health, submits
from seatrial.lab.faults.scene import TEAM_A, Fault, Scene, Workload, add, pod_of, until
from seatrial.lab.faults.submits import TRAINING_OPERATOR

MPI_OPERATOR = Workload("mpi-operator", "mpi-operator")
MPI_CRD = f"{workloads.MPI.plural}.{workloads.MPI.group}"
MPI_V1 = Resource.of(workloads.MPI_V1)
RUNTIME = "torch-distributed"


def _restart_with(scene: Scene, operator: Workload, flag: str) -> None:
    scene.change(operator, lambda item: add(pod_of(item)["containers"][0], "command", flag))
    scene.await_rollout(operator)
    health.await_leader(scene.kube, operator)


def _operator_scoped(scene: Scene) -> None:
    _restart_with(scene, MPI_OPERATOR, f"--namespace={TEAM_A}")


def _operator_down(scene: Scene) -> None:
    scene.scale_to_zero(MPI_OPERATOR)


def _operator_gang(scene: Scene) -> None:
    _restart_with(scene, MPI_OPERATOR, "--gang-scheduling=volcano")


def _crash_with(scene: Scene, operator: Workload, edit: Callable[[Object], None]) -> None:
    """`edit` changes its container. A rolling update would keep the old pod, which works."""
    scene.scale_to_zero(operator)
    scene.change(operator, lambda item: edit(pod_of(item)["containers"][0]))
    scene.change(operator, lambda item: item["spec"].update(replicas=1))
    scene.await_crashes(operator)


def _operator_oom(scene: Scene) -> None:
    def edit(container: Object) -> None:
        container["resources"]["requests"]["memory"] = "10Mi"
        container["resources"]["limits"] = {"memory": "10Mi"}

    _crash_with(scene, TRAINING_OPERATOR, edit)


def _no_limit(scene: Scene) -> None:
    """The printed command raises the limit, and the stack sets none."""
    operator = TRAINING_OPERATOR.find(scene.kube)
    if operator and pod_of(operator)["containers"][0]["resources"].pop("limits", None):
        spec = {"template": {"spec": {"containers": pod_of(operator)["containers"]}}}
        scene.kube.patch(TRAINING_OPERATOR.resource, name_of(operator), TRAINING_OPERATOR.namespace, {"spec": spec})


def _operator_flag(scene: Scene) -> None:
    _crash_with(scene, MPI_OPERATOR, lambda container: add(container, "command", "--cluster-wide"))


def _operator_forbidden(scene: Scene) -> None:
    def edit(role: Object) -> None:
        for rule in role["rules"]:
            if rule["resources"] == ["pods"]:
                rule["verbs"] = [verb for verb in rule["verbs"] if verb != "create"]

    scene.need(CLUSTER_ROLES, MPI_OPERATOR.name)
    scene.edit(CLUSTER_ROLES, MPI_OPERATOR.name, None, edit)


def _operator_lease(scene: Scene) -> None:
    held = {"holderIdentity": "mpi-operator-of-old_1", "leaseDurationSeconds": 86400}
    scene.need(LEASES, MPI_OPERATOR.name, MPI_OPERATOR.namespace)
    scene.scale_to_zero(MPI_OPERATOR)
    scene.edit(LEASES, MPI_OPERATOR.name, MPI_OPERATOR.namespace, lambda lease: lease["spec"].update(held))
    scene.change(MPI_OPERATOR, lambda operator: operator["spec"].update(replicas=1))
    scene.await_rollout(MPI_OPERATOR)


def _serve_v1(scene: Scene) -> None:
    """With no conversion, so that every MPIJob can be read as either version."""

    def edit(crd: Object) -> None:
        anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {"name": "v1", "served": True, "storage": False, "schema": anything, "subresources": {"status": {}}}
        add(crd["spec"], "versions", version)

    scene.need_workload(MPI_OPERATOR)
    scene.edit(CRDS, MPI_CRD, None, edit)
    until("MPIJob v1 to be served", lambda: scene.kube.serves(MPI_V1))


def _v1_gone(scene: Scene) -> None:
    def is_as_defined() -> bool:
        versions = (scene.kube.find(CRDS, MPI_CRD) or {}).get("spec", {}).get("versions", [])
        return scene.kube.serves(MPI_V1) == any(version["name"] == "v1" for version in versions)

    until("MPIJob v1 to be withdrawn", is_as_defined)


def _mpijobs_contested(scene: Scene) -> None:
    operator = TRAINING_OPERATOR
    scene.need_workload(operator)
    _serve_v1(scene)
    account = {"kind": "ServiceAccount", "name": operator.name, "namespace": operator.namespace}
    resources = ["mpijobs", "mpijobs/finalizers", "mpijobs/status", "configmaps", "pods/exec", "serviceaccounts"]
    groups = ["", workloads.MPI.group, addons.RBAC]
    for item in addons.grant(f"{operator.name}-mpi", account, groups, [*resources, "rolebindings", "roles"], ["*"]):
        scene.create(item)
    _restart_with(scene, operator, "--enable-scheme=mpijob")

    def reconciles() -> bool:
        logs = (scene.kube.logs(name_of(pod), operator.namespace, operator.name) for pod in operator.pods(scene.kube))
        return any("Starting workers" in line and "mpijob" in line for log in logs for line in log.splitlines())

    until(f"{operator} to take on MPIJobs", reconciles)


def _runtime_deleted(scene: Scene) -> None:
    scene.need(CLUSTER_RUNTIMES, RUNTIME)
    scene.delete(CLUSTER_RUNTIMES, RUNTIME, None)
    until("TrainJobs to be refused", lambda: submits.refusal(scene.kube, submits.train_job()))


def _runtime_image_wrong(scene: Scene) -> None:
    def edit(runtime: Object) -> None:
        (ranks,) = runtime["spec"]["template"]["spec"]["replicatedJobs"]
        pod_of(ranks["template"])["containers"][0]["image"] += "-absent"

    scene.need(CLUSTER_RUNTIMES, RUNTIME)
    scene.edit(CLUSTER_RUNTIMES, RUNTIME, None, edit)


FAULTS = {
    "operator-scoped": Fault(f"MPI Operator watches only {TEAM_A}", _operator_scoped),
    "operator-down": Fault("MPI Operator is scaled to zero", _operator_down),
    "operator-gang": Fault("MPI Operator is set to use Volcano, which is not installed", _operator_gang),
    "operator-oom": Fault("Training Operator's memory limit is 10Mi", _operator_oom, _no_limit),
    "operator-flag": Fault("MPI Operator is given a flag that it does not have", _operator_flag),
    "operator-forbidden": Fault("MPI Operator may not create pods", _operator_forbidden),
    "operator-lease": Fault("a pod that is gone holds MPI Operator's lease for a day", _operator_lease),
    "runtime-deleted": Fault(f"Trainer's runtime {RUNTIME} is deleted", _runtime_deleted),
    "runtime-image-wrong": Fault(f"Trainer's runtime {RUNTIME} names an absent image", _runtime_image_wrong),
    "operator-old-version": Fault("the API accepts MPIJob v1, which no controller is set to run", _serve_v1, _v1_gone),
    "mpijobs-contested": Fault("Training Operator and MPI Operator both run MPIJobs", _mpijobs_contested, _v1_gone),
}
