"""The facts of a node that only --deep or --hosts can read. What differs between any two machines is left out."""

import re
from collections.abc import Iterator
from ipaddress import ip_network

from seatrial import cnis
from seatrial.checks.cluster import firewall, host_facts
from seatrial.checks.harness.node_shell import NodeShell, Outputs
from seatrial.checks.node.cluster_facts import PRESENT, Facts
from seatrial.kube import Object
from seatrial.kube.nodes import address

POD_LINKS = ["cni0", "cbr0", *(tunnel["device"] for cni in cnis.CNIS.values() for tunnel in cni.tunnels.values())]
LINKS = "$(ip -o address | awk '$3 == \"inet\" {print $2}' | sort -u)"  # those that have an address
COMMANDS = {
    **firewall.NFT_COMMAND,
    "links": host_facts.COMMANDS["links"],
    "cni": host_facts.COMMANDS["cni"],
    "plugins": "ls /opt/cni/bin",
    "sysctls": "cd /proc/sys && grep -s '' net/core/* net/bridge/* net/netfilter/* net/ipv4/* net/ipv6/conf/all/* "
    f"net/ipv4/neigh/default/* $(for link in all {LINKS}; do echo net/ipv4/conf/$link/*; done) "
    "| grep -v -e _key: -e _secret:",
    "modules": "ls /sys/module | grep -E '^(br_netfilter|vxlan|geneve|ipip|wireguard|overlay|ip_vs|nf_conntrack)$'",
    "processes": "cat /proc/[0-9]*/comm | grep -xE 'kube-proxy|kube-router|flanneld|firewalld|dockerd|NetworkManager'",
    "rules": "ip rule",
    "queues": "tc qdisc",
    "speeds": "cd /sys/class/net && grep -s '' */speed",
    "offloads": f"for link in {LINKS}; do ethtool -k $link | grep -E 'checksum|offload' | sed \"s/^/$link /\"; done",
    "reservations": 'cd /var/lib/cni/networks && for name in *; do echo "$name" $(ls "$name" | grep -c "^[0-9]"); done',
    "resolver": "awk '$1 == \"nameserver\" {print $2}' /etc/resolv.conf",
    "disks": "stat -f -c '%n %a %S %d %c' /var/lib/kubelet /var/lib/containerd /run",
}
# These follow the machine's memory, its CPUs or the moment.
OWN_TO_A_MACHINE = re.compile(
    r"_(count|buckets|mem|rmem|wmem|entries|bitmap|mask|orphans)$|conntrack(_expect)?_max$|max_syn_backlog$"
)
CONNTRACK = "net.netfilter.nf_conntrack"
FULL = "full"
LEAST_FREE_BYTES, LEAST_FREE_FILES = 50 << 20, 100
SWAP_DOTS = str.maketrans("./", "/.")


def of_machines(shell: NodeShell, nodes: dict[str, Object]) -> dict[str, Facts]:
    return {name: facts_in(outputs, nodes[name]) for name, outputs in shell.read_alike(nodes, COMMANDS).items()}


def facts_in(outputs: Outputs, node: Object) -> Facts:
    links = host_facts.links_in(outputs)
    own = host_facts.link_with(links, address(node))
    telling = {link["ifname"]: link for link in links if link is own or link["ifname"] in POD_LINKS}
    return {
        **dict(_kernel_settings(outputs["sysctls"], links=list(telling))),
        **dict(_link_facts(outputs, telling)),
        **dict(_amounts(outputs, node)),
        **dict.fromkeys(_present(outputs), PRESENT),
        "the name servers of the machine": " ".join(outputs["resolver"].split()) or "none",
    }


def _kernel_settings(listing: str, *, links: list[str]) -> Iterator[tuple[str, str]]:
    values = {}
    for path, _, value in (line.partition(":") for line in listing.splitlines()):
        if not path.startswith("net/ipv4/conf/") or path.split("/")[3] in ("all", *links):
            values[path.translate(SWAP_DOTS)] = " ".join(value.split())
    yield from ((name, value) for name, value in values.items() if not OWN_TO_A_MACHINE.search(name))
    if most := int(values.get(f"{CONNTRACK}_max", 0)):
        count = int(values.get(f"{CONNTRACK}_count", 0))
        yield "the connection tracking table", f"{FULL}: {count} of {most}" if count >= most * 0.98 else "not full"


def _link_facts(outputs: Outputs, links: dict[str, Object]) -> Iterator[tuple[str, str]]:
    for name, link in links.items():
        yield f"the state of {name}", "up" if "UP" in link["flags"] else "down"
        yield f"the MTU of {name}", str(link["mtu"])
        if link.get("linkinfo", {}).get("info_kind") == "vxlan":
            tunnel = link["linkinfo"]["info_data"]
            yield f"the VXLAN port and id of {name}", f"{tunnel.get('port')} and {tunnel.get('id')}"
        shaper = re.search(rf"qdisc (netem|tbf|htb|cake) \S+ dev {re.escape(name)} (.*)", outputs["queues"])
        yield f"the traffic shaping on {name}", " ".join(shaper.groups()).strip() if shaper else "none"
        if speed := re.search(rf"(?m)^{re.escape(name)}/speed:(\d+)", outputs["speeds"]):
            yield f"the speed of {name}", f"{speed[1]} Mbit/s"
        for offload, state in re.findall(rf"(?m)^{re.escape(name)}\s+(\S+): (on|off)", outputs["offloads"]):
            yield f"the offload {offload} of {name}", state


def _amounts(outputs: Outputs, node: Object) -> Iterator[tuple[str, str]]:
    for folder, blocks, size, free_files, files in map(str.split, outputs["disks"].splitlines()):
        is_full = int(blocks) * int(size) < LEAST_FREE_BYTES or (int(files) > 0 and int(free_files) < LEAST_FREE_FILES)
        yield f"the disk of {folder}", FULL if is_full else "not full"
    ranges = [ip_network(each) for each in node["spec"].get("podCIDRs", []) if ":" not in each]
    for network, count in re.findall(r"(?m)^([\w.-]+) (\d+)$", outputs["reservations"]):
        if ranges:
            is_full = int(count) >= ranges[0].num_addresses - 3  # less its first, its last and the gateway
            state = f"{FULL}: {count} addresses are reserved" if is_full else "not full"
            yield f"the address pool in /var/lib/cni/networks/{network}", state


def _present(outputs: Outputs) -> Iterator[str]:
    yield from (f"the kernel module {name}" for name in outputs["modules"].split())
    yield from (f"the process {name}" for name in outputs["processes"].split())
    yield from (f"the CNI plugin /opt/cni/bin/{name}" for name in outputs["plugins"].split())
    yield from (f"the CNI file {host_facts.CNI_FOLDER}/{each['file']}" for each in host_facts.cni_files_in(outputs))
    for line in outputs["rules"].splitlines():
        if not re.search(r"(from|to) [\d.]+ ", line):  # some CNIs write one for each pod
            yield f"the routing rule `{' '.join(line.split()[1:])}`"
    for rule in firewall.uncounted_rules(outputs):
        verb = "drops" if firewall.drops(rule) else "accepts"
        yield f"the nftables rule `{rule.rule}`, which {verb} in {rule.table},"
