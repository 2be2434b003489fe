"""A pod that has started, and sits: in an init container, behind a probe, in a sleep or at a prompt."""

import re
from collections.abc import Iterator

from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.last_resort import last_words
from seatrial.checks.jobs.logs import activity, announcements
from seatrial.checks.jobs.records import Container, Pod
from seatrial.checks.jobs.stages.meet import waiting_lines
from seatrial.checks.jobs.stages.stage import STARTED, TRAINS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.results import Severity
from seatrial.checks.report.wording import lasting, listed

SHOWN_LINES = 3
SERVES = re.compile(r"(?i)\b(listening|serving|running) (http )?(on|at)\b|ready (to accept|for new) connections")


def _sits(job: JobView) -> bool:
    return job.is_active and not job.advances and not job.is_smoke_job


@rule("job.init-never-ends", STARTED, owner="job")
def init_never_ends(job: JobView) -> Iterator[Claim]:
    """An init container waits, serves or sleeps, so the rank never starts. If it is only silent, it is a warning."""
    if not _sits(job):
        return
    for pod in job.live:
        for container in pod["containers"]:
            is_own = container["init"] and container["name"] not in (
                job.kind.wait_container,
                *job.kind.added_containers,
            )
            if is_own and container["running_since"] and (claim := _claim_on_init(job, pod, container)):
                yield claim
                return


def _claim_on_init(job: JobView, pod: Pod, container: Container) -> Claim | None:
    log, seconds = container.get("log", []), job.since(container["running_since"])
    quiet = job.since(log[-1][0]) if log else seconds
    announcement = announcements.unfinished_in(log)
    if seconds < job.patience.overdue:
        return None
    severity: Severity = "error"
    if container.get("ends_in_sleep") or any(SERVES.search(line) for _, line in log[-SHOWN_LINES:]):
        doing = "is not meant to end"
        fix = "An init container must exit. If it is a sidecar, give it restartPolicy: Always."
    elif activity.loop_in(log) or (container.get("polls") and not announcement):
        if _is_peer_starting(job, container):
            return None
        doing = "waits for something that does not come"
        fix = "Provide what it waits for, or correct the name, address or path at which it looks."
    elif "log" in container and quiet > (job.patience.long_activity if announcement else job.patience.preparation):
        doing, severity = f"has said nothing for {lasting(quiet)}", "warning"
        fix = (
            "Give its downloads a timeout, and have it log its progress. To see what it runs: "
            f"kubectl -n {job.namespace} exec {pod['name']} -c {container['name']} -- ps"
        )
    else:
        return None
    evidence = [f"it has run for {lasting(seconds)}, and the pod's other containers start only when it exits"]
    if container.get("polls"):
        evidence.append("its command is a loop that sleeps until a condition holds")
    return Claim(
        subject=job.subject,
        summary=f"The init container {container['name']} of {pod['name']} {doing}.",
        evidence=[*evidence, *(f"| {line}" for _, line in log[-SHOWN_LINES:]), *pod["changes"]],
        fix=fix,
        confidence="likely",
        lacks=[*on_nodes([pod["node"]], Loss.NAMES, Loss.SERVICES, Loss.TRAFFIC), Loss.PROGRESS],
        severity=severity,
    )


def _is_peer_starting(job: JobView, waiting: Container) -> bool:
    """Whether some pod is held up by something other than this wait, and so may be what it waits for."""
    for pod in job.live:
        running = {each["name"] for each in pod["containers"] if each["running_since"]}
        if pod["phase"] == "Pending" and not running & {waiting["name"], job.kind.wait_container}:
            return True
    return False


@rule("job.never-ready", STARTED, owner="job")
def never_ready(job: JobView) -> Iterator[Claim]:
    """A pod's probe does not pass, so its name does not resolve. It is a warning unless a peer is seen to wait."""
    if not _sits(job) or not job.ranks_meet or job.last_progress or job.kind.adds_probes:
        return
    for pod in job.running:
        seconds = job.since(job.main(pod)["running_since"])
        failures = job.events("Unhealthy", about=pod["name"])
        failure = next((each for each in failures if each["message"].startswith(("Readiness", "Startup"))), None)
        if pod["ready"] or not failure or seconds < job.patience.overdue:
            continue
        announcement = announcements.unfinished_in(job.log(pod))
        is_busy = announcement is not None and job.since(announcement.at) < job.patience.preparation
        if is_busy:
            continue
        waiting = _peers_waiting(job)
        yield Claim(
            subject=job.subject,
            summary=f"{pod['name']} has not passed its probe in {lasting(seconds)}, so its peers may not find it.",
            evidence=[
                f"the kubelet says: {failure['message']}",
                "a headless Service publishes a pod's name only once the pod is Ready",
                *waiting[:2],
            ],
            fix="Remove the probe from the training container, or aim it at something that is there before the ranks "
            "meet.",
            confidence="likely",
            lacks=[Loss.PROGRESS],
            severity="error" if waiting else "warning",  # a rank that looks up a name may do so in silence
        )
        return


def _peers_waiting(job: JobView) -> list[str]:
    """As evidence."""
    in_init = [f"{each['name']} waits in Init" for each in job.live if each["node"] and each["phase"] == "Pending"]
    made = {each["role"] for each in job.pods}
    unmade = [
        f"no {role.name} pod is made until it is Ready"
        for role in job.spec.roles
        if role.waits and role.name not in made
    ]
    return in_init or unmade or waiting_lines(job)


@rule("job.only-sleeps", TRAINS, owner="job")
def only_sleeps(job: JobView) -> Iterator[Claim]:
    """The command of a rank's container only sleeps, as one left over from debugging does."""
    if not _sits(job) or job.last_progress:
        return
    ranks = [pod for pod in job.running if job.kind.is_rank(pod["role"])]
    idle = [pod for pod in ranks if job.main(pod).get("only_sleeps")]
    # A launcher may start its processes in such pods from outside, so they count only if no other pod is at work.
    has_launcher = len(idle) < len(ranks) and all(pod["role"] != job.kind.leader for pod in idle)
    if idle and (waiting_lines(job) or not has_launcher) and job.age > job.patience.complaint:
        yield Claim(
            subject=job.subject,
            summary=f"Nothing trains in {listed(pod['name'] for pod in idle)}: the command only sleeps.",
            evidence=last_words(job),
            fix="Put the training command in place of the sleep, and submit the job again.",
            confidence="likely",  # someone may have started the training by hand
            lacks=[Loss.PROGRESS],
        )


@rule("job.waits-for-input", TRAINS, owner="job")
def waits_for_input(job: JobView) -> Iterator[Claim]:
    """A rank's log ends in a question, a login prompt or a debugger's prompt, which nobody will answer."""
    if not _sits(job):
        return
    for pod in job.running:
        log = job.log(pod)
        # Without stdin a question is answered at once, by the end of the file.
        prompt = announcements.prompt_in(log) if job.main(pod).get("has_stdin") else None
        if prompt and job.since(log[-1][0]) > job.patience.complaint:
            yield Claim(
                subject=job.subject,
                summary=f"{pod['name']} waits for input: {prompt}",
                evidence=[*last_words(job), "its container has stdin: true"],
                fix="Remove the breakpoint, or give the answer by a flag or a variable, such as WANDB_API_KEY. Remove "
                "stdin and tty from the container, so that such a question fails at once.",
                confidence="likely",
                lacks=[Loss.PROGRESS],
            )
            return
