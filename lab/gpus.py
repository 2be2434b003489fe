"""The file from which the simulated NVML (build/nvml.c) learns a node's GPUs."""

from seatrial.lab.state import Lab


def describe(lab: Lab, node: str, states: list[str]) -> None:
    # In a subfolder, because some kubelets delete plain files beside their socket.
    file = lab.node_folder(node) / "var/lib/kubelet/device-plugins/simulated/gpus"
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_text(" ".join([node, *states]) + "\n")
    draft.replace(file)
