"""Faults of the control plane that show only when one of our own calls fails, or in a lease."""

from contextlib import contextmanager

import pytest

from seatrial.kube import LEASES, VALIDATING_WEBHOOKS
from tests.lab.support import BRIEF, broken, causes, check, create, kubectl

pytestmark = pytest.mark.slow(area="causes")


@contextmanager
def existing(body):
    create(body)
    try:
        yield
    finally:
        kubectl("delete", body["kind"], body["metadata"]["name"], "-n", "kube-system")


def lapsed_lease(name):
    """The lab's control plane elects no leader, so this is what one that does would leave."""
    spec = {"holderIdentity": "control-plane_1", "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"}
    return existing({**LEASES.header, "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec})


def test_a_lease_that_is_left_behind_yields_to_a_controller_manager_that_acts():
    with lapsed_lease("kube-controller-manager"):
        assert check("--only", "cluster")["findings"] == []


def test_a_lapsed_lease_makes_a_silent_scheduler_certain():
    with lapsed_lease("kube-scheduler"), broken("scheduler-down"):
        (cause,) = check("--only", "cluster,gpu.allocation", "--patience", BRIEF, expect=1)["findings"]
    assert (cause["id"], cause["confidence"]) == ("cluster.scheduler-silent", "certain")


def test_a_dead_webhook_that_no_job_meets_is_named():
    webhook = {
        "name": "configmaps.tests.invalid",
        "clientConfig": {"service": {"namespace": "default", "name": "gone"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    with existing({**VALIDATING_WEBHOOKS.header, "metadata": {"name": "gone"}, "webhooks": [webhook]}):
        report = check("--only", "cluster,dns", expect=1)
    assert causes(report) == [("webhook.fails-requests", "webhook/configmaps.tests.invalid")]


def test_an_api_without_a_server_is_a_warning():
    spec = {"group": "tests.invalid", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": "default", "name": "gone"}, "insecureSkipTLSVerify": True}
    header = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    with existing({**header, "metadata": {"name": "v1.tests.invalid"}, "spec": spec}):
        kubectl("wait", "apiservice/v1.tests.invalid", "--for=condition=Available=False")
        report = check("--only", "cluster.control-plane")
    assert causes(report) == [("cluster.api-unavailable", "apiservice/v1.tests.invalid")]
