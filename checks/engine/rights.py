"""What a check needs to be allowed. `seatrial rbac` prints these, and a lab test runs under exactly them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from seatrial import facts
from seatrial.checks.harness import privileged

CLUSTER, TEAMS = "", "*"  # beside the name of a namespace, where a right may hold


@dataclass(frozen=True, kw_only=True)
class Right:
    where: str
    group: str = ""
    resources: str  # these three have spaces between their words
    verbs: str
    names: str = ""
    is_for_registry: bool = False  # it is granted apart, and only if the stack installs a registry

    @property
    def rule(self) -> dict[str, Any]:
        if self.resources.startswith("/"):
            return {"nonResourceURLs": self.resources.split(), "verbs": self.verbs.split()}
        named = {"resourceNames": self.names.split()} if self.names else {}
        return {"apiGroups": [self.group], "resources": self.resources.split(), **named, "verbs": self.verbs.split()}


class Kind(Protocol):
    @property
    def group(self) -> str: ...
    @property
    def plural(self) -> str: ...


def on_kinds(kinds: Iterable[Kind], *, verbs: str) -> list[Right]:
    """In the teams' namespaces."""
    return [Right(where=TEAMS, group=kind.group, resources=kind.plural, verbs=verbs) for kind in kinds]


def merged(rights: Iterable[Right]) -> list[Right]:
    """The same rights, each once, and with the resources that have the same verbs together."""
    verbs: dict[Right, set[str]] = {}
    for right in rights:
        for resource in right.resources.split():
            verbs.setdefault(replace(right, resources=resource, verbs=""), set()).update(right.verbs.split())
    resources: dict[tuple[Right, bool], set[str]] = {}
    for right, own in verbs.items():
        is_url = right.resources.startswith("/")  # a rule cannot mix those with resources
        key = replace(right, resources="", verbs=" ".join(sorted(own))), is_url
        resources.setdefault(key, set()).add(right.resources)
    return [replace(right, resources=" ".join(sorted(own))) for (right, _), own in resources.items()]


# Every run needs these, so no check lists them.
TO_START = (
    Right(where=CLUSTER, resources="configmaps", verbs="get", names=facts.NAME),
    Right(where=CLUSTER, resources="namespaces", verbs="get"),
    Right(where=CLUSTER, resources="nodes pods", verbs="list"),
)
# To make pods in the run's workspace, which is a Job that owns them, and to see what became of them.
TO_RUN_PODS = (
    Right(where=TEAMS, group="batch", resources="jobs", verbs="create delete patch"),
    Right(where=TEAMS, resources="configmaps", verbs="create delete"),
    Right(where=TEAMS, resources="pods", verbs="create delete watch"),
    Right(where=TEAMS, resources="pods/log", verbs="get"),
    Right(where=TEAMS, resources="events limitranges resourcequotas", verbs="list"),
    Right(where=TEAMS, group="kueue.x-k8s.io", resources="localqueues", verbs="list"),
)
TO_ASK_PROBES = (*TO_RUN_PODS, Right(where=TEAMS, resources="pods/exec", verbs="create get"))
# For --deep. Whoever has these can become root on any node, so no check lists them.
TO_GO_DEEP = (
    Right(where=privileged.NAMESPACE, group="batch", resources="jobs", verbs="create delete patch"),
    Right(where=privileged.NAMESPACE, resources="configmaps", verbs="create delete"),
    Right(where=privileged.NAMESPACE, resources="pods", verbs="create delete list watch"),
    Right(where=privileged.NAMESPACE, resources="pods/exec", verbs="create get"),
    Right(where=privileged.NAMESPACE, resources="events", verbs="list"),
)
