"""Pod networks: how each is recognised, how it carries traffic between nodes, and where that is configured."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from typing_extensions import TypedDict


class Tunnel(TypedDict):
    device: str
    port: int | None  # a UDP port; IP-in-IP has none


class NodeNetwork(TypedDict):
    cni: str | None  # a key of CNIS
    announced: str | None  # the address to which other nodes send this node's pod traffic
    tunnel: Tunnel | None


@dataclass(frozen=True)
class Cni:
    interface: str  # the setting that chooses the node's address
    mtu: str  # the setting for the pods' MTU
    tunnels: dict[str, Tunnel]  # by encapsulation, each with its default port


FLANNEL, CALICO, CILIUM = "Flannel", "Calico", "Cilium"
CNIS = {
    FLANNEL: Cni(
        interface="flanneld's --iface",
        mtu="Backend.MTU, which is that of the link",
        tunnels={"vxlan": Tunnel(device="flannel.1", port=8472)},
    ),
    CALICO: Cni(
        interface="the Installation's nodeAddressAutodetectionV4",
        mtu="the Installation's calicoNetwork.mtu",
        tunnels={"vxlan": Tunnel(device="vxlan.calico", port=4789), "ipip": Tunnel(device="tunl0", port=None)},
    ),
    CILIUM: Cni(
        interface="the kubelet's --node-ip",
        mtu="the value MTU, which is that of the link",
        tunnels={
            "vxlan": Tunnel(device="cilium_vxlan", port=8472),
            "geneve": Tunnel(device="cilium_geneve", port=6081),
        },
    ),
}
UDP_PORTS = sorted({tunnel["port"] for cni in CNIS.values() for tunnel in cni.tunnels.values() if tunnel["port"]})

# Matches the name or the image of the DaemonSet of any well-known pod network.
DAEMON_PATTERN = r"flannel|^calico-node|^canal|^cilium$|^weave-net|^kindnet|^aws-node$|^antrea-agent"
FLANNEL_CONFIG = "kube-flannel-cfg"  # a ConfigMap
FLANNEL_BACKEND = "flannel.alpha.coreos.com/backend-type"  # an annotation on each node
CILIUM_DAEMON = "cilium"
CILIUM_CONFIG = "cilium-config"  # a ConfigMap beside the DaemonSet; Cilium leaves no annotation on a node


def of_node(annotations: Mapping[str, str], cilium: Mapping[str, str] | None) -> NodeNetwork:
    """The pod network of a node. `cilium` is the data of Cilium's ConfigMap, if Cilium runs.

    The order matters: annotations outlive their CNI, and under Canal it is Flannel that carries the traffic.
    """
    if cilium is not None and cilium.get("cni-chaining-mode", "none") == "none":
        return NodeNetwork(cni=CILIUM, announced=None, tunnel=_cilium_tunnel(cilium))
    if backend := annotations.get(FLANNEL_BACKEND):
        announced = annotations.get("flannel.alpha.coreos.com/public-ip")
        return NodeNetwork(cni=FLANNEL, announced=announced, tunnel=_default_tunnel(FLANNEL, backend))
    if address := annotations.get("projectcalico.org/IPv4Address"):
        return NodeNetwork(cni=CALICO, announced=address.partition("/")[0], tunnel=_calico_tunnel(annotations))
    return NodeNetwork(cni=None, announced=None, tunnel=None)


def tunnel_mac(annotations: Mapping[str, str]) -> str | None:
    """The MAC address that the other nodes are given for this one's VXLAN device."""
    flannel = re.search(r'"VtepMAC": ?"(.+?)"', annotations.get("flannel.alpha.coreos.com/backend-data", ""))
    return flannel[1] if flannel else annotations.get("projectcalico.org/VXLANTunnelMACAddr")


def _default_tunnel(cni: str, encapsulation: str) -> Tunnel | None:
    tunnel = CNIS[cni].tunnels.get(encapsulation)
    return tunnel.copy() if tunnel else None


def _cilium_tunnel(config: Mapping[str, str]) -> Tunnel | None:
    if config.get("routing-mode", "tunnel") != "tunnel":
        return None
    tunnel = _default_tunnel(CILIUM, config.get("tunnel-protocol", "vxlan"))
    port = config.get("tunnel-port", "")
    if tunnel and port.isdecimal() and int(port) > 0:  # 0 stands for the default
        tunnel["port"] = int(port)
    return tunnel


def _calico_tunnel(annotations: Mapping[str, str]) -> Tunnel | None:
    for encapsulation in CNIS[CALICO].tunnels:
        if f"projectcalico.org/IPv4{encapsulation.upper()}TunnelAddr" in annotations:
            return _default_tunnel(CALICO, encapsulation)
    return None


def carrier(tunnel: Tunnel) -> str:
    """What a firewall must let through for this tunnel."""
    return f"UDP {tunnel['port']}" if tunnel["port"] else "IP protocol 4"
