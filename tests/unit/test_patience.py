import pytest

from seatrial.checks.observers.pods import _all_stumble

POD = {"metadata": {"name": "probe"}, "status": {"phase": "Pending", "startTime": "2026-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("message", "is_stuck"),
    [
        ("hostPath type check failed", True),
        ("failed to sync configmap cache: timed out waiting for the condition", False),
        ("failed to fetch PVC from API server: no relationship found between node 'a' and this object", False),
    ],
)
def test_a_cache_that_lags_is_no_reason_to_give_up_on_a_pod(message, is_stuck):
    event = {"reason": "FailedMount", "message": message, "involvedObject": {"name": "probe"}}
    assert _all_stumble([POD], [event]) == is_stuck
