"""`kubectl seatrial`, and kubectl's ways with flags."""

import json
import re
import sys

import pytest

from seatrial.cli.kubectl_plugin import OUR_COMMAND, rearranged
from seatrial.cli.main import COMMANDS
from seatrial.errors import UsageError
from tests.support import ROOT, run
from tests.unit.answering import Answering
from tests.unit.job_cluster import NAME, NAMESPACE, serving


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n vision why mnist", "why -n vision mnist"),
        ("--context=prod -nvision why mnist", "why --context=prod -nvision mnist"),
        ("why mnist -n=vision -o=json", "why mnist -n vision -o json"),
        ("--kubeconfig k up --stack a", "up --kubeconfig k --stack a"),
        ("lab kubectl get pods --as ada --server x", "lab kubectl get pods --as ada --server x"),
        ("lint -- --as -n=x", "lint -- --as -n=x"),
        ("--version", "--version"),
        ("-n", "-n"),
        ("", ""),
    ],
)
def test_flags_are_put_in_their_place(typed, meant):
    assert rearranged(typed.split()) == (meant.split(), {})


def test_impersonation_is_taken_out():
    typed = "--as ada why --as-group=a mnist --as-group b"
    assert rearranged(typed.split()) == (["why", "mnist"], {"as": "ada", "as-groups": ["a", "b"]})


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("check --token=hunter2", "name that with --context"),
        ("--cluster other check", "name that with --context"),
        ("why a --request-timeout 5s", "--patience"),
        ("why a --as", "needs a value"),
        ("why a --as-group b", "need --as"),
    ],
)
def test_a_flag_that_we_cannot_honour_is_refused(typed, said):
    with pytest.raises(UsageError, match=said) as raised:
        rearranged(typed.split())
    assert "hunter2" not in str(raised.value)


def test_every_command_is_renamed_and_nothing_else():
    assert [name for name in COMMANDS if not OUR_COMMAND.search(f"run `seatrial {name}`")] == []
    assert not OUR_COMMAND.search("seatrial 0.1.0, kubectl seatrial why, .venv/bin/seatrial up, ci:seatrial check")


@pytest.fixture
def plugin(tmp_path):
    """As pip writes the script."""
    script = tmp_path / "kubectl-seatrial"
    script.write_text("from seatrial.cli.main import main\nmain()\n")
    return lambda *arguments, **options: run(sys.executable, script, *arguments, **options)


def bare_commands(text):
    return re.findall(r"(?<!kubectl )seatrial (?:check|why|explain|up)\b", text)


@pytest.mark.heavy
def test_its_help_and_its_reports_name_the_plugin(plugin):
    help = plugin("why", "--help").stdout
    assert help.startswith("Usage: kubectl seatrial why")
    report = plugin("check", "--from", ROOT / "tests/stored/1/broken.bundle.json", expect=1).stdout
    assert "kubectl seatrial explain network.node-cut-off" in report
    assert bare_commands(help + report + plugin("explain", "network.node-cut-off").stdout) == []


@pytest.mark.heavy
def test_kubectls_flags_reach_the_cluster(plugin, tmp_path, monkeypatch):
    users, answer = set(), Answering.answer

    def noting(self, *arguments):
        users.add((self.headers["Impersonate-User"], self.headers["Impersonate-Group"]))
        answer(self, *arguments)

    monkeypatch.setattr(Answering, "answer", noting)
    with serving(tmp_path) as cluster:
        cluster.submit(age=1)
        flags = ["--kubeconfig", cluster.kubeconfig, f"-n={NAMESPACE}", "--as", "ada", "--as-group", "vision"]
        report = json.loads(plugin(*flags, "why", NAME, "-o", "json", expect=None).stdout)
    assert (report["coverage"]["namespaces"], users) == ([NAMESPACE], {("ada", "vision")})
