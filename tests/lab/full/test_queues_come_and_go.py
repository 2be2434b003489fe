"""No running job is touched when the queues, a team or the whole stack go, or when they come back."""

import pytest

from seatrial.components.queues.kinds import CLUSTER_QUEUES, DECLARED, WORKLOADS
from seatrial.kube import PODS
from seatrial.lab.state import Lab
from seatrial.products.kueue import QUEUE_LABEL
from tests.lab.full.shares import GPU, Holder, await_waiting, cleared, gpu_pod, is_admitted, phase_of
from tests.lab.support import get, in_lab_shell, kubectl, lab_section, project_with, pulumi_up
from tests.support import eventually, seatrial

pytestmark = pytest.mark.slow(area="queues")


@pytest.fixture(autouse=True)
def _free_gpus():
    with cleared("team-a", "team-b"):
        yield


def left(*resources):
    return [each for resource in resources for each in Lab().kube.items(resource)]


def test_off_and_on_again(tmp_path):
    running = Holder("team-a", "running", 1, 1).start()
    runs = running.runs()
    waiting = Holder("team-b", "waiting", 2, 2).submit()
    waiting.await_waiting()
    Lab().kube.create(gpu_pod("team-b", "gated", 3))
    await_waiting("team-b", "gated")

    pulumi_up(project_with(tmp_path, queues="none"))
    assert left(WORKLOADS, *DECLARED) == []
    assert get("resourcequota", "seatrial-team", "-n", "team-a")["spec"]["hard"][f"requests.{GPU}"] == "2"
    assert not waiting.is_suspended()
    assert not get("pod", "gated", "-n", "team-b")["spec"].get("schedulingGates")
    kubectl("-n", "team-b", "delete", "pytorchjobs,pods", "--all", "--timeout=30s")

    kubectl("-n", "team-a", "label", "pytorchjob/running", f"{QUEUE_LABEL}=default")
    refusal = in_lab_shell("pulumi preview -s lab-full", expect=None)
    assert refusal.returncode
    assert "[queue.would-suspend]" in refusal.stdout
    kubectl("-n", "team-a", "label", "pytorchjob/running", f"{QUEUE_LABEL}-")

    pulumi_up()
    newer = Holder("team-b", "newer", 1, 1).start()
    assert is_admitted("team-b", "newer")
    assert running.runs() == runs
    running.finish()
    newer.finish()


def test_a_team_leaves_while_its_job_runs(tmp_path):
    running = Holder("team-a", "running", 1, 1).start()
    runs = running.runs()
    waiver = {"id": "team.live-jobs", "subject": "*", "reason": "agreed", "expiry": "2999-01-01"}
    try:
        pulumi_up(project_with(tmp_path, teams={"team-b": lab_section("teams")["team-b"]}, waivers=[waiver]))
        assert not get("localqueues", "-n", "team-a")["items"]
        assert running.runs() == runs
        running.finish()
        eventually(lambda: not Lab().kube.find(CLUSTER_QUEUES, "team-a"))
    finally:
        pulumi_up()


def test_down_and_up_again():
    running = Holder("team-a", "running", 1, 1).start()
    runs = running.runs()
    Lab().kube.create(gpu_pod("team-b", "notebook", 1))
    eventually(lambda: phase_of("team-b", "notebook") == "Running")
    waiting = Holder("team-b", "waiting", 2, 1).submit()
    waiting.await_waiting()
    try:
        seatrial("down", "--stack", "lab-full", "--yes")
        assert left(*DECLARED) == []
        assert not any(each["metadata"].get("finalizers") for each in left(WORKLOADS))
        Lab().kube.delete(PODS, "notebook", "team-b")
        eventually(lambda: not phase_of("team-b", "notebook"), 30)
    finally:
        pulumi_up()
    waiting.await_waiting()
    assert running.runs() == runs
    running.finish()
    waiting.finish()
