"""The leases by which kube-controller-manager and kube-scheduler show that they run."""

import time
from datetime import datetime

from typing_extensions import TypedDict

from seatrial.checks.engine.rights import CLUSTER, Right
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.report.wording import lasting
from seatrial.kube import LEASES, Object

CONTROLLER_MANAGER, SCHEDULER = "kube-controller-manager", "kube-scheduler"
TO_READ_LEASES = Right(where=CLUSTER, group=LEASES.group, resources=LEASES.plural, verbs="get list")


class Leader(TypedDict):
    holder: str  # its host; empty if it gave the lease up
    seconds_since_renewal: int
    has_lapsed: bool


def seconds_since_renewal(run: Run, lease: Object) -> int:
    """By the API server's clock. The holder writes the time by its own, so this may be negative."""
    renewed = lease["spec"].get("renewTime") or lease["metadata"]["creationTimestamp"]
    return round(run.kube.now() - datetime.fromisoformat(renewed).timestamp())


def leader_of(run: Run, name: str) -> Leader | None:
    """None if the lease is hidden, or if there is none, as on k3s."""
    if not (lease := _find(run, name)):
        return None
    has_lapsed = seconds_since_renewal(run, lease) > lease["spec"].get("leaseDurationSeconds", 0)
    if has_lapsed:  # or its holder's clock is behind, or another replica is about to take over
        time.sleep(run.patience.lease_renewal)
        later = _find(run, name) or lease
        lease, has_lapsed = later, later["spec"] == lease["spec"]
    return {
        "holder": (lease["spec"].get("holderIdentity") or "").partition("_")[0],
        "seconds_since_renewal": seconds_since_renewal(run, lease),
        "has_lapsed": has_lapsed,
    }


def _find(run: Run, name: str) -> Object | None:
    found = if_allowed(lambda: [run.kube.find(LEASES, name, "kube-system")])
    return found[0] if found else None


def describe_lapse(name: str, leader: Leader) -> str:
    holder = f", by {leader['holder']}" if leader["holder"] else ""
    return f"the lease kube-system/{name} was last renewed {lasting(leader['seconds_since_renewal'])} ago{holder}"


def how_to_start(name: str, leader: Leader | None) -> str:
    host = leader["holder"] if leader and leader["holder"] else "the control plane's machines"
    return (
        f"Start {name} on {host}. With kubeadm, restore or correct /etc/kubernetes/manifests/{name}.yaml, and renew "
        "its certificate if `kubeadm certs check-expiration` says that it has expired. On a managed cluster, tell the "
        "provider."
    )
