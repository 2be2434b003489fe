"""What it means when a pod that asks for a GPU does not start, or the device plugin calls a GPU unhealthy."""

from seatrial.checks.report.known_messages import Known

STARTS = (
    Known(
        r"no runtime for |failed to find runtime handler",
        "the node's container runtime has no handler for its RuntimeClass",
        "Install NVIDIA's container toolkit on {node}, run `nvidia-ctk runtime configure`, and restart the runtime. "
        "k3s finds the toolkit when it is restarted.",
    ),
    Known(
        r"nvidia-container-(runtime|cli)[\w.-]*\\?\"?: (no such file|executable file not found)",
        "the container runtime is set to use NVIDIA's runtime, which is not there",
        "Install NVIDIA's container toolkit on {node} again, or correct its path in the runtime's configuration.",
    ),
    Known(
        "driver/library version mismatch",
        "the driver was upgraded, and the old kernel module is still loaded",
        "Drain {node} and reboot it. Keep unattended upgrades away from the driver's packages.",
    ),
    Known(
        r"driver not loaded|load library failed|libnvidia-ml\.so",
        "NVIDIA's runtime finds no driver",
        "Install NVIDIA's driver on {node} for the kernel that it now runs, and load it.",
    ),
    Known(
        "unresolvable CDI devices|CDI device injection failed",
        "the node's CDI specification is missing or out of date",
        "On {node}, run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`, and restart the device plugin.",
    ),
    Known(
        "no healthy devices present|cannot allocate unhealthy devices|device error: .*unknown device",
        "the kubelet's list of GPUs is out of date",
        "Delete the device plugin's pod on {node}, so that it lists the GPUs again.",
    ),
)

UNHEALTHY_LOG = r"(?i)marking (device|it|all devices) as unhealthy"
UNHEALTHY = (
    Known(
        r"Xid=79\b",
        "a GPU has fallen off the bus (Xid 79)",
        "Drain {node} and power it off and on. If it happens again, have the card reseated or replaced.",
    ),
    Known(
        r"Xid=(?P<xid>48|63|64|94|95|140)\b",
        "a GPU has memory errors (Xid {xid})",
        "Drain {node}, reset the GPU with `nvidia-smi -r`, and delete the device plugin's pod there. If it happens "
        "again, have the card replaced.",
    ),
    Known(
        r"Xid=(?P<xid>\d+)",
        "the driver has reported Xid {xid} for a GPU",
        "Drain {node} and reboot it. The device plugin offers that GPU again only once it is restarted.",
    ),
)
