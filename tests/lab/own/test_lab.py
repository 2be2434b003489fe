"""The lab's own end, and its tools."""

import json
import os
import shutil
from pathlib import Path

import pytest

from seatrial.lab.build import golang, runner
from seatrial.lab.state import Lab
from tests.lab.installed import host_state
from tests.lab.support import check, in_lab_shell
from tests.support import run, seatrial


def processes():
    """Each live process, with its namespaces."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            namespaces = {str((folder / "ns" / kind).readlink()) for kind in ("net", "mnt", "pid")}
            found[int(folder.name)] = (namespaces, (folder / "cgroup").read_text())
        except OSError:  # it has ended
            continue
    return found


def cgroups_of(lab):
    return [path for path, _, _ in os.walk("/sys/fs/cgroup") if lab.cgroup in path]


def test_down_leaves_nothing_and_up_works_again(lab):
    host_before = host_state()
    running, before = Lab(), processes()
    own = before[os.getpid()][0]
    members = [namespaces for namespaces, cgroup in before.values() if running.cgroup in cgroup]
    namespaces = before[running.supervisor.pid][0].union(*members) - own
    assert len(members) > 20
    own_cgroups = [Path(path).parent for _, path in running.read("cgroups")]
    assert all(any(Path(path).is_relative_to(parent) for parent in own_cgroups) for path in cgroups_of(running))

    run("make", "down")
    assert [pid for pid, (used, _) in processes().items() if used & namespaces] == []
    assert cgroups_of(running) == []
    assert not running.folder.exists()
    assert host_state() == host_before
    seatrial("lab", "status", expect=1)

    seatrial("lab", "up")
    assert check(expect=1)["findings"][0]["id"] == "network.no-pod-network"
    assert json.loads(in_lab_shell("pulumi stack ls --json").stdout)[0].get("resourceCount", 0) == 0
    assert host_state() == host_before


@pytest.mark.slow(area="lifecycle")
def test_make_up_recovers_from_a_crashed_lab(no_lab):
    host_before = host_state()
    seatrial("lab", "up")
    assert Lab().supervisor.kill(60)
    assert "PASS: a job has trained here." in run("make", "up").stdout
    assert host_state() == host_before


@pytest.mark.slow(area="from-nothing")
def test_go_and_a_c_compiler_are_fetched_where_the_host_lacks_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SEATRIAL_CACHE", str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda _: None)
    for tool in ("go", "c_compiler"):
        monkeypatch.setattr(golang, tool, getattr(golang, tool).__wrapped__)
    main = 'package main\n// int answer() { return 42; }\nimport "C"\nfunc main() { println(C.answer()) }\n'
    program = golang.Module("test", {}, {"answer": "."}, main).program("answer", seconds=1)
    assert {"go", "c compiler"} <= {step.name for step in runner.missing([program])}
    runner.build([program], print)
    assert run(program.path / "answer").stderr == "42\n"
