"""A check: an observer, the type of what it sees, a summary, the rights that it needs, and its rules."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

from seatrial.checks.engine.failures import FailedCall, failed_calls
from seatrial.checks.engine.rights import Right
from seatrial.checks.engine.rule import Claim, Rule
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import Run
from seatrial.checks.report.results import Owner, Report

Seen = TypeVar("Seen", bound=Mapping[str, object])
Part = TypeVar("Part")
T = TypeVar("T")
Judge = Callable[[T, Snapshot], Iterable[Claim]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Check(Generic[Seen]):
    """`Seen` is a TypedDict. coverage.py names the keys of it that the engine reads too."""

    id: str
    statement: str  # of the healthy state
    observe: Callable[[Run], Seen]  # its docstring is the check's explanation
    summarize: Callable[[Seen], str]
    rights: Sequence[Right]  # the least with which it sees everything
    only_reads: bool = False  # it creates nothing, so it runs under --read-only too
    needs: Sequence[str] = ()  # if one of these checks fails, this one is blocked
    holds_gpus: bool = False  # such checks take turns
    order: int = 100  # in the report, among the checks whose ids have the same prefix
    has_trained: Callable[[Seen], bool] | None = None  # for one that runs a job
    add_to_report: Callable[[Seen, Report], Report] | None = None  # for one that a report draws
    rules: list[Rule[Snapshot]] = field(default_factory=list, init=False)

    def seen(self, snapshot: Snapshot) -> Seen | None:
        """None unless the check ran to its end. Any check may be left out, as by --only."""
        observation = snapshot.checks.get(self.id)
        return cast(Seen, observation.seen) if observation and observation.outcome == "observed" else None

    def rule(self, id: str, *, owner: Owner = "platform") -> Callable[[Judge[Seen]], Rule[Snapshot]]:
        """Decorates a function of this check's observation, and of the snapshot, which holds the others."""

        def decorate(function: Judge[Seen]) -> Rule[Snapshot]:
            def judge(snapshot: Snapshot) -> Iterable[Claim]:
                seen = self.seen(snapshot)
                return () if seen is None else function(seen, snapshot)

            explanation = inspect.getdoc(function) or ""
            self.rules.append(Rule(id=id, checks=[self.id], owner=owner, explanation=explanation, judge=judge))
            return self.rules[-1]

        return decorate

    def rule_on_failures(self, id: str) -> Callable[[Judge[list[FailedCall]]], Rule[Snapshot]]:
        """For cluster.api: decorates a function of the failed calls of all checks. Its claims name their `checks`."""

        def decorate(function: Judge[list[FailedCall]]) -> Rule[Snapshot]:
            def judge(snapshot: Snapshot) -> Iterable[Claim]:
                return function(failed_calls(snapshot), snapshot)

            explanation = inspect.getdoc(function) or ""
            self.rules.append(Rule(id=id, checks=[self.id], owner="platform", explanation=explanation, judge=judge))
            return self.rules[-1]

        return decorate


@dataclass(frozen=True, kw_only=True, eq=False)
class FollowUp(Check[Seen]):
    """A check that looks further into what the others found. These run last, one at a time, by their `order`."""

    observe: Callable[[Run, Snapshot], Seen]  # type: ignore[assignment]
    is_due: Callable[[Run, Snapshot], bool]  # then it runs, whatever --only says
    runs_if_selected: bool = False  # even when it is not due
    if_not_due: str = ""  # why it was skipped. With no such reason it is left out of the report.


class Group(Generic[Part]):
    """Rules that several checks share, because their observations have a part in common."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._readers: list[Callable[[Snapshot], dict[str, Part]]] = []
        self._rule_lists: list[list[Rule[Snapshot]]] = []
        self._rules: list[Rule[Snapshot]] = []

    def include(self, check: Check[Seen], *, part: Callable[[Seen], Part]) -> None:
        def read(snapshot: Snapshot) -> dict[str, Part]:
            seen = check.seen(snapshot)
            return {} if seen is None else {check.id: part(seen)}

        self._ids.append(check.id)
        self._readers.append(read)
        self._rule_lists.append(check.rules)
        check.rules.extend(self._rules)

    def seen(self, snapshot: Snapshot) -> dict[str, Part]:
        """By id, of those of its checks that ran to their end."""
        return dict(sorted(entry for read in self._readers for entry in read(snapshot).items()))

    def rule(self, id: str, *, owner: Owner = "platform") -> Callable[[Judge[dict[str, Part]]], Rule[Snapshot]]:
        """Decorates a function of what `seen` gives, and of the snapshot. It runs once for the whole group."""

        def decorate(function: Judge[dict[str, Part]]) -> Rule[Snapshot]:
            def judge(snapshot: Snapshot) -> Iterable[Claim]:
                seen = self.seen(snapshot)
                return function(seen, snapshot) if seen else ()

            made = Rule(id=id, checks=self._ids, owner=owner, explanation=inspect.getdoc(function) or "", judge=judge)
            for rules in (self._rules, *self._rule_lists):
                rules.append(made)
            return made

        return decorate
