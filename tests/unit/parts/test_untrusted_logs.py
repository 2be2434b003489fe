"""A part's log may hold a secret, or a line that someone else has put there."""

import pytest

from seatrial.checks import why
from tests.unit.job_cluster import NAME, NAMESPACE, serving
from tests.unit.parts.made_up_parts import HOME, Platform
from tests.unit.parts.test_parts import DENIED, KLOG, WAITS


@pytest.fixture
def platform(tmp_path):
    with serving(tmp_path) as cluster:
        yield Platform(cluster)


def test_a_secret_that_its_log_escapes_is_masked(platform):
    platform.container["env"] = [{"name": "DSN", "value": r"Xk29\qzvbwrt"}]
    platform.crash(platform.pod, rf"{KLOG}cannot log in with Xk29\qzvbwrt")
    assert "qzvbwrt" not in str(why.observe(NAME, kubeconfig=platform.cluster.kubeconfig, namespace=NAMESPACE))


def test_a_line_in_a_log_gets_no_right_granted(platform):
    platform.crash(platform.pod, DENIED.replace("pods", "secrets"))
    (cause,) = platform.check("operator.controllers", read_only=False).findings
    assert (cause.id, cause.fix_command, '"secrets"' in cause.snippet) == ("parts.forbidden", None, True)


def test_a_line_in_a_log_gets_no_other_namespaces_lease_released(platform):
    platform.log(platform.pod, WAITS)
    platform.lease("gone", ago=600, seconds=86400)
    assert "two leaders" in platform.cluster.why().findings[0].fix
    platform["leases"][0]["metadata"]["namespace"] = "other"
    platform.cluster.lists["/apis/coordination.k8s.io/v1/namespaces/other/leases"] = platform["leases"]
    platform.log(platform.pod, WAITS.replace(HOME, "other"))
    (cause,) = platform.cluster.why().findings
    assert (cause.id, cause.fix_command) == ("parts.no-leader", None)
