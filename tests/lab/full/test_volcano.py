"""`why` and `lint` against Volcano's real scheduler, which runs as a process beside the lab.

Its controller manager and its webhooks do not run. So the tests make the pod groups and open the queues, and the CRDs
take any fields.
"""

import json
import subprocess

import pytest

import seatrial as product
from seatrial.checks.jobs.observers.queues import GROUP_ANNOTATION, VOLCANO_QUEUES
from seatrial.kube import CRDS, VOLCANO_GROUPS, Resource
from seatrial.lab.build import runner
from seatrial.lab.build.programs import VOLCANO
from seatrial.lab.state import Lab
from tests.lab import stuck
from tests.lab.stuck import PLAIN, causes, gpus, pods_of, said, submitted, why
from tests.lab.support import kubectl
from tests.support import eventually

pytestmark = pytest.mark.slow(area="queues")
GPU = "nvidia.com/gpu"
# The scheduler starts only once it can list all of these.
RESOURCES = [
    VOLCANO_GROUPS,
    VOLCANO_QUEUES,
    Resource("nodeinfo.volcano.sh/v1alpha1", "Numatopology", "numatopologies"),
    Resource("topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes"),
]
CRD_NAMES = [f"crd/{each.plural}.{each.group}" for each in RESOURCES]


def crd(resource):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": resource.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
    if resource != VOLCANO_GROUPS:  # whose status the scheduler writes with the rest
        version["subresources"] = {"status": {}}
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource == VOLCANO_GROUPS else "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [version],
    }
    return {**CRDS.header, "metadata": {"name": f"{resource.plural}.{resource.group}"}, "spec": spec}


@pytest.fixture(scope="module", autouse=True)
def scheduler(lab, tmp_path_factory):
    program, folder = VOLCANO.program("vc-scheduler", seconds=140), tmp_path_factory.mktemp("volcano")
    runner.build([program], print)
    command = [program.path / "vc-scheduler", f"--kubeconfig={Lab().kubeconfig}", "--leader-elect=false"]
    try:
        for resource in RESOURCES:
            Lab().kube.create(crd(resource))
        kubectl("wait", "--for=condition=Established", *CRD_NAMES)
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                [*command, "--cache-dumper=false"], env={"DEBUG_SOCKET_DIR": str(folder)}, stdout=log, stderr=log
            ) as process,
        ):
            try:
                yield
            finally:
                process.kill()
        print((folder / "log").read_text()[-1500:])
    finally:
        kubectl("delete", "--ignore-not-found", *CRD_NAMES)


def queue(name, state="Open", **spec):
    Lab().kube.create({**VOLCANO_QUEUES.header, "metadata": {"name": name}, "spec": {"weight": 1, **spec}})
    set_state(name, state)


def set_state(name, state):
    Lab().kube.patch(VOLCANO_QUEUES, name, None, {"status": {"state": state}}, "status")


def gang(name, pods, in_queue, each=1):
    """A job and its pod group, as an operator that is set to use Volcano would make them."""
    spec = {"queue": in_queue, "minMember": pods, "minResources": {GPU: str(pods * each)}}
    Lab().kube.create({**VOLCANO_GROUPS.header, "metadata": {"name": name, "namespace": PLAIN}, "spec": spec})
    body = stuck.job(name, replicas=pods, container=gpus(each), schedulerName="volcano")
    body["spec"]["runPolicy"] = {"schedulingPolicy": {"queue": in_queue}}
    body["spec"]["tfReplicaSpecs"]["Worker"]["template"]["metadata"] = {"annotations": {GROUP_ANNOTATION: name}}
    return body


def remove(name):
    kubectl("-n", PLAIN, "delete", f"tfjob/{name}", f"podgroups.{VOLCANO_GROUPS.group}/{name}")


@pytest.fixture(autouse=True)
def no_group_is_left():
    yield
    kubectl("-n", PLAIN, "delete", f"podgroups.{VOLCANO_GROUPS.group}", "--all")


def await_placed(body):
    count = body["spec"]["tfReplicaSpecs"]["Worker"]["replicas"]
    eventually(lambda: sum("nodeName" in pod["spec"] for pod in pods_of(body)) == count, 45)


def await_refusal(body, words):
    def events():
        return kubectl("-n", PLAIN, "get", "events", f"--field-selector=involvedObject.name={body['metadata']['name']}")

    try:
        eventually(lambda: words in events(), 30)
    finally:
        print(events())


def lint(body, folder):
    (folder / "job.json").write_text(json.dumps(body))
    return product.lint(folder / "job.json", kubeconfig=Lab().kubeconfig)


def test_a_full_queue_is_told_from_one_that_is_too_small(tmp_path):
    queue("one", capability={GPU: "1"})
    with submitted(gang("holder", 1, "one")) as holder:
        await_placed(holder)
        patient, large = gang("patient", 1, "one"), gang("large", 2, "one")
        with submitted(patient, large):
            for body in (patient, large):  # it says the same of both
                await_refusal(body, "queue resource quota insufficient")
            report = why(patient, state="queued")
            print(report.jobs[0].summary, *report.jobs[0].details, sep="\n")
            assert report.verdict == "pass"
            assert "podgroup/holder in default holds 1 GPU" in report.jobs[0].details
            assert "the queue one uses 1 GPU, and its capability is 1" in report.jobs[0].details
            report = why(large, "job.never-admitted")
            assert (report.findings[0].confidence, "Ask for at most 1 GPU" in said(report)) == ("certain", True)
            assert (causes(lint(large, tmp_path)), causes(lint(patient, tmp_path))) == (["job.never-admitted"], [])
            remove("holder")
            await_placed(patient)
            assert not any("nodeName" in pod["spec"] for pod in pods_of(large))


def test_a_queue_that_is_closed_or_missing(tmp_path):
    queue("shut", "Closed")
    closed, lost = gang("closed", 1, "shut"), gang("lost", 1, "absent")
    with submitted(closed, lost):
        await_refusal(closed, "tasks in gang unschedulable")
        for body, cause in ((closed, "job.queue-closed"), (lost, "job.queue-missing")):
            why(body, cause)
            assert causes(lint(body, tmp_path)) == [cause]
            assert not any("nodeName" in pod["spec"] for pod in pods_of(body))
        set_state("shut", "Open")
        queue("absent")
        await_placed(closed)
        await_placed(lost)


def test_a_pod_that_is_larger_than_any_node():
    queue("roomy")
    with submitted(gang("wide", 1, "roomy", each=3)) as wide:
        await_refusal(wide, "tasks in gang unschedulable")
        assert "no node has more than 2" in said(why(wide, "job.gang-too-big"))
        remove("wide")
    with submitted(gang("narrow", 1, "roomy", each=2)) as narrow:
        await_placed(narrow)
