"""A rule: a pure function of a snapshot, or of one job, with a permanent id. Its docstring is its explanation."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from seatrial.checks.results import Confidence, Finding, Owner, Severity
from seatrial.jobs import Path


@dataclass(frozen=True)
class Command:
    """A line for a POSIX shell. It may be run twice, or fail half way, and lose nothing."""

    line: str
    effect: str = ""  # a sentence on what it restarts or deletes, with which the fix then begins


@dataclass(frozen=True)
class Claim:
    """What a rule says of one subject."""

    subject: str
    summary: str
    evidence: Sequence[str]
    fix: str
    confidence: Confidence = "certain"
    severity: Severity = "error"
    fix_command: Command | str | None = None
    explains: Sequence[tuple[str, str]] = ()  # patterns for the id and subject of its symptoms
    follows: Sequence[tuple[str, str]] = ()  # the same, of the findings whose symptom it would be
    width: int = 1  # how many nodes suffer
    alike: str = ""  # of causes that share this and their id, the first stands for them all
    checks: Sequence[str] = ()  # those of the rule's checks that it is about; all, if empty
    inconclusive: bool = False  # something was not proved: unless it is waived, the verdict cannot be a pass
    snippet: str = ""
    path: Path = ()  # of the field that it is about, in the job
    file: str | None = None
    line: int | None = None


Judge = Callable[[Any], Iterable[Claim]]


@dataclass(frozen=True)
class Rule:
    id: str
    checks: tuple[str, ...]  # whose status it decides
    owner: Owner
    judge: Judge

    @property
    def explanation(self) -> str:
        return inspect.cleandoc(self.judge.__doc__ or "")

    def finding(self, claim: Claim) -> Finding:
        command = Command(claim.fix_command) if isinstance(claim.fix_command, str) else claim.fix_command
        return Finding(
            self.id,
            claim.severity,
            claim.confidence,
            self.owner,
            claim.subject,
            claim.summary,
            tuple(claim.evidence),
            f"{command.effect} {claim.fix}" if command and command.effect else claim.fix,
            command.line if command else None,
            claim.file,
            claim.line,
            snippet=claim.snippet,
        )


def rules_in(*modules: ModuleType) -> list[Rule]:
    """In the order in which they are written."""
    return [each for module in modules for each in vars(module).values() if isinstance(each, Rule)]


def rule(id: str, *checks: str, owner: Owner = "platform") -> Callable[[Judge], Rule]:
    return lambda judge: Rule(id, checks, owner, judge)
