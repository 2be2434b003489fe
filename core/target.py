"""Connects to a stack's cluster, and to no other."""

from pathlib import Path

from seatrial.errors import UsageError
from seatrial.kube import Kube
from seatrial.kube.config import NoSuchContext
from seatrial.settings import Cluster


def client_for(cluster: Cluster, kubeconfig: str | Path | None, context: str | None) -> Kube:
    """`context` is the user's choice, which overrides the stack's. Nothing is sent yet."""
    try:
        return Kube(kubeconfig, context or cluster.context)
    except NoSuchContext as error:
        if context or not cluster.context:
            raise
        raise UsageError(
            f"{error}\nThe stack names {cluster.context} in seatrial:cluster.context. Give your context that name with "
            "`kubectl config rename-context`, or pass --context to a command that takes it."
        ) from None


def connect(cluster: Cluster, kubeconfig: str | Path | None = None, context: str | None = None) -> Kube:
    kube = client_for(cluster, kubeconfig, context)
    kube.version()
    require_cluster(kube, cluster)
    return kube


def require_cluster(kube: Kube, cluster: Cluster) -> None:
    if cluster.id and (found := kube.cluster_id()) != cluster.id:
        raise UsageError(
            f"{kube.server} is cluster {found}, and the stack's seatrial:cluster.id is {cluster.id}: "
            "point the kubeconfig at the stack's cluster"
        )
