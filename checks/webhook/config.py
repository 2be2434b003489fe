"""Webhooks that have no server or no valid certificate. `webhook.calls` shares these rules."""

import json
from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check, Group
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim, Command
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import Run
from seatrial.checks.report.commands import kubectl, scale_command
from seatrial.checks.report.wording import counted, listed
from seatrial.checks.webhook.discovery import TO_FIND_WEBHOOKS, Lifetime, Webhook, find_webhooks
from seatrial.checks.webhook.status import Evidence, WebhookStatus, statuses, worst_per_configuration

WARNING_DAYS = 30
RENEW = (
    "Renew it. If seatrial made it, run `seatrial up`. Otherwise delete its Secret, and restart the controller that "
    "writes that Secret."
)


class Configurations(TypedDict):
    webhooks: list[Webhook]


def observe(run: Run) -> Configurations:
    """Reads each webhook that a job or its pods would pass through: its Service, its endpoints and its CA's dates."""
    return {"webhooks": [each.webhook for each in run.shared(find_webhooks)]}


def summarize(seen: Configurations) -> str:
    return counted(len(seen["webhooks"]), "webhook")


CONFIG = Check(
    id="webhook.config",
    statement="every webhook has a server and a valid CA",
    observe=observe,
    summarize=summarize,
    rights=TO_FIND_WEBHOOKS,
    only_reads=True,
    order=1,
)
WEBHOOK_CHECKS = Group[Evidence]()
WEBHOOK_CHECKS.include(CONFIG, part=lambda seen: Evidence(webhooks=seen["webhooks"]))


@WEBHOOK_CHECKS.rule("webhook.orphan")
def orphan(seen: dict[str, Evidence], snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's Service is gone, as when an operator was uninstalled and left its configuration behind."""
    for webhook in worst_per_configuration(seen.values(), _is_orphan):
        orphans = [each for each in statuses(seen.values()) if _is_orphan(each) and each.subject == webhook.subject]
        yield Claim(
            subject=webhook.subject,
            summary=f"The webhook {webhook.name} is left over: its Service is gone.",
            evidence=[f"there is no Service {webhook.backend}", _effect_of_failure(webhook.config)],
            fix="Remove it from its configuration, or reinstall the product that it belongs to.",
            fix_command=_remove_orphans([each.config for each in orphans]),
            confidence="certain",
            severity=webhook.severity,
            takes=[Loss.ADMISSION, Loss.SERVER],
        )


def _is_orphan(webhook: WebhookStatus) -> bool:
    return webhook.service is not None and webhook.service["exists"] is False


def _effect_of_failure(webhook: Webhook) -> str:
    kinds = listed(each.partition(".")[0] for each in webhook["resources"])
    if webhook["fails_open"]:
        return f"it fails open, so {kinds} are admitted without it"
    return f"it fails closed, so it can block {kinds}"


def _remove_orphans(orphans: list[Webhook]) -> Command:
    """By name, since a configuration may hold live webhooks too; and only while their Services are still gone."""
    services = {(each["service"]["namespace"], each["service"]["name"]) for each in orphans if each["service"]}
    steps = []
    for namespace, name in sorted(services):
        find = kubectl("get", f"service/{name}", "--ignore-not-found", "-o", "name", namespace=namespace)
        steps += [f"service=$({find})", '[ -z "$service" ]']
    for configuration in sorted({each["configuration"] for each in orphans}):
        own = [{"name": each["name"], "$patch": "delete"} for each in orphans if each["configuration"] == configuration]
        steps.append(kubectl("patch", configuration, "--type=strategic", "-p", json.dumps({"webhooks": own})))
    names = listed(each["name"] for each in orphans)
    return Command(line=" && ".join(steps), effect=f"The command deletes {names}, and no other webhook.")


@WEBHOOK_CHECKS.rule("webhook.down")
def down(seen: dict[str, Evidence], snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's Service has no ready pod behind it."""
    for webhook in worst_per_configuration(seen.values(), _has_no_endpoint):
        assert webhook.service
        namespace, lacks = webhook.service["namespace"], webhook.server_links()
        stopped = [name for name, replicas in webhook.service["deployments"].items() if replicas == 0]
        if stopped:
            fix, command = f"Scale {stopped[0]} up again.", scale_command(namespace, stopped[0])
        else:
            fix, command = (
                f"Get a pod behind {webhook.backend} Ready, or reinstall the product that it belongs to.",
                None,
            )
            lacks += on_nodes(webhook.service["nodes"], Loss.NEW_PODS)
        yield Claim(
            subject=webhook.subject,
            summary=f"The webhook {webhook.name} is down.",
            evidence=[
                f"the Service {webhook.backend} has no ready endpoint",
                *(f"the Deployment {name} is scaled to zero" for name in stopped),
                _effect_of_failure(webhook.config),
            ],
            fix=fix,
            fix_command=command,
            confidence="certain" if stopped else "likely",
            severity=webhook.severity,
            takes=[Loss.ADMISSION],
            lacks=lacks,
            merge_key=webhook.backend,
        )


def _has_no_endpoint(webhook: WebhookStatus) -> bool:
    return webhook.service is not None and webhook.service.get("endpoints") == []


@WEBHOOK_CHECKS.rule("webhook.expired")
def expired(seen: dict[str, Evidence], snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's CA or certificate has expired."""
    for webhook in worst_per_configuration(seen.values(), _evidence_of_expiry):
        yield Claim(
            subject=webhook.subject,
            summary=f"A certificate of the webhook {webhook.name} has expired.",
            evidence=_evidence_of_expiry(webhook),
            fix=f"{RENEW} Also make sure that the API server's clock is right.",
            confidence="certain",
            severity=webhook.severity,
            takes=[Loss.ADMISSION, Loss.CERTIFICATE],
            lacks=[Loss.SERVER],
            merge_key=webhook.backend,
        )


@WEBHOOK_CHECKS.rule("webhook.expiring")
def expiring(seen: dict[str, Evidence], snapshot: Snapshot) -> Iterator[Claim]:
    """A webhook's CA or certificate expires within 30 days. This is a warning. A certificate that was issued for 60
    days or less is not reported."""
    for webhook in worst_per_configuration(seen.values(), _evidence_of_near_expiry):
        yield Claim(
            subject=webhook.subject,
            summary=f"A certificate of the webhook {webhook.name} expires soon.",
            evidence=_evidence_of_near_expiry(webhook),
            fix=RENEW,
            confidence="certain",
            severity="warning",
            lacks=[Loss.SERVER],
            merge_key=webhook.backend,
        )


def _lifetimes(webhook: WebhookStatus) -> Iterator[tuple[str, Lifetime]]:
    if webhook.config["ca_days"]:
        yield "its CA", webhook.config["ca_days"]
    if webhook.handshake and webhook.handshake["days"]:
        yield "the certificate that it serves", webhook.handshake["days"]


def _evidence_of_expiry(webhook: WebhookStatus) -> list[str]:
    evidence = [
        f"{certificate} expired within the last {counted(-days['left'], 'day')}"
        for certificate, days in _lifetimes(webhook)
        if days["left"] < 0
    ]
    if "certificate has expired" in webhook.failure:
        evidence.append(webhook.failure)
    return evidence


def _evidence_of_near_expiry(webhook: WebhookStatus) -> list[str]:
    # A certificate that is issued for a few weeks is always this near its end, and something renews it.
    return [
        f"{certificate} has {counted(days['left'], 'day')} left"
        for certificate, days in _lifetimes(webhook)
        if 0 <= days["left"] < WARNING_DAYS and days["total"] > 2 * WARNING_DAYS
    ]
