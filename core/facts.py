"""What the installer publishes for the teams: its format, and reading it back."""

import json
from typing import Any

from pydantic import ValidationError

from seatrial.kube import CONFIG_MAPS, Forbidden, Kube
from seatrial.settings import Settings

NAMESPACE = "kube-public"
NAME = "seatrial-facts"
KEY = "facts.json"
ALL_NAMESPACES = "*"


def describe(settings: Settings, stack: str) -> dict[str, Any]:
    """The facts, less their date."""
    # A waiver is for whoever runs with the stack: it must not hide a finding from everyone else.
    private: Any = {"cluster": True, "waivers": True, "mirror": {"files"}}
    private |= {part: {"values", "operator_values"} for part in ("network", "gpu", "mesh", "storage")}
    public = settings.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=private)
    watches = {name: ALL_NAMESPACES for name, part in settings.operators.by_name().items() if part.installed}
    return {"schema": 1, "stack": stack, "settings": public, "watches": watches}


def read(kube: Kube) -> dict[str, Any]:
    """The published facts; empty if there are none that we may read."""
    try:
        published = kube.find(CONFIG_MAPS, NAME, NAMESPACE) or {}
        facts = json.loads(published["data"][KEY])
    except (Forbidden, KeyError, ValueError):
        return {}
    return facts if isinstance(facts, dict) else {}


def settings_from(facts: dict[str, Any], stack: Settings | None = None) -> Settings:
    """The stack file's settings, with the facts filling in the sections that it leaves out."""
    try:
        # A newer installer may have published settings that this version does not know.
        published = Settings.model_validate(facts.get("settings"), extra="ignore")
    except ValidationError:
        published = Settings()
    stated = stack.model_fields_set if stack else ()
    return published.model_copy(update={name: getattr(stack, name) for name in stated})
