"""How each pod network that we know carries traffic between nodes, and where it is set."""

from dataclasses import dataclass

from seatrial.kube import Object


@dataclass(frozen=True)
class Cni:
    interface: str  # the setting that chooses the node's address
    mtu: str  # the one for the pods' MTU
    tunnels: dict[str, tuple[str, int | None]]  # by encapsulation: the device, and its usual UDP port


FLANNEL, CALICO, CILIUM = "Flannel", "Calico", "Cilium"
CNIS = {
    FLANNEL: Cni("flanneld's --iface", "Backend.MTU, which is that of the link", {"vxlan": ("flannel.1", 8472)}),
    CALICO: Cni(
        "the Installation's nodeAddressAutodetectionV4",
        "the Installation's calicoNetwork.mtu",
        {"vxlan": ("vxlan.calico", 4789), "ipip": ("tunl0", None)},
    ),
    CILIUM: Cni(
        "the kubelet's --node-ip",
        "the value MTU, which is that of the link",
        {"vxlan": ("cilium_vxlan", 8472), "geneve": ("cilium_geneve", 6081)},
    ),
}
UDP_PORTS = sorted({port for cni in CNIS.values() for _, port in cni.tunnels.values() if port})


def of_node(annotations: dict[str, str], cilium: dict[str, str] | None) -> Object:
    """`cilium` is its ConfigMap. Annotations outlive their CNI, and under Canal it is Flannel that carries traffic."""
    name, tunnel, announced, port = None, None, None, None
    if cilium is not None and cilium.get("cni-chaining-mode", "none") == "none":
        name, port = CILIUM, int(given) if (given := cilium.get("tunnel-port", "")).isdecimal() else None
        tunnel = cilium.get("tunnel-protocol", "vxlan") if cilium.get("routing-mode", "tunnel") == "tunnel" else None
    elif backend := annotations.get("flannel.alpha.coreos.com/backend-type"):
        name, tunnel, announced = FLANNEL, backend, annotations.get("flannel.alpha.coreos.com/public-ip")
    elif own := annotations.get("projectcalico.org/IPv4Address"):
        name, announced = CALICO, own.partition("/")[0]
        marks = (
            each for each in CNIS[CALICO].tunnels if f"projectcalico.org/IPv4{each.upper()}TunnelAddr" in annotations
        )
        tunnel = next(marks, None)
    device, usual = CNIS[name].tunnels.get(tunnel or "", (None, None)) if name else (None, None)
    return {"cni": name, "announced": announced, "tunnel": device and {"device": device, "port": port or usual}}


def carrier(tunnel: Object) -> str:
    return f"UDP {tunnel['port']}" if tunnel["port"] else "IP protocol 4"
