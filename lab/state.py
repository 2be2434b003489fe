"""A lab's folder, and reaching into the lab that runs from it."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from seatrial.errors import SeatrialError, UsageError, suggest
from seatrial.kube import Kube
from seatrial.lab.plan import Node, Plan
from seatrial.names import cache_folder
from seatrial.processes import Process

CONTEXT = "seatrial-lab"
STACK = "lab"
STACKS = (STACK, "lab-full")  # those that run on the lab


class Lab:
    """The lab that SEATRIAL_LAB names. Several can run side by side."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or os.environ.get("SEATRIAL_LAB") or "default"
        if not re.fullmatch(r"\w[\w-]{0,39}", self.name, re.ASCII):
            raise UsageError(f"SEATRIAL_LAB should be a short name of letters, digits and '-', not {self.name!r}")
        self.folder = cache_folder() / "labs" / self.name
        self.kubeconfig = self.folder / "kubeconfig"
        self.bin = self.folder / "bin"
        self.shared = self.folder / "shared"
        self.cgroup = f"seatrial-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}"

    def read(self, record: str) -> Any:
        """A record of the lab, or None before it is written."""
        try:
            return json.loads((self.folder / f"{record}.json").read_text())
        except FileNotFoundError:
            return None

    def write(self, record: str, value: Any) -> None:
        draft = self.folder / f"{record}.draft"
        draft.write_text(json.dumps(value, indent=1))
        draft.replace(self.folder / f"{record}.json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with (file := self.folder.with_suffix(".lock")).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.fstat(lock.fileno()).st_nlink:  # its last holder has just removed it
                    raise BlockingIOError
            except BlockingIOError:
                raise SeatrialError("another seatrial command is changing this lab: let it finish") from None
            try:
                yield
            finally:
                file.unlink()

    @property
    def supervisor(self) -> Process | None:
        return Process.load(self.folder / "supervisor.pid")

    @property
    def running(self) -> bool:
        return self.supervisor is not None and self.read("started") is not None

    def require_running(self, stack: str | None = None) -> None:
        start = "seatrial lab up" if stack in (None, STACK) else f"seatrial lab up --stack {stack}"
        if not self.running:
            raise UsageError(f"the lab is not running: start it with `{start}`")
        if stack and stack != self.stack:
            raise UsageError(f"the lab is running for stack {self.stack}: run `seatrial lab down`, and then `{start}`")

    @property
    def plan(self) -> Plan:
        return Plan(**self.read("plan"))

    @property
    def stack(self) -> str:
        """The stack that it was last started for."""
        return self.read("stack") or STACK

    @cached_property
    def kube(self) -> Kube:
        return Kube(self.kubeconfig, CONTEXT)

    def node(self, name: str) -> Node:
        nodes = {node.name: node for node in self.plan.nodes}
        if name not in nodes:
            raise UsageError(f"the lab has no node {name}; {suggest(name, nodes)}")
        return nodes[name]

    def node_folder(self, name: str) -> Path:
        return self.folder / "nodes" / name

    def _init(self, name: str) -> Process:
        init = Process.load(self.node_folder(self.node(name).name) / "init.pid")
        if not init:
            raise SeatrialError(f"{name} is not running; see {self.folder / 'supervisor.log'}")
        return init

    def path_on(self, name: str, path: str | Path) -> Path:
        """Where the host finds a file of a node."""
        return Path(f"/proc/{self._init(name).pid}/root{path}")

    def command_on(self, name: str, command: list[str]) -> list[str]:
        """The host command that runs `command` on a node."""
        namespaces = ["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]
        path = self.read("fabric")["path"]
        return ["nsenter", "--target", str(self._init(name).pid), *namespaces, "env", "-i", f"PATH={path}", *command]

    def run_on(self, name: str, *command: str) -> str:
        done = subprocess.run(
            self.command_on(name, list(command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
        if done.returncode:
            raise SeatrialError(f"`{shlex.join(command)}` failed on {name}: {done.stderr.strip()}")
        return done.stdout
