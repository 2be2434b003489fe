"""The real istiod, its injector, its agent and an Envoy, in the place of the stand-in."""

import json
import re
from types import SimpleNamespace

import pytest

from seatrial import products, stacks, workloads
from seatrial.kube import PODS
from seatrial.kube.objects import is_ready
from seatrial.lab.mesh.program import INJECT
from seatrial.lab.state import Lab
from tests.lab import istio
from tests.lab.installed import COLD_BUILD_SECONDS
from tests.lab.jobs import Job
from tests.lab.stuck import meeting, pods_of, run_fix, said, state_of, submitted, why
from tests.lab.support import BRIEF, broken, causes, check, kubectl, project_with, pulumi_up, scaled_to_zero, statuses
from tests.support import eventually, seatrial

pytestmark = pytest.mark.slow(area="istio")
TEAM = "team-b"
GUARD = "seatrial-guard"
TRAINING_POD = {"labels": {workloads.PYTORCH.job_label: "job"}}


@pytest.fixture(scope="module", autouse=True)
def mesh(lab_session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("istio")
    seatrial("lab", "down")
    try:
        project_with(folder, operators={"trainingOperator": "install"}, registry="none", gpu="none", simulated=[])
        images = [f"--image={image.name}" for image in products.istio.PRODUCT.images]
        seatrial("lab", "up", *images, cwd=folder, timeout=COLD_BUILD_SECONDS)
        pulumi_up(folder)
        istio.await_injector()
        by_stand_in = [istio.admitted(namespace, metadata) for namespace, metadata, _ in istio.CASES]
        istio.remove_stand_in()
        settings = stacks.load("lab", folder)
        istio.install(folder, settings)
        yield SimpleNamespace(folder=folder, settings=settings, by_stand_in=by_stand_in)
    finally:
        seatrial("lab", "down")


def spare_training_pods(mesh, *, spared):
    """Without our values, Istio is as someone else would have installed it."""
    values = {} if spared else {"sidecarInjectorWebhook": {"neverInjectSelector": []}}
    istio.install(mesh.folder, mesh.settings, **values)
    eventually(lambda: bool(istio.place_of_proxy(istio.admitted(TEAM, TRAINING_POD))) != spared)


@pytest.fixture
def someone_elses(mesh):
    spare_training_pods(mesh, spared=False)
    yield
    spare_training_pods(mesh, spared=True)


@pytest.mark.parametrize("number", range(len(istio.CASES)), ids=[json.dumps(case) for case in istio.CASES])
def test_the_stand_in_makes_of_a_pod_what_istio_does(mesh, number):
    namespace, metadata, where = istio.CASES[number]
    real = istio.admitted(namespace, metadata)
    assert istio.place_of_proxy(real) == where
    assert istio.shape(mesh.by_stand_in[number]) == istio.shape(real)


@pytest.mark.parametrize("metadata", [{}, istio.CLASSIC], ids=["native", "classic"])
def test_another_pod_gets_a_proxy_that_takes_all_that_istiod_sends(metadata):
    kube = Lab().kube
    kube.create(istio.meshed_pod(TEAM, metadata))
    try:
        (pod,) = kube.wait(PODS, TEAM, lambda pods: is_ready(pods[0]), 90, fields="metadata.name=meshed")
        assert is_ready(pod), (pod["status"], kubectl("logs", "-n", TEAM, "meshed", "--all-containers", expect=None))
        ask = ("exec", "-n", TEAM, "meshed", "-c", "istio-proxy", "--", "pilot-agent", "request", "GET")
        assert "virtualInbound" in kubectl(*ask, "listeners")
        refusals = re.findall(r"\.[cl]ds\.update_rejected: (\d+)", kubectl(*ask, "stats"))
        assert refusals == ["0", "0"], kube.logs("meshed", TEAM, "istio-proxy")
    finally:
        kube.delete(PODS, "meshed", TEAM, grace=0)


@pytest.mark.parametrize("label", sorted({kind.job_label for kind in workloads.OPERATOR_KINDS if kind.job_label}))
def test_our_values_spare_a_training_pod_unless_it_asks(label):
    assert not istio.place_of_proxy(istio.admitted(TEAM, {"labels": {label: "job"}}))
    assert istio.place_of_proxy(istio.admitted(TEAM, {"labels": {label: "job", INJECT: "true"}}))


def test_with_our_values_a_job_trains_without_the_guard():
    job = Job(workloads.PYTORCH, TEAM, "spared")
    with scaled_to_zero(GUARD, GUARD):
        job.submit()
    job.assert_trained()
    assert [istio.place_of_proxy(pod) for pod in job.ranks()] == [None, None]
    job.delete()


def test_the_guard_spares_training_pods_in_someone_elses_mesh(someone_elses):
    report = check("-n", TEAM)
    assert (report["findings"], report["trained"], statuses(report)["mesh.proxy"]) == ([], True, "pass")


@pytest.mark.parametrize(("fault", "style"), [("mesh-sidecar", "native"), ("mesh-classic", "classic")])
def test_ranks_that_hang_behind_the_proxy(fault, style, someone_elses, tmp_path):
    with broken(fault), submitted(meeting("meets", TEAM)) as body:
        eventually(lambda: sum(map(is_ready, pods_of(body))) == 2, 120)
        report = check("-n", TEAM, "--only", "mesh,webhook", "--patience", BRIEF, expect=1)
        assert causes(report) == [("mesh.sidecar", f"namespace/{TEAM}")]
        assert f"a {style} mesh sidecar" in report["findings"][0]["summary"]
        assert [Lab().kube.logs(pod["metadata"]["name"], TEAM, "pytorch") for pod in pods_of(body)] == [
            "waiting for peers\n"
        ] * 2

        eventually(lambda: why(body, "job.mesh-sidecar").findings[0].fix_command, 90)
        answer = why(body, "job.mesh-sidecar")
        assert "Istio's injector added" in said(answer)
        run_fix(answer, tmp_path)
        eventually(lambda: state_of(body) == "succeeded", 120)


def pytorch_behind_the_proxy(expect):
    """Alone, since a failure of mesh.proxy would block it."""
    return check("-n", TEAM, "--only", "smoke.pytorch", "--patience", BRIEF, expect=expect)["trained"]


def test_pytorch_behind_a_native_sidecar_trains_until_mutual_tls_is_required(someone_elses):
    """Its clients speak first, so the proxy passes them on. Its random ports are in no Service, and so get no TLS."""
    strict = {
        "apiVersion": "security.istio.io/v1",
        "kind": "PeerAuthentication",
        "metadata": {"name": "default", "namespace": TEAM},
        "spec": {"mtls": {"mode": "STRICT"}},
    }
    with broken("mesh-sidecar"):
        assert pytorch_behind_the_proxy(expect=0)
        kubectl("create", "-f", "-", stdin=json.dumps(strict))
        try:
            assert not pytorch_behind_the_proxy(expect=1)
        finally:
            kubectl("delete", "-f", "-", stdin=json.dumps(strict))
