"""A RayJob reaches its cluster, and KubeRay follows what becomes of it."""

from collections.abc import Iterator
from dataclasses import replace

from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import ray_failures, ray_pods
from seatrial.checks.jobs.links import between_ranks, of_operator
from seatrial.checks.jobs.logs import ray_lines
from seatrial.checks.jobs.ray_failures import status_of
from seatrial.checks.jobs.stages.ray_nodes import MEND_DASHBOARD, should_be_forming, with_obstacle
from seatrial.checks.jobs.stages.stage import MEET, SUBMIT, TRAINS, with_probe_hint
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import lasting
from seatrial.workloads.ray import RayJob, shared_cluster
from seatrial.workloads.ray_groups import DASHBOARD_PORT

ALLOW_OPERATOR = (
    f"Let KubeRay's pod reach the heads' dashboards, on port {DASHBOARD_PORT}, in the namespace's network policies. "
    "If they do already, see that KubeRay runs, and that its CLUSTER_DOMAIN is the cluster's."
)


@rule("job.ray-invalid", SUBMIT, owner="job")
def invalid(job: JobView) -> Iterator[Claim]:
    """The API server has accepted a RayJob, and KubeRay finds it invalid."""
    if status_of(job, "jobDeploymentStatus") == ray_failures.INVALID:
        yield Claim(
            subject=job.subject,
            summary=f"KubeRay does not run {job.title}: {status_of(job, 'message').rstrip('.')}.",
            evidence=[f"its jobDeploymentStatus is {ray_failures.INVALID}"],
            fix="Correct what that message names, delete the job, and submit it again.",
            confidence="certain",
        )


@rule("job.ray-submitter-waits", MEET, owner="job")
def submitter_waits(job: JobView) -> Iterator[Claim]:
    """The submitter of a RayJob cannot reach the head's dashboard, so the program never starts."""
    unanswered, head = ray_pods.unanswered_submitter(job.record), ray_pods.head_in(job.record)
    if not unanswered or not isinstance(job.kind, RayJob) or not (should_be_forming(job) or job.state == "failed"):
        return
    pod, container, line = unanswered
    evidence = [f"| {line}"]
    fix = "See that it reaches the cluster's DNS and the head's dashboard port, and that its image has `python`."
    if name := shared_cluster(job.body):
        fix += f" To look at that cluster: seatrial why raycluster/{name} -n {job.namespace}"
    if head:
        evidence.append(f"the head {head['name']} is {'Ready' if head['ready'] else 'not Ready'}")
    claim = Claim(
        subject=job.subject,
        summary=f"The submitter of {job.title} does not reach the Ray head's dashboard.",
        evidence=[*evidence, *pod["changes"]],
        fix=with_probe_hint(job, fix, probe="tests the network"),
        confidence="likely",
        lacks=[*between_ranks(job), Loss.PROGRESS],
    )
    explained = with_obstacle(job, pod, claim, job.kind.submission_problem(job.body))
    head_log = ray_pods.first_container(head).get("log", []) if head else []
    if not explained and (failed := ray_lines.latest(head_log, ray_lines.NO_DASHBOARD)):
        explained = replace(
            claim,
            summary=f"{claim.summary} The head could not start it.",
            evidence=[*claim.evidence, f"| {failed}"],
            fix=MEND_DASHBOARD,
            lacks=[],
        )
    if container["running_since"] and not ray_lines.CANNOT_SUBMIT.search(line):
        patience = job.patience.rendezvous if explained else job.patience.overdue
        is_head_starting = head is not None and not head["ready"]
        if job.since(container["running_since"]) < patience or is_head_starting:
            return
    yield explained or claim


@rule("job.ray-state-unread", TRAINS)
def state_unread(job: JobView) -> Iterator[Claim]:
    """KubeRay cannot read the state of a RayJob from its head. It never marks the job as complete, or fails it."""
    log = ray_pods.submitter_log(job.record)
    submitted_at = next((at for at, line in log if ray_lines.SUBMITTED.search(line)), None)
    if job.last_progress and not submitted_at and (submitter := ray_pods.submitter_in(job.record)):
        submitted_at = job.facts["now"] - job.since(submitter[0]["created"])
    is_running = job.is_active and status_of(job, "jobDeploymentStatus") == "Running"
    is_overdue = submitted_at is not None and job.since(submitted_at) > job.patience.first_step
    if ray_failures.is_state_unread(job):
        evidence = [f"{status_of(job, 'reason')}: {status_of(job, 'message')}"]
    elif is_running and is_overdue and not status_of(job, "jobStatus"):
        evidence = [f"it was submitted {lasting(job.since(submitted_at))} ago, and its jobStatus is still empty"]
    else:
        return
    is_submitted = submitted_at is not None
    problem = job.kind.submission_problem(job.body) if isinstance(job.kind, RayJob) and not is_submitted else None
    lacks = [*of_operator(job), *on_nodes(job.nodes, Loss.TRAFFIC, Loss.NAMES)]
    yield Claim(
        subject=job.subject,
        summary=f"KubeRay cannot read the state of {job.title} from its Ray head.",
        evidence=[*evidence, problem.summary] if problem else evidence,
        fix=problem.fix if problem else ALLOW_OPERATOR,
        snippet=problem.snippet if problem else "",
        owner="job" if problem else None,
        confidence="likely",
        lacks=lacks if is_submitted else [*lacks, Loss.PROGRESS],
    )
