"""namespace.settings: the settings of each namespace in which a job did not train, and of those in which jobs did."""

from typing_extensions import TypedDict

from seatrial import workloads
from seatrial.checks.dns.server import DnsServer, read_server
from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.namespace_settings import ADMISSION, ANNOTATION, LABEL, POLICIES, Setting, read_settings
from seatrial.checks.harness.network_policies import BlockingPolicy, Endpoint, blocking_policies
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.observers.reach import NOWHERE
from seatrial.checks.redaction.allowed_fields import is_allowed_annotation, is_allowed_label
from seatrial.checks.report.wording import counted
from seatrial.checks.smoke.causes import SMOKE_JOBS
from seatrial.checks.smoke.records import namespace_of, results
from seatrial.kube import LIMIT_RANGES, QUOTAS
from seatrial.threads import each_in_background


class Namespace(TypedDict):
    settings: list[Setting]
    unread: list[str]
    dns_blocked_by: list[BlockingPolicy]


class Comparison(TypedDict):
    namespaces: dict[str, Namespace]
    dns: DnsServer | None


def is_due(run: Run, snapshot: Snapshot) -> bool:
    return not all(map(all, trained_in(snapshot).values()))


def trained_in(snapshot: Snapshot) -> dict[str, list[bool]]:
    """By namespace, whether each of our jobs trained."""
    outcomes: dict[str, list[bool]] = {}
    for own in SMOKE_JOBS.seen(snapshot).values():
        for job in own["jobs"]:
            outcomes.setdefault(namespace_of(job), []).append(bool(results(job)))
    return outcomes


def observe(run: Run, snapshot: Snapshot) -> Comparison:
    """Runs only if a job did not train. Reads each namespace's labels, annotations, LimitRanges, quotas, policies and
    default service account, and the webhooks and admission policies that select it."""
    dns = run.shared(read_server)
    described = each_in_background(lambda each: _describe(run, each, dns), run.namespaces)
    return {"namespaces": dict(zip(run.namespaces, described, strict=True)), "dns": dns}


def _describe(run: Run, name: str, dns: DnsServer | None) -> Namespace:
    read = run.shared(read_settings, name)
    return {
        "settings": list(map(_for_a_bundle, read["settings"])),
        "unread": read["unread"],
        "dns_blocked_by": _against_dns(run, name, dns),
    }


def _for_a_bundle(setting: Setting) -> Setting:
    kind, name = setting["kind"], setting["name"]
    is_shown = is_allowed_annotation(name) or name.endswith(("/node-selector", "Tolerations", "tolerationsWhitelist"))
    if (kind == LABEL and not is_allowed_label(name)) or (kind == ANNOTATION and not is_shown):
        return {**setting, "value": ""}
    return setting


def _against_dns(run: Run, name: str, dns: DnsServer | None) -> list[BlockingPolicy]:
    if not dns or not dns["replicas"]:
        return []
    replica = dns["replicas"][0]
    rank = Endpoint(run.shared(reads.namespace_labels, name), workloads.PYTORCH.pod_labels(run.name), NOWHERE)
    server = Endpoint(run.shared(reads.namespace_labels, dns["namespace"]), dns["labels"], replica["server"])
    return blocking_policies(reads.known_policies(run, name), rank, server, replica["port"], "UDP")


SETTINGS = FollowUp(
    id="namespace.settings",
    statement="no setting of a namespace stops its jobs",
    observe=observe,
    is_due=is_due,
    summarize=lambda seen: f"read those of {counted(len(seen['namespaces']), 'namespace')}",
    # Other checks use these too, to learn which namespaces are alike.
    rights=(
        *(Right(where=CLUSTER, group=each.group, resources=each.plural, verbs="list") for each in ADMISSION),
        *(
            Right(where=TEAMS, group=each.group, resources=each.plural, verbs="list")
            for each in (LIMIT_RANGES, QUOTAS, *POLICIES)
        ),
        Right(where=TEAMS, resources="serviceaccounts", verbs="get", names="default"),
    ),
    order=2,
)
