"""The scheduler gives every pod a node. capacity.py, constraints.py and volumes.py are of this stage too."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from seatrial.checks.cluster.leases import SCHEDULER, how_to_start
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.cluster_records import Node
from seatrial.checks.jobs.node_fit import OUT_OF_SERVICE_TAINTS
from seatrial.checks.jobs.records import DEFAULT_SCHEDULER, Pod
from seatrial.checks.jobs.stages import unschedulable
from seatrial.checks.jobs.stages.stage import PLACED, Outcome, Stage, outcome_if_idle
from seatrial.checks.jobs.stages.unschedulable import Obstacle, blocked_pod, scheduler_evidence
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import at_most, counted, lasting, listed
from seatrial.checks.spec import pitfalls
from seatrial.kube.nodes import LEAVING_TAINTS

CORDONED = "is cordoned"


def outcome(job: JobView) -> Outcome:
    if idle := outcome_if_idle(job):
        return idle
    waiting = sum(not pod["node"] for pod in job.live)
    unplaced = f"{counted(waiting, 'pod')} without a node"
    if not job.pods or (waiting and not job.trains_with_fewer):
        return "error", unplaced
    if waiting:
        return "pass", f"on {listed(job.nodes)}; it trains with {unplaced}"
    return "pass", f"on {listed(job.nodes)}"


STAGE = Stage(id=PLACED, statement="every pod has a node", outcome=outcome)


def _ignored_pod(job: JobView) -> Pod | None:
    """One that no scheduler has placed or called unschedulable, though it has had time to."""
    if not job.is_active:
        return None
    ignored = (pod for pod in job.live if not pod["node"] and pod["unschedulable"] is None and not pod["gates"])
    return next((pod for pod in ignored if job.since(pod["created"]) > 2 * job.patience.grace), None)


def _describe_ignored(job: JobView, pod: Pod) -> str:
    return f"after {lasting(job.since(pod['created']))}, {pod['name']} has no node and no message from a scheduler"


@rule("job.no-scheduler", PLACED, owner="job")
def no_scheduler(job: JobView) -> Iterator[Claim]:
    """No scheduler handles a job's pods, because its schedulerName names one that is not running."""
    pod = _ignored_pod(job)
    if pod and pod["scheduler"] != DEFAULT_SCHEDULER:
        scheduler = pod["scheduler"] or ""
        yield Claim(
            subject=job.subject,
            summary=f"The pods of {job.title} wait for the scheduler {scheduler}, which is not scheduling them.",
            evidence=[_describe_ignored(job, pod), *pod["changes"]],
            fix=f"Remove schedulerName from the pod templates, or have {scheduler} started.",
            confidence="likely",
            lacks=Loss.SCHEDULING.on(f"operator/{job.kind.operator}", f"scheduler/{scheduler}"),
            merge_key=scheduler,
        )


@rule("job.scheduler-down", PLACED)
def scheduler_down(job: JobView) -> Iterator[Claim]:
    """The cluster's default scheduler does not handle a job's pods."""
    pod = _ignored_pod(job)
    if pod and pod["scheduler"] == DEFAULT_SCHEDULER:
        yield Claim(
            subject=job.subject,
            summary="The cluster's scheduler is not scheduling new pods.",
            evidence=[_describe_ignored(job, pod)],
            fix=how_to_start(SCHEDULER, None),
            confidence="likely",
            lacks=Loss.SCHEDULING.on(f"scheduler/{DEFAULT_SCHEDULER}"),
            merge_key="scheduler",
        )


@rule("job.taint-not-tolerated", PLACED, owner="job")
def taint_not_tolerated(job: JobView) -> Iterator[Claim]:
    """A node has room for a pending pod, but also a taint that the pod does not tolerate."""
    if not (pod := blocked_pod(job, Obstacle.TAINT)):
        return
    taints = unschedulable.blocking_taints(job, pod)
    key, value, _ = taints[0]
    taint = f"{key}={value}"
    if nodes := [each.node for each in taints if each.node and each.key == key]:
        taint += f" of {listed(nodes)}"
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} does not tolerate the taint {taint}.",
        evidence=scheduler_evidence(job, pod),
        fix="If those nodes are meant for such jobs, add this to each pod's spec:",
        confidence="likely",
        snippet=f"tolerations: [{json.dumps({'key': key, 'operator': 'Equal', 'value': value})}]",
    )


@rule("job.nodes-out-of-service", PLACED)
def nodes_out_of_service(job: JobView) -> Iterator[Claim]:
    """A job needs nodes that are cordoned, down, under pressure or being removed."""
    if not (pod := blocked_pod(job, Obstacle.OUT_OF_SERVICE)):
        return
    nodes = unschedulable.nodes_out_of_service(job, pod)
    states = [f"{node['name']} has room for it, and {_describe_taints(node)}" for node in nodes]
    fix = "Have them uncordoned or repaired, or have other nodes added: kubectl get nodes"
    if cordoned := [node["name"] for node in nodes if _describe_taints(node) == CORDONED]:
        fix = f"Once its maintenance is over, put the node back: {kubectl('uncordon', cordoned[0])}"
    yield Claim(
        subject=job.subject,
        summary=f"The nodes that {pod['name']} needs take no new pods.",
        evidence=[*scheduler_evidence(job, pod), *at_most(states)],
        fix=fix,
        confidence="certain" if nodes else "likely",
        lacks=unschedulable.lacked_of_nodes(job, pod) + on_nodes((node["name"] for node in nodes), Loss.NEW_PODS),
    )


def _describe_taints(node: Node) -> str:
    keys = [taint["key"] for taint in node["taints"] if taint["key"].startswith(OUT_OF_SERVICE_TAINTS)]
    if any(key.startswith(LEAVING_TAINTS) for key in keys):
        return "is being removed"
    conditions = [key for key in keys if not key.endswith("/unschedulable")]
    return f"has the taint {listed(conditions)}" if conditions else CORDONED


@rule("job.not-placed", PLACED)
def not_placed(job: JobView) -> Iterator[Claim]:
    """The scheduler finds no node for a pod, for a reason that has no finding of its own. Its message is quoted."""
    if not (pod := blocked_pod(job, Obstacle.OTHER)):
        return
    fix = "Give the pod what the scheduler's message names, or have nodes added that can take it."
    if re.search("(?i)resource ?claim|allocate all claims|device ?class", pod["unschedulable"] or ""):
        fix = (
            "Create the ResourceClaim and DeviceClass that it names, ask for no more devices than one node has free, "
            f"and make sure that their driver runs: kubectl -n {job.namespace} describe resourceclaims"
        )
    yield Claim(
        subject=job.subject,
        summary=f"The scheduler finds no node for {pod['name']}.",
        evidence=scheduler_evidence(job, pod),
        fix=fix,
        confidence="likely",
        lacks=unschedulable.lacked_of_nodes(job, pod),
    )


@rule("job.node-leaving", PLACED)
def node_leaving(job: JobView) -> Iterator[Claim]:
    """A node that runs a job's pods is being drained and removed, as by an autoscaler. It is a warning."""
    if not job.is_active:
        return
    for node in job.node_records:
        if node.get("leaving") and (pods := [pod["name"] for pod in job.live if pod["node"] == node["name"]]):
            yield Claim(
                subject=job.subject,
                summary=f"{node['name']} is leaving the cluster, and {job.title} has pods on it.",
                evidence=[node["leaving"], f"it runs {listed(pods)}"],
                fix="Have the job save a checkpoint. To keep an autoscaler off its nodes, give its pods the annotation "
                'karpenter.sh/do-not-disrupt: "true", or cluster-autoscaler.kubernetes.io/safe-to-evict: "false".',
                confidence="certain",
                severity="warning",
                merge_key=node["name"],
            )


def packed_on_one_node(job: JobView) -> Iterator[Claim]:
    """What `lint` says of affinity weights that are meant as a ratio, for a job whose pods did all get one node."""
    for role in filter(pitfalls.weighs_nodes, job.spec.roles):
        nodes = Counter(pod["node"] for pod in job.pods if pod["role"] == role.name and pod["node"])
        if list(nodes.values()) == [role.replicas]:
            claim = pitfalls.not_a_ratio(job.spec, role)
            yield replace(claim, evidence=[f"all {role.replicas} are on {min(nodes)}", *claim.evidence])
