"""Every rule. Each is a pure function of a snapshot."""

from types import ModuleType

from seatrial.checks.rule import Rule
from seatrial.checks.rules import (
    cluster,
    cni,
    dns,
    gpu,
    hosts,
    install,
    mesh,
    network,
    operators,
    policy,
    registry,
    smoke,
    storage,
    traffic,
    training,
    webhooks,
)


def _rules_in(*modules: ModuleType) -> list[Rule]:
    return [each for module in modules for each in vars(module).values() if isinstance(each, Rule)]


RULES = _rules_in(
    cluster,
    hosts,
    cni,
    network,
    traffic,
    policy,
    dns,
    webhooks,
    operators,
    mesh,
    registry,
    storage,
    gpu,
    training,
    smoke,
)
INSTALL_RULES = _rules_in(install)
