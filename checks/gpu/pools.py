"""Where GPUs should be, on a cluster whose GPU nodes come and go."""

from datetime import datetime

from seatrial.checks.gpu import dra, gpu_nodes
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run
from seatrial.devices import DRA_DRIVER, GPU_RESOURCE, gpus
from seatrial.kube import Object
from seatrial.kube.objects import is_called, labels_of, name_of
from seatrial.products import device_plugin

BY_THE_STACK = "the stack expects GPUs"
ADDON_LABEL = "addonmanager.kubernetes.io/mode"  # GKE adds its device plugin to every cluster, with GPUs or without


def plugin_nodes(run: Run) -> list[Object]:
    """The usable nodes on which a device plugin offers GPUs, or should do so by now."""
    by_dra = gpu_nodes.by_dra(run)

    def should_offer(node: Object) -> bool:
        return gpu_nodes.is_labelled(run, node) and name_of(node) not in by_dra and not _is_being_set_up(run, node)

    return [node for node in run.usable_nodes() if gpus(node, "capacity") or should_offer(node)]


def _is_being_set_up(run: Run, node: Object) -> bool:
    """A cloud's new node is Ready for minutes before it has its driver. Until then it lists no GPUs, not even 0."""
    if GPU_RESOURCE in node["status"]["capacity"] or "providerID" not in node["spec"]:
        return False
    age = run.kube.now() - datetime.fromisoformat(node["metadata"]["creationTimestamp"]).timestamp()
    return age < run.patience.gpu_driver


def why_gpus_are_expected(run: Run) -> str:
    """Empty if nothing says that the cluster has any."""
    if run.settings.gpu.present:
        return BY_THE_STACK
    if gpu_nodes.are_ruled_out(run):
        return ""
    for daemon in run.shared(reads.daemon_sets) or []:
        if is_called(daemon, device_plugin.PRODUCT.workload_pattern) and ADDON_LABEL not in labels_of(daemon):
            return f"the device plugin {name_of(daemon)} is installed"
    return f"the DeviceClass {DRA_DRIVER} is installed" if run.shared(dra.has_class) else ""
