"""A node's firewall rules that drop packets, with their counters, as iptables and nft print them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from seatrial.checks.harness.node_shell import Outputs

NFT = "nft"
# The plain name is one of the other two, and the kernel applies the rules of both.
IPTABLES = [f"{family}{backend}" for family in ("iptables", "ip6tables") for backend in ("", "-legacy", "-nft")]
IPTABLES_TABLE = re.compile(r"ip6? (filter|nat|mangle|raw|security)")
# The rules of a large cluster's Services run to megabytes, so the node leaves them out.
KEPT = r"^\*|^:[^ ]+ DROP |^:(ufw-before-input|INPUT_ZONES|DOCKER) | -j (DROP|REJECT)"
NFT_COMMAND = {NFT: "nft -a list ruleset | grep -E '^table |^.chain |drop|reject|accept'"}
COMMANDS = {program: f"{program}-save -c | grep -E '{KEPT}'" for program in IPTABLES} | NFT_COMMAND
NFT_COUNTER = re.compile(r"counter packets (\d+) bytes \d+ ")
NFT_DROP = r'\b(drop|reject)\b(?=[^"]*("[^"]*"[^"]*)*$)'  # not within a comment's quotes
OF_POLICIES = re.compile(
    r"^-A (KUBE-POD-FW-|KUBE-NWPLCY|cali-|CILIUM_|AZURE-NPM|WEAVE-NPC|ANTREA-)|^\w+ (calico|\S*network-policies) "
)
OF_KUBE_PROXY = re.compile(r"^-A KUBE-.*(has no (local )?endpoints|ctstate INVALID)|^ip6? kube-proxy ")
POLICY_AGENT, KUBE_PROXY = "the network policy agent", "kube-proxy"


class Dropper(NamedTuple):
    """Something that drops packets."""

    program: str  # that lists it
    table: str  # for nft, with its family and its chain
    rule: str  # a chain's policy is "-P CHAIN DROP"


def is_readable(outputs: Outputs) -> bool:
    """Only root may list the rules, and only with these programs."""
    return any(outputs[program] for program in COMMANDS)


def counters(outputs: Outputs) -> Counter[Dropper]:
    """How many packets each rule and policy has dropped."""
    counts = Counter[Dropper]()
    for program in IPTABLES:
        table = ""
        for line in outputs[program].splitlines():
            if line.startswith("*"):
                table = line[1:]
            elif policy := re.match(r":(\S+) DROP \[(\d+):", line):
                counts[Dropper(program, table, f"-P {policy[1]} DROP")] += int(policy[2])
            elif rule := re.match(r"\[(\d+):\d+\] (-A .*)", line):
                counts[Dropper(program, table, rule[2].strip())] += int(rule[1])
    for table, line in _nft_rules(outputs):
        if (counter := NFT_COUNTER.search(line)) and re.search(NFT_DROP, line):
            counts[Dropper(NFT, table, line.replace(counter[0], "counter "))] += int(counter[1])
    return counts


def uncounted_rules(outputs: Outputs) -> list[Dropper]:
    """The site's nftables rules and policies that keep no count. Only a change to them could add one."""
    rules = []
    for table, line in _nft_rules(outputs):
        rule = Dropper(NFT, table, line.partition(" # handle")[0])
        is_of_iptables = IPTABLES_TABLE.match(table) and table.split()[-1].isupper()
        if not (NFT_COUNTER.search(line) or is_of_iptables or writer_of(rule, outputs) in (POLICY_AGENT, KUBE_PROXY)):
            rules.append(rule)
    return rules


def drops(rule: Dropper) -> bool:
    return bool(re.search(NFT_DROP, rule.rule))


def _nft_rules(outputs: Outputs) -> Iterator[tuple[str, str]]:
    table = chain = ""
    for line in outputs[NFT].splitlines():
        words = line.split()
        if words[0] == "table":
            table, chain = " ".join(words[1:3]), ""
        elif words[0] == "chain":
            chain = words[1]
        elif chain:
            yield f"{table} {chain}", " ".join(words)


def writer_of(dropper: Dropper, outputs: Outputs) -> str:
    """Who probably wrote it, going by its chain and by the chains beside it. Empty if nothing tells."""
    text = dropper.table if dropper.program == NFT else dropper.rule
    if OF_POLICIES.search(text):
        return POLICY_AGENT
    if OF_KUBE_PROXY.search(text):
        return KUBE_PROXY
    if dropper.program == NFT:
        return "firewalld" if " firewalld " in text else ""
    if dropper.table != "filter":
        return ""
    listing = outputs[dropper.program]
    if text.startswith("-A ufw") or (text.startswith("-P ") and ":ufw-before-input " in listing):
        return "ufw"
    if text.endswith("-prohibited") and ":INPUT_ZONES " in listing:
        return "firewalld"
    if text.startswith("-P FORWARD") and ":DOCKER " in listing:
        return "Docker"
    return ""
