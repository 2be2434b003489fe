"""A queued job, and one from a file, held against the queues themselves."""

import copy
import json

import pytest

import seatrial as product
from seatrial.checks.engine import bundle
from seatrial.checks.replay import replay
from seatrial.checks.why import observe
from seatrial.kube import Kube
from seatrial.names import KUEUE_LABEL
from seatrial.products.kueue import PRIORITY_LABEL
from tests.unit.job_cluster import NAME, NAMESPACE, UID, node, outcome, said, serving, stamp
from tests.unit.queues import GPU, cluster_queue, condition, flavor, gpus, inactive, kueue_object, local_queue

KUEUE, VOLCANO = "/apis/kueue.x-k8s.io/v1beta2", "/apis/scheduling.volcano.sh/v1beta1"
QUEUED = ("pass", "queued", [])
BUSY = f"couldn't assign flavors to pod set master: insufficient unused quota for {GPU} in flavor any, 1 more needed"
TOO_BIG = (
    f"couldn't assign flavors to pod set main: insufficient quota for {GPU} in flavor any, 9 > maximum capacity (4)"
)
MAIN = local_queue("main", NAMESPACE, "ours")
OURS, THEIRS = cluster_queue("ours", gpus(2), "all"), cluster_queue("theirs", gpus(2), "all", used=4)
TWO_FLAVORS = cluster_queue("ours", {"small": gpus(2), "large": gpus(4)})
SMALL, LARGE = (flavor(name, nodeLabels={"size": name}) for name in ("small", "large"))
TAINT = {"key": "spot", "effect": "NoSchedule"}


def stuck(cause):
    return "fail", "stuck", [cause]


def pending(message=BUSY):
    return condition("QuotaReserved", "False", "Pending", message)


def workload(name, namespace, *conditions, count=1, age=200, queue="main", status=(), **spec):
    template = {"spec": {"containers": [{"resources": {"limits": {GPU: 1}}}]}}
    spec = {"queueName": queue, "podSets": [{"name": "main", "count": count, "template": template}], **spec}
    made = kueue_object(
        "Workload", f"of-{name}", namespace, spec=spec, status={"conditions": conditions, **dict(status)}
    )
    owner = {"kind": "PyTorchJob", "name": name, "uid": UID if name == NAME else name}
    made["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": stamp(age), "ownerReferences": [owner]}
    return made


def holder(name, namespace, queue, count):
    admission = {"clusterQueue": queue, "podSetAssignments": [{"resourceUsage": {GPU: count}}]}
    return workload(name, namespace, condition("QuotaReserved"), condition("Admitted"), status={"admission": admission})


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        served.lists["/api/v1/nodes"] = [node(name) for name in "abcd"]
        yield served


def install(cluster, *objects, api=KUEUE):
    for kind in ("Workload", "LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor", "WorkloadPriorityClass"):
        plural = f"{kind.lower()}s".replace("sss", "sses")
        cluster.lists[f"{api}/{plural}"] = [each for each in objects if each["kind"] == kind]


def waiting(cluster, *objects, workers=3, conditions=None, pod=(), status=(), api=KUEUE, **spec):
    """A master and its workers, with one GPU each."""
    cluster.submit(runPolicy={"suspend": True}, workers=workers, limits={GPU: 1})
    cluster.job["metadata"]["labels"][KUEUE_LABEL] = "main"
    template = {"spec": {"containers": [cluster.container], **dict(pod)}}
    sets = [
        {"name": name, "count": count, "template": template} for name, count in (("master", 1), ("worker", workers))
    ]
    conditions = [pending()] if conditions is None else conditions
    own = workload(NAME, NAMESPACE, *conditions, age=100, status=status, podSets=sets, **spec)
    install(cluster, own, *objects, api=api)


def confine(cluster):
    """As for a role in one namespace."""
    answer = cluster.answer

    def confined(path, query):
        if path.startswith((f"{KUEUE}/", f"{VOLCANO}/")) and f"/namespaces/{NAMESPACE}/" not in path:
            return 403, {"message": "it is forbidden"}
        status, body = answer(path, query)
        if status == 200 and "items" in body:
            body["items"] = [each for each in body["items"] if each["metadata"].get("namespace") in (None, NAMESPACE)]
        return status, body

    cluster.answer = confined


def details(report):
    return "\n".join(report.jobs[0].details)


@pytest.mark.parametrize("api", [KUEUE, KUEUE.replace("v1beta2", "v1beta1")])
def test_a_job_that_kueue_calls_busy_may_still_never_fit(cluster, api):
    waiting(cluster, MAIN, OURS, THEIRS, workers=3, api=api)
    assert outcome(cluster.why()) == QUEUED
    waiting(cluster, MAIN, OURS, THEIRS, workers=4, api=api)
    report = cluster.why()
    assert outcome(report) == stuck("job.never-admitted")
    for words in ("asks for 5 GPUs, and the ClusterQueue ours can give at most 4", "Ask for at most 4 GPUs", BUSY):
        assert words in said(report)


@pytest.mark.parametrize(
    ("objects", "options", "words"),
    [
        ([cluster_queue("ours", gpus(2, borrowing=1), "all"), THEIRS], {}, "its borrowingLimit allows 1 more"),
        ([OURS, cluster_queue("theirs", gpus(9, lending=1), "all")], {}, "all that the cohort all lends"),
        ([TWO_FLAVORS, SMALL, LARGE], {"workers": 4}, None),
        ([TWO_FLAVORS, SMALL, LARGE], {"workers": 5}, "its worker pods ask for 5 GPUs"),
        ([TWO_FLAVORS, SMALL, LARGE], {"pod": {"nodeSelector": {"size": "small"}}}, "can give at most 2"),
        ([TWO_FLAVORS, SMALL, LARGE], {"pod": {"nodeSelector": {"size": "huge"}}}, "no flavor of the ClusterQueue"),
        ([TWO_FLAVORS, SMALL, LARGE], {"pod": {"nodeSelector": {"zone": "any"}}}, None),
        ([TWO_FLAVORS, SMALL, flavor("large", nodeTaints=[TAINT])], {}, "can give at most 2"),
        ([TWO_FLAVORS, SMALL, flavor("large", nodeTaints=[TAINT], tolerations=[{"key": "spot"}])], {}, None),
        # Kueue's own count of the requests wins, since it may transform or ignore some.
        ([OURS], {"status": {"resourceRequests": [{"name": "worker", "resources": {"cpu": 1}}]}}, None),
        ([OURS], {"status": {"reclaimablePods": [{"name": "worker", "count": 2}]}}, None),
    ],
)
def test_limits_and_flavors(cluster, objects, options, words):
    waiting(cluster, MAIN, *objects, **options)
    report = cluster.why()
    assert outcome(report) == (stuck("job.never-admitted") if words else QUEUED)
    assert (words or "") in said(report)


def neighbours():
    """Made anew for each test, since their order goes by their age."""
    return [
        local_queue("main", "speech", "theirs"),
        holder("whisper", "speech", "theirs", 4),
        holder("unrelated", "far", "alone", 8),
        workload("earlier", NAMESPACE, pending()),
        workload("urgent", NAMESPACE, pending(), age=1, priority=100),
        workload("later", NAMESPACE, pending(), age=1),
        workload("hopeless", NAMESPACE, pending(TOO_BIG)),
        workload("elsewhere", "speech", pending()),
    ]


def test_a_waiting_job_is_told_who_holds_the_gpus_and_what_is_ahead(cluster, tmp_path):
    waiting(cluster, MAIN, OURS, THEIRS, *neighbours())
    report = cluster.why()
    assert outcome(report) == QUEUED
    assert "pytorchjob/whisper in speech holds 4 GPUs" in details(report)
    assert "theirs uses 4 (2 borrowed), which leaves 0 for it" in details(report)
    assert "2 jobs wait ahead of it: pytorchjob/urgent in vision, pytorchjob/earlier in vision" in details(report)
    assert "unrelated" not in details(report)
    bundle.save(observe(NAME, namespace=NAMESPACE, kubeconfig=cluster.kubeconfig), tmp_path / "bundle")
    assert replay(tmp_path / "bundle").jobs[0].details == report.jobs[0].details


@pytest.mark.parametrize(
    ("message", "verdict"), [(BUSY, "inconclusive"), (BUSY.replace("master", "worker"), "pass"), (TOO_BIG, "fail")]
)
def test_one_namespaces_rights_show_no_other_and_claim_no_more_than_kueue_did(cluster, message, verdict):
    waiting(cluster, MAIN, OURS, THEIRS, *neighbours(), conditions=[pending(message)])
    confine(cluster)
    report = cluster.why()
    assert report.verdict == verdict
    assert "we may not read the ClusterQueue ours" in [gap.why for gap in report.coverage.not_tested]
    assert not any(name in json.dumps(report.to_json()) for name in ("whisper", "speech", "theirs"))
    assert ("2 jobs in vision wait ahead of it" in details(report)) == (verdict != "fail")


@pytest.mark.parametrize("unlisted", ["cohorts", "clusterqueues"])
def test_a_cohort_that_we_may_not_read_sets_no_limit_but_a_borrowing_limit_does(cluster, unlisted):
    cluster.forbidden.add(unlisted)
    waiting(cluster, MAIN, OURS, THEIRS, workers=9)
    assert outcome(cluster.why()) == ("inconclusive", "queued", [])
    waiting(cluster, MAIN, cluster_queue("ours", gpus(2, borrowing=7), "all"), workers=9)
    assert outcome(cluster.why()) == stuck("job.never-admitted")


@pytest.mark.parametrize(("policy", "used", "is_named"), [("Hold", 4, True), ("Hold", 2, False), ("None", 4, False)])
def test_a_held_queue_that_keeps_borrowed_gpus_is_named(cluster, policy, used, is_named):
    waiting(cluster, MAIN, OURS, cluster_queue("theirs", gpus(2), "all", used=used, stopPolicy=policy))
    assert ("theirs has stopPolicy: Hold, so it keeps what it borrowed" in details(cluster.why())) == is_named


def test_a_preempted_job_is_told_for_whom_and_why(cluster):
    message = "Preempted to accommodate a workload (UID: uid-whisper, JobUID: 2) due to reclamation within the cohort"
    waiting(cluster, MAIN, OURS, THEIRS, *neighbours(), conditions=[pending(), condition("Preempted", message=message)])
    assert "preempted for pytorchjob/whisper in speech: its queue had borrowed quota" in details(cluster.why())


CLOSED = [
    ([MAIN, cluster_queue("ours", gpus(4), stopPolicy="Hold")], "the ClusterQueue ours is stopped", "clusterqueues"),
    (
        [local_queue("main", NAMESPACE, "ours", stopPolicy="HoldAndDrain"), OURS, THEIRS],
        "main is stopped",
        "localqueues",
    ),
    ([MAIN], "its ClusterQueue ours does not exist", None),
    ([MAIN, cluster_queue("ours", gpus(4), status=inactive("FlavorNotFound", "missing any"))], "missing any", None),
    ([MAIN, cluster_queue("ours", gpus(4), namespaceSelector=None)], "takes no job from vision", None),
    ([MAIN, cluster_queue("ours", gpus(4), namespaceSelector={"matchLabels": {"a": "b"}})], "takes no job", None),
]


@pytest.mark.parametrize(("objects", "words", "patched"), CLOSED)
def test_a_closed_queue_is_named(cluster, objects, words, patched):
    waiting(cluster, *objects, conditions=[pending("ClusterQueue ours is inactive")])
    report = cluster.why()
    assert (outcome(report), words in said(report)) == (stuck("job.queue-closed"), True)
    command = report.findings[0].fix_command
    assert f"patch {patched}.kueue.x-k8s.io" in command if patched else command is None


@pytest.mark.parametrize("old", ["ClusterQueue ours is inactive", "LocalQueue main doesn't exist"])
def test_a_message_that_is_out_of_date_counts_for_nothing(cluster, old):
    waiting(cluster, MAIN, OURS, THEIRS, conditions=[condition("QuotaReserved", "False", "Inadmissible", old)])
    assert outcome(cluster.why()) == QUEUED


def test_a_missing_queue_is_replaced_only_by_one_that_could_take_the_job(cluster):
    others = [local_queue("maim", NAMESPACE, "tiny"), cluster_queue("tiny", gpus(1)), OURS, THEIRS]
    waiting(cluster, *others, local_queue("default", NAMESPACE, "ours"), conditions=[])
    report = cluster.why()
    assert outcome(report) == stuck("job.queue-missing")
    assert f"{KUEUE_LABEL}=default --overwrite" in report.findings[0].fix_command


def test_a_job_that_names_no_queue_where_kueue_holds_every_job(cluster):
    waiting(cluster, MAIN, OURS, THEIRS, conditions=[pending("LocalQueue  doesn't exist")], queueName="")
    cluster.job["metadata"]["labels"] = {}
    report = cluster.why()
    assert (outcome(report), "names no queue" in said(report)) == (stuck("job.queue-missing"), True)
    assert f"{KUEUE_LABEL}=main" in report.findings[0].fix_command


@pytest.mark.parametrize(("strategy", "expected"), [("StrictFIFO", stuck("job.queue-blocked")), ("Other", QUEUED)])
def test_a_hopeless_job_blocks_only_a_strict_queue(cluster, strategy, expected):
    queue = cluster_queue("ours", gpus(4), queueingStrategy=strategy)
    waiting(cluster, MAIN, queue, workload("hopeless", NAMESPACE, pending(TOO_BIG)))
    assert outcome(cluster.why()) == expected


def test_a_job_that_kueue_has_not_looked_at_is_stuck_unless_it_is_behind_another(cluster):
    queue = cluster_queue("ours", gpus(4), queueingStrategy="StrictFIFO")
    waiting(cluster, MAIN, queue, conditions=[])
    assert outcome(cluster.why()) == stuck("job.queue-stalled")
    waiting(cluster, MAIN, queue, workload("earlier", NAMESPACE, pending()), conditions=[])
    assert outcome(cluster.why()) == QUEUED


@pytest.mark.parametrize(("age", "expected"), [(5, QUEUED), (90, stuck("job.queue-stalled"))])
def test_an_admitted_job_must_be_resumed(cluster, age, expected):
    admitted = [condition(each, lastTransitionTime=stamp(age)) for each in ("QuotaReserved", "Admitted")]
    waiting(cluster, MAIN, OURS, THEIRS, conditions=admitted)
    assert outcome(cluster.why()) == expected


@pytest.mark.parametrize(("age", "causes"), [(100, []), (4000, ["job.queue-stalled"])])
def test_an_admission_check_is_named(cluster, age, causes):
    checks = {"admissionChecks": [{"name": "nodes", "state": "Pending", "message": "no capacity"}]}
    waiting(cluster, MAIN, OURS, conditions=[condition("QuotaReserved", lastTransitionTime=stamp(age))], status=checks)
    report = cluster.why()
    assert outcome(report) == ("pass", "queued", causes)
    assert "the admission check nodes is Pending (no capacity)" in report.jobs[0].summary


@pytest.mark.parametrize(("count", "verdict"), [(1, "pass"), (2, "fail")])
def test_a_job_whose_pods_are_never_ready_in_time(cluster, count, verdict):
    evicted = condition("Evicted", reason="PodsReadyTimeout", message="Exceeded the PodsReady timeout")
    waiting(cluster, MAIN, OURS, THEIRS, conditions=[evicted], status={"requeueState": {"count": count}})
    assert outcome(cluster.why())[::2] == (verdict, ["job.not-ready-in-time"])


def test_a_quota_that_no_node_or_no_resource_quota_backs(cluster):
    waiting(cluster, MAIN, cluster_queue("ours", gpus(99)), workers=20)
    assert outcome(cluster.why()) == ("pass", "queued", ["job.gang-too-big"])
    waiting(cluster, MAIN, OURS, THEIRS)
    for hard, expected in (("4", QUEUED), ("3", stuck("job.over-quota"))):
        amounts = {"hard": {f"requests.{GPU}": hard}, "used": {f"requests.{GPU}": "2"}}
        cluster.lists["/api/v1/resourcequotas"] = [{"metadata": {"name": "team"}, "spec": {}, "status": amounts}]
        assert outcome(cluster.why()) == expected


def test_a_missing_priority_class(cluster):
    waiting(cluster, MAIN, OURS, THEIRS, kueue_object("WorkloadPriorityClass", "high"))
    cluster.lists[f"{KUEUE}/workloads"] = []
    for name, cause in (("hihg", "job.priority-missing"), ("high", "job.not-queued")):
        cluster.job["metadata"]["labels"][PRIORITY_LABEL] = name
        assert outcome(cluster.why()) == stuck(cause)


@pytest.fixture
def lint(cluster, tmp_path, monkeypatch):
    def create(_, body, **__):
        admitted = copy.deepcopy(body) | {"status": {"phase": "Pending"}}
        admitted["metadata"] |= {"uid": "1", "creationTimestamp": stamp()}
        if KUEUE_LABEL in admitted["metadata"]["labels"]:
            admitted["spec"]["runPolicy"] = {"suspend": True}
        return admitted

    def of(workers=3, queue="main", limits=(), **spec):
        cluster.submit(workers=workers, limits={GPU: 1, **dict(limits)}, **spec)
        cluster.job["metadata"] = {"name": NAME, "labels": {KUEUE_LABEL: queue} if queue else {}}
        (tmp_path / "job.json").write_text(json.dumps(cluster.job))
        report = product.lint(tmp_path / "job.json", kubeconfig=cluster.kubeconfig, namespace=NAMESPACE)
        of.report = report
        return report.verdict, [each.id for each in report.findings if each.id != "job.small-shm"]

    monkeypatch.setattr(Kube, "create", create)
    return of


def test_lint_holds_a_file_against_its_queue(cluster, lint):
    install(cluster, MAIN, OURS, THEIRS)
    assert lint() == ("pass", [])
    assert lint(workers=4) == ("fail", ["job.never-admitted"])
    assert lint(queue="mian") == ("fail", ["job.queue-missing"])
    assert lint(limits={"cpu": 1}) == ("pass", ["job.never-admitted"])  # Kueue may be set to ignore CPU
    install(cluster, *CLOSED[0][0])
    assert lint() == ("fail", ["job.queue-closed"])


def test_lint_says_that_it_could_not_see_the_quota(cluster, lint):
    install(cluster, MAIN, OURS, THEIRS)
    confine(cluster)
    assert lint(workers=4) == ("pass", [])
    assert "not tested: whether it can ever fit its queue" in lint.report.checks[-1].summary


def test_lint_says_that_it_could_not_see_the_nodes(cluster, lint):
    cluster.forbidden.add("nodes")
    assert lint(queue=None) == ("pass", [])
    assert [gap.what for gap in lint.report.coverage.not_tested] == ["the room on the nodes"]


def volcano_queue(name, state="Open", **spec):
    return {"kind": "Queue", "metadata": {"name": name}, "spec": spec, "status": {"state": state}}


@pytest.mark.parametrize(
    ("queues", "cause"),
    [
        ([volcano_queue("main")], None),
        ([volcano_queue("main", capability={GPU: 4, "cpu": 0})], None),
        ([volcano_queue("main", capability={GPU: 3})], "job.never-admitted"),
        ([volcano_queue("main", parent="top"), volcano_queue("top", capability={GPU: 3})], "job.never-admitted"),
        ([volcano_queue("main"), volcano_queue("other", guarantee={"resource": {GPU: 12}})], None),
        ([volcano_queue("main"), volcano_queue("other", guarantee={"resource": {GPU: 13}})], "job.never-admitted"),
        ([volcano_queue("main", "Closed")], "job.queue-closed"),
        ([volcano_queue("default")], "job.queue-missing"),
    ],
)
def test_volcanos_queues(cluster, lint, queues, cause):
    cluster.lists[f"{VOLCANO}/queues"], cluster.lists[f"{VOLCANO}/podgroups"] = queues, []
    assert lint(queue=None, runPolicy={"schedulingPolicy": {"queue": "main"}})[1] == ([cause] if cause else [])
    cluster.submit(workers=3, limits={GPU: 1})
    metadata = {"name": "group", "namespace": NAMESPACE, "uid": "group", "ownerReferences": [{"uid": UID}]}
    spec = {"queue": "main", "minMember": 4, "minResources": {GPU: 4, "cpu": 1}}
    cluster.lists[f"{VOLCANO}/podgroups"] = [{"kind": "PodGroup", "metadata": metadata, "spec": spec}]
    assert outcome(cluster.why()) == (stuck(cause) if cause else QUEUED)
