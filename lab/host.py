"""Checks, before anything is built, that this machine can run the lab."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from seatrial.errors import UsageError
from seatrial.lab.inside.cgroups import mounts
from seatrial.lab.inside.node import PRIVATE_FOLDERS
from seatrial.names import cache_folder

COMMANDS = ("apt-get", "bash", "chroot", "dpkg-deb", "mount", "nsenter", "tar", "unshare")
GIGABYTES_TO_BUILD = 22  # more than half is in Go's caches
GIGABYTES_TO_RUN = 2


def require_fit(gigabytes: int) -> None:
    if found := list(problems(gigabytes)):
        listed = "".join(f"\n  {problem}" for problem in found)
        raise UsageError(
            f"this machine cannot run the lab:{listed}\n"
            "An existing cluster needs none of this: seatrial check --kubeconfig FILE"
        )


def problems(gigabytes: int) -> Iterator[str]:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        yield f"it needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
        return
    if absent := [command for command in COMMANDS if not shutil.which(command)]:
        yield f"it needs Debian or Ubuntu; these commands are missing: {', '.join(absent)}"
    if os.geteuid() != 0:
        yield "it needs root: run it with sudo"
    elif not absent and (refusal := _namespace_refusal()):
        yield f"it must be able to make namespaces (in a container, that takes --privileged): {refusal}"
    if not Path("/proc/sys/net/bridge").exists():
        yield "the kernel module br_netfilter is not loaded: run `modprobe br_netfilter`"
    if not Path("/sys/module/vxlan").exists():
        yield "the kernel module vxlan is not loaded: run `modprobe vxlan`"
    yield from _cache_problems(gigabytes)


def _namespace_refusal() -> str:
    tried = subprocess.run(
        ["unshare", "--mount", "--net", "--pid", "--fork", "true"], capture_output=True, text=True, timeout=10
    )
    return tried.stderr.strip() if tried.returncode else ""


def _cache_problems(gigabytes: int) -> Iterator[str]:
    cache = cache_folder()
    existing = next(folder for folder in (cache, *cache.parents) if os.path.exists(folder))  # noqa: PTH110
    elsewhere = "set SEATRIAL_CACHE to another folder"
    if (free := shutil.disk_usage(existing).free / 1e9) < gigabytes:
        yield f"it needs {gigabytes} GB of disk for {cache}, and {free:.1f} GB are free: make room, or {elsewhere}"
    if hidden := next((folder for folder in PRIVATE_FOLDERS if cache.is_relative_to(folder)), None):
        yield f"each node has its own {hidden}, and would not see {cache}: {elsewhere}"
    if any(character in str(cache) for character in ":, "):
        yield f"container mounts cannot have a space, comma or colon in their path, as {cache} has: {elsewhere}"
    holder = max((m for m in reversed(mounts()) if existing.is_relative_to(m.point)), key=lambda m: len(m.point))
    if holder.kind in ("overlay", "nfs", "nfs4"):
        yield f"containers cannot be stored on {holder.kind}, where {cache} is: {elsewhere}"
