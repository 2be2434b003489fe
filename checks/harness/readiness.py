"""What the API server says of its own health."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.kube import Kube, KubeError, Unreachable

NOT_READY = "/readyz fails on"


def failing_checks(kube: Kube) -> list[str]:
    """Their names. There is none if /readyz is hidden or silent."""
    try:
        kube.is_ready()
    except KubeError as error:
        return re.findall(r"\[-\](\S+)", str(error))
    return []


@contextmanager
def explaining(kube: Kube) -> Iterator[None]:
    """An API server that has lost etcd gives its version, and then lets every read time out."""
    try:
        yield
    except Unreachable as error:
        if failing := failing_checks(kube):
            raise Unreachable(f"{error}; {NOT_READY} {', '.join(failing)}") from None
        raise
