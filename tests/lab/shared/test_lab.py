from pathlib import Path

import pytest

from seatrial.lab.state import Lab
from tests.lab.support import get, in_lab_shell, kubectl
from tests.support import seatrial


def on(node, *command, **options):
    return seatrial("lab", "exec", node, "--", *command, **options)


def test_exec_runs_on_the_node_and_passes_its_exit_code():
    assert on("worker-1", "sh", "-c", "hostname; exit 7", expect=7).stdout == "worker-1\n"
    assert "did you mean worker-1?" in on("wroker-1", "true", expect=2).stderr


def test_each_component_has_credentials_of_its_own():
    folder = Lab().node_folder("worker-1")

    def as_component(name, *arguments, **options):
        return on("worker-1", "kubectl", "--kubeconfig", folder / f"{name}.conf", "--cache-dir=", *arguments, **options)

    assert "system:node:worker-1" in as_component("kubelet", "auth", "whoami").stdout
    assert "system:kube-proxy" in as_component("kube-proxy", "auth", "whoami").stdout
    assert "Forbidden" in as_component("kubelet", "label", "node", "worker-2", "a=b", expect=1).stderr


def test_the_lab_is_sealed():
    supervisor = Path(f"/proc/{Lab().supervisor.pid}")
    assert (supervisor / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
    routes = [line.split()[:2] for line in (supervisor / "net/route").read_text().splitlines()[1:]]
    assert routes == [["fabric", "00001EAC"]]  # the nodes' own range, and no default
    links = {line.split(":")[0].strip() for line in (supervisor / "net/dev").read_text().splitlines()[2:]}
    assert {link for link in links if not link.startswith(("sit", "tunl", "ip6"))} == {
        *("lo", "fabric", "node0", "node1", "node2")
    }


@pytest.mark.parametrize(("image", "module"), [("python", "ssl"), ("torch", "torch")])
def test_an_image_runs_by_its_bare_name(image, module):
    command = ["python", "-c", f"import {module}"]
    kubectl("run", image, f"--image=lab.invalid/{image}", "--restart=Never", "--command", "--", *command)
    kubectl("wait", f"pod/{image}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s")
    assert get("pod", image)["spec"]["containers"][0]["imagePullPolicy"] == "Always"


def test_env_makes_plain_kubectl_work():
    assert in_lab_shell("kubectl get nodes -o name").stdout.split() == [
        *("node/control-plane", "node/worker-1", "node/worker-2")
    ]


def test_up_leaves_a_running_lab_as_it_is():
    before = Lab().supervisor
    seatrial("lab", "up")
    assert "lab down" in seatrial("lab", "up", "--workers", "3", expect=2).stderr
    assert Lab().supervisor == before


def test_break_refuses_a_cluster_that_the_lab_did_not_make():
    lab = Lab()
    started = lab.read("started")
    lab.write("started", {**started, "cluster_id": "another"})
    try:
        assert "did not make" in seatrial("lab", "break", "dns-down", expect=2).stderr
    finally:
        lab.write("started", started)
    assert get("deployment", "coredns", "-n", "kube-system")["spec"]["replicas"] == 2
