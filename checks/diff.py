"""`diff`: what changed between two bundles. Both are judged by this version, so a changed rule is no change."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from seatrial.checks import readings
from seatrial.checks.engine import bundle
from seatrial.checks.engine.ranking import SEVERITIES
from seatrial.checks.mended import Judged, key, why_not_retested
from seatrial.checks.redaction.gate import masked_report
from seatrial.checks.replay import judged_again
from seatrial.checks.report.changes import Change, Diff, FindingChange, Side, SpeedChange
from seatrial.checks.report.origin import Origin
from seatrial.checks.report.results import Finding
from seatrial.errors import UsageError


def diff(first: Path, second: Path) -> Diff:
    before, after = Judged(*judged_again(first)), Judged(*judged_again(second))
    if before.report.command != after.report.command:
        raise UsageError(
            f"{first} is from `seatrial {before.report.command}` and {second} from `seatrial {after.report.command}`: "
            "compare two bundles of the same command"
        )
    with bundle.blaming_damage(first):
        old_versions, old_speeds = readings.versions(before.snapshot), readings.speeds(before.snapshot)
    with bundle.blaming_damage(second):
        new_versions, new_speeds = readings.versions(after.snapshot), readings.speeds(after.snapshot)
    versions = _changes(old_versions, new_versions)
    # A part has come or gone only if both runs looked for parts. Any other reading that one lacks was not taken.
    parts = {part["subject"] for part in (*before.snapshot.parts, *after.snapshot.parts)}
    have_parts = bool(before.snapshot.parts and after.snapshot.parts)
    changes = Diff(
        command=before.report.command,
        before=Side(file=str(first), verdict=before.report.verdict, origin=before.report.origin),
        after=Side(file=str(second), verdict=after.report.verdict, origin=after.report.origin),
        notes=tuple(_notes(before.report.origin, after.report.origin)),
        findings=(*_in_second(before, after), *_only_in_first(before, after)),
        checks=_changes(*({check.id: check.status for check in each.report.checks} for each in (before, after))),
        jobs=_changes(*({job.subject: job.state for job in each.report.jobs} for each in (before, after))),
        versions=tuple(
            each for each in versions if (each.before and each.after) or (have_parts and each.name in parts)
        ),
        speeds=tuple(_speeds(old_speeds, new_speeds)),
    )
    return masked_report(changes)


def _in_second(before: Judged, after: Judged) -> Iterator[FindingChange]:
    earlier = _by_key(before)
    for finding in after.report.findings:
        if key(finding) not in earlier:
            why = why_not_retested(finding, found_in=after, absent_from=before)
            yield FindingChange(state="new", finding=finding, remark=why and f"It may be older: in A, {why}.")
            continue
        old, old_cause = earlier[key(finding)]
        if _weight(finding, finding) > _weight(old, old_cause):
            remark = "In A it was waived." if old_cause.waived else f"In A it was a {old.severity}."
            yield FindingChange(state="worse", finding=finding, remark=remark)
        else:
            remark = "" if old is old_cause else f"In A it was a symptom of {old_cause.id}."
            yield FindingChange(state="remaining", finding=finding, remark=remark)


def _only_in_first(before: Judged, after: Judged) -> Iterator[FindingChange]:
    later = _by_key(after)
    for finding in before.report.findings:
        if key(finding) in later:
            same, cause = later[key(finding)]
            if same is not cause:
                yield FindingChange(state="remaining", finding=same, remark=f"In B it is a symptom of {cause.id}.")
        elif why := why_not_retested(finding, found_in=before, absent_from=after):
            remark = f"In B, {why}."
            if finding.explains and not any(
                key(each) in later or why_not_retested(each, found_in=before, absent_from=after)
                for each in finding.explains
            ):
                remark += " All that it explained is mended."
            yield FindingChange(state="not_retested", finding=finding, remark=remark)
        else:
            yield FindingChange(state="mended", finding=finding)


def _by_key(judged: Judged) -> dict[tuple[str, str], tuple[Finding, Finding]]:
    """Each finding with its cause, which may be itself."""
    symptoms = {key(each): (each, cause) for cause in judged.report.findings for each in cause.explains}
    return symptoms | {key(cause): (cause, cause) for cause in judged.report.findings}


def _weight(finding: Finding, cause: Finding) -> int:
    return 0 if cause.waived else len(SEVERITIES) - SEVERITIES.index(finding.severity)


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Change, ...]:
    every = (Change(name=name, before=before.get(name), after=after.get(name)) for name in {**before, **after})
    return tuple(each for each in every if each.before != each.after)


def _speeds(before: dict[str, readings.Speed], after: dict[str, readings.Speed]) -> Iterator[SpeedChange]:
    for name, speed in (before | after).items():
        old, new = (side[name].value if name in side else None for side in (before, after))
        yield SpeedChange(name=name, unit=speed.unit, before=old, after=new)


def _notes(before: Origin, after: Origin) -> Iterator[str]:
    # An address or a context may change while the cluster stays, and the other way round.
    for field, words in (("cluster_id", "are"), ("server", "may be"), ("context", "may be")):
        old, new = getattr(before, field), getattr(after, field)
        if old and new:
            if old != new:
                yield f"A and B {words} of different clusters: their {field.replace('_', ' ')}s are {old} and {new}."
            break
    known = min(len(before.time), len(after.time))  # an earlier bundle has only the day
    if before.time[:known] > after.time[:known]:
        yield "B is older than A. Unless that is meant, swap them: new and mended are then the other way round."
