"""Storage classes."""

from seatrial.kube.client import Kube
from seatrial.kube.objects import name_of
from seatrial.kube.resources import STORAGE_CLASSES

IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def default_class(kube: Kube) -> str | None:
    """Of several defaults the newest counts, as it does for Kubernetes."""
    classes = sorted(kube.items(STORAGE_CLASSES), key=lambda each: each["metadata"]["creationTimestamp"], reverse=True)
    return next((name_of(c) for c in classes if c["metadata"].get("annotations", {}).get(IS_DEFAULT) == "true"), None)
