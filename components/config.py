"""The settings of the stack that Pulumi is running."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env

from seatrial import stacks
from seatrial.errors import SeatrialError
from seatrial.settings import Settings, own_values, require_no_blank, require_some


@contextmanager
def reported() -> Iterator[None]:
    """Pulumi prints a RunError's message, and a traceback for anything else."""
    try:
        yield
    except SeatrialError as error:
        raise pulumi.RunError(str(error)) from None


def stack_settings() -> Settings:
    stack, project = pulumi.get_stack(), pulumi.get_project()
    source = f"stack {stack}"
    with reported():
        _check_file(stack, project)
        # All of it, not key by key, so that a misspelt key is seen.
        values = own_values({key: _decoded(text) for key, text in get_config_env().items()}, source, project)
        require_some(values, source)
        require_no_blank(values, source)
        return Settings.parse(values, source)


def _check_file(stack: str, project: str) -> None:
    """Pulumi passes on only one of two keys that mean the same, and nothing that stands outside `config`."""
    root = stacks.find_project(Path(pulumi.get_root_directory() or "."))
    if root and (file := stacks.stack_files(root).get(stack)):
        stacks.written_values(file, project)


def _decoded(text: str) -> Any:
    """Pulumi passes mappings and lists as JSON, and words as they are."""
    try:
        return json.loads(text) if text else None
    except (ValueError, RecursionError):
        return text
