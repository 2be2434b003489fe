"""The installer loosens and deletes nothing in silence. A second, small stack has the teams, so each `up` is short."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from seatrial.lab.environment import variables
from seatrial.lab.state import Lab
from tests.lab.support import create, get, in_lab_shell, kubectl, pod, project_with
from tests.support import ROOT, SEATRIAL, eventually

pytestmark = pytest.mark.slow(area="teams")
LEVEL = "pod-security.kubernetes.io/enforce"
LIMITS = {"NetworkPolicy/seatrial-team", "ResourceQuota/seatrial-team", "ResourceQuota/seatrial-no-system-priority"}
ACCESS = {"Role/seatrial-team", "RoleBinding/seatrial-team"}


class Stack:
    def __init__(self, folder, name):
        self.folder, self.name = project_with(folder), name

    def has(self, teams, **more):
        salt = YAML(typ="safe").load(ROOT / "stacks/Pulumi.lab.yaml")["encryptionsalt"]
        config = {f"seatrial:{key}": value for key, value in {"teams": teams, **more}.items()}
        file = self.folder / f"stacks/Pulumi.{self.name}.yaml"
        file.write_text(json.dumps({"config": config, "encryptionsalt": salt}))
        return self

    def run(self, command, expect=0):
        done = in_lab_shell(f"{command} --stack {self.name}", cwd=self.folder, expect=expect)
        return done.stdout + done.stderr

    def up(self):
        return self.run(f"pulumi stack select --create {self.name} && pulumi up --yes --skip-preview")

    def objects(self, *where):
        kinds = "networkpolicies,resourcequotas,roles,rolebindings"
        found = get(kinds, *where, "-l", f"seatrial.dev/stack={self.name}")["items"]
        return {f"{each['kind']}/{each['metadata']['name']}" for each in found}


def test_an_adopted_namespace_keeps_what_the_stack_does_not_name_and_outlives_a_purge(tmp_path):
    def labels():
        return get("namespace", "handed-over")["metadata"]["labels"]

    theirs = {LEVEL: "restricted", "istio-injection": "enabled", "owner": "ada"}
    kubectl("create", "namespace", "handed-over")
    kubectl("label", "namespace", "handed-over", "seatrial.dev/stack=adopter", *map("=".join, theirs.items()))
    stack = Stack(tmp_path, "adopter")
    stack.has({"handed-over": {"gpus": 1}, "brand-new": {}}).up()
    assert theirs.items() <= labels().items()
    assert "NetworkPolicy/seatrial-team" not in stack.objects("-n", "handed-over")

    stack.has({"handed-over": {"podSecurity": "baseline", "isolated": True}, "brand-new": {"isolated": False}})
    assert f"handed-over gets the label {LEVEL}=baseline (was restricted)" in stack.run("seatrial preview")
    stack.up()
    assert (theirs | {LEVEL: "baseline"}).items() <= labels().items()
    assert stack.objects("-n", "handed-over") == ACCESS | LIMITS - {"ResourceQuota/seatrial-team"}
    assert "NetworkPolicy/seatrial-team" not in stack.objects("-n", "brand-new")

    assert "Leaving Namespace handed-over" in stack.run("seatrial down --yes --purge")
    assert get("namespace", "handed-over")["status"]["phase"] == "Active"
    assert "brand-new" not in kubectl("get", "namespaces")


def test_edits_made_by_hand_are_shown_and_set_back(tmp_path):
    def live():
        found = get("resourcequotas,networkpolicies,rolebindings", "-n", "drifting")["items"]
        return [each.get("spec") or each["subjects"] for each in found]

    stack = Stack(tmp_path, "drift").has({"drifting": {"gpus": 4, "cpus": 1000}})
    stack.up()
    sound = live()
    kubectl("label", "namespace", "drifting", "owner=ada")
    stack.run("seatrial preview --expect-no-changes")

    raised = {"spec": {"hard": {"requests.nvidia.com/gpu": "40"}}}
    guest = [{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "guest"}}]
    kubectl("-n", "drifting", "patch", "resourcequota", "seatrial-team", "-p", json.dumps(raised))
    kubectl("-n", "drifting", "patch", "rolebinding", "seatrial-team", "--type=json", "-p", json.dumps(guest))
    kubectl("-n", "drifting", "delete", "networkpolicy", "seatrial-team")
    said = stack.run("seatrial preview --expect-no-changes", expect=1)
    assert ("1 to create" in said, "2 to update" in said, "refreshing" in said) == (True, True, False), said
    assert re.search(r"ResourceQuota drifting/seatrial-team: .*spec\.hard", said), said
    stack.up()
    assert live() == sound
    stack.run("seatrial preview --expect-no-changes")


def test_removing_a_busy_team_stops_and_once_waived_ends_its_access_alone_even_with_the_state_lost(tmp_path):
    stack = Stack(tmp_path, "removal")
    stack.has({"busy": {"gpus": 1}, "idle": {"gpus": 1}}).up()
    create(pod("notebook", "busy", "sleep 600"))
    said = stack.has({"renamed": {}}).run("seatrial up --yes", expect=1)
    assert ("Jobs are live in busy" in said, "Pod/notebook" in said, "live in idle" in said) == (True, True, False)
    assert stack.objects("-n", "busy") == ACCESS | LIMITS

    in_lab_shell("pulumi stack rm --yes --force --preserve-config removal", cwd=stack.folder)
    waiver = {"id": "team.live-jobs", "subject": "namespace/busy", "reason": "agreed", "expiry": "2999-01-01"}
    stack.has({"renamed": {}}, waivers=[waiver]).up()
    assert stack.objects("-n", "busy") == stack.objects("-n", "idle") == LIMITS

    # Nor does `down` take the limits, even from a state that does not say to retain them.
    stack.run("pulumi stack export --file state.json")
    state = json.loads((stack.folder / "state.json").read_text())
    for resource in state["deployment"]["resources"]:
        resource["retainOnDelete"] = resource["type"].endswith(":Namespace")
    (stack.folder / "state.json").write_text(json.dumps(state))
    stack.run("pulumi stack import --file state.json")
    stack.run("seatrial down --yes")
    assert stack.objects("-n", "busy") == stack.objects("-A") == LIMITS


def processes_in(folder):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "cwd").readlink() == folder:
                found.append((entry / "cmdline").read_text())
    return found


def test_a_killed_up_leaves_no_process_and_then_down_leaves_no_access(tmp_path):
    stack = Stack(tmp_path, "killed").has({f"killed-{number}": {} for number in range(4)})
    command, quiet = [SEATRIAL, "up", "--stack", "killed", "--yes"], subprocess.DEVNULL
    env = os.environ | variables(Lab())
    with subprocess.Popen(command, cwd=stack.folder, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(lambda: "Role/seatrial-team" in stack.objects("-A"), 90)
            assert any("pulumi-resource-kubernetes" in each for each in processes_in(stack.folder))
        finally:
            process.kill()
    eventually(lambda: not processes_in(stack.folder), 10)
    stack.run("seatrial down --yes")
    assert not stack.objects("-A") & ACCESS
