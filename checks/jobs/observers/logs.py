"""Reads the ranks' logs, the most telling first, for as long as there is time."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial

from seatrial import meshes, workloads
from seatrial.checks.engine.rule import describe_bug
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.logs import error_lines, excerpts, fatal_errors
from seatrial.checks.jobs.records import Container, JobRecord, Log, Pod
from seatrial.checks.redaction.gate import masked
from seatrial.checks.report.wording import counted
from seatrial.kube import Forbidden, KubeError
from seatrial.threads import each_in_background

READ_LINES = 400
READ_LINES_OF_A_CRASH = 4000
LINE_LENGTH = 400
READ_LENGTH = 4 * LINE_LENGTH  # a line is masked before it is cut, or half of a secret could stay
START_BYTES = 64 << 10
MOST_LOGS = 400
LOGS_OF_ONE_JOB = 64
LOGS_PER_JOB_OF_MANY = 3
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

Source = tuple[Pod, Container]


def add_to(run: Run, records: list[JobRecord], *, is_one_job: bool) -> dict[str, str]:
    """Gives containers their "log" and "ended_log". Returns what could not be read."""

    def urgency(record: JobRecord) -> tuple[bool, int]:
        return workloads.state(record["job"]) == "succeeded", -sum(pod["gpus"] for pod in record["pods"])

    per_job = LOGS_OF_ONE_JOB if is_one_job and not run.scope.few_logs else LOGS_PER_JOB_OF_MANY
    sources = [source for record in sorted(records, key=urgency) for source in _sources(record)[:per_job]]
    return _read(run, sources, seconds=run.patience.logs_of_one_job if is_one_job else run.patience.logs_of_all_jobs)


def _sources(record: JobRecord) -> list[Source]:
    """Those that failed come first, in the order in which they did, and then those that run the training program."""

    kind = workloads.any_kind_of(record["job"])

    def order(source: Source) -> tuple[bool, str, bool]:
        ending = source[1]["ending"]
        failed_at = ending["finishedAt"] if ending and ending["exitCode"] else None
        return not failed_at, failed_at or "", not kind.is_rank(source[0]["role"])

    reachable = (pod for pod in record["pods"] if not pod["lost_at"])
    return sorted(
        ((pod, each) for pod in reachable for each in pod["containers"] if _is_worth_reading(each)), key=order
    )


def _is_worth_reading(container: Container) -> bool:
    if container["name"] in meshes.PROXIES:
        return False
    if container["running_since"]:
        return True
    ending = container["ending"]
    return ending is not None and (ending["exitCode"] != 0 or not container["init"])


def _read(run: Run, sources: list[Source], *, seconds: float) -> dict[str, str]:
    deadline = time.monotonic() + seconds
    unread: dict[str, str] = {}
    long_logs: list[Source] = []

    def read_end(pod: Pod, container: Container) -> None:
        ending = container["ending"]
        has_failed = bool(ending and ending["exitCode"])
        if container["running_since"] or not (ending and ending["is_past"]):
            text = _tail(run, pod, container, previous=False)
            container["log"] = condensed(text, has_failed=has_failed and not container["running_since"])
            if text.count("\n") >= READ_LINES - 1:
                long_logs.append((pod, container))
        if ending and ending["exitCode"] and ending["is_past"]:
            container["ended_log"] = condensed(_tail(run, pod, container, previous=True))
        elif ending and ending["exitCode"]:
            container["ended_log"] = container["log"]

    def read_start(pod: Pod, container: Container) -> None:
        """A rank says only once which process group it has joined."""
        where = pod["name"], pod["namespace"], container["name"]
        text = run.kube.log_start(*where, size=START_BYTES, seconds=run.patience.one_log)
        whole_lines = text.rpartition("\n")[0]
        container["log"] = _masked(excerpts.process_group_line(dated_lines(whole_lines))) + container["log"]

    def try_in_time(step: Callable[[Pod, Container], None], source: Source) -> bool:
        if time.monotonic() >= deadline:
            return False
        try:
            step(*source)
        except Forbidden:
            unread["logs"] = "we may not read them"
        except Exception as error:
            reason = str(error) if isinstance(error, KubeError) else describe_bug(error, "reading it")
            unread[f"the log of {source[0]['name']}"] = masked(reason)[:200]
        return True

    tried = sum(each_in_background(partial(try_in_time, read_end), sources[:MOST_LOGS]))
    if tried < len(sources):
        unread[f"{len(sources) - tried} of {len(sources)} logs"] = "too many; ask about one job"
    tried = sum(each_in_background(partial(try_in_time, read_start), long_logs))
    if tried < len(long_logs):
        unread[f"the start of {counted(len(long_logs) - tried, 'log')}"] = "too many; ask about one job"
    return unread


def _tail(run: Run, pod: Pod, container: Container, *, previous: bool) -> str:
    where = pod["name"], pod["namespace"], container["name"]
    read = partial(run.kube.logs, *where, previous=previous, timestamps=True, seconds=run.patience.one_log)
    text = read(lines=READ_LINES)
    has_failed = previous or (
        not container["running_since"] and container["ending"] and container["ending"]["exitCode"]
    )
    if has_failed and text.count("\n") >= READ_LINES - 1 and _may_lack_the_error(text):
        return read(lines=READ_LINES_OF_A_CRASH)
    return text


def _may_lack_the_error(text: str) -> bool:
    """The other ranks under a launcher can write hundreds of lines after the one that failed first."""
    error = fatal_errors.fatal_error_in(dated_lines(text))
    is_vague = not error or error.is_consequence or error.kind == "last words"
    return is_vague and bool(error_lines.LAUNCHER_REPORT.search(text))


def condensed(text: str, *, has_failed: bool = True) -> Log:
    """The lines that the rules need, each with its time."""
    return _masked(excerpts.needed(dated_lines(text), has_failed=has_failed))


def _masked(log: Log) -> Log:
    return [(at, masked(line)[:LINE_LENGTH]) for at, line in log]


def dated_lines(text: str) -> Log:
    lines = []
    for stamped in text.split("\n"):
        stamp, _, rest = stamped.partition(" ")
        try:
            first_at = datetime.fromisoformat(stamp).timestamp()
        except ValueError:  # a message of the kubelet's own, as when a log has been removed
            continue
        for at, part in excerpts.progress_bar_states(first_at, rest):
            if line := COLOUR.sub("", part[:READ_LENGTH]).strip():
                lines.append((at, line))
    return lines
