"""A rule: a pure function that makes claims, with a permanent id. Its docstring is its explanation."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Generic, TypeVar

from seatrial.checks.engine.links import Link, Loss
from seatrial.checks.report.results import Confidence, Finding, Owner, Severity

T = TypeVar("T")
BUG = "seatrial itself failed here"
ALL_NODES = sys.maxsize  # as a claim's node_count


@dataclass(frozen=True, kw_only=True)
class Command:
    """A line for a POSIX shell. It may be run twice, or fail half way, and lose nothing."""

    line: str
    effect: str = ""  # a sentence on what it restarts or deletes, with which the fix then begins


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a rule says of one subject."""

    subject: str  # as "cluster", "node/NAME" or "namespace/NAME"
    summary: str
    evidence: Sequence[str]
    fix: str
    confidence: Confidence  # "certain" only if the evidence rules out the faults that look alike
    severity: Severity = "error"
    owner: Owner | None = None  # if it is not the rule's
    fix_command: Command | str | None = None
    snippet: str = ""  # lines to paste, with which the fix ends
    takes: Sequence[Link | Loss] = ()  # see links.py. A bare loss is one of the claim's own subject.
    lacks: Sequence[Link | Loss] = ()
    node_count: int = 1  # how many nodes suffer. The widest cause is shown first.
    merge_key: str = ""  # of causes that share this and their id, the first stands for them all
    checks: Sequence[str] = ()  # those of the rule's checks that it is about; all, if empty
    inconclusive: bool = False  # something was not proved: unless it is waived, the verdict cannot be a pass
    path: tuple[str | int, ...] = ()  # of the field that it is about, in the job
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule(Generic[T]):
    id: str
    checks: Sequence[str]  # whose status it decides
    owner: Owner
    explanation: str
    judge: Callable[[T], Iterable[Claim]]

    def finding(self, claim: Claim) -> Finding:
        command = Command(line=claim.fix_command) if isinstance(claim.fix_command, str) else claim.fix_command
        return Finding(
            id=self.id,
            severity=claim.severity,
            confidence=claim.confidence,
            owner=claim.owner or self.owner,
            subject=claim.subject,
            summary=claim.summary,
            evidence=tuple(claim.evidence),
            fix=f"{command.effect} {claim.fix}" if command and command.effect else claim.fix,
            fix_command=command.line if command else None,
            file=claim.file,
            line=claim.line,
            snippet=claim.snippet,
        )


Claims = list[tuple[Rule[Any], Claim]]


@dataclass
class Judgement:
    claims: Claims = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by check, for one with a rule that raised


def apply(rules: Iterable[Rule[T]], given: T) -> Judgement:
    """A rule that raises costs only its own checks."""
    judgement = Judgement()
    for each in rules:
        try:
            judgement.claims += [(each, claim) for claim in each.judge(given)]
        except Exception as error:
            for check in each.checks:
                judgement.errors.setdefault(check, describe_bug(error, f"the rule {each.id}"))
    return judgement


def describe_bug(error: Exception, culprit: str) -> str:
    if os.environ.get("SEATRIAL_DEBUG"):
        raise error
    return f"{BUG}: {culprit} raised {error!r}. SEATRIAL_DEBUG=1 shows the traceback."


def rule(id: str, *checks: str, owner: Owner = "platform") -> Callable[[Callable[[T], Iterable[Claim]]], Rule[T]]:
    """For a rule on a job, a spec or an inventory. A rule on a check's observation is made by `Check.rule`."""
    return lambda judge: Rule(id=id, checks=checks, owner=owner, explanation=inspect.getdoc(judge) or "", judge=judge)


def rules_in(*modules: ModuleType) -> list[Rule[Any]]:
    """In the order in which they are written."""
    return [each for module in modules for each in vars(module).values() if isinstance(each, Rule)]
