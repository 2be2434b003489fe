"""A part that has just started, as after a fix or between two crashes, is judged by what it does next."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from seatrial import workloads
from seatrial.checks.guard.mutation import MARK
from seatrial.checks.harness import reads
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.operator.waits import creation_waits
from seatrial.checks.webhook import dry_runs, fail_open
from seatrial.kube import DEPLOYMENTS, MUTATING_WEBHOOKS
from seatrial.settings import Settings

NOW = 1_800_000_000
LABELS = {"app": "operator"}
MPI, TRAINER, JOBSET = "mpi-operator", "kubeflow-trainer-controller-manager", "jobset-controller-manager"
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
    for module in (dry_runs, fail_open):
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

    def items(resource, *_, **__):
        return [{}] * is_installed if resource == MUTATING_WEBHOOKS else []

    run = run_with(create=create, items=items, find=lambda *_: None, serves=lambda _: False)
    job = {"kind": "PyTorchJob", "metadata": {"namespace": "team-a"}}
    admitted, _ = dry_runs._try_until_guarded(run, job)
    assert (dry_runs._is_guarded(admitted), clock.now) == (is_guarded, waited)


@pytest.mark.parametrize(("answers_after", "is_heard"), [(1, True), (60, False)])
def test_so_is_any_other_webhook_that_fails_open(clock, monkeypatch, answers_after, is_heard):
    monkeypatch.setattr(fail_open, "_by_counters", lambda _, names: dict.fromkeys(names, clock.now >= answers_after))
    assert fail_open.which_answer(SimpleNamespace(patience=Patience()), [{"name": "other"}], []) == {"other": is_heard}


def run_with_operators(ages, flags=()):
    """`ages` has those of their pods, by the name of the Deployment, and is read anew at each request."""

    def deployment(name):
        template = {"spec": {"containers": [{"args": list(flags), "image": name}]}}
        return {
            "metadata": {"name": name, "namespace": name},
            "spec": {"replicas": 1, "selector": {"matchLabels": LABELS}, "template": template},
            "status": {"readyReplicas": 1},
        }

    def items(resource, namespace=None, **_):
        if resource == DEPLOYMENTS:
            return list(map(deployment, ages))
        return [pod(ages[namespace])] if namespace else []

    return run_with(items=items, serves=lambda resource: "scheduling" not in resource.api_version)


@pytest.mark.parametrize(
    ("age", "flags", "waits"),
    [
        (3600, [], [20]),
        (30, [], [20, 20]),
        (-3600, [], [20, 50]),
        (10, ["--gang-scheduling=volcano"], [5]),
        (10, ["--namespace=b"], [5]),
    ],
)
def test_a_new_operator_has_time_to_take_over_the_lease_unless_it_could_not_work_anyway(age, flags, waits):
    assert list(creation_waits(run_with_operators({MPI: age}, flags), workloads.MPI, "team-a")) == waits


@pytest.mark.parametrize(
    ("kind", "restarted", "age", "more"),
    [
        (workloads.MPI, MPI, 5, [45]),
        (workloads.MPI, MPI, None, [50]),
        (workloads.MPI, JOBSET, 5, []),
        (workloads.TRAIN_JOB, TRAINER, 5, [45]),
        (workloads.TRAIN_JOB, JOBSET, 5, [45]),
    ],
)
def test_so_has_one_that_restarts_while_our_job_waits_for_it(kind, restarted, age, more):
    ages = dict.fromkeys((MPI, TRAINER, JOBSET), 3600)
    waits = creation_waits(run_with_operators(ages), kind, "team-a")
    assert next(waits) == 20
    ages[restarted] = age
    assert list(waits) == more
