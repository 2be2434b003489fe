"""The settings of the stack that Pulumi is running."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pulumi
from pulumi.runtime.config import get_config_env

from seatrial.errors import SeatrialError
from seatrial.settings import Settings, own_values


@contextmanager
def reported() -> Iterator[None]:
    """Pulumi prints a RunError's message, and a traceback for anything else."""
    try:
        yield
    except SeatrialError as error:
        raise pulumi.RunError(str(error)) from None


def stack_settings() -> Settings:
    # All of it, not key by key, so that a misspelt key is seen.
    with reported():
        values = {name: _decoded(text) for name, text in own_values(get_config_env()).items()}
        return Settings.parse(values, f"stack {pulumi.get_stack()}")


def _decoded(text: str) -> Any:
    """Pulumi passes mappings and lists as JSON, and words as they are."""
    try:
        return json.loads(text) if text else None
    except ValueError:
        return text
