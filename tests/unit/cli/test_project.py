"""`init`, `artifacts` and `ci`, as far as they go with no cluster."""

import json
import os
import signal
import subprocess

import pytest

from seatrial.checks.preflight import conflicts, discovery
from seatrial.lab.build import conda, runner
from seatrial.processes import Process
from seatrial.settings import Settings
from tests.support import ROOT, SEATRIAL, eventually, run, seatrial
from tests.unit.preflight.test_conflicts import cluster, mpijobs

pytestmark = pytest.mark.heavy


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_init_writes_a_project_then_adds_stacks_and_overwrites_nothing(tmp_path):
    seatrial("init", "--stack", "lab", cwd=tmp_path)
    seatrial("init", "--stack", "ci", cwd=tmp_path)
    seatrial("init", "--stack", "lab-full", cwd=tmp_path)
    link = "# yaml-language-server: $schema=../seatrial.schema.json\n"
    expected = {name: (ROOT / name).read_text() for name in ("Pulumi.yaml", "__main__.py")}
    for name in (f"stacks/Pulumi.{stack}.yaml" for stack in ("lab", "ci", "lab-full")):
        expected[name] = link + (ROOT / name).read_text()
    written = contents(tmp_path)
    assert json.loads(written.pop("seatrial.schema.json"))["properties"]
    assert written == expected
    assert "is there already" in seatrial("init", "--stack", "lab", cwd=tmp_path, expect=2).stderr


@pytest.mark.parametrize(
    ("present", "arguments", "said"),
    [
        ({"__main__.py": "mine"}, ["lab"], "__main__.py is there already"),
        ({"Pulumi.yaml": "name: mine"}, ["lab"], "belongs to another project"),
        ({}, ["../up"], "not a valid name for a stack"),
        ({}, ["prod", "--kubeconfig", "absent"], "absent"),
    ],
)
def test_when_init_cannot_it_writes_nothing(present, arguments, said, tmp_path):
    for name, text in present.items():
        (tmp_path / name).write_text(text)
    assert said in seatrial("init", "--stack", *arguments, cwd=tmp_path, expect=2).stderr
    assert contents(tmp_path) == present


@pytest.mark.parametrize(
    ("seen", "installed"),
    [
        (cluster(pod_ranges={"kubeadm": ["fd00::/56", "10.244.0.0/17"]}), ["operators.trainingOperator", "network"]),
        (cluster({"has_network": True, "gpus": 8}, {"operators.mpi": None}, crds=mpijobs("v2beta1")), []),
    ],
)
def test_a_stack_from_a_cluster_fits_it(seen, installed):
    settings = Settings.parse(discovery.sections(seen, Settings()))
    assert [name for name, part in settings.parts().items() if part.installed] == installed
    assert conflicts.find(seen, settings, "new") == ()


def test_artifacts_lists_what_operators_add_too():
    rows = [line.split("\t") for line in seatrial("artifacts", "--stack", "production").stdout.splitlines()]
    assert {kind for kind, _, _ in rows} == {"image", "chart", "crd", "plugin"}
    added = {
        "quay.io/calico/node:v3.31.7",
        "docker.io/istio/proxyv2:1.30.3",
        "nvcr.io/nvidia/driver:595.91.07-ubuntu24.04",
    }
    assert added <= {source for _, source, _ in rows}
    mirrored = json.loads(seatrial("artifacts", "--stack", "lab", "--format", "json").stdout)["artifacts"]
    assert all(row["mirrored"].startswith("lab.invalid/") for row in mirrored if row["kind"] == "image")


@pytest.fixture
def kind(tmp_path):
    """A stand-in that makes no cluster: it notes its calls, and starts a helper as a real one would."""
    script = """#!/bin/sh
        echo "$@" >>calls
        [ "$1" = delete ] && exit 0
        echo "$PULUMI_CONFIG_PASSPHRASE" >passphrase
        cat "$8" >config; sleep 60 & echo $! >helper
        [ "$ENDS" ] && exit "$ENDS"; wait"""
    for name in ("kind", "pulumi"):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    seatrial("init", "--stack", "ci", cwd=tmp_path)
    yield {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    create, delete = (line.split() for line in (tmp_path / "calls").read_text().splitlines())
    assert delete == ["delete", *create[1:6]]
    assert len(json.loads((tmp_path / "config").read_text())["nodes"]) == 3
    eventually(lambda: not Process.find(int((tmp_path / "helper").read_text())), 5)
    assert not (tmp_path / "ran").exists()


def test_ci_removes_a_cluster_that_was_half_made(kind, tmp_path):
    seatrial("ci", "--stack", "ci", "--", "touch", "ran", cwd=tmp_path, env=kind | {"ENDS": "7"}, expect=7)


@pytest.mark.parametrize(("salt", "used"), [("encryptionsalt:", "seatrial-lab"), ("#", "my own")])
def test_ci_takes_the_passphrase_that_fits_the_stacks_file(salt, used, kind, tmp_path):
    file = tmp_path / "stacks/Pulumi.ci.yaml"
    file.write_text(file.read_text().replace("encryptionsalt:", salt))
    env = kind | {"ENDS": "7", "PULUMI_CONFIG_PASSPHRASE": "my own"}
    seatrial("ci", "--stack", "ci", cwd=tmp_path, env=env, expect=7)
    assert (tmp_path / "passphrase").read_text() == f"{used}\n"


def test_ci_removes_it_on_sigterm(kind, tmp_path):
    with subprocess.Popen([SEATRIAL, "ci", "--stack", "ci"], cwd=tmp_path, env=os.environ | kind) as process:
        eventually((tmp_path / "helper").exists)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "said"), [(["production"], "a cluster that exists"), (["lab", "--", "pytset"], "no command pytset")]
)
def test_ci_finds_wrong_usage_before_it_makes_anything(arguments, said):
    assert said in seatrial("ci", "--stack", *arguments, expect=2).stderr


def test_the_workflows_pass_actionlint():
    runner.build([tools := conda.environment("actionlint", ["actionlint 1.*", "shellcheck"], seconds=20)], print)
    files = [*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("examples/github/*.yml")]
    assert len(files) == 3
    run(tools.path / "bin/actionlint", "-shellcheck", tools.path / "bin/shellcheck", *files)
