"""`check` on someone else's cluster: no facts, other names, a policy, a LimitRange, a quota and tainted workers."""

import pytest

from seatrial.lab.build.images import REGISTRY
from tests.faults import EXPECTED
from tests.lab import stranger
from tests.lab.strict import LABEL, NAMESPACE, assert_asks_for, strict_namespace
from tests.lab.support import BRIEF, broken, check
from tests.support import needs_upstream, seatrial

pytestmark = [pytest.mark.slow(area="stranger"), needs_upstream]
TOLERATION = "pool=training:NoSchedule"
FLAGS = ("-n", NAMESPACE, "--label", f"{LABEL}=42", "--toleration", TOLERATION, "--image-mirror", REGISTRY)


@pytest.fixture(scope="module", autouse=True)
def site(lab_session):
    seatrial("lab", "down")
    try:
        stranger.start()
        with strict_namespace():
            yield
    finally:
        seatrial("lab", "down")


def test_with_no_flags_it_names_all_that_it_needs():
    report = check("-n", NAMESPACE, expect=3)
    assert_asks_for(report, f"--toleration {TOLERATION}", f"--image-mirror {REGISTRY}")


def test_with_those_flags_it_passes():
    report = check(*FLAGS)
    assert (report["findings"], report["trained"]) == ([], True)


def test_a_mirror_that_it_was_not_told_of_is_no_fault():
    (finding,) = check("-n", "default", "--only", "network.pairs", expect=3)["findings"]
    assert (finding["id"], f"--image-mirror {REGISTRY}" in finding["fix"]) == ("cluster.flags-needed", True)


@pytest.mark.parametrize(
    ("fault", "only"),
    [
        ("overlay-blocked", "network.pairs"),
        ("mtu-low", "network.pairs,network.packets"),
        ("stale-cni", "network.pairs"),
        ("dns-down", "dns"),
        ("operator-down", "operator"),
    ],
)
def test_a_fault_is_found_as_on_our_own_lab(fault, only):
    with broken(fault):
        report = check(*FLAGS, "--only", only, "--patience", BRIEF, expect=1)
    stranger.await_platform()
    EXPECTED[fault].verify(report)
