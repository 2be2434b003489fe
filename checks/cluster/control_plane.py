"""cluster.control-plane: what the control plane shows of its own health. Any part of that may be hidden."""

import re
import time
from collections.abc import Iterator
from datetime import datetime

from typing_extensions import TypedDict

from seatrial.checks.cluster.leases import CONTROLLER_MANAGER, SCHEDULER, TO_READ_LEASES, Leader, leader_of
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Link, Loss
from seatrial.checks.engine.rights import CLUSTER, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.readiness import NOT_READY, failing_checks
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.kube import NAMESPACES, Absent, Object, Resource
from seatrial.kube.objects import condition, name_of
from seatrial.threads import each_in_background

API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices")
SIGNING_REQUESTS = Resource("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests")
KUBELET_SIGNER = "kubernetes.io/kubelet-serving"
MOST_MINORS_BEHIND = 3


class UnavailableApi(TypedDict):
    name: str
    api_version: str
    namespace: str  # of its Service
    service: str
    message: str


class ControlPlane(TypedDict):
    version: str
    failing: list[str]  # the checks of /readyz
    leaders: dict[str, Leader]  # those whose lease we can see
    unavailable: list[UnavailableApi]
    kubelets: dict[str, list[str]]  # the nodes, by their kubelet's version
    unsigned: dict[str, str]  # by node, its newest request for a serving certificate, if that is pending
    terminating: dict[str, list[str]]  # by namespace under test, what keeps it from going


def observe(run: Run) -> ControlPlane:
    """Reads /readyz, the leases of the controller manager and the scheduler, APIServices, and the kubelets' versions
    and certificate requests. It leaves out what the cluster hides."""
    names = (CONTROLLER_MANAGER, SCHEDULER)
    leaders = zip(names, each_in_background(lambda name: leader_of(run, name), names), strict=True)
    kubelets: dict[str, list[str]] = {}
    for node in if_allowed(run.nodes) or []:
        kubelets.setdefault(node["status"].get("nodeInfo", {}).get("kubeletVersion", ""), []).append(name_of(node))
    return {
        "version": run.kube.version(),
        "failing": _still_failing(run),
        "leaders": {name: leader for name, leader in leaders if leader},
        "unavailable": list(_unavailable(run)),
        "kubelets": kubelets,
        "unsigned": _unsigned(run),
        "terminating": _terminating(run),
    }


def _still_failing(run: Run) -> list[str]:
    """A busy server fails a check now and then, and one that is being replaced fails "shutdown"."""
    if not (first := set(failing_checks(run.kube)) - {"shutdown"}):
        return []
    time.sleep(run.patience.lease_renewal)
    return [name for name in failing_checks(run.kube) if name in first]


def visible(run: Run, resource: Resource, namespace: str | None = None, *, fields: str = "") -> list[Object]:
    """There is none if we may not list them, or the cluster does not serve them."""
    try:
        return if_allowed(lambda: run.kube.items(resource, namespace, fields=fields)) or []
    except Absent:
        return []


def _unavailable(run: Run) -> Iterator[UnavailableApi]:
    for api in visible(run, API_SERVICES):
        spec, available = api["spec"], condition(api, "Available")
        if not spec.get("service") or available.get("status") != "False":
            continue
        since = available.get("lastTransitionTime")
        is_recent = since and run.kube.now() - datetime.fromisoformat(since).timestamp() < run.patience.overdue
        if not is_recent or available.get("reason") == "ServiceNotFound":  # else its pod may be starting
            yield {
                "name": name_of(api),
                "api_version": f"{spec['group']}/{spec['version']}",
                "namespace": spec["service"]["namespace"],
                "service": spec["service"]["name"],
                "message": f"{available.get('reason')}: {available.get('message')}",
            }


def _unsigned(run: Run) -> dict[str, str]:
    requests = visible(run, SIGNING_REQUESTS, fields=f"spec.signerName={KUBELET_SIGNER}")
    requests.sort(key=lambda each: each["metadata"]["creationTimestamp"])
    newest = {each["spec"].get("username", "").removeprefix("system:node:"): each for each in requests}
    return {node: name_of(each) for node, each in newest.items() if not each.get("status", {}).get("conditions")}


def _terminating(run: Run) -> dict[str, list[str]]:
    found = if_allowed(lambda: each_in_background(lambda name: run.kube.find(NAMESPACES, name), run.namespaces))
    return {
        name_of(namespace): [
            each["message"] for each in namespace["status"].get("conditions", []) if each["status"] == "True"
        ]
        for namespace in found or []
        if namespace and "deletionTimestamp" in namespace["metadata"]
    }


def summarize(seen: ControlPlane) -> str:
    held = [name for name, leader in seen["leaders"].items() if not leader["has_lapsed"]]
    summary = f"{counted(len(held), 'lease')} held" if seen["leaders"] else "no lease is visible, which is no fault"
    if seen["unavailable"]:
        summary += f"; {counted(len(seen['unavailable']), 'API')} unavailable"
    return summary


CONTROL_PLANE = Check(
    id="cluster.control-plane",
    statement="the control plane reports no fault",
    observe=observe,
    summarize=summarize,
    rights=(
        TO_READ_LEASES,
        Right(where=CLUSTER, group=API_SERVICES.group, resources=API_SERVICES.plural, verbs="list"),
        Right(where=CLUSTER, group=SIGNING_REQUESTS.group, resources=SIGNING_REQUESTS.plural, verbs="list"),
    ),
    order=1,
    only_reads=True,
)


def server_of(part: str) -> Link:
    """What is lost when the pod of this part of the control plane is at fault."""
    return Link(Loss.SERVER, f"control-plane/{part}")


@CONTROL_PLANE.rule("cluster.api-not-ready")
def api_not_ready(seen: ControlPlane, snapshot: Snapshot) -> Iterator[Claim]:
    """The API server answers, and keeps failing some of its own readiness checks. This is a warning."""
    if not seen["failing"]:
        return
    fix = "Restart the API server. If a check still fails, repair the storage or the aggregated API that it waits for."
    if any(name.startswith("etcd") for name in seen["failing"]):
        fix = "Start the etcd members that are down, and give etcd a disk that nothing else keeps busy."
    elif any("kms" in name for name in seen["failing"]):
        fix = "Start the KMS plugin that the API server's encryption settings name, and let it reach its key."
    yield Claim(
        subject="control-plane/kube-apiserver",
        summary="The API server says that it is not ready.",
        evidence=[f"{NOT_READY} {listed(seen['failing'])}"],
        fix=fix,
        confidence="likely",
        severity="warning",
        lacks=[Loss.SERVER, server_of("etcd"), Loss.ETCD],
    )


@CONTROL_PLANE.rule("cluster.api-unavailable")
def api_unavailable(seen: ControlPlane, snapshot: Snapshot) -> Iterator[Claim]:
    """An APIService does not answer. This is a warning, unless it keeps a namespace under test from being deleted."""
    for api in seen["unavailable"]:
        stuck = [name for name, messages in seen["terminating"].items() if api["api_version"] in " ".join(messages)]
        yield Claim(
            subject=f"apiservice/{api['name']}",
            summary=f"The API {api['api_version']} is registered, and its server does not answer.",
            evidence=[api["message"], "until it does, no namespace can be deleted, and discovery gives errors"],
            fix=f"Start the pods behind the Service {api['service']} in {api['namespace']}, and let the control plane "
            f"reach their port. If they were removed for good, run `{kubectl('delete', 'apiservice', api['name'])}`.",
            confidence="certain" if api["message"].startswith("ServiceNotFound") else "likely",
            severity="error" if stuck else "warning",
            takes=Loss.DELETION.on(*(f"namespace/{name}" for name in stuck)),
            lacks=Loss.SERVER.on(f"namespace/{api['namespace']}/service/{api['service']}"),
            merge_key=f"{api['namespace']}/{api['service']}",
        )


@CONTROL_PLANE.rule("cluster.namespace-terminating")
def namespace_terminating(seen: ControlPlane, snapshot: Snapshot) -> Iterator[Claim]:
    """A namespace under test is being deleted, so nothing can be made in it."""
    for name, messages in seen["terminating"].items():
        yield Claim(
            subject=f"namespace/{name}",
            summary=f"The namespace {name} is being deleted, and takes no new object.",
            evidence=["its phase is Terminating", *at_most(messages)],
            fix="A deletion cannot be undone, so create the namespace again once it has gone. If it stays, start the "
            "controller that owns the finalizers in the evidence, or remove them from those objects.",
            confidence="certain",
            takes=[Loss.SETTINGS],
            lacks=[Loss.DELETION],
        )


@CONTROL_PLANE.rule("cluster.version-skew")
def version_skew(seen: ControlPlane, snapshot: Snapshot) -> Iterator[Claim]:
    """Kubelets are newer than the API server, or more than three minor versions older. This is a warning."""
    server = _minor(seen["version"])
    skewed = [
        f"{version} on {listed(nodes)}"
        for version, nodes in seen["kubelets"].items()
        if server and _minor(version) and not 0 <= server - _minor(version) <= MOST_MINORS_BEHIND
    ]
    if skewed:
        yield Claim(
            subject="cluster",
            summary=f"Some kubelets have a version that the API server, {seen['version']}, does not support.",
            evidence=at_most(skewed),
            fix=f"Install a kubelet from 1.{server - MOST_MINORS_BEHIND} to 1.{server} on those nodes. Upgrade the "
            "control plane before the nodes.",
            confidence="certain",
            severity="warning",
        )


def _minor(version: str) -> int:
    found = re.match(r"v1\.(\d+)", version)
    return int(found[1]) if found else 0
