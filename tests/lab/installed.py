"""The installed lab that tests share: how it is made, known again, and put back as it was."""

import hashlib
import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from seatrial import workloads
from seatrial.checks import guard
from seatrial.kube import CONFIG_MAPS, NAMESPACES, PODS, Absent, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.kube.resources import known_resource
from seatrial.lab.state import STACK, Lab
from seatrial.names import STACK_LABEL
from seatrial.threads import each_in_background
from tests.lab.support import check, pulumi_up
from tests.support import ROOT, eventually, run, seatrial

COLD_BUILD_SECONDS = 3300
RECORD = "tests"
PACKED_IN_GUARD = [
    f"{name.removeprefix('seatrial.').replace('.', '/')}*" for name in guard.MODULES if ".checks." in name
]
# What a lab is started from, what its stack is installed from, and all that the first `make up` runs.
SOURCES = {
    "nodes": ("lab", ":!lab/faults", "core/products", "core/artifacts.py", "core/admission.py", "stacks"),
    "program": ("__main__.py", "Pulumi.yaml", "components", "core", *PACKED_IN_GUARD),
    "product": ("lab", "stacks", "__main__.py", "Pulumi.yaml", "components", "core", "checks", "cli"),
}
# What tests make. The rest of it lies in their namespaces, or belongs to one of these.
KINDS = {
    "v1": "ConfigMap LimitRange Namespace PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "apps/v1": "DaemonSet Deployment",
    "batch/v1": "Job",
    "networking.k8s.io/v1": "NetworkPolicy",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
}
IN_EVERY_NAMESPACE = (("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default"))
SWEPT = [
    *(Resource.of(kind) for kind in workloads.OPERATOR_KINDS),
    *(known_resource(version, kind) for version, kinds in KINDS.items() for kind in kinds.split()),
]


def digests():
    def digest(paths):
        names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths).stdout.splitlines()
        files = [ROOT / name for name in sorted(names)]
        return hashlib.sha256(b"\0".join(file.read_bytes() for file in files if file.exists())).hexdigest()

    return {name: digest(paths) for name, paths in SOURCES.items()}


def host_state():
    mounts = sorted(line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    sysctls = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward")
    return {
        "mounts": mounts,
        "links": sorted(path.name for path in Path("/sys/class/net").iterdir()),
        "named namespaces": sorted(map(str, Path("/run/netns").glob("*"))),
        "folders": [Path(path).exists() for path in ("/etc/cni", "/opt/cni", "/var/lib/kubelet", "/run/containerd")],
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
        "git": run("git", "status", "--porcelain").stdout,
    }


@contextmanager
def images_of_new_pods():
    """Filled when it ends."""
    images, lab = [], Lab()
    old = {pod["metadata"]["uid"] for pod in lab.kube.items(PODS)}
    shown = "--output=jsonpath={.metadata.uid} {.spec.initContainers[*].image} {.spec.containers[*].image}{'\\n'}"
    watch = [lab.bin / "kubectl", "--kubeconfig", lab.kubeconfig, "get", "pods", "-A", "--watch", shown]
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(watch, stdout=output) as watching:
        try:
            yield images
        finally:
            watching.terminate()
        output.seek(0)
        images.extend({image for uid, *own in map(str.split, output) if uid not in old for image in own})


def record():
    """None unless the running lab is the shared one."""
    return Lab().read(RECORD) if Lab().running else None


def start(stack=STACK):
    """From nothing, by the shortest way."""
    seatrial("lab", "down")
    seatrial("lab", "up", "--stack", stack, timeout=COLD_BUILD_SECONDS)
    pulumi_up()
    _share(first_install=None)


def start_as_a_user():
    """From nothing, with a record of what happened on the way."""
    seatrial("lab", "down")
    seen = {"sources": digests(), "host_before": host_state()}
    seatrial("lab", "up", timeout=COLD_BUILD_SECONDS)
    seen["bare_report"] = check(expect=1)
    seen["first_preview"] = seatrial("preview", "--stack", "lab").stdout
    with images_of_new_pods() as seen["images"]:
        done = run("make", "up")
    seen |= {"stdout": done.stdout, "stderr": done.stderr, "host_after": host_state()}
    _share(first_install=seen)


def _share(*, first_install):
    found = {"objects": _objects(), "stacks": _stack_files(), "settings": _settings(), "labels": _labels()}
    Lab().write(RECORD, {"sources": digests(), "first_install": first_install, **found})


def ensure(stack=STACK):
    """A sound, installed lab of the current source: the running one, if it can be."""
    kept, sources = record(), digests()
    if not kept or Lab().stack != stack or kept["sources"]["nodes"] != sources["nodes"]:
        start(stack)
        return
    restore()
    if kept["sources"]["program"] != sources["program"]:
        pulumi_up()
        _share(first_install=None)


def restore():
    """Heals its faults, puts back its settings and its namespaces' labels, and removes what tests have added."""
    kept, lab = record(), Lab()
    seatrial("lab", "heal")
    if _settings() != kept["settings"]:
        pulumi_up()
    for name, labels in _labels().items():
        if (wanted := kept["labels"].get(name, labels)) != labels:
            lab.kube.patch(NAMESPACES, name, None, {"metadata": {"labels": dict.fromkeys(labels) | wanted}})
    for file in set(_stack_files()) - set(kept["stacks"]):
        Path(file).unlink()
    known = set(map(tuple, kept["objects"]))

    def is_swept():
        added = set(_objects()) - known
        for version, kind, name, namespace in added:
            lab.kube.delete(lab.kube.resource(version, kind), name, namespace)
        return not added

    eventually(is_swept, 120)


def _objects():
    """Less the stack's own, and those that go with an owner. A stack leaves its namespaces behind."""
    kube = Lab().kube

    def of(resource):
        try:
            items = kube.items(resource)
        except Absent:
            return []
        return [
            (resource.api_version, resource.kind, name_of(each), each["metadata"].get("namespace"))
            for each in items
            if not each["metadata"].get("ownerReferences") and (resource.kind, name_of(each)) not in IN_EVERY_NAMESPACE
            if resource == NAMESPACES or labels_of(each).get(STACK_LABEL) != Lab().stack
        ]

    return [each for found in each_in_background(of, SWEPT) for each in found]


def _labels():
    return {name_of(each): labels_of(each) for each in Lab().kube.items(NAMESPACES)}


def _settings():
    facts = Lab().kube.find(CONFIG_MAPS, "seatrial-facts", "kube-public")
    return facts and json.loads(facts["data"]["facts.json"])["settings"]


def _stack_files():
    return list(map(str, (Lab().folder / "pulumi-state/.pulumi/stacks").glob("*/*")))
