"""Names that more than one part of seatrial must agree on."""

import os
from pathlib import Path

STACK_LABEL = "seatrial.dev/stack"
PART_LABEL = "seatrial.dev/part"
CHARTED_LABEL = "seatrial.dev/charted"  # on a namespace whose Helm releases are the stack's
RUN_LABEL = "seatrial.dev/run"
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"

WATCHER = "seatrial-watch"  # as the source of its Events

GUARD = "seatrial-guard"
GUARD_WEBHOOK = "guard.seatrial.dev"
REGISTRY = "registry"
REGISTRY_NAMESPACE = "seatrial-registry"
REGISTRY_PORT = 5000
REGISTRY_TRUST = "seatrial-registry-trust"  # the DaemonSet that writes the registry's authority to each node
CONTAINERD_HOSTS_FOLDER = "/etc/containerd/certs.d"
PULL_SECRET = "seatrial-registry"


def cache_folder() -> Path:
    if chosen := os.environ.get("SEATRIAL_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "seatrial"
