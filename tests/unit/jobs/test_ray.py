"""`why` on a RayJob whose head, workers, submitter or program are stuck, with what real Ray printed."""

import pytest

from seatrial.checks import why
from seatrial.checks.replay import type_errors
from tests.unit.job_cluster import NAMESPACE, outcome, said, serving, stamp
from tests.unit.jobs import any_kind as make
from tests.unit.jobs.ray_jobs import RayJob, recorded

CASES = {}
REFUSED = 'Get "http://10.0.0.3:52365/api/healthz": connection refused'


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


def case(cause, *words, too_soon=None):
    """`too_soon` is an age in seconds at which the same state is no fault yet."""

    def register(edit):
        CASES[edit.__name__] = (edit, cause, words, too_soon)
        return edit

    return register


@case("job.ray-not-ready", "Ray head tune-x-head", "its probe fails", "tune-x-small-worker", too_soon=40)
def the_heads_probe_fails(job):
    job.head_unready(REFUSED)


@case("job.ray-not-ready", "ray:a does not have", "rayVersion")
def the_image_has_no_wget(job):
    job.head_unready("bash: line 1: wget: command not found")


@case("job.ray-not-ready", "Ray has not started", "own command first", too_soon=90)
def the_heads_own_command_never_ends(job):
    job.head_unready(REFUSED, log=[])


@case("job.ray-not-ready", "Ray worker tune-x-small-worker", "image's own version", too_soon=40)
def a_workers_ray_is_older_than_its_probe(job):
    job.initializing()
    job.unready(job.worker, "HTTP probe failed with statuscode: 404")


@case("job.rank-failed", "No such option: --num-cpu")
def the_head_has_an_unknown_parameter(job):
    job.worker_in_init()
    job.exits(job.head, 2, recorded("unknown-flag.log"))


@case("job.ray-worker-waits", "has not reached the head's GCS", "Waiting for GCS", too_soon=90)
def a_worker_waits(job):
    job.worker_in_init()


@case("job.ray-worker-waits", "With hostNetwork, the worker group small asks the node's resolver", too_soon=20)
def a_worker_has_the_nodes_resolver(job):
    job.worker_in_init()
    job.workers["template"]["spec"]["hostNetwork"] = True


@case("job.ray-worker-waits", "The network policy closed blocks", too_soon=20)
def a_policy_keeps_a_worker_from_the_head(job):
    job.worker_in_init()
    job.deny(direction="ingress", allowed_ports=[8265])


@case("job.ray-worker-waits", "ray:a cannot run `ray`")
def a_worker_has_no_ray(job):
    job.worker_in_init(["/bin/bash: line 11: ray: command not found", "125 seconds elapsed: Still waiting for GCS"])


@case("job.ray-version-mismatch", "has Ray 2.9.0, and the head has Ray 2.54.0, so")
def a_worker_has_another_ray(job):
    job.initializing()
    job.exits(job.worker, 1, recorded("version-mismatch.log"))


@case("job.ray-process-died", "Ray's raylet in tune-x-small-worker was killed")
def a_raylet_is_killed(job):
    job.initializing()
    job.exits(job.worker, 1, recorded("raylet-killed.log"))


@case("job.ray-process-died", "One of Ray's processes in tune-x-head has ended")
def a_head_with_buffered_output_exits_without_a_word(job):
    job.worker_in_init()
    job.exits(job.head, 1, recorded("head.log"))


@case("job.ray-process-died", "its dashboard does not start", "Timeout after 30.0 seconds", "at least 1 CPU")
def a_starved_dashboard_times_out(job):
    job.worker_in_init()
    timeout = "RuntimeError: Module MetricsHead failed to start. Timeout after 30.0 seconds."
    failure = ["ERROR services.py:1361 -- Failed to start the dashboard", *make.CRASH[:2], timeout]
    job.exits(job.head, 1, [*failure, *recorded("head.log")])


@case("job.ray-submitter-waits", "does not reach the Ray head's dashboard", too_soon=40)
def the_submitter_waits(job):
    job.submitter_waits()


@case("job.ray-submitter-waits", "listens only on 127.0.0.1", too_soon=20)
def the_dashboard_is_on_loopback(job):
    job.submitter_waits()
    job.head_group["rayStartParams"]["dashboard-host"] = "127.0.0.1"


@case("job.ray-submitter-waits", "The network policy closed blocks", too_soon=20)
def a_policy_keeps_the_submitter_from_the_head(job):
    job.submitter_waits()
    job.submitter["metadata"]["labels"]["closed"] = "yes"
    job.deny(direction="egress", selected={"closed": "yes"})


@case("job.ray-submitter-waits", "Failed to connect to Ray")
def the_submitter_of_an_older_kuberay_gives_up(job):
    job.exits(job.submitter, 1, recorded("no-dashboard.log"))
    job.fails("Job submission has failed.", reason="SubmissionFailed", job_status="")


@case("job.ray-entrypoint-failed", "KeyError: 'lr' (at crash.py:4)")
def a_task_raises(job):
    job.program_fails("task-raises")


@case("job.ray-entrypoint-failed", "KeyError: 'lr' (at crash.py:4)")
def a_task_raised_and_the_pods_are_gone(job):
    job.remove(job.head, job.worker, job.submitter)
    job.fails("\n".join(recorded("task-raises.status")))


@case("job.ray-entrypoint-failed", "KeyError: 'lr'")
def kuberay_has_yet_to_see_the_failure(job):
    job.exits(job.submitter, 0, recorded("task-raises.log"))


@case("job.ray-entrypoint-failed", "KeyError: 'lr'")
def kuberay_is_removing_the_failed_jobs_cluster(job):
    job.program_fails("task-raises")
    job.exits(job.worker, 1, recorded("raylet-killed.log"))
    job.worker["metadata"]["deletionTimestamp"] = stamp(-20)


@case("job.ray-entrypoint-failed", "KeyError: 'lr'")
def a_task_raises_under_a_sidecar(job):
    job.submits_from_sidecar()
    ending = {"exitCode": 1, "reason": "Error", "startedAt": stamp(30), "finishedAt": stamp(10)}
    job.head["status"]["containerStatuses"][1]["state"] = {"terminated": ending}
    job.unready(job.head)
    job.logs(job.head, recorded("task-raises.log"), ago=11)
    job.fails("Ray head pod container ray-job-submitter terminated with exit code 1", "SubmissionFailed", "RUNNING")


@case("job.ignored", "No controller makes the pods", too_soon=30)
def no_submitter_is_made(job):
    job.initializing()


@case("job.ray-entrypoint-failed", "The Python of ray:a does not find torch")
def the_image_has_no_torch(job):
    job.program_fails("no-module")


@case("job.ray-entrypoint-failed", "killed by SIGKILL", "memory limit, of 4Gi")
def the_driver_is_killed(job):
    job.exits(job.submitter, 0, make.GOOD)
    job.fails("Job entrypoint command failed with exit code -9, last available logs:\nstep 5 loss 0.5")


@case("job.ray-entrypoint-failed", "was stopped through Ray")
def someone_stops_the_program(job):
    job.status.update(jobDeploymentStatus="Complete", jobStatus="STOPPED")


@case("job.ray-runtime-env-fails", "cannot be set up: ERROR: No matching distribution found for nosuchpackage")
def a_package_does_not_exist(job):
    job.program_fails("no-package")


@case("job.ray-runtime-env-fails", "No matching distribution")
def a_package_does_not_exist_and_there_is_no_submitter(job):
    job.remove(job.submitter)
    job.spec["submissionMode"] = "HTTPMode"
    job.fails("\n".join(recorded("no-package.status")))


@case("job.ray-runtime-env-fails", "/no/such must be an existing directory", "submitter's pod")
def the_working_dir_is_not_in_the_submitter(job):
    job.exits(job.submitter, 1, recorded("no-working-dir.log"))
    job.fails("Job submission has failed.", reason="SubmissionFailed", job_status="")


@case("job.ray-out-of-memory", "because tune-x-small-worker is running out of memory", "2.95GB of its 23.54GB")
def ray_kills_a_task(job):
    job.program_fails("out-of-memory")


@case("job.ray-out-of-memory", "running out of memory")
def ray_killed_a_task_and_the_pods_are_gone(job):
    job.remove(job.head, job.worker, job.submitter)
    job.fails("\n".join(recorded("out-of-memory.status")))


@case("job.ray-demand-unmet", "can never give", "the largest has 0", "the worker group small has 2 CPU and 0 GPU")
def a_task_asks_for_gpus(job):
    job.logs(job.submitter, recorded("two-gpus.log"), ago=5)


@case("job.ray-demand-unmet", "The entrypoint asks for 1 GPU")
def the_entrypoint_asks_for_a_gpu(job):
    job.logs(job.submitter, [])
    job.spec["entrypointNumGpus"] = 1
    job.status.update(jobStatus="PENDING", message="Job has not started yet.")


@case("job.ray-state-unread", "port 8265", too_soon=90)
def kuberay_cannot_reach_the_dashboard(job):
    job.status["jobStatus"] = ""


@case("job.ray-state-unread", "exceeded timeout")
def kuberay_gives_up_on_the_dashboard(job):
    job.fails("Job status checks have been failing; exceeded timeout", "JobStatusCheckTimeoutExceeded", job_status="")


@case("job.ray-invalid", "cannot have TTLSecondsAfterFinished")
def kuberay_refuses_the_spec(job):
    job.remove(job.head, job.worker, job.submitter)
    job.status.update(jobDeploymentStatus="ValidationFailed", message="it cannot have TTLSecondsAfterFinished")


@case("job.ray-cluster-awaited", "raycluster/shared -n vision")
def a_shared_cluster_is_not_ready(job):
    job.initializing()
    job.body["spec"] = {"clusterSelector": {"ray.io/cluster": "shared"}}


@case("job.ray-cluster-awaited", "which is not in vision")
def a_shared_cluster_does_not_exist(job):
    a_shared_cluster_is_not_ready(job)
    make.add_event(job.cluster, job.body, "RayCluster shared is not found", reason="RayClusterNotFound")


@case("operator.down", "Kueue is not running", "scaled to zero")
def kueue_is_down(job, replicas=0):
    job.remove(job.head, job.worker, job.submitter)
    job.spec.update(suspend=True, shutdownAfterJobFinishes=True)
    job.body["metadata"] |= {"labels": {"kueue.x-k8s.io/queue-name": "default"}, "creationTimestamp": stamp(2)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "kueue"}}, "template": make.template("/manager")}
    make.add(job.cluster, "apps/v1 Deployment", "kueue-controller-manager", spec, readyReplicas=replicas)
    make.add(job.cluster, "kueue.x-k8s.io/v1beta2 LocalQueue", "default", {"clusterQueue": "vision"})


CAUSES = {cause for _, cause, _, _ in CASES.values() if cause.startswith("job.ray-")} | {"job.kueue-down"}


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_named(cluster, name):
    edit, cause, words, _ = CASES[name]
    edit(RayJob(cluster))
    snapshot = why.observe("rayjob/tune", kubeconfig=cluster.kubeconfig, namespace=NAMESPACE)
    report = why.diagnose(snapshot)
    assert (report.verdict, outcome(report)[2]) == ("fail", [cause]), said(report)
    assert [word for word in words if word not in said(report)] == [], said(report)
    assert "seatrial itself failed" not in str(report.to_json())
    assert type_errors(snapshot, unknown_keys="forbid") == []


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][-1]])
def test_a_job_that_is_starting_is_given_time(cluster, name):
    edit, _, _, seconds = CASES[name]
    edit(RayJob(cluster, seconds))
    report = cluster.why("rayjob/tune")
    assert not report.findings, said(report)


def test_a_sound_job_trains(cluster):
    RayJob(cluster)
    assert outcome(cluster.why("tune")) == ("pass", "training", [])


def test_a_sound_job_with_a_sidecar_trains(cluster):
    job = RayJob(cluster)
    job.submits_from_sidecar()
    job.logs(job.head, make.GOOD, ago=0)
    assert outcome(cluster.why("tune")) == ("pass", "training", [])


def test_a_job_waits_its_turn_while_kueue_runs(cluster):
    kueue_is_down(RayJob(cluster), replicas=1)
    assert "Kueue is not running" not in said(cluster.why("rayjob/tune"))


def test_a_head_that_installs_packages_is_not_stuck(cluster):
    RayJob(cluster).head_unready(REFUSED, log=["Collecting torch", "Downloading torch-2.13.0.whl (900 MB)"])
    assert not cluster.why("tune").findings


def test_a_demand_that_a_worker_could_meet_is_given_time(cluster):
    job = RayJob(cluster, seconds=50)
    job.workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "2"
    job.logs(job.submitter, recorded("two-gpus.log"), ago=5)
    assert not cluster.why("tune").findings


def test_kills_that_a_job_gets_over_are_a_warning(cluster):
    job = RayJob(cluster)
    job.logs(job.submitter, ["(raylet) 2 Workers (tasks / actors) killed due to memory pressure", *make.GOOD], ago=0)
    assert [(each.id, each.severity) for each in cluster.why("tune").findings] == [("job.ray-out-of-memory", "warning")]


def test_a_job_that_needs_no_pod_is_not_called_ignored(cluster):
    job = RayJob(cluster)
    job.remove(job.submitter)
    job.body["spec"] = {"clusterSelector": {"ray.io/cluster": "shared"}, "submissionMode": "HTTPMode"}
    assert not cluster.why("rayjob/tune").findings


def test_an_idle_cluster_is_not_called_silent(cluster):
    RayJob(cluster, seconds=800)
    cluster.lists["/apis/ray.io/v1/rayclusters"][0]["metadata"]["ownerReferences"] = []
    report = cluster.why("raycluster/tune-x")
    assert (report.verdict, report.findings) == ("inconclusive", ())
