"""A node's first process: gives the node a filesystem of its own, then keeps its services running."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.lab.inside import cgroups
from seatrial.lab.inside.mounts import bind, keep_writes_private, mount
from seatrial.processes import record_self

OVERLAID = ("/etc", "/opt")
KEPT_IN_NODE_FOLDER = ("/var/lib", "/var/log", "/etc/cni", "/etc/containerd", "/opt/cni")
PRIVATE_FOLDERS = ("/run", *OVERLAID, *KEPT_IN_NODE_FOLDER)
SHARED_FOLDER = "/var/lib/shared"
# A file for each service. One whose wanted file is changed or removed is restarted or stopped.
WANTED_SERVICES, RUNNING_SERVICES = Path("/run/services"), Path("/run/running")
RESTART_SECONDS = 1.0

# The kubelet insists on these, and they are host-wide. It is shown them, and the host keeps its own.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def main(folder: Path) -> None:
    record_self(folder / "init.pid")
    node = json.loads((folder / "node.json").read_text())
    socket.sethostname(node["name"])
    _mount_kernel_filesystems()
    for path in OVERLAID:
        keep_writes_private(Path(path))
    for path in KEPT_IN_NODE_FOLDER:
        bind(folder / path.lstrip("/"), Path(path))
    bind(Path(node["shared"]), Path(SHARED_FOLDER))
    for path, text in node["files"].items():
        Path(path).unlink(missing_ok=True)  # it may be a link to somewhere on the host
        Path(path).write_text(text)
    for name in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", name).write_text("1")
    mount("--make-rshared", "/")
    _supervise(node["services"])


def _mount_kernel_filesystems() -> None:
    hierarchies = [hierarchy.controllers for hierarchy in cgroups.hierarchies()]
    mount("-t", "proc", "proc", "/proc")
    mount("-t", "sysfs", "sysfs", "/sys")
    mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    if hierarchies == [""]:
        mount("-t", "cgroup2", "cgroup2", cgroups.ROOT)
        cgroups.hand_down(cgroups.ROOT)
    else:
        _mount_v1(hierarchies)
    for name, value in KUBELET_SYSCTLS.items():
        shown = Path("/run") / name.replace("/", ".")
        shown.write_text(f"{value}\n")
        if Path("/proc/sys", name).exists():
            mount("--bind", shown, Path("/proc/sys", name))


def _mount_v1(hierarchies: list[str]) -> None:
    mount("-t", "tmpfs", "tmpfs", cgroups.ROOT)
    for controllers in hierarchies:
        point = cgroups.ROOT / controllers.removeprefix("name=")
        point.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        mount("-t", "cgroup", "-o", options, "cgroup", point)
        if "," in controllers:
            for controller in controllers.split(","):
                (cgroups.ROOT / controller).symlink_to(point.name)


def _supervise(services: list[dict[str, Any]]) -> None:
    """Start each wanted service once the files that it waits for exist, and again when it ends. Reap orphans."""
    for folder in (WANTED_SERVICES, RUNNING_SERVICES):
        folder.mkdir()
    for service in services:
        (WANTED_SERVICES / f"{service['name']}.json").write_text(json.dumps(service))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    running: dict[int, dict[str, Any]] = {}
    not_before: dict[str, float] = {}
    while True:
        wanted = _wanted()
        for pid, service in running.items():
            if service not in wanted:
                os.kill(pid, signal.SIGKILL)
        names = {service["name"] for service in running.values()}
        waiting = [service for service in wanted if service["name"] not in names]
        for service in waiting:
            due = time.monotonic() >= not_before.get(service["name"], 0)
            if due and all(Path(path).exists() for path in service["after"]):
                running[_start(service)] = service
                (RUNNING_SERVICES / service["name"]).write_text(json.dumps(service))
        # A SIGCHLD from outside says that the wanted services have changed.
        signal.sigtimedwait([signal.SIGCHLD], 0.1 if waiting else 5)
        while pid := _reap():
            if ended := running.pop(pid, None):
                (RUNNING_SERVICES / ended["name"]).unlink(missing_ok=True)
                not_before[ended["name"]] = time.monotonic() + RESTART_SECONDS


def _wanted() -> list[dict[str, Any]]:
    services = []
    for file in sorted(WANTED_SERVICES.glob("*.json")):
        with suppress(FileNotFoundError, ValueError):
            services.append(json.loads(file.read_text()))
    return services


def _start(service: dict[str, Any]) -> int:
    log = (os.POSIX_SPAWN_OPEN, 1, f"/var/log/{service['name']}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    command = service["command"]
    return os.posix_spawnp(
        command[0],
        command,
        {"PATH": os.environ["PATH"], "TMPDIR": "/run"},
        file_actions=[log, (os.POSIX_SPAWN_DUP2, 1, 2)],
        setsigmask=[],
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
    )


def _reap() -> int:
    try:
        return os.waitpid(-1, os.WNOHANG)[0]
    except ChildProcessError:
        return 0


if __name__ == "__main__":
    main(Path(sys.argv[1]))
