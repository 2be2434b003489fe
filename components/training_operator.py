"""Kubeflow's Training Operator v1: PyTorchJob and its kin."""

import json

from seatrial import catalog, jobs
from seatrial.components import pods
from seatrial.components.access import MANAGE, Rule
from seatrial.components.controller import FILES_FOLDER, ControllerSpec, Webhook
from seatrial.components.site import Site
from seatrial.kube import Resource

NAME = "training-operator"
KINDS = [Resource.of(kind.api_version, kind.kind) for kind in jobs.KINDS]

# Half an hour, since the master may be pulling a large image.
# The operator reads this as an HTML template, and would escape a "less than" sign.
WAIT_FOR_MASTER = """\
import socket, sys, time
print("waiting for", sys.argv[1], flush=True)
deadline = time.monotonic() + 1800
while deadline > time.monotonic():
    try:
        socket.getaddrinfo(sys.argv[1], None)
        sys.exit()
    except OSError:
        time.sleep(0.5)
sys.exit(sys.argv[1] + " did not resolve")
"""


def training_operator(site: Site) -> ControllerSpec:
    return ControllerSpec(
        name=NAME,
        namespace="kubeflow",
        image=catalog.TRAINING_OPERATOR,
        command=[
            "/manager",
            *(f"--enable-scheme={kind.kind.lower()}" for kind in KINDS),
            f"--pytorch-init-container-image={site.image(catalog.PYTHON)}",
            f"--pytorch-init-container-template-file={FILES_FOLDER}/init-container.yaml",
        ],
        files={"init-container.yaml": _init_container()},
        crds=[catalog.TRAINING_OPERATOR_CRDS[kind.plural] for kind in KINDS],
        rules=[
            Rule("kubeflow.org", " ".join(kind.plural for kind in KINDS), MANAGE),
            Rule("kubeflow.org", " ".join(f"{kind.plural}/status" for kind in KINDS), "get patch update"),
            Rule("kubeflow.org", " ".join(f"{kind.plural}/finalizers" for kind in KINDS), "update"),
            Rule("", "events pods", MANAGE),
            Rule("", "services", "create delete get list watch"),
            Rule("autoscaling", "horizontalpodautoscalers", MANAGE),
            Rule("scheduling.volcano.sh", "podgroups", MANAGE),
            Rule("scheduling.x-k8s.io", "podgroups", MANAGE),
            Rule("admissionregistration.k8s.io", "validatingwebhookconfigurations", "get list update watch"),
        ],
        local_rules=[Rule("", "secrets", "get list update watch")],
        webhooks=[
            Webhook(
                f"validator.{kind.kind.lower()}.{NAME}.kubeflow.org",
                f"/validate-kubeflow-org-v1-{kind.kind.lower()}",
                kind,
            )
            for kind in KINDS
        ],
        webhook_configuration=f"validator.{NAME}.kubeflow.org",
        certificate_secret=f"{NAME}-webhook-cert",
    )


def _init_container() -> str:
    """Replaces upstream's, whose image is old and which restricted Pod Security refuses."""
    container = {
        "name": "init-pytorch",
        "image": "{{.InitContainerImage}}",
        "imagePullPolicy": "IfNotPresent",
        "command": ["python", "-I", "-S", "-c", WAIT_FOR_MASTER, "{{.MasterAddr}}"],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": pods.NOBODY,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return json.dumps([container])
