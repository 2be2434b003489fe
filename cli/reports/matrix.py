"""The paths between nodes, cut down to a square that a person can read."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

OK = "ok"
MOST_NODES = 32
MOST_SUSPECTS = 24  # leaves room for peers to compare them with


@dataclass(frozen=True)
class Matrix:
    nodes: list[str]  # those shown
    outcomes: dict[tuple[str, str], str]  # of every path, shown or not
    all_nodes: int
    hidden_suspects: int  # nodes on a failed path that are not shown

    @property
    def domain(self) -> str:
        """The end that all the names share, as on a cloud. It would crowd out the cells."""
        ends = {"".join(node.partition(".")[1:]) for node in self.nodes}
        return ends.pop() if len(ends) == 1 and not self.nodes[0][-1:].isdigit() else ""

    @property
    def failures(self) -> Counter[str]:
        return Counter(outcome for outcome in self.outcomes.values() if outcome != OK)


def of(paths: Iterable[tuple[str, str, str]]) -> Matrix:
    outcomes: dict[tuple[str, str], str] = {}
    for source, target, outcome in paths:
        if outcomes.get((source, target), OK) == OK:  # of several tries of one path, a failed one counts
            outcomes[source, target] = outcome
    peers: dict[str, list[str]] = defaultdict(list)
    failed: Counter[str] = Counter()
    for (source, target), outcome in outcomes.items():
        peers[source].append(target)
        peers[target].append(source)
        if outcome != OK:
            failed.update((source, target))
    shown = _with_peers([node for node, _ in failed.most_common(MOST_SUSPECTS)], peers)
    return Matrix(sorted(shown, key=_natural), outcomes, len(peers), len(failed.keys() - shown))


def _with_peers(suspects: list[str], peers: dict[str, list[str]]) -> list[str]:
    """Breadth first, so that the cells shown are paths that were probed."""
    shown, unvisited, visited = list(suspects), iter(peers), 0
    while len(shown) < min(MOST_NODES, len(peers)):
        if visited == len(shown):
            shown.append(next(node for node in unvisited if node not in shown))
        shown = list(dict.fromkeys([*shown, *peers[shown[visited]]]))[:MOST_NODES]
        visited += 1
    return shown


def _natural(name: str) -> str:
    """So that worker-2 comes before worker-10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(12), name)
