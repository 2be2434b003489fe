"""What the observers of one run share."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from seatrial import catalog
from seatrial.checks.observers.workspace import Workspace
from seatrial.checks.snapshot import Outcome
from seatrial.kube import NODES, Forbidden, Kube, Object
from seatrial.kube.nodes import lacks_pod_network
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.settings import Settings
from seatrial.threads import in_background

T = TypeVar("T")


class NotObserved(Exception):
    """Ends an observer that has nothing to observe, with the reason."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


class Run:
    def __init__(self, kube: Kube, settings: Settings, namespace: str | None, progress: Callable[[str], None]) -> None:
        self.kube = kube
        self.settings = settings
        self.progress = progress
        # Where the teams' jobs run, since a job can work in one namespace and hang in the next.
        own = kube.namespace if kube.namespace != "default" else None
        self.namespace = namespace or own or min(settings.teams, default=kube.namespace)
        self.workspace = Workspace(kube, self.namespace, self.image(catalog.PYTHON), progress)
        self._lock = threading.Lock()
        self._shared: dict[object, Future[Any]] = {}

    def image(self, image: catalog.Image) -> str:
        return image.reference(self.settings.mirror.images)

    def shared(self, make: Callable[["Run"], T]) -> T:
        """What `make` gives or raises. It is called once, however many observers ask."""
        with self._lock:
            if make not in self._shared:
                self._shared[make] = in_background(lambda: make(self))
        result: T = self._shared[make].result()
        return result

    def nodes(self) -> list[Object]:
        return self.shared(_linux_nodes)

    def usable_nodes(self) -> list[Object]:
        """Those that can run a pod. The check is blocked if there is none."""
        if usable := [node for node in self.nodes() if _is_usable(node)]:
            return usable
        if any(map(lacks_pod_network, self.nodes())):
            raise NotObserved("blocked", "blocked: there is no pod network")
        raise NotObserved("blocked", "blocked: no node is Ready")

    def unusable_nodes(self) -> dict[str, str]:
        return {name_of(node): "not Ready" for node in self.nodes() if not _is_usable(node)}

    def close(self) -> None:
        self.workspace.close()


def if_allowed(read: Callable[[], Iterable[T]]) -> list[T] | None:
    """For evidence that is good to have. None is "may not look", which is not "there is none"."""
    try:
        return list(read())
    except Forbidden:
        return None


def _linux_nodes(run: Run) -> list[Object]:
    nodes = run.kube.items(NODES)
    return sorted((node for node in nodes if labels_of(node).get("kubernetes.io/os") != "windows"), key=name_of)


def _is_usable(node: Object) -> bool:
    return is_ready(node) and not lacks_pod_network(node)
