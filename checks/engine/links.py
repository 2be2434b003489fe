"""How findings are linked: a cause says what it takes away from a subject, and a symptom says what it lacked.

A finding that sees a loss without knowing its cause, such as "names do not resolve", both lacks and takes it. It is
then explained by whatever takes that away, and it explains whatever needed it.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

CLUSTER = "cluster"  # what is taken from the cluster is taken from every subject
# Parts of the platform, whatever their workloads are called. An operator is "operator/NAME".
DNS_SERVER, POD_NETWORK, DEVICE_PLUGIN = "dns-server", "pod-network", "device-plugin"


class Loss(StrEnum):
    # From the cluster
    ETCD = "an etcd that reads and writes"
    CONTROLLERS = "the controllers of kube-controller-manager"
    # From a node
    KUBELET = "a kubelet that answers"
    KUBELET_ACCESS = "exec and logs, for which the API server calls the kubelet"
    NEW_PODS = "new pods that start"
    ROOM = "the disk, memory and process ids that a pod needs"
    IMAGES = "images that can be pulled"
    REGISTRY = "the stack's registry"
    VOLUMES = "volumes that mount"
    DRIVER = "a GPU driver that containers can use"
    DEVICES = "its GPUs"
    WHOLE_DEVICES = "GPUs that are not slices"
    # From a node or a namespace
    POD_ADDRESSES = "pod addresses from the right range"
    TRAFFIC = "traffic between pods of different nodes"
    LOCAL_TRAFFIC = "traffic between pods of one node"
    OLD_PODS_TRAFFIC = "traffic to the pods that run already"
    RANDOM_PORTS = "the random ports that ranks use"
    LARGE_PACKETS = "full-size packets"
    SPEED = "the speed of the other paths"
    SERVICES = "the addresses of Services"
    NAMES = "names that resolve"
    # From a namespace
    SETTINGS = "settings under which a job can run"
    DELETION = "a deletion that ends"
    # From a namespace or a job
    NO_SIDECAR = "pods without a mesh sidecar"
    NO_AMBIENT_MESH = "pods outside the ambient mesh"
    # From a part of the platform
    DEFINITIONS = "its CRDs"
    PREREQUISITES = "what its pods need in order to run"
    SERVER = "a pod that serves it"
    CONTROLLER = "a controller that acts on jobs"
    SCHEDULING = "a scheduler that places pods"
    CERTIFICATE = "a valid certificate"
    ADMISSION = "answers to admission requests"
    # From a job. Every finding on a job takes this, so one that lacks it yields to any that is more exact.
    PROGRESS = "progress"

    def on(self, *subjects: str) -> list["Link"]:
        return [Link(self, subject) for subject in subjects]


# Whoever takes the first takes the second too.
IMPLIED = {Loss.KUBELET: Loss.NEW_PODS, Loss.POD_ADDRESSES: Loss.TRAFFIC}


class Link(NamedTuple):
    loss: Loss
    subject: str


def on_nodes(nodes: Iterable[str | None], *losses: Loss) -> list[Link]:
    """With no known node, only a loss of the whole cluster is meant."""
    subjects = sorted({f"node/{node}" for node in nodes if node}) or [CLUSTER]
    return [Link(loss, subject) for loss in losses for subject in subjects]


def resolved(links: Iterable[Link | Loss], subject: str) -> set[Link]:
    """A bare loss is one of the claim's own subject."""
    return {Link(each, subject) if isinstance(each, Loss) else each for each in links}
