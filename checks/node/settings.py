"""node.settings: sets the facts of a node that fails beside those of the nodes that work."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from seatrial.checks.cluster.suspects import line_up
from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.symptoms import Symptom, link_of, node_in, open_symptoms, standing_causes
from seatrial.checks.harness.node_shell import NodeShell, may_enter_nodes
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.network.addresses import LIST_DAEMON_SETS
from seatrial.checks.node import cluster_facts
from seatrial.checks.node.cluster_facts import ABSENT, PRESENT, Facts
from seatrial.checks.node.machine_facts import of_machines
from seatrial.checks.node.traits import PACKETS, TRAITS, Trait
from seatrial.checks.report.results import Finding, Report
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.kube.objects import name_of

SEEN_BY_PROBES = {loss.name for loss in (*PACKETS, Loss.LARGE_PACKETS)}
MOST_SHOWN = 4


class Difference(TypedDict):
    node: str
    fact: str
    own: str
    usual: str | None  # on the sound nodes; None if there is none to compare with


class Comparison(TypedDict):
    symptoms: list[Symptom]  # that a difference may explain
    nodes: list[str]
    differences: list[Difference]
    untested: dict[str, str]


def _symptoms(snapshot: Snapshot) -> list[Symptom]:
    """A difference is weaker evidence than that of a certain finding, so it displaces none."""
    symptoms = open_symptoms(snapshot)
    return [each for each in symptoms if each["confidence"] == "likely" and each["place"] == each["subject"]]


def _fails_everywhere(run: Run, snapshot: Snapshot) -> bool:
    return may_enter_nodes(run) and any(each["place"] == CLUSTER for each in _symptoms(snapshot))


def is_due(run: Run, snapshot: Snapshot) -> bool:
    failing = [each.subject for each in standing_causes(snapshot) if each.severity == "error"]
    failing += [each["subject"] for each in _symptoms(snapshot)]
    return (any(map(node_in, failing)) or _fails_everywhere(run, snapshot)) and bool(if_allowed(run.all_nodes))


def observe(run: Run, snapshot: Snapshot) -> Comparison:
    """Compares a node that fails with those that work: its versions, kubelet, DaemonSets and pods' network, and with
    --deep or --hosts its kernel settings, links, CNI files and disks. It runs only if some node fails."""
    lineup, symptoms, shell = line_up(run, snapshot), _symptoms(snapshot), NodeShell(run)
    nodes = {name_of(node): node for node in run.nodes()}
    suspects, sound = lineup.suspects, lineup.sound
    if _fails_everywhere(run, snapshot):
        suspects, sound = lineup.answering, []

    sources = [
        {name: cluster_facts.of_object(node) for name, node in nodes.items()},
        cluster_facts.of_kubelets(run, lineup.answering),
    ]
    if not run.scope.read_only and any(each["loss"] in SEEN_BY_PROBES for each in symptoms):
        sources.append(cluster_facts.of_probes(run, lineup.answering))
    if may_enter_nodes(run):
        entered = [*suspects, *lineup.peers] if run.scope.hosts else lineup.answering
        sources.append(of_machines(shell, {name: nodes[name] for name in entered}))

    differences: list[Difference] = []
    for name in suspects:
        for fact, own in cluster_facts.missing_daemons(run, nodes[name], sound).items():
            differences.append({"node": name, "fact": fact, "own": own, "usual": PRESENT})
        for facts in sources:
            if name in facts:
                differences += compare(name, facts[name], [facts[peer] for peer in sound if peer in facts])
    return {"symptoms": symptoms, "nodes": suspects, "differences": differences, "untested": shell.failures}


def compare(node: str, facts: Facts, peers: list[Facts]) -> Iterator[Difference]:
    """A value that some sound node has too is no difference, so pools may differ. With no peer, what is plain wrong."""
    for fact in dict.fromkeys(fact for each in (facts, *peers) for fact in each):
        missing = ABSENT if any(each.get(fact) == PRESENT for each in (facts, *peers)) else None
        own = facts.get(fact, missing)
        others = Counter(value for peer in peers if (value := peer.get(fact, missing)))
        if own is None or own in others:
            continue
        if others:
            yield {"node": node, "fact": fact, "own": own, "usual": others.most_common(1)[0][0]}
        elif any(trait.is_always_wrong and trait.covers(fact, own) for trait in TRAITS):
            yield {"node": node, "fact": fact, "own": own, "usual": None}


def summarize(seen: Comparison) -> str:
    return f"{counted(len(seen['differences']), 'difference')} on {listed(seen['nodes'])}"


def _line(difference: Difference) -> str:
    line = f"on {difference['node']}, {difference['fact']} is {difference['own']}"
    return f"{line}; on sound nodes it is {difference['usual']}" if difference["usual"] else line


def add_evidence(seen: Comparison, report: Report) -> Report:
    """To a finding about a node, how that node differs. It may be a clue, though it is not known to be the cause."""

    def with_evidence(finding: Finding) -> Finding:
        own = [each for each in seen["differences"] if each["node"] == node_in(finding.subject)]
        lines = [line for line in map(_line, own) if line not in finding.evidence]
        return replace(finding, evidence=(*finding.evidence, *at_most(lines, MOST_SHOWN)))

    return replace(report, findings=tuple(map(with_evidence, report.findings)))


SETTINGS = FollowUp(
    id="node.settings",
    statement="no setting sets a failing node apart from those that work",
    is_due=is_due,
    observe=observe,
    summarize=summarize,
    rights=(LIST_DAEMON_SETS,),
    only_reads=True,
    order=200,
    add_to_report=add_evidence,
)


@SETTINGS.rule("node.differs")
def differs(seen: Comparison, snapshot: Snapshot) -> Iterator[Claim]:
    """A node that fails differs from those that work in a setting that can explain its symptom."""
    for node in seen["nodes"]:
        differences = [each for each in seen["differences"] if each["node"] == node]
        # What the sound nodes do not share cannot explain a loss of the whole cluster.
        places = [f"node/{node}"] if any(each["usual"] for each in differences) else [f"node/{node}", CLUSTER]
        symptoms = [each for each in seen["symptoms"] if each["place"] in places]
        for trait in TRAITS:
            explained = [each for each in symptoms if Loss[each["loss"]] in trait.explains]
            covered = [each for each in differences if trait.covers(each["fact"], each["own"])]
            if explained and covered:
                yield _claim(trait, covered, explained)
                break


def _claim(trait: Trait, differences: list[Difference], symptoms: list[Symptom]) -> Claim:
    first = differences[0]
    summary = f"On {first['node']}, {first['fact']} is {first['own']}."
    if first["usual"]:
        summary += f" On the nodes that work it is {first['usual']}."
    failures = listed(dict.fromkeys(each["id"] for each in symptoms))
    return Claim(
        subject=f"node/{first['node']}",
        summary=summary,
        evidence=[*at_most(map(_line, differences)), f"that is known to cause {failures}"],
        fix=trait.fix.format(
            node=first["node"], fact=first["fact"], usual=first["usual"], link=first["fact"].split()[-1]
        ),
        confidence="certain" if trait.is_always_wrong else "likely",
        severity=symptoms[0]["severity"],
        takes=[link_of(each) for each in symptoms],
        merge_key=f"{first['fact']} {first['own']}",
    )
