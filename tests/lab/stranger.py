"""A lab on which seatrial has installed nothing: upstream's own manifests, applied by kubectl."""

import json

import yaml

from seatrial import products, stacks, workloads
from seatrial.devices import GPU_PRESENT_LABELS
from seatrial.kube import NODES
from seatrial.lab import cluster
from seatrial.lab.build.images import REGISTRY
from seatrial.lab.faults import submits
from seatrial.lab.plan import Plan
from seatrial.lab.state import Lab
from seatrial.products import training_operator
from tests.lab.support import get, kubectl
from tests.support import ROOT, UPSTREAM, eventually

PLATFORM = "ml-platform"  # in place of kubeflow
TAINT = {"key": "pool", "value": "training", "effect": "NoSchedule"}
# By the last part of upstream's name for each.
IMAGES = {
    image.repository.rpartition("/")[2]: image.reference(REGISTRY)
    for image in (
        products.flannel.IMAGE,
        products.flannel.CNI_PLUGIN_IMAGE,
        products.mpi_operator.IMAGE,
        training_operator.IMAGE,
    )
}


def start():
    lab = Lab()
    cluster.up(lab, Plan(), stacks.load("lab", ROOT), (), print)
    for node in lab.plan.nodes[1:]:
        lab.kube.patch(NODES, node.name, None, {"metadata": {"labels": {GPU_PRESENT_LABELS[0]: None}}})
        kubectl("taint", "node", node.name, "{key}={value}:{effect}".format(**TAINT))
    kubectl(
        "apply", "--server-side", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects()})
    )
    await_platform()


def await_platform():
    def is_ready(item):
        wanted = item["spec"].get("replicas", len(Lab().plan.nodes))
        return item["status"].get("readyReplicas", item["status"].get("numberReady")) == wanted

    eventually(lambda: all(map(is_ready, get("deployments,daemonsets", "-A")["items"])), 240)
    eventually(lambda: submits.admitted(Lab().kube, submits.pytorch_job()))


def objects():
    flannel = UPSTREAM / f"flannel/{products.flannel.IMAGE.tag}/Documentation/kube-flannel.yml"
    mpi = UPSTREAM / "mpi-operator/v0.8.0/deploy/v2beta1/mpi-operator.yaml"
    found = [*_documents(flannel.read_text()), *_documents(mpi.read_text()), *_training_operator()]
    for each in found:
        if each["kind"] in ("DaemonSet", "Deployment"):
            pod = each["spec"]["template"]["spec"]
            pod["tolerations"] = [*pod.get("tolerations", []), TAINT]
            for container in (*pod.get("initContainers", []), *pod["containers"]):
                container["image"] = IMAGES[container["image"].rpartition("/")[2].partition(":")[0]]
    return found


def _documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def _training_operator():
    """It leaves MPIJobs to MPI Operator. The lab has no Alpine, so its init container waits with Python."""
    overlay = UPSTREAM / f"trainer/{training_operator.VERSION}/manifests/overlays/standalone"
    rendered = kubectl("kustomize", overlay).replace("namespace: kubeflow\n", f"namespace: {PLATFORM}\n")
    found = [each for each in _documents(rendered) if each["metadata"]["name"] != "mpijobs.kubeflow.org"]
    by_kind = {each["kind"]: each for each in found}
    by_kind["Namespace"]["metadata"]["name"] = PLATFORM

    waiting = {
        "name": training_operator.INIT_CONTAINER,
        "image": products.python.IMAGE.reference(REGISTRY),
        "command": ["python", "-I", "-S", "-c", training_operator.WAIT_FOR_MASTER, "{{.MasterAddr}}"],
    }
    files = {"metadata": {"name": "init", "namespace": PLATFORM}, "data": {"init.yaml": json.dumps([waiting])}}
    pod = by_kind["Deployment"]["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "init", "configMap": {"name": "init"}})
    (container,) = pod["containers"]
    container["volumeMounts"].append({"name": "init", "mountPath": "/init"})
    kinds = [kind for kind in workloads.OPERATOR_KINDS if kind.operator == workloads.PYTORCH.operator]
    container["args"] = [
        "--pytorch-init-container-template-file=/init/init.yaml",
        *(f"--enable-scheme={kind.kind.lower()}" for kind in kinds if kind != workloads.MPI_V1),
    ]
    return [*found, {"apiVersion": "v1", "kind": "ConfigMap", **files}]
