"""Every rule. Each is a pure function of a snapshot."""

from seatrial.checks.rule import rules_in
from seatrial.checks.rules import (
    changes,
    cluster,
    cni,
    dns,
    drift,
    gpu,
    gpu_coverage,
    hosts,
    install,
    mesh,
    network,
    operators,
    policy,
    registry,
    runtimes,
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
    runtimes,
    mesh,
    registry,
    storage,
    gpu,
    training,
    smoke,
    gpu_coverage,
    drift,
)
INSTALL_RULES = rules_in(install, changes)
