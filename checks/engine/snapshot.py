"""All that the observers saw, as plain JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict

from seatrial.checks.harness.limits import Limit
from seatrial.checks.report.origin import Origin

Outcome = Literal["observed", "blocked", "skipped", "error"]


class PartImages(TypedDict):
    subject: str
    images: list[str]


@dataclass(frozen=True)
class Observation:
    outcome: Outcome
    seen: dict[str, Any] = field(default_factory=dict)
    reason: str = ""  # why nothing was observed
    seconds: float = 0.0


@dataclass(frozen=True)
class Snapshot:
    checks: dict[str, Observation] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)  # checks whose skip makes the verdict inconclusive
    simulated: list[str] = field(default_factory=list)  # as the stack declares
    must_train: bool = False  # the verdict is inconclusive unless a job trained
    namespaces: list[str] = field(default_factory=list)
    node: str | None = None  # the one under test, if the others are only its peers
    waivers: list[dict[str, str]] = field(default_factory=list)
    date: str = ""  # by which a waiver has expired, also in a replay
    patience: float = 1  # the factor of every wait
    context: str | None = None  # of the cluster that was examined, which printed commands name; None if unknown
    kubeconfigs: list[str] = field(default_factory=list)  # the files in which that context was found
    limits: list[Limit] = field(default_factory=list)  # what the site demands, and our objects did not meet
    origin: Origin = field(default_factory=Origin)
    parts: list[PartImages] = field(default_factory=list)  # the platform's workloads, whose versions `diff` compares

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Snapshot":
        checks = {check: Observation(**observation) for check, observation in data["checks"].items()}
        return cls(**{**data, "checks": checks, "origin": Origin(**data.get("origin", {}))})
