"""Rules of node.paths: the firewall rule, the queue, the kernel's own check or the route that loses a path."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from seatrial.checks.cluster.firewall import KUBE_PROXY, NFT, POLICY_AGENT
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.symptoms import link_of
from seatrial.checks.network.pairs import PAIRS
from seatrial.checks.node.counters import BAD_CHECKSUM, KERNEL, QUEUES, Drop
from seatrial.checks.node.paths import PATHS, Trial, Trials
from seatrial.checks.node.routes import RouteFault, faults_of
from seatrial.checks.report.results import Severity
from seatrial.checks.report.wording import at_most, listed
from seatrial.cnis import carrier

# What makes the change last, by who wrote the rule.
LASTING_FIXES = {
    "firewalld": "firewalld will write it again, so allow the traffic there: `firewall-cmd --permanent --zone=trusted "
    "--add-source=RANGE` for the nodes' and the pods' ranges, and then `firewall-cmd --reload`.",
    "ufw": "ufw will write it again, so allow the traffic there: `ufw allow from RANGE` for the nodes' and the pods' "
    "ranges, and `ufw default allow routed`.",
    "Docker": 'Docker sets that policy whenever it starts, unless /etc/docker/daemon.json has "ip-forward-no-drop": '
    "true, which needs Docker 28.",
    "": "Make the same change in whatever loads the firewall at boot.",
}
# A policy, or a rule with no condition: what a firewall does with all that it has not accepted.
CATCH_ALL = re.compile(r'-P |-A \S+ (-m comment --comment ("[^"]*"|\S+) )?-j |counter (log.* )?(drop|reject)')


@dataclass
class Culprit:
    """The same rules, on one node or on several."""

    drops: list[Drop] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    @property
    def nodes(self) -> list[str]:
        return sorted({drop["node"] for drop in self.drops})

    @property
    def rules(self) -> list[Drop]:
        return list({(drop["table"], drop["rule"]): drop for drop in self.drops}.values())

    def claim(self, *, summary: str, fix: str) -> Claim:
        evidence = [
            f"on {drop['node']}, {_title(drop)} dropped {listed(map(str, drop['while_tried']))} packets in three "
            f"tries, and {listed(map(str, drop['while_idle']))} in the pauses before them"
            for drop in self.drops
        ]
        tried = dict.fromkeys(f"tried: {what}" for trial in self.trials for what in trial["tried"])
        if len(self.nodes) > 1:
            fix += " Do the same on every other node that is set up like these."
        return Claim(
            subject=f"node/{self.nodes[0]}" if len(self.nodes) == 1 else CLUSTER,
            summary=summary,
            evidence=[*at_most(evidence), *at_most(tried)],
            fix=fix,
            confidence="certain",
            severity=_severity(self.trials),
            takes=[link_of(trial["symptom"]) for trial in self.trials],
            node_count=len(self.nodes),
        )


def _severity(trials: list[Trial]) -> Severity:
    return "error" if any(trial["symptom"]["severity"] == "error" for trial in trials) else "warning"


def _title(drop: Drop) -> str:
    if drop["program"] == KERNEL:
        return f"the kernel's check {drop['rule']}"
    if drop["program"] == QUEUES:
        return f"the queue `{drop['rule']}` of {drop['table']}"
    if drop["program"] == NFT:
        return f"the rule `{drop['rule']}` in the nftables chain {drop['table']}"
    return f"`{drop['program']} -t {drop['table']} {drop['rule']}`"


def _culprits(trials: list[Trial], is_meant: Callable[[Drop], bool]) -> list[Culprit]:
    by_node: dict[str, Culprit] = defaultdict(Culprit)
    for trial in trials:
        for drop in filter(is_meant, trial["drops"]):
            by_node[drop["node"]].drops.append(drop)
            by_node[drop["node"]].trials.append(trial)
    by_rules: dict[frozenset[str], Culprit] = defaultdict(Culprit)
    for own in by_node.values():
        alike = by_rules[frozenset(drop["rule"] for drop in own.drops)]
        alike.drops += own.rules
        alike.trials += own.trials
    return list(by_rules.values())


@PATHS.rule("node.firewall-drops")
def firewall_drops(seen: Trials, snapshot: Snapshot) -> Iterator[Claim]:
    """The counter of a firewall rule, or of a chain's policy, rises while a failing path is tried, and only then."""

    def is_of_the_site(drop: Drop) -> bool:
        return drop["program"] not in (KERNEL, QUEUES) and drop["writer"] not in (POLICY_AGENT, KUBE_PROXY)

    for culprit in _culprits(seen["trials"], is_of_the_site):
        first, nodes = culprit.drops[0], listed(culprit.nodes)
        summary = f"The firewall on {nodes} drops {culprit.trials[0]['tried'][0]}, by {_title(first)}."
        if first["writer"]:
            summary += f" It was probably written by {first['writer']}."
        commands = " and ".join(f"`{_removal(drop)}`" for drop in culprit.rules)
        exception = _exception(first, snapshot)
        if any(CATCH_ALL.match(drop["rule"]) for drop in culprit.rules):
            fix = f"On {nodes}, {exception} in that chain. Or run {commands}, which opens it to all other traffic too."
        else:
            fix = f"On {nodes}, run {commands}. If the firewall must stay so strict, {exception} instead."
        if any(drop["program"] == NFT for drop in culprit.rules):
            fix += " On another node, or after a reload, that handle may be another rule's: see `nft -a list ruleset`."
        yield culprit.claim(summary=summary, fix=f"{fix} {LASTING_FIXES[first['writer']]}")


def _removal(drop: Drop) -> str:
    if drop["program"] == NFT:
        return shlex.join(["nft", "delete", "rule", *drop["table"].split(), "handle", drop["rule"].split()[-1]])
    try:
        action, chain, *rest = shlex.split(drop["rule"])
    except ValueError:  # a mask has taken a quote of its comment
        action, chain, *rest = drop["rule"].split()
    change = ["-P", chain, "ACCEPT"] if action == "-P" else ["-D", chain, *rest]
    return shlex.join([drop["program"], "-t", drop["table"], *change])


def _exception(drop: Drop, snapshot: Snapshot) -> str:
    pairs = PAIRS.seen(snapshot)
    node = pairs["nodes"].get(drop["node"]) if pairs else None
    if node and node["tunnel"] and "input" in f"{drop['table']} {drop['rule']}".lower():
        return f"first accept {carrier(node['tunnel'])} from the other nodes, and all traffic from the pods' range,"
    return "first accept all traffic of the nodes' and the pods' ranges"


@PATHS.rule("node.kernel-drops")
def kernel_drops(seen: Trials, snapshot: Snapshot) -> Iterator[Claim]:
    """A link's queue, the reverse path filter or checksum validation drops packets while a failing path is tried."""
    # A wrong or lost route makes the reverse path filter drop the replies.
    routed = (trial for trial in seen["trials"] if all(hop["is_overlay_up"] for hop in trial["hops"]))
    trials = [trial for trial in routed if not _route_faults(trial)]
    for culprit in _culprits(trials, lambda drop: drop["program"] in (KERNEL, QUEUES)):
        first, nodes, what = culprit.drops[0], listed(culprit.nodes), culprit.trials[0]["tried"][0]
        if first["program"] == QUEUES:
            summary = f"Traffic shaping on {first['table']} of {nodes} drops {what}."
            fix = f"On {nodes}, run `{shlex.join(['tc', 'qdisc', 'del', 'dev', first['table'], 'root'])}`."
        elif first["rule"] == BAD_CHECKSUM:
            summary = f"Packets reach {nodes} with a bad checksum, so {what} are lost."
            fix = "On the nodes that send them, run `ethtool -K DEVICE tx-checksum-ip-generic off` for the overlay."
        else:
            summary = f"The reverse path filter on {nodes} drops {what}: replies would leave by another link."
            fix = f"On {nodes}, run `sysctl -w net.ipv4.conf.all.rp_filter=2`, and keep it in /etc/sysctl.d."
        yield culprit.claim(summary=summary, fix=fix)


def _route_faults(trial: Trial) -> list[RouteFault]:
    return [fault for hop in trial["hops"] for fault in faults_of(hop)]


@PATHS.rule("node.route-wrong")
def route_wrong(seen: Trials, snapshot: Snapshot) -> Iterator[Claim]:
    """At an end of a failing path, the route to the other end's pods, or the overlay's entry, is wrong or missing."""
    by_node: dict[str, list[tuple[RouteFault, Trial]]] = defaultdict(list)
    for trial in seen["trials"]:
        for fault in _route_faults(trial):
            by_node[fault.node].append((fault, trial))
    for node, own in by_node.items():
        first, trials = own[0][0], [trial for _, trial in own]
        yield Claim(
            subject=f"node/{node}",
            summary=f"{node} {first.summary}.",
            evidence=at_most(dict.fromkeys(fault.evidence for fault, _ in own)),
            fix=first.fix,
            confidence=first.confidence,
            severity=_severity(trials),
            takes=[link_of(trial["symptom"]) for trial in trials],
            lacks=[] if first.is_foreign else [Loss.POD_ADDRESSES],
            merge_key=first.summary,
        )
