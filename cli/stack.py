"""Drives the project's Pulumi program through the Automation API."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pulumi import automation

from seatrial.cli.terminal import printable, say
from seatrial.errors import SeatrialError, UsageError

Output = Callable[[str], None]


class Stack:
    def __init__(self, name: str, project: Path) -> None:
        if not shutil.which("pulumi"):
            raise UsageError("there is no `pulumi` on PATH: see https://www.pulumi.com/docs/install/")
        self._name = name
        env = {"PULUMI_PYTHON_CMD": sys.executable}
        if not _has_backend():
            say("Pulumi is not logged in, so the state is kept in ~/.pulumi, as after `pulumi login --local`.")
            env["PULUMI_BACKEND_URL"] = "file://~"
        with self._errors("open the stack"):
            options = automation.LocalWorkspaceOptions(env_vars=env)
            self._stack = automation.create_or_select_stack(name, work_dir=str(project), opts=options)

    def preview(self, output: Output, *, expect_no_changes: bool = False) -> bool:
        """Whether anything would change."""
        with self._errors("preview"):
            result = self._stack.preview(on_output=_lines(output), expect_no_changes=expect_no_changes, color="never")
        return any(operation != "same" for operation in result.change_summary)

    def up(self, output: Output) -> None:
        with self._errors("update"):
            self._stack.up(on_output=_lines(output), color="never")

    def destroy(self, output: Output) -> None:
        with self._errors("destroy"):
            self._stack.destroy(on_output=_lines(output), color="never")

    @contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except automation.ConcurrentUpdateError:
            raise SeatrialError(
                f"stack {self._name} is locked by another update. If that was killed: pulumi cancel -s {self._name}"
            ) from None
        except automation.CommandError as error:
            # Its text repeats all of stdout, which the user has just seen.
            reason = str(error).rpartition("stderr:")[2].strip().removeprefix("error: ")
            raise SeatrialError(f"Pulumi could not {doing}" + (f": {reason}" if reason else "; see above")) from None


def _lines(output: Output) -> Output:
    return lambda line: output(printable(line))


def _has_backend() -> bool:
    if os.environ.keys() & {"PULUMI_BACKEND_URL", "PULUMI_ACCESS_TOKEN"}:
        return True
    home = os.environ.get("PULUMI_CREDENTIALS_PATH") or os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi"
    try:
        return bool(json.loads(Path(home, "credentials.json").read_text()).get("current"))
    except FileNotFoundError:
        return False
