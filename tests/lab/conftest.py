"""One lab for all the tests, apart from any that the user has running. If it cannot start, they fail."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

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
        print("\nStarting the lab. The first time, it is built, which takes about 15 minutes.", flush=True)
    seatrial("lab", "up", timeout=COLD_BUILD_SECONDS)
    return SimpleNamespace(
        host_before=before,
        bare_report=check(expect=1),
        first_preview=seatrial("preview", "--stack", "lab").stdout,
        make_up=run("make", "up"),
    )
