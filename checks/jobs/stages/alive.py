"""No rank has failed. stopped_pods.py, lost_peers.py, known_errors.py and hidden_crashes.py are of this stage."""

from collections.abc import Iterator

from seatrial.checks.engine.links import Link, Loss, on_nodes
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import ray_failures
from seatrial.checks.jobs.explanations import explain
from seatrial.checks.jobs.explanations.advice import SILENT_EXIT
from seatrial.checks.jobs.explanations.explanation import Crash, Explanation
from seatrial.checks.jobs.explanations.limits import memory_fix
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.links import between_ranks
from seatrial.checks.jobs.stages.first_failure import describe_failure, first_failure, lost_pods, quote_error, summarize
from seatrial.checks.jobs.stages.stage import ALIVE, Outcome, Stage, outcome_if_idle
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import counted, lasting, listed

SHOWN_LINES = 5


def outcome(job: JobView) -> Outcome:
    if idle := outcome_if_idle(job):
        return idle
    if not job.nodes:
        return "error", "none ran"
    restarts = sum(each["restarts"] for pod in job.pods for each in pod["containers"])
    return "pass", f"after {counted(restarts, 'restart')}" if restarts else ""


STAGE = Stage(id=ALIVE, statement="no rank has failed", outcome=outcome)


@rule("job.node-lost", ALIVE)
def node_lost(job: JobView) -> Iterator[Claim]:
    """A node that runs a job's pods has stopped answering. They still count as Running, and the other ranks wait."""
    lost = lost_pods(job)
    for node in sorted({pod["node"] for pod in lost if pod["node"]}):
        pods = [pod for pod in lost if pod["node"] == node]
        evidence = f"the control plane lost touch with {listed(pod['name'] for pod in pods)}"
        if pods[0]["lost_at"]:
            evidence += f" {lasting(job.since(pods[0]['lost_at']))} ago"
        yield Claim(
            subject=job.subject,
            summary=f"{node} has stopped answering, and {job.title} has pods on it.",
            evidence=[evidence],
            fix=f"Repair or drain {node}. Its pods are replaced only after 5 minutes, or when deleted with --force.",
            confidence="certain" if node in job.nodes_down else "likely",
            lacks=on_nodes([node], Loss.KUBELET),
            merge_key=node,
        )


@rule("job.oom-killed", ALIVE, owner="job")
def oom_killed(job: JobView) -> Iterator[Claim]:
    """A rank was killed for using more memory than its limit."""
    failure = first_failure(job)
    if not failure or not failure.is_oom_kill:
        return
    summary = f"{failure.pod['name']} ran out of memory and was killed"
    if failure.container is not job.main(failure.pod):
        summary = f"The container {failure.container['name']} of {summary}"
    if limit := failure.container["memory"]:
        summary += f", at its limit of {limit}"
    fix = memory_fix(failure.container)
    processes = failure.pod.get("launch", {}).get("world_size", 0) // max(job.replicas, 1)
    if processes > 1:
        fix = f"The job is set up for {processes} ranks in each pod, which share its memory. Start fewer. Or: {fix}"
    yield Claim(
        subject=job.subject,
        summary=f"{summary}.",
        evidence=describe_failure(job, failure) + failure.pod["changes"],
        fix=fix,
        confidence="certain",
    )


def unexplained_failure(job: JobView) -> Failure | None:
    """The first failure, if it is neither an OOM kill nor an error with a rule of its own."""
    failure = first_failure(job)
    if not failure or failure.is_oom_kill or failure.known_error or ray_failures.explains(job, failure):
        return None
    return failure


def _nni_log(job: JobView) -> str | None:
    """If the job is an NNI trial, the file to which NNI sends its errors."""
    if not {"expId", "envId"} <= job.labels.keys():
        return None
    shares = [each["nfs"] for role in job.spec.roles for each in role.pod.get("volumes") or [] if "nfs" in each]
    share = f"{shares[0]['server']}:{shares[0]['path'].rstrip('/')}" if shares else "<the share>"
    return f"{share}/nni/{job.labels['expId']}/envs/{job.labels['envId']}/trialrunner_stderr"


@rule("job.nni-trial-failed", ALIVE, owner="job")
def nni_trial_failed(job: JobView) -> Iterator[Claim]:
    """An NNI trial's pod failed. The platform ran it, and its traceback is on the share, not in the pod's log."""
    failure = unexplained_failure(job)
    if failure and not failure.lines and (log := _nni_log(job)):
        yield Claim(
            subject=job.subject,
            summary="The NNI trial itself failed, not the platform: its pod was placed, got its share and ran.",
            evidence=[*describe_failure(job, failure), "its log is empty, since NNI sends the output to the share"],
            fix=f"Read {log}. If it ends in KeyError: 'command', run `seatrial lint` on the NNI config.",
            confidence="certain",
        )


@rule("job.rank-failed", ALIVE, owner="job")
def rank_failed(job: JobView) -> Iterator[Claim]:
    """A container of a job was the first to exit with an error, and not because it lost a peer."""
    failure = unexplained_failure(job)
    if not failure or failure.is_victim or any(nni_trial_failed.judge(job)):
        return
    explanation = _explain(job, failure)
    what, code = _what_failed(job, failure), failure.termination["exitCode"]
    if failure.error and failure.error.kind != "last words":
        summary = summarize(what, failure.error, explanation)
    else:
        summary = f"{what}, with exit code {code}. {explanation.cause}".strip()

    lacks: list[Link | Loss] = []
    if failure.container["name"] == job.kind.wait_container or failure.is_unconnected:
        lacks += between_ranks(job)
    if explanation.may_be_symptom:
        lacks.append(Loss.PROGRESS)
    yield Claim(
        subject=job.subject,
        summary=summary,
        evidence=[*_quoted(failure), *explanation.evidence, *describe_failure(job, failure), *failure.pod["changes"]],
        fix=explanation.fix,
        snippet=explanation.snippet,
        confidence="certain" if explanation.is_proved else "likely",
        lacks=lacks,
        severity="warning" if job.advances and failure.container is not job.main(failure.pod) else "error",
    )


def _explain(job: JobView, failure: Failure) -> Explanation:
    if failure.error:
        return explain(Crash(job=job, pod=failure.pod, container=failure.container, error=failure.error))
    if "ended_log" in failure.container:
        return SILENT_EXIT
    logs = f"kubectl -n {job.namespace} logs {failure.pod['name']} -c {failure.container['name']}"
    if failure.termination["is_past"]:
        logs += " --previous"
    return Explanation(fix=f"Ask again as someone who may read its log, or run: {logs}")


def _what_failed(job: JobView, failure: Failure) -> str:
    culprit, container = failure.pod["name"], failure.container
    if container["init"]:
        culprit = f"The init container {container['name']} of {culprit}"
    elif container is not job.main(failure.pod):
        culprit = f"The container {container['name']} of {culprit}"
    if failure.never_started:
        return f"{culprit} could not be started"
    return f"{culprit} failed first" if len(job.pods) > 1 else f"{culprit} failed"


def _quoted(failure: Failure) -> list[str]:
    if failure.error and failure.error.kind == "exception":
        return quote_error(failure.error)
    if "ended_log" not in failure.container and not failure.error:
        return ["its log could not be read"]
    if failure.error and failure.error.kind != "last words" and failure.error.text not in failure.lines[-1:]:
        return quote_error(failure.error)
    return [f"| {line}" for line in failure.lines[-SHOWN_LINES:]] or ["its log is empty"]


@rule("job.failed", ALIVE, owner="job")
def failed(job: JobView) -> Iterator[Claim]:
    """A job is marked as failed, and no pod is left to say why: it passed its deadline, or its pods were removed."""
    if job.state != "failed" or ray_failures.explains_end(job):
        return
    status = job.body.get("status") or {}
    condition = next((each for each in status.get("conditions") or [] if each["type"] == "Failed"), status)
    reason = f"{condition.get('reason', '')}: {condition.get('message', '')}"
    exits = [event["message"] for event in reversed(job.events("ExitedWithCode", "OOMKilled", "Error"))]
    of_children = job.events("BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy")
    exits += [f"{each['about']}: {each['message']}" for each in of_children[:1] if each["about"] != job.name]
    reasons = " ".join([reason, *(each["reason"] for each in of_children[:1])]).lower()
    is_past_deadline = "deadline" in reasons
    if any(not (is_past_deadline and each.is_victim) for each in job.failures):
        return
    if is_past_deadline:
        summary, fix = f"{job.title} ran past its deadline.", "Raise activeDeadlineSeconds, unless it hung."
    else:
        summary = f"{job.title} has failed, and its pods' logs are gone."
        if "backoff" in reasons:
            summary = f"{job.title} has failed as often as its backoffLimit allows, and its pods' logs are gone."
        fix = f"Run it again with {job.kind.how_to_keep_pods}, so that they stay."
    yield Claim(
        subject=job.subject,
        summary=summary,
        evidence=[reason, *exits[:3]],
        fix=fix,
        confidence="certain" if is_past_deadline else "likely",
        lacks=[Loss.PROGRESS],
    )
