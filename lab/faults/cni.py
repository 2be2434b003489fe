"""Faults in how pods get their network: Flannel's settings, and files that an earlier CNI left."""

import json
from ipaddress import ip_address, ip_network

from seatrial.kube import CONFIG_MAPS, DAEMON_SETS, NODES, PODS, Object
from seatrial.kube.objects import is_ready, name_of
from seatrial.lab.faults.scene import Fault, Scene, Workload, until
from seatrial.lab.services import CONTAINERD_SOCKET

FLANNEL = Workload("kube-flannel-ds", "kube-flannel", DAEMON_SETS)
FLANNEL_CONFIG = "kube-flannel-cfg"
SUBNET_FILE = "/run/flannel/subnet.env"
PUBLIC_IP = "flannel.alpha.coreos.com/public-ip"
NETWORKS = "/etc/cni/net.d"
RESERVATIONS = "/var/lib/cni/networks/cbr0"
KUBELET_PORT = 10250

OTHER_RANGE = "10.42.0.0/16"
NAT_ADDRESS, NAT_GATEWAY = "10.0.2.15", "10.0.2.2"  # as in every Vagrant machine
CALICO_NETWORK = "k8s-pod-network"
OLD_NETWORK, OLD_BRIDGE, OLD_RANGE = "containerd-net", "cni1", "10.88.0.0/16"


def await_overlay(scene: Scene) -> None:
    """Until every node reaches each other's kubelet on its address in the overlay."""
    if not FLANNEL.find(scene.kube):
        return
    scene.await_rollout(FLANNEL)
    ends = {name_of(n): ip_network(n["spec"]["podCIDR"])[0] for n in scene.kube.items(NODES) if is_ready(n)}
    # Every pair with the fault's node or the control plane in it: all pairs would be slow on a large lab.
    hubs = [name for name in ends if name in (scene.node, scene.control_plane)]

    def reaches_hubs(node: str) -> bool:
        answers = (scene.probe(node, "connect", ends[hub], KUBELET_PORT) for hub in hubs if hub != node)
        return bool(scene.read(node, SUBNET_FILE)) and all(answer == "open" for answer in answers)

    until("the pod network to join the nodes", lambda: scene.on_each(ends, reaches_hubs))


def await_loaded(scene: Scene, node: str, word: str, *, loaded: bool = True) -> None:
    """Until the CNI settings that containerd holds have, or lack, this word."""
    import grpc

    def is_so() -> bool:
        with grpc.insecure_channel(f"unix://{scene.lab.path_on(node, CONTAINERD_SOCKET)}") as channel:
            try:
                status = channel.unary_unary("/runtime.v1.RuntimeService/Status")(b"\x08\x01", timeout=5)  # verbose
            except grpc.RpcError:
                return False
        return (word.encode() in status) == loaded

    until(f"containerd on {node} to read its CNI settings", is_so)


def _wrong_interface(scene: Scene) -> None:
    scene.need_workload(FLANNEL)
    # Flannel takes the interface of the default route. This one leads nowhere.
    script = f"""
        [ ! -e /sys/class/net/eth1 ] || exit 0
        ip link add eth1 type veth peer name nat0
        ip address add {NAT_ADDRESS}/24 dev eth1
        ip link set nat0 up
        ip link set eth1 up
        ip route prepend default via {NAT_GATEWAY} dev eth1
    """
    scene.run(scene.node, script, undo="[ ! -e /sys/class/net/eth1 ] || ip link delete eth1")
    _announce(scene, NAT_ADDRESS)


def _right_interface(scene: Scene) -> None:
    if FLANNEL.find(scene.kube):
        _announce(scene, scene.lab.node(scene.node).address)
        await_overlay(scene)


def _announce(scene: Scene, address: str) -> None:
    def is_announced() -> bool:
        return bool(scene.kube.get(NODES, scene.node)["metadata"]["annotations"].get(PUBLIC_IP) == address)

    def is_learnt() -> bool:
        return f"dst {address} " in scene.lab.run_on(scene.control_plane, "bridge", "fdb", "show", "dev", "flannel.1")

    scene.restart(FLANNEL, scene.node)
    until(f"Flannel on {scene.node} to announce {address}", lambda: is_announced() and is_learnt())
    scene.await_rollout(FLANNEL)


def _pod_range(scene: Scene) -> None:
    def move(config: Object) -> None:
        config["data"]["net-conf.json"] = json.dumps(
            json.loads(config["data"]["net-conf.json"]) | {"Network": OTHER_RANGE}
        )

    scene.need_workload(FLANNEL)
    scene.edit(CONFIG_MAPS, FLANNEL_CONFIG, FLANNEL.namespace, move)
    scene.restart(FLANNEL)
    for node in scene.nodes:  # as after a reboot
        scene.write(node, SUBNET_FILE, None)
    scene.await_crashes(FLANNEL)


def _own_range(scene: Scene) -> None:
    scene.restart(FLANNEL)
    await_overlay(scene)


def _leave(scene: Scene, file: str, network: str, plugin: Object) -> None:
    config = {"name": network, "cniVersion": "0.3.1", "plugins": [plugin]}
    scene.write(scene.node, f"{NETWORKS}/{file}", json.dumps(config, indent=2))
    await_loaded(scene, scene.node, network)


def _stale_cni(scene: Scene) -> None:
    plugin = {"type": "calico", "datastore_type": "kubernetes", "ipam": {"type": "calico-ipam"}}
    _leave(scene, "10-calico.conflist", CALICO_NETWORK, plugin)


def _stale_cni_gone(scene: Scene) -> None:
    await_loaded(scene, scene.node, CALICO_NETWORK, loaded=False)


def _cni_leftover(scene: Scene) -> None:
    addresses = {"type": "host-local", "ranges": [[{"subnet": OLD_RANGE}]], "routes": [{"dst": "0.0.0.0/0"}]}
    plugin = {"type": "bridge", "bridge": OLD_BRIDGE, "isGateway": True, "ipam": addresses}
    _leave(scene, f"10-{OLD_NETWORK}.conflist", OLD_NETWORK, plugin)


def _cni_leftover_gone(scene: Scene) -> None:
    def is_astray(pod: Object) -> bool:
        address = pod["status"].get("podIP")
        running = pod["status"]["phase"] in ("Pending", "Running")
        return running and bool(address) and ip_address(address) in ip_network(OLD_RANGE)

    await_loaded(scene, scene.node, OLD_NETWORK, loaded=False)
    scene.remove_pods(list(filter(is_astray, scene.kube.items(PODS, fields=f"spec.nodeName={scene.node}"))))
    bridge = f"[ ! -e /sys/class/net/{OLD_BRIDGE} ] || ip link delete {OLD_BRIDGE}"
    scene.lab.run_on(scene.node, "sh", "-ec", f"{bridge}; rm -rf /var/lib/cni/networks/{OLD_NETWORK}")


def _addresses_leaked(scene: Scene) -> None:
    scene.need_workload(FLANNEL)
    addresses = " ".join(map(str, ip_network(scene.kube.get(NODES, scene.node)["spec"]["podCIDR"]).hosts()))
    # More than once, since a pod that has just been deleted gives its address back a little later.
    script = f"""
        mkdir -p {RESERVATIONS}
        cd {RESERVATIONS}
        for pause in 3 3 0; do
            for address in {addresses}; do [ -e $address ] || printf 'leaked\\r\\neth0' > $address; done
            sleep $pause
        done
    """
    scene.run(scene.node, script, undo=f"grep -rls '^leaked' {RESERVATIONS} | xargs -r rm -f")


FAULTS = {
    "addresses-leaked": Fault(
        "stale files reserve every free pod address of the node", _addresses_leaked, place="worker"
    ),
    "stale-cni": Fault("Calico's file sorts first, and its plugin is gone", _stale_cni, _stale_cni_gone, "node"),
    "cni-leftover": Fault(
        "an older CNI file sorts first, and gives new pods addresses from another range",
        _cni_leftover,
        _cni_leftover_gone,
        "node",
    ),
    "pod-range": Fault("Flannel's network does not hold the nodes' pod ranges", _pod_range, _own_range),
    "wrong-interface": Fault(
        "Flannel announces the address of a second interface", _wrong_interface, _right_interface, "worker"
    ),
}
