"""Names that more than one part of seatrial must agree on."""

import os
from pathlib import Path

STACK_LABEL = "seatrial.dev/stack"
PART_LABEL = "seatrial.dev/part"
CHARTED_LABEL = "seatrial.dev/charted"  # on a namespace whose Helm releases are the stack's
RUN_LABEL = "seatrial.dev/run"
EXPECTED_GPUS_LABEL = "seatrial.dev/gpus"

GUARD = "seatrial-guard"
GUARD_WEBHOOK = "guard.seatrial.dev"
REGISTRY = "registry"
REGISTRY_NAMESPACE = "seatrial-registry"
REGISTRY_PORT = 5000
PULL_SECRET = "seatrial-registry"

GPU_RESOURCE = "nvidia.com/gpu"
# Set to "true" on GPU nodes by GPU Operator or an administrator, and by Node Feature Discovery.
GPU_PRESENT_LABELS = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")
SIMULATED_GPU_PREFIX = "GPU-00000000"


def cache_folder() -> Path:
    if chosen := os.environ.get("SEATRIAL_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "seatrial"
