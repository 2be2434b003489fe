"""`seatrial schema`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from seatrial import stacks
from seatrial.cli.stack_schema import stack_schema
from seatrial.cli.terminal import say, show_verbatim

FILE = "seatrial.schema.json"


def schema(
    to_stdout: Annotated[bool, typer.Option("--print", help="Print it, and write nothing. Needs no project.")] = False,
) -> None:
    """Write the JSON Schema of a stack file. It goes beside the project, for editors. Run it after an upgrade."""
    if to_stdout:
        show_verbatim(_text(), end="")
        return
    project = stacks.require_project()
    say(f"Wrote {write_schema(project)}.")
    for file in sorted(stacks.stack_files(project).values()):
        if FILE.encode() not in file.read_bytes():
            say(f"To use it for {file.name}, begin that file with this line: {schema_link(file, project).strip()}")


def write_schema(project: Path) -> Path:
    (project / FILE).write_text(_text(), "utf-8")
    return project / FILE


def schema_link(stack_file: Path, project: Path) -> str:
    """The comment by which the YAML language server, and so most editors, find the schema."""
    return f"# yaml-language-server: $schema={Path(os.path.relpath(project / FILE, stack_file.parent)).as_posix()}\n"


def _text() -> str:
    return json.dumps(stack_schema(), indent=2) + "\n"
