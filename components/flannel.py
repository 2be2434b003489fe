"""Flannel: a VXLAN pod network."""

import json

import pulumi
from pulumi_kubernetes.apps.v1 import DaemonSet
from pulumi_kubernetes.core import v1 as core

from seatrial import products
from seatrial.cnis import FLANNEL_CONFIG
from seatrial.components import access, overrides, pods
from seatrial.components.access import READ, PolicyRule
from seatrial.components.part import Part
from seatrial.components.site import Site
from seatrial.kube import CONFIG_MAPS, DAEMON_SETS
from seatrial.settings import Network

NAME = "flannel"
# Upstream's names, so that an install from its manifest is seen as a conflict.
NAMESPACE = products.flannel.PRODUCT.namespace
DAEMON_SET = "kube-flannel-ds"
CONFIG_FOLDER = "/etc/kube-flannel"

RULES = [PolicyRule("", "pods", "get"), PolicyRule("", "nodes", READ), PolicyRule("", "nodes/status", "patch")]


class Flannel(Part):
    def __init__(self, name: str, site: Site, network: Network, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, site, opts, "network", keep=True)  # every pod of the cluster depends on it
        namespace = self.own_namespace(NAMESPACE, "privileged")
        account = access.account(self, NAME, NAMESPACE, [namespace], RULES)
        files = _files(network)
        config = core.ConfigMap(**self.named(CONFIG_MAPS, FLANNEL_CONFIG, NAMESPACE, after=[namespace]), data=files)
        # Pulumi would wait for every node, and so fail on a cluster with one dead node.
        self.daemons = DaemonSet(
            **self.named(DAEMON_SETS, DAEMON_SET, NAMESPACE, after=[config, *account], wait=False),
            spec=pods.on_every_node(NAME, overrides.applied(_pod(site, network), network), repr(files)),
        )
        self.register_outputs({})


def _files(network: Network) -> dict[str, str]:
    plugins = [
        {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": True}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    return {
        "cni-conf.json": json.dumps({"name": "cbr0", "cniVersion": "0.3.1", "plugins": plugins}),
        "net-conf.json": json.dumps({"Network": str(network.pod_cidr), "Backend": {"Type": "vxlan"}}),
    }


def _pod(site: Site, network: Network) -> core.PodSpecArgsDict:
    config: core.VolumeMountArgsDict = {"name": "config", "mount_path": CONFIG_FOLDER}
    interface = [f"--iface={network.interface}"] if network.interface else []
    return {
        "host_network": True,
        "node_selector": pods.LINUX,
        "tolerations": [{"operator": "Exists"}],
        "priority_class_name": "system-node-critical",
        "service_account_name": NAME,
        "init_containers": [
            {
                "name": "install-plugin",
                "image": site.image(products.flannel.CNI_PLUGIN_IMAGE),
                "command": ["cp", "-f", "/flannel", "/opt/cni/bin/flannel"],
                "volume_mounts": [{"name": "plugins", "mount_path": "/opt/cni/bin"}],
            },
            {
                "name": "install-config",
                "image": site.image(products.flannel.IMAGE),
                "command": ["cp", "-f", f"{CONFIG_FOLDER}/cni-conf.json", "/etc/cni/net.d/10-flannel.conflist"],
                "volume_mounts": [config, {"name": "networks", "mount_path": "/etc/cni/net.d"}],
            },
        ],
        "containers": [
            {
                "name": products.flannel.PRODUCT.namespace,
                "image": site.image(products.flannel.IMAGE),
                "command": ["/opt/bin/flanneld", "--ip-masq", "--kube-subnet-mgr", *interface],
                "env": [pods.own_field("POD_NAME", "name"), pods.own_field("POD_NAMESPACE", "namespace")],
                "resources": {"requests": {"cpu": "100m", "memory": "50Mi"}},
                "security_context": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
                "volume_mounts": [
                    config,
                    {"name": "run", "mount_path": "/run/flannel"},
                    {"name": "xtables-lock", "mount_path": "/run/xtables.lock"},
                ],
            }
        ],
        "volumes": [
            {"name": "config", "config_map": {"name": FLANNEL_CONFIG}},
            pods.host_folder("plugins", "/opt/cni/bin"),
            pods.host_folder("networks", "/etc/cni/net.d"),
            pods.host_folder("run", "/run/flannel"),
            pods.host_folder("xtables-lock", "/run/xtables.lock", "FileOrCreate"),
        ],
    }
