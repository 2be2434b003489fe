"""Whether what the ranks of a smoke job have learnt is right."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from seatrial.checks.engine.check import Group
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.smoke.records import RankResult, Submitted, kind_name, nodes_of, results

LOSS_MUST_FALL_TO = 0.5  # of its first value
TOLERANCE = 1e-9  # the job computes in float64
VERIFIED = Group[Submitted[Any]]()  # the checks whose ranks each give a RankResult


def has_trained(seen: Submitted[Any]) -> bool:
    return any(map(results, seen["jobs"])) and not any(_errors_in(results(job)) for job in seen["jobs"])


@VERIFIED.rule("smoke.wrong-result")
def wrong_result(seen: dict[str, Submitted[Any]], snapshot: Snapshot) -> Iterator[Claim]:
    """The job finished, but the loss did not fall, the ranks disagree, or they differ from a single process."""
    for check, own in seen.items():
        for job in own["jobs"]:
            if evidence := _errors_in(results(job)):
                nodes = " and ".join(nodes_of(job))
                yield Claim(
                    subject="cluster",
                    summary=f"The {kind_name(job)} finished with a wrong result.",
                    evidence=evidence,
                    fix=f"Do not train on {nodes} until their GPUs, memory and network cards have been tested.",
                    confidence="certain",
                    checks=[check],
                )


def _errors_in(ranks: Sequence[RankResult]) -> list[str]:
    errors = []
    places = [(result["rank"], result["world_size"]) for result in ranks]
    if sorted(places) != [(rank, len(ranks)) for rank in range(len(ranks))]:
        errors.append("the ranks did not form one group: " + ", ".join(f"{rank} of {size}" for rank, size in places))
    for result in ranks:
        rank, first, last = result["rank"], result["losses"][0], result["losses"][-1]
        if not last <= first * LOSS_MUST_FALL_TO:  # also true of NaN
            errors.append(f"the loss of rank {rank} went from {first:.4g} to {last:.4g}")
        if result is not ranks[0] and (gap := _largest_gap(result["weights"], ranks[0]["weights"])) > 0:
            errors.append(f"the weights of ranks {ranks[0]['rank']} and {rank} differ by {gap:.3g}")
        if (gap := _largest_gap(result["weights"], result["single_process_weights"])) > TOLERANCE:
            errors.append(f"the weights of rank {rank} differ from a single process's by {gap:.3g}")
    return errors


def _largest_gap(one: list[float], other: list[float]) -> float:
    if len(one) != len(other) or not one or not all(map(math.isfinite, one + other)):
        return math.inf
    return max(abs(a - b) for a, b in zip(one, other, strict=True))
