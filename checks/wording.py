"""Counts and lists, as a sentence has them."""

from collections.abc import Iterable

MOST_LISTED = 4


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    names = list(items)
    if len(names) > MOST_LISTED:
        return f"{', '.join(names[: MOST_LISTED - 1])} and {len(names) - MOST_LISTED + 1} more"
    return ", ".join(names)


def at_most(lines: Iterable[str], most: int = MOST_LISTED + 1) -> list[str]:
    kept = list(lines)
    return kept if len(kept) <= most else [*kept[: most - 1], f"and {len(kept) - most + 1} more"]
