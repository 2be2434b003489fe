"""Whether an object with the stack's label was made by the stack, or was handed over to it."""

from datetime import datetime
from typing import Literal

from seatrial.kube import Object

FIELD_MANAGER = "seatrial"
FIELD_MANAGER_ANNOTATION = "pulumi.com/patchFieldManager"
MADE_BY, ADOPTED_BY = "seatrial.dev/made-by", "seatrial.dev/adopted-by"
# Two Pulumi projects can have stacks of one name, and one program can hold two platforms.
PLATFORM_ANNOTATION = "seatrial.dev/platform"
STOCK_PLATFORM = "seatrial/platform"  # that of the project which `init` writes; its objects carry no annotation

Origin = Literal["made", "adopted", "unknown"]


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def origin(live: Object | None, stack: str) -> Origin:
    """An object that is not there yet is about to be made."""
    if live is None:
        return "made"
    annotations = annotations_of(live)
    if annotations.get(MADE_BY) == stack:
        return "made"
    if annotations.keys() & {MADE_BY, ADOPTED_BY} or FIELD_MANAGER_ANNOTATION not in annotations:
        return "adopted"
    # It carries no mark. If our last write to it was its creation, that is proof enough.
    created = datetime.fromisoformat(live["metadata"]["creationTimestamp"])
    writes = [datetime.fromisoformat(entry["time"]) for entry in _our_writes(live) if "time" in entry]
    return "made" if any(abs((write - created).total_seconds()) <= 1 for write in writes) else "unknown"


def origin_mark(live: Object | None, stack: str) -> dict[str, str]:
    """The annotation that records the origin for later runs."""
    key = {"made": MADE_BY, "adopted": ADOPTED_BY}.get(origin(live, stack))
    return {key: stack} if key else {}


def is_written_by(item: Object, platform: str) -> bool:
    """A user's copy of one of our objects has our labels too, but not our field manager."""
    return bool(_our_writes(item)) and annotations_of(item).get(PLATFORM_ANNOTATION, STOCK_PLATFORM) == platform


def _our_writes(item: Object) -> list[Object]:
    return [entry for entry in item["metadata"].get("managedFields") or [] if entry.get("manager") == FIELD_MANAGER]
