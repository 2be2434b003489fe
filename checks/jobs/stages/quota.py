"""The namespace's ResourceQuotas leave room for all of the job's pods."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.explanations.refusals import read_refusal
from seatrial.checks.jobs.stages.refusals import QUOTA, describe_shortfall, pod_refusals, pods_are_overdue
from seatrial.checks.jobs.stages.stage import PODS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import counted
from seatrial.names import KUEUE_LABEL
from seatrial.quantities import quantity, requests_of, written


class Excess(NamedTuple):
    evidence: str
    is_permanent: bool  # the job would not fit even in an empty namespace


@rule("job.over-quota", PODS)
def over_quota(job: JobView) -> Iterator[Claim]:
    """A quota admits only some of a job's pods. For a file, it is a warning if the job fits once others have ended."""
    refusals = pod_refusals(job)
    messages = [each.message for each in refusals if re.search(QUOTA, each.message)]
    if job.is_active and not job.advances:
        messages += [each["message"] for each in job.events("FailedCreateService") if "quota" in each["message"]]
    if messages and not _lacks_room_for_pods(messages[0]):
        yield _other_refusal(job, messages[0])
        return
    is_queued = bool(job.waiting_for) and job.state == "suspended" and not job.pods
    is_suspect = messages or job.dry_run or is_queued or (pods_are_overdue(job) and not refusals)
    excesses = list(_excesses(job)) if is_suspect else []
    if not messages and not excesses:
        return
    is_permanent = any(each.is_permanent for each in excesses)
    if (is_queued or (job.dry_run and KUEUE_LABEL in job.labels)) and not is_permanent:
        return
    yield Claim(
        subject=job.subject,
        summary=_summary(job),
        evidence=[*messages[:1], *(each.evidence for each in excesses)],
        fix=_fix(job, messages),
        confidence="certain" if messages or job.dry_run else "likely",
        lacks=[Loss.PROGRESS] if KUEUE_LABEL in job.labels and not messages else [],  # its queue's word comes first
        severity="warning" if job.dry_run and not is_permanent else "error",
        path=("spec",),
        merge_key=job.namespace,
    )


def _lacks_room_for_pods(message: str) -> bool:
    return "exceeded quota" in message and not re.search(r'\b(?!pods)[\w.]+ "[^"]+" is forbidden', message)


def _other_refusal(job: JobView, message: str) -> Claim:
    """The quota demands something of the pods, or refuses another object that the job needs."""
    reading = read_refusal(message, job.namespace)
    return Claim(
        subject=job.subject,
        summary=f"{describe_shortfall(job)}: {reading.cause or f'the quota of {job.namespace} refuses them'}.",
        evidence=[message],
        fix=reading.fix,
        snippet=reading.snippet,
        confidence="certain",
        path=("spec",),
    )


def _summary(job: JobView) -> str:
    if job.dry_run or job.state == "suspended":
        return f"{job.title} does not fit the quota of {job.namespace}."
    shortfall = describe_shortfall(job)
    if job.gpus:
        shortfall += f", which hold {counted(job.gpus, 'GPU')} and wait for the rest"
    return f"{shortfall}: the quota of {job.namespace} refuses the others."


def _fix(job: JobView, messages: list[str]) -> str:
    priority_class = next(filter(None, (role.pod.get("priorityClassName") for role in job.spec.roles)), None)
    if priority_class and any(re.search(r"limited: pods=0\b", message) for message in messages):
        return f"Remove priorityClassName: the quota allows no pod of the class {priority_class}."
    if messages and (reading := read_refusal(messages[0], job.namespace)).cause:
        return reading.fix
    return "Ask for fewer replicas or less for each, end another job, or have the quota raised."


def _excesses(job: JobView) -> Iterator[Excess]:
    """One for each limit that the job would exceed."""
    namespace = job.facts["namespaces"].get(job.namespace)
    if not namespace:
        return
    needs = _needs(job)
    for quota in namespace["quotas"] or []:
        for name, limit in quota.get("hard", {}).items():
            hard = round(quantity(limit) * 1000)
            used = round(quantity(quota.get("used", {}).get(name, 0)) * 1000)
            if needs[name] and used + needs[name] > hard:
                amounts = f"{written(name, needs[name])} more of {name}; {written(name, used)} of {limit} is used"
                yield Excess(f"under the quota {quota['name']} it needs {amounts}", is_permanent=needs[name] > hard)


def _needs(job: JobView) -> Counter[str]:
    """What the pods that are yet to be made ask for, in thousandths, under the names that a quota uses."""
    admitted = {role: pod["requests"] for role, pod in job.dry_run_pods}
    to_make = job.missing
    if job.dry_run or job.state == "suspended":
        to_make = [(role, _fewest_pods(job) or role.replicas) for role in job.spec.roles]
    total: Counter[str] = Counter()
    for role, count in to_make:
        for name, amount in (admitted.get(role.name) or requests_of(role.pod)).items():
            total.update(dict.fromkeys((name, f"requests.{name}"), amount * count))
        total.update(dict.fromkeys(("pods", "count/pods"), 1000 * count))
    return total


def _fewest_pods(job: JobView) -> int | None:
    """Of a job of one role, which Kueue may start with fewer than its replicas."""
    entry = job.record.get("queue")
    if entry and entry.get("can_shrink") and len(entry["pod_sets"]) == 1:
        return entry["pod_sets"][0]["count"]
    return None
