"""Reads the logs of a part's pods. A snapshot keeps only their errors, and the end of a run that failed."""

from dataclasses import dataclass

from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.logs.error_lines import SIGNALS
from seatrial.checks.jobs.observers.logs import LINE_LENGTH, condensed, dated_lines
from seatrial.checks.jobs.records import Container, Log, Pod, timestamp
from seatrial.checks.parts.go_logs import GoError, errors_in, message_of
from seatrial.checks.parts.records import LoggedError
from seatrial.checks.redaction.gate import masked
from seatrial.kube import KubeError
from seatrial.threads import each_in_background

READ_LINES = 2000  # a panic prints the stack of every goroutine
MOST_ERRORS = 6  # of one log
RECENT_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class PartLog:
    """Of one run of a container. It is not masked."""

    pod: str
    container: str
    is_current: bool
    lines: Log
    errors: list[GoError]


def read_logs(run: Run, pods: list[Pod], *, troubled: list[str]) -> list[PartLog]:
    """It also gives each failed container of a troubled pod its "ended_log"."""

    def read(source: tuple[Pod, Container]) -> list[PartLog]:
        pod, container = source
        logs, ending = [], container["ending"]
        if container["running_since"] and (text := _tail(run, pod, container, previous=False)):
            lines = dated_lines(text)
            recent = [(at, line) for at, line in lines if run.kube.now() - at < RECENT_SECONDS]
            logs.append(
                PartLog(
                    pod=pod["name"], container=container["name"], is_current=True, lines=lines, errors=errors_in(recent)
                )
            )
        if not ending or not ending["exitCode"] or pod["name"] not in troubled:
            return logs
        if (text := _tail(run, pod, container, previous=ending["is_past"])) is not None:
            container["ended_log"], lines = condensed(text), dated_lines(text)
            was_killed = SIGNALS.get(ending["exitCode"] - 128) in ("SIGKILL", "SIGTERM")
            errors = errors_in(lines, exited_at=None if was_killed else timestamp(ending["finishedAt"]))
            logs.append(
                PartLog(pod=pod["name"], container=container["name"], is_current=False, lines=lines, errors=errors)
            )
        return logs

    sources = [(pod, container) for pod in pods for container in pod["containers"]]
    return [log for logs in each_in_background(read, sources) for log in logs]


def _tail(run: Run, pod: Pod, container: Container, *, previous: bool) -> str | None:
    where = pod["name"], pod["namespace"], container["name"]
    try:
        return run.kube.logs(*where, lines=READ_LINES, previous=previous, timestamps=True, seconds=run.patience.one_log)
    except KubeError:
        return None


def kept_errors(log: PartLog, *, jobs: list[str]) -> list[LoggedError]:
    """An operator logs an error for each job that is wrong in itself, so only those about `jobs` are kept."""

    def is_about_another(error: GoError) -> bool:
        is_about_one = "Reconciler error" in error.line or "error syncing" in error.line.lower()
        return is_about_one and not any(name in error.line for name in jobs)

    errors = [each for each in log.errors if each.is_fatal or not is_about_another(each)]
    errors.sort(key=lambda each: not each.is_fatal)
    return [
        {
            "pod": log.pod,
            "container": log.container,
            "text": masked(message_of(masked(each.line)))[:LINE_LENGTH],  # unescaped, a secret may look different
            "count": each.count,
            "at": each.at,
            "is_fatal": each.is_fatal,
        }
        for each in errors[:MOST_ERRORS]
    ]
