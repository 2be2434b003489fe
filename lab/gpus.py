"""The file from which the simulated NVML (build/nvml.c) learns a node's GPUs."""

from seatrial.lab.state import Lab

# In a subfolder, because some kubelets delete plain files beside their socket.
FILE = "/var/lib/kubelet/device-plugins/simulated/gpus"


def line(node: str, states: list[str]) -> str:
    return " ".join([node, *states]) + "\n"


def describe(lab: Lab, node: str, states: list[str]) -> None:
    file = lab.node_folder(node) / FILE.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_text(line(node, states))
    draft.replace(file)
