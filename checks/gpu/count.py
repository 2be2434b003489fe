"""The number of GPUs that each node offers, and the device plugin that offers them."""

from collections.abc import Iterator
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import devices
from seatrial.checks.cluster.hosts import host_facts
from seatrial.checks.engine import rights
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, DEVICE_PLUGIN, Loss, on_nodes
from seatrial.checks.engine.rights import Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped, where
from seatrial.checks.gpu import dra, gpu_nodes, messages, pools
from seatrial.checks.gpu.gpu_nodes import USE_NVIDIA_RUNTIME, hardware
from seatrial.checks.harness import reads
from seatrial.checks.harness.pod_records import PodState
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.known_messages import look_up, with_cause
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.devices import EXPECTED_GPUS_LABEL, gpus
from seatrial.kube import Object
from seatrial.kube.objects import is_called, labels_of, name_of
from seatrial.products import device_plugin

MOST_LOGS = 8


class PluginDaemonSet(TypedDict):
    name: str
    namespace: str
    wanted_on: int  # how many nodes it matches
    selector: dict[str, str]


class Node(TypedDict):
    name: str
    capacity: int
    allocatable: int
    declared: str | None  # the number of GPUs that an administrator's label expects
    hardware: str
    sliced: bool
    plugin: PodState | None
    no_driver: list[str]  # the lines of the plugin's log that say so
    unhealthy: NotRequired[list[str]]  # and those that say why it marked a GPU as unhealthy


class Seen(TypedDict):
    selector: dict[str, str]
    saw_pods: bool
    daemons: list[PluginDaemonSet]
    nodes: list[Node]
    by_dra: NotRequired[dict[str, int]]  # the GPUs of the nodes that offer them so, which are not among `nodes`
    expected: NotRequired[str]  # if there is no GPU node: why there should be one


def observe(run: Run) -> Seen:
    """Reads how many GPUs each node offers, by a device plugin or by DRA, and the state of the device plugin there."""
    nodes, by_dra = pools.plugin_nodes(run), gpu_nodes.by_dra(run)
    expected = "" if nodes or by_dra else pools.why_gpus_are_expected(run)
    if not (run.settings.gpu.present or by_dra or expected or any(gpus(node, "capacity") for node in nodes)):
        reason = "no node offers a GPU"
        if nodes:
            reason += f", though labels say that {listed(map(name_of, nodes))} should"
        raise NotObserved("skipped", reason)

    pods = run.shared(reads.all_pods)
    plugins = {pod["spec"].get("nodeName"): pod for pod in pods or [] if device_plugin.is_plugin_pod(name_of(pod))}
    daemons = [
        each for each in run.shared(reads.daemon_sets) or [] if is_called(each, device_plugin.PRODUCT.workload_pattern)
    ]
    empty = [name_of(node) for node in nodes if not gpus(node) and name_of(node) in plugins][:MOST_LOGS]
    logs = {name: reads.log_lines(run, plugins[name], device_plugin.NO_DRIVER_LOG) for name in empty}
    sick = [name_of(node) for node in nodes if gpus(node) < gpus(node, "capacity") and name_of(node) in plugins]
    unhealthy = {name: reads.log_lines(run, plugins[name], messages.UNHEALTHY_LOG) for name in sick[:MOST_LOGS]}
    seen = Seen(
        selector=dict(run.settings.gpu.node_selector),
        saw_pods=pods is not None,
        daemons=list(map(_describe_daemon_set, daemons)),
        nodes=[
            Node(
                name=name_of(node),
                capacity=gpus(node, "capacity"),
                allocatable=gpus(node),
                declared=labels_of(node).get(EXPECTED_GPUS_LABEL),
                hardware=hardware(node),
                sliced=devices.offers_slices(node),
                plugin=reads.state_of(plugins[name_of(node)]) if name_of(node) in plugins else None,
                no_driver=logs.get(name_of(node), []),
                unhealthy=unhealthy.get(name_of(node), []),
            )
            for node in nodes
        ],
    )
    if by_dra:
        seen["by_dra"] = by_dra
    if expected:
        seen["expected"] = expected
    return seen


def _describe_daemon_set(daemon: Object) -> PluginDaemonSet:
    return {
        "name": name_of(daemon),
        "namespace": daemon["metadata"]["namespace"],
        "wanted_on": daemon["status"].get("desiredNumberScheduled", 0),
        "selector": daemon["spec"]["template"]["spec"].get("nodeSelector", {}),
    }


def summarize(seen: Seen) -> str:
    offered = {node["name"]: node["allocatable"] for node in seen["nodes"]} | seen.get("by_dra", {})
    summary = counted(sum(offered.values()), "GPU")
    if offered:
        summary += ": " + listed(f"{count} on {node}" for node, count in offered.items())
    return summary


CHECK = Check(
    id="gpu.count",
    statement="every GPU node offers all its GPUs",
    observe=observe,
    summarize=summarize,
    rights=(
        Right(where=rights.CLUSTER, group="apps", resources="daemonsets", verbs="list"),
        Right(where=device_plugin.PRODUCT.namespace, resources="pods/log", verbs="get"),
        dra.TO_READ,
    ),
    order=1,
    only_reads=True,
)


def _as_text(selector: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in selector.items())


@CHECK.rule("gpu.plugin-nowhere")
def plugin_nowhere(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """There are GPU nodes, and the device plugin's DaemonSet matches none: 0 of 0 are ready, with no error anywhere."""
    daemons, nodes = seen["daemons"], seen["nodes"]
    is_running = any(daemon["wanted_on"] for daemon in daemons) or any(node["allocatable"] for node in nodes)
    if daemons and nodes and not is_running:
        daemon = daemons[0]
        selector = _as_text(daemon["selector"])
        yield Claim(
            subject=f"daemonset/{daemon['name']}",
            summary="The device plugin's DaemonSet matches no node, so no GPU is offered.",
            evidence=[
                f"{daemon['name']} in {daemon['namespace']} wants 0 pods; its node selector is {selector or 'empty'}",
                f"GPUs are expected on {listed(node['name'] for node in nodes)}",
            ],
            fix="Make its node selector, affinity and tolerations fit the GPU nodes (seatrial:gpu.nodeSelector).",
            confidence="certain",
            takes=Loss.DEVICES.on(CLUSTER),
            node_count=len(nodes),
        )


@CHECK.rule("gpu.no-driver")
def no_driver(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """The device plugin finds no NVIDIA driver: the node has none, or the plugin runs without NVIDIA's runtime."""
    driverless = [node for node in seen["nodes"] if node["no_driver"]]
    for subject, nodes in grouped(driverless, (node["name"] for node in seen["nodes"]), key="name").items():
        logged = [f"{node['plugin']['name']} logs: {node['no_driver'][0]}" for node in nodes if node["plugin"]]
        facts, proof = host_facts(snapshot, nodes[0]["name"]), []
        fix = f"Run nvidia-smi on {where(subject)}. If it fails, install the driver. If it works: {USE_NVIDIA_RUNTIME}"
        if facts and not facts["driver"]:
            fix, proof = f"Install NVIDIA's driver on {where(subject)}.", ["on the host, no NVIDIA driver is loaded"]
            if "nouveau" in facts["modules"]:
                fix = f"Blacklist nouveau, which blocks NVIDIA's driver, and reboot. {fix}"
                proof.append("the nouveau module is loaded there")
        elif facts and devices.CONTAINER_RUNTIME not in facts["programs"]:
            fix = f"Install NVIDIA's container toolkit on {where(subject)}. {USE_NVIDIA_RUNTIME}"
            proof = [f"the host has the driver {facts['driver']}, and no {devices.CONTAINER_RUNTIME}"]
        yield Claim(
            subject=subject,
            summary=f"The device plugin finds no NVIDIA driver on {where(subject)}.",
            evidence=[*at_most(logged), *proof],
            fix=fix,
            confidence="certain" if proof else "likely",
            takes=[Loss.DEVICES, *Loss.PREREQUISITES.on(DEVICE_PLUGIN)],
            lacks=on_nodes((node["name"] for node in nodes), Loss.DRIVER),
            node_count=len(nodes),
        )


@CHECK.rule("gpu.missing")
def missing(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A node offers fewer GPUs than it has, than its label seatrial.dev/gpus says, or than nodes just like it."""
    best_equipped = {node["hardware"]: node for node in sorted(seen["nodes"], key=lambda node: node["capacity"])}
    for node in seen["nodes"]:
        name, offered, peer = node["name"], node["allocatable"], best_equipped[node["hardware"]]
        fix = f"Run nvidia-smi on {name} and look for Xid errors in its kernel log; then restart its device plugin."
        is_certain = True
        if offered < node["capacity"]:
            expected = node["capacity"]
            reason = f"the device plugin lists {expected}, and marks {expected - offered} as unhealthy"
        elif node["declared"] and node["declared"].isdecimal():
            expected = int(node["declared"])
            reason = f"its label {EXPECTED_GPUS_LABEL} says {node['declared']}"
        elif node["sliced"]:  # its GPUs are offered under other names, as MIG or time slices are
            continue
        elif peer["capacity"]:
            expected, is_certain = peer["capacity"], False
            reason = f"{peer['name']}, with the same hardware ({node['hardware']}), has {expected}"
            label = kubectl("label", "node", name, f"{EXPECTED_GPUS_LABEL}={offered}")
            fix += f" If {offered} is right, say so: {label}"
        else:
            expected, is_certain = 1, False
            reason = "it is labelled as a GPU node"
            if seen.get("by_dra"):
                reason += ", and has no ResourceSlice, as other nodes have"
        if offered >= expected:
            continue

        summary = f"{name} offers {counted(offered, 'GPU')}"
        if peer["capacity"]:
            summary += f" and should offer {expected}"
        known = look_up(messages.UNHEALTHY, " ".join(node.get("unhealthy", [])), node=name)
        lacks = on_nodes([name], Loss.DEVICES)
        if not offered:
            lacks += on_nodes([name], Loss.NEW_PODS)
        if not node["plugin"]:
            lacks += Loss.SERVER.on(DEVICE_PLUGIN)
        if not is_certain:  # the peer may offer more only because its GPUs are sliced
            lacks += on_nodes([peer["name"]], Loss.WHOLE_DEVICES)
        yield Claim(
            subject=f"node/{name}",
            summary=with_cause(summary, known),
            evidence=[reason, *node.get("unhealthy", []), *_plugin_evidence(node, saw_pods=seen["saw_pods"])],
            fix=known.fix if known else _plugin_fix(node, saw_pods=seen["saw_pods"]) or fix,
            confidence="certain" if is_certain else "likely",
            takes=[Loss.DEVICES],
            lacks=lacks,
        )


def _plugin_evidence(node: Node, *, saw_pods: bool) -> list[str]:
    if plugin := node["plugin"]:
        return [f"its device plugin, {plugin['name']}, is {plugin['trouble'] or 'running'}"]
    return ["no device plugin runs there"] if saw_pods else []


def _plugin_fix(node: Node, *, saw_pods: bool) -> str:
    if (plugin := node["plugin"]) and plugin["trouble"]:
        return f"Get {plugin['name']} Ready. Most often it needs NVIDIA's driver or runtime on {node['name']}."
    if saw_pods and not plugin:
        return f"Change the device plugin's node selector or tolerations, so that it runs on {node['name']}."
    return ""
