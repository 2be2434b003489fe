"""The findings on a part whose pods do not run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from seatrial.checks.engine.links import Loss, on_nodes, resolved
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.records import Pod
from seatrial.checks.parts.diagnosis import Step, diagnose, diagnose_refusal
from seatrial.checks.parts.go_logs import ALIKE
from seatrial.checks.parts.health import HEALTH, PartView, views
from seatrial.checks.parts.records import Parts
from seatrial.checks.report.wording import at_most, counted, listed

OF_LOAD = re.compile(r"leader ?election lost|deadline exceeded|DeadlineExceeded|Client\.Timeout|command .*timed out")


def _claims(seen: Parts, snapshot: Snapshot, step: Step) -> Iterator[Claim]:
    """Pods that fail alike are one finding."""
    for view in views(seen, snapshot):
        alike: dict[str, list[tuple[Pod, Claim]]] = defaultdict(list)
        for pod in view.troubled:
            if (found := diagnose(view, pod)) and found.step is step and not _may_be_load(view, found.claim):
                own_names = re.compile(rf"\b({pod['name']}|{pod['node']})\b")
                alike[ALIKE.sub("", own_names.sub("", found.claim.summary))].append((pod, found.claim))
        for failures in alike.values():
            pods, claim = [pod for pod, _ in failures], failures[0][1]
            nodes = [pod["node"] for pod in pods if pod["node"]]
            if len(pods) == len(view.troubled):
                nodes += view.part["other_nodes"]
            lacks = [link for pod, each in failures for link in (*each.lacks, *view.path_from(pod, view.errors(pod)))]
            if step is Step.PROBE and not view.part["uses_host_network"]:
                lacks += on_nodes(nodes, Loss.LOCAL_TRAFFIC, Loss.POD_ADDRESSES)
            if step in (Step.CRASH, Step.PROBE):
                lacks += [*view.prerequisites, *on_nodes(nodes, *view.duty.needs_node)]
            yield _about_part(view, replace(claim, lacks=lacks), nodes)


def _may_be_load(view: PartView, claim: Claim) -> bool:
    """On a busy cluster a part loses its lease or fails a probe, and comes back by itself."""
    return not view.symptom and any(map(OF_LOAD.search, (claim.summary, *claim.evidence)))


def _about_part(view: PartView, claim: Claim, nodes: list[str]) -> Claim:
    evidence = list(claim.evidence)
    if len(nodes) > 1:
        evidence.append(f"{counted(len(nodes), 'pod')} fail in this way, on {listed(sorted(set(nodes)))}")
    is_lost = view.part["is_down"] or bool(view.duty.gives_node and nodes)
    if not is_lost:
        state = "has a pod that fails, and another that works"
    elif view.part["is_down"]:
        state = "is down"
    else:
        state = f"is down on {listed(nodes)}"
    takes = [*view.work(nodes), *view.answers] if is_lost else []
    # If it also lacked what it takes, it would count as only one more sight of that loss.
    own = {Loss.PROGRESS, *(link.loss for link in takes)} - {Loss.PREREQUISITES}
    return replace(
        claim,
        subject=view.subject,
        summary=f"{view.title} {state}. {claim.summary}",
        evidence=evidence,
        severity=view.severity if is_lost else "warning",
        takes=takes,
        lacks=[link for link in resolved(claim.lacks, view.subject) if link.loss not in own],
        node_count=len(set(nodes)) if view.duty.gives_node else 1,
        merge_key="",
        checks=(),
        path=(),
    )


@HEALTH.rule("parts.pods-refused")
def pods_refused(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part's pods are not made: a quota, Pod Security, a webhook or a missing service account refuses them."""
    for view in views(seen, snapshot):
        if found := diagnose_refusal(view):
            yield _about_part(view, found.claim, list(view.part["bare_nodes"]))


@HEALTH.rule("parts.not-placed")
def not_placed(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """The scheduler finds no node for a part's pod."""
    return _claims(seen, snapshot, Step.PLACING)


@HEALTH.rule("parts.not-on-node")
def not_on_node(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A node needs a pod of a DaemonSet, whose selector, affinity or tolerations leave that node out."""
    every = views(seen, snapshot)
    for view in every:
        # Some parts have one DaemonSet for each kind of node. A device plugin's absence has findings of its own.
        twins = [each.part for each in every if each.part["role"] == view.part["role"]]
        bare = view.part["bare_nodes"]
        nodes = [node for node in bare if all(node in twin["bare_nodes"] for twin in twins)]
        if nodes and not view.part["lacks_pods"] and not view.troubled and Loss.DEVICES not in view.duty.gives_node:
            yield Claim(
                subject=view.subject,
                summary=f"{view.title} has no pod on {listed(nodes)}: its DaemonSet does not select or tolerate it.",
                evidence=at_most(f"{node}: {listed(bare[node]) or 'its affinity excludes it'}" for node in nodes),
                fix=f"Change the nodeSelector, the affinity or the tolerations of {view.place}, or that node's labels.",
                confidence="likely",
                severity=view.severity,
                takes=view.work(nodes),
                node_count=len(nodes),
                merge_key=view.part["role"],
            )


@HEALTH.rule("parts.not-started")
def not_started(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part's pod does not start, because it lacks its image, a volume, a Secret, a ConfigMap or a sandbox."""
    return _claims(seen, snapshot, Step.START)


@HEALTH.rule("parts.evicted")
def evicted(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part's pod was evicted, and no other has taken its place."""
    return _claims(seen, snapshot, Step.EVICTION)


@HEALTH.rule("parts.oom-killed")
def oom_killed(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part is killed for using more memory than its limit."""
    return _claims(seen, snapshot, Step.MEMORY)


@HEALTH.rule("parts.crashes")
def crashes(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part exits with an error, such as an unknown flag, a bad configuration or a missing CRD. It is quoted."""
    return _claims(seen, snapshot, Step.CRASH)


@HEALTH.rule("parts.probe-fails")
def probe_fails(seen: Parts, snapshot: Snapshot) -> Iterator[Claim]:
    """A part runs and does not become Ready, or the kubelet kills it because its liveness or startup probe fails."""
    return _claims(seen, snapshot, Step.PROBE)
