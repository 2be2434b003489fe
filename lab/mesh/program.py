"""What runs in the stand-in's image: the injector, or a pod's proxy. Standard library only."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

from seatrial import admission
from seatrial.admission import Changes, Object, put

CONFIG_FOLDER = "/etc/istio"
INJECT = "sidecar.istio.io/inject"
IGNORED_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "local-path-storage")
NATIVE_SIDECARS = "ENABLE_NATIVE_SIDECARS"
PROXY_PORT = 15001
PROXY_USER = 1337
COMMAND = ["python", "-I", "-S", "/mesh.pyz"]
# As Istio's own, since quotas and Pod Security go by them.
RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
AS_PROXY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "privileged": False,
    "readOnlyRootFilesystem": True,
    "runAsGroup": PROXY_USER,
    "runAsNonRoot": True,
    "runAsUser": PROXY_USER,
}
AS_ROOT = AS_PROXY | {
    "capabilities": {"add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"]},
    "readOnlyRootFilesystem": False,
    "runAsGroup": 0,
    "runAsNonRoot": False,
    "runAsUser": 0,
}


def main() -> None:
    if sys.argv[1] == "proxy":
        hold_connections()
    config = Path(CONFIG_FOLDER, "config")
    admission.serve(lambda request: inject(request, json.loads(config.read_text())))


def hold_connections() -> None:
    """Accept what was captured, and never pass it on."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    held = []
    with socket.create_server(("127.0.0.1", PROXY_PORT)) as server:
        while True:
            held.append(server.accept()[0])
            del held[:-500]


def is_wanted(pod: Object, namespace: str, config: Object) -> bool:
    """Istio's second table. Its first, on whether the injector is called at all, is in the webhook's selectors."""
    labels, annotations = (pod["metadata"].get(key) or {} for key in ("labels", "annotations"))
    if pod["spec"].get("hostNetwork") or namespace in IGNORED_NAMESPACES:
        return False
    if config["policy"] not in ("enabled", "disabled"):
        return False
    if (choice := labels.get(INJECT, annotations.get(INJECT))) in ("true", "false"):
        return bool(choice == "true")
    for key, outcome in (("neverInjectSelector", False), ("alwaysInjectSelector", True)):
        if any(selector and _matches(selector, labels) for selector in config[key]):
            return outcome
    return bool(config["policy"] == "enabled")


def _matches(selector: Object, labels: dict[str, str]) -> bool:
    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if "values" in term else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    wanted = selector.get("matchLabels", {})
    return wanted.items() <= labels.items() and all(map(holds, selector.get("matchExpressions", [])))


def inject(request: Object, config: Object) -> Changes:
    pod = request["object"]
    first, main_ones = pod["spec"].get("initContainers", []), pod["spec"]["containers"]
    injected = any(container["name"] == "istio-proxy" for container in (*first, *main_ones))
    if injected or not is_wanted(pod, request["namespace"], config):
        return Changes()
    # Only traffic straight to another pod is captured. Services and DNS still work, as in a real mesh.
    capture = f"-t nat -A OUTPUT ! -o lo -p tcp -d {config['podRange']} -j REDIRECT --to-ports {PROXY_PORT}"
    common = {"image": config["image"], "resources": RESOURCES}
    setup = {"name": "istio-init", "command": ["iptables", *capture.split()], "securityContext": AS_ROOT, **common}
    proxy = {"name": "istio-proxy", "command": [*COMMAND, "proxy"], "securityContext": AS_PROXY, **common}
    annotations = pod["metadata"].get("annotations") or {}
    if annotations.get("sidecar.istio.io/nativeSidecar", os.environ.get(NATIVE_SIDECARS)) == "false":
        first, main_ones = [*first, setup], [*main_ones, proxy]
        status: Object = {"initContainers": ["istio-init"], "containers": ["istio-proxy"]}
    else:  # as Istio does where every kubelet is 1.33 or newer
        first = [setup, proxy | {"restartPolicy": "Always"}, *first]
        status = {"initContainers": ["istio-init", "istio-proxy"], "containers": None}
    containers = [put(("spec", "initContainers"), first), put(("spec", "containers"), main_ones)]
    return Changes([*containers, *_marks(pod, status)])


def _marks(pod: Object, status: Object) -> list[Object]:
    """The labels and annotations by which others know an injected pod."""
    metadata, main = pod["metadata"], pod["spec"]["containers"][0]["name"]
    labels = {
        "security.istio.io/tlsMode": "istio",
        "service.istio.io/canonical-name": (metadata.get("name") or metadata["generateName"])[:63].rstrip("-."),
        "service.istio.io/canonical-revision": "latest",
    }
    annotations = {
        "istio.io/rev": "default",
        "kubectl.kubernetes.io/default-container": main,
        "kubectl.kubernetes.io/default-logs-container": main,
        "prometheus.io/path": "/stats/prometheus",
        "prometheus.io/port": "15020",
        "prometheus.io/scrape": "true",
        "sidecar.istio.io/status": json.dumps(status | {"revision": "default"}),
    }
    added = {"labels": labels, "annotations": annotations}
    return [put(("metadata", key), added[key] | (metadata.get(key) or {})) for key in added]
