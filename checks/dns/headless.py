"""dns.headless: whether the name of a pod under a headless Service resolves."""

from collections.abc import Iterator

from seatrial.checks.cluster.pod_starts import PROBED
from seatrial.checks.dns.lookups import (
    LOOKUPS,
    TO_LOOK_UP,
    Lookups,
    failing_only,
    look_up,
    lookup_line,
    summarize,
    whole_round,
)
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped, where
from seatrial.checks.harness.run import Run
from seatrial.checks.report.wording import at_most


def observe(run: Run) -> Lookups:
    """From every node, resolves another pod's name under a headless Service. Ranks find each other by such names."""
    return look_up(run, "pod")


HEADLESS = Check(
    id="dns.headless",
    statement="every node resolves pod names",
    observe=observe,
    summarize=summarize,
    rights=TO_LOOK_UP,
    order=3,
)
PROBED.include(HEADLESS, part=lambda seen: seen)
LOOKUPS.include(HEADLESS, part=lambda seen: seen)


@HEADLESS.rule("dns.pod-names-fail")
def pod_names_fail(seen: Lookups, snapshot: Snapshot) -> Iterator[Claim]:
    """Service names resolve, and the names of pods under a headless Service do not."""
    missing = failing_only(whole_round(snapshot), kind="pod", outcome="not found", working_kind="short")
    for subject, own in grouped(missing, seen["resolvers"], "from").items():
        yield Claim(
            subject=subject,
            summary=f"Pod names do not resolve on {where(subject)}, while Service names do.",
            evidence=[*at_most(map(lookup_line, own)), "the pods are Ready, and their headless Service lists them"],
            fix="Take `noendpoints` out of the Corefile, and make sure that the DNS server may watch EndpointSlices.",
            confidence="likely",
            takes=[Loss.NAMES],
            node_count=len(own),
        )
