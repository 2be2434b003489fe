"""Reads on the machines themselves what no ordinary pod can see. It changes nothing there."""

import json
import re
import shlex
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import cnis
from seatrial.checks.cluster import firewall
from seatrial.checks.cluster.suspects import line_up
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.node_shell import NodeShell, Outputs
from seatrial.checks.harness.run import Run
from seatrial.kube import Object
from seatrial.kube.nodes import address
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import CONTAINERD_HOSTS_FOLDER

CNI_FOLDER = "/etc/cni/net.d"
FORWARDING, BRIDGE_FILTER = SETTINGS = ("net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables")
MODULES = ("br_netfilter", "overlay", "vxlan", "nouveau", "nvidia", "nvidia_uvm")
PROGRAMS = ("containerd", "crio", "mount.nfs", "nvidia-container-runtime")
OVERLAY_DROP = rf"(?i)(dport ({'|'.join(map(str, cnis.UDP_PORTS))})|(-p|proto\w*) (4|ipip|ipencap))\b.*(drop|reject)"
COMMANDS = {
    **{name: f"cat /proc/sys/{name.replace('.', '/')}" for name in SETTINGS},
    **firewall.NFT_COMMAND,
    "modules": f"for name in {' '.join(MODULES)}; do test -d /sys/module/$name && echo $name; done",
    "programs": f"for name in {' '.join(PROGRAMS)}; do command -v $name >/dev/null && echo $name; done",
    "links": "ip -details -json address",
    # Only the plugins' names leave the node, since the file may hold a token.
    "cni": f"""cd {CNI_FOLDER} && for file in *; do echo "$file/" $(grep -o '"type" *: *"[^"]*"' "$file"); done""",
    "driver": "cat /proc/driver/nvidia/version",
}


class CniFile(TypedDict):
    file: str
    plugin: str | None


class NetworkLink(TypedDict):
    name: str
    mtu: int


class HostFacts(TypedDict):
    settings: dict[str, str | None]  # those of SETTINGS; None if the kernel has no such setting
    modules: list[str]  # those of MODULES that are loaded
    programs: list[str]  # those of PROGRAMS that are installed
    cni: list[CniFile]  # sorted, so the first is the one in use
    link: NetworkLink | None  # the one with the node's address
    links_down: list[str]
    overlay_drops: list[str]  # firewall rules against some CNI's tunnel that have no counter for node.paths to watch
    driver: str | None  # the version of NVIDIA's
    trusts_registry: bool | None  # None if the stack's registry has no CA


class Hosts(TypedDict):
    hosts: dict[str, HostFacts]  # by node
    pools: NotRequired[dict[str, str]]  # by node, the kind of machine
    incomplete: dict[str, str]


def read_hosts(run: Run, snapshot: Snapshot) -> Hosts:
    """Reads a machine's kernel modules and settings, CNI files, links, NVIDIA driver, container runtime, NFS client and
    registry trust: with --hosts on every node, and with --deep on the suspects and their peers. Its facts turn a
    likely cause into a certain one."""
    addresses = {name_of(node): address(node) for node in run.nodes()}
    nodes = list(addresses) if run.scope.hosts else line_up(run, snapshot).answering
    registry, commands, shell = run.facts.get("registry") or {}, dict(COMMANDS), NodeShell(run)
    if ca := registry.get("ca"):
        commands["ca"] = shlex.join(["cat", f"{CONTAINERD_HOSTS_FOLDER}/{registry['address']}/ca.crt"])
    read = shell.read_alike(nodes, commands)
    return {
        "hosts": {node: _facts(read[node], addresses[node], ca) for node in read},
        "pools": {name_of(node): _pool(node) for node in run.nodes() if name_of(node) in read},
        "incomplete": shell.failures,
    }


def _pool(node: Object) -> str:
    return labels_of(node).get("node.kubernetes.io/instance-type", "") + f"/{node['status']['capacity']['cpu']}"


def _facts(outputs: Outputs, node_address: str, registry_ca: str | None) -> HostFacts:
    links = links_in(outputs)
    own = link_with(links, node_address)
    driver = re.search(r"\d+\.\d+(\.\d+)?", outputs["driver"])
    uncounted = (each.rule for each in firewall.uncounted_rules(outputs))
    return {
        "settings": {name: outputs[name] or None for name in SETTINGS},
        "modules": outputs["modules"].split(),
        "programs": outputs["programs"].split(),
        "cni": cni_files_in(outputs),
        "link": NetworkLink(name=own["ifname"], mtu=own["mtu"]) if own else None,
        "links_down": [link["ifname"] for link in links if "UP" not in link.get("flags", ["UP"])],
        "overlay_drops": [rule for rule in uncounted if re.search(OVERLAY_DROP, rule)],
        "driver": driver[0] if driver else None,
        "trusts_registry": registry_ca.strip() in outputs["ca"] if registry_ca else None,
    }


def links_in(outputs: Outputs) -> list[Object]:
    try:
        return list(json.loads(outputs["links"]))
    except ValueError:  # BusyBox's `ip` writes no JSON
        return []


def link_with(links: list[Object], wanted: str) -> Object | None:
    return next(
        (link for link in links if any(each.get("local") == wanted for each in link.get("addr_info", []))), None
    )


def cni_files_in(outputs: Outputs) -> list[CniFile]:
    files: list[CniFile] = []
    for name, _, types in sorted(line.partition("/") for line in outputs["cni"].splitlines()):
        if name.endswith((".conf", ".conflist", ".json")):
            plugin = re.search(r':\s*"([\w.-]+)"', types)
            files.append({"file": name, "plugin": plugin[1] if plugin else None})
    return files
