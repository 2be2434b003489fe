"""One `up` that changes overrides and teams, and the one that takes it all back."""

import json
import re
from types import SimpleNamespace

import pytest

from seatrial import workloads
from seatrial.kube import DEPLOYMENTS, LEASES, PODS, Forbidden
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.lab.state import Lab
from tests.lab.jobs import Job
from tests.lab.shared.test_changes import Stack
from tests.lab.support import causes, check, claim, create, get, kubectl, lab_section, pod, project_with, pulumi_up
from tests.support import eventually, run, seatrial

pytestmark = pytest.mark.slow(area="day-2")
TRAINER, NAME = "kubeflow-trainer-controller-manager", "app.kubernetes.io/name"
METRICS, OTHER_PORT = 9100, 9200
# Each client, by its namespace and its label `app`.
CLIENTS = [("watchers", "scraper"), ("watchers", "other"), ("default", "scraper"), ("front", "other")]
OPERATORS = {
    "trainingOperator": {"mode": "install", "replicas": 2, "args": ["--controller-threads=3"]},
    "trainer": {"mode": "install", "image": "lab.invalid/trainer-controller-manager:latest"},
    "mpi": {"mode": "install", "resources": {"requests": {"cpu": 0.15}, "limits": {"memory": "0.5Gi"}}},
}
TEAM_A = {
    "labels": {"cost-centre": 42},
    "allowFrom": ["front", {"namespace": "watchers", "podLabels": {"app": "scraper"}, "ports": [METRICS]}],
}
GUEST = {"gpus": 0, "memory": "1.5Gi", "storage": "1500Mi"}
WAIVER = {"id": "team.live-jobs", "subject": "namespace/team-a", "reason": "agreed", "expiry": "2999-01-01"}


def running(namespace, labels=""):
    pods = Lab().kube.items(PODS, namespace, labels=labels)
    return [each for each in pods if is_ready(each) and "deletionTimestamp" not in each["metadata"]]


def start_server_and_clients():
    for namespace in ("watchers", "front"):
        kubectl("create", "namespace", namespace)
    pods = [pod("server", "team-a", f"python -m http.server {METRICS} & exec python -m http.server {OTHER_PORT}")]
    for namespace, app in CLIENTS:
        pods.append(pod(app, namespace, "sleep 900"))
        pods[-1]["metadata"]["labels"]["app"] = app
    eventually(lambda: get("-n", "front", "serviceaccounts")["items"])
    create(*pods)
    eventually(lambda: all(is_ready(get_pod(each["metadata"]["name"], each["metadata"]["namespace"])) for each in pods))


def get_pod(name, namespace):
    return Lab().kube.get(PODS, name, namespace)


def open_paths():
    address = get_pod("server", "team-a")["status"]["podIP"]
    script = f"for port in {METRICS} {OTHER_PORT}; do nc -w 1 {address} $port </dev/null && echo $port; done; true"
    answers = {client: Lab().kube.execute(client[1], client[0], "main", ["sh", "-c", script], 30) for client in CLIENTS}
    return {(*client, int(port)) for client, (_, ports, _) in answers.items() for port in ports.split()}


def give_trainer_the_releases_selector():
    body, old = get("-n", "kubeflow-system", "deployment", TRAINER), {NAME: TRAINER}
    body["metadata"] = {key: body["metadata"][key] for key in ("name", "namespace", "labels")}
    body["spec"]["selector"]["matchLabels"] = old
    body["spec"]["template"]["metadata"]["labels"] |= old
    Lab().kube.delete(DEPLOYMENTS, TRAINER, "kubeflow-system")
    Lab().kube.create(body)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """What was seen while the changes held. An observation that fails is kept, and fails only its own test."""
    project, stack, seen = tmp_path_factory.mktemp("project"), Lab().stack, {}
    teams = lab_section("teams")
    changes = {
        "operators": lab_section("operators") | OPERATORS,
        "teams": teams | {"team-a": teams["team-a"] | TEAM_A, "guest": GUEST},
    }

    def up(*flags, **options):
        done = seatrial("up", "--stack", stack, "--no-check", *flags, cwd=project, **options)
        print(done.stdout, done.stderr[-3000:])
        return done

    start_server_and_clients()
    closed = open_paths()
    project_with(project, **changes)
    stopped = up("--yes", expect=1)
    try:
        give_trainer_the_releases_selector()
        project_with(project, **changes, waivers=[WAIVER])
        changed = up("--yes")
        seatrial("kubeconfig", "--team", "guest", "--stack", stack, "--file", project / "guest", cwd=project)
        for look in WHILE_CHANGED:
            try:
                seen[look] = look(project)
            except Exception as error:
                seen[look] = error
        again = up("--expect-no-changes", expect=None)
    finally:
        kubectl("-n", "guest", "delete", "pytorchjobs,pods,persistentvolumeclaims", "--all", expect=None)
        pulumi_up()
        # One replica elects no leader, and `lab heal` would wait for the old lease to get a new holder.
        eventually(lambda: len(get("-n", "kubeflow", "pods")["items"]) == 1)
        kubectl("-n", "kubeflow", "delete", "leases", "--all")
    return SimpleNamespace(closed=closed, stopped=stopped, changed=changed, again=again, seen=seen, project=project)


def overrides_reach_their_own_part_alone(_):
    (mpi,) = running("mpi-operator")
    resources = {"requests": {"cpu": "150m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}}
    assert mpi["spec"]["containers"][0]["resources"] == resources
    (trainer,) = running("kubeflow-system", f"{NAME}=kubeflow-trainer")
    assert trainer["spec"]["containers"][0]["image"] == OPERATORS["trainer"]["image"]
    (jobset,) = running(None, f"{NAME}=jobset-controller-manager")
    assert "jobset:v" in jobset["spec"]["containers"][0]["image"]
    assert "controller-threads" not in kubectl("-n", "kube-public", "get", "configmap", "seatrial-facts", "-o", "json")


def trainer_answers_under_its_new_label(_):
    eventually(lambda: len(get("-n", "kubeflow-system", "pods", "-l", f"{NAME}={TRAINER}")["items"]) == 0)
    Lab().kube.create(Job(workloads.TRAIN_JOB, "team-b").body, dry_run=True)


def a_job_without_requests_trains_under_a_memory_quota_and_two_operators(_):
    Job(workloads.PYTORCH, "guest").submit().assert_trained(60)
    kube = Lab().kube
    logs = {
        name_of(each): kube.logs(name_of(each), "kubeflow", "training-operator", lines=5000)
        for each in running("kubeflow")
    }
    (lease,) = kube.items(LEASES, "kubeflow")
    working = [name for name, log in logs.items() if re.search(r'worker count"?[:=] ?3', log)]
    assert (len(logs), working) == (2, [lease["spec"]["holderIdentity"].partition("_")[0]])


def the_quotas_bite(_):
    def asking(memory):
        return pod("sized", "guest", "true", container={"resources": {"requests": {"memory": memory}}})

    kube = Lab().kube
    kube.create(asking("1Gi"), dry_run=True)
    with pytest.raises(Forbidden, match=r"exceeded quota.*requests\.memory"):
        kube.create(asking("2Gi"), dry_run=True)
    kube.create(claim("first", "guest"))
    with pytest.raises(Forbidden, match=r"exceeded quota.*requests\.storage"):
        kube.create(claim("second", "guest"))


def allow_from_lets_in_only_what_it_names(_):
    assert open_paths() == {
        ("watchers", "scraper", METRICS),
        ("front", "other", METRICS),
        ("front", "other", OTHER_PORT),
    }


def check_reports_drift_of_the_new_settings(project):
    def drift(expect):
        return check("--stack", Lab().stack, "--only", "stack.drift", cwd=project, expect=expect)

    def set_by_hand(label, memory):
        kubectl("label", "namespace", "team-a", f"cost-centre={label}", "--overwrite")
        patch = json.dumps({"spec": {"hard": {"requests.memory": memory}}})
        kubectl("-n", "guest", "patch", "resourcequota", "seatrial-team", "--type=merge", "-p", patch)

    assert causes(drift(0)) == []
    set_by_hand(7, "1Ti")
    try:
        assert sorted(causes(drift(1))) == [("stack.drifted", "namespace/guest"), ("stack.drifted", "namespace/team-a")]
    finally:
        set_by_hand(42, "1536Mi")


def check_trains_with_two_operators_and_in_the_new_team(project):
    report = check("--stack", Lab().stack, "--only", "operator", "-n", "guest", cwd=project, expect=None)
    assert (report["findings"], report["verdict"]) == ([], "pass"), report


def the_guests_login_works(project):
    assert as_guest(project).returncode == 0


def as_guest(project):
    where = ("--kubeconfig", project / "guest", "--cache-dir", project / "cache")
    return run(Lab().bin / "kubectl", *where, "get", "--raw", "/api/v1/namespaces/guest/pods", expect=None)


WHILE_CHANGED = [
    overrides_reach_their_own_part_alone,
    trainer_answers_under_its_new_label,
    a_job_without_requests_trains_under_a_memory_quota_and_two_operators,
    the_quotas_bite,
    allow_from_lets_in_only_what_it_names,
    check_reports_drift_of_the_new_settings,
    check_trains_with_two_operators_and_in_the_new_team,
    the_guests_login_works,
]


@pytest.mark.parametrize("look", WHILE_CHANGED, ids=lambda look: look.__name__)
def test_that(day, look):
    if day.seen[look]:
        raise day.seen[look]


def test_opening_a_busy_team_stops_with_pulumis_output_and_names_what_runs(day):
    assert day.closed == set()
    for words in ("Jobs are live in team-a", "allowFrom", "Pod/server", "Diagnostics:"):
        assert words in day.stopped.stderr


def test_up_prints_a_line_for_each_part_that_changed_and_does_not_read_as_green(day):
    said = day.changed.stderr
    changed = dict(re.findall(r"(?m)^  (\S+) +(\d.*)$", said))
    assert {*(f"operators.{name}" for name in OPERATORS), "teams.team-a", "teams.guest"} <= changed.keys()
    assert ("1 replaced" in changed["operators.trainer"], changed["operators.mpi"]) == (True, "1 updated")
    assert re.search(r"Unchanged: .*network.*operators\.jobset", said)
    assert ("gets the label cost-centre=42" in said, "kubernetes:" in said) == (True, False)
    assert len(said.splitlines()) < 30
    assert re.fullmatch(r"NOT CHECKED: .*seatrial check --stack \S+\n", day.changed.stdout)


def test_a_second_up_changes_nothing(day):
    assert (day.again.returncode, "No part would change." in day.again.stderr) == (0, True), day.again.stderr


def test_what_the_stack_no_longer_names_is_taken_back(day):
    assert "cost-centre" not in labels_of(get("namespace", "team-a"))
    eventually(lambda: not open_paths(), 30)
    assert get("-n", "mpi-operator", "deployment", "mpi-operator")["spec"]["template"]["spec"]["containers"][0][
        "resources"
    ] == {"requests": {"cpu": "100m", "memory": "64Mi"}}
    assert get("-n", "kubeflow", "deployment", "training-operator")["spec"]["replicas"] == 1


def test_a_removed_team_loses_its_logins_and_keeps_its_limits(day):
    eventually(lambda: "logged in" in as_guest(day.project).stderr, 30)  # the API server remembers a token for 10 s
    hard = get("-n", "guest", "resourcequota", "seatrial-team")["spec"]["hard"]
    assert (hard["requests.memory"], hard["requests.storage"]) == ("1536Mi", "1500Mi")
    assert get("-n", "guest", "limitrange", "seatrial-team")["spec"]["limits"][0]["defaultRequest"] == {
        "memory": "16Mi"
    }


def test_an_adopted_namespace_loses_only_the_labels_that_the_stack_added(tmp_path):
    def labels():
        return {key: value for key, value in labels_of(get("namespace", "labelled")).items() if "/" not in key}

    kubectl("create", "namespace", "labelled")
    kubectl("label", "namespace", "labelled", "seatrial.dev/stack=labeller", "owner=ada", "site=north")
    stack = Stack(tmp_path, "labeller")
    try:
        stack.has({"labelled": {"labels": {"owner": "ada", "tier": "gold", "edited": "no"}}}).up()
        assert labels() == {"owner": "ada", "site": "north", "tier": "gold", "edited": "no"}
        kubectl("label", "namespace", "labelled", "edited=by-hand", "--overwrite")
        assert "labelled loses the label tier" in stack.has({"labelled": {}}).run("seatrial up --yes --no-check")
        assert labels() == {"owner": "ada", "site": "north"}
    finally:
        stack.run("seatrial down --yes")
