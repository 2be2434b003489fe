"""One lab for all the tests, apart from any that the user has running. If it cannot start, they fail."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from seatrial.kube import PODS
from seatrial.lab.state import Lab
from tests.lab.support import check
from tests.support import run, seatrial

COLD_BUILD_SECONDS = 3300


def host_state():
    mounts = sorted(line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    sysctls = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward")
    return {
        "mounts": mounts,
        "links": sorted(path.name for path in Path("/sys/class/net").iterdir()),
        "named namespaces": sorted(Path("/run/netns").glob("*")),
        "folders": [Path(path).exists() for path in ("/etc/cni", "/opt/cni", "/var/lib/kubelet", "/run/containerd")],
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
        "git": run("git", "status", "--porcelain").stdout,
    }


@contextmanager
def images_of_new_pods():
    """Filled when it ends."""
    images, lab = set(), Lab()
    old = {pod["metadata"]["uid"] for pod in lab.kube.items(PODS)}
    shown = "--output=jsonpath={.metadata.uid} {.spec.initContainers[*].image} {.spec.containers[*].image}{'\\n'}"
    watch = [lab.bin / "kubectl", "--kubeconfig", lab.kubeconfig, "get", "pods", "-A", "--watch", shown]
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(watch, stdout=output) as watching:
        try:
            yield images
        finally:
            watching.terminate()
        output.seek(0)
        images.update(image for uid, *own in map(str.split, output) if uid not in old for image in own)


@pytest.fixture(scope="session")
def no_lab():
    os.environ["SEATRIAL_LAB"] = "tests"
    seatrial("lab", "down")
    yield
    seatrial("lab", "down")


@pytest.fixture(scope="session", autouse=True)
def lab(no_lab, request):
    """What happened on the way from nothing to an installed platform."""
    before = host_state()
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("\nStarting the lab. The first time, it is built, which takes about 25 minutes.", flush=True)
    seatrial("lab", "up", timeout=COLD_BUILD_SECONDS)
    seen = SimpleNamespace(host_before=before, bare_report=check(expect=1))
    seen.first_preview = seatrial("preview", "--stack", "lab").stdout
    with images_of_new_pods() as seen.images:
        seen.make_up = run("make", "up")
    return seen
