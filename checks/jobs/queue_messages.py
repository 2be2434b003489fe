"""What Kueue writes in the conditions of a Workload."""

import re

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
UNCOVERED = re.compile(r"resource (\S+) unavailable in ClusterQueue")
PREEMPTOR = re.compile(r"\(UID: ([\w-]+)")


def fits_no_flavor(message: str, reason: str = "") -> bool:
    if reason in ("ExceedsMaxQuota", "NoMatchingFlavor"):
        return True
    for pod_set in message.split("couldn't assign flavors to pod set ")[1:]:
        never = {name for names in NEVER_IN_FLAVOR.findall(pod_set) for name in names if name}
        if UNCOVERED.search(pod_set) or (never and never == set(FLAVOR.findall(pod_set))):
            return True
    return False


def is_refusal(message: str, reason: str) -> bool:
    return not CLOSED.search(message) and (reason in ("Inadmissible", "Misconfigured") or bool(REFUSED.search(message)))
