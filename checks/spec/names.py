"""Whether a job's pods can look up the cluster's names, and have names that their peers can look up."""

from collections.abc import Iterator

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.spec.groups import groups_of
from seatrial.checks.spec.members import Member
from seatrial.checks.spec.rendezvous import address_of
from seatrial.checks.spec.spec import SPEC, Spec
from seatrial.workloads import Role

LOCAL_ADDRESS = """env:  # and give torchrun --local_addr=$(POD_IP)
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}"""


def _uses_dns_of_node(role: Role) -> bool:
    policy = role.pod.get("dnsPolicy") or "ClusterFirst"
    return policy == "Default" or (policy == "ClusterFirst" and bool(role.pod.get("hostNetwork")))


@rule("job.no-cluster-dns", SPEC, owner="job")
def no_cluster_dns(spec: Spec) -> Iterator[Claim]:
    """The rendezvous address is a name in the cluster's DNS, but the pods use their node's DNS, as those with
    hostNetwork do by default."""
    roles = {role.name: role for role in spec.roles if _uses_dns_of_node(role)}
    for group in groups_of(spec) if roles else []:
        for member in group:
            host = member.launch.get("host", "")
            if member.role not in roles or member.has_own_resolver or len(group) < 2 or not address_of(spec, host):
                continue
            role = roles[member.role]
            is_on_host = role.pod.get("hostNetwork")
            yield spec.claim(
                (*role.path, "spec", "hostNetwork" if is_on_host else "dnsPolicy"),
                summary=f"The {role.name} uses its node's DNS, which does not know {host}, where the ranks meet.",
                evidence=["it has hostNetwork, and no dnsPolicy for it" if is_on_host else "its dnsPolicy is Default"],
                fix="Write this in each pod's spec:",
                snippet=f"dnsPolicy: {'ClusterFirstWithHostNet' if is_on_host else 'ClusterFirst'}",
                confidence="likely",  # a node may pass the cluster's names on to its DNS
                severity="error" if spec.kind.operator and member.launch["program"] != "python" else "warning",
            )
            return


def _may_have_name(spec: Spec, member: Member) -> bool:
    is_on_host = any(role.name == member.role and role.pod.get("hostNetwork") for role in spec.roles)
    has_service = member.given_service or any(service.name == member.name for service in spec.neighbours.services)
    return bool(is_on_host or has_service or member.has_own_resolver or (member.hostname and member.subdomain))


@rule("job.pods-unnamed", SPEC, owner="job")
def pods_unnamed(spec: Spec) -> Iterator[Claim]:
    """After a c10d or etcd rendezvous, ranks dial one pod by its host name, which does not resolve. This is a
    warning."""
    if spec.is_live and not spec.neighbours.has_all_services:
        return
    for group in groups_of(spec):
        unnamed = [each for each in group if each.launch.get("announces_hostname") and not _may_have_name(spec, each)]
        if unnamed and len(group) > 1:
            yield spec.claim(
                unnamed[0].path,
                summary="After the rendezvous, torchrun has the ranks dial one pod by its own host name, and no other "
                "pod can resolve that.",
                evidence=[f"{unnamed[0].name} has no hostname with a subdomain, and no Service of its own name"],
                fix="Have torchrun announce the pod's address:",
                snippet=LOCAL_ADDRESS,
                confidence="likely",
                severity="warning",
            )
            return
