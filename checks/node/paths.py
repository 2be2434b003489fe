"""node.paths: where on the nodes the packets of a failing path are lost. Its rules are in drops.py."""

from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from seatrial.checks.cluster import firewall
from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rights import TO_ASK_PROBES
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.symptoms import Symptom, open_symptoms
from seatrial.checks.harness.node_shell import NodeShell, Outputs, may_enter_nodes
from seatrial.checks.harness.run import Run
from seatrial.checks.network.sweep import sweep
from seatrial.checks.node.counters import Drop, read_around_tries, rising
from seatrial.checks.node.retries import Retry, retries_for
from seatrial.checks.node.routes import Hop, read_hops
from seatrial.checks.report.results import Finding, Report
from seatrial.checks.report.wording import counted, listed

MOST_TRIALS = 3


class Trial(TypedDict):
    symptom: Symptom
    tried: list[str]
    nodes: list[str]  # whose counters were watched
    drops: list[Drop]
    uncounted: dict[str, list[str]]  # by node, the nftables tables that drop packets and keep no count
    hops: list[Hop]


class Trials(TypedDict):
    trials: list[Trial]
    incomplete: dict[str, str]
    untested: dict[str, str]


def is_due(run: Run, snapshot: Snapshot) -> bool:
    return may_enter_nodes(run) and not run.scope.read_only and bool(open_symptoms(snapshot))


def observe(run: Run, snapshot: Snapshot) -> Trials:
    """With --deep or --hosts, tries a failing path again, and watches the drop counters of the firewall and the kernel
    at both ends. It also follows the path's routes. It runs only if some failure has no known cause."""
    shell = NodeShell(run)
    seen: Trials = {"trials": [], "incomplete": shell.failures, "untested": {}}
    for symptom in open_symptoms(snapshot):
        if not (retries := retries_for(run, snapshot, symptom)):
            continue
        if len(seen["trials"]) == MOST_TRIALS:
            seen["untested"]["further paths"] = f"only {MOST_TRIALS} are tried again"
            break
        run.progress(f"  trying {retries[0].what} again, and watching the nodes' counters")
        seen["trials"].append(_trial(run, shell, symptom, retries))
        if not seen["trials"][-1]["nodes"] and not shell.failures:
            seen["untested"][retries[0].what] = "they work now, or only root may read the firewall"
    return seen


def _trial(run: Run, shell: NodeShell, symptom: Symptom, retries: list[Retry]) -> Trial:
    nodes = list(dict.fromkeys(node for retry in retries for node in retry.nodes))
    readings = read_around_tries(shell, nodes, retries)
    hops = []
    if readings and symptom["loss"] == Loss.TRAFFIC.name:
        probed = run.shared(sweep, run.namespace).nodes
        hops = read_hops(shell, {node: probed[node] for node in nodes if node in probed})
    return {
        "symptom": symptom,
        "tried": [retry.what for retry in retries],
        "nodes": [node for node, own in readings.items() if firewall.is_readable(own[-1])],
        "drops": [drop for node, own in readings.items() for drop in rising(node, own)],
        "uncounted": {node: _uncounted_tables(own[-1]) for node, own in readings.items()},
        "hops": hops,
    }


def _uncounted_tables(outputs: Outputs) -> list[str]:
    return sorted({each.table.split()[1] for each in firewall.uncounted_rules(outputs) if firewall.drops(each)})


def summarize(seen: Trials) -> str:
    return f"{counted(len(seen['trials']), 'path')} tried again"


def add_evidence(seen: Trials, report: Report) -> Report:
    """To a symptom that still has no cause, what its trial showed."""

    def with_evidence(finding: Finding) -> Finding:
        key = finding.id, finding.subject
        own = [each for each in seen["trials"] if (each["symptom"]["id"], each["symptom"]["subject"]) == key]
        return replace(finding, evidence=(*finding.evidence, *(line for each in own for line in _remarks(each))))

    return replace(report, findings=tuple(map(with_evidence, report.findings)))


def _remarks(trial: Trial) -> Iterator[str]:
    for drop in trial["drops"]:
        yield f"on {drop['node']}, a rule of {drop['writer'] or 'the firewall'} drops the packets: {drop['rule']}"
    for node, tables in trial["uncounted"].items():
        if tables:
            yield f"on {node}, the nftables table {listed(tables)} drops packets and keeps no count, so it may be that"
    if trial["nodes"] and not trial["drops"]:
        yield f"no firewall counter on {listed(trial['nodes'])} rose while the path was tried again"


PATHS = FollowUp(
    id="node.paths",
    statement="no firewall rule or route on a node loses a failing path's packets",
    is_due=is_due,
    observe=observe,
    summarize=summarize,
    rights=TO_ASK_PROBES,
    order=10,
    add_to_report=add_evidence,
)
