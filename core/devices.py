"""Accelerators: what a pod asks for, and what a node offers. Standard library only."""

import re
from collections.abc import Mapping
from typing import Any

from seatrial.quantities import quantity, requests_of

GPU_RESOURCE = "nvidia.com/gpu"
GPU_QUOTA_KEY = f"requests.{GPU_RESOURCE}"
# MIG instances, and time-sliced GPUs that were renamed. NVIDIA's network cards are under nvidia.com/ too.
GPU_SLICE_PREFIXES = ("nvidia.com/mig-", f"{GPU_RESOURCE}.")
ACCELERATORS = (
    GPU_RESOURCE,
    "amd.com/gpu",
    "google.com/tpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "aws.amazon.com/neurondevice",
    "habana.ai/gaudi",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
)

# Set to "true" on GPU nodes by GPU Operator or an administrator, and by Node Feature Discovery.
GPU_PRESENT_LABELS = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")
# Set by GKE, AKS, EKS and Karpenter. On a node with NVIDIA's GPUs, the value begins with "nvidia".
CLOUD_GPU_LABELS = (
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "k8s.amazonaws.com/accelerator",
    "eks.amazonaws.com/instance-gpu-manufacturer",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
)
GPU_PRODUCT_LABEL = "nvidia.com/gpu.product"
GPU_REPLICAS_LABEL = "nvidia.com/gpu.replicas"  # how many time slices each GPU is offered as
MIG_CONFIG_LABEL = "nvidia.com/mig.config"
EXPECTED_GPUS_LABEL = "seatrial.dev/gpus"
SIMULATED_GPU_PREFIX = "GPU-00000000"  # of a UUID

DRA_DRIVER = "gpu.nvidia.com"
DRA_DRIVER_POD = re.compile(r"(nvidia-dra-driver|dra-driver-nvidia).*-kubelet-plugin")

RUNTIME_CLASS = "nvidia"  # as k3s and GPU Operator name it
CONTAINER_RUNTIME = "nvidia-container-runtime"
VISIBLE_DEVICES_VARIABLE = "NVIDIA_VISIBLE_DEVICES"  # tells that runtime which GPUs a container gets


def named_devices(value: str | None) -> list[str]:
    """The devices in a value of NVIDIA_VISIBLE_DEVICES."""
    return [name for name in (value or "").split(",") if name not in ("", "void", "none")]


def is_gpu_slice(resource: str) -> bool:
    return resource.startswith(GPU_SLICE_PREFIXES)


def is_accelerator(resource: str) -> bool:
    return resource in ACCELERATORS or is_gpu_slice(resource)


def gpus_of(pod_spec: dict[str, Any]) -> int:
    """How many whole NVIDIA GPUs the scheduler reserves for the pod."""
    return requests_of(pod_spec)[GPU_RESOURCE] // 1000


def asks_for_accelerator(pod_spec: dict[str, Any]) -> bool:
    """Any DRA claim counts, since the spec does not say which kind of device is behind it."""
    if pod_spec.get("resourceClaims"):
        return True
    return any(is_accelerator(resource) and amount > 0 for resource, amount in requests_of(pod_spec).items())


def gpus(node: dict[str, Any], counted: str = "allocatable") -> int:
    """How many NVIDIA GPUs a node offers. `counted` is `allocatable` or `capacity`."""
    return int(quantity(node["status"].get(counted, {}).get(GPU_RESOURCE, 0)))


def offers_slices(node: dict[str, Any]) -> bool:
    """Whether a node offers parts of GPUs. A resource stays in its status, at 0, after its last device has gone."""
    return any(is_gpu_slice(resource) and count != "0" for resource, count in node["status"]["capacity"].items())


def has_mig_gpus(node: dict[str, Any]) -> bool:
    """Whether what a node offers as nvidia.com/gpu are MIG instances."""
    return "-MIG-" in (node["metadata"].get("labels") or {}).get(GPU_PRODUCT_LABEL, "")


def is_meant_for_gpus(node: dict[str, Any], selector: Mapping[str, str]) -> bool:
    labels = node["metadata"].get("labels") or {}
    if selector:
        return selector.items() <= labels.items()
    return any(labels.get(label) == "true" for label in GPU_PRESENT_LABELS)
