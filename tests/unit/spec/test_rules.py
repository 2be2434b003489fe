"""Each rule that needs no cluster: a sound job, and one change to it."""

import json
import runpy
import sys

import pytest
import yaml

import seatrial as product
from seatrial import workloads
from seatrial.checks.files.offline import FILE_RULES
from seatrial.checks.spec import SPEC_RULES
from tests.support import ROOT, run
from tests.unit.spec.launches import FAULTS

ROLES = "spec.pytorchReplicaSpecs"
POD = f"{ROLES}.Worker.template.spec"
MAIN = f"{POD}.containers.0"
LAUNCHER = "spec.mpiReplicaSpecs.Launcher"
RAY_HEAD = "spec.rayClusterSpec.headGroupSpec.template.spec.containers.0"
GONE = object()
INJECT = "sidecar.istio.io/inject"


def example(name):
    return yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text())


def changed(body, path, value):
    body = holder = json.loads(json.dumps(body))
    *steps, last = path.split(".")
    for step in steps:
        holder = holder[int(step)] if isinstance(holder, list) else holder.setdefault(step, {})
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    return body


WEIGHTED, MPI, ADAPTDL, OLD = map(example, ("b-pytorchjob", "e-mpijob", "d-adaptdljob", "c-nni-config"))
TORCH = changed(WEIGHTED, f"{POD}.affinity", GONE)
ONE_GPU = changed(TORCH, f"{MAIN}.resources", {"limits": {"nvidia.com/gpu": 1}})
WORKER = TORCH["spec"]["pytorchReplicaSpecs"]["Worker"]
RANKS = {"name": "ranks", "template": {"spec": {"template": WORKER["template"]}}}
JOB_SET = TORCH | {"apiVersion": workloads.JOB_SET.api_version, "kind": "JobSet", "spec": {"replicatedJobs": [RANKS]}}
INDEXED = changed(JOB_SET, "spec.replicatedJobs.0.template.spec.completions", 16)
TRAIN_JOB = TORCH | {
    "apiVersion": workloads.TRAIN_JOB.api_version,
    "kind": "TrainJob",
    "spec": {"runtimeRef": {"name": "r"}},
}
NNI = changed(OLD, "trial.command", "python3 mnist.py")
NEW = {
    "trialCommand": "python3 mnist.py",
    "trainingService": {
        "platform": "kubeflow",
        "operator": "tf-operator",
        "apiVersion": "v1",
        "storage": {"storageType": "nfs", "server": "nfs.example", "path": "/exports"},
        "worker": {"replicas": 1, "command": "python3 mnist.py"},
    },
}
GPUS = changed(TORCH, f"{MAIN}.resources", {"limits": {"nvidia.com/gpu": 2}})
SHM = changed(GPUS, f"{MAIN}.volumeMounts", [{"name": "shm", "mountPath": "/dev/shm"}])
OPTED_OUT = changed(TORCH, f"{ROLES}.Worker.template.metadata.labels", {INJECT: "false"})

# The sound job, the place and the value that spoil it, the finding, and what it must say.
CASES = [
    (TORCH, "apiVersion", "kubeflow.org/v1beta2", "job.unknown-version", "apiVersion: kubeflow.org/v1"),
    (TORCH, "kind", "PytorchJob", "job.unknown-version", "kind: PyTorchJob"),
    (TORCH, "kind", GONE, "job.unknown-version", "The job has no kind."),
    (TORCH, "apiVersion", GONE, "job.unknown-version", "The job has no apiVersion."),
    (TORCH, f"{MAIN}.resources", {"limits": {"nvidia.com/gpu": 0.5}}, "job.wrong-type", "only whole devices"),
    (TORCH, f"{MAIN}.resources", {"limits": {"cpu": "2 cores"}}, "job.bad-value", "500m"),
    (TORCH, "metadata.namespace", "Team_A", "job.malformed-name", "No namespace"),
    (TORCH, f"{MAIN}.image", "acme/MyModel:1", "job.malformed-name", "No image"),
    (TORCH, f"{MAIN}.image", "https://registry.example/mnist", "job.malformed-name", "No image"),
    (TRAIN_JOB, "spec.trainer.image", "mnist:", "job.malformed-name", "No image"),
    (TORCH, f"{MAIN}.command", ["python train.py --lr 0.1"], "job.unsplit-command", "each word"),
    (TORCH, f"{MAIN}.command", ["/bin/bash -c", "python train.py"], "job.unsplit-command", "each word"),
    (TORCH, f"{MAIN}.command", ["/app/run.sh train"], "job.unsplit-command", "each word"),
    (TRAIN_JOB, "spec.trainer.command", ["/usr/bin/python3 src/train.py"], "job.unsplit-command", "each word"),
    (TORCH, f"{MAIN}.imagePullPolcy", "Always", "job.unknown-field", "imagePullPolicy:"),
    (TORCH, "spec.cleanPodPolicy", "None", "job.unknown-field", "Move it under spec.runPolicy."),
    (TORCH, f"{POD}.resources.limit", {}, "job.unknown-field", "limits:"),
    (TORCH, f"{MAIN}.nodeSelector", {}, "job.unknown-field", f"Move it under {POD}."),
    (TRAIN_JOB, "spec.numNodes", 2, "job.unknown-field", "Move it under spec.trainer."),
    (TORCH, f"{ROLES}.Worker.replicas", "2", "job.wrong-type", "Take the quotes off"),
    (OPTED_OUT, f"{ROLES}.Worker.template.metadata.labels", {INJECT: False}, "job.wrong-type", f'{INJECT}: "false"'),
    (TORCH, f"{MAIN}.env", [{"name": "PORT", "value": 80}], "job.wrong-type", "Put it in quotes"),
    (ADAPTDL, "spec.template.spec.containers.0.command", "train", "job.wrong-type", "one item for each word"),
    (TORCH, f"{MAIN}.resources.limits.memory", "16GB", "job.bad-value", "16Gi"),
    (MPI, "spec.mpiImplementation", "OpenMpi", "job.bad-value", "OpenMPI"),
    (TRAIN_JOB, "spec.runtimeRef.name", GONE, "job.missing-field", "name is missing"),
    (TORCH, "metadata.name", "2_Nodes", "job.bad-name", "name: nodes"),
    (TORCH, "metadata.name", "x" * 55, "job.bad-name", "at most 54"),
    (INDEXED, "metadata.name", "x" * 47, "job.bad-name", "at most 46"),
    (TORCH, "kind", "PyTorchJobs", "job.unknown-version", "kind: PyTorchJob"),
    (TORCH, f"{MAIN}.image", "${IMAGE}", "job.placeholder", "envsubst"),
    (TORCH, f"{ROLES}.Workers", WORKER, "job.bad-roles", "did you mean Worker"),
    (TORCH, f"{ROLES}.Master", WORKER, "job.bad-roles", "replicas: 1"),
    (MPI, LAUNCHER, GONE, "job.bad-roles", "no Launcher"),
    (MPI, f"{LAUNCHER}.restartPolicy", "Always", "job.bad-roles", "Always"),
    (TORCH, f"{MAIN}.name", "main", "job.container-name", "name: pytorch"),
    (TORCH, f"{MAIN}.image", GONE, "job.invalid-pod", "no image"),
    (TORCH, f"{MAIN}.volumeMounts", [{"name": "data", "mountPath": "/d"}], "job.invalid-pod", "no volume data"),
    (TORCH, f"{MAIN}.resources.requests", {"nvidia.com/gpu": 1}, "job.invalid-pod", "limits: {nvidia.com/gpu: 1}"),
    (ADAPTDL, "spec.template.spec.containers.0.resources.limits.cpu", "50m", "job.invalid-pod", "above its limit"),
    (changed(ADAPTDL, "spec.maxReplicas", 2), "spec.minReplicas", 3, "job.conflicting-fields", "above maxReplicas"),
    (JOB_SET, "spec.coordinator.replicatedJob", "rank", "job.conflicting-fields", "did you mean ranks"),
    (TORCH, "metadata.annotations", {INJECT: "false"}, "job.opt-out-misplaced", f'{INJECT}: "false"'),
    (TORCH, f"{MAIN}.resources", {"limits": {"nvidia.com/gpu": 2}}, "job.small-shm", "medium: Memory"),
    (TORCH, "spec", WEIGHTED["spec"], "job.weights-are-no-ratio", "topologySpreadConstraints"),
    (MPI, f"{LAUNCHER}.template.spec.securityContext.fsGroup", 7, "job.ssh-key-mode", "supplementalGroups: [7]"),
    (NNI, "trial.command", GONE, "nni.no-command", "the trialCommand in this file is dropped"),
    (NEW, "trialCommand", GONE, "nni.no-command", "trialCommand: python3 mnist.py"),
    (NNI, "kubeflowConfig.nfs.server", "10.0.0.444", "nni.bad-setting", "10.0.0.444"),
    (NEW, "trainingService.storage.path", "exports", "nni.bad-setting", "not an absolute path"),
    (NEW, "trainingService.apiVersion", "v1alpha2", "nni.bad-setting", "apiVersion: v1"),
    (NNI, "maxTrialNumber", 1, "nni.mixed-schemas", "maxTrialNum:"),
    (NEW, "trainingService.worker.gpuNum", 1, "nni.mixed-schemas", "gpuNumber:"),
    (TORCH, f"{MAIN}.command", ["torchrun", "--standalone", "train.py"], "job.single-node-launch", "3 pods"),
    (TORCH, f"{MAIN}.image", "YOUR_REGISTRY/mnist:1", "job.placeholder", "image"),
    (TORCH, f"{MAIN}.resources", {"limits": {"nvidia.com/gpus": 1}}, "job.unknown-resource", "to nvidia.com/gpu,"),
    (TORCH, f"{MAIN}.resources", {"limits": {"cpus": 1}}, "job.unknown-resource", "to cpu,"),
    (TORCH, f"{MAIN}.resources", {"limits": {"memory": "512m"}}, "job.implausible-amount", "memory: 512Mi"),
    (TORCH, f"{MAIN}.resources", {"requests": {"cpu": "4000"}}, "job.implausible-amount", "cpu: 4000m"),
    (TORCH, "spec.runPolicy.schedulingPolicy.minAvailable", 4, "job.min-available", "minAvailable: 3"),
    (TORCH, f"{MAIN}.command", ["sh", "-c", "python train.py | tee log"], "job.pipe-hides-exit", "pipefail"),
    (TORCH, f"{MAIN}.command", ["sh", "-c", "echo go python train.py"], "job.program-not-run", "literal block"),
    (TORCH, f"{MAIN}.env", [{"name": "GLOO_SOCKET_IFNAME", "value": "^lo"}], "job.wrong-interface", "eth0"),
    (ONE_GPU, f"{MAIN}.env", [{"name": "CUDA_VISIBLE_DEVICES", "value": "3"}], "job.wrong-visible-gpus", "sees none"),
]


@pytest.fixture
def findings(tmp_path):
    def of(body):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(body))
        report = product.lint(tmp_path / "job.yaml", offline=True)
        assert report.verdict != "inconclusive"
        return list(report.findings)

    return of


@pytest.mark.parametrize(("sound", "path", "value", "id", "words"), CASES, ids=[f"{c[3]} {c[1]}" for c in CASES])
def test_one_change_gives_one_finding(sound, path, value, id, words, findings):
    assert findings(sound) == []
    (finding,) = findings(changed(sound, path, value))
    assert finding.id == id
    assert words in " ".join([finding.summary, *finding.evidence, finding.fix, finding.snippet])


def test_every_rule_has_a_case():
    tested = {case[3] for case in CASES} | {fault.finding for fault in FAULTS}
    assert {rule.id for rule in (*FILE_RULES, *SPEC_RULES)} - tested == {"file.unreadable"}


@pytest.mark.parametrize(
    "body",
    [
        changed(SHM, f"{POD}.volumes", [{"name": "shm", "emptyDir": {"medium": "Memory"}}]),
        changed(OPTED_OUT, "metadata.annotations", {INJECT: "false"}),
        changed(changed(NNI, "trial.command", GONE), "kubeflowConfig.reuse", False),
        changed(WEIGHTED, f"{ROLES}.Worker.replicas", 1),
        changed(TORCH, "metadata", {"generateName": "mnist-"}),
        changed(TORCH, f"{MAIN}.image", f"Registry.example:5000/a__b/c--d.e:V1_rc.2@sha256:{'0a' * 32}"),
        changed(TORCH, f"{MAIN}.image", "[fd00::1]:5000/mnist"),
        changed(TORCH, f"{MAIN}.command", ["/opt/my model/train"]),
        changed(example("sound/rayjob"), f"{RAY_HEAD}.command", ["pip install numpy"]),  # KubeRay gives it to a shell
    ],
)
def test_a_look_alike_is_left_alone(body, findings):
    assert findings(body) == []


@pytest.mark.parametrize("typo", ["Workers", "worker"])
def test_a_misspelt_role_is_not_also_a_wrong_launch(typo, findings):
    launch = ["torchrun", "--nnodes=2", "train.py"]
    role = changed(WORKER, "template.spec.containers.0.command", launch) | {"replicas": 1}
    assert findings(changed(TORCH, ROLES, {"Master": role, "Worker": role})) == []
    assert [each.id for each in findings(changed(TORCH, ROLES, {"Master": role, typo: role}))] == ["job.bad-roles"]


@pytest.mark.parametrize("body", [OLD, changed(NEW, "trialCommand", GONE)])
def test_the_printed_nni_config_is_sound(body, findings):
    assert findings(yaml.safe_load(findings(body)[0].snippet)) == []


@pytest.mark.heavy
def test_nnis_own_converter_drops_the_reported_command_and_keeps_ours(findings, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", tmp_path, "nni==3.0")
    convert = runpy.run_path(tmp_path / "nni/experiment/config/convert.py")["to_v2"]
    assert not convert(OLD).get("trialCommand")
    assert convert(yaml.safe_load(findings(OLD)[0].snippet))["trialCommand"] == "python3 mnist.py"
