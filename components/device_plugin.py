"""NVIDIA's device plugin, which offers a node's GPUs to pods."""

import pulumi
from pulumi_kubernetes.apps.v1 import DaemonSet
from pulumi_kubernetes.core import v1 as core

from seatrial import products
from seatrial.components import overrides, pods
from seatrial.components.part import Part
from seatrial.components.site import Site
from seatrial.devices import GPU_PRESENT_LABELS, GPU_RESOURCE
from seatrial.kube import DAEMON_SETS
from seatrial.settings import Gpu

NAME = "nvidia-device-plugin"
NAMESPACE = products.device_plugin.PRODUCT.namespace
DAEMON_SET = "nvidia-device-plugin-daemonset"
SOCKETS = "/var/lib/kubelet/device-plugins"


class DevicePlugin(Part):
    def __init__(self, name: str, site: Site, gpu: Gpu, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, site, opts, "gpu")
        pod: core.PodSpecArgsDict = {
            "priority_class_name": "system-node-critical",
            "automount_service_account_token": False,
            "tolerations": [{"key": GPU_RESOURCE, "operator": "Exists"}, *pods.tolerations(gpu)],
            "containers": [
                {
                    "name": NAME,
                    "image": site.image(products.device_plugin.IMAGE),
                    "resources": {"requests": {"cpu": "25m", "memory": "32Mi"}},
                    "security_context": pods.unprivileged(),
                    "volume_mounts": [{"name": "sockets", "mount_path": SOCKETS}],
                }
            ],
            "volumes": [pods.host_folder("sockets", SOCKETS, "Directory")],
        }
        # It crash-loops on a node with no GPU, so it never goes on all of them.
        if gpu.node_selector:
            pod["node_selector"] = gpu.node_selector
        else:
            pod["affinity"] = _labelled_as_having_gpus()
        if gpu.runtime_class:
            pod["runtime_class_name"] = gpu.runtime_class
        self.daemons = DaemonSet(
            **self.named(DAEMON_SETS, DAEMON_SET, NAMESPACE, wait=False),
            spec=pods.on_every_node(NAME, overrides.applied(pod, gpu)),
        )
        self.register_outputs({})


def _labelled_as_having_gpus() -> core.AffinityArgsDict:
    terms: list[core.NodeSelectorTermArgsDict] = [
        {"match_expressions": [{"key": label, "operator": "In", "values": ["true"]}]} for label in GPU_PRESENT_LABELS
    ]
    return {"node_affinity": {"required_during_scheduling_ignored_during_execution": {"node_selector_terms": terms}}}
