"""The pods that we run: restricted, small, with no token and with a deadline."""

import json
from typing import Any

from seatrial.checks.harness.patience import Patience
from seatrial.checks.probe import PATIENCE_VARIABLE
from seatrial.devices import GPU_RESOURCE
from seatrial.kube import Object
from seatrial.settings import Gpu, Settings

PROBE_FILE = "probe.pyz"
PROBE_FOLDER = "/seatrial"
CONTAINER = "probe"
USER = 65532
ANYWHERE = [{"operator": "Exists"}]


def probe_command(command: str, plan: dict[str, Any], *, standard_library_only: bool = True) -> list[str]:
    flags = ["-I", "-S"] if standard_library_only else []
    return ["python", *flags, f"{PROBE_FOLDER}/{PROBE_FILE}", command, json.dumps(plan)]


def probe_pod(config_map: str, image: str, command: str, plan: dict[str, Any], patience: Patience) -> Object:
    container = {
        "name": CONTAINER,
        "image": image,
        "command": probe_command(command, plan),
        "env": [{"name": PATIENCE_VARIABLE, "value": str(patience.factor)}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "probe", "mountPath": PROBE_FOLDER}],
    }
    return {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": round(patience.pod_lifetime),
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "probe", "configMap": {"name": config_map}}],
    }


def give_gpus(pod: Object, gpu: Gpu, count: int = 1) -> None:
    container = pod["containers"][0]
    container["resources"]["limits"][GPU_RESOURCE] = str(count)
    # GKE's plugin only mounts a folder of libraries. NVIDIA_VISIBLE_DEVICES is the plugin's to set.
    container["env"].append({"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"})
    if gpu.runtime_class:
        pod["runtimeClassName"] = gpu.runtime_class


def given_tolerations(settings: Settings) -> list[Object]:
    return [each.model_dump(exclude_none=True) for each in (*settings.gpu.tolerations, *settings.check.tolerations)]


def job_tolerations(settings: Settings) -> list[Object]:
    return [{"key": GPU_RESOURCE, "operator": "Exists"}, *given_tolerations(settings)]


def on_one_of(nodes: list[str]) -> Object:
    """A node affinity. A term can name only one node."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in nodes]
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
