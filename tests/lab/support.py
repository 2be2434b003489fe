"""Drives the tests' lab through the commands that a user has."""

import json
import re
import secrets
import shutil
from contextlib import contextmanager

from ruamel.yaml import YAML

from seatrial.kube import PODS
from seatrial.lab.environment import variables
from seatrial.lab.state import Lab
from tests.support import ROOT, eventually, run, seatrial

BRIEF = 0.5  # the patience for a fault that is known to be there


def check(*arguments, expect=0, kubeconfig=None, **options):
    kubeconfig = kubeconfig or Lab().kubeconfig
    done = seatrial("check", "--kubeconfig", kubeconfig, "--format", "json", *arguments, expect=expect, **options)
    return json.loads(done.stdout)


def kubeconfig_of(folder, account):
    config = YAML(typ="safe").load(Lab().kubeconfig)
    config["users"][0]["user"] = {"token": kubectl("create", "token", account).strip()}
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def account_for(folder, *arguments):
    """The kubeconfig of a new service account that has what `seatrial rbac` prints, and nothing else."""
    name = f"least-{secrets.token_hex(3)}"
    kubectl("create", "serviceaccount", name)
    kubectl("apply", "-f", "-", stdin=seatrial("rbac", *arguments, "--serviceaccount", f"default:{name}").stdout)
    return kubeconfig_of(folder, name)


def statuses(report):
    return {each["id"]: each["status"] for each in report["checks"]}


def causes(report):
    return [(finding["id"], finding["subject"]) for finding in report["findings"]]


def kubectl(*arguments, **options):
    """Not through `seatrial lab kubectl`, whose start takes longer than most calls."""
    return run(Lab().bin / "kubectl", *arguments, env=variables(Lab()), **options).stdout


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "-o", "json"))


def in_lab_shell(script, **options):
    return run("bash", "-c", f'eval "$({ROOT}/.venv/bin/seatrial lab env)" && {script}', **options)


@contextmanager
def broken(fault, *arguments):
    seatrial("lab", "break", fault, *arguments)
    try:
        yield
    finally:
        seatrial("lab", "heal")


def stack_file():
    return f"stacks/Pulumi.{Lab().stack}.yaml"


def project_with(folder, **changes):
    """A copy of the Pulumi project, with sections of the lab's stack replaced."""
    (folder / "stacks").mkdir(parents=True, exist_ok=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, folder)
    stack = YAML(typ="safe").load(ROOT / stack_file())
    stack["config"] |= {f"seatrial:{key}": value for key, value in changes.items()}
    YAML(typ="safe").dump(stack, folder / stack_file())
    return folder


def lab_section(name):
    return YAML(typ="safe").load(ROOT / stack_file())["config"][f"seatrial:{name}"]


def pulumi_up(project=ROOT):
    """It saves the state once, at the end, and not after each resource."""
    return in_lab_shell(f"PULUMI_SKIP_CHECKPOINTS=true pulumi up -s {Lab().stack} --yes --skip-preview", cwd=project)


def create(*objects, **options):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return seatrial("lab", "kubectl", "create", "-f", "-", stdin=listed, **options)


def pod(name, namespace, script, image="lab.invalid/python:3.13-slim", container=(), **spec):
    containers = [{"name": "main", "image": image, "command": ["sh", "-c", script], **dict(container)}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": {"sidecar.istio.io/inject": "false"}},
        "spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": containers, **spec},
    }


def output_of(body):
    """Run a pod to its end."""
    kube, name, namespace = Lab().kube, body["metadata"]["name"], body["metadata"]["namespace"]
    kube.create(body)
    try:
        (ended,) = kube.wait(PODS, namespace, _has_ended, 90, fields=f"metadata.name={name}")
        assert _has_ended([ended]), ended["status"]
        return kube.logs(name, namespace, "main")
    finally:
        kube.delete(PODS, name, namespace, grace=0)


def _has_ended(pods):
    return pods[0]["status"]["phase"] in ("Succeeded", "Failed")


def claim(name, namespace):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def on_claim(name, namespace, script, **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    return output_of(pod(f"on-{name}", namespace, script, container=mounts, volumes=volumes, **spec))


@contextmanager
def scaled_to_zero(namespace, deployment):
    replicas = get("-n", namespace, "deployment", deployment)["spec"]["replicas"]
    kubectl("-n", namespace, "scale", f"deployment/{deployment}", "--replicas=0")
    try:
        eventually(lambda: not get("-n", namespace, "pods")["items"])
        yield
    finally:
        kubectl("-n", namespace, "scale", f"deployment/{deployment}", f"--replicas={replicas}")
        kubectl("-n", namespace, "rollout", "status", f"deployment/{deployment}", "--timeout=120s")


def probe_leftovers(at_once=False):
    """With `at_once`, less what operators made for our jobs and the garbage collector removes in its own time."""
    kinds = "pods,services,jobs,networkpolicies,persistentvolumeclaims,pytorchjobs,tfjobs,mpijobs,trainjobs"
    if not at_once:
        kinds += ",configmaps,secrets,jobsets,trainingruntimes"
    listed = get(kinds, "-A")["items"]
    ours = [each for each in listed if re.match(r"seatrial-[0-9a-f]{6}\b", each["metadata"]["name"])]
    going = [each for each in ours if at_once and each["kind"] != "Pod" and "deletionTimestamp" in each["metadata"]]
    return [f"{each['kind']}/{each['metadata']['name']}" for each in ours if each not in going]
