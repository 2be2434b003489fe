"""One view of each webhook for the rules, from whichever of the two webhook checks have run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial.checks.engine.links import Link, Loss, on_nodes
from seatrial.checks.report.results import Severity
from seatrial.checks.webhook.discovery import Service, Webhook
from seatrial.checks.webhook.handshakes import Handshake
from seatrial.names import GUARD_WEBHOOK


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What one check knows of the webhooks. Only a check that calls them fills in more than the first field."""

    webhooks: Sequence[Webhook]
    failures: Mapping[str, str] = field(default_factory=dict)  # the API server's message, by webhook
    handshakes: Mapping[str, Handshake] = field(default_factory=dict)
    silent: Sequence[str] = ()
    control_plane: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class WebhookStatus:
    config: Webhook
    failure: str  # the API server's message, if its call failed
    handshake: Handshake | None
    is_silent: bool  # it fails open, and misses calls
    callers: Sequence[str]  # the nodes of the control plane

    @property
    def name(self) -> str:
        return self.config["name"]

    @property
    def service(self) -> Service | None:
        return self.config["service"]

    @property
    def subject(self) -> str:
        """Its configuration, so that there is one finding however many of its entries are broken."""
        return f"webhook/{self.config['configuration'].rpartition('/')[2]}"

    @property
    def backend(self) -> str:
        """Findings on webhooks that share this are merged."""
        return f"{self.service['name']} in {self.service['namespace']}" if self.service else self.name

    @property
    def severity(self) -> Severity:
        stops_jobs = not self.config["fails_open"] and not self.config["conditional"]
        return "error" if stops_jobs or self.failure or self.name == GUARD_WEBHOOK else "warning"

    def server_links(self) -> list[Link]:
        """A pod behind its Service, and one of each Deployment that the Service selects."""
        if not self.service:
            return []
        namespace, deployments = self.service["namespace"], self.service.get("deployments", {})
        servers = [f"service/{self.service['name']}", *(f"deployment/{name}" for name in deployments)]
        return Loss.SERVER.on(*(f"namespace/{namespace}/{each}" for each in servers))

    def path_links(self) -> list[Link]:
        """All that a call needs on its way from the API server to the webhook's pods."""
        endpoints = self.service.get("endpoints", []) if self.service else []
        traffic = (Loss.TRAFFIC, Loss.LARGE_PACKETS, Loss.OLD_PODS_TRAFFIC)
        return [
            *on_nodes((each["node"] for each in endpoints), *traffic, Loss.KUBELET),
            *on_nodes(self.callers, *traffic, Loss.SERVICES),
        ]


def statuses(evidence: Iterable[Evidence]) -> list[WebhookStatus]:
    parts = list(evidence)
    webhooks = {webhook["name"]: webhook for part in parts for webhook in part.webhooks}
    failures = {name: message for part in parts for name, message in part.failures.items()}
    handshakes = {name: handshake for part in parts for name, handshake in part.handshakes.items()}
    return [
        WebhookStatus(
            config=webhooks.get(name) or _unread(name),
            failure=failures.get(name, ""),
            handshake=handshakes.get(name),
            is_silent=any(name in part.silent for part in parts),
            callers=[node for part in parts for node in part.control_plane],
        )
        for name in dict.fromkeys([*webhooks, *failures])
    ]


def worst_per_configuration(
    evidence: Iterable[Evidence], is_affected: Callable[[WebhookStatus], object]
) -> list[WebhookStatus]:
    affected = [each for each in statuses(evidence) if is_affected(each)]
    affected.sort(key=lambda each: (each.severity == "error", bool(each.failure)))
    return list({each.subject: each for each in affected}.values())


def _unread(name: str) -> Webhook:
    """For a webhook whose configuration we could not read, and that is known only by its failure."""
    return {
        "name": name,
        "configuration": name,
        "fails_open": False,
        "conditional": False,
        "ca_days": None,
        "service": None,
        "resources": [],
        "namespaces": [],
    }
