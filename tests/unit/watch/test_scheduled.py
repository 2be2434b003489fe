import json
import sys
from pathlib import Path

import pytest

from seatrial.checks.watch import scheduled
from seatrial.checks.watch.scheduled import Outcome, ScheduledCheck, pause_after
from seatrial.cli.monitoring import check_arguments
from seatrial.errors import UsageError
from seatrial.processes import Process
from seatrial.settings.watch import interval_seconds
from tests.support import eventually
from tests.unit.job_cluster import NAMESPACE, serving

PASSED = json.dumps({"verdict": "pass", "findings": []})
# It notes its id once it is ready for the signal, and then whether it was given the time to clean up.
LINGERING = """
import os, pathlib, signal, sys, time
folder = pathlib.Path(sys.argv[1])
def clean_up(*_):
    time.sleep(0.2)
    (folder / "cleaned").touch()
    sys.exit(143)
signal.signal(signal.SIGTERM, signal.SIG_IGN if "deaf" in sys.argv else clean_up)
(folder / "draft").write_text(str(os.getpid()))
(folder / "draft").rename(folder / "pid")
time.sleep(120)
"""


def running(program, *arguments, every=3600, say=lambda _: None, **options):
    command = [sys.executable, "-I", "-S", "-c", program]
    return ScheduledCheck(every, list(map(str, arguments)), say, command=command, **options)


def first_outcome(schedule):
    with schedule:
        return eventually(lambda: schedule.last, 120)


def test_it_repeats():
    said = []
    with running(f"print({PASSED!r})", every=0.01, say=said.append) as schedule:
        eventually(lambda: len(said) >= 2)
    assert schedule.last.result == "pass"


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("import sys; sys.exit('seatrial: no kubeconfig')", "seatrial: no kubeconfig"),
        ("print('[1]')", "it ended with the code 0"),
        ("import os; os.kill(os.getpid(), 9)", "it ended with the code -9"),
    ],
)
def test_a_run_with_no_report_is_no_pass(program, reason):
    outcome = first_outcome(running(program))
    assert (outcome.result, outcome.details) == ("error", (reason,))


def test_a_program_that_cannot_start_is_no_pass(tmp_path):
    outcome = first_outcome(ScheduledCheck(60, [], lambda _: None, command=[str(tmp_path / "absent")]))
    assert (outcome.result, "No such file" in outcome.details[0]) == ("error", True)


def test_a_run_that_is_overdue_is_stopped(tmp_path):
    outcome = first_outcome(running(LINGERING, tmp_path, deadline=0))
    assert (outcome.result, outcome.details) == ("error", ("it did not end in 0 s",))


def test_a_stop_waits_for_the_clean_up_and_records_nothing(tmp_path):
    with running(LINGERING, tmp_path) as schedule:
        eventually((tmp_path / "pid").exists)
    assert (tmp_path / "cleaned").exists()
    assert (schedule.last, Process.find(int((tmp_path / "pid").read_text()))) == (None, None)


def test_a_run_that_ignores_the_stop_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduled, "CLEAN_UP_SECONDS", 0.1)
    with running(LINGERING, tmp_path, "deaf"):
        eventually((tmp_path / "pid").exists)
    assert Process.find(int((tmp_path / "pid").read_text())) is None


def test_only_a_first_failure_is_tried_again_early():
    passed, failed = (Outcome(result=result) for result in ("pass", "fail"))
    pairs = [(failed, None), (failed, passed), (failed, failed), (passed, failed)]
    assert [pause_after(*pair, 3600) for pair in pairs] == [600, 600, 3600, 3600]
    assert pause_after(failed, passed, 60) == 60


@pytest.mark.heavy
@pytest.mark.parametrize(("ready", "result"), [("True", "pass"), ("False", "fail")])
def test_it_reads_the_real_commands_report(tmp_path, ready, result):
    with serving(tmp_path) as cluster:
        cluster.lists["/api/v1/nodes"][0]["status"]["conditions"][0]["status"] = ready
        arguments = ["--kubeconfig", str(cluster.kubeconfig), "-n", NAMESPACE, "--only", "cluster.nodes"]
        outcome = first_outcome(ScheduledCheck(3600, arguments, lambda _: None))
    assert outcome.result == result, outcome
    assert [each.owner for each in outcome.causes] == ([] if result == "pass" else ["platform"])


@pytest.mark.parametrize(
    ("namespaces", "given", "arguments"),
    [
        ([], None, []),
        (["a"], None, ["--namespace", "a"]),
        (["a", "b"], "", []),
        (["a"], "--skip gpu --label 'x=y'", ["--skip", "gpu", "--label", "x=y"]),
    ],
)
def test_the_check_runs_on_the_watchers_cluster(namespaces, given, arguments):
    found = check_arguments(given, namespaces, kubeconfig=Path("/k"), context="c")
    assert found == ["--kubeconfig", "/k", "--context", "c", *arguments]


@pytest.mark.parametrize(("given", "said"), [(None, "--check-with '-n a'"), ("'", "no closing quotation")])
def test_it_does_not_guess_where_to_start_pods(given, said):
    with pytest.raises(UsageError, match=said):
        check_arguments(given, ["a", "b"], kubeconfig=None, context=None)


def test_an_interval_has_a_unit():
    assert [interval_seconds(text) for text in ("1m", "6h", "2d")] == [60, 21600, 172800]
    for text in ("", "6", "0m", "30s", "-1h", "1h30m"):
        with pytest.raises(UsageError, match="--check-every takes"):
            interval_seconds(text)
