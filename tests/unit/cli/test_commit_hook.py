"""The hook for pre-commit, run as pre-commit runs it: its entry, and then the names of the changed files."""

import shlex

import pytest
import yaml

from tests.support import ROOT, seatrial

pytestmark = pytest.mark.heavy

(HOOK,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
JOB = (ROOT / "examples/b-pytorchjob.yaml").read_text()
NO_JOBS = {
    "workflow.yml": "on: push\njobs: {test: {runs-on: ubuntu-latest}}\n",
    "empty.yaml": "",
    "list.yaml": "- a\n- b\n",
    "tagged.yaml": "kind: !Ref Thing\n",
    "template.yaml": "apiVersion: v1\nkind: Service\n{{- if .Values.x }}\nmetadata: {}\n{{- end }}\n",
    "web.yaml": "apiVersion: apps/v1\nkind: Deployment\nspec: {template: {spec: {containers: [{image: nginx}]}}}\n",
}


def hook(folder, files, expect):
    for name, text in files.items():
        (folder / name).write_text(text)
    program, *arguments = shlex.split(HOOK["entry"])
    assert program == "seatrial"
    return seatrial(*arguments, *files, cwd=folder, env={"KUBECONFIG": str(folder / "absent")}, expect=expect).stdout


def test_yaml_that_holds_no_job_passes(tmp_path):
    assert "no job was found in 6 files" in hook(tmp_path, NO_JOBS, expect=0)


def test_a_sound_job_passes(tmp_path):
    assert "in 1 job" in hook(tmp_path, NO_JOBS | {"job.yaml": JOB}, expect=0)


@pytest.mark.parametrize(
    ("text", "code", "id"),
    [(JOB.replace("replicas:", "replica:"), 1, "job.unknown-field"), (JOB + "\tx: [", 2, "file.unreadable")],
    ids=["typo", "broken"],
)
def test_a_faulty_job_stops_the_commit(text, code, id, tmp_path):
    assert id in hook(tmp_path, NO_JOBS | {"job.yaml": text}, expect=code)
