"""What a schema cannot see in a stack's configuration: keys that never reach it, and values that were left blank."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from seatrial.errors import suggest

PREFIX = "seatrial"
HELM_VALUES = ("values", "operatorValues")
# Kubernetes and Helm give an empty string a meaning there.
MAY_BE_EMPTY = ("nodeSelector", "tolerations", "labels", "annotations", *HELM_VALUES)
BLANK = "is blank: give it a value ({} for an empty mapping), or remove the key"
UNFILLED = "holds a placeholder, which nothing fills in: write the value itself"
Path = tuple[str | int, ...]


def blanks(value: Any, path: Path = ()) -> Iterator[Path]:
    """A blank would read as "not set", which lifts a quota or a guard."""
    within = path[1:] if path[:1] != ("teams",) else ()  # a team may have any name
    if isinstance(value, Mapping):
        for key, child in value.items():
            yield from blanks(child, (*path, str(key)))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from blanks(child, (*path, index))
    elif value is None:
        if not any(step in HELM_VALUES for step in within[:-1]):  # they have a rule of their own
            yield path
    elif isinstance(value, str) and not value.strip() and not any(step in MAY_BE_EMPTY for step in within[:-1]):
        yield path


def placeholders(value: Any, path: Path = ()) -> Iterator[Path]:
    """Such as `${GROUP}`, which would be taken for a name."""
    if isinstance(value, Mapping):
        for key, child in value.items():
            if path[:1] == ("teams",) or key not in (*HELM_VALUES, "files", "waivers"):  # these may mean one
                yield from placeholders(child, (*path, str(key)))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from placeholders(child, (*path, index))
    elif isinstance(value, str) and re.search(r"\$[{(A-Z]|\{\{|\A<.*>\Z", value):
        yield path


def why_ignored(key: str, sections: list[str]) -> str | None:
    """For a key that is not `seatrial:NAME`. None if it is another package's business."""
    namespace, *names = key.split(":")
    if namespace == "kubernetes" and names[-1] in ("cluster", "context", "kubeconfig"):
        return f"would be ignored: choose the cluster with {PREFIX}:cluster.context and KUBECONFIG"
    if namespace == PREFIX:
        return f"would be ignored; a key has one colon, so nest the rest under {PREFIX}:{names[0]}"
    if suggest(namespace, [PREFIX]).startswith("did you mean"):
        return f"unknown setting; did you mean {PREFIX}:{names[0]}?"
    for word in (*names, namespace):
        if nearest := get_close_matches(word.partition(".")[0].lower(), sections, n=1, cutoff=0.85):
            return f"would be ignored; did you mean {PREFIX}:{nearest[0]}?"
    return None
