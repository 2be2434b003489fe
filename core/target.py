"""Connects to a stack's cluster, and to no other."""

from pathlib import Path

from seatrial.errors import UsageError
from seatrial.kube import Kube
from seatrial.settings import Cluster


def connect(cluster: Cluster, kubeconfig: str | Path | None = None) -> Kube:
    kube = Kube(kubeconfig, cluster.context)
    kube.version()
    require_cluster(kube, cluster)
    return kube


def require_cluster(kube: Kube, cluster: Cluster) -> None:
    if cluster.id and (found := kube.cluster_id()) != cluster.id:
        raise UsageError(
            f"{kube.server} is cluster {found}, and the stack's seatrial:cluster.id is {cluster.id}: "
            "point the kubeconfig at the stack's cluster"
        )
