"""Jobs for `why`, and asking it until it has an answer."""

import json
import time
from contextlib import contextmanager
from dataclasses import replace

from ruamel.yaml import YAML

import seatrial as product
from seatrial import workloads
from seatrial.checks.engine import bundle
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.why import observe
from seatrial.kube import PODS, Resource
from seatrial.lab.faults.mesh import MEET
from seatrial.lab.state import Lab
from tests.lab.jobs import PYTHON
from tests.lab.support import BRIEF, in_lab_shell
from tests.recordings import IS_RECORDING, STALE, essence
from tests.support import ROOT, eventually

TENSORFLOW = workloads.TENSORFLOW
TRAINS = 'for step in $(seq 900); do echo "step $step loss 0.$((1000 - step))"; sleep 1; done'
PLAIN = "default"  # no quota, policy or mesh


def job(name, *scripts, namespace=PLAIN, kind=TENSORFLOW, replicas=1, restart="Never", container=(), **pod):
    """With two scripts, the first is the leader's."""
    names = ["Worker"] if len(scripts) < 2 else [kind.leader or "Chief", "Worker"]
    roles = {}
    for role, script in zip(names, scripts or [TRAINS], strict=True):
        command = script if isinstance(script, list) else ["sh", "-c", script]
        main = {"name": kind.container or "main", "image": PYTHON, "command": command, **dict(container)}
        template = {"spec": {"containers": [main], "terminationGracePeriodSeconds": 1, **pod}}
        roles[role] = {"replicas": replicas if role == "Worker" else 1, "restartPolicy": restart, "template": template}
    header = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name, "namespace": namespace}}
    return header | {"spec": {kind.roles_key: roles}}


def apart(name):
    term = {
        "labelSelector": {"matchLabels": {workloads.PYTORCH.job_label: name}},
        "topologyKey": "kubernetes.io/hostname",
    }
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def meeting(name, namespace):
    script = ["python", "-u", "-c", MEET + "print('step 1 loss 0.5')"]
    return job(name, script, script, namespace=namespace, kind=workloads.PYTORCH, affinity=apart(name))


def gpus(count):
    return {"resources": {"limits": {"nvidia.com/gpu": str(count)}}}


def example(name, namespace):
    body = YAML(typ="safe").load(ROOT / "examples" / f"{name}.yaml")
    body["metadata"]["namespace"] = namespace
    return body


def _address(body):
    return Resource.of(workloads.kind_of(body)), body["metadata"]["name"], body["metadata"]["namespace"]


def pods_of(body):
    _, name, namespace = _address(body)
    return Lab().kube.items(PODS, namespace, labels=workloads.kind_of(body).selector_for_name(name))


def state_of(body):
    return workloads.state(Lab().kube.get(*_address(body)))


@contextmanager
def submitted(*bodies):
    kube = Lab().kube
    try:
        for body in bodies:
            kube.create(body)
        yield bodies[0]
    finally:
        for body in bodies:
            kube.delete(*_address(body))
        eventually(lambda: not any(map(pods_of, bodies)), 120)


def causes(report):
    return [finding.id for finding in report.findings]


def why(
    body,
    expected=None,
    *,
    state=None,
    record=None,
    seconds=90,
    probe=False,
    kubeconfig=None,
    on_the_way=(),
    patience=BRIEF,
):
    """The report, once it has this cause, or this state and no cause, and agrees with its recording.

    Meanwhile it may name no other cause than those `on_the_way`.
    """
    _, name, namespace = _address(body)
    deadline, wanted = time.monotonic() + seconds, [expected] if expected else []
    while True:
        snapshot = observe(
            name, probe=probe, kubeconfig=kubeconfig or Lab().kubeconfig, namespace=namespace, patience=patience
        )
        report = diagnose(snapshot)
        is_late = time.monotonic() > deadline
        if causes(report) == wanted and state in (None, report.jobs[0].state):
            live, recorded = _with_its_recording(snapshot, record)
            if live == recorded:
                break
            assert not is_late, (STALE.format(record), live, recorded)
        assert set(causes(report)) <= {*wanted, *on_the_way}, json.dumps(report.to_json())
        assert not is_late, json.dumps(report.to_json())
        time.sleep(1)
    assert isinstance(report, product.Report)
    assert all(finding.evidence and finding.fix for finding in report.findings)
    return report


def why_refused(body, folder, record=None, probe=False):
    (folder / "job.json").write_text(json.dumps(body))
    snapshot = observe(file=folder / "job.json", probe=probe, kubeconfig=Lab().kubeconfig, patience=BRIEF)
    live, recorded = _with_its_recording(snapshot, record, folder)
    assert live == recorded, STALE.format(record)
    return diagnose(snapshot)


def _with_its_recording(snapshot, name, folder=None):
    """The essence of each."""
    if not name:
        return None, None
    file = ROOT / f"tests/unit/jobs/stuck/{name}.json"
    if IS_RECORDING:
        bundle.save(replace(snapshot, kubeconfigs=[]), file)  # less the paths of this machine
        file.write_text(file.read_text().replace(f"{folder}/", ""))
    stored = Snapshot.from_json(json.loads(file.read_text())["snapshot"])
    return essence(diagnose(snapshot), snapshot), essence(diagnose(stored), stored)


def said(report):
    first = report.findings[0]
    return " ".join([first.summary, *first.evidence, first.fix])


def run_fix(report, folder):
    in_lab_shell(report.findings[0].fix_command, cwd=folder)
