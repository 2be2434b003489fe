"""`why --probe` on real gloo ranks that hang, under restricted Pod Security and with only a team's own role."""

import json
import subprocess
import time
from dataclasses import asdict

import pytest

from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.why import observe
from seatrial.kube import PODS
from seatrial.lab.state import Lab
from tests.lab import gloo
from tests.lab.gloo import NAMESPACE, SECRET, TORCHRUN, await_step, gloo_job, line_of
from tests.lab.stuck import causes, said, submitted
from tests.lab.support import account_for, broken, probe_leftovers
from tests.support import SEATRIAL, eventually

pytestmark = pytest.mark.slow(area="inside")
QUIET_SECONDS = 60  # after which a job that has logged no progress is overdue

# The job, its cause, and what must be said of it.
HANGS = {
    "barrier": ("job.collectives-differ", f"barrier-master-0 in barrier at {line_of('the barrier')}"),
    "skipped": ("job.rank-stuck", f"skipped-worker-0 is in next_batch ({line_of('where it stays instead')})"),
    "deadlock": ("job.rank-stuck", f"deadlock-worker-0 is in next_batch ({line_of('the deadlock')})"),
    "stuck-loader": ("job.loader-stuck", f"__getitem__ ({line_of('the stuck read')})"),
    "stopped": ("job.rank-stopped", "The process of stopped-worker-0 is stopped in next_batch"),
}


@pytest.fixture(scope="module")
def researcher(lab, tmp_path_factory):
    with gloo.researcher_in_restricted_namespace(tmp_path_factory.mktemp("researcher")) as kubeconfig:
        yield kubeconfig


def probe(name, kubeconfig, **options):
    snapshot = observe(name, probe=True, namespace=NAMESPACE, kubeconfig=kubeconfig, **options)
    assert SECRET not in json.dumps(asdict(snapshot))
    return diagnose(snapshot)


def gaps(report):
    return " ".join(f"{gap.what}: {gap.why}" for gap in report.coverage.not_tested)


class TestHangs:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def all_hang(cls, researcher):
        bodies = [
            gloo_job(name, name, command=TORCHRUN) if name == "barrier" else gloo_job(name, name) for name in HANGS
        ]
        bodies += [gloo_job("checkpoint", "checkpoint"), gloo_job("hidden", "deadlock", HIDE_MEMORY="1")]
        with submitted(*bodies):
            for body in bodies:
                await_step(body)
            time.sleep(QUIET_SECONDS)
            yield

    @pytest.mark.parametrize("name", HANGS)
    def test_the_rank_and_its_line_are_named(self, researcher, name):
        cause, words = HANGS[name]
        report = probe(name, researcher)
        assert causes(report) == [cause], json.dumps(report.to_json())
        assert words in said(report)
        assert "stacks" not in gaps(report)

    def test_a_long_checkpoint_is_not_stuck(self, researcher):
        report = probe("checkpoint", researcher)
        assert (causes(report), report.jobs[0].state) == ([], "running")
        assert "checkpoint-master-0 is at work in save_checkpoint" in json.dumps(report.to_json())
        assert "an administrator" in gaps(report)

    def test_without_stacks_the_report_is_true_and_deep_reads_them(self, researcher, tmp_path):
        report = probe("hidden", researcher)
        assert [(each.id, each.confidence) for each in report.findings] == [("job.ranks-idle", "likely")]
        assert "the kernel forbids" in gaps(report)
        assert "--deep was refused" in gaps(probe("hidden", researcher, deep=True))
        administrator = account_for(tmp_path, "why", "-n", NAMESPACE, "--deep")
        report = probe("hidden", administrator, deep=True)
        assert f"hidden-worker-0 is in next_batch ({line_of('the deadlock')})" in said(report)
        eventually(lambda: not probe_leftovers())

    def test_the_privileged_pod_goes_after_a_kill(self):
        command = [SEATRIAL, "why", "hidden", "-n", NAMESPACE, "--deep", "--kubeconfig", Lab().kubeconfig]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                assert Lab().kube.wait(PODS, "kube-system", bool, 90, labels="seatrial.dev/role")
            finally:
                process.kill()
        eventually(lambda: not probe_leftovers(), 150)


def test_a_program_that_meets_at_localhost(researcher):
    def with_own(name, **variables):
        script = f"import os, runpy; os.environ.update({variables}); runpy.run_path('/app/train.py')"
        return gloo_job(name, "", command=["python", "-c", script])

    both = with_own("own-both", MASTER_ADDR="localhost", MASTER_PORT="12355")
    with submitted(both, with_own("own-address", MASTER_ADDR="localhost")):
        for name, words in {"own-both": "listens on 12355", "own-address": "has not connected"}.items():
            first = eventually(lambda name=name: probe(name, researcher).findings, 180)[0]
            assert (first.id, first.confidence) == ("job.rendezvous-fails", "likely")
            assert (words in first.summary, "localhost" in first.fix) == (True, True)


def test_a_straggler_is_named_a_sound_job_is_not_and_then_its_link_is_cut(researcher):
    slow, sound = gloo_job("slow", "slow", STEP_SECONDS="1"), gloo_job("sound", "", STEP_SECONDS="1")
    with submitted(slow, sound):
        for body in (slow, sound):
            await_step(body)
        report = probe("slow", researcher)
        assert [(each.id, each.severity) for each in report.findings] == [("job.straggler", "warning")]
        assert said(report).startswith("slow-worker-0 on ")
        assert causes(probe("sound", researcher)) == []
        with broken("overlay-blocked"):
            time.sleep(10)
            report = probe("sound", researcher)
    assert causes(report) == ["job.link-cut"], json.dumps(report.to_json())
    assert "with no acknowledgment" in said(report)
