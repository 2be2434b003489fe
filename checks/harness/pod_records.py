"""What a snapshot records of pods: of our own, of those of others, and of the nodes that our probes covered."""

import re
from typing import NotRequired

from typing_extensions import TypedDict

# Values of PodRecord["reason"]
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
VOLUME_FAILURES = ("FailedMount", "FailedAttachVolume")
NO_SANDBOX = "FailedCreatePodSandBox"
NO_SCHEDULER, NO_KUBELET = "NoScheduler", "NoKubelet"
UNEXPLAINED = (NO_SCHEDULER, NO_KUBELET, "Pending")  # a slow cluster shows these too, so they make nothing certain

# How the error of a call that goes through a kubelet names its node
KUBELET_CALL = re.compile(r"cannot (?:run the probe|read a log|forward a port) on (\S+): ")


class PodRecord(TypedDict):
    """What became of one of our pods."""

    name: str
    node: str | None
    scheduler: str | None
    image: str
    containers: list[str]
    started: bool
    exit_code: int | None
    ended_at: str | None
    reason: str  # why it has ended or has not started; empty while it runs
    message: str
    addresses_in_use: NotRequired[int]  # by the pods of its node, if it got no sandbox


class WarningEvent(TypedDict):
    reason: str
    message: str


class PodState(TypedDict):
    """Of a pod that is not ours."""

    name: str
    namespace: str
    node: str | None
    trouble: str  # empty if it is Ready


class ProbeStarts(TypedDict):
    probed: list[str]  # the nodes on which a probe pod started
    unstarted: list[PodRecord]


class ProbeCoverage(ProbeStarts):
    """The observation of a check that starts probe pods extends this."""

    node_count: int
    untested: dict[str, str]  # by node, why it was left out, where that is normal
    incomplete: dict[str, str]  # by node, what kept us from testing it
