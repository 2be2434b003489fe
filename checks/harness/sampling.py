"""Namespaces that are set up alike share one live trial, so that the work grows with the kinds of team."""

from collections.abc import Callable, Sequence

from seatrial.checks.harness.namespace_settings import read_settings
from seatrial.checks.harness.run import Run
from seatrial.threads import each_in_background

FEW = 3  # up to so many namespaces, everything runs in each
READS_AT_ONCE = 8


def stand_ins(run: Run, namespaces: Sequence[str], also: Callable[[str], object] = lambda _: None) -> dict[str, str]:
    """For each namespace that needs no trial of its own, the first one that is like it.

    `also` gives what else two namespaces must have in common. Put the result in the observation, as "compared".
    """
    if len(namespaces) <= FEW:
        return {}
    read = each_in_background(lambda each: run.shared(read_settings, each), namespaces, READS_AT_ONCE)
    firsts: dict[str, str] = {}
    found = {}
    for namespace, own in zip(namespaces, read, strict=True):
        if not own["unread"]:  # or else it may differ in what we cannot see
            first = firsts.setdefault(repr((own["settings"], also(namespace))), namespace)
            if first != namespace:
                found[namespace] = first
    return found
