"""The one finding on the limits of a run: what a sound site demands, and our objects did not meet."""

from collections.abc import Iterator

from seatrial.checks.cluster.api import API
from seatrial.checks.engine.failures import FailedCall, checks_in
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.limits import ANY_MIRROR
from seatrial.checks.report.wording import listed
from seatrial.names import RUN_LABEL

MOST_CHARACTERS = 600


@API.rule_on_failures("cluster.flags-needed")
def flags_needed(calls: list[FailedCall], snapshot: Snapshot) -> Iterator[Claim]:
    """A policy, a queue, a taint or a mirror keeps the test pods or jobs from running. That is not a fault of the
    cluster, so the run is inconclusive. The finding quotes each obstacle, and gives the flags to pass."""
    if not snapshot.limits:
        return
    said = {limit["cause"]: limit["said"][:MOST_CHARACTERS] for limit in reversed(snapshot.limits)}
    causes = list(dict.fromkeys(limit["cause"] for limit in snapshot.limits))
    flags = list(dict.fromkeys(flag for limit in snapshot.limits for flag in limit["flags"]))
    if sum(flag.startswith("--image-mirror") for flag in flags) > 1 and ANY_MIRROR in flags:
        flags.remove(ANY_MIRROR)

    fixes = []
    if flags:
        fixes.append(f"Check again with `{' '.join(flags)}`, or put the same under seatrial:check in the stack.")
    if any(flag.startswith("--image-mirror") for flag in flags):
        fixes.append("`seatrial artifacts` lists the images to copy there.")
    lifted = {limit["cause"] for limit in snapshot.limits if limit["flags"]}
    if unmet := [cause for cause in causes if cause not in lifted]:
        fixes.append(
            f"We know no flag that helps where {listed(unmet)}: try --label or --annotation, check in another "
            f"namespace with -n, or have an exception made for objects with the label {RUN_LABEL}."
        )
    yield Claim(
        subject="cluster",
        summary=f"The cluster could not be tested in full: {'; '.join(causes)}.",
        evidence=list(dict.fromkeys(said[cause] for cause in causes)),
        fix=" ".join(fixes),
        confidence="certain",
        severity="warning",
        inconclusive=True,
        checks=checks_in(call for call in calls if call.message.startswith(tuple(causes))),
    )
