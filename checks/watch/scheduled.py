"""Runs `check` on a schedule. Each run is a child process, so its memory goes with it and it can be stopped."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Self

from seatrial.checks.redaction.gate import masked
from seatrial.checks.watch.state import Cause

CHECK = (sys.executable, "-P", "-m", "seatrial.cli.main", "check", "--format", "json")
NO_REPORT = "error"
RESULTS = ("pass", "fail", "inconclusive", NO_REPORT)
DEADLINE_SECONDS = 1800
CLEAN_UP_SECONDS = 30  # for a check that was told to stop, to remove its pods and jobs
RETRY_SECONDS = 600
POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class Outcome:
    result: str  # the verdict, or NO_REPORT
    ended: float = 0
    seconds: float = 0
    causes: tuple[Cause, ...] = ()  # less those that are waived
    details: tuple[str, ...] = ()  # for the log


class ScheduledCheck:
    """Inside `with`, a check runs at once, and then `every` seconds after each has ended."""

    def __init__(
        self,
        every: float,
        arguments: Sequence[str],
        say: Callable[[str], None],
        *,
        command: Sequence[str] = CHECK,
        deadline: float = DEADLINE_SECONDS,
    ) -> None:
        self.last: Outcome | None = None
        self.due = time.time() + deadline + CLEAN_UP_SECONDS  # the next result comes by then
        self._every = every
        self._command = [*command, *arguments]
        self._say = say
        self._deadline = deadline
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(CLEAN_UP_SECONDS + 5)

    def _repeat(self) -> None:
        while True:
            outcome = self._check()
            if self._stopping.is_set():
                return
            pause = pause_after(outcome, self.last, self._every)
            self.due = time.time() + pause + self._deadline + CLEAN_UP_SECONDS
            self.last = outcome
            self._say(masked(_described(outcome)))
            if self._stopping.wait(pause):
                return

    def _check(self) -> Outcome:
        began = time.monotonic()
        try:
            with tempfile.TemporaryFile() as report, tempfile.TemporaryFile() as errors:
                code = self._run(report, errors)
                if code is None:
                    outcome = _failure(f"it did not end in {self._deadline:.0f} s")
                else:
                    outcome = _read(report) or _failure(_last_line(errors) or f"it ended with the code {code}")
        except OSError as error:
            outcome = _failure(str(error))
        return replace(outcome, ended=time.time(), seconds=time.monotonic() - began)

    def _run(self, report: IO[bytes], errors: IO[bytes]) -> int | None:
        """Its exit code, or None if it had to be stopped."""
        # In a session of its own, it gets one signal from us, and no Ctrl-C that would interrupt its clean-up.
        child = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=report, stderr=errors, start_new_session=True
        )
        end = time.monotonic() + self._deadline
        while child.poll() is None:
            if self._stopping.wait(POLL_SECONDS) or time.monotonic() > end:
                _stop(child)
                return None
        return child.returncode


def pause_after(outcome: Outcome, before: Outcome | None, every: float) -> float:
    """A first failure is tried again soon, so that a passing fault does not stay red for a whole interval."""
    is_first_failure = outcome.result != "pass" and (before is None or before.result == "pass")
    return min(every, RETRY_SECONDS) if is_first_failure else every


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(CLEAN_UP_SECONDS)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)


def _read(report: IO[bytes]) -> Outcome | None:
    report.seek(0)
    try:
        found = json.load(report)
        findings = [each for each in found["findings"] if not each["waived"]]
        causes = [Cause(id=each["id"], owner=each["owner"], severity=each["severity"]) for each in findings]
        details = [f"{each['id']} ({each['subject']}): {each['summary']}" for each in findings]
        if found["verdict"] == "inconclusive":  # it may have no finding
            unsure = [each for each in found["checks"] if each["status"] in ("blocked", "error", "skipped")]
            details += [f"{each['id']}: {each['summary']}" for each in unsure]
        return Outcome(result=found["verdict"], causes=tuple(causes), details=tuple(details))
    except (ValueError, KeyError, TypeError):
        return None


def _failure(reason: str) -> Outcome:
    return Outcome(result=NO_REPORT, details=(reason,))


def _last_line(errors: IO[bytes]) -> str:
    errors.seek(0)
    lines = errors.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else ""


def _described(outcome: Outcome) -> str:
    heading = f"The scheduled check took {outcome.seconds:.0f} s, and its result is: {outcome.result}"
    return "\n  ".join([heading, *outcome.details])
