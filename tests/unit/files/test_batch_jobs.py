"""A plain Job is linted when it is named, and in a folder only when it looks like training."""

from unittest.mock import Mock

import pytest
import yaml

import seatrial as product
from seatrial.checks.files import online
from seatrial.kube import Forbidden
from tests.support import UPSTREAM, needs_upstream

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
STANDALONE = {"command": ["torchrun", "--standalone", "train.py"]}
INDEXED = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}


def job(container=None, pod=None, name="work", **spec):
    containers = [{"name": "main", "image": "x", **(container or {})}]
    template = {"spec": {"restartPolicy": "Never", "containers": containers, **(pod or {})}}
    body = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template, **spec}}
    return yaml.safe_dump(body)


def lint_named(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    return product.lint(tmp_path / "job.yaml", offline=True)


def lint_in_folder(tmp_path, text, name="job.yaml"):
    (tmp_path / "sound.yaml").write_text(job(GPU, name="sound"))
    (tmp_path / name).write_text(text)
    return product.lint(tmp_path, offline=True)


def found(report):
    return [(finding.id, finding.severity) for finding in report.findings]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (job(), []),
        (job(name="a.b"), []),
        (job(name="a.b", **INDEXED), [("job.bad-name", "error")]),
        (job(name="a" * 62, **INDEXED), [("job.bad-name", "error")]),
        (job(paralelism=2), [("job.unknown-field", "error")]),
        (job(parallelism="2"), [("job.wrong-type", "error")]),
        (job(pod={"restartPolicy": "Always"}), [("job.bad-roles", "error")]),
        (job(pod={"restartPolicy": None}), [("job.bad-roles", "error")]),
        (job(completionMode="Indexed", parallelism=2), [("job.conflicting-fields", "error")]),
        (job(STANDALONE, parallelism=2), []),
        (job(STANDALONE, **INDEXED), [("job.single-node-launch", "warning")]),
        (job(STANDALONE, {"subdomain": "ranks"}, **INDEXED), [("job.single-node-launch", "error")]),
    ],
    ids=range(12),
)
def test_any_job_in_a_named_file_is_linted(tmp_path, text, expected):
    report = lint_named(tmp_path, text)
    assert found(report) == expected
    assert not report.coverage.not_tested
    assert all(finding.subject.startswith("job/") and finding.line for finding in report.findings)


@pytest.mark.parametrize(
    "container",
    [GPU, STANDALONE, {"resources": {"limits": {"example.com/gpu-memory": 1}}}, {"args": ["accelerate", "launch"]}],
)
def test_a_job_in_a_folder_is_linted_if_it_looks_like_training(tmp_path, container):
    assert found(lint_in_folder(tmp_path, job(container, paralelism=2))) == [("job.unknown-field", "error")]


@pytest.mark.parametrize(
    "text",
    [
        job(paralelism=2),
        job(**INDEXED),
        job({"resources": "many"}),
        job() + "\tbroken: [",
        job().replace("kind: Job", "kind: CronJob"),
        job().replace("kind: Job", "kind: Jobs").replace("batch/v1", "v1"),
    ],
    ids=range(6),
)
def test_a_backup_changes_no_verdict(tmp_path, text):
    report = lint_in_folder(tmp_path, text)
    assert (report.verdict, report.findings) == ("pass", ())


def test_a_training_job_that_cannot_be_parsed_is_reported(tmp_path):
    assert found(lint_in_folder(tmp_path, job(GPU) + "\tbroken: [")) == [("file.unreadable", "error")]


@pytest.mark.parametrize(("text", "verdict"), [(job(GPU), "inconclusive"), (job(), "pass")], ids=["trains", "backup"])
def test_a_script_is_named_only_if_its_job_trains(tmp_path, text, verdict):
    assert lint_in_folder(tmp_path, f"kubectl apply -f - <<EOF\n{text}EOF\n", "submit.sh").verdict == verdict


def test_a_job_that_submits_another_is_no_pass(tmp_path):
    report = lint_named(tmp_path, job({"args": ["echo 'kind: PyTorchJob\nspec: {}' | kubectl apply -f -"]}))
    assert report.verdict == "inconclusive"


def lint_on_cluster(tmp_path, monkeypatch, text, *, pod_refusal=None):
    def create(body, *, dry_run, strict):
        assert dry_run
        if body["kind"] == "Pod" and pod_refusal:
            raise Forbidden(403, pod_refusal)
        metadata = body["metadata"] | {"uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
        spec = body["spec"] | ({"schedulerName": "default-scheduler"} if body["kind"] == "Pod" else {})
        return body | {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    kube = Mock(namespace="team", create=create, **{"items.return_value": [], "find.return_value": None})
    kube.context, kube.server = "test", "https://cluster.invalid"
    kube.now.return_value = 1_767_225_600
    run = Mock(kube=kube, facts={})
    run.shared = lambda read, *arguments: read(run, *arguments)
    monkeypatch.setattr(online, "open_run", lambda *_: run)
    (tmp_path / "job.yaml").write_text(text)
    return product.lint(tmp_path / "job.yaml")


def test_a_field_that_the_cluster_accepts_is_no_finding(tmp_path, monkeypatch):
    report = lint_on_cluster(tmp_path, monkeypatch, job(fieldOfNextYear=1, **INDEXED))
    assert (report.verdict, report.findings, report.coverage.not_tested) == ("pass", (), ())


def test_a_job_whose_pods_the_cluster_refuses_fails(tmp_path, monkeypatch):
    refusal = 'pods "a" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true'
    report = lint_on_cluster(tmp_path, monkeypatch, job(), pod_refusal=refusal)
    (finding,) = report.findings
    assert (report.verdict, finding.subject, finding.file) == ("fail", "job/work", str(tmp_path / "job.yaml"))
    assert "PodSecurity" in " ".join(finding.evidence)


@needs_upstream
def test_jobs_that_people_wrote():
    folder = UPSTREAM / "other-kinds"
    # Its image is in "your-org", and its MASTER_ADDR is a pod's bare host name.
    report = product.lint(folder / "job-indexed-ddp.yaml", offline=True)
    assert found(report) == [("job.placeholder", "error"), ("job.no-service", "warning")]
    # It asks for four GPUs with no limit, which the API server refuses unless a webhook adds one.
    report = product.lint(folder / "job-hf-trl.yaml", offline=True)
    assert found(report) == [("job.invalid-pod", "error"), ("job.small-shm", "warning")]
