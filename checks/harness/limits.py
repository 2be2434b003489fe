"""Limits of a run: rules of a sound site that keep our objects out. They are no faults, and a flag lifts most."""

from typing_extensions import TypedDict

from seatrial.kube import KubeError

ANY_MIRROR = "--image-mirror REGISTRY/PATH"


class Limit(TypedDict):
    cause: str  # a clause, such as "the policy owners refuses our objects"
    said: str  # the cluster's own words, or what we saw
    flags: list[str]  # those that lift it, as they are typed, with a word in capitals for what we cannot know


class Limited(KubeError):
    """Ends an observer. Its limit has been noted."""


def met(limits: list[Limit], limit: Limit) -> Limited:
    """Notes the limit among those of the run, and gives the error to raise."""
    limits.append(limit)
    if limit["flags"]:
        return Limited(f"{limit['cause']}: give {' '.join(limit['flags'])}")
    return Limited(limit["cause"])
