"""Printed commands, run by a shell with a stand-in for kubectl. The lab's tests run them with the real one."""

import json
import os
import re
import shlex
import stat

import pytest
import yaml

import seatrial as product
from seatrial.checks.engine import bundle
from seatrial.checks.redaction import gate
from seatrial.checks.replay import replay
from seatrial.checks.why import observe
from tests.support import run
from tests.unit import recordings
from tests.unit.job_cluster import serving
from tests.unit.jobs import test_why
from tests.unit.spec import test_rules

# It keeps the job in $CLUSTER/job, and its call number $FAIL_AT fails.
KUBECTL = r"""#!/bin/sh
echo "$*" >>"$CLUSTER/calls"
case "$*" in *"-f -"*) input=$(cat); [ -n "$input" ] || exit 1 ;; esac
[ "$(wc -l <"$CLUSTER/calls")" != "$FAIL_AT" ] || exit 1
for last; do :; done
case "$*" in
*jsonpath*) [ ! -e "$CLUSTER/job" ] || cut -d' ' -f1 "$CLUSTER/job" ;;
*" get "*) cat "$CLUSTER/job" ;;
*--type=json*) echo "$input mended" ;;
*--type=merge*) echo renamed ;;
*--dry-run=server*) [ -z "$REFUSES" ] ;;
*" delete "*) rm "$CLUSTER/job" ;;
*" create "*) [ -z "$REFUSES" ] && [ ! -e "$CLUSTER/job" ] && [ -s "$last" ] &&
    echo "new $(cat "$last")" >"$CLUSTER/job" ;;
esac
"""
RECORDINGS = [
    *(recordings.Recording(file.stem) for file in sorted((recordings.HERE / "checks/snapshots").glob("*.json"))),
    *map(test_why.Recording, (name for name in test_why.RECORDED if name != "adaptdl-refused")),
]


def findings_of(recording, context="prod", kubeconfigs=("/etc/kube config",)):
    recording.data |= {"context": context, "kubeconfigs": list(kubeconfigs)}
    return recording.report().findings


class Shell:
    def __init__(self, folder, finding, uid=""):
        self.cluster, self.home, self.command = folder / "cluster", folder / "home", finding.fix_command
        self.cluster.mkdir()
        self.home.mkdir()
        (self.cluster / "kubectl").write_text(KUBECTL)
        (self.cluster / "kubectl").chmod(0o755)
        (self.cluster / "job").write_text(f"{uid} spec\n")

    def run(self, shell="sh", **env):
        (self.cluster / "calls").write_text("")
        env = {"PATH": f"{self.cluster}:{os.environ['PATH']}", "CLUSTER": str(self.cluster), **env}
        return run(shell, "-c", f"umask 022; {self.command}", cwd=self.home, env=env, expect=None).returncode

    def read(self, name):
        file = self.cluster / name
        return file.read_text() if file.exists() else ""


@pytest.fixture
def stuck(tmp_path):
    job = test_why.Recording("paddle")
    return Shell(tmp_path, findings_of(job)[0], job.case["job"]["metadata"]["uid"])


@pytest.mark.heavy
def test_every_command_names_the_cluster_and_is_valid():
    findings = [each for recording in RECORDINGS for each in findings_of(recording)]
    commands = {each.fix_command for each in findings if each.fix_command}
    assert len(commands) > 8
    for text in (*commands, *(each.fix for each in findings)):
        for rest in re.findall(r"(?:kubectl|seatrial check) (.*)", text):
            assert rest.startswith("--kubeconfig '/etc/kube config' --context prod"), text
    for command in commands:
        run("sh", "-n", "-c", command)
        assert command.count("kubectl ") == command.count("--context prod")


def test_the_current_context_is_named_also_in_a_replay(tmp_path):
    with serving(tmp_path) as cluster:
        cluster.submit(runPolicy={"suspend": True})
        bundle.save(observe("mnist", kubeconfig=cluster.kubeconfig, namespace="vision"), tmp_path / "saved")
    (finding,) = replay(tmp_path / "saved").findings
    aimed = f"kubectl --kubeconfig {cluster.kubeconfig} --context test -n vision patch"
    assert aimed in f"{finding.fix} {finding.fix_command}"


@pytest.mark.parametrize("context", ["a b; touch x", "$(touch x)", "it's"])
def test_a_context_stays_one_word(context, tmp_path):
    shell = Shell(tmp_path, findings_of(recordings.Recording("dns-down"), context, ["/a", "/b"])[0])
    assert shell.command.startswith("KUBECONFIG=/a:/b kubectl ")
    assert shell.run() == 0
    assert (shell.read("calls").partition(" -n ")[0], list(shell.home.iterdir())) == (f"--context {context}", [])


def test_a_bundle_that_names_no_cluster_gives_commands_that_ask_for_it(tmp_path):
    shell = Shell(tmp_path, findings_of(recordings.Recording("dns-down"), None, [])[0])
    assert (shell.run() != 0, shell.read("calls")) == (True, "")
    assert shell.run(EXAMINED_CONTEXT="prod") == 0
    assert shell.read("calls").startswith("--context prod ")


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("failing_call", range(1, 8))
def test_a_resubmit_that_fails_anywhere_is_finished_by_a_second_run(stuck, shell, failing_call):
    old = stuck.read("job").strip()
    stuck.run(shell, FAIL_AT=str(failing_call))
    assert old in stuck.read("job") or [f"{old} mended\n"] == [file.read_text() for file in stuck.home.iterdir()]
    stuck.run(shell, REFUSES="yes")
    stuck.run(shell)
    stuck.run(shell)
    assert stuck.read("job") == f"new {old} mended\n"
    assert " delete " not in stuck.read("calls")
    (copy,) = stuck.home.iterdir()
    assert (copy.read_text(), stat.S_IMODE(copy.stat().st_mode)) == (f"{old} mended\n", 0o600)


def test_a_job_is_not_deleted_if_its_copy_would_be_refused(stuck):
    old = stuck.read("job")
    assert (stuck.run(REFUSES="yes"), stuck.read("job")) == (1, old)


def test_another_job_of_that_name_is_left_alone(stuck):
    (stuck.cluster / "job").write_text("other spec\n")
    assert (stuck.run(), stuck.read("job")) == (1, "other spec\n")


def test_a_resubmit_says_what_it_does_and_adds_single_keys():
    job = test_why.Recording("paddle")
    job.case["job"]["spec"]["paddleReplicaSpecs"]["Worker"]["template"]["metadata"] = {"labels": {}}
    (finding,) = findings_of(job)
    assert re.match("The command deletes paddlejob/paddle.* restarts", finding.to_json()["fix"])
    words = shlex.split(finding.fix_command)
    path = "/spec/paddleReplicaSpecs/Worker/template/metadata/labels/sidecar.istio.io~1inject"
    assert json.loads(words[words.index("-p") + 1])[1:] == [{"op": "add", "path": path, "value": "false"}]


def test_a_job_that_trains_is_offered_no_restart():
    (finding,) = findings_of(test_why.Recording("weighted"))
    assert (finding.fix_command, bool(finding.snippet)) == (None, True)


@pytest.mark.parametrize("doubt", ["one rank is quiet", "one has yet to start", "another object owns it"])
def test_nor_is_one_that_is_not_proved_stuck(doubt):
    job = test_why.Recording("paddle")
    main = next(each for each in job.pods[0]["containers"] if each["name"] == "paddle")
    if doubt == "one rank is quiet":
        main["log"] = []
    elif doubt == "one has yet to start":
        main["running_since"] = None
    else:
        job.case["job"]["metadata"]["ownerReferences"] = [{"kind": "Trial", "uid": "1"}]
    (finding,) = findings_of(job)
    assert (finding.id, finding.fix_command) == ("job.mesh-sidecar", None)


@pytest.mark.parametrize(
    ("then", "is_offered"), [([], True), (["LAUNCH INFO Watching Pod: abcdef, replicas 1, status running"], False)]
)
def test_a_launcher_that_polls_its_master_waits_until_it_starts_its_ranks(then, is_offered):
    job = test_why.Recording("paddle")
    main = next(each for each in job.pods[0]["containers"] if each["name"] == "paddle")
    polls = [
        'HTTP Request: POST http://10.244.1.7:36543/paddle/info/aaaaaa/-1 "HTTP/1.0 200 OK"',
        'HTTP Request: GET http://10.244.1.7:36543/paddle/info "HTTP/1.0 200 OK"',
    ]
    main["log"] = [[main["log"][-1][0], line] for line in polls * 12 + then]
    (finding,) = findings_of(job)
    assert (finding.id, bool(finding.fix_command)) == ("job.mesh-sidecar", is_offered)


def test_an_orphans_command_removes_only_dead_webhooks_and_only_while_they_are_dead(tmp_path):
    recording = recordings.Recording("webhook-orphan")
    webhooks = recording["webhook.config"]["webhooks"]
    dead = next(each for each in webhooks if not each["service"]["exists"])
    live = next(each for each in webhooks if each["service"]["exists"])
    webhooks += [live | {"name": "live", "configuration": dead["configuration"]}, dead | {"name": "dead-too"}]
    (finding,) = findings_of(recording)
    assert finding.fix.startswith("The command deletes")
    patch = json.loads(shlex.split(finding.fix_command)[-1])
    assert patch == {"webhooks": [{"name": name, "$patch": "delete"} for name in (dead["name"], "dead-too")]}
    shell = Shell(tmp_path, finding)  # whose stand-in finds a Service
    assert (shell.run(), " patch " in shell.read("calls")) == (1, False)


def test_a_flag_that_is_repeated_is_tested_by_its_value():
    recording = recordings.Recording()
    deployment = recording["operator.controllers"]["operators"]["trainingOperator"]["deployments"][0]
    deployment["flags"] = [
        {"name": "enable-scheme", "word": "--enable-scheme", "value": kind, "places": [f"args/{at}", f"args/{at + 1}"]}
        for at, kind in ((0, "mpijob"), (2, "pytorchjob"))
    ]
    finding = next(each for each in findings_of(recording) if each.id == "operator.mpijobs-contested")
    tests = [each["value"] for each in json.loads(shlex.split(finding.fix_command)[-1]) if each["op"] == "test"]
    assert (tests, "restarts" in finding.fix) == (["--enable-scheme", "mpijob"], True)


def test_a_scale_never_takes_replicas_away():
    assert "--current-replicas=0" in findings_of(recordings.Recording("dns-down"))[0].fix_command


@pytest.mark.parametrize("value", ["disabled", "false", "json", "server", "merge", "foreground", "metadata", "create"])
def test_a_jobs_own_values_do_not_break_its_command(value):
    job = test_why.Recording("paddle")
    (finding,) = findings_of(job)
    try:
        gate.learn({"env": [{"name": "MODE", "value": value}], "args": ["--kind", value]})
        (masked,) = gate.masked_report(job.report()).findings
    finally:
        gate.forget()
    assert (masked.fix_command, masked.snippet) == (finding.fix_command, finding.snippet)


# By cause: where in a pod template each key of its snippet goes.
PLACES = {
    "job.mesh-ambient": {"metadata": "template"},
    "job.mesh-sidecar": {"metadata": "template"},
    "job.pod-security": {"securityContext": "container"},
    "job.shm-full": {"volumes": "pod", "volumeMounts": "container"},
    "job.taint-not-tolerated": {"tolerations": "pod"},
    "job.weights-are-no-ratio": {"affinity": "pod", "topologySpreadConstraints": "pod"},
    "job.kind-not-served": {"apiVersion": "job"},
}


@pytest.mark.heavy
def test_every_snippet_gives_a_valid_job(tmp_path):
    snippets = {each.id: each.snippet for recording in RECORDINGS for each in findings_of(recording) if each.snippet}
    rules = yaml.safe_load(snippets.pop("parts.forbidden"))  # for a role, and not for a job
    assert rules == [{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]
    assert snippets.keys() == PLACES.keys()
    for id, snippet in snippets.items():
        if id == "job.kind-not-served":
            job = test_rules.example("e-mpijob") | {"apiVersion": "kubeflow.org/v1"}
            template = job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]
        else:
            job = json.loads(json.dumps(test_rules.TORCH))
            template = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
        parts = {"job": job, "template": template, "pod": template["spec"]}
        parts["container"] = template["spec"]["containers"][0]
        for key, value in yaml.safe_load(snippet).items():
            parts[PLACES[id][key]][key] = value
        (tmp_path / "job.json").write_text(json.dumps(job))
        report = product.lint(tmp_path / "job.json", offline=True)
        assert (report.verdict, report.findings) == ("pass", ()), id
