import pytest

from seatrial.checks.observers.pods import _all_stumble


def pending(node="a", **status):
    spec = {"schedulerName": "default-scheduler"} | ({"nodeName": node} if node else {})
    return {"metadata": {"name": "probe"}, "spec": spec, "status": {"phase": "Pending", **status}}


def by_kubelet(node):
    return {"reason": "Started", "source": {"host": node}, "involvedObject": {"name": "another"}}


def by_scheduler(name):
    return {"reason": "Scheduled", "source": {}, "reportingComponent": name, "involvedObject": {"name": "another"}}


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
    assert _all_stumble([pending(startTime="2026-01-01T00:00:00Z")], [event]) == is_stuck


@pytest.mark.parametrize(
    ("pod", "event", "is_stuck"),
    [
        (pending("a"), by_kubelet("a"), False),
        (pending("a"), by_kubelet("b"), True),
        (pending("a"), by_scheduler("default-scheduler"), True),
        (pending(None), by_scheduler("default-scheduler"), False),
        (pending(None), by_scheduler("volcano"), True),
        (
            pending(None, conditions=[{"type": "PodScheduled", "status": "False"}]),
            by_scheduler("default-scheduler"),
            True,
        ),
    ],
)
def test_a_pod_with_no_status_is_waited_for_while_its_kubelet_or_scheduler_is_at_work(pod, event, is_stuck):
    assert _all_stumble([pod], [event]) == is_stuck
