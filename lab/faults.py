"""Real faults that the lab can be given, and how each is mended."""

from collections.abc import Callable
from dataclasses import dataclass

from seatrial.errors import SeatrialError, UsageError, suggest
from seatrial.kube import DEPLOYMENTS, ENDPOINT_SLICES, NODES, PODS, Object, Resource
from seatrial.kube.objects import is_ready, name_of, ready_endpoints
from seatrial.lab import dns, gpus
from seatrial.lab.state import Lab
from seatrial.names import GPU_RESOURCE

SETTLE_SECONDS = 90


@dataclass(frozen=True)
class Fault:
    summary: str
    set: Callable[[Lab, str, bool], None]  # on that node, broken or sound; returns once it shows
    on_one_node: bool = True


def _overlay_blocked(lab: Lab, node: str, broken: bool) -> None:
    # In the raw table, where no rule of kube-proxy or Flannel can come first.
    rule = "PREROUTING -p udp --dport 8472 -j DROP"
    change = f"iptables -t raw -I {rule}" if broken else f"while iptables -t raw -D {rule}; do :; done"
    lab.run_on(node, "sh", "-c", change)


def _dns_down(lab: Lab, _: str, broken: bool) -> None:
    replicas = 0 if broken else dns.REPLICAS
    lab.kube.patch(DEPLOYMENTS, dns.NAME, dns.NAMESPACE, {"spec": {"replicas": replicas}})
    if not any(is_ready(node) for node in lab.kube.items(NODES)):
        return  # without a pod network CoreDNS cannot start either way
    _settle(
        lab,
        f"CoreDNS to have {replicas} endpoints",
        ENDPOINT_SLICES,
        lambda slices: len(ready_endpoints(slices)) == replicas,
        labels="kubernetes.io/service-name=kube-dns",
    )
    if broken:  # a replica that is shutting down still gets queries
        _settle(lab, "CoreDNS to stop", PODS, lambda pods: not pods, labels="k8s-app=kube-dns")


def _gpu_missing(lab: Lab, node: str, broken: bool) -> None:
    plugins = [
        pod
        for pod in lab.kube.items(PODS, fields=f"spec.nodeName={node}")
        if "k8s-device-plugin" in pod["spec"]["containers"][0]["image"]
    ]
    if broken and not plugins:
        raise UsageError(f"no device plugin runs on {node}, so it has no GPU to lose")
    count = lab.plan.gpus_per_worker
    offered = count - 1 if broken else count
    gpus.describe(lab, node, ["ok"] * offered + ["gone"] * (count - offered))
    for pod in plugins:  # the plugin lists GPUs only when it starts
        lab.kube.delete(PODS, name_of(pod), pod["metadata"]["namespace"], grace=1)

    def shows(nodes: list[Object]) -> bool:
        status = nodes[0]["status"]
        return all(status[kind].get(GPU_RESOURCE) == str(offered) for kind in ("capacity", "allocatable"))

    if plugins:
        _settle(lab, f"{node} to offer {offered} GPUs", NODES, shows, fields=f"metadata.name={node}")


FAULTS = {
    "overlay-blocked": Fault("a firewall drops Flannel's UDP 8472 on its way into the node", _overlay_blocked),
    "dns-down": Fault("CoreDNS is scaled to zero", _dns_down, on_one_node=False),
    "gpu-missing": Fault("one of the node's GPUs drops off its bus", _gpu_missing),
}


def describe(name: str, node: str) -> str:
    fault = FAULTS[name]
    return f"{name}{f' on {node}' if fault.on_one_node else ''} ({fault.summary})"


def active(lab: Lab) -> list[list[str]]:
    """Each fault that has not been healed, with its node."""
    return lab.read("faults") or []


def inject(lab: Lab, name: str, node: str | None = None) -> str:
    """Returns the node, which is the last worker unless one is named."""
    if name not in FAULTS:
        raise UsageError(f"there is no fault {name}; {suggest(name, FAULTS)}")
    _require_own_cluster(lab)
    target = lab.node(node).name if node else lab.plan.nodes[-1].name
    with lab.locked():
        before = active(lab)
        if [name, target] not in before:
            lab.write("faults", [*before, [name, target]])  # first, so that an interrupted one is healed too
        try:
            FAULTS[name].set(lab, target, True)
        except UsageError:
            lab.write("faults", before)
            raise
    return target


def heal(lab: Lab) -> list[list[str]]:
    _require_own_cluster(lab)
    with lab.locked():
        healed = active(lab)
        for index, (name, node) in reversed(list(enumerate(healed))):
            FAULTS[name].set(lab, node, False)
            lab.write("faults", healed[:index])
    return healed


def _require_own_cluster(lab: Lab) -> None:
    lab.require_running()
    if lab.kube.cluster_id() != lab.read("started")["cluster_id"]:
        raise UsageError(f"{lab.kubeconfig} leads to a cluster that the lab did not make, so it is left alone")


def _settle(lab: Lab, what: str, resource: Resource, done: Callable[[list[Object]], bool], **selectors: str) -> None:
    if not done(lab.kube.wait(resource, None, done, SETTLE_SECONDS, **selectors)):
        raise SeatrialError(f"waited {SETTLE_SECONDS} s for {what}")
