"""`--from`: judges the snapshot in a bundle again, with no cluster."""

import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter, ValidationError

from seatrial.checks.engine import bundle
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.rule import BUG
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import all_checks
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.jobs.records import JOBS, JobsSeen
from seatrial.checks.redaction.gate import gated
from seatrial.checks.report.results import Gap, Report
from seatrial.checks.report.wording import listed
from seatrial.errors import UsageError


@gated
def replay(file: Path) -> Report:
    return judged_again(file)[1]


def judged_again(file: Path) -> tuple[Snapshot, Report]:
    """The report has not passed the gate."""
    snapshot, release = bundle.load(file)
    unknown = [check for check in snapshot.checks if check not in all_checks() and check != JOBS]
    known = {check: seen for check, seen in snapshot.checks.items() if check not in unknown}
    required = [check for check in snapshot.required if check not in unknown]
    with bundle.blaming_damage(file):
        report = _judge(replace(snapshot, checks=known, required=required))
    deciding = [check for check in unknown if snapshot.checks[check].outcome != "skipped" or check in snapshot.required]
    if unknown and (not known or (deciding and report.verdict == "pass")):
        raise UsageError(
            f"{file} holds checks that this release does not know, and that may have failed: "
            f"{bundle.one_line(listed(deciding or unknown))}. Replay it with the release that wrote it, {release}"
        )
    gaps = (*report.coverage.not_tested, *(Gap(check, "", "unknown to this release") for check in unknown))
    return snapshot, replace(report, coverage=replace(report.coverage, not_tested=gaps))


def _judge(snapshot: Snapshot) -> Report:
    report = diagnose(snapshot) if JOBS in snapshot.checks else judge(snapshot)
    remarks = [*(check.summary for check in report.checks), *(gap.why for gap in report.coverage.not_tested)]
    # A rule that raised is our bug only if its input was sound. It may have read any check's observation.
    if any(BUG in remark for remark in remarks) and (errors := type_errors(snapshot, unknown_keys="ignore")):
        raise ValueError(errors[0])
    # The rules pass on much of what they read, and a wrong type would break a report's format.
    return TypeAdapter(Report).validate_python(asdict(report))


def type_errors(snapshot: Snapshot, *, unknown_keys: Literal["ignore", "forbid"]) -> list[str]:
    """Where the observations do not fit the types that their observers return."""
    errors = []
    for check, observation in snapshot.checks.items():
        if observation.outcome == "observed":
            try:
                _adapter(check).validate_json(json.dumps(observation.seen), strict=True, extra=unknown_keys)
            except ValidationError as error:
                errors += [f"{check}: {'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
    return errors


@cache
def _adapter(check: str) -> TypeAdapter[Any]:
    seen_type = JobsSeen if check == JOBS else get_type_hints(all_checks()[check].observe)["return"]
    return TypeAdapter(seen_type)
