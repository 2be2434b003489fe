"""Kubeflow's Training Operator v1: PyTorchJob and its kin."""

import json
from collections.abc import Sequence

from seatrial import artifacts, products, workloads
from seatrial.components import pods
from seatrial.components.access import MANAGE, READ, PolicyRule
from seatrial.components.controller import ControllerSpec, Process
from seatrial.components.webhooks import Configuration, Webhook
from seatrial.kube import Object, Resource
from seatrial.quantities import quantity
from seatrial.settings import Settings

NAME, NAMESPACE = "training-operator", products.training_operator.PRODUCT.namespace
INIT_RESOURCES = {"cpu": "100m", "memory": "128Mi"}

# The launcher of an MPIJob v1 reaches its workers by `kubectl exec`, with a role that the operator makes.
MPI_RULES = [
    PolicyRule("", "pods/exec", "create"),
    PolicyRule("", "configmaps", "create list update watch"),
    PolicyRule("", "serviceaccounts", f"create {READ}"),
    PolicyRule("rbac.authorization.k8s.io", "rolebindings roles", "create list update watch"),
]


def spec(settings: Settings, limit_ranges: Sequence[Object] = ()) -> ControllerSpec:
    kinds, mirror = settings.operators.kinds("trainingOperator"), settings.mirror.images
    command = [
        "/manager",
        *(f"--enable-scheme={kind.kind.lower()}" for kind in kinds),
        f"--pytorch-init-container-image={products.python.IMAGE.reference(mirror)}",
        f"--pytorch-init-container-template-file={pods.FILES_FOLDER}/init-container.yaml",
        f"--mpi-kubectl-delivery-image={products.training_operator.KUBECTL_DELIVERY_IMAGE.reference(mirror)}",
    ]
    validated = [kind for kind in kinds if kind != workloads.MPI_V1]
    return ControllerSpec(
        name=NAME,
        namespace=NAMESPACE,
        image=products.training_operator.IMAGE,
        processes=[Process(NAME, command)],
        env={"MY_POD_NAMESPACE": NAMESPACE},
        files={"init-container.yaml": _init_container(init_resources(limit_ranges)).encode()},
        crds=artifacts.crds(settings, "trainingOperator"),
        rules=[
            PolicyRule("kubeflow.org", " ".join(kind.plural for kind in kinds), MANAGE),
            PolicyRule("kubeflow.org", " ".join(f"{kind.plural}/status" for kind in kinds), "get patch update"),
            PolicyRule("kubeflow.org", " ".join(f"{kind.plural}/finalizers" for kind in kinds), "update"),
            PolicyRule("", "events pods", MANAGE),
            PolicyRule("", "services", f"create delete {READ}"),
            PolicyRule("autoscaling", "horizontalpodautoscalers", MANAGE),
            PolicyRule("scheduling.volcano.sh", "podgroups", MANAGE),
            PolicyRule("scheduling.x-k8s.io", "podgroups", MANAGE),
            PolicyRule("admissionregistration.k8s.io", "validatingwebhookconfigurations", f"update {READ}"),
            *(MPI_RULES if workloads.MPI_V1 in kinds else []),
        ],
        local_rules=[PolicyRule("", "secrets", f"update {READ}"), PolicyRule("coordination.k8s.io", "leases", MANAGE)],
        election_flag="--leader-elect",
        webhooks=[Configuration(f"validator.{NAME}.kubeflow.org", [_validator(kind) for kind in validated])],
        own_authority=f"{NAME}-ca",
    )


def _validator(kind: workloads.Workload) -> Webhook:
    name, resource = kind.kind.lower(), Resource.of(kind)
    return Webhook(f"validator.{name}.{NAME}.kubeflow.org", f"/validate-kubeflow-org-v1-{name}", [resource])


def init_resources(limit_ranges: Sequence[Object]) -> Object:
    """The operator has one init container for every namespace. Where the guard runs, it sizes that for each pod.

    Requests and limits are both given, since a quota may demand either, and are equal, which meets every ratio.
    """
    bounds = [each for item in limit_ranges for each in item["spec"].get("limits") or [] if each["type"] == "Container"]
    amounts = {}
    for name, usual in INIT_RESOURCES.items():
        minimums = [each["min"][name] for each in bounds if name in each.get("min", {})]
        maximums = [each["max"][name] for each in bounds if name in each.get("max", {})]
        amounts[name] = min([max([usual, *minimums], key=quantity), *maximums], key=quantity)
    return {"requests": amounts, "limits": amounts}


def _init_container(resources: Object) -> str:
    """Replaces upstream's, whose image is old and which restricted Pod Security refuses."""
    container = {
        "name": "init-pytorch",
        "image": "{{.InitContainerImage}}",
        "imagePullPolicy": "IfNotPresent",
        "command": ["python", "-I", "-S", "-c", products.training_operator.WAIT_FOR_MASTER, "{{.MasterAddr}}"],
        "resources": resources,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": pods.NOBODY,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return json.dumps([container])
