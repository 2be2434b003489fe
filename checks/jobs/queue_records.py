"""What a snapshot holds about a job's place in a queue. Bundles store these as JSON, so a key cannot be renamed."""

from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.harness.kueue import Queues
from seatrial.checks.harness.queue_fit import PodSet

KUEUE, VOLCANO = "Kueue", "Volcano"
# Keys of `unread`
QUEUES_UNREAD = "whether it can ever fit its queue"
LINE_UNREAD = "who holds its quota or is ahead of it in other namespaces"


class Neighbour(TypedDict):
    """Another job in the queues, whose Workload or PodGroup we may read."""

    name: str  # as KIND/NAME
    namespace: str
    queue: str  # its ClusterQueue, or its queue of Volcano
    requests: dict[str, int]  # in thousandths


class Line(TypedDict):
    is_whole: bool  # false if we saw only the job's own namespace
    place: int  # how many jobs wait ahead of it
    blocker: NotRequired[Neighbour]  # one of those that can never be admitted
    preemptor: NotRequired[Neighbour]
    # Only where there are few jobs to diagnose
    ahead: NotRequired[list[Neighbour]]
    holders: NotRequired[list[Neighbour]]


# The fields of a Kueue Workload or a Volcano PodGroup, or of the one that a job from a file would get.
# A class cannot have the key "for".
QueueEntry = TypedDict(
    "QueueEntry",
    {
        "system": str,
        "name": str,  # of the queue
        "waits": bool,
        "for": str,  # the message of the condition that holds it back
        "reason": NotRequired[str],  # of that condition
        "preempted": str,
        "was_preempted": NotRequired[bool],  # at any time, though it may run again
        "evicted": NotRequired[str],
        "is_deactivated": NotRequired[bool],
        "min_member": NotRequired[int | None],
        "about": NotRequired[str],  # the name of the Workload or the PodGroup
        "since": NotRequired[str | None],  # when it was made, given its quota, or admitted
        "is_untouched": NotRequired[bool],  # no scheduler has written a word about it
        "has_quota": NotRequired[bool],
        "timeouts": NotRequired[int],  # how often its pods were not ready in time, if that is why it waits
        "pod_sets": NotRequired[list[PodSet]],
        "can_shrink": NotRequired[bool],  # it may start with fewer pods, and `pod_sets` has the fewest
        "line": NotRequired[Line],
    },
)


class VolcanoQueue(TypedDict):
    """The amounts are in thousandths."""

    name: str
    state: str
    capability: dict[str, int]
    guarantee: dict[str, int]
    allocated: dict[str, int]
    parent: str


class QueueFacts(TypedDict, total=False):
    """Each is absent if no job needs it, or if we may not read it."""

    kueue: Queues
    priority_classes: list[str]
    volcano: list[VolcanoQueue]
