"""Where GPUs should be, on a cluster whose GPU nodes come and go."""

from seatrial.checks.gpu import dra, gpu_nodes
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run
from seatrial.devices import DRA_DRIVER, gpus
from seatrial.kube import Object
from seatrial.kube.objects import is_addon, is_called, name_of
from seatrial.products import device_plugin

BY_THE_STACK = "the stack expects GPUs"


def plugin_nodes(run: Run) -> list[Object]:
    """The usable nodes on which a device plugin offers GPUs, or should do so by now."""
    by_dra = gpu_nodes.by_dra(run)

    def should_offer(node: Object) -> bool:
        is_due = name_of(node) not in by_dra and not gpu_nodes.is_being_set_up(run, node)
        return is_due and gpu_nodes.is_labelled(run, node)

    return [node for node in run.usable_nodes() if gpus(node, "capacity") or should_offer(node)]


def why_gpus_are_expected(run: Run) -> str:
    """Empty if nothing says that the cluster has any."""
    if run.settings.gpu.present:
        return BY_THE_STACK
    if gpu_nodes.are_ruled_out(run):
        return ""
    for daemon in run.shared(reads.daemon_sets) or []:
        if is_called(daemon, device_plugin.PRODUCT.workload_pattern) and not is_addon(daemon):
            return f"the device plugin {name_of(daemon)} is installed"
    return f"the DeviceClass {DRA_DRIVER} is installed" if run.shared(dra.has_class) else ""
