"""Which facts of a node can explain which of its symptoms. Any other difference is only evidence."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from seatrial.checks.engine.links import Loss

PACKETS = (Loss.TRAFFIC, Loss.LOCAL_TRAFFIC, Loss.SERVICES, Loss.NAMES, Loss.RANDOM_PORTS)
PODS = (Loss.NEW_PODS, Loss.POD_ADDRESSES)
SYSCTL = "On {node}, run `sysctl -w {fact}={usual}`, and keep it in /etc/sysctl.d."
KUBELET = "Set it to {usual} in the kubelet's configuration on {node}, and restart the kubelet."
DAEMON = "Change that label, taint or affinity, so that the DaemonSet gets a pod on {node}."
NEW_OVERLAY = "Give the CNI's pod on {node} the configuration that it has on the other nodes, and restart it."


@dataclass(frozen=True, kw_only=True)
class Trait:
    fact: str  # a pattern of its name
    harmful: str = ""  # a pattern of the values that can do harm; any, if it is empty
    explains: Collection[Loss]
    fix: str  # {link} is the last word of the fact
    is_always_wrong: bool = False  # such a value is a fault, even with no peer to compare it with

    def covers(self, fact: str, value: str) -> bool:
        return bool(re.search(self.fact, fact) and re.match(self.harmful, value))


# The surest come first.
TRAITS = (
    Trait(
        fact=r"^net\.ipv4\.conf\.(cni0|cbr0|flannel/1|vxlan/calico)\.forwarding$",
        harmful="0",
        explains=(Loss.TRAFFIC, Loss.SERVICES, Loss.NAMES),
        fix="On {node}, run `sysctl -w {fact}=1`, and take the 0 out of /etc/sysctl.d or of the link's network file.",
        is_always_wrong=True,
    ),
    Trait(
        fact="^the connection tracking table$",
        harmful="full",
        explains=PACKETS,
        fix="Raise net.netfilter.nf_conntrack_max on {node}, and kube-proxy's conntrack.maxPerCore, which sets it.",
        is_always_wrong=True,
    ),
    Trait(
        fact="^the disk of ",
        harmful="full",
        explains=(*PODS, Loss.KUBELET, Loss.IMAGES),
        fix="Free space and inodes there. On {node}, `crictl rmi --prune` deletes the images that no pod uses.",
        is_always_wrong=True,
    ),
    Trait(
        fact="^the address pool in ",
        harmful="full",
        explains=PODS,
        fix="In that folder on {node}, delete each file that is named after an address that no pod there has.",
    ),
    Trait(fact="^the pod of the CNI's", explains=(*PACKETS, *PODS), fix=DAEMON),
    Trait(fact="^the pod of the Service proxy's", explains=(Loss.SERVICES, Loss.NAMES), fix=DAEMON),
    Trait(fact="^the pod of the DNS cache's", explains=(Loss.NAMES,), fix=DAEMON),
    Trait(
        fact="^the process kube-proxy$",
        harmful="absent",
        explains=(Loss.SERVICES,),
        fix="Start kube-proxy on {node}, by restarting its pod or its service.",
    ),
    Trait(
        fact="^the state of (cni0|cbr0)$",
        harmful="down",
        explains=(*PACKETS, *PODS),
        fix="Bring it up on {node}, with `ip link set {link} up`.",
    ),
    Trait(
        fact="^the kubelet's clusterDNS$|^`nameserver` in its pods'",
        explains=(Loss.NAMES,),
        fix="Set clusterDNS to {usual} in the kubelet's configuration on {node}, restart the kubelet, and make its "
        "pods again.",
    ),
    Trait(fact="^the kubelet's cgroupDriver$", explains=PODS, fix=KUBELET),
    Trait(
        fact="^an IPv4 pod range$",
        harmful="absent",
        explains=(*PODS, Loss.TRAFFIC),
        fix="Widen the controller manager's --cluster-cidr, or free a range by deleting a Node that is gone.",
    ),
    Trait(fact="^the (overlay in its annotations|VXLAN port and id of )", explains=(Loss.TRAFFIC,), fix=NEW_OVERLAY),
    Trait(
        fact=r"^its pods' route to 0\.0\.0\.0/0$",
        harmful="absent",
        explains=(Loss.TRAFFIC, Loss.SERVICES, Loss.NAMES),
        fix="Make the first file in /etc/cni/net.d on {node} like that of the other nodes, and make its pods again.",
    ),
    Trait(
        fact="^the nftables rule .* which drops in ",
        harmful="present",
        explains=(*PACKETS, Loss.LARGE_PACKETS),
        fix="Delete it on {node}, by the handle that `nft -a list ruleset` shows, or first accept all traffic of the "
        "nodes' and the pods' ranges. Make the same change in whatever loads that table, such as firewalld.",
    ),
    Trait(
        fact="^the routing rule `(?!.*fwmark)",
        harmful="present",
        explains=(Loss.TRAFFIC, Loss.SERVICES),
        fix="Delete it on {node} with `ip rule del`, or put before it one that looks up the pods' range in main.",
    ),
    Trait(fact=r"^net\.ipv4\.conf\..*\.forwarding$", harmful="0", explains=(Loss.TRAFFIC,), fix=SYSCTL),
    Trait(
        fact="^the CNI plugin /opt/cni/bin/(loopback|bridge|host-local|portmap|flannel|calico.*|cilium-cni)$",
        harmful="absent",
        explains=PODS,
        fix="Copy it to {node} from another node.",
    ),
    Trait(
        fact="^the CNI file ",
        explains=PODS,
        fix="Make /etc/cni/net.d on {node} like that of the other nodes, and restart the CNI's pod there.",
    ),
    Trait(fact="^the MTU of ", explains=(Loss.LARGE_PACKETS,), fix="Set it to {usual} on {node}."),
    Trait(
        fact="^the traffic shaping on ",
        harmful="(?!none)",
        explains=(Loss.SPEED,),
        fix="Remove it on {node}, with `tc qdisc del dev {link} root`.",
    ),
    Trait(
        fact="^the speed of ", explains=(Loss.SPEED,), fix="Reseat or replace its cable, or set its port to {usual}."
    ),
    Trait(
        fact="^the offload tx-checksum-ip-generic of (flannel|vxlan)",
        harmful="on",
        explains=(Loss.TRAFFIC, Loss.SERVICES, Loss.NAMES, Loss.RANDOM_PORTS),
        fix="Turn it off on {node}, with `ethtool -K {link} tx-checksum-ip-generic off`.",
    ),
)
