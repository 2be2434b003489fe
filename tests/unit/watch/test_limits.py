"""The limits of the evidence folder, the rule on nodes, and the selectors of the mirror."""

import os
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from seatrial.checks.engine import bundle
from seatrial.checks.report import origin
from seatrial.checks.watch.evidence import Evidence, saved_for
from seatrial.checks.watch.nodes import WINDOW_SECONDS, FirstFailure, Suspects
from seatrial.errors import UsageError
from seatrial.kube import selectors

RECORDING = Path(__file__).parent.parent / "jobs/stuck/oom.json"
DAY = 86400


def save(evidence, namespace, name):
    snapshot = replace(bundle.load(RECORDING)[0], origin=origin.now())
    kind, body = SimpleNamespace(word="job"), {"metadata": {"uid": "1"}}
    return evidence.save(snapshot, SimpleNamespace(namespace=namespace, name=name, kind=kind, body=body))


def kept(folder):
    return sorted(str(file.parent.relative_to(folder)) for file in folder.glob("*/*/*_job_*.json"))


def test_a_team_that_fills_the_folder_loses_its_own_oldest_bundles(tmp_path):
    first = Evidence(tmp_path, most_bytes=1 << 30, most_seconds=DAY)
    save(first, "quiet", "once")
    evidence = Evidence(tmp_path, most_bytes=int(3.5 * first.size), most_seconds=DAY)
    for number in range(5):
        save(evidence, "noisy", f"try-{number}")
    assert kept(tmp_path) == ["noisy/try-3", "noisy/try-4", "quiet/once"]
    assert sorted(each.name for each in (tmp_path / "noisy").iterdir()) == ["try-3", "try-4"]
    assert evidence.size == 3 * first.size


def test_old_bundles_and_killed_writes_go_and_other_files_stay(tmp_path):
    evidence = Evidence(tmp_path, most_bytes=1 << 30, most_seconds=DAY)
    old, new = save(evidence, "a", "old"), save(evidence, "a", "new")
    notes, draft = old.with_name("notes.json"), new.with_name(".seatrial-0a0a0a0a.tmp")
    for file in (old, notes, draft):
        file.touch()
        os.utime(file, (0, time.time() - 2 * DAY))
    Evidence(tmp_path, most_bytes=1 << 30, most_seconds=DAY)
    assert (kept(tmp_path), notes.exists(), draft.exists()) == (["a/new"], True, False)


def test_nothing_is_written_or_read_outside_the_folder(tmp_path):
    evidence = Evidence(tmp_path / "evidence", most_bytes=1 << 30, most_seconds=DAY)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "evidence/linked").symlink_to(tmp_path / "elsewhere")
    for namespace, name in (("linked", "job"), ("..", "job"), ("a", "../../job")):
        with pytest.raises(UsageError):
            save(evidence, namespace, name)
    save(evidence, "other", "job")
    assert (kept(tmp_path), list((tmp_path / "elsewhere").iterdir())) == ([], [])
    assert (saved_for(evidence.folder, "own", "../other/job"), len(saved_for(evidence.folder, "other", "job"))) == (
        [],
        1,
    )


def failures(nodes, *, teams="xyz", error="OSError", is_of_platform=False, at=0):
    """One on each of these nodes, of the teams in turn."""
    programs = [(teams[index % len(teams)], "torch") for index in range(len(nodes))]
    return [
        FirstFailure(
            job=f"{error}{index}", node=node, at=at, program=program, error=error, is_of_platform=is_of_platform
        )
        for index, (node, program) in enumerate(zip(nodes, programs, strict=True))
    ]


def of_one_team(*errors):
    """On one node, each with an image of its own."""
    return [
        replace(failure, program=("x", f"image-{index}"), error=errors[index])
        for index, failure in enumerate(failures("a" * len(errors)))
    ]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(failures("aaa"), ("a",), id="three teams on one node"),
        pytest.param(failures("aaa", teams="x", is_of_platform=True), ("a",), id="one team, and a broken GPU"),
        pytest.param(failures("aaa") + failures("b", error="KeyError"), ("a",), id="and one stray failure"),
        pytest.param(of_one_team("OSError", "OSError", "OSError"), ("a",), id="one error in three images"),
        pytest.param(of_one_team("KeyError", "OOMKilled", "ValueError"), (), id="one author with three mistakes"),
        pytest.param(failures("aa"), (), id="too few"),
        pytest.param(failures("aaa", teams="x"), (), id="one author who tries again"),
        pytest.param(failures("aaabbbccc"), (), id="broken code on every node"),
        pytest.param(failures("aaabbbcccddd", teams="mnopqrstuvwx"), (), id="as many as the others"),
        pytest.param(failures("aaa", at=-WINDOW_SECONDS), (), id="long ago"),
    ],
)
def test_a_node_is_suspect_only_if_different_jobs_fail_there_and_not_elsewhere(history, expected):
    suspects = Suspects()
    for failure in history:
        suspects.note(failure)
    suspects.judge("abcd", now=1)
    assert suspects.names == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("", True),
        ("a=1,x.io/b", True),
        ("a in (2,1),!c", True),
        ("c notin (1),c!=1,a==1", True),
        ("a=", False),
        ("a notin (1,2)", False),
        ("a=1,c", False),
        ("!x.io/b", False),
    ],
)
def test_selectors(selector, expected):
    assert selectors.selects(selectors.parse(selector), {"a": "1", "x.io/b": ""}) == expected
