"""network.families: on a dual-stack cluster, whether the second address family works too."""

from collections.abc import Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, narrowed, where
from seatrial.checks.harness import probes
from seatrial.checks.harness.pairing import pairs
from seatrial.checks.harness.probes import Probe, Prober, Target
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.network import probe_services
from seatrial.checks.network.paths import Path, path_line, tally_outcomes
from seatrial.checks.network.probe_services import TO_START_SERVICES
from seatrial.checks.probe import PORT
from seatrial.checks.report.wording import at_most


class FamilyPath(Path):
    first: str  # the outcome in the first family


class Families(TypedDict):
    second: str | None  # IPv4 or IPv6; None if pods have one address
    paths: list[FamilyPath]  # to pods
    service_paths: list[FamilyPath]
    untested: dict[str, str]
    incomplete: dict[str, str]


class Destination(NamedTuple):
    probe: Probe
    first: str  # an address in each family, which leads to it
    second: str


def observe(run: Run) -> Families:
    """If pods have two addresses, connects them by the second one too, directly and through a Service of its family."""
    fleet, prober = run.shared(probes.start, run.namespace), Prober(run)
    if not fleet.probes:
        raise NotObserved("blocked", "blocked: no probe pod starts")
    dual = {probe.node: probe for probe in fleet.probes if probe.second_address}
    seen: Families = {"second": None, "paths": [], "service_paths": [], "untested": {}, "incomplete": {}}
    if not dual:
        return seen
    family = seen["second"] = "IPv6" if ":" in next(iter(dual.values())).second_address else "IPv4"
    seen["untested"] = {
        probe.node: f"its pods have no {family} address" for probe in fleet.probes if probe.node not in dual
    }

    plans: dict[Probe, list[Destination]] = {probe: [] for probe in dual.values()}
    for source, target in pairs(list(dual)) or [(node, node) for node in dual]:
        peer = dual[target]
        plans[dual[source]].append(Destination(peer, peer.address, peer.second_address))
    seen["paths"] = _try_both(prober, plans, seconds=run.patience.connection)

    service = next((each for each in run.shared(probe_services.start) if each.probe.node in dual), None)
    address = probe_services.start_in_family(run, service.probe, family) if service else None
    if service and address:
        # A pod that reaches itself through a Service needs hairpin mode.
        plans = {
            probe: [Destination(service.probe, service.address, address)]
            for probe in dual.values()
            if probe != service.probe
        }
        seen["service_paths"] = _try_both(prober, plans, seconds=run.patience.connection + run.patience.new_service)
    else:
        seen["untested"][f"{family} Services"] = "none could be made"
    seen["incomplete"] = prober.coverage(fleet)["incomplete"]
    return seen


def _try_both(prober: Prober, plans: dict[Probe, list[Destination]], *, seconds: float) -> list[FamilyPath]:
    def targets(plan: list[Destination]) -> list[Target]:
        return [
            {"way": "tcp", "address": each, "port": PORT, "name": peer.pod} for peer, *both in plan for each in both
        ]

    answers = prober.each("connect", {probe: targets(plan) for probe, plan in plans.items()}, seconds=seconds)
    return [
        {"from": probe.node, "to": destination.probe.node, "first": first, "outcome": second}
        for probe, outcomes in answers.items()
        for destination, first, second in zip(plans[probe], outcomes[::2], outcomes[1::2], strict=True)
    ]


def summarize(seen: Families) -> str:
    if not seen["second"]:
        return "pods have one address"
    return f"{seen['second']} too: {tally_outcomes([*seen['paths'], *seen['service_paths']], noun='path')}"


FAMILIES = Check(
    id="network.families",
    statement="pods reach each other in every address family that they have",
    observe=observe,
    summarize=summarize,
    rights=TO_START_SERVICES,
    order=7,
)


@FAMILIES.rule("network.second-family-fails")
def second_family_fails(seen: Families, snapshot: Snapshot) -> Iterator[Claim]:
    """On a dual-stack cluster, pods or Services are reached in the first address family and not in the second. Ranks
    use the first, so this is a warning."""
    family = seen["second"]
    what, tried = "between pods", [path for path in seen["paths"] if path["first"] == "ok"]
    fix = f"Turn on {family} forwarding and allow {family} in the firewall, and give the CNI an {family} pod range"
    if not failed(tried):
        what, tried = "to Services", [path for path in seen["service_paths"] if path["first"] == "ok"]
        fix = (
            f"Add the {family} pod range to kube-proxy's clusterCIDR, give the node an {family} address, and restart it"
        )
    for subject, paths in narrowed(failed(tried), tried).items():
        yield Claim(
            subject=subject,
            summary=f"{family} does not work {what} on {where(subject)}, while the first address family does.",
            evidence=at_most(map(path_line, paths)),
            fix=f"{fix}, on {where(subject)}.",
            confidence="likely",
            severity="warning",
        )
