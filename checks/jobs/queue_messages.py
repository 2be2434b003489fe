"""What Kueue writes in the conditions of a Workload."""

import re

from seatrial.checks.harness.cohorts import thousandths

NO_LOCAL_QUEUE = re.compile(r"LocalQueue \S* (doesn't exist|is terminating or missing)")
CLOSED = re.compile(r"(Local|Cluster)Queue \S* (doesn't exist|not found|is inactive|is stopped|is terminating)")
SHUT_OUT = "doesn't match ClusterQueue selector"
REFUSED = re.compile(rf"{SHUT_OUT}|resources validation failed|didn't satisfy LimitRange")
POD_SET = re.compile(r"couldn't assign flavors to pod set ([\w.-]+)")
# Why a pod set does not get a flavor. Only "insufficient unused quota" passes as other jobs end.
FLAVOR = re.compile(r'\b[fF]lavor "?([\w.-]*\w)')
NEVER_IN_FLAVOR = re.compile(
    r"(?:insufficient quota for \S+ in|untolerated taint .*? in) flavor ([\w.-]*\w)"
    r"|flavor ([\w.-]*\w) (?:doesn't match node affinity|not found)"
    r'|Flavor "([\w.-]+)" (?:does not support|supports only|does not contain the requested level)'
)
MAXIMUM = re.compile(r"insufficient quota for (\S+) in flavor \S+ .*?> maximum capacity \(([\w.]+)\)")
AFTER_OTHER_PODS = re.compile(r"current podset request \(([\w.]+)\) > maximum capacity \(([\w.]+)\)")
UNCOVERED = re.compile(r"resource (\S+) unavailable in ClusterQueue")
PREEMPTOR = re.compile(r"\(UID: ([\w-]+)")


def may_fit_another_way(message: str, *, can_shrink: bool) -> bool:
    """Kueue found it too large, but only at its full size, or with the flavors that its other pods got this time."""
    if can_shrink:
        return "insufficient quota" in message
    fits_alone = any(thousandths(own) <= thousandths(most) for own, most in AFTER_OTHER_PODS.findall(message))
    return fits_alone and len(set(FLAVOR.findall(message))) > 1


def fits_no_flavor(message: str, reason: str = "", *, can_shrink: bool = False) -> bool:
    if may_fit_another_way(message, can_shrink=can_shrink):
        return bool(UNCOVERED.search(message))
    if reason in ("ExceedsMaxQuota", "NoMatchingFlavor"):
        return True
    for pod_set in message.split("couldn't assign flavors to pod set ")[1:]:
        never = {name for names in NEVER_IN_FLAVOR.findall(pod_set) for name in names if name}
        if UNCOVERED.search(pod_set) or (never and never == set(FLAVOR.findall(pod_set))):
            return True
    return False


def is_refusal(message: str, reason: str) -> bool:
    return not CLOSED.search(message) and (reason in ("Inadmissible", "Misconfigured") or bool(REFUSED.search(message)))
