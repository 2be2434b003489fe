"""The dry run of a TrainJob names a runtime that does not exist, and more than one webhook may say so."""

from types import SimpleNamespace

import pytest

from seatrial import workloads
from seatrial.checks.harness import policies
from seatrial.checks.webhook import dry_runs
from seatrial.kube import Forbidden

KUEUE = 'admission webhook "vtrainjob.kueue.x-k8s.io" denied the request: '
NO_RUNTIME = f"{KUEUE}runtime 'seatrial-1-dry' not found"


@pytest.mark.parametrize(("message", "is_denied"), [(NO_RUNTIME, False), (f"{KUEUE}no", True)])
def test_kueues_refusal_of_the_absent_runtime_is_an_answer(monkeypatch, message, is_denied):
    def dry_run(_):
        raise Forbidden(403, message)

    space = SimpleNamespace(dry_run=dry_run, labels=lambda _: {})
    run = SimpleNamespace(name="seatrial-1", space=lambda _: space, patience=SimpleNamespace(webhook=0))
    monkeypatch.setattr(dry_runs.trial_jobs, "small_template", lambda *_: {})
    assert ("denied" in dry_runs._dry_run(run, "vision", workloads.TRAIN_JOB)) == is_denied


def test_it_is_not_taken_for_a_policy_of_the_site():
    assert (policies.limit_in(NO_RUNTIME), bool(policies.limit_in(f"{KUEUE}no"))) == (None, True)
