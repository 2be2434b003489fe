"""What an edit changed in an object, in a form that can be taken back after others have edited it too."""

from collections.abc import Iterator
from typing import Any

from seatrial.kube import Object

Steps = list[str | int]


def between(before: Object, after: Object) -> list[Object]:
    """Each change has a `path`, and either items `added` to that list, or whichever of `old` and `new` exist."""
    return list(_differences(before, after, []))


def _differences(before: Any, after: Any, path: Steps) -> Iterator[Object]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            if key in before and key in after:
                yield from _differences(before[key], after[key], [*path, key])
            elif key in before:
                yield {"path": [*path, key], "old": before[key]}
            else:
                yield {"path": [*path, key], "added" if isinstance(after[key], list) else "new": after[key]}
    elif isinstance(before, list) and isinstance(after, list) and after[: len(before)] == before:
        yield {"path": path, "added": after[len(before) :]}
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(*pair, [*path, index])
    else:
        yield {"path": path, "old": before, "new": after}


def take_back(item: Object, changes: list[Object]) -> None:
    """Revert each change that is still there. What somebody has set otherwise since then stays."""
    for change in changes:
        *way, key = change["path"]
        parent: Any = item
        for step in way:
            parent = _child(parent, step)
        if parent is None:
            continue
        current = _child(parent, key)
        if "added" in change:
            if current:
                parent[key] = [each for each in current if not any(_holds(each, own) for own in change["added"])]
                if not parent[key]:
                    del parent[key]
        elif _holds(current, change.get("new")):
            if "old" in change:
                parent[key] = change["old"]
            else:
                parent.pop(key, None)


def _child(parent: Any, step: str | int) -> Any:
    try:
        return parent[step]
    except (LookupError, TypeError):
        return None


def _holds(current: Any, written: Any) -> bool:
    """Whether it is what was written, but for the defaults that the API server adds."""
    if isinstance(current, dict) and isinstance(written, dict):
        return all(_holds(current.get(key), value) for key, value in written.items())
    if isinstance(current, list) and isinstance(written, list):
        return len(current) == len(written) and all(map(_holds, current, written))
    return bool(current == written)
