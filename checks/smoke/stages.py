"""The stage at which one of our jobs stopped. Each stage has an id, and the job rules supply the cause."""

import re
from collections.abc import Iterator
from dataclasses import replace

from seatrial import products
from seatrial.checks.cluster.pull_causes import OR_A_MIRROR, REACH_OR_MIRROR
from seatrial.checks.engine.links import Link, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped
from seatrial.checks.harness.pod_records import PULL_FAILURES
from seatrial.checks.harness.policies import LIMIT_RANGE
from seatrial.checks.jobs import last_resort
from seatrial.checks.jobs.records import Pod
from seatrial.checks.jobs.stages.stage import ALIVE, MEET, PLACED, PODS, STARTED, SUBMIT, TRAINS
from seatrial.checks.jobs.view import JobView, kind_of
from seatrial.checks.operator.controllers import CONTROLLERS, has_no_deployment
from seatrial.checks.report.wording import listed
from seatrial.checks.smoke.causes import SMOKE_JOBS, SeenByCheck, stopped_jobs
from seatrial.checks.smoke.records import crashed, expected_pods, kind_name, nodes_of, ranks, results, unstarted
from seatrial.checks.webhook.calls import lacked_by
from seatrial.checks.webhook.injection import sidecar_in
from seatrial.products.training_operator import INIT_CONTAINER


@SMOKE_JOBS.rule("smoke.refused")
def refused(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """The API server refuses the test job, which is valid."""
    for job in stopped_jobs(seen, snapshot):
        if "submit" in job.record:
            refusal = job.record["submit"]["refusal"]
            yield job.explain(
                [SUBMIT],
                last_resort=last_resort.refused(job.view, refusal),
                fix="Change the policy that the message names, or check in another namespace with -n.",
                lacks=lacked_by(snapshot, refusal),
            )


@SMOKE_JOBS.rule("smoke.no-pods")
def no_pods(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """The test job was accepted, and did not get all its pods. If it has no event either, no controller acts on it."""
    controllers = CONTROLLERS.seen(snapshot)
    for job in stopped_jobs(seen, snapshot):
        if "submit" in job.record or ranks(job.record):
            continue
        kind, quoted = job.view.kind, last_resort.too_few_pods(job.view, expected=expected_pods(job.record))
        if controllers and has_no_deployment(controllers, kind.operator):
            absence = f"no Deployment runs {products.OPERATORS[kind.operator].title}"
            quoted = replace(quoted, evidence=[*quoted.evidence, absence])
        messages = " ".join(event["message"] for event in job.record["events"])
        operators = Loss.CONTROLLER.on(*(f"operator/{name}" for name in kind.operators()))
        fix = quoted.fix
        if INIT_CONTAINER in kind.added_containers and (INIT_CONTAINER in messages or re.search(LIMIT_RANGE, messages)):
            fix = (
                f"Training Operator adds the container {INIT_CONTAINER} to the workers of every PyTorchJob, and it is "
                "that which is refused. Give the operator a template that is allowed here, with its flag "
                "--pytorch-init-container-template-file."
            )
        lacks = [*operators, *_lacked_in_mesh(job.view), *lacked_by(snapshot, messages)]
        yield job.explain([PODS], last_resort=quoted, fix=fix, lacks=lacks)


@SMOKE_JOBS.rule("smoke.image-pull-fails")
def image_pull_fails(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes cannot pull a job's image, or the image of the operator's init container."""
    failures = [pull for job in stopped_jobs(seen, snapshot) for pull in job.failed_pulls()]
    tried = [pod["node"] for own in seen.values() for job in own["jobs"] for pod in ranks(job)]
    for subject, pulls in grouped(failures, tried).items():
        nodes, jobs = sorted({pull["node"] for pull in pulls}), [pull["job"] for pull in pulls]
        runtimes = [job.record["image_from"]["runtime"] for job in jobs if "image_from" in job.record]
        job = jobs[0].without_unstarted_pods(except_on=nodes)
        waiting = [pod for pod in unstarted(job.record) if pod["node"] in nodes]
        claim = job.explain(
            [STARTED],
            last_resort=last_resort.not_started(job.view, waiting),
            fix=REACH_OR_MIRROR,
            lacks=[*on_nodes(nodes, Loss.IMAGES), *Loss.IMAGES.on(*runtimes)],
        )
        if claim.owner == "platform":
            claim = replace(claim, fix=f"{claim.fix} {OR_A_MIRROR}")
        if any(map(_cannot_pull_init_image, waiting)):
            fix = (
                "Training Operator adds that image to the workers of every PyTorchJob. Copy it to a registry that the "
                "nodes reach, and name the copy in the operator's flag --pytorch-init-container-image."
            )
            claim = replace(claim, fix=fix, fix_command=None, snippet="")
        evidence = [*claim.evidence]
        if len(nodes) > 1:
            evidence.append(f"pulls fail on {listed(nodes)}")
        checks = sorted({each.check for each in jobs})
        yield replace(claim, subject=subject, evidence=evidence, node_count=len(nodes), merge_key="", checks=checks)


@SMOKE_JOBS.rule("smoke.not-started")
def not_started(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """A job's pods were made, and not all of them started."""
    for job in stopped_jobs(seen, snapshot):
        waiting = unstarted(job.record)
        if not waiting or crashed(job.record) or job.failed_pulls():
            continue
        lacks = on_nodes(job.view.nodes, Loss.NEW_PODS)
        lacks += Loss.SCHEDULING.on(*(f"scheduler/{pod['scheduler']}" for pod in waiting if not pod["node"]))
        if any(last_resort.obstacle(job.view, pod).reason.startswith("Init") for pod in waiting):
            lacks += _lacked_between_ranks(job.view)
        quoted = last_resort.not_started(job.view, waiting)
        yield _or_only_slow(job.explain([PLACED, STARTED, ALIVE], last_resort=quoted, fix=quoted.fix, lacks=lacks))


@SMOKE_JOBS.rule("smoke.rank-failed")
def rank_failed(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """A rank of the test job ended without a result. The first to end is named, since the others fail with it."""
    for job in stopped_jobs(seen, snapshot):
        if failures := crashed(job.record):
            failure = failures[0]
            fix = "This job trains on a sound cluster, so correct what the evidence names in the node or the namespace."
            quoted = last_resort.exited(job.view, failure)
            yield job.explain([ALIVE], last_resort=quoted, fix=fix, lacks=_lacked_between_ranks(job.view))


@SMOKE_JOBS.rule("smoke.hung")
def hung(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """Every rank is Running, and the job does not finish."""
    for job in stopped_jobs(seen, snapshot):
        if ranks(job.record) and not (unstarted(job.record) or crashed(job.record) or results(job.record)):
            quoted = last_resort.unfinished(job.view)
            fix = quoted.fix
            if _lacked_in_mesh(job.view):
                fix = f"Its pods were given a mesh sidecar. Turn injection off for the jobs of {job.view.namespace}."
            lacks = _lacked_between_ranks(job.view)
            yield _or_only_slow(job.explain([ALIVE, MEET, TRAINS], last_resort=quoted, fix=fix, lacks=lacks))


@SMOKE_JOBS.rule("smoke.same-node")
def same_node(seen: SeenByCheck, snapshot: Snapshot) -> Iterator[Claim]:
    """The ranks shared a node, so nothing is proved across nodes. With only one node, this is a warning."""
    for check, own in seen.items():
        for job in own["jobs"]:
            if not results(job) or len(nodes_of(job)) != 1 or kind_of(job["job"]).places_pods:
                continue
            evidence = "no other node takes jobs"
            fix = "Check again when there is a second node, or give --toleration if it is tainted."
            if not job["one_node"]:
                evidence = f"the {kind_name(job)} asked for different nodes"
                fix = "Find the webhook or scheduler that drops the pods' affinity, and stop it from doing so."
            yield Claim(
                subject=f"node/{nodes_of(job)[0]}",
                summary="Both ranks ran on one node, so training across nodes is not proved.",
                evidence=[evidence],
                fix=fix,
                confidence="certain",
                severity="warning" if job["one_node"] else "error",
                merge_key="job",
                checks=[check],
            )


def _or_only_slow(claim: Claim) -> Claim:
    """Our wait has run out. Unless a cause is proved, a longer one might have been enough."""
    if claim.confidence == "certain":
        return claim
    return replace(claim, fix=f"{claim.fix} If the cluster is only slow, check again with --patience 3.")


def _cannot_pull_init_image(pod: Pod) -> bool:
    added = (each for each in pod["containers"] if each["name"] == INIT_CONTAINER)
    return any((each["waiting"] or {}).get("reason") in PULL_FAILURES for each in added)


def _lacked_in_mesh(job: JobView) -> list[Link]:
    has_sidecar = any(sidecar_in(pod["mesh"]) for pod in job.pods)
    # Pod Security may refuse the pods because of the mesh's own containers, and its message names them.
    if has_sidecar or any("istio-" in event["message"] for event in job.record["events"]):
        return Loss.NO_SIDECAR.on(f"namespace/{job.namespace}")
    return []


def _lacked_between_ranks(job: JobView) -> list[Link]:
    losses = (Loss.TRAFFIC, Loss.RANDOM_PORTS, Loss.NAMES)
    in_namespace = [Link(loss, f"namespace/{job.namespace}") for loss in (*losses, Loss.NO_AMBIENT_MESH)]
    return [*on_nodes(job.nodes, *losses, Loss.LARGE_PACKETS, Loss.KUBELET), *in_namespace, *_lacked_in_mesh(job)]
