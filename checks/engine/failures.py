"""Our own calls that failed, as evidence. An observer keeps the error, and judges nothing.

An error ends its check, or is kept under "incomplete". A rule may then find a fault of the cluster in it. What is only
a limit of this run is no finding: the check's summary says what lifts it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from seatrial.checks.engine.rule import BUG
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.pod_records import KUBELET_CALL
from seatrial.names import PULL_SECRET, REGISTRY_NAMESPACE

# What an error shows of a limit of this run, and what lifts that limit.
LIMITS = {
    rf'secrets "{PULL_SECRET}" is forbidden|is forbidden: .* namespace "{REGISTRY_NAMESPACE}"': "`seatrial rbac check "
    "--registry` prints the roles that allow this. To leave the registry out, give --skip registry.",
    r'is forbidden: User ".*" cannot ': "An administrator can allow this: see `seatrial rbac --help`.",
    r"(?i)HTTP 429|too many requests": "The API server throttles this account. Check again when it is quieter, or "
    "give the account a FlowSchema with a higher priority level.",
    r"(?i)upgrade request required": "A proxy before the API server must "
    "let WebSockets through. Allow them there, or use a kubeconfig that goes around it.",
    r"(exec|portforward) gave no result": "If the node is only busy, give --patience 3. Otherwise let WebSockets "
    "through to the API server, and let that reach TCP port 10250 of the node.",
    r"quota of \S+ (is full|has no room)|exceeded quota": "Raise the quota, or check in another namespace with -n.",
}


@dataclass(frozen=True, kw_only=True)
class FailedCall:
    check: str
    what: str  # the node, namespace or job that went untested; empty for the whole check
    message: str
    node: str | None  # if the API server had to pass the call on to a kubelet


def failed_calls(snapshot: Snapshot) -> list[FailedCall]:
    calls = []
    for check, observation in sorted(snapshot.checks.items()):
        errors = {"": observation.reason} if observation.outcome == "error" else observation.seen.get("incomplete", {})
        for what, message in errors.items():
            if not message.startswith(BUG):
                through = KUBELET_CALL.search(message)
                calls.append(FailedCall(check=check, what=what, message=message, node=through[1] if through else None))
    return calls


def matching(calls: Iterable[FailedCall], pattern: str) -> list[FailedCall]:
    return [call for call in calls if re.search(pattern, call.message)]


def checks_in(calls: Iterable[FailedCall]) -> list[str]:
    return sorted({call.check for call in calls})


def with_remedy(summary: str) -> str:
    """The summary of a check that could not finish, and what lifts the limit that it names."""
    remedy = next((text for pattern, text in LIMITS.items() if re.search(pattern, summary)), None)
    return f"{summary.removesuffix('.')}. {remedy}" if remedy else summary
