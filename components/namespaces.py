"""The labels and annotations to declare for a namespace, so that it keeps whatever the stack does not name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from seatrial.components.ownership import annotations_of
from seatrial.kube import Object
from seatrial.kube.objects import labels_of

POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
ADDED_LABELS = "seatrial.dev/added-labels"  # an annotation
NOT_THE_USERS = ("seatrial.dev/", "pulumi.com/", "kubernetes.io/metadata.name")


@dataclass(frozen=True)
class Plan:
    labels: dict[str, str]
    annotations: dict[str, str]
    changes: list[str]  # to the labels of a namespace that is there
    removals: list[str]
    is_settled: bool  # the namespace has all that the stack asks for


def plan(
    live: Object | None, labels: Mapping[str, str], annotations: Mapping[str, str], optional: Collection[str] = ()
) -> Plan:
    """On an update, Pulumi's provider deletes each field that kubectl wrote and the program does not declare."""
    old = labels_of(live) if live else {}
    added_before = annotations_of(live).get(ADDED_LABELS, "").split() if live else []
    added = sorted(key for key in optional if key not in old or key in added_before)
    if added:
        annotations = {**annotations, ADDED_LABELS: " ".join(added)}
    if live is None:
        return Plan(dict(labels), dict(annotations), changes=[], removals=[], is_settled=False)
    removals = [key for key in added_before if key in old and key not in labels]
    others = {key: value for key, value in _users(live, "labels").items() if key not in removals}
    changes = [
        f"{key}={value} (was {old.get(key, 'not set')})" for key, value in labels.items() if old.get(key) != value
    ]
    return Plan(
        labels={**others, **labels},
        annotations={**_users(live, "annotations"), **annotations},
        changes=changes,
        removals=removals,
        is_settled=not changes and added == added_before and annotations.items() <= annotations_of(live).items(),
    )


def _users(live: Object, section: str) -> dict[str, str]:
    """Less those that another tool applies: the provider leaves them alone, and that tool must stay their owner."""
    applied = {
        key.removeprefix("f:")
        for entry in live["metadata"].get("managedFields") or []
        if entry["operation"] == "Apply" and not entry.get("manager", "").startswith(("kubectl", "seatrial"))
        for key in entry.get("fieldsV1", {}).get("f:metadata", {}).get(f"f:{section}", {})
    }
    found = live["metadata"].get(section) or {}
    return {key: value for key, value in found.items() if key not in applied and not key.startswith(NOT_THE_USERS)}
