"""Every rule on which the preview stops."""

from seatrial.checks.engine.rule import rules_in
from seatrial.checks.preflight import changes, install, queues

INSTALL_RULES = rules_in(install, changes, queues)
