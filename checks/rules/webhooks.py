"""Admission webhooks. A finding is about a configuration, however many of its entries suffer."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from seatrial.checks.commands import kubectl
from seatrial.checks.results import Severity
from seatrial.checks.rule import Claim, Command, rule
from seatrial.checks.rules import links
from seatrial.checks.rules.cluster import scale_command
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import counted, listed
from seatrial.kube import Object
from seatrial.names import GUARD_WEBHOOK

CONFIG, CALLS = BOTH = ("webhook.config", "webhook.calls")
WARNING_DAYS = 30
CALL_FAILURES = ("webhook.unreachable", "webhook.silent")
RENEW = (
    "Renew it: run `seatrial up` if seatrial made it; else delete its Secret and restart the controller that fills it."
)


def _all(snapshot: Snapshot) -> list[Object]:
    """Each with what the calls showed of it. One that we could not read is known by its failure alone."""
    calls = snapshot.seen(CALLS)
    found = {each["name"]: each for check in BOTH for each in snapshot.all_seen(check, "webhooks")}
    failures = {each["webhook"]: each["failed"] for each in calls.get("dry_runs", []) if "failed" in each}
    unread: Object = {"fails_open": False, "conditional": False, "service": None, "ca_days": None, "resources": []}
    return [
        (found.get(name) or unread | {"name": name, "configuration": name})
        | {"failure": failures.get(name, ""), "handshake": calls.get("handshakes", {}).get(name, {})}
        | {"silent": name in calls.get("silent", [])}
        for name in {**found, **failures}
    ]


def _subject(webhook: Object) -> str:
    return f"webhook/{webhook['configuration'].rpartition('/')[2]}"


def _where(snapshot: Snapshot, is_hit: Callable[[Object], object]) -> Iterable[tuple[str, Object]]:
    """For each configuration, the entry that matters most."""
    hit = sorted(filter(is_hit, _all(snapshot)), key=lambda each: (_severity(each) == "error", bool(each["failure"])))
    return {_subject(each): each for each in hit}.items()


def named_in(snapshot: Snapshot, text: str) -> list[tuple[str, str]]:
    """For `Claim.follows`: the findings on a webhook whose failure this text reports."""
    names = re.findall(r'failed calling webhook "(.+?)"', text)
    own = [each for each in _all(snapshot) if each["name"] in names] if names else []
    return [link for each in own for link in (("webhook.*", _subject(each)), *_on_the_way(snapshot, each))]


def behind(snapshot: Snapshot, namespace: str, deployment: str) -> list[tuple[str, str]]:
    """For `Claim.explains`: the findings on the webhooks that this Deployment serves."""
    served = (each for each in _all(snapshot) if (each["service"] or {}).get("namespace") == namespace)
    own = [each for each in served if deployment in each["service"].get("deployments", {})]
    return [(id, _subject(each)) for each in own for id in ("webhook.down", *CALL_FAILURES)]


def _severity(webhook: Object) -> Severity:
    stops_jobs = not webhook["fails_open"] and not webhook["conditional"]
    return "error" if stops_jobs or webhook["failure"] or webhook["name"] == GUARD_WEBHOOK else "warning"


def _effect(webhook: Object) -> str:
    kinds = listed(each.partition(".")[0] for each in webhook["resources"])
    return f"it fails {'open, so it is passed over for' if webhook['fails_open'] else 'closed, for'} {kinds}"


def _service(webhook: Object) -> str:
    return f"{service['name']} in {service['namespace']}" if (service := webhook["service"]) else webhook["name"]


def _symptoms(subject: str, *more: str) -> list[tuple[str, str]]:
    return [(id, subject) for id in (*CALL_FAILURES, *more)]


def _is_orphan(webhook: Object) -> bool:
    return (webhook["service"] or {}).get("exists") is False


def _removal(orphans: list[Object]) -> Command:
    """By name, since a configuration may hold live webhooks too; and only while their Services are still gone."""
    steps = []
    for namespace, name in sorted({(each["service"]["namespace"], each["service"]["name"]) for each in orphans}):
        find = kubectl("get", f"service/{name}", "--ignore-not-found", "-o", "name", namespace=namespace)
        steps += [f"service=$({find})", '[ -z "$service" ]']
    for configuration in sorted({each["configuration"] for each in orphans}):
        own = [{"name": each["name"], "$patch": "delete"} for each in orphans if each["configuration"] == configuration]
        steps.append(kubectl("patch", configuration, "--type=strategic", "-p", json.dumps({"webhooks": own})))
    names = listed(each["name"] for each in orphans)
    return Command(line=" && ".join(steps), effect=f"The command deletes {names}, and no other webhook.")


@rule("webhook.orphan", *BOTH)
def orphan(snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's Service is gone, as when an operator was uninstalled and left its configuration behind."""
    for subject, webhook in _where(snapshot, _is_orphan):
        orphans = [each for each in _all(snapshot) if _is_orphan(each) and _subject(each) == subject]
        yield Claim(
            subject,
            f"The webhook {webhook['name']} is left over: its Service is gone.",
            [f"there is no Service {_service(webhook)}", _effect(webhook)],
            "Take it out of its configuration, or install again what it belongs to.",
            severity=_severity(webhook),
            fix_command=_removal(orphans),
            explains=_symptoms(subject, "webhook.expired", "webhook.expiring"),
        )


@rule("webhook.down", *BOTH)
def down(snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's Service has no ready pod behind it."""
    for subject, webhook in _where(snapshot, lambda each: (each["service"] or {}).get("endpoints") == []):
        service = webhook["service"]
        stopped = [name for name, replicas in service["deployments"].items() if replicas == 0]
        yield Claim(
            subject,
            f"The webhook {webhook['name']} is down.",
            [
                f"the Service {_service(webhook)} has no ready endpoint",
                *(f"the Deployment {name} is scaled to zero" for name in stopped),
                _effect(webhook),
            ],
            f"Scale {stopped[0]} up again."
            if stopped
            else f"See why its pods in {service['namespace']} are not Ready.",
            severity=_severity(webhook),
            fix_command=scale_command(service["namespace"], stopped[0]) if stopped else None,
            explains=_symptoms(subject),
            follows=() if stopped else links.on(links.NO_PODS, service["nodes"]),
            alike=_service(webhook),
        )


def _lifetimes(webhook: Object) -> dict[str, Object]:
    both = {"its CA": webhook["ca_days"], "the certificate that it serves": webhook["handshake"].get("days")}
    return {what: days for what, days in both.items() if days}


def _expiries(webhook: Object) -> list[str]:
    ended = [
        f"{what} ended {counted(-d['left'], 'day')} ago or less"
        for what, d in _lifetimes(webhook).items()
        if d["left"] < 0
    ]
    return ended + [webhook["failure"]] * ("certificate has expired" in webhook["failure"])


@rule("webhook.expired", *BOTH)
def expired(snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's CA or certificate has expired."""
    for subject, webhook in _where(snapshot, _expiries):
        yield Claim(
            subject,
            f"A certificate of the webhook {webhook['name']} has expired.",
            _expiries(webhook),
            f"{RENEW} See also that the API server's clock is right.",
            severity=_severity(webhook),
            explains=_symptoms(subject, "webhook.untrusted"),
            alike=_service(webhook),
        )


def _warnings(webhook: Object) -> list[str]:
    # One that is issued for a few weeks is always this near its end, and something renews it.
    long_lived = {what: days for what, days in _lifetimes(webhook).items() if days["total"] > 2 * WARNING_DAYS}
    return [
        f"{what} has {counted(d['left'], 'day')} left"
        for what, d in long_lived.items()
        if 0 <= d["left"] < WARNING_DAYS
    ]


@rule("webhook.expiring", *BOTH)
def expiring(snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's CA or certificate expires within 30 days. A warning, and none for one issued for 60 days or less."""
    for subject, webhook in _where(snapshot, _warnings):
        summary = f"A certificate of the webhook {webhook['name']} expires soon."
        yield Claim(subject, summary, _warnings(webhook), RENEW, severity="warning", alike=_service(webhook))


def _distrust(webhook: Object) -> list[str]:
    by_pod = [
        f"a pod that checks it the same way finds: {why}"
        for why in filter(None, [webhook["handshake"].get("distrust")])
    ]
    if re.search("x509|root certificates", webhook["failure"]):
        return [webhook["failure"], *by_pod]
    return by_pod if webhook["silent"] else []


@rule("webhook.untrusted", CALLS)
def untrusted(snapshot: Snapshot) -> Iterator[Claim]:
    """The API server does not trust a webhook's certificate: its caBundle or the certificate's name is wrong."""
    for subject, webhook in _where(snapshot, _distrust):
        yield Claim(
            subject,
            f"The API server does not trust the certificate of the webhook {webhook['name']}.",
            _distrust(webhook),
            "Put the CA of the certificate that it serves into its caBundle. A controller that fills in its own does "
            "so when it is restarted.",
            severity=_severity(webhook),
            explains=_symptoms(subject),
            alike=_service(webhook),
        )


def _on_the_way(snapshot: Snapshot, webhook: Object) -> list[tuple[str, str]]:
    serving = [each["node"] for each in (webhook["service"] or {}).get("endpoints", [])]
    callers = snapshot.seen(CALLS).get("control_plane", [])
    lost = (*links.NO_TRAFFIC, *links.NO_LARGE_PACKETS, "network.stray-pods")
    return [*links.on((*lost, *links.NO_KUBELET), serving), *links.on((*lost, *links.NO_SERVICES), callers)]


@rule("webhook.unreachable", CALLS)
def unreachable(snapshot: Snapshot) -> Iterator[Claim]:
    """The API server's call to a webhook fails. If a pod reaches the same port, the control plane's way is blocked."""
    for subject, webhook in _where(snapshot, lambda each: each["failure"]):
        shake, evidence = webhook["handshake"], [webhook["failure"]]
        summary = f"The API server gets no answer from the webhook {webhook['name']}."
        fix = "See that its pod is Ready, that the control plane reaches its port, and read its log."
        if shake.get("outcome") == "ok" and re.search("(?i)deadline|time(d )?out|refused|no route", webhook["failure"]):
            port = webhook["service"]["port"]
            evidence.append(f"a pod on {shake['from']} reaches port {port} of the same pod, and shakes hands")
            summary = f"The control plane cannot reach port {port} of the webhook {webhook['name']}."
            fix = (
                f"Allow TCP {port} from the control plane to pods, in the firewall. If it is open, the webhook is slow."
            )
        follows = _on_the_way(snapshot, webhook)
        yield Claim(subject, summary, evidence, fix, "likely", follows=follows, alike=_service(webhook))


@rule("webhook.silent", CALLS)
def silent(snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook that fails open does not answer, so jobs pass without it. An error for the guard, else a warning."""
    for subject, webhook in _where(snapshot, lambda each: each["silent"]):
        is_guard = webhook["name"] == GUARD_WEBHOOK
        yield Claim(
            subject,
            f"The webhook {webhook['name']} misses calls, and jobs pass without it.",
            [
                "dry runs come back without its mark, also when sent again"
                if is_guard
                else "the API server counts every call as failed open"
            ],
            "See that its pod is Ready, that the control plane reaches its port, and read its log.",
            "likely",
            _severity(webhook),
            follows=_on_the_way(snapshot, webhook),
        )
