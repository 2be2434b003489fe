"""A failed push or pull is traced to its cause, and a slow one is no fault."""

from types import SimpleNamespace

import pytest

from seatrial.checks.registry import round_trip
from tests.unit.recordings import Recording

HEAD = 'failed to do request: Head "https://10.96.0.9:5000/v2/team-a/seatrial-probe/manifests/x"'
UNSYNCED = 'MountVolume.SetUp failed for volume "awaited" : failed to sync secret cache: timed out waiting'


def with_pull(**changes):
    recording = Recording()
    (pull,) = (each for each in recording["registry.pull"]["pulls"] if each["node"] == "worker-1")
    pull |= changes
    return recording.report()


@pytest.mark.parametrize(("reason", "message"), [("", ""), ("FailedMount", UNSYNCED)])
def test_what_an_overloaded_cluster_left_in_a_bundle_is_no_finding(reason, message):
    assert with_pull(reason=reason, message=message).findings == ()


def test_a_slow_pod_leaves_its_node_unproved():
    coverage = {"node_count": 1, "probed": [], "untested": {"a": "no probe"}, "incomplete": {}}
    slow = {"node": "a", "reason": "FailedMount", "message": UNSYNCED}
    seen = round_trip._with_coverage([slow], coverage=coverage, unsupported={})
    assert (seen["pulls"], list(seen["incomplete"])) == ([], ["a"])


@pytest.mark.parametrize(
    ("message", "confidence", "fix"),
    [
        ("proxyconnect tcp: dial tcp 127.0.0.1:3128: connect: connection refused", "certain", "NO_PROXY"),
        ("Forbidden", "certain", "NO_PROXY"),
        ("x509: certificate has expired or is not yet valid: current time 2001", "certain", "Set the clock"),
        ("write /var/lib/containerd/ingest: no space left on device", "certain", "Free that disk on worker-1"),
        ("dial tcp 10.96.0.9:5000: i/o timeout", "likely", "reach"),
    ],
)
def test_the_runtimes_message_says_why_a_pull_fails(message, confidence, fix):
    (cause,) = with_pull(reason="ErrImagePull", message=f"{HEAD}: {message}").findings
    assert (cause.id, cause.confidence) == ("registry.pull-fails", confidence)
    assert fix in cause.fix


@pytest.mark.parametrize(
    ("answer", "logged", "confidence", "says"),
    [
        ("500 Server Error", "write /var/lib/registry/a: no space left on device", "certain", "its volume is full"),
        ("500 Server Error", "mkdir /var/lib/registry/a: read-only file system", "certain", "read-only"),
        ("certificate verify failed: certificate has expired", "", "certain", "has expired"),
        ("500 Server Error", "something else", "likely", "does not accept an image."),
    ],
)
def test_the_registrys_log_says_why_a_push_fails(answer, logged, confidence, says):
    log = f'{{"level":"error","error":"{logged}","headers":"private"}}'
    errors = round_trip._disk_errors(SimpleNamespace(kube=SimpleNamespace(logs=lambda *_: log)), "pod")
    recording = Recording()
    recording["registry.pull"].update(push_error=answer, push_status=500, disk_errors=errors, pulls=[])
    (cause,) = recording.report().findings
    assert (cause.id, cause.confidence) == ("registry.push-fails", confidence)
    assert says in cause.summary
    assert "private" not in str(cause.evidence)
