"""The watcher's copy of the jobs, pods and events of a cluster, which watches keep current."""

import threading
from collections.abc import Callable, Iterable
from itertools import islice

from seatrial import workloads
from seatrial.checks.watch.items import Item, item_of
from seatrial.kube import (
    EVENTS,
    NETWORK_POLICIES,
    NODES,
    PODS,
    QUOTAS,
    SERVICES,
    VOLCANO_GROUPS,
    Kube,
    Object,
    Resource,
)
from seatrial.kube.feed import Feed
from seatrial.kube.objects import name_of

KINDS = {Resource.of(kind): kind for kind in workloads.KINDS}  # pods are among them
WORKLOADS = Resource("kueue.x-k8s.io/v1beta2", "Workload", "workloads")
NAMESPACED = (*KINDS, EVENTS, QUOTAS, SERVICES, NETWORK_POLICIES, WORKLOADS, VOLCANO_GROUPS)
MOST_EVENTS, EVENTS_DROPPED_AT_ONCE = 20_000, 200
ROUTINE_REASONS = ("Scheduled", "Pulled", "Created", "Started", "AddedInterface")  # of a pod's Normal events

# Is told the resource, the object, the item that it was, and the item that it is, which is None once it is gone.
Listener = Callable[[Resource, Object, Item | None, Item | None], None]
OnError = Callable[[str, Exception], None]  # is told which object could not be read


class Shelf:
    """The objects of one feed. Only its thread writes, and any other may read."""

    def __init__(self, resource: Resource, listener: Listener, on_error: OnError) -> None:
        self._resource, self._listener, self._on_error = resource, listener, on_error
        self._by_namespace: dict[str, dict[str, Item]] = {}
        self._count = 0

    def get(self, namespace: str, name: str) -> Item | None:
        return self._by_namespace.get(namespace, {}).get(name)

    def items(self, namespace: str | None) -> list[Item]:
        if namespace:
            return list(self._by_namespace.get(namespace, {}).values())
        return [item for own in list(self._by_namespace.values()) for item in list(own.values())]

    def put(self, item: Object) -> None:
        try:
            self._put(item)
        except Exception as error:  # a malformed object costs only itself
            self._on_error(self._title(item), error)

    def remove(self, item: Object) -> None:
        namespace, name = item["metadata"].get("namespace", ""), name_of(item)
        if old := self._by_namespace.get(namespace, {}).pop(name, None):
            self._count -= 1
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]
            try:
                self._listener(self._resource, item, old, None)
            except Exception as error:
                self._on_error(self._title(item), error)

    def keep_only(self, uids: set[str]) -> None:
        for item in self.items(None):
            if item.uid not in uids:
                self.remove(item.whole())

    def _put(self, body: Object) -> None:
        metadata = body["metadata"]
        namespace = metadata.get("namespace", "")
        old = self.get(namespace, metadata["name"])
        if old and old.uid != metadata["uid"]:  # it was made again while we did not look
            self.remove(old.whole())
            old = None
        if (old and old.version == metadata.get("resourceVersion")) or self._is_routine(body):
            return
        new = item_of(self._resource, body)
        self._by_namespace.setdefault(namespace, {})[metadata["name"]] = new
        self._count += old is None
        self._listener(self._resource, body, old, new)
        if self._resource == EVENTS and self._count > MOST_EVENTS:
            self._drop_oldest_events()

    def _title(self, body: Object) -> str:
        return f"{self._resource.kind} {name_of(body)} in {body['metadata'].get('namespace', 'the cluster')}"

    def _is_routine(self, body: Object) -> bool:
        if self._resource != EVENTS or body.get("type") == "Warning":
            return False
        return body["involvedObject"].get("kind") == PODS.kind and body.get("reason") in ROUTINE_REASONS

    def _drop_oldest_events(self) -> None:
        """Of the namespace that has the most."""
        own = max(self._by_namespace.values(), key=len)
        for name in list(islice(own, min(EVENTS_DROPPED_AT_ONCE, len(own) - 1))):
            del own[name]
            self._count -= 1


class Mirror:
    def __init__(self, kube: Kube, listener: Listener, on_error: OnError) -> None:
        self._kube, self._listener, self._on_error = kube, listener, on_error
        self._shelves: dict[tuple[Resource, str | None], Shelf] = {}
        self._feeds: dict[tuple[Resource, str | None], Feed] = {}

    @property
    def feeds(self) -> list[Feed]:
        return list(self._feeds.values())

    def start(self, namespaces: Iterable[str] | None, stop: threading.Event, *, with_all_pods: bool) -> None:
        """With no namespaces, it follows the whole cluster. The pods of the others tell who holds each node."""
        scopes: list[str | None] = [None] if namespaces is None else list(namespaces)
        places = [(NODES, None), *((resource, scope) for resource in NAMESPACED for scope in scopes)]
        if with_all_pods:
            places = [(PODS, None), *(place for place in places if place[0] != PODS)]
        self._shelves = {place: Shelf(place[0], self._listener, self._on_error) for place in places}
        self._feeds = {place: Feed(self._kube, *place, shelf) for place, shelf in self._shelves.items()}
        for feed in self.feeds:
            threading.Thread(target=feed.run, args=(stop,), daemon=True).start()

    def feed(self, resource: Resource, namespace: str | None) -> Feed | None:
        return self._feeds.get((resource, None)) or self._feeds.get((resource, namespace))

    def shelf(self, resource: Resource, namespace: str | None) -> Shelf | None:
        """Whether or not it is current."""
        return self._shelves.get((resource, None)) or self._shelves.get((resource, namespace))

    def current(self, resource: Resource, namespace: str | None) -> Shelf | None:
        feed = self.feed(resource, namespace)
        return self.shelf(resource, namespace) if feed and feed.state == "open" else None

    def refusing(self, namespace: str | None) -> Feed | None:
        """A feed that shows that we may no longer follow the jobs there, as when the namespace is deleted."""
        pods = self.feed(PODS, namespace)
        if pods and pods.is_refused:
            return pods
        own = [feed for feed in self.feeds if feed.namespace == namespace]
        if all(feed.is_refused for feed in own):
            return self.feed(EVENTS, namespace)
        return None

    def is_current(self, kind: Resource, namespace: str) -> bool:
        """Whether a job of that kind can be judged."""
        events = self.feed(EVENTS, namespace)
        has_events = not events or events.state not in ("new", "broken")
        return bool(has_events and self.current(kind, namespace) and self.current(PODS, namespace))
