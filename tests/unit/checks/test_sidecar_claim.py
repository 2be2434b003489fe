import pytest

from seatrial.checks.mesh import proxy

POD = {"containers": ["pytorch"], "init_containers": ["istio-proxy"], "labels": {}}
SEEN = {"pods": [{"namespace": "a", "kind": "PyTorchJob", "pod": POD}], "namespaces": {"a": {}}, "incomplete": {}}


@pytest.mark.parametrize(
    ("outcomes", "ending", "severity"),
    [
        ([], "sidecar, which can make ranks hang.", "error"),
        ([True, False], "sidecar, which makes ranks hang.", "error"),
        ([True], "sidecar.", "warning"),
    ],
)
def test_it_says_that_ranks_hang_only_if_a_job_failed_there(outcomes, ending, severity, monkeypatch):
    monkeypatch.setattr(proxy, "outcomes_in", lambda *_: outcomes)
    monkeypatch.setattr(proxy, "_part_of_the_guard", lambda *_: ([], []))
    monkeypatch.setattr(type(proxy.PROXY), "seen", lambda *_: SEEN)
    (claim,) = proxy.sidecar.judge(None)
    assert (claim.summary.endswith(ending), claim.severity) == (True, severity)
