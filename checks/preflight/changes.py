"""Updates that would expose running jobs, or would fail half way. The preview stops on them."""

from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.preflight.inventory import VolumeClaim
from seatrial.checks.preflight.proposal import Proposal
from seatrial.checks.preflight.team_jobs import TeamState
from seatrial.checks.report.wording import at_most
from seatrial.names import REGISTRY, REGISTRY_NAMESPACE
from seatrial.quantities import quantity
from seatrial.settings import Settings

LIVE_JOBS = "team.live-jobs"
MOST_JOBS = 20


@rule(LIVE_JOBS)
def live_jobs(proposal: Proposal) -> Iterator[Claim]:
    """An update would take running jobs from their owners, or open them to others. A waiver lets it go ahead."""
    settings = proposal.settings
    waived = {each.subject for each in settings.waivers if each.id == LIVE_JOBS and each.expiry >= proposal.today}
    for name, now in proposal.teams.items():
        subject = f"namespace/{name}"
        losses = list(_losses(name, now, settings))
        if now["jobs"] and losses and not waived & {subject, "*"}:
            waiver = f"{{id: {LIVE_JOBS}, subject: {subject}, reason: agreed with the team, expiry: {proposal.today}}}"
            yield Claim(
                subject=subject,
                summary=f"Jobs are live in {name}, and {' and '.join(losses)}.",
                evidence=at_most(now["jobs"], MOST_JOBS),
                fix=f"Let them end, or delete them. To go ahead while they run, add to seatrial:waivers: {waiver}",
                confidence="certain",
            )


def _losses(name: str, now: TeamState, settings: Settings) -> Iterator[str]:
    """What the update would do to a team's live jobs, each as a clause of the summary."""
    team = settings.teams.get(name)
    if not team:
        if now["has_access"]:
            yield "the stack no longer has that team, so their owners could neither see nor delete them"
        return
    if now["isolated"] and not team.isolated:
        yield "without isolation every pod of the cluster could reach them"
    opened = {new.namespace for new in team.allow_from if not any(old.covers(new) for old in now["allow_from"])}
    if now["isolated"] and opened - {name}:
        yield f"allowFrom would open them further to pods of {', '.join(sorted(opened - {name}))}"
    group = team.group_in(name)
    if now["group"] not in (None, group):
        yield f"they would pass from the group {now['group']} to {group}"
    if now["mesh"] == "ambient" and team.mesh != "ambient" and "mesh" in team.model_fields_set:
        yield "they would leave the ambient mesh, with its encryption and policies"
    gone = set(now["kinds"]) - {kind.kind for kind in settings.operators.kinds()}
    for kind in sorted(gone & {job.partition("/")[0] for job in now["jobs"]}):
        yield f"the stack no longer has the operator of {kind}, so the team could not delete those"


@rule("registry.claim-fixed")
def claim_fixed(proposal: Proposal) -> Iterator[Claim]:
    """The stack changes the registry's claim in a way that the cluster would refuse."""
    cluster, settings = proposal.cluster, proposal.settings
    claim, size = cluster["registry_claim"], settings.registry.size
    if not claim or not settings.registry.installed:
        return
    if claim["access_modes"] != ["ReadWriteOnce"]:
        yield Claim(
            subject="part/registry",
            summary="The registry's claim cannot change its access modes.",
            evidence=[f"it has {', '.join(claim['access_modes'])}, and the registry asks for ReadWriteOnce"],
            fix="Copy its images elsewhere, and delete the claim.",
            confidence="certain",
        )
    elif reason := _why_not_resized(claim, quantity(size)):
        yield Claim(
            subject="part/registry",
            summary=f"The registry's claim cannot go from {claim['size']} to {size}.",
            evidence=[reason],
            fix=f"Set seatrial:registry.size to {claim['size']}, or copy its images elsewhere and delete the claim.",
            confidence="certain",
        )


def _why_not_resized(claim: VolumeClaim, wanted: float) -> str | None:
    asked = quantity(claim["size"])
    if wanted == asked:
        return None
    if not claim["is_bound"]:
        return "a claim that is not bound cannot change its size"
    if wanted < asked:  # Kubernetes allows this only to cancel an expansion that has not happened yet
        return "a volume cannot shrink" if wanted <= quantity(claim["capacity"] or claim["size"]) else None
    return (
        None
        if claim["can_grow"]
        else f"its storage class, {claim['storage_class']}, does not have allowVolumeExpansion"
    )


@rule("registry.port-taken")
def port_taken(proposal: Proposal) -> Iterator[Claim]:
    """Another Service holds the node port that the stack gives the registry."""
    cluster, settings = proposal.cluster, proposal.settings
    registry = settings.registry
    holder = cluster["node_ports"].get(str(registry.node_port))
    if registry.installed and registry.host and holder and not holder.startswith(f"{REGISTRY_NAMESPACE}/{REGISTRY}"):
        yield Claim(
            subject="part/registry",
            summary=f"The node port {registry.node_port} is taken.",
            evidence=[f"the Service {holder} has it"],
            fix="Choose a free port in seatrial:registry.nodePort.",
            confidence="certain",
        )


@rule("storage.class-fixed")
def class_fixed(proposal: Proposal) -> Iterator[Claim]:
    """The stack would change a storage class's server, share or driver, which Kubernetes does not allow."""
    cluster, settings = proposal.cluster, proposal.settings
    storage, name = settings.storage, settings.storage.class_name
    if not storage.installed or name not in cluster["storage_classes"]:
        return
    live = cluster["nfs_exports"].get(name)
    wanted = f"{storage.server}:{storage.share}" if storage.provider == "nfs" else None
    if live != wanted:
        yield Claim(
            subject="part/storage",
            summary=f"The storage class {name} cannot be changed.",
            evidence=[f"it is on {live or 'another driver'}, and the stack asks for {wanted or storage.provider}"],
            fix="Give seatrial:storage.className a new name. Claims that exist stay on their volumes.",
            confidence="certain",
        )
