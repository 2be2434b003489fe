"""From an empty folder to a green cluster. Each makes a lab of its own."""

import contextlib
import json
import signal
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from seatrial import artifacts, downloads, products, stacks
from seatrial.kube import NAMESPACES
from seatrial.lab.state import Lab
from seatrial.threads import in_background
from tests.lab.installed import host_state
from tests.lab.support import get, project_with
from tests.support import ROOT, SEATRIAL, UPSTREAM, eventually, needs_upstream, run, seatrial

pytestmark = pytest.mark.slow(area="from-nothing")
SMALL = {"gpu": "none", "registry": "none", "guard": "none", "mesh": "none", "storage": "none", "teams": {}}


@pytest.fixture(autouse=True)
def no_lab_before_or_after(no_lab):
    before = host_state(), set(Lab().folder.parent.iterdir())
    yield
    seatrial("lab", "down")
    assert (host_state(), set(Lab().folder.parent.iterdir())) == before


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_three_commands_in_a_clean_environment(source, wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "environment")
    commands, folder = tmp_path / "environment/bin", tmp_path / "empty"
    run(commands / "pip", "install", "--no-compile", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    folder.mkdir()
    for command in ("init --stack lab", "lab up", "up --stack lab --yes"):
        done = run(commands / "seatrial", *command.split(), cwd=folder)
    assert "PASS: a job has trained here." in done.stdout


@needs_upstream
def test_upstreams_own_definitions_from_a_server(tmp_path):
    operators = {"trainingOperator": "install", "mpi": "install"}
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        in_background(server.serve_forever)
        mirror = {"images": "lab.invalid", "files": f"http://127.0.0.1:{server.server_port}"}
        project = project_with(tmp_path / "project", operators=operators, mirror=mirror, **SMALL)
        for file in artifacts.files(stacks.load("lab", project)):
            # MPI Operator's file is the same in v0.8.0 and v0.8.2.
            copy = UPSTREAM / file.url.partition("/kubeflow/")[2].replace(products.mpi_operator.VERSION, "v0.8.0")
            downloads.store(tmp_path / "served" / file.name, copy.read_bytes())
        seatrial("lab", "up", cwd=project)
        try:
            assert "PASS: a job has trained here." in seatrial("up", "--stack", "lab", "--yes", cwd=project).stdout
        finally:
            server.shutdown()
    assert len(get("crds")["items"]) == 6


def test_ci_passes_on_its_commands_exit_code(tmp_path):
    project = project_with(tmp_path, operators={"trainingOperator": "install"}, **SMALL)
    done = seatrial("ci", "--stack", "lab", "--", "sh", "-c", "kubectl get nodes; exit 42", cwd=project, expect=42)
    assert "worker-2" in done.stdout.partition("PASS: a job has trained here.")[2]
    assert json.loads((project / "results/bundle.json").read_text())["kind"] == "seatrial-bundle"
    assert not list(ElementTree.parse(project / "results/junit.xml").iter("failure"))


def test_after_a_failed_install_ci_says_why_and_runs_nothing(tmp_path):
    project = project_with(tmp_path, network={"mode": "install", "podCidr": "10.96.0.0/16"}, operators={}, **SMALL)
    assert "network.pod-range" in seatrial("ci", "--stack", "lab", "--", "touch", "ran", cwd=project, expect=1).stderr
    assert list(ElementTree.parse(project / "results/junit.xml").iter("failure"))
    assert not (project / "ran").exists()


def test_ci_leaves_nothing_after_a_sigterm_in_the_middle_of_the_install(tmp_path):
    project, log = project_with(tmp_path, operators={"mpi": "install"}, **SMALL), tmp_path / "log"
    others = set(Lab().folder.parent.iterdir())

    def is_installing():
        if "Installing stack" not in log.read_text():
            return False
        (its_own,) = set(Lab().folder.parent.iterdir()) - others
        return Lab(its_own.name).kube.items(NAMESPACES, labels="seatrial.dev/stack=lab")

    def of_the_project():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # it has ended, or is not ours to look at
                found += [process.name] * (process / "cwd").samefile(project)
        return found

    with (
        log.open("w") as output,
        subprocess.Popen([SEATRIAL, "ci", "--stack", "lab"], cwd=project, stderr=output) as ci,
    ):
        try:
            eventually(is_installing, 180)
        finally:
            ci.terminate()
        assert ci.wait(90) == 128 + signal.SIGTERM
    eventually(lambda: not of_the_project(), 5)
