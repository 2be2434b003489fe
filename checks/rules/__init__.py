"""Every rule. Each is a pure function of a snapshot."""

from seatrial.checks.rule import rules_in
from seatrial.checks.rules import (
    changes,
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

RULES = rules_in(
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
INSTALL_RULES = rules_in(install, changes)
