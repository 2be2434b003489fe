"""Will it ever start? `why`, `lint` and `check` against real Kueue. Each team has 2 GPUs, and may borrow."""

import json
import time
from contextlib import contextmanager

import pytest

import seatrial as product
from seatrial.checks.harness.kueue import WORKLOADS
from seatrial.checks.jobs.observers.queue_entries import FEWEST_PODS
from seatrial.checks.replay import type_errors
from seatrial.checks.why import observe
from seatrial.kube import JOBS
from seatrial.kube.objects import labels_of
from seatrial.lab.state import Lab
from seatrial.products.kueue import PRIORITY_LABEL, QUEUE_LABEL
from tests.lab import stuck
from tests.lab.stuck import TRAINS, causes, gpus, pods_of, run_fix, said, state_of, submitted, why
from tests.lab.support import account_for, check, in_lab_shell, kubeconfig_of, kubectl, probe_leftovers
from tests.support import eventually, seatrial
from tests.unit import queues
from tests.unit.queues import cluster_queue, flavor, local_queue

pytestmark = pytest.mark.slow(area="queues")
PLENTIFUL = ("cpu", "memory")


def job(name, count, namespace="team-a", *, has_chief=False, queue=None, labels=(), **pod):
    """With one GPU in each of `count` pods."""
    scripts = [TRAINS, TRAINS] if has_chief else [TRAINS]
    body = stuck.job(name, *scripts, namespace=namespace, replicas=count - has_chief, container=gpus(1), **pod)
    body["metadata"]["labels"] = dict(labels) | ({QUEUE_LABEL: queue} if queue else {})
    return body


def workload_of(body):
    listed = Lab().kube.items(WORKLOADS[0], body["metadata"]["namespace"])
    own = (each for each in listed if each["metadata"]["ownerReferences"][0]["name"] == body["metadata"]["name"])
    return next(own, None)


def kueue_says(body, words=""):
    def message():
        conditions = (workload_of(body) or {}).get("status", {}).get("conditions", [])
        return next((each["message"] for each in conditions if each["type"] == "QuotaReserved"), "")

    eventually(lambda: message() and words in message(), 30)
    return message()


def await_running(body):
    count = sum(role["replicas"] for role in body["spec"]["tfReplicaSpecs"].values())
    eventually(lambda: [pod["status"]["phase"] for pod in pods_of(body)] == ["Running"] * count, 90)


def await_admission(body):
    eventually(lambda: state_of(body) == "active", 30)


def lint(body, folder, kubeconfig=None):
    (folder / "job.json").write_text(json.dumps(body))
    return product.lint(folder / "job.json", kubeconfig=kubeconfig or Lab().kubeconfig)


def details(report):
    return "\n".join(report.jobs[0].details)


def check_queues(*arguments, **options):
    return check("--only", "queue.admits", *arguments, **options)


@contextmanager
def present(*objects):
    kube = Lab().kube
    try:
        for each in objects:
            kube.create({key: value for key, value in each.items() if key != "status"})
        yield
    finally:
        for each in objects:
            kube.delete(kube.resource_of(each), each["metadata"]["name"], each["metadata"]["namespace"])


@pytest.fixture(scope="module")
def researcher(lab, tmp_path_factory):
    file = tmp_path_factory.mktemp("researcher") / "kubeconfig"
    seatrial("kubeconfig", "--team", "team-a", "--kubeconfig", Lab().kubeconfig, "--file", file)
    return file


@pytest.fixture(scope="module")
def confined(lab, tmp_path_factory):
    """The team's role in its namespace, and no right in the cluster at large."""
    kubectl("create", "serviceaccount", "confined")
    kubectl(
        "-n", "team-a", "create", "rolebinding", "confined", "--role=seatrial-team", "--serviceaccount=default:confined"
    )
    yield kubeconfig_of(tmp_path_factory.mktemp("confined"), "confined")
    kubectl("-n", "team-a", "delete", "rolebinding", "confined")


def test_a_job_that_waits_one_that_can_never_fit_and_one_that_was_preempted(researcher, confined, tmp_path):
    borrower, second, third = job("borrower", 4), job("second", 3), job("third", 3)
    huge, owner = job("huge", 5, has_chief=True), job("reclaimer", 2, "team-b")
    with submitted(borrower):
        await_running(borrower)
        pods = {pod["metadata"]["uid"] for pod in pods_of(borrower)}
        with submitted(second, huge):
            kueue_says(second, "insufficient unused quota")
            print("Of the job that can never fit, Kueue says:", kueue_says(huge))
            assert check_queues()["checks"][0]["summary"] == "2 of 2 queues admitted a job"
            assert {pod["metadata"]["uid"] for pod in pods_of(borrower)} == pods
            with submitted(third):
                kueue_says(third)
                for kubeconfig in (None, researcher, confined):
                    report = why(third, state="queued", kubeconfig=kubeconfig)
                    print(details(report))
                    assert report.verdict == "pass"
                    assert "tfjob/borrower in team-a holds 4 GPUs" in details(report)
                    assert "ahead of it: tfjob/second in team-a" in details(report)
                    assert ("team-a uses 4 (2 borrowed)" in details(report)) == (kubeconfig != confined)
                snapshot = observe("third", namespace="team-a", kubeconfig=Lab().kubeconfig)
                assert type_errors(snapshot, unknown_keys="forbid") == []
                print(seatrial("why", "third", "-n", "team-a", "--kubeconfig", researcher).stdout)

            for kubeconfig in (None, researcher):
                report = why(huge, "job.never-admitted", kubeconfig=kubeconfig)
                assert "asks for 5 GPUs, and the ClusterQueue team-a can give at most 4" in said(report)
                assert "Ask for at most 4 GPUs in all" in said(report)
            assert product.why("huge", namespace="team-a", kubeconfig=confined).verdict != "pass"
            assert "job.never-admitted" in causes(lint(huge, tmp_path, researcher))
            assert lint(job("fits", 4, has_chief=True), tmp_path, researcher).findings == ()

        with submitted(owner):
            await_running(owner)
            report = why(borrower, state="queued")
            assert "was preempted" in report.jobs[0].summary
            assert "preempted for tfjob/reclaimer in team-b: its queue had borrowed quota" in details(report)
            assert "tfjob/reclaimer in team-b holds 2 GPUs" in details(report)
            for kubeconfig in (researcher, confined):
                report = why(borrower, state="queued", kubeconfig=kubeconfig)
                assert "its queue had borrowed quota, and the owner took it back" in details(report)
                assert "reclaimer" not in json.dumps(report.to_json())
                assert any("other namespaces" in gap.what for gap in report.coverage.not_tested)
        await_admission(borrower)  # by itself, as the report said
    with submitted(job("smaller", 4, has_chief=True)) as smaller:  # as the fix said
        await_running(smaller)


@pytest.mark.parametrize("queue", [("clusterqueue/team-a",), ("localqueue/default", "-n", "team-a")], ids=str)
def test_a_stopped_queue_is_named_and_resumed(queue, researcher, confined, tmp_path):
    def set_policy(policy):
        kubectl("patch", *queue, "--type=merge", "-p", json.dumps({"spec": {"stopPolicy": policy}}))

    body = job("held", 1, queue="default")
    set_policy("Hold")
    try:
        with submitted(body):
            kueue_says(body, "is inactive")
            assert causes(lint(body, tmp_path, researcher)) == ["job.queue-closed"]
            (finding,) = check_queues(expect=1)["findings"]
            assert (finding["id"], finding["subject"]) == ("queue.closed", "namespace/team-a/localqueue/default")
            assert "is stopped" in said(why(body, "job.queue-closed", kubeconfig=confined))
            report = why(body, "job.queue-closed")
            assert (state_of(body), report.findings[0].fix_command) == ("suspended", finding["fix_command"])
            is_bypassed = QUEUE_LABEL not in labels_of(Lab().kube.create(job("unnamed", 1), dry_run=True))
            assert is_bypassed == ("outside any quota" in said(report))
            run_fix(report, tmp_path)
            await_admission(body)
            in_lab_shell(finding["fix_command"])  # a second time does no harm
    finally:
        set_policy("None")


def test_a_missing_queue_a_missing_priority_and_a_deactivated_job_are_mended(researcher, tmp_path):
    lost, vain = job("lost", 1, queue="defualt"), job("vain", 1, labels={PRIORITY_LABEL: "hihg"})
    with submitted(lost, vain):
        kueue_says(lost, "doesn't exist")
        for body, cause in ((lost, "job.queue-missing"), (vain, "job.priority-missing")):
            assert causes(lint(body, tmp_path, researcher)) == [cause]
            report = why(body, cause, kubeconfig=researcher)
            assert (report.verdict, state_of(body)) == ("fail", "suspended")
            run_fix(report, tmp_path)  # with the researcher's own login
            await_admission(body)
        name = workload_of(lost)["metadata"]["name"]
        Lab().kube.patch(WORKLOADS[0], name, "team-a", {"spec": {"active": False}})
        eventually(lambda: state_of(lost) == "suspended" and not pods_of(lost))
        report = why(lost, "job.never-admitted")
        assert "deactivated" in said(report)
        run_fix(report, tmp_path)
        await_admission(lost)


def test_a_job_that_can_shrink_only_waits_though_kueue_calls_it_too_large(researcher, tmp_path):
    holder, template = job("holder", 4), job("sweep", 1)["spec"]["tfReplicaSpecs"]["Worker"]["template"]
    template["spec"]["restartPolicy"] = "Never"
    metadata = {"name": "sweep", "namespace": "team-a", "annotations": {FEWEST_PODS: "2"}}
    spec = {"parallelism": 8, "completions": 8, "template": template}
    sweep = {**JOBS.header, "metadata": metadata, "spec": spec}
    assert lint(sweep, tmp_path, researcher).verdict == "pass"
    try:
        with submitted(holder):
            await_running(holder)
            Lab().kube.create(sweep)
            kueue_says(sweep, "maximum capacity")
            report = product.why("sweep", namespace="team-a", kubeconfig=researcher)
            assert (report.verdict, report.jobs[0].state) == ("pass", "queued")
        eventually(lambda: Lab().kube.get(JOBS, "sweep", "team-a")["status"].get("active") == 4, 60)
    finally:
        kubectl("-n", "team-a", "delete", "job", "sweep", "--ignore-not-found", "--cascade=foreground")


def test_lint_passes_a_queued_job_that_names_its_node_and_it_runs(researcher, tmp_path):
    pinned = job("pinned", 1, nodeName="worker-1")
    assert lint(pinned, tmp_path, researcher).verdict == "pass"
    with submitted(pinned):
        await_running(pinned)


def test_someone_elses_queues_with_flavors_a_lending_limit_and_strict_order(tmp_path):
    quotas = {"small": queues.gpus(1), "large": queues.gpus(1)}
    objects = [
        *(flavor(name, nodeLabels={"size": name}) for name in quotas),
        cluster_queue("strict", quotas, "site", others=PLENTIFUL, queueingStrategy="StrictFIFO"),
        cluster_queue("lender", {"large": queues.gpus(5, lending=2)}, "site", others=PLENTIFUL),
        local_queue("strict", "team-a", "strict"),
    ]
    hopeless, behind = job("hopeless", 4, queue="strict"), job("behind", 3, queue="strict")
    with present(*objects):
        eventually(lambda: lint(behind, tmp_path).findings == (), 20)
        on_small = lint(job("picky", 2, queue="strict", nodeSelector={"size": "small"}), tmp_path)
        assert "can give at most 1" in said(on_small)
        with submitted(hopeless):
            assert "maximum capacity (3)" in kueue_says(hopeless, "maximum capacity")
            report = why(hopeless, "job.never-admitted")
            assert "can give at most 3" in said(report)
            assert "would fit the queue default" in said(report)
            time.sleep(1)  # the line is ordered by times in whole seconds
            with submitted(behind):
                assert "tfjob/hopeless in team-a" in said(why(behind, "job.queue-blocked"))
                assert state_of(behind) == "suspended"
                kubectl("-n", "team-a", "delete", "tfjob", "hopeless")
                await_admission(behind)


def test_check_preempts_nobody_and_a_full_queue_is_no_fault(tmp_path):
    tiny = cluster_queue("tiny", {"seatrial": queues.gpus(0)}, others=PLENTIFUL)
    tiny["spec"]["resourceGroups"][0]["flavors"][0]["resources"][1]["nominalQuota"] = "100m"
    tiny["spec"]["preemption"] = {"withinClusterQueue": "LowerPriority"}
    filler = stuck.job("filler", namespace="team-a", container={"resources": {"requests": {"cpu": "100m"}}})
    filler["metadata"]["labels"] = {QUEUE_LABEL: "tiny", PRIORITY_LABEL: "low"}
    least = account_for(tmp_path, "check", "-n", "team-a")
    with present(tiny, local_queue("tiny", "team-a", "tiny")):
        with submitted(filler):
            await_running(filler)
            pods = [pod["metadata"]["uid"] for pod in pods_of(filler)]
            for policy, words in (("LowerPriority", "would preempt another"), ("Never", "insufficient unused quota")):
                patch = json.dumps({"spec": {"preemption": {"withinClusterQueue": policy}}})
                kubectl("patch", "clusterqueue", "tiny", "--type=merge", "-p", patch)
                only = ("--only", "queue.admits,operator.jobs", "--patience", "0.3")
                report = check(*only, "-n", "team-a", "--queue", "tiny", kubeconfig=least, expect=3)
                assert report["findings"] == []
                assert [words in each["summary"] for each in report["checks"]] == [True, True], report["checks"]
                assert [pod["metadata"]["uid"] for pod in pods_of(filler)] == pods
        report = check_queues("-n", "team-a", kubeconfig=least)
        assert report["checks"][0]["summary"] == "2 of 2 queues admitted a job"
    eventually(lambda: not probe_leftovers() and not Lab().kube.items(WORKLOADS[0], "team-a"))
