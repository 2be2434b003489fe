"""Notices a node on which different jobs keep failing. No look at one job can."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from seatrial.checks.engine.rule import Claim, Command, rule
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.results import Finding
from seatrial.checks.report.wording import counted, lasting

WINDOW_SECONDS = 6 * 3600
LEAST_JOBS = 3
BY_CHANCE = 0.05  # how likely it may be that some node of the cluster gets so many failures for no reason
MOST_FAILURES = 5000


@dataclass(frozen=True, kw_only=True, slots=True)
class FirstFailure:
    """The container that failed first in a job."""

    job: str  # its uid
    node: str
    at: float
    program: tuple[str, str]  # its namespace and its image
    error: str
    is_of_platform: bool  # by the owner of its finding


@dataclass(frozen=True, kw_only=True)
class History:
    failures: list[FirstFailure]
    nodes: set[str]  # those that run jobs


@rule("node.jobs-keep-failing")
def jobs_keep_failing(history: History) -> Iterator[Claim]:
    """Three or more jobs have failed first on one node within six hours, far more than on the others. Failures that
    also occur on another node do not count. It is a warning."""
    peers = len(history.nodes | {each.node for each in history.failures}) - 1
    for node, own in _particular_to_each(history.failures).items():
        programs = {each.program for each in own}
        if len(own) < LEAST_JOBS or _may_be_one_authors(own):
            continue
        elsewhere = sum(each.node != node for each in history.failures)
        if peers and (peers + 1) * _chance_of(len(own), usual=elsewhere / peers) > BY_CHANCE:
            continue
        seconds = max(each.at for each in own) - min(each.at for each in own)
        yield Claim(
            subject=f"node/{node}",
            summary=f"{counted(len(own), 'job')} have failed first on {node}, within {lasting(seconds + 1)}.",
            evidence=[  # whoever may read a node's Events is not told whose jobs they were
                f"they use {counted(len({image for _, image in programs}), 'image')}, in "
                f"{counted(len({namespace for namespace, _ in programs}), 'namespace')}",
                f"the other nodes that run jobs have had {counted(elsewhere, 'such failure')} in all",
            ],
            fix=f"Keep new jobs off it, and test it with `seatrial check --node {node}`.",
            fix_command=Command(line=kubectl("cordon", node)),
            confidence="likely",
            severity="warning",
        )


WATCH_RULES = [jobs_keep_failing]


def _may_be_one_authors(failures: list[FirstFailure]) -> bool:
    """One who tries again and again, with the same image or with one mistake after another, often gets one node."""
    programs = {each.program for each in failures}
    if len({namespace for namespace, _ in programs}) > 1 or sum(each.is_of_platform for each in failures) >= LEAST_JOBS:
        return False
    return len(programs) == 1 or max(Counter(each.error for each in failures).values()) < LEAST_JOBS


def _particular_to_each(failures: list[FirstFailure]) -> dict[str, list[FirstFailure]]:
    """By node. A job, or an error of one program, that is also seen on another node says nothing of either."""
    places: dict[object, set[str]] = defaultdict(set)
    for each in failures:
        places[each.job].add(each.node)
        places[each.program, each.error].add(each.node)
    found = defaultdict(list)
    for each in failures:
        if len(places[each.job]) == len(places[each.program, each.error]) == 1:
            found[each.node].append(each)
    return found


def _chance_of(count: int, *, usual: float) -> float:
    """Of at least so many, by Poisson's distribution."""
    if not usual:
        return 0
    return 1 - sum(math.exp(fewer * math.log(usual) - usual - math.lgamma(fewer + 1)) for fewer in range(count))


class Suspects:
    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self.has_news = False
        self._failures: dict[tuple[str, str], FirstFailure] = {}  # by job and node
        self._lock = threading.Lock()

    def note(self, failure: FirstFailure) -> None:
        with self._lock:
            self._failures[failure.job, failure.node] = failure
            if len(self._failures) > MOST_FAILURES:
                del self._failures[next(iter(self._failures))]
            self.has_news = True

    def judge(self, nodes: Iterable[str], now: float) -> list[Finding]:
        with self._lock:
            self._failures = {key: each for key, each in self._failures.items() if now - each.at < WINDOW_SECONDS}
            history, self.has_news = History(failures=list(self._failures.values()), nodes=set(nodes)), False
        findings = [jobs_keep_failing.finding(claim) for claim in jobs_keep_failing.judge(history)]
        self.names = tuple(finding.subject.removeprefix("node/") for finding in findings)
        return findings
