"""The smoke job: at which stage it stopped, or whether what it learnt is right."""

import math
import re
from collections.abc import Iterator

from seatrial.checks.rule import Claim, rule
from seatrial.checks.rules.cluster import PULL_FAILURES, pull_failure
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import at_most
from seatrial.kube import Object

JOB = "smoke.pytorch"
LOSS_MUST_FALL_TO = 0.5  # of its first value
TOLERANCE = 1e-9  # the job computes in float64


def _ranks(snapshot: Snapshot) -> list[Object]:
    """Empty unless the operator made them all."""
    seen = snapshot.seen(JOB)
    return seen["pods"] if len(seen["pods"]) >= seen["replicas"] else []


def _crashed(snapshot: Snapshot) -> list[Object]:
    ended = [rank for rank in _ranks(snapshot) if rank["exit_code"] is not None]
    return sorted(
        (rank for rank in ended if rank["exit_code"] or not rank["result"]), key=lambda r: r["ended_at"] or ""
    )


def _results(snapshot: Snapshot) -> list[Object]:
    results = [rank["result"] for rank in _ranks(snapshot)]
    return results if all(results) else []


def _gap(one: list[float], other: list[float]) -> float:
    if len(one) != len(other) or not one or not all(map(math.isfinite, one + other)):
        return math.inf
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


@rule("operator.not-installed", JOB)
def not_installed(snapshot: Snapshot) -> Iterator[Claim]:
    """The stack has Training Operator, and the cluster does not know its job kinds."""
    if snapshot.seen(JOB).get("served") is False:
        yield Claim(
            "crd/pytorchjobs.kubeflow.org",
            "Training Operator is not installed.",
            ["the stack names it, and the API server does not serve pytorchjobs in kubeflow.org/v1"],
            "Set seatrial:operators.trainingOperator to `install`, and run `seatrial up`.",
        )


@rule("smoke.refused", JOB)
def refused(snapshot: Snapshot) -> Iterator[Claim]:
    """The API server does not accept a valid PyTorchJob."""
    seen = snapshot.seen(JOB)
    if refusal := seen.get("refusal"):
        silent = "failed calling webhook" in refusal
        yield Claim(
            f"namespace/{seen['namespace']}",
            "A PyTorchJob is refused" + (": an admission webhook does not answer." if silent else "."),
            [refusal],
            "See that the webhook's pod is Ready, and that the control plane reaches its port."
            if silent
            else "Change the policy that the message names, or check in another namespace with -n.",
        )


@rule("smoke.no-pods", JOB)
def no_pods(snapshot: Snapshot) -> Iterator[Claim]:
    """The job was accepted, and did not get all its pods."""
    seen = snapshot.seen(JOB)
    if "events" in seen and not _ranks(snapshot):
        events = [f"{event['reason']}: {event['message']}" for event in seen["events"]]
        yield Claim(
            f"namespace/{seen['namespace']}",
            f"A PyTorchJob is accepted, and gets {len(seen['pods'])} of its {seen['replicas']} pods.",
            at_most(events) or ["the job has no warning event"],
            "Remove what the events name."
            if events
            else "See that Training Operator runs, that it watches this namespace, and that no queue holds the job.",
            "likely",
        )


@rule("smoke.image-pull-fails", JOB)
def image_pull_fails(snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes cannot pull the PyTorch image, or the image of the operator's init container."""
    yield from pull_failure(_ranks(snapshot))


@rule("smoke.not-started", JOB)
def not_started(snapshot: Snapshot) -> Iterator[Claim]:
    """The job's pods were made, and not all of them started."""
    waiting = [rank for rank in _ranks(snapshot) if not rank["started"]]
    if waiting and not _crashed(snapshot) and not any(rank["reason"] in PULL_FAILURES for rank in waiting):
        yield Claim(
            snapshot.seen(JOB)["job"],
            "A rank of the PyTorchJob does not start.",
            [f"{rank['name']} on {rank['node'] or 'no node'}: {rank['reason']}: {rank['message']}" for rank in waiting],
            "Remove what holds it back. An init container that keeps running waits for the master's DNS name.",
        )


@rule("smoke.rank-failed", JOB)
def rank_failed(snapshot: Snapshot) -> Iterator[Claim]:
    """A rank ended without its result. The first to end is named, since the others fail because of it."""
    for rank in _crashed(snapshot)[:1]:
        fix = "Its last lines are above. The same script trains on a sound cluster, so look at that node."
        if re.search(r"driver.*(too old|insufficient)", " ".join(rank["log"])):
            fix = f"{rank['image']} needs a newer NVIDIA driver. Upgrade it, or mirror an older CUDA build."
        yield Claim(
            f"node/{rank['node']}",
            f"A rank of the PyTorchJob on {rank['node']} exited with {rank['exit_code']} ({rank['reason']}).",
            rank["log"] or [rank["message"] or "its log is empty"],
            fix,
            "likely",
        )


@rule("smoke.hung", JOB)
def hung(snapshot: Snapshot) -> Iterator[Claim]:
    """Every rank is Running, and the job does not finish."""
    ranks = _ranks(snapshot)
    if ranks and all(rank["started"] for rank in ranks) and not _crashed(snapshot) and not _results(snapshot):
        namespace = snapshot.seen(JOB)["namespace"]
        meshed = any("istio-proxy" in rank["containers"] for rank in ranks)
        yield Claim(
            f"namespace/{namespace}",
            "The ranks run and never finish" + (": they were given a mesh proxy." if meshed else "."),
            [f"{rank['name']} on {rank['node']}: {(rank['log'] or ['no log'])[-1]}" for rank in ranks],
            'Label the job\'s pod templates sidecar.istio.io/inject: "false".'
            if meshed
            else "Ranks use random high ports and full-size packets: look at network policies and at each node's MTU.",
            "likely",
        )


@rule("smoke.same-node", JOB)
def same_node(snapshot: Snapshot) -> Iterator[Claim]:
    """The ranks shared a node, so nothing is proved across nodes. With only one node, this is a warning."""
    nodes = {rank["node"] for rank in _ranks(snapshot)}
    if _results(snapshot) and len(nodes) == 1:
        alone = snapshot.seen(JOB)["one_node"]
        yield Claim(
            f"node/{nodes.pop()}",
            "Both ranks ran on one node, so training across nodes is not proved.",
            ["no other node takes jobs" if alone else "the job asked for different nodes"],
            "Check again when there is a second node."
            if alone
            else "Find the webhook or scheduler that drops affinity.",
            severity="warning" if alone else "error",
        )


@rule("smoke.wrong-result", JOB)
def wrong_result(snapshot: Snapshot) -> Iterator[Claim]:
    """The job finished, but the loss did not fall, the ranks disagree, or they differ from a single process."""
    seen, results = snapshot.seen(JOB), _results(snapshot)
    evidence = []
    if results and sorted((r["rank"], r["world_size"]) for r in results) != [
        (n, len(results)) for n in range(len(results))
    ]:
        evidence.append(
            "the ranks did not form one group: " + ", ".join(f"{r['rank']} of {r['world_size']}" for r in results)
        )
    for result in results:
        rank, first, last = result["rank"], result["losses"][0], result["losses"][-1]
        if not last <= first * LOSS_MUST_FALL_TO:
            evidence.append(f"the loss of rank {rank} went from {first:.4g} to {last:.4g}")
        if result is not results[0] and (gap := _gap(result["weights"], results[0]["weights"])) > 0:
            evidence.append(f"the weights of ranks {results[0]['rank']} and {rank} differ by {gap:.3g}")
        if (gap := _gap(result["weights"], result["single_process_weights"])) > TOLERANCE:
            evidence.append(f"the weights of rank {rank} differ from a single process's by {gap:.3g}")
    if evidence:
        nodes = " and ".join(sorted({rank["node"] for rank in seen["pods"]}))
        fix = f"Do not train on {nodes} until their GPUs, memory and network cards have been tested."
        yield Claim(seen["job"], "The PyTorchJob finished with a wrong result.", evidence, fix)
