"""The Service behind the name at which a job's ranks meet."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.report.wording import listed
from seatrial.checks.spec import rendezvous
from seatrial.checks.spec.groups import Group, address_setting, groups_of
from seatrial.checks.spec.members import Member, Service
from seatrial.checks.spec.rendezvous import Address, address_of, first_of, hosts_own_store, member_named, right_host
from seatrial.checks.spec.spec import SPEC, Spec
from seatrial.workloads import Object

MANIFEST = """apiVersion: v1
kind: Service
metadata: {metadata}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {selector}"""
NAMES_ONE_POD = ("index", "replica-type", "pod-name")  # how the keys of such labels end


def _meeting_places(spec: Spec) -> Iterator[tuple[Group, Member, Address]]:
    """For each group, a pod that dials a name in the job's namespace, and that name."""
    if any(rendezvous.rendezvous_address.judge(spec)):
        return
    for group in groups_of(spec):
        member = group[-1]
        address = address_of(spec, member.launch.get("host", ""))
        if not address or member.has_own_resolver or (len(group) < 2 and spec.size < 2 and not spec.kind.is_general):
            continue
        if not spec.namespace or address.namespace in ("", spec.namespace):
            yield group, member, address


def _service_named(spec: Spec, name: str) -> Service | None:
    return next((service for service in spec.neighbours.services if service.name == name), None)


def _selector(spec: Spec, group: Group, *, is_for_one_pod: bool) -> dict[str, str]:
    first = first_of(group)
    labels = {}
    job_label = spec.kind.job_label
    if job_label and any(key.endswith(job_label) and value == spec.name for key, value in first.labels.items()):
        labels = {job_label: spec.name}
    for role in spec.roles:
        if role.name == first.role and not labels:
            labels = dict(role.metadata("labels"))
    if is_for_one_pod:
        labels |= {key: value for key, value in first.labels.items() if key.endswith(NAMES_ONE_POD)}
    return labels or {"LABEL": "OF-THE-PODS"}


def _manifest(spec: Spec, name: str, selector: Mapping[str, str]) -> str:
    metadata: Object = {"name": name}
    if spec.namespace:
        metadata["namespace"] = spec.namespace
    return MANIFEST.format(metadata=json.dumps(metadata), selector=json.dumps(selector))


@rule("job.no-service", SPEC, owner="job")
def no_service(spec: Spec) -> Iterator[Claim]:
    """The rendezvous address has no Service behind it. With --offline this may be only a warning."""
    for group, member, address in _meeting_places(spec):
        if claim := _missing_subdomain(spec, group, member, address) or _missing_service(spec, group, member, address):
            yield claim
            return


def _missing_subdomain(spec: Spec, group: Group, member: Member, address: Address) -> Claim | None:
    target = member_named(spec, address.pod)
    if not address.pod or not target or (target.hostname and target.subdomain == address.service):
        return None
    fix, snippet = f"Set the pods' subdomain (a StatefulSet's serviceName) to {address.service}.", ""
    fault = f"its subdomain is {target.subdomain}" if target.subdomain else "it has no subdomain"
    if target.given_service or _is_served(spec, target):
        fix = f"In every pod, set {address_setting(member)} to {right_host(spec, group)}."
    elif not target.hostname:
        fault, fix = "it has no hostname", f"Give that pod hostname: {address.pod} and subdomain: {address.service}."
    elif not _service_named(spec, address.service):
        fix += " Create this Service too:"
        snippet = _manifest(spec, address.service, _selector(spec, group, is_for_one_pod=False))
    return spec.claim(
        member.path,
        summary=f"The ranks meet at {member.launch['host']}, and {target.name} does not get that name: {fault}.",
        evidence=["a pod gets the name HOSTNAME.SUBDOMAIN, and only if a headless Service is called as its subdomain"],
        fix=fix,
        snippet=snippet,
        confidence="certain",
    )


def _is_served(spec: Spec, member: Member) -> bool:
    return bool(_service_named(spec, member.subdomain) or _service_named(spec, member.name))


def _missing_service(spec: Spec, group: Group, member: Member, address: Address) -> Claim | None:
    name, is_known = address.service, spec.neighbours.has_all_services
    if _service_named(spec, name) or any(each.given_service == name for each in spec.members):
        return None
    if spec.is_live and not is_known:
        return None
    target = member_named(spec, address.pod or name)
    is_own = bool(target) or hosts_own_store(spec, group)
    if (not is_own and not is_known) or (target and spec.size == 1 and member.launch.get("most_nodes", 1) == 1):
        return None
    evidence = [f"{spec.namespace} has no Service {name}" if is_known else f"these files have no Service {name}"]
    fix, snippet = "Create it:", _manifest(spec, name, _selector(spec, group, is_for_one_pod=not address.pod))
    if not is_own:
        fix, snippet = f"Start the server at {name} with its Service, or correct {address_setting(member)}.", ""
    elif target and not address.pod:
        evidence.append("a pod's own name does not resolve in other pods")
    first = first_of(group)
    if is_own and not address.pod and (first.given_service or _is_served(spec, first)):
        fix, snippet = f"In every pod, set {address_setting(member)} to {right_host(spec, group)}.", ""
    is_used = member.launch["program"] != "python"  # a program with no launcher may ignore MASTER_ADDR
    return spec.claim(
        member.path,
        summary=f"The ranks meet at {member.launch['host']}, which does not resolve without the Service {name}.",
        evidence=evidence,
        fix=fix,
        snippet=snippet,
        confidence="certain" if is_known and is_used else "likely",
        severity="error" if is_known and is_used else "warning",
    )


@rule("job.wrong-service", SPEC, owner="job")
def wrong_service(spec: Spec) -> Iterator[Claim]:
    """The Service of the rendezvous address is not headless, selects the wrong pods, or lacks their port."""
    for group, member, address in _meeting_places(spec):
        service = _service_named(spec, address.service)
        if not service or not service.selector or not hosts_own_store(spec, group):
            continue
        target = member_named(spec, address.pod) or first_of(group)
        selected = [each for each in spec.members if _selects(spec, service, each)]
        selector = listed(f"{key}={value}" for key, value in service.selector.items())
        port, is_elected = member.launch.get("port"), member.launch.get("backend") == "c10d"
        if not selected or (target not in selected and (address.pod or not is_elected)):
            fault = f"does not select the pod {target.name}"
            evidence = f"its selector is {selector}, and the pod lacks {listed(_lacking(service, target))}"
        elif not service.is_headless and address.pod:
            fault, evidence = "is not headless", "only a Service with clusterIP: None gives names to its pods"
        elif not address.pod and len(selected) > 1 and all(not _lacking(service, each) for each in selected):
            fault = f"leads to {len(selected)} pods, and the ranks must all reach the same one"
            evidence = f"its selector {selector} takes {listed(each.name for each in selected)}"
        elif not service.is_headless and member.launch.get("elects_host") and not member_named(spec, service.name):
            fault = "is not headless, so no pod starts the rendezvous server"
            evidence = "with c10d, a pod starts it only if that name resolves to its own address"
        elif not service.is_headless and port and port not in service.ports:
            fault = f"does not lead from the port {port} to the same port of the pod"
            evidence = "a Service with a cluster IP passes on only the ports that it lists"
        else:
            continue
        yield spec.claim(
            member.path,
            summary=f"The ranks meet at {member.launch['host']}, and the Service {service.name} {fault}.",
            evidence=[evidence],
            fix="Delete the Service, and create this in its place:",
            snippet=_manifest(spec, service.name, _selector(spec, group, is_for_one_pod=not address.pod)),
            # Some DNS servers name the pods of any Service, and a client that retries may reach the right pod.
            confidence="certain" if target not in selected else "likely",
            severity="warning" if member.launch["program"] == "python" else "error",
        )
        return


def _lacking(service: Service, member: Member) -> list[str]:
    return [f"{key}={value}" for key, value in service.selector.items() if member.labels.get(key) != value]


def _selects(spec: Spec, service: Service, member: Member) -> bool:
    """A controller may add a label of which we do not know, and those have a prefix."""
    if spec.is_live:
        return not _lacking(service, member)
    return all(
        member.labels.get(key, value if "/" in key else None) == value for key, value in service.selector.items()
    )


@rule("job.readiness-deadlock", SPEC, owner="job")
def readiness_deadlock(spec: Spec) -> Iterator[Claim]:
    """The first pod gets its DNS name, or its peers are started, only once it is Ready. Its probe may pass only after
    those peers have connected, so neither happens."""
    for group, _, address in _meeting_places(spec):
        first = member_named(spec, address.pod or address.service) or first_of(group)
        service = _service_named(spec, address.service)
        if not first.may_stay_unready or not hosts_own_store(spec, group):
            continue
        setups = (spec.kind.pod_setup(spec.job, role, 1) for role in spec.roles if role.replicas > 1)
        fixes = []
        if any(setup and setup.waits_for_previous for setup in setups):
            fixes.append(
                ("the next pod is made", "podManagementPolicy: Parallel in the StatefulSet, which must be made anew")
            )
        if service and not service.publishes_unready:
            fixes.append(("its name resolves", f"publishNotReadyAddresses: true in the Service {service.name}"))
        if fixes:
            claim = spec.claim(
                first.path,
                summary=f"The ranks cannot meet until {first.name} passes its readiness probe.",
                evidence=[f"{what} only once it is Ready" for what, _ in fixes],
                fix=f"Remove the probe, or set {', and '.join(setting for _, setting in fixes)}.",
                confidence="likely",
            )
            yield replace(claim, severity="warning")
            return
