"""Every rule. Each is a pure function of a snapshot."""

from seatrial.checks.rule import Rule
from seatrial.checks.rules import cluster, dns, gpu, network, smoke

RULES = [
    each for module in (cluster, network, dns, gpu, smoke) for each in vars(module).values() if isinstance(each, Rule)
]
