"""What a run did and did not test.

An observer lists what it left out under "untested" where that is normal, as with a busy GPU, and under "incomplete"
where it was kept from its work, as by a quota. The second makes the verdict inconclusive. It may also give the
cluster's "node_count", the nodes that it "probed", and the parts that it found to be "simulated". Under
"compared" it gives each namespace that got no trial of its own, with the one like it that did.
"""

from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.report.results import ONLY_COMPARED, CheckResult, Coverage, Gap
from seatrial.checks.report.wording import listed
from seatrial.kube import Object


def of(snapshot: Snapshot, results: tuple[CheckResult, ...]) -> Coverage:
    gaps = []
    for result in results:
        if snapshot.checks[result.id].outcome != "observed":
            gaps.append(Gap(result.id, "", result.summary))
        gaps += [Gap(result.id, what, why) for what, why in _left_out(snapshot.checks[result.id].seen).items()]
    seen = [observation.seen for observation in snapshot.checks.values()]
    nodes = next((each["node_count"] for each in seen if "node_count" in each), None)
    probed = {node for each in seen for node in each.get("probed", [])}
    return Coverage(nodes, len(probed), tuple(snapshot.namespaces), tuple(gaps))


def remark(seen: Object) -> str:
    left_out = _left_out(seen)
    return f"; not tested: {listed(f'{what} ({why})' for what, why in left_out.items())}" if left_out else ""


def _left_out(seen: Object) -> dict[str, str]:
    compared = {name: f"{ONLY_COMPARED} {other}" for name, other in seen.get("compared", {}).items()}
    return {**seen.get("incomplete", {}), **seen.get("untested", {}), **compared}
