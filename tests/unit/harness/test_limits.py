"""What keeps our own objects out of a sound site is one finding, which names the flags that lift it."""

import copy

import pytest

import seatrial as product
from seatrial import products
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.schedule import Schedule
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import mirrors, probes
from seatrial.checks.harness.limits import Limited
from seatrial.checks.harness.policies import limit_in
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.redaction.gate import masked, redacted
from seatrial.errors import UsageError
from seatrial.kube import Refused
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from seatrial.settings import CheckSettings, Settings
from tests.support import seatrial
from tests.unit.made_up import Cluster, node, outcome, thing

POLICY = "pods \"a\" is forbidden: ValidatingAdmissionPolicy 'owners' with binding 'all' denied request: "
KYVERNO = (
    'admission webhook "validate.kyverno.svc-fail" denied the request: \n\nresource Pod/a/b was blocked due to the '
    "following policies \n\nowners:\n  check-for-labels: 'validation error: "
)
GATEKEEPER = 'admission webhook "validation.gatekeeper.sh" denied the request: [owners] '
TEAM, MIRROR = "--label team=VALUE", "--image-mirror REGISTRY/PATH"
TAINTED = {"taints": [{"key": "pool", "value": "ml", "effect": "NoSchedule"}]}
NEEDED = ("inconclusive", ["cluster.flags-needed cluster"])
PYTHON = products.python.IMAGE.reference(None)


@pytest.mark.parametrize(
    ("refusal", "flags"),
    [
        (POLICY + "every pod needs the label team.", TEAM),
        (POLICY + "jobs must have a team label", TEAM),
        (POLICY + "missing required label: team", TEAM),
        (POLICY + "the label 'example.com/team' is required", "--label example.com/team=VALUE"),
        (POLICY + "failed expression: has(object.metadata.labels) && 'team' in object.metadata.labels", TEAM),
        (POLICY + "failed expression: has(object.metadata.labels.team)", TEAM),
        (POLICY + "a label is missing", "--label NAME=VALUE"),
        (POLICY + f"the label {KUEUE_LABEL} is required", "--queue NAME"),
        (POLICY + "images must come from harbor.example.com", MIRROR),
        (POLICY + "no", ""),
        (KYVERNO + "Name an owner. rule check-for-labels failed at path /metadata/labels/team/'", TEAM),
        (KYVERNO + "rule a failed at path /metadata/annotations/a.io/b/'", "--annotation a.io/b=VALUE"),
        (GATEKEEPER + 'you must provide labels: {"team", "unit"}', f"{TEAM} --label unit=VALUE"),
        (GATEKEEPER + "container <probe> has an invalid image repo <python>", MIRROR),
    ],
)
def test_a_refusal_names_its_policy_and_the_flags(refusal, flags):
    limit = limit_in(refusal)
    assert ("owners refuses" in limit["cause"], " ".join(limit["flags"])) == (True, flags)


@pytest.mark.parametrize(
    "refusal",
    [
        'Internal error occurred: failed calling webhook "a.example": EOF',
        'admission webhook "a.example" denied the request: dial tcp 10.0.0.1:443: connection refused',
        'admission webhook "validator.pytorchjob.training-operator.kubeflow.org" denied the request: no',
        'violates PodSecurity "baseline:latest": non-default capabilities (container "istio-init" must not)',
        POLICY + "failed to configure binding: no params found",
        'pods is forbidden: User "a" cannot create resource "pods"',
        "exceeded quota: team, requested: pods=1, used: pods=9, limited: pods=9",
    ],
)
def test_a_fault_is_no_limit(refusal):
    assert limit_in(refusal) is None


class Site(Cluster):
    """`admit` may change an object, or give the words with which it is refused."""

    def __init__(self, *objects, admit=lambda body: None, nodes=(), served=()):
        nodes = nodes or [node("a"), node("b")]
        super().__init__(*nodes, *objects, served=["PyTorchJob", *served])
        self.admit = admit

    def create(self, body, strict=False, dry_run=False):
        body = copy.deepcopy(body)
        if refusal := self.admit(body):
            raise Refused(422, refusal)
        return body if dry_run else super().create(body, strict)

    def run(self, **flags):
        return Run(self, Settings(check=CheckSettings.of_flags(**flags)), {}, None, Scope(), print)

    def check(self, *checks, **flags):
        run = self.run(**flags)
        snapshot = Snapshot(limits=run.limits)
        Schedule(run, snapshot, None).finish(list(checks))
        mirrors.foresee(run)
        run.space(run.namespace).stop()
        return judge(Snapshot.from_json(redacted(snapshot)))

    def bind(self, **flags):
        run = self.run(**flags)
        try:
            return probes.bind(run, "default", "agent", ["a"], lambda _: {"containers": [{"name": "probe"}]}, done=bool)
        finally:
            run.space("default").stop()


def running(image):
    spec = {"containers": [{"name": "main", "image": image}], "nodeName": "a"}
    return thing("Pod", "operator", "system", spec=spec, status={"phase": "Running"})


def demands_a_team(body):
    return "team" not in labels_of(body) and POLICY + "every object needs the label team"


def test_the_first_run_names_all_that_it_needs_and_the_second_passes():
    def site():
        nodes = [node("a", **TAINTED), node("b", **TAINTED)]
        return Site(running("harbor.example/ml/operator:1"), admit=demands_a_team, nodes=nodes)

    report = site().check("network.pairs", "mesh.proxy", "operator.jobs")
    assert outcome(report) == NEEDED
    (finding,) = report.findings
    assert "the ValidatingAdmissionPolicy owners" in finding.summary
    assert POLICY + "every object needs the label team" in finding.evidence
    for flag in (TEAM, "--toleration pool=ml:NoSchedule", "--image-mirror harbor.example/ml"):
        assert flag in finding.fix
    cluster = site()
    flags = {"labels": {"team": "a"}, "tolerations": ["pool=ml"], "image_mirror": "harbor.example/ml"}
    assert outcome(cluster.check("mesh.proxy", "operator.jobs", **flags)) == ("pass", [])
    assert "harbor.example/ml/python:" in str(cluster.of_kind("PyTorchJob"))


def test_the_expression_of_a_policy_is_read_where_its_message_names_no_label():
    rules = [{"message": "no owner", "expression": "'team' in object.metadata.labels"}]
    policy = thing("ValidatingAdmissionPolicy", "owners", spec={"validations": rules})
    with pytest.raises(Limited, match=TEAM):
        Site(policy, admit=lambda _: POLICY + "no owner").bind()


def test_the_taint_of_a_fault_is_not_offered_as_a_toleration():
    pressed = node("a", taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}])
    assert outcome(Site(nodes=[pressed]).check("operator.jobs")) == ("inconclusive", [])


def kueue(body):
    """It manages every pod and job."""
    if body["kind"] == "Pod":
        if "nodeName" in body["spec"]:
            return "spec.nodeName: Forbidden: cannot be set until all schedulingGates have been cleared"
        body["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}]
        if KUEUE_LABEL in labels_of(body):
            body["spec"]["nodeName"] = "a"
    elif "spec" in body:
        body["spec"]["suspend"] = KUEUE_LABEL not in labels_of(body)
    return None


def queued(*names, admit=kueue):
    return Site(*(thing("LocalQueue", name, "default") for name in names), admit=admit, served=["LocalQueue"])


@pytest.mark.parametrize(("queues", "flags"), [(["one"], {}), (["one", "two"], {"queue": "one"})])
def test_probes_and_their_owner_go_through_a_queue_that_manages_everything(queues, flags):
    cluster = queued(*queues)
    started, _ = cluster.bind(**flags)
    assert "metadata.name" in str(started["a"]["spec"]["affinity"])
    assert [labels_of(each).get(KUEUE_LABEL) for each in cluster.made] == ["one", None, "one"]


@pytest.mark.parametrize("flags", [{}, {"queue": "three"}])
def test_a_queue_that_we_cannot_choose_is_asked_for(flags):
    report = queued("one", "two").check("network.pairs", "operator.jobs", **flags)
    assert outcome(report) == NEEDED
    assert "--queue NAME" in report.findings[0].fix
    assert "one, two" in report.findings[0].evidence[0]


def test_a_probe_keeps_its_node_where_kueue_leaves_it_alone():
    cluster = queued("one", admit=lambda _: None)
    started, _ = cluster.bind(queue="one")
    assert "affinity" not in started["a"]["spec"]
    assert KUEUE_LABEL not in str(cluster.made)


def test_a_probe_gives_up_a_toleration_of_everything_that_is_refused():
    def admit(body):
        return body["kind"] == "Pod" and body["spec"]["tolerations"] and POLICY + "no such toleration is allowed"

    assert Site(admit=admit).bind()[0]["a"]["spec"]["tolerations"] == []
    with pytest.raises(Limited):
        Site(admit=admit).bind(tolerations=[{"operator": "Exists"}])


def test_a_failed_pull_is_a_limit_only_if_a_flag_may_lift_it():
    def pull(theirs, image=PYTHON, message="no such host", **flags):
        mirrors.require_access(Site(running(theirs)).run(**flags), "default", image, message)

    pull("nginx")
    pull("harbor.example/a", image="another")
    with pytest.raises(Limited, match=r"--image-mirror harbor\.example"):
        pull("harbor.example/a")
    mirrored = {"image": products.python.IMAGE.reference("harbor.example"), "image_mirror": "harbor.example"}
    with pytest.raises(Limited, match="no node can pull"):
        pull("harbor.example/a", message="401 Unauthorized", pull_secret="login", **mirrored)
    with pytest.raises(Limited, match="--pull-secret"):
        pull("harbor.example/a", message="401 Unauthorized", **mirrored)


def test_a_pull_that_fails_on_one_node_alone_is_its_fault():
    run = Site(running("harbor.example/a")).run()
    pulled = running(PYTHON) | {"status": {"phase": "Succeeded", "containerStatuses": [{"imageID": "sha256:1"}]}}
    pulled["metadata"] |= {"namespace": "default", "labels": run.space("default").labels("agent")}
    run.kube.objects.append(pulled)
    mirrors.require_access(run, "default", PYTHON, "no such host")
    assert run.limits == []


def test_a_worker_waits_for_a_slow_master_before_upstreams_init_container_does():
    cluster = Site(thing("LimitRange", "a", "default", spec={"limits": [{"type": "Container", "min": {"cpu": "1"}}]}))
    cluster.check("smoke.pytorch")
    roles = cluster.of_kind("PyTorchJob")[0]["spec"]["pytorchReplicaSpecs"]
    assert "initContainers" not in roles["Master"]["template"]["spec"]
    (waiting,) = roles["Worker"]["template"]["spec"]["initContainers"]
    assert waiting["command"][-1].endswith("-pytorch-master-0")
    assert waiting["resources"]["requests"]["cpu"] == "1000m"


def test_a_flag_that_is_asked_for_is_not_taken_for_a_secret():
    fix = "Check again with `--label billing-key=VALUE --pull-secret NAME`"
    assert masked(fix) == fix
    assert masked("--pull-secret NAME-hunter2") == "--pull-secret ***"


def test_flags_add_to_the_settings():
    stack = Settings.parse({"check": {"labels": {"a": 1}, "tolerations": [{"key": "a"}], "queue": "q"}}).check
    joined = stack.with_flags(CheckSettings.of_flags(labels={"b": ""}, tolerations=["b:NoExecute"], queue=None))
    assert (joined.labels, joined.queue) == ({"a": "1", "b": ""}, "q")
    assert [(each.key, each.operator) for each in joined.tolerations] == [("a", "Equal"), ("b", "Exists")]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"labels": {"a b": "c"}}, "--label: 'a b' is not a key"),
        ({"labels": {"a": "b c"}}, "--label: 'b c' is not a value"),
        ({"labels": {"seatrial.dev/run": "a"}}, "seatrial's own"),
        ({"tolerations": ["a=b:Never"]}, "--toleration: 'a=b:Never' is not a taint"),
        ({"image_mirror": "https://a.example"}, "--image-mirror: 'https://a.example' is not a registry path"),
        ({"image_mirror": "ann:hunter2@a.example"}, "--image-mirror: is not a registry path"),
        ({"pull_secret": '{"auths": "hunter2"}'}, "--pull-secret: is not a name"),
        ({"queue": ""}, "--queue: '' is not a name"),
    ],
)
def test_a_bad_value_is_an_error_of_usage(given, said, tmp_path):
    with pytest.raises(UsageError, match=said):
        product.check(kubeconfig=tmp_path / "none", **given)


@pytest.mark.heavy
@pytest.mark.parametrize("command", ["check", "why"])
def test_a_label_needs_a_value(command, tmp_path):
    done = seatrial(command, "--label", "team", "--kubeconfig", tmp_path / "none", expect=2)
    assert "--label takes NAME=VALUE" in done.stderr
