"""What a node's conditions mean: the kubelet's own, and those of node-problem-detector and its like."""

import re

from seatrial.checks.cluster.start_errors import RUNTIME_DOWN
from seatrial.checks.report.known_messages import Known
from seatrial.kube import Object

# Others may add any condition, and many are good news, so only known ones count.
BAD_IF_TRUE = re.compile(
    r"(Disk|Memory|PID)Pressure|\w+(Problem|Unhealthy)|(Frequent|Corrupt)\w+|KernelDeadlock|XfsShutdown"
    r"|Read[Oo]nly\w*File[Ss]ystem"
)
BAD_IF_FALSE = re.compile("(Kernel|Networking|Storage|ContainerRuntime|AcceleratedHardware)Ready")
STOPS_PODS = re.compile("(Disk|PID)Pressure|KernelDeadlock|Read[Oo]nlyFilesystem|XfsShutdown")

SILENT = Known(
    pattern="stopped posting node status|never (posted|reported)",
    cause="its kubelet has stopped reporting",
    fix="Start {where} if it is off, and then its kubelet: `systemctl restart kubelet`. If that exits, turn "
    "swap off and undo the last change to its settings. If it runs, renew its client certificate, and let it reach the "
    "API server.",
    confidence="likely",
)
# Each pattern is held against the node's conditions and warnings, as "TYPE: MESSAGE". The first that matches counts.
REASONS = (
    Known(
        pattern="node is shutting down|node.cloudprovider.kubernetes.io/shutdown",
        cause="its machine is shutting down or is off",
        fix="Start {where} again, or delete the node if the machine is gone for good.",
    ),
    Known(pattern="KernelDeadlock: ", cause="a task hangs in its kernel", fix="Drain and reboot {where}."),
    Known(
        pattern=r"Read[Oo]nlyFilesystem: |XfsShutdown: ",
        cause="a file system has failed, and takes no more writes",
        fix="Drain {where}, repair or replace its disk, and reboot it.",
    ),
    SILENT,
    Known(
        pattern="DiskPressure: ",
        cause="its disk is nearly out of space or inodes",
        fix="Free space under /var/lib/kubelet and the runtime's folder on {where}: `crictl rmi --prune` removes "
        "unused images. If there is enough, lower the kubelet's evictionHard.",
    ),
    RUNTIME_DOWN,
    Known(
        pattern="PLEG is not healthy|container runtime status check may not have completed|container runtime not ready",
        cause="its container runtime does not answer the kubelet in time",
        fix="Restart the container runtime on {where}, and then the kubelet. If it comes back, remove the container or "
        "the network mount on which `crictl ps` hangs.",
        confidence="likely",
    ),
    Known(
        pattern="PIDPressure: ",
        cause="it is nearly out of process ids",
        fix="End the pod that leaks processes on {where}, and set the kubelet's podPidsLimit, or raise kernel.pid_max.",
    ),
    Known(
        pattern="MemoryPressure: ",
        cause="it is nearly out of memory",
        fix="Move pods off {where}, or give them memory requests that match their use. If there is enough, lower "
        "the kubelet's evictionHard.",
    ),
    Known(
        pattern="CSINode",
        cause="its kubelet cannot register the node's storage drivers",
        fix="Give the kubelet on {where} the node's own name and credentials, and a version that the API server "
        "supports, and restart it.",
        confidence="likely",
    ),
    Known(
        pattern="NTPProblem: ",
        cause="its clock is not kept in time",
        fix="Start chrony or systemd-timesyncd on {where}.",
    ),
)
UNKNOWN = Known(
    pattern="",
    cause="it reports a fault",
    fix="Drain {where}, repair what the evidence names, and restart its container runtime and kubelet.",
    confidence="likely",
)


def problems_of(node: Object) -> dict[str, str]:
    """By type, the message of each condition that is bad news, but for Ready and NetworkUnavailable."""
    patterns = {"True": BAD_IF_TRUE, "False": BAD_IF_FALSE}
    return {
        each["type"]: each.get("message") or each.get("reason", "")
        for each in node["status"].get("conditions") or []
        if each["status"] in patterns and patterns[each["status"]].fullmatch(each["type"])
    }
