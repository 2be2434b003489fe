"""A program that has crashed, though its container exited with 0 or still runs."""

from collections.abc import Iterator

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import ray_failures
from seatrial.checks.jobs.explanations import explain
from seatrial.checks.jobs.explanations.commands import WITH_SHELL
from seatrial.checks.jobs.explanations.explanation import Crash, Explanation
from seatrial.checks.jobs.logs import activity, crashes, fatal_errors, known_errors
from seatrial.checks.jobs.logs.error_record import FatalError
from seatrial.checks.jobs.records import Pod
from seatrial.checks.jobs.stages.first_failure import quote_error, summarize
from seatrial.checks.jobs.stages.stage import ALIVE
from seatrial.checks.jobs.stages.trains import healthy_looking_pods
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import lasting

SILENT_SECONDS = 10
LET_IT_FAIL = (
    "So that a crash fails the job, run its command with bash after `set -eo pipefail`, and catch no exception that it "
    "cannot handle."
)


@rule("job.crash-hidden", ALIVE, owner="job")
def crash_hidden(job: JobView) -> Iterator[Claim]:
    """A program crashed, and its container exited with 0 or still runs. If it may have recovered, it is a warning."""
    if ray_failures.program_failure(job):
        return
    claims = list(filter(None, (_claim_on(job, pod) or _dead_helper(job, pod) for pod in healthy_looking_pods(job))))
    if claims:  # a rank that only lost its peer is the last choice
        yield min(claims, key=lambda claim: (claim.severity != "error", bool(claim.lacks)))


@rule("job.command-cut-short", ALIVE, owner="job")
def command_cut_short(job: JobView) -> Iterator[Claim]:
    """A container gives `sh -c` an interpreter and its script as two items, so the interpreter exits with 0 at once."""
    for pod in job.pods:
        container = job.main(pod)
        flaws = container["setup"]["command_flaws"] if "setup" in container else []
        if "script of one word" in flaws and container["ending"] and not container["ending"]["exitCode"]:
            yield Claim(
                subject=job.subject,
                summary=f"{pod['name']} exited with 0 and never ran its program: `sh -c` runs only the item after it.",
                evidence=["that item is an interpreter alone, and the later items of command and args were dropped"],
                fix="Join the whole command line into one item:",
                snippet=WITH_SHELL,
                confidence="certain",
            )
            return


def _claim_on(job: JobView, pod: Pod) -> Claim | None:
    container, log = job.main(pod), job.log(pod)
    if not (crash := crashes.crash_in(log)):
        return None
    # Often only one rank logs its steps, and it could take none without this one.
    progress = (activity.progress_in(job.log(each)) for each in healthy_looking_pods(job))
    progress_times = [each.at for each in progress if each]
    if not crash.is_last and max(progress_times, default=0) > crash.at + SILENT_SECONDS:
        return None

    has_shell = container.get("may_hide_exit", False)
    if container["running_since"]:
        # Without a shell, a thread or a launcher may keep the container alive, or the program may have gone on.
        has_stopped = crash.is_last and crash.reaches_main and _has_stood_still_since(job, crash.at)
        is_suspect = has_stopped or (crash.is_last and has_shell and job.since(crash.at) > SILENT_SECONDS)
        is_overdue = has_stopped and (has_shell or bool(progress_times))
        is_proved = False
        aftermath = f"has said nothing in the {lasting(job.since(crash.at))} since"
    else:
        may_be_fatal = crash.is_last or crash.reaches_main
        is_suspect = (may_be_fatal or not progress_times) if has_shell else crash.is_last and not job.is_active
        has_trained = any(activity.is_progress(line) for _, line in log if line != crash.line)
        is_proved = (crash.is_last and has_shell) or (may_be_fatal and not has_trained)
        is_overdue = False
        aftermath = "exited with 0"
    if not is_suspect:
        return None

    error = fatal_errors.fatal_error_in(log)
    if not error or error.kind == "last words":
        error = FatalError(kind="message", at=crash.at, text=crash.line)
    explanation = _explain(job, pod, error)
    evidence = [*quote_error(error), *explanation.evidence]
    if container.get("has_unguarded_pipe"):
        evidence.append("its command has a pipe and no pipefail, so the shell gave the last program's exit code")
    crashed = "crashed" if is_proved else "may have crashed"
    what = f"The program in {pod['name']} {crashed}, and its container {aftermath}"
    return Claim(
        subject=job.subject,
        summary=summarize(what, error, explanation),
        evidence=evidence,
        fix=f"{LET_IT_FAIL} {explanation.fix}" if explanation.snippet else f"{explanation.fix} {LET_IT_FAIL}",
        snippet=explanation.snippet,
        confidence="certain" if is_proved and crash.is_last and has_shell else "likely",
        lacks=[Loss.PROGRESS] if error.is_consequence else [],
        severity="error" if is_proved or is_overdue else "warning",
        inconclusive=True,
    )


def _dead_helper(job: JobView, pod: Pod) -> Claim | None:
    """A program often waits for ever for what one of its threads or child processes was to bring it."""
    error = fatal_errors.dead_helper_in(job.log(pod)) if job.main(pod)["running_since"] else None
    if not error or not _has_stood_still_since(job, max(error.at, job.last_progress.at if job.last_progress else 0)):
        return None
    explanation = _explain(job, pod, error)
    what = (
        f"A thread or child process in {pod['name']} died {lasting(job.since(error.at))} ago, and the job has stalled"
    )
    return Claim(
        subject=job.subject,
        summary=summarize(what, error, explanation),
        evidence=[*quote_error(error), *explanation.evidence],
        fix=f"Let it hand its exception to the main thread, so that the job fails. {explanation.fix}",
        snippet=explanation.snippet,
        confidence="likely",
        # The thread of a library, such as a metrics client's, is seldom one that training waits for.
        severity="error" if error.frame and error.frame.is_users else "warning",
        inconclusive=True,
    )


def _has_stood_still_since(job: JobView, at: float) -> bool:
    last_lines = [log[-1][0] for log in map(job.log, job.running) if log]
    is_silent = max(last_lines, default=at) < at + job.patience.progress
    return is_silent and not job.advances and job.since(at) > job.patience.progress


def _explain(job: JobView, pod: Pod, error: FatalError) -> Explanation:
    if known := known_errors.known_error_in(error, [line for _, line in job.log(pod)]):
        return Explanation(cause=f"It {known[0].meaning}.", fix=known[0].fix, snippet=known[0].snippet)
    return explain(Crash(job=job, pod=pod, container=job.main(pod), error=error))
