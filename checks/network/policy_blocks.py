"""The rule that network.policy and network.pairs share, since either may be the only one that ran."""

from collections.abc import Iterator

from seatrial.checks.engine.check import Group
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed
from seatrial.checks.network.pairs import PAIRS, Pairs
from seatrial.checks.network.paths import path_line
from seatrial.checks.network.policy import POLICY, PolicyPath, are_policies_enforced, is_forbidden
from seatrial.checks.network.policy_fixes import allow_command
from seatrial.checks.report.wording import listed


def _as_policy_paths(seen: Pairs) -> list[PolicyPath]:
    """network.pairs does not report the high port, so that counts as working."""
    return [
        {
            "from": path["from"],
            "to": path["to"],
            "outcome": path["outcome"],
            "high": "ok",
            "barred": path["barred"],
            "namespace": seen["namespace"],
        }
        for path in seen["paths"]
    ]


POLICED = Group[list[PolicyPath]]()
POLICED.include(POLICY, part=lambda seen: seen["paths"])
POLICED.include(PAIRS, part=_as_policy_paths)


@POLICED.rule("network.policy-blocks")
def policy_blocks(seen: dict[str, list[PolicyPath]], snapshot: Snapshot) -> Iterator[Claim]:
    """A network policy blocks all traffic between a job's pods, or the random ports that they use after the
    rendezvous."""
    paths = seen.get(POLICY.id) or seen.get(PAIRS.id, [])
    policy, pairs = POLICY.seen(snapshot), PAIRS.seen(snapshot)
    for namespace in sorted({path["namespace"] for path in paths}):
        own = [path for path in paths if path["namespace"] == namespace]
        closed = [path for path in failed(own) if is_forbidden(snapshot, path)]
        closed_high = [path for path in failed(own, "high") if is_forbidden(snapshot, path, "high")]
        blocking = []
        if closed:
            blocking += closed[0]["barred"]["outcome"]
        if closed_high:
            blocking += closed_high[0]["barred"]["high"]
        if not blocking:
            continue

        names = listed(sorted({each["name"] for each in blocking}))
        reasons = dict.fromkeys(
            f"{each['name']} allows no such {each['direction']} for a job's pods" for each in blocking
        )
        can_rendezvous = not closed and any(path["outcome"] == "ok" for path in closed_high)
        if policy and can_rendezvous:
            summary = f"The network policy {names} lets ranks in {namespace} meet, and then blocks their random ports."
            example = f"the rendezvous port works, and port {policy['port']} fails"
        else:
            summary = f"The network policy {names} keeps the pods of a job in {namespace} apart."
            example = path_line((closed or closed_high)[0])
        checks = [POLICY.id]
        if closed and pairs and pairs["namespace"] == namespace:
            checks.append(PAIRS.id)
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=summary,
            evidence=[*reasons, example],
            fix=f"Let the pods of {namespace} reach each other on every port.",
            confidence="certain" if can_rendezvous or are_policies_enforced(snapshot) else "likely",
            takes=[Loss.TRAFFIC, Loss.RANDOM_PORTS] if closed else [Loss.RANDOM_PORTS],
            fix_command=allow_command(namespace, blocking, {"peers": [{"podSelector": {}}]}),
            checks=checks,
        )
