"""A part that has just started, as after a fix or between two crashes, is judged by what it does next."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from seatrial import jobs
from seatrial.checks.guard.mutation import MARK
from seatrial.checks.observers import admission, operators, reads, webhooks
from seatrial.checks.observers.run import Run, Scope
from seatrial.settings import Settings

NOW = 1_800_000_000
LABELS = {"app": "mpi-operator"}
CRASHED = {"terminated": {"exitCode": 1}}


def run_with(**answers):
    return Run(SimpleNamespace(namespace="team-a", now=lambda: NOW, **answers), Settings(), {}, None, Scope(), print)


def pod(seconds_running, last_state=None):
    since = datetime.fromtimestamp(NOW - (seconds_running or 0), UTC).isoformat()
    state = {"waiting": {}} if seconds_running is None else {"running": {"startedAt": since}}
    return {
        "metadata": {"name": "pod", "namespace": "own", "labels": LABELS},
        "spec": {"containers": [{"name": "main"}]},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "main", "state": state, "lastState": last_state or {}}],
        },
    }


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    state = SimpleNamespace(now=0)
    fake = SimpleNamespace(
        monotonic=lambda: state.now, sleep=lambda seconds: setattr(state, "now", state.now + seconds)
    )
    for module in (admission, webhooks):
        monkeypatch.setattr(module, "time", fake)
    return state


@pytest.mark.parametrize(
    ("seen", "lines"),
    [
        (pod(1, CRASHED), ["Loop detected"]),
        (pod(None, CRASHED), ["Loop detected"]),
        (pod(3600, CRASHED), []),
        (pod(1), []),
    ],
)
def test_between_two_crashes_the_last_run_tells_why(seen, lines):
    run = run_with(logs=lambda *_, previous: "starting\nLoop detected" if previous else "starting")
    assert reads.log_lines(run, seen, "Loop") == lines


@pytest.mark.parametrize(
    ("is_installed", "answers_after", "is_guarded", "waited"),
    [(True, 0, True, 0), (True, 1, True, 1), (True, 60, False, 3), (False, 60, False, 0)],
)
def test_a_guard_that_kube_proxy_has_not_yet_heard_of_is_asked_again(
    clock, is_installed, answers_after, is_guarded, waited
):
    def create(*_, dry_run):
        return {"metadata": {"annotations": {MARK: "yes"} if clock.now >= answers_after else {}}}

    admitted, _ = admission._try_for_the_mark(run_with(create=create, items=lambda *_, **__: [{}] * is_installed), {})
    assert (admission._is_guarded(admitted), clock.now) == (is_guarded, waited)


@pytest.mark.parametrize(("answers_after", "is_heard"), [(1, True), (60, False)])
def test_so_is_any_other_webhook_that_fails_open(clock, monkeypatch, answers_after, is_heard):
    monkeypatch.setattr(webhooks, "_by_counters", lambda _, names: dict.fromkeys(names, clock.now >= answers_after))
    assert webhooks._heard(None, [{"name": "other"}], []) == {"other": is_heard}


@pytest.mark.parametrize(
    ("age", "flags", "seconds"),
    [(3600, [], 20), (10, [], 40), (-3600, [], 50), (10, ["--gang-scheduling=volcano"], 5), (10, ["--namespace=b"], 5)],
)
def test_a_new_operator_has_time_to_take_over_the_lease_unless_it_could_not_work_anyway(
    monkeypatch, age, flags, seconds
):
    template = {"spec": {"containers": [{"args": flags}]}}
    deployment = {
        "metadata": {"name": "mpi-operator", "namespace": "own"},
        "spec": {"replicas": 1, "selector": {"matchLabels": LABELS}, "template": template},
        "status": {"readyReplicas": 1},
    }
    run = run_with(items=lambda *_, **__: [pod(age)], serves=lambda _: False)
    described = operators._deployment(run, deployment, "mpi")
    monkeypatch.setattr(operators, "_operators", lambda _: {"mpi": {"deployments": [described]}})
    assert operators.creation_seconds(run, jobs.MPI, "team-a") == seconds
