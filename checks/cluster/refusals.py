"""The faults of the control plane that show when the API server refuses one of our own calls."""

import re
from collections.abc import Iterator

from seatrial.checks.cluster.api import API
from seatrial.checks.cluster.control_plane import CONTROL_PLANE
from seatrial.checks.engine.failures import FailedCall, checks_in, matching
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import ALL_NODES, Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.readiness import NOT_READY
from seatrial.checks.report.commands import kubectl

NO_ACCOUNT = r'error looking up service account (\S+)/default: serviceaccount "default" not found'


@API.rule_on_failures("cluster.etcd-full")
def etcd_full(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """etcd has reached its quota of space, and refuses every write."""
    if own := matching(calls, "database space exceeded|etcdserver: no space"):
        yield Claim(
            subject="control-plane/etcd",
            summary="etcd is out of space, so nothing can be created or changed.",
            evidence=[own[0].message],
            fix="Save a snapshot. Then run `etcdctl compact` with the current revision, `etcdctl defrag` on one member "
            "at a time, and `etcdctl alarm disarm`. To keep it from filling again, raise --quota-backend-bytes.",
            confidence="certain",
            takes=Loss.ETCD.on(CLUSTER),
            node_count=ALL_NODES,
            checks=checks_in(own),
        )


@API.rule_on_failures("cluster.etcd-fails")
def etcd_fails(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """Calls time out in etcd, and the API server's own check of etcd fails too."""
    seen = CONTROL_PLANE.seen(snapshot)
    own = matching(calls, f"{NOT_READY} .*etcd")
    evidence = [call.message for call in own]
    if not own and seen and "etcd" in seen["failing"]:
        own = matching(calls, "etcdserver: |[Tt]imed out|Timeout")
        evidence = [*(call.message for call in own[:1]), f"{NOT_READY} etcd"]
    if own:
        yield Claim(
            subject="control-plane/etcd",
            summary="The API server gets no timely answer from etcd.",
            evidence=evidence,
            fix="Start the etcd members that are down, until most of them run. If they all run, let the API server "
            "reach port 2379, renew etcd's certificates if they have expired, and give it a disk of its own.",
            confidence="likely",
            takes=Loss.ETCD.on(CLUSTER),
            lacks=[Loss.SERVER],
            node_count=ALL_NODES,
            checks=checks_in(own),
        )


@API.rule_on_failures("cluster.no-service-account")
def no_service_account(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """A namespace lacks the service account `default`, so a pod that names no other is refused."""
    own = matching(calls, NO_ACCOUNT)
    for namespace in sorted({name for call in own for name in re.findall(NO_ACCOUNT, call.message)}):
        refused = matching(own, f" {re.escape(namespace)}/default")
        create = kubectl("create", "serviceaccount", "default", namespace=namespace)
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"The namespace {namespace} has no service account `default`, so it takes no pods.",
            evidence=[refused[0].message, "kube-controller-manager should have made it with the namespace"],
            fix=f"Run `{create}`. For other new namespaces, turn on the serviceaccount controller in "
            "kube-controller-manager's --controllers, and let no policy refuse its accounts.",
            confidence="likely",
            lacks=Loss.CONTROLLERS.on(CLUSTER),
            merge_key="account",
            checks=checks_in(refused),
        )


@API.rule_on_failures("cluster.service-range-full")
def service_range_full(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """Every address or node port for Services is taken, so no new Service can have one."""
    remedies = {
        "serviceIP": ("address", "add a ServiceCIDR object (Kubernetes 1.33 or later)"),
        "nodePort": ("node port", "widen the API server's --service-node-port-range"),
    }
    for field, (what, remedy) in remedies.items():
        if own := matching(calls, f"failed to allocate a {field}.*(range is full|no available)"):
            yield Claim(
                subject=CLUSTER,
                summary=f"Every {what} in the range for Services is taken.",
                evidence=[own[0].message],
                fix=f"Delete the Services that nobody uses, or {remedy}.",
                confidence="certain",
                checks=checks_in(own),
            )
