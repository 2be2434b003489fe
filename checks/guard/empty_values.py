"""Takes out of a queued TrainJob the empty values that Kueue would drop when it starts the job.

Trainer lets nobody change those parts of a job. It would refuse Kueue's update, and the job would hold its quota and
never start.
"""

from typing import Any

from seatrial.admission import Changes, Object, put

IMMUTABLE = ("trainer", "initializer", "runtimePatches")
# Besides an empty list. Other empty values, such as `emptyDir: {}`, have a meaning, and Kueue keeps them.
MEANINGLESS = {"value": "", "subPath": "", "medium": "", "readOnly": False, "requests": {}, "limits": {}}
FREE_KEYS = ("labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes")


def dropped(job: Object, old: Object | None) -> Changes:
    """An update gets what the creation got, or `kubectl apply` would be refused."""
    if old and _changed(old):
        return Changes()
    changed = _changed(job)
    warnings = [] if old else [f"seatrial: spec.{key}: left out empty values, which Kueue drops" for key in changed]
    return Changes([put(("spec", key), value) for key, value in changed.items()], warnings)


def _changed(job: Object) -> Object:
    spec = job["spec"]
    cleaned = {key: _without_empty(spec[key]) for key in IMMUTABLE if key in spec}
    return {key: value for key, value in cleaned.items() if value != spec[key]}


def _without_empty(node: Any) -> Any:
    if isinstance(node, list):
        return [_without_empty(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: value if key in FREE_KEYS else _without_empty(value)
        for key, value in node.items()
        if value != MEANINGLESS.get(key, [])
    }
