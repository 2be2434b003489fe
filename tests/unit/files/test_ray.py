"""What `lint` says of a RayJob that KubeRay would accept, and that could not run."""

import pytest
import yaml

import seatrial as product
from tests.support import ROOT
from tests.unit.guard.test_guard import OUT_OF_MESH, admitted, settles

HEAD, WORKERS = "rayClusterSpec.headGroupSpec", "rayClusterSpec.workerGroupSpecs.0"
IMAGE = "template.spec.containers.0.image"


def example(changes=()):
    job = yaml.safe_load((ROOT / "examples/sound/rayjob.yaml").read_text())
    for path, value in dict(changes).items():
        *steps, last = path.split(".")
        holder = job["spec"]
        for step in steps:
            holder = holder[int(step)] if step.isdecimal() else holder.setdefault(step, {})
        holder[last] = value
    return job


def summaries(folder, changes):
    (folder / "job.yaml").write_text(yaml.safe_dump(example(changes)))
    return [finding.summary for finding in product.lint([folder / "job.yaml"], offline=True).findings]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({f"{WORKERS}.{IMAGE}": "rayproject/ray:2.9.0-py311"}, "another version of Ray than"),
        ({f"{WORKERS}.{IMAGE}": "mirror.test/rayproject/ray:2.54.0-py312-gpu"}, "another version of Python"),
        ({f"{WORKERS}.template.spec.hostNetwork": True}, "With hostNetwork"),
        ({f"{WORKERS}.template.spec.dnsPolicy": "Default"}, "With dnsPolicy: Default"),
        ({f"{HEAD}.rayStartParams.dashboard-host": "localhost"}, "listens only on localhost"),
        ({f"{HEAD}.rayStartParams.include-dashboard": "false"}, "include-dashboard"),
        ({f"{HEAD}.rayStartParams.dashboard-port": "8000"}, "listens on port 8000, and KubeRay dials port 8265"),
        ({"entrypointNumGpus": 1}, "asks for 1 GPU"),
        ({"entrypointNumCpus": 8}, "asks for 8 CPU"),
        ({"shutdownAfterJobFinishes": False}, "ttlSecondsAfterFinished only if"),
        ({"submissionMode": "SidecarMode", "submitterConfig": {"backoffLimit": 1}}, "both submitterConfig"),
    ],
)
def test_a_fault_that_shows_in_the_file(tmp_path, changes, words):
    (summary,) = summaries(tmp_path, changes)
    assert words in summary


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {f"{WORKERS}.{IMAGE}": "rayproject/ray:2.54.0-gpu"},
        {f"{WORKERS}.{IMAGE}": "registry.test/ours:2.9.0"},
        {f"{WORKERS}.template.spec.hostNetwork": True, f"{WORKERS}.template.spec.dnsPolicy": "ClusterFirstWithHostNet"},
        {
            f"{HEAD}.rayStartParams.dashboard-port": "8000",
            f"{HEAD}.template.spec.containers.0.ports": [{"name": "dashboard", "containerPort": 8000}],
        },
        {"entrypointNumGpus": 1, f"{WORKERS}.rayStartParams.num-gpus": "1"},
        {"entrypointNumGpus": 1, f"{WORKERS}.template.spec.containers.0.resources.limits": {"amd.com/gpu": 1}},
        {"entrypointNumCpus": 8, f"{WORKERS}.rayStartParams.num-cpus": "$CPUS"},
    ],
)
def test_its_healthy_twin(tmp_path, changes):
    assert summaries(tmp_path, changes) == []


def test_the_guard_keeps_the_submitter_that_kuberay_makes_up_out_of_the_mesh():
    job, _ = admitted(example())
    template = job["spec"]["submitterPodTemplate"]
    assert template["metadata"]["labels"] == OUT_OF_MESH
    assert template["spec"]["containers"][0]["image"].startswith("rayproject/ray:")
    assert settles(job)


@pytest.mark.parametrize("mode", ["SidecarMode", "HTTPMode"])
def test_the_guard_gives_no_submitter_to_a_job_that_has_none(mode):
    assert "submitterPodTemplate" not in admitted(example({"submissionMode": mode}))[0]["spec"]
