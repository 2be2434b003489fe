import base64
import json
import time

import pytest

from seatrial import workloads
from seatrial.certificates import Authority, KeyPair, days_left
from seatrial.kube import SECRETS
from seatrial.lab.state import Lab
from tests.lab.jobs import Job
from tests.lab.support import get, project_with, pulumi_up, scaled_to_zero
from tests.support import eventually, seatrial

GUARD = "seatrial-guard"


def dry_run(body):
    done = seatrial("lab", "kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-", stdin=json.dumps(body))
    return json.loads(done.stdout), done.stderr


def is_guarding():
    return "seatrial:" in dry_run(Job(workloads.PYTORCH, "team-b", "probe").body)[1]


def proxies(job):
    return [[c["name"] for c in pod["spec"]["initContainers"]].count("istio-proxy") for pod in job.ranks()]


def assert_hangs(job):
    job.await_ranks_saying("meeting")
    time.sleep(8)
    assert proxies(job) == [1, 1]
    assert [pod["status"]["phase"] for pod in job.ranks()] == ["Running"] * 2
    assert job.logs() == ["started\nmeeting\n"] * 2
    job.delete()
    eventually(lambda: not job.ranks())


def test_it_fails_open_with_two_replicas_and_sees_no_pod_but_a_new_worker_of_a_pytorch_job():
    on_jobs, on_pods, on_queued = webhooks = get("mutatingwebhookconfiguration", GUARD)["webhooks"]
    assert [(each["failurePolicy"], each["timeoutSeconds"]) for each in webhooks] == [("Ignore", 3)] * 3
    kinds = [resource for rule in on_jobs["rules"] for resource in rule["resources"]]
    assert [kind for kind in kinds if not kind.endswith(("jobs", "jobsets"))] == ["rayclusters"]
    assert [rule["resources"] for rule in on_queued["rules"]] == [["trainjobs"]]
    assert [(rule["resources"], rule["operations"]) for rule in on_pods["rules"]] == [(["pods"], ["CREATE"])]
    assert on_pods["objectSelector"]["matchLabels"] == {
        "training.kubeflow.org/operator-name": "pytorchjob-controller",
        "training.kubeflow.org/replica-type": "worker",
    }
    assert get("-n", GUARD, "deployment", GUARD)["status"]["readyReplicas"] == 2


def test_it_says_what_it_changed_and_changes_nothing_twice():
    once, warnings = dry_run(Job(workloads.PYTORCH, "team-b", "twice").body)
    assert "Master.template: added" in warnings
    assert "Worker.template: mounted memory at /dev/shm" in warnings
    twice, warnings = dry_run({key: once[key] for key in once if key != "status"})
    assert (twice["spec"], warnings) == (once["spec"], "")


def test_a_job_whose_templates_are_immutable_can_be_applied_again():
    job = Job(workloads.JOB_SET, "team-a", "again")
    job.body["spec"]["suspend"] = True
    said = [seatrial("lab", "kubectl", "apply", "--server-side", "-f", "-", stdin=json.dumps(job.body)) for _ in "12"]
    job.delete()
    assert ["seatrial:" in done.stderr for done in said] == [True, False]


def test_its_shm_holds_more_than_64_mb():
    script = "head -c 100000000 /dev/zero >/dev/shm/batch && echo fits"
    job = Job(workloads.JOB_SET, "team-a", "shm", command=["sh", "-c", script]).submit()
    job.await_ranks_saying("fits", 60)
    job.delete()


def test_with_its_pods_gone_a_job_is_accepted_and_hangs_and_with_them_back_it_trains():
    job = Job(workloads.PYTORCH, "team-b", "meshed")
    with scaled_to_zero(GUARD, GUARD):
        job.submit()
    assert_hangs(job)
    eventually(is_guarding)
    job.submit().assert_trained()
    job.delete()


@pytest.mark.slow(area="settings")
def test_with_the_guard_set_to_none_a_job_hangs_in_the_mesh(tmp_path):
    pulumi_up(project_with(tmp_path, guard="none"))
    try:
        assert_hangs(Job(workloads.PYTORCH, "team-b", "unguarded").submit())
    finally:
        pulumi_up()
    eventually(is_guarding)
    job = Job(workloads.PYTORCH, "team-b", "unguarded").submit()
    job.assert_trained()
    job.delete()


@pytest.mark.slow(area="settings")
def test_up_renews_a_certificate_that_is_about_to_expire():
    kube, name = Lab().kube, f"{GUARD}-webhook-cert"

    def values():
        return {key: base64.b64decode(value).decode() for key, value in kube.get(SECRETS, name, GUARD)["data"].items()}

    before = values()
    old = Authority(KeyPair(before["ca.crt"], before["ca.key"])).issue(GUARD, hosts=[f"{GUARD}.{GUARD}.svc"], days=5)
    kube.patch(SECRETS, name, GUARD, {"stringData": {"tls.crt": old.certificate, "tls.key": old.key}})
    generation = get("-n", GUARD, "deployment", GUARD)["metadata"]["generation"]
    pulumi_up()
    assert days_left(values()["tls.crt"]) > 300
    assert values()["ca.crt"] == before["ca.crt"]
    assert get("-n", GUARD, "deployment", GUARD)["metadata"]["generation"] > generation
    eventually(is_guarding)
