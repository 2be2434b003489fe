"""Drives the project's Pulumi program through the Automation API."""

import json
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pulumi import automation

from seatrial import artifacts, downloads, stacks
from seatrial.cli.terminal import printable, say
from seatrial.errors import SeatrialError, UsageError
from seatrial.processes import Process, ending_with_us

Output = Callable[[str], None]
Events = Callable[[automation.EngineEvent], None] | None
TEAM_LIMITS = re.compile(r"seatrial:index:Team\$kubernetes:[^:]+:(LimitRange|NetworkPolicy|ResourceQuota)::")
# A refresh prints lines for every object. What it found is shown by the steps that follow it.
REFRESH_PROGRESS = re.compile(r"^ [ ~] +\S+ \S+ refresh(ing)?\b(?!.*(error|warning|failed))")
# The stack's own line repeats its latest warning, which the diagnostics at the end hold too.
REPEATED_WARNING = re.compile(r"^ [ ~] +pulumi:pulumi:Stack \S+ refresh(ing)? (\(\S+\) )?warning: ")
UNCHANGED_OBJECT = re.compile(r" {4}\S+:\S+:\S+ \S+\s*$")
DOTS = re.compile(r"@ previewing ")
PLANNED_STEP = re.compile(r" [-+~]{1,2} +\S+:\S+:\S+ \S+ (create|update|replace|delete)\b")


class Stack:
    def __init__(self, name: str, project: Path, *, create: bool) -> None:
        if not shutil.which("pulumi"):
            raise UsageError("there is no `pulumi` on PATH: see https://www.pulumi.com/docs/install/")
        env = {"PULUMI_PYTHON_CMD": sys.executable}
        if not stacks.names_a_backend(project) and not _is_logged_in():
            say("Pulumi is not logged in, so the state is kept in ~/.pulumi, as after `pulumi login --local`.")
            env["PULUMI_BACKEND_URL"] = "file://~"
        with self._errors("open the stack"):
            options = automation.LocalWorkspaceOptions(env_vars=env)
            select = automation.create_or_select_stack if create else automation.select_stack
            try:
                self._stack = select(name, work_dir=str(project), opts=options)
            except automation.StackNotFoundError:
                raise UsageError(
                    f"Pulumi has no state for stack {name}: log in to where it was installed from"
                ) from None

    def install_plugin_from(self, mirror: str) -> None:
        """Or Pulumi would download it."""
        wanted, workspace = version("pulumi-kubernetes"), self._stack.workspace
        with self._errors("install its plugin"):
            if shutil.which("pulumi-resource-kubernetes") or ("kubernetes", wanted) in (
                (each.name, each.version) for each in workspace.list_plugins()
            ):
                return
            with tempfile.TemporaryDirectory() as folder, chdir(workspace.work_dir):
                (file := Path(folder, "plugin.tar.gz")).write_bytes(downloads.obtain(artifacts.plugin(), mirror))
                arguments = ["plugin", "install", "resource", "kubernetes", wanted, "--file", str(file)]
                workspace.pulumi_command.run(arguments, folder, {})

    def contexts(self) -> set[str | None]:
        """Those through which its objects were made."""
        with self._errors("read the state"):
            resources = self._state()["deployment"].get("resources") or []
        return {each["inputs"].get("context") for each in resources if each["type"] == "pulumi:providers:kubernetes"}

    def has_been_installed(self) -> bool:
        with self._errors("read the state"):
            return bool(self._state()["deployment"].get("resources"))

    def preview(self, output: Output, events: Events = None, *, expect_no_changes: bool = False) -> bool:
        """Whether anything would change."""
        with self._errors("preview"):
            result = self._stack.preview(
                on_output=_lines(output),
                on_event=events,
                expect_no_changes=expect_no_changes,
                refresh=True,
                color="never",
            )
        return any(operation != "same" for operation in result.change_summary)

    def up(self, output: Output, events: Events = None) -> None:
        with self._errors("update"):
            self._resuming(
                lambda: self._stack.up(on_output=_lines(output), on_event=events, refresh=True, color="never")
            )

    def preview_destroy(self, output: Output) -> None:
        with self._errors("preview"):
            self._stack.preview_destroy(on_output=_lines(output), color="never", show_secrets=False)

    def destroy(self, output: Output) -> None:
        with self._errors("destroy"):
            self._resuming(self._retain_team_limits)
            self._resuming(lambda: self._stack.destroy(on_output=_lines(output), color="never"))

    def _retain_team_limits(self) -> None:
        """A destroy follows the state and not the program, and a state may not say that these stay."""
        state = self._state()
        limits = [each for each in state["deployment"].get("resources") or [] if TEAM_LIMITS.search(each["urn"])]
        if all(each.get("retainOnDelete") for each in limits):
            return
        for each in limits:
            each["retainOnDelete"] = True
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "state.json")).write_text(json.dumps(state))
            self._pulumi("stack", "import", "--file", str(file))

    def _state(self) -> dict[str, Any]:
        """With its secrets still encrypted, which the Automation API's export does not offer."""
        state: dict[str, Any] = json.loads(self._pulumi("stack", "export"))
        return state

    def _pulumi(self, *arguments: str) -> str:
        workspace = self._stack.workspace
        command = [*arguments, "--stack", self._stack.name]
        return workspace.pulumi_command.run(command, workspace.work_dir, workspace.env_vars).stdout

    def _resuming(self, operation: Callable[[], object]) -> None:
        """An update that was killed leaves its lock, and a state that lags behind the cluster."""
        try:
            operation()
        except automation.CommandError as error:
            if not _locked_only_by_the_dead(str(error)):
                raise
            say("The last update was killed. Resuming it.")
            self._stack.cancel()
            self._stack.refresh(clear_pending_creates=True)
            operation()

    @contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        """Every call to Pulumi is made inside this, so none of its processes outlives the call."""
        try:
            with ending_with_us():
                yield
        except automation.CommandError as error:
            # Its text repeats all of stdout, which the user has just seen.
            reason = str(error).rpartition("stderr:")[2].strip().removeprefix("error: ")
            failure = UsageError if "passphrase" in reason else SeatrialError
            raise failure(f"Pulumi could not {doing}" + (f": {reason}" if reason else "; see above")) from None


def _locked_only_by_the_dead(message: str) -> bool:
    """Only a process of this machine can be known to be dead."""
    holders = re.findall(r"created by \S*@(\S+) \(pid (\d+)\)", message)
    return bool(holders) and all(host == socket.gethostname() and not _is_alive(int(pid)) for host, pid in holders)


def _is_alive(pid: int) -> bool:
    if sys.platform == "linux":
        return Process.find(pid) is not None
    return True


def _lines(output: Output) -> Output:
    planned: set[str] = set()  # Pulumi prints a step again when it has worked out its outputs

    def show(line: str) -> None:
        is_noise = any(noise.match(line) for noise in (REFRESH_PROGRESS, REPEATED_WARNING, UNCHANGED_OBJECT, DOTS))
        if is_noise or line in planned:
            return
        if PLANNED_STEP.match(line):
            planned.add(line)
        output(printable(line))

    return show


def _is_logged_in() -> bool:
    if os.environ.keys() & {"PULUMI_BACKEND_URL", "PULUMI_ACCESS_TOKEN"}:
        return True
    home = os.environ.get("PULUMI_CREDENTIALS_PATH") or os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi"
    try:
        return bool(json.loads(Path(home, "credentials.json").read_text()).get("current"))
    except FileNotFoundError:
        return False
