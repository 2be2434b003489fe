"""The lab's cgroups, v1 or v2, beneath those of whoever starts it."""

import contextlib
import errno
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
V2_CONTROLLERS = {"cpu", "cpuset", "hugetlb", "io", "memory", "pids"}
V2_REQUIRED = {"cpu", "memory", "pids"}
# On v2 a cgroup that hands controllers down may hold no process itself, so they move into this child.
LEAF = "seatrial-init"


@dataclass(frozen=True)
class Mount:
    root: str
    point: str
    kind: str
    options: list[str]


@dataclass(frozen=True)
class Hierarchy:
    controllers: str  # as /proc/self/cgroup names them: "cpu,cpuacct", "name=systemd", or "" on v2
    own: Path


def mounts() -> list[Mount]:
    found = []
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        place, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        found.append(Mount(place.split()[3], place.split()[4], kind, options.split(",")))
    return found


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def hierarchies() -> list[Hierarchy]:
    found, v2 = [], is_v2()
    mounted = [m for m in mounts() if m.kind == ("cgroup2" if v2 else "cgroup") and m.point.startswith(str(ROOT))]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in mounted:
            if (not controllers) if v2 else set(controllers.split(",")) <= set(mount.options):
                own = Path(mount.point) / os.path.relpath(path, mount.root)
                found.append(Hierarchy(controllers, own.parent if own.name == LEAF else own))
                break
    return found


def delegation(name: str) -> list[str]:
    """A prefix for the command that starts the lab, where systemd must first hand over a v2 cgroup."""
    if not (is_v2() and Path("/run/systemd/system").exists() and shutil.which("systemd-run")):
        return []
    slices = [part for part in hierarchies()[0].own.parts if part.endswith(".slice")]
    above_user_manager = [part for part in slices if part.startswith(("user", "system", "machine"))] or slices
    inside = [f"--slice={above_user_manager[-1]}"] if slices else []
    return ["systemd-run", "--quiet", "--scope", "--collect", f"--unit={name}", "--property=Delegate=yes", *inside]


def make(parent: Hierarchy, name: str) -> Hierarchy:
    if not parent.controllers:
        hand_down(parent.own)
    child = parent.own / name
    child.mkdir(exist_ok=True)
    if "cpuset" in parent.controllers.split(","):  # a new v1 cpuset is empty, and admits no process
        for file in ("cpuset.cpus", "cpuset.mems"):
            (child / file).write_text((parent.own / file).read_text())
    return Hierarchy(parent.controllers, child)


def entering(own: list[Hierarchy]) -> list[str]:
    """A prefix for a command that is to run in these cgroups, and to see them as the root.

    It belongs after `unshare --pid --fork`. That leaves a process outside the pid namespace, which
    `hand_down` could not move out of the way from inside.
    """
    join_each = 'while [ "$1" != -- ]; do echo 0 > "$1/cgroup.procs" || exit; shift; done'
    script = f'{join_each}; exec unshare --cgroup "$@"'
    return ["sh", "-c", script, "sh", *(str(hierarchy.own) for hierarchy in own), "--"]


def hand_down(folder: Path) -> None:
    """Make a v2 cgroup's controllers available to its children."""
    offered = set((folder / "cgroup.controllers").read_text().split())
    if lacking := V2_REQUIRED - offered:
        raise OSError(f"the cgroup {folder} lacks the controllers {', '.join(sorted(lacking))}")
    wanted = " ".join(f"+{name}" for name in sorted(offered & V2_CONTROLLERS))
    is_root = not (folder / "cgroup.type").exists()
    for attempts_left in reversed(range(20)):
        if not is_root:
            _move_processes(folder, folder / LEAF)
        try:
            (folder / "cgroup.subtree_control").write_text(wanted)
            return
        except OSError as error:  # one of them forked meanwhile
            if error.errno != errno.EBUSY or not attempts_left:
                raise


def remove(folder: Path, seconds: float = 20) -> None:
    """Remove the lab's cgroup, and undo what `hand_down` did to its parent."""
    deadline = time.monotonic() + seconds
    while folder.exists():
        try:
            for path, _, _ in os.walk(folder, topdown=False):
                Path(path).rmdir()
        except OSError:  # the kernel is still letting go of its processes
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    parent, leaf = folder.parent, folder.parent / LEAF
    with contextlib.suppress(FileNotFoundError):  # systemd removes a scope with its last process
        if [child for child in parent.iterdir() if child.is_dir()] == [leaf]:
            control = parent / "cgroup.subtree_control"
            control.write_text(" ".join(f"-{name}" for name in control.read_text().split()))
            _move_processes(leaf, parent)
            leaf.rmdir()


def _move_processes(source: Path, target: Path) -> None:
    for pid in (source / "cgroup.procs").read_text().split():
        target.mkdir(exist_ok=True)
        with contextlib.suppress(ProcessLookupError):
            (target / "cgroup.procs").write_text(pid)
