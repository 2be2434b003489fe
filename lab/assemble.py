"""Fills a new lab's folder with all that its processes will read."""

import os
import shutil
import uuid
from dataclasses import asdict
from ipaddress import IPv4Network
from pathlib import Path

from seatrial.lab import gpus
from seatrial.lab.build import store
from seatrial.lab.build.debian import IPTABLES_COMMANDS
from seatrial.lab.credentials import Issuer
from seatrial.lab.kit import Kit
from seatrial.lab.plan import API_PORT, REGISTRY_PORT, Node, Plan
from seatrial.lab.services import NodeSetup
from seatrial.lab.state import Lab

CONTAINERD_COMMANDS = ("containerd", "containerd-shim-runc-v2", "ctr")
CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")


def api_ready_marker(lab: Lab) -> Path:
    return lab.folder / "api-ready"


def assemble(lab: Lab, plan: Plan, kit: Kit, port: int) -> None:
    lab.folder.mkdir(mode=0o700)
    lab.write("plan", asdict(plan))
    issuer = Issuer("cluster", lab.folder)
    issuer.kubeconfig(lab.kubeconfig, f"https://127.0.0.1:{port}", "admin", "system:masters")
    for node in plan.nodes:
        _assemble_node(lab, plan, node, kit, issuer)
    fabric = {
        "path": f"{_node_commands(lab, kit)}:{kit.kubernetes}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "packages": str(kit.packages),
        "gateway": plan.gateway,
        "prefix": IPv4Network(plan.node_range).prefixlen,
        "nodes": [{**asdict(node), "folder": str(lab.node_folder(node.name))} for node in plan.nodes],
        "api": [plan.nodes[0].address, API_PORT],
        "registry": {
            "port": REGISTRY_PORT,
            "tags_file": str(kit.images / "tags.json"),
            "blobs": str(store.blobs(kit.images)),
        },
    }
    lab.write("fabric", fabric)


def _node_commands(lab: Lab, kit: Kit) -> Path:
    """The commands for which the host's own version must not win."""
    folder = lab.folder / "node-bin"
    folder.mkdir()
    for name in CONTAINERD_COMMANDS:
        (folder / name).symlink_to(kit.packages / "usr/bin" / name)
    for name in IPTABLES_COMMANDS:
        (folder / name).symlink_to("/usr/sbin/xtables-nft-multi")
    (folder / kit.policy_agent.name).symlink_to(kit.policy_agent)
    return folder


def _assemble_node(lab: Lab, plan: Plan, node: Node, kit: Kit, issuer: Issuer) -> None:
    folder = lab.node_folder(node.name)
    for path in ("etc/cni/net.d", "opt/cni/bin"):
        (folder / path).mkdir(parents=True)
    for plugin in CNI_PLUGINS:
        shutil.copy(kit.kubernetes / "lib/cni" / plugin, folder / "opt/cni/bin")
    store.share(kit.images, folder / "var/lib/containerd")
    if node.is_worker:
        gpus.describe(lab, node.name, ["ok"] * plan.gpus_per_worker)
    files = {
        "/etc/hostname": f"{node.name}\n",
        "/etc/hosts": "127.0.0.1 localhost\n" + "".join(f"{each.address} {each.name}\n" for each in plan.nodes),
        "/etc/machine-id": f"{uuid.uuid4().hex}\n",
        "/etc/resolv.conf": "nameserver 127.0.0.1\n",
    }
    services = NodeSetup(plan, node, folder, issuer, api_ready_marker(lab)).services(storage=kit.storage)
    record = {
        "name": node.name,
        "files": files,
        "shared": str(lab.shared),
        "services": [asdict(service) for service in services],
    }
    lab.write(os.path.relpath(folder / "node", lab.folder), record)
