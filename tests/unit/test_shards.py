"""The runner of the slow tests, with a stand-in for each shard."""

import sys

import pytest

from tests import shards
from tests.support import run


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """Gives the shards that have run since it was last asked. One fails if a file of its name is in the folder."""
    checkout, log = tmp_path / "checkout", tmp_path / "log"
    run("git", "init", checkout)
    (checkout / ".gitignore").write_text("/.passed/\n")
    monkeypatch.setattr(shards, "ROOT", checkout)
    monkeypatch.setattr(shards, "PASSED", checkout / ".passed")
    monkeypatch.setattr(shards, "AREAS", {"one": "", "two": ""})
    monkeypatch.setattr(shards, "command_of", lambda name: ["sh", "-c", f"echo {name} >>../log; ! test -e ../{name}"])

    def since():
        names = log.read_text().split()
        log.write_text("")
        return names

    return since


def test_a_run_goes_on_with_the_shards_that_have_not_passed_on_this_tree(ran, tmp_path):
    (tmp_path / "one").touch()
    assert (shards.main("--all"), ran()) == ("These failed: one.", ["test", "one", "two"])
    (tmp_path / "one").unlink()
    assert (shards.main("--all"), ran()) == (0, ["one"])
    (shards.ROOT / "new.py").touch()
    assert (shards.main("--all"), ran()) == (0, ["test", "one", "two"])


def test_a_shard_that_passed_alone_counts_unless_only_a_part_of_it_ran(ran, monkeypatch):
    assert shards.main("one") == 0
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k some")
    assert shards.main("two") == 0
    monkeypatch.delenv("PYTEST_ADDOPTS")
    ran()
    assert (shards.main("--all"), ran()) == (0, ["test", "two"])


def test_with_no_name_it_lists_the_areas_and_a_wrong_name_is_an_error():
    listed = run(sys.executable, "-m", "tests.shards").stdout
    assert [line.split()[0] for line in listed.splitlines()[1:]] == list(shards.AREAS)
    assert "There is no area nope" in run(sys.executable, "-m", "tests.shards", "nope", expect=1).stderr
