"""The facts of a node that need no flag: from its Node, its kubelet, the DaemonSets and our probe there.

A fact is a name, as a sentence has it, and a text. What differs between any two nodes is left out.
"""

import json
import re

from seatrial import cnis
from seatrial.checks.harness import probes, reads
from seatrial.checks.harness.probes import Prober
from seatrial.checks.harness.run import Run
from seatrial.kube import KubeError, Object
from seatrial.kube.objects import is_called, labels_of, name_of, tolerates
from seatrial.threads import each_in_background

Facts = dict[str, str]
PRESENT, ABSENT = "present", "absent"  # a fact that is present on one node is absent on those that lack it
VERSIONS = {
    "kubeletVersion": "the kubelet's version",
    "containerRuntimeVersion": "the container runtime",
    "kernelVersion": "the kernel",
    "osImage": "the operating system",
}
OWN_TO_A_KUBELET = re.compile(r"(?i)(file|path|dir|url|address|providerID|cidr|cpus)$")
SKEW_SECONDS = 60


def of_object(node: Object) -> Facts:
    info, annotations = node["status"].get("nodeInfo", {}), node["metadata"].get("annotations", {})
    facts = {name: info[field] for field, name in VERSIONS.items() if field in info}
    for pod_range in node["spec"].get("podCIDRs", []):
        facts[f"an {_family(pod_range)} pod range"] = PRESENT
    for entry in node["status"].get("addresses", []):
        if entry["type"] == "InternalIP":
            facts[f"an {_family(entry['address'])} address"] = PRESENT
    network = cnis.of_node(annotations, None)
    facts["the pod network in its annotations"] = network["cni"] or "none"
    if network["cni"]:
        facts["the overlay in its annotations"] = network["tunnel"]["device"] if network["tunnel"] else "none"
    return facts


def _family(address: str) -> str:
    return "IPv6" if ":" in address else "IPv4"


def of_kubelets(run: Run, nodes: list[str]) -> dict[str, Facts]:
    """Of those that we may ask. `rbac` grants this to nobody, since the same right lets one exec into any pod."""

    def read(node: str) -> Facts:
        try:
            config = run.kube.kubelet_config(node, seconds=run.patience.kubelet_config)
        except KubeError:
            return {}
        return {
            f"the kubelet's {key}": value if isinstance(value, str) else json.dumps(value)
            for key, value in config.items()
            if not isinstance(value, dict) and not OWN_TO_A_KUBELET.search(key) and key != "registerWithTaints"
        }

    return {node: facts for node, facts in zip(nodes, each_in_background(read, nodes), strict=True) if facts}


def of_probes(run: Run, nodes: list[str]) -> dict[str, Facts]:
    fleet = run.shared(probes.start, run.namespace).probes
    answers = Prober(run).each("surroundings", {probe: [] for probe in fleet if probe.node in nodes})
    found = {}
    for probe, answer in answers.items():
        skew = answer["time"] - run.kube.now()
        found[probe.node] = {
            "the MTU of its pods": answer["mtu"],
            "the clock": f"{skew:+.0f} s from the API server's" if abs(skew) > SKEW_SECONDS else "right",
            **{f"its pods' route to {destination}": PRESENT for destination in answer["routes"]},
            **{f"`{word}` in its pods' resolv.conf": text or "empty" for word, text in answer["resolver"].items()},
        }
    return found


def missing_daemons(run: Run, node: Object, sound: list[str]) -> Facts:
    """The DaemonSets that have a pod on every sound node and none on this one, each with the reason."""
    missing = {}
    for daemon in run.shared(reads.daemon_sets) or []:
        hosts = {pod["spec"].get("nodeName") for pod in reads.pods_of(run, daemon)}
        if sound and hosts.issuperset(sound) and name_of(node) not in hosts:
            name = f"the pod of {_role(daemon)} {name_of(daemon)} in {daemon['metadata']['namespace']}"
            missing[name] = f"{ABSENT}, since {_why_no_pod(daemon['spec']['template']['spec'], node)}"
    return missing


def _role(daemon: Object) -> str:
    if is_called(daemon, cnis.DAEMON_PATTERN):
        return "the CNI's DaemonSet"
    if is_called(daemon, "^kube-proxy"):
        return "the Service proxy's DaemonSet"
    if is_called(daemon, "node-?local-?dns|dns-node-cache"):
        return "the DNS cache's DaemonSet"
    return "the DaemonSet"


def _why_no_pod(spec: Object, node: Object) -> str:
    for key, value in spec.get("nodeSelector", {}).items():
        if labels_of(node).get(key) != value:
            return f"the node lacks the label {key}={value}"
    for taint in node["spec"].get("taints", []):
        # The controller itself adds tolerations for the taints of a node's conditions.
        is_harmless = taint["effect"] == "PreferNoSchedule" or taint["key"].startswith("node.kubernetes.io/")
        if not is_harmless and not tolerates(spec.get("tolerations", []), taint):
            return f"it does not tolerate the taint {taint['key']}"
    if "nodeAffinity" in spec.get("affinity", {}):
        return "its node affinity probably leaves the node out"
    return "it has not been made or scheduled"
