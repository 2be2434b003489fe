"""Runs the observers: independent ones at once, each after those that it needs."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.rule import describe_bug
from seatrial.checks.engine.selection import Selection
from seatrial.checks.engine.snapshot import Observation, Snapshot
from seatrial.checks.engine.table import CONTROLLERS, all_checks
from seatrial.checks.harness.run import NotObserved, Run, Say
from seatrial.checks.report.results import Report
from seatrial.errors import SeatrialError
from seatrial.threads import in_background

Status = Callable[[str, str], None]  # is told a check's id and its new state


def say_when_done(say: Say, check: str, state: str) -> None:
    if state not in ("waiting", "running"):
        say(f"  {check}: {state}")


class Schedule:
    def __init__(self, run: Run, snapshot: Snapshot, status: Status | None) -> None:
        self._run = run
        self._snapshot = snapshot
        self._status = status or (lambda *_: None)
        self._reports_status = bool(status)
        self._gpu_turn = threading.Lock()
        self._controllers_fail: Future[bool] | None = None

    def finish(self, checks: list[str]) -> None:
        """Follow-ups are left to `follow_up`."""
        checks = [name for name in checks if not isinstance(all_checks()[name], FollowUp)]
        started: dict[str, Future[None]] = {}
        for name in checks:
            self._status(name, "waiting")
        if CONTROLLERS in checks:
            started[CONTROLLERS] = in_background(partial(self._take, CONTROLLERS, []))
            self._controllers_fail = in_background(partial(self._fails, CONTROLLERS, started[CONTROLLERS]))
            checks = [name for name in checks if name != CONTROLLERS]
        reading = [name for name in checks if all_checks()[name].only_reads]
        for name in dict.fromkeys([*reading, *checks]):
            needs = all_checks()[name].needs
            # What only reads blocks nothing, but its waived findings tell a job which nodes to keep off.
            first = [started[each] for each in (*needs, *reading) if needs and each in started]
            started[name] = in_background(partial(self._take, name, first))
        for future in started.values():
            future.result()  # every wait beneath it has a deadline

    def follow_up(self, selection: Selection) -> None:
        for check in sorted(all_checks().values(), key=lambda check: check.order):
            if not isinstance(check, FollowUp) or check.id in selection.skipped:
                continue
            if (check.runs_if_selected and check.id in selection.run) or self._is_due(check):
                self._take(check.id, [])
            elif check.if_not_due and check.id in selection.run:
                self._snapshot.checks[check.id] = Observation("skipped", reason=check.if_not_due)

    def _is_due(self, check: FollowUp[Any]) -> bool:
        try:
            return check.is_due(self._run, self._snapshot)
        except Exception:  # its observer then meets that error again, which costs this check and not the report
            return True

    def _take(self, name: str, first: list[Future[None]]) -> None:
        for future in first:
            future.result()
        if self._run.scope.read_only and not all_checks()[name].only_reads:
            self._snapshot.checks[name] = Observation("skipped", reason="--read-only: it would create objects")
        elif self._lacks_controllers(name):
            self._snapshot.checks[name] = Observation("blocked", reason=f"blocked by {CONTROLLERS}")
        elif first and (blocked := self._blocked(all_checks()[name].needs)):
            self._snapshot.checks[name] = blocked
        else:
            self._snapshot.checks[name] = self._observe(name)
        if self._reports_status:
            self._status(name, next(each.status for each in judge(self._snapshot).checks if each.id == name))

    def _fails(self, name: str, taking: Future[None]) -> bool:
        taking.result()
        return any(each.id == name and each.status == "fail" for each in judge(self._snapshot).checks)

    def _lacks_controllers(self, name: str) -> bool:
        if name == CONTROLLERS or all_checks()[name].only_reads or not self._controllers_fail:
            return False
        return self._controllers_fail.result()

    def _blocked(self, needs: Iterable[str]) -> Observation | None:
        report = judge(self._snapshot)
        # A finding that is waived, or is about a peer, stops no job. The job keeps off that node.
        self._run.avoid(nodes_set_aside(report, self._snapshot.node))
        for result in report.checks:
            if result.id in needs and result.status in ("fail", "blocked"):
                reason = result.summary if result.status == "blocked" else f"blocked by {result.id}"
                return Observation("blocked", reason=reason)
        return None

    def _observe(self, name: str) -> Observation:
        with self._gpu_turn if all_checks()[name].holds_gpus else nullcontext():
            self._status(name, "running")
            began = time.monotonic()
            check = all_checks()[name]
            try:
                if isinstance(check, FollowUp):
                    observation = Observation("observed", check.observe(self._run, self._snapshot))
                else:
                    observation = Observation("observed", check.observe(self._run))
            except NotObserved as ending:
                observation = Observation(ending.outcome, reason=str(ending))
            except SeatrialError as error:
                observation = Observation("error", reason=str(error))
            except Exception as error:  # it costs this check, and not the report
                observation = Observation("error", reason=describe_bug(error, "its observer"))
            return replace(observation, seconds=round(time.monotonic() - began, 1))


def nodes_set_aside(report: Report, node_under_test: str | None) -> list[str]:
    aside = (each for each in report.findings if each.waived or (node_under_test and each.severity == "note"))
    return [each.subject.removeprefix("node/") for each in aside if each.subject.startswith("node/")]
