"""Narrows many failed paths to the fewest nodes that account for them."""

from collections import Counter
from dataclasses import dataclass

from seatrial.kube import Object


@dataclass(frozen=True)
class Pattern:
    everywhere: bool  # no path works
    nodes: list[str]  # with every path to and from them failing, while others work
    stray: list[Object]  # failed paths that neither accounts for


def failed(paths: list[Object]) -> list[Object]:
    return [path for path in paths if path["outcome"] != "ok"]


def pattern(paths: list[Object]) -> Pattern:
    broken = failed(paths)
    if broken and len(broken) == len(paths):
        return Pattern(True, [], [])
    connected = {path[end] for path in paths if path["outcome"] == "ok" for end in ("from", "to")}
    cut_off = {path[end] for path in broken for end in ("from", "to")} - connected
    return Pattern(False, sorted(cut_off), [path for path in broken if not {path["from"], path["to"]} & cut_off])


def by_node(broken: list[Object]) -> dict[str, list[Object]]:
    """Gives each failed path to one of its ends, the ends that fail most often first."""
    groups, left = {}, broken
    while left:
        # With a tie the source is the better guess: it holds the routes and the Service rules.
        counts = Counter([*(path["from"] for path in left), *(path["to"] for path in left)])
        node = counts.most_common(1)[0][0]
        groups[node] = [path for path in left if node in (path["from"], path["to"])]
        left = [path for path in left if node not in (path["from"], path["to"])]
    return groups


def line(path: Object) -> str:
    return f"{path['from']} to {path['to']}: {path['outcome']}"
