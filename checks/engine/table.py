"""Finds every check, so that a new one is one file in the folder of its id's prefix."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from seatrial import checks
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rule import Rule
from seatrial.checks.engine.snapshot import Snapshot

API = "cluster.api"  # which reports a cluster that cannot be reached
HOSTS = "cluster.hosts"  # which says whether the machines themselves were read
CONTROLLERS = "cluster.controllers"  # if it fails, every check that creates objects is blocked
SMOKE = "smoke.pytorch"  # without whose job a whole run cannot pass
# In the order of the report. Any other prefix comes before the last.
PREFIXES = (
    "cluster",
    "stack",
    "parts",
    "network",
    "dns",
    "webhook",
    "mesh",
    "operator",
    "queue",
    "registry",
    "storage",
    "gpu",
    "smoke",
)
FOLDERS_WITHOUT_CHECKS = (
    "engine",
    "files",
    "guard",
    "harness",
    "jobs",
    "preflight",
    "probe",
    "redaction",
    "report",
    "spec",
    "watch",
)


@cache
def all_checks() -> dict[str, Check[Any]]:
    """By id, in the order of the report."""
    found: set[Check[Any]] = set()
    for folder in pkgutil.iter_modules(checks.__path__):
        if folder.ispkg and folder.name not in FOLDERS_WITHOUT_CHECKS:
            package = import_module(f"{checks.__name__}.{folder.name}")
            for file in pkgutil.iter_modules(package.__path__):
                module = import_module(f"{package.__name__}.{file.name}")
                found.update(each for each in vars(module).values() if isinstance(each, Check))
    return {check.id: check for check in sorted(found, key=_place)}


@cache
def all_rules() -> list[Rule[Snapshot]]:
    """Each once, though a group's rules belong to several checks."""
    return list(dict.fromkeys(rule for check in all_checks().values() for rule in check.rules))


def _place(check: Check[Any]) -> tuple[float, str, int, str]:
    prefix = check.id.partition(".")[0]
    position = PREFIXES.index(prefix) if prefix in PREFIXES else len(PREFIXES) - 1.5
    return position, prefix, check.order, check.id
