"""Faults on the way between pods: the overlay, the nodes' links, Services and network policies."""

from ipaddress import ip_network

from seatrial.errors import UsageError
from seatrial.kube import NAMESPACES, NETWORK_POLICIES, NODES
from seatrial.lab.faults.cni import FLANNEL, await_overlay
from seatrial.lab.faults.scene import TEAM_A, Fault, Scene, until
from seatrial.workloads.kubeflow import JOB_LABEL

VXLAN = "-p udp --dport 8472"
LOW_MTU = 1400
POLICY, RENDEZVOUS_PORT = "training-egress", 23456
BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"
OVERLAY_FORWARDING = "/proc/sys/net/ipv4/conf/flannel.1/forwarding"
POLICY_AGENT = "kube-router"
POLICY_CHAINS = ("KUBE-ROUTER-FORWARD", "KUBE-ROUTER-INPUT", "KUBE-ROUTER-OUTPUT")


def _overlay_blocked(scene: Scene) -> None:
    scene.drop(scene.node, "PREROUTING", VXLAN)


def _overlay_down(scene: Scene) -> None:
    for node in scene.nodes:
        scene.drop(node, "PREROUTING", VXLAN)


def _overlay_device_down(scene: Scene) -> None:
    scene.need_workload(FLANNEL)
    undo = "[ ! -e /sys/class/net/flannel.1 ] || ip link set flannel.1 up"
    scene.run(scene.node, "ip link set flannel.1 down", undo=undo)


def _overlay_device_up(scene: Scene) -> None:
    scene.restart(FLANNEL, scene.node)  # its routes went with the device, and it writes them only when it starts
    await_overlay(scene)


def _nodes_apart(scene: Scene) -> None:
    if len(scene.workers) < 2:
        raise UsageError("this fault needs two workers")
    others = ",".join(scene.lab.node(name).address for name in scene.workers if name != scene.node)
    scene.drop(scene.node, "PREROUTING", f"-s {others}")


def _forward_dropped(scene: Scene) -> None:
    # In the filter table, kube-router's chain would accept the packets first.
    for links in ("-i flannel.1 -o cni0", "-i cni0 -o flannel.1"):
        scene.drop(scene.node, "FORWARD", f"{links} -m conntrack --ctstate NEW", table="mangle")


def _route_blackholed(scene: Scene) -> None:
    other = next((name for name in scene.workers if name != scene.node), scene.control_plane)
    # Each half is more specific than Flannel's own route, which stays.
    for half in ip_network(scene.kube.get(NODES, other)["spec"]["podCIDR"]).subnets():
        scene.run(scene.node, f"ip route replace blackhole {half}", undo=f"ip route del blackhole {half} || true")


def _overlay_not_forwarding(scene: Scene) -> None:
    scene.need_workload(FLANNEL)
    undo = f"[ ! -e {OVERLAY_FORWARDING} ] || echo 1 > {OVERLAY_FORWARDING}"
    scene.run(scene.node, f"echo 0 > {OVERLAY_FORWARDING}", undo=undo)


def _mtu_low(scene: Scene) -> None:
    # Not by the link's own setting, which a veth ignores for the large packets of segmentation offload.
    # TCP between node addresses is spared, since a node with a lower MTU agrees on smaller segments.
    too_large = f"! -p tcp -m length --length {LOW_MTU + 1}:65535"
    scene.drop(scene.node, "PREROUTING", f"-i eth0 {too_large}")
    scene.drop(scene.node, "OUTPUT", f"-o eth0 {too_large}")


def _kube_proxy_dead(scene: Scene) -> None:
    scene.set_service(scene.node, "kube-proxy", None)


def _bridge_filter_off(scene: Scene) -> None:
    # Since Linux 5.3 each network namespace has its own setting. Before that, a node does not have the file at all.
    scene.run(scene.node, f"echo 0 > {BRIDGE_FILTER}", undo=f"echo 1 > {BRIDGE_FILTER}")


def await_kube_proxy(scene: Scene) -> None:
    """Until it has written its rules. Its health page says so too early."""
    scene.await_service(scene.node, "kube-proxy")
    read = "exec 3<>/dev/tcp/127.0.0.1/10249 && printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"

    def has_synced() -> bool:
        lines = scene.lab.run_on(scene.node, "bash", "-c", f"({read}) || true").splitlines()
        counts = (line for line in lines if line.startswith("kubeproxy_sync_proxy_rules_duration_seconds_count"))
        return any("IPv6" not in line and not line.endswith(" 0") for line in counts)

    until(f"kube-proxy on {scene.node} to write its rules", has_synced)


def _policy_one_port(scene: Scene) -> None:
    scene.need(NAMESPACES, TEAM_A)
    ports = [{"port": 53, "protocol": "UDP"}, {"port": 53}, {"port": RENDEZVOUS_PORT}]
    spec = {
        "podSelector": {"matchExpressions": [{"key": JOB_LABEL, "operator": "Exists"}]},
        "policyTypes": ["Egress"],
        "egress": [{"ports": ports}],
    }
    scene.create({**NETWORK_POLICIES.header, "metadata": {"name": POLICY, "namespace": TEAM_A}, "spec": spec})
    _await_policy(scene, present=True)


def _await_policy(scene: Scene, present: bool = False) -> None:
    def is_so(node: str) -> bool:
        return (POLICY in scene.lab.run_on(node, "iptables", "-S")) == present

    enforcing = [node for node in scene.workers if scene.command_of(node, POLICY_AGENT)]
    until(f"the nodes to follow NetworkPolicy {POLICY}", lambda: scene.on_each(enforcing, is_so))


def _policy_agent_dead(scene: Scene) -> None:
    for node in scene.nodes:
        scene.set_service(node, POLICY_AGENT, None)
        # As after a reboot. The agent fills them again when it starts.
        scene.lab.run_on(node, "sh", "-c", "".join(f"iptables -F {chain}; " for chain in POLICY_CHAINS) + "true")


def _policy_agent_back(scene: Scene) -> None:
    def enforces(node: str) -> bool:
        return f"-A {POLICY_CHAINS[0]} " in scene.lab.run_on(node, "iptables", "-S")

    if scene.has_pod_network():
        until("network policies to be enforced", lambda: scene.on_each(scene.nodes, enforces))


FAULTS = {
    "overlay-device-down": Fault("the node's VXLAN device is down", _overlay_device_down, _overlay_device_up, "node"),
    "overlay-blocked": Fault(
        "a firewall drops Flannel's UDP 8472 on its way into the node", _overlay_blocked, await_overlay, "node"
    ),
    "overlay-down": Fault("a firewall drops Flannel's UDP 8472 on every node", _overlay_down, await_overlay),
    "nodes-apart": Fault(
        "the node and the other workers cannot reach each other", _nodes_apart, await_overlay, "worker"
    ),
    "forward-dropped": Fault(
        "the node's mangle table drops new connections over the overlay", _forward_dropped, place="node"
    ),
    "route-blackholed": Fault("the node discards packets for another node's pods", _route_blackholed, place="worker"),
    "overlay-not-forwarding": Fault(
        "the node does not forward what comes from the overlay", _overlay_not_forwarding, place="node"
    ),
    "mtu-low": Fault(f"the node's link silently drops overlay packets over {LOW_MTU} bytes", _mtu_low, place="node"),
    "kube-proxy-dead": Fault("the node's kube-proxy is stopped", _kube_proxy_dead, await_kube_proxy, "node"),
    "bridge-filter-off": Fault("the node's bridged traffic skips iptables", _bridge_filter_off, place="worker"),
    "policy-agent-dead": Fault("no node enforces network policies", _policy_agent_dead, _policy_agent_back),
    "policy-one-port": Fault(
        f"training pods in {TEAM_A} may reach only DNS and port {RENDEZVOUS_PORT}", _policy_one_port, _await_policy
    ),
}
