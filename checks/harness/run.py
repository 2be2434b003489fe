"""What the observers of one run share."""

import secrets
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from seatrial import facts, products
from seatrial.checks.harness import readiness
from seatrial.checks.harness.admission import Admission
from seatrial.checks.harness.limits import Limit
from seatrial.checks.harness.pace import Pace
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.pod_specs import ANYWHERE, job_tolerations
from seatrial.checks.harness.removal import remove
from seatrial.checks.harness.workspace import Workspace
from seatrial.checks.redaction.gate import learn, learn_names, masked
from seatrial.devices import gpus
from seatrial.errors import UsageError, suggest
from seatrial.kube import NODES, Forbidden, Kube, Object
from seatrial.kube.nodes import accepts, is_linux_machine, lacks_pod_network
from seatrial.kube.objects import is_ready, name_of
from seatrial.products import watcher
from seatrial.settings import CheckSettings, Settings
from seatrial.target import client_for, require_cluster
from seatrial.threads import each_in_background, in_background

T = TypeVar("T")
# From a node's name and address, a command that runs there the shell script on its standard input.
HostCommand = Callable[[str, str], list[str]]
Say = Callable[[str], None]
PEERS = 3


class NotObserved(Exception):
    """Ends an observer that has nothing to observe, with the reason."""

    def __init__(self, outcome: Literal["blocked", "skipped", "error"], reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


@dataclass(frozen=True)
class Scope:
    node: str | None = None
    read_only: bool = False
    hosts: HostCommand | None = None
    deep: bool = False  # privileged pods may look at nodes
    around: tuple[str, ...] = ()  # the nodes of a job, which are tested with a few peers
    labels: dict[str, str] = field(default_factory=dict)  # of that job's pods, for the probes
    few_logs: bool = False  # of one job, as few are read as when all jobs are


class Run:
    def __init__(
        self,
        kube: Kube,
        settings: Settings,
        facts: Object,
        namespace: str | None,
        scope: Scope,
        progress: Callable[[str], None],
        *,
        patience: Patience | None = None,
    ) -> None:
        self.kube = kube
        self.settings = settings
        self.facts = facts
        self.scope = scope
        self.progress = progress
        self.name = f"seatrial-{secrets.token_hex(3)}"
        # Where the teams' jobs run, since a job can work in one namespace and hang in the next.
        if namespace:
            self.namespaces = [namespace]
        elif kube.namespace in ("default", watcher.NAMESPACE) and settings.teams:
            self.namespaces = sorted(settings.teams)
        else:
            self.namespaces = [kube.namespace]
        self.namespace = self.namespaces[0]  # for what is done once
        self.tolerations = ANYWHERE if scope.node else job_tolerations(settings)
        self.mirror = settings.check.image_mirror or settings.mirror.images
        self.limits: list[Limit] = []
        self.patience = patience or Patience()
        self.pace = Pace(self.patience)
        self.afterwards = ExitStack()  # for what must be closed at the end
        self._lock = threading.Lock()
        self._shared: dict[object, Future[Any]] = {}
        self._spaces: dict[str, Workspace] = {}
        self._avoided: set[str] = set()
        for each in self.namespaces:
            self.space(each)

    def work_in(self, namespace: str) -> None:
        self.namespaces, self.namespace = [namespace], namespace

    def image(self, image: products.Image) -> str:
        return image.reference(self.mirror)

    def space(self, namespace: str) -> Workspace:
        with self._lock:
            if namespace not in self._spaces:
                python = self.image(products.python.IMAGE)
                admission = Admission(self.kube, namespace, self.settings, self.limits)
                self._spaces[namespace] = Workspace(self.kube, namespace, self.name, python, admission)
            return self._spaces[namespace]

    def begin(self, make: Callable[..., T], *arguments: str) -> Future[T]:
        """Calls `make(run, *arguments)` once, however many observers ask."""
        with self._lock:
            key = (make, *arguments)
            if key not in self._shared:
                self._shared[key] = in_background(lambda: make(self, *arguments))
            return self._shared[key]

    def shared(self, make: Callable[..., T], *arguments: str) -> T:
        return self.begin(make, *arguments).result()

    def all_nodes(self) -> list[Object]:
        return self.shared(_linux_nodes)

    def nodes(self) -> list[Object]:
        """The nodes under test."""
        if self.scope.around:
            return self.shared(_around_job)
        return self.shared(_node_and_peers) if self.scope.node else self.all_nodes()

    def usable_nodes(self) -> list[Object]:
        """The nodes under test that can run a pod. The check is blocked if there is none."""
        if usable := [node for node in self.nodes() if _is_usable(node)]:
            return usable
        if any(map(lacks_pod_network, self.nodes())):
            raise NotObserved("blocked", "blocked: there is no pod network")
        raise NotObserved("blocked", "blocked: no node is Ready")

    def unusable_nodes(self) -> dict[str, str]:
        return {name_of(node): "not Ready" for node in self.nodes() if not _is_usable(node)}

    def takes_jobs(self, node: Object) -> bool:
        name = name_of(node)
        return name == self.scope.node or (accepts(node, job_tolerations(self.settings)) and name not in self._avoided)

    def avoid(self, nodes: Iterable[str]) -> None:
        self._avoided.update(nodes)

    def close(self) -> None:
        with self.afterwards:
            remove(each_in_background(Workspace.stop, list(self._spaces.values())), self.progress)


def open_run(
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    settings: Settings | None = None,
    progress: Say = lambda _: None,
    scope: Scope | None = None,
    *,
    patience: float = 1,
    flags: CheckSettings | None = None,
) -> Run:
    waits = Patience.scaled(patience)
    cluster = (settings or Settings()).cluster
    kube = client_for(cluster, kubeconfig, context)
    kube.version()
    with readiness.explaining(kube):
        require_cluster(kube, cluster)
        published = facts.read(kube)
    settings = facts.settings_from(published, settings)
    if flags:
        settings = settings.model_copy(update={"check": settings.check.with_flags(flags)})
    learn({"annotations": settings.check.annotations})  # a policy's refusal may quote them
    run = Run(
        kube, settings, published, namespace, scope or Scope(), lambda line: progress(masked(line)), patience=waits
    )
    learn_names({"namespaces": run.namespaces})
    return run


def if_allowed(read: Callable[[], Iterable[T]]) -> list[T] | None:
    """For optional evidence. None means that we may not look, and an empty list that there is nothing."""
    try:
        return list(read())
    except Forbidden:
        return None


def _linux_nodes(run: Run) -> list[Object]:
    return sorted(filter(is_linux_machine, run.kube.items(NODES)), key=name_of)


def _node_and_peers(run: Run) -> list[Object]:
    nodes = {name_of(node): node for node in run.all_nodes()}
    name = run.scope.node or ""
    if name not in nodes:
        raise UsageError(f"the cluster has no Linux node {name}; {suggest(name, nodes)}")
    own = nodes.pop(name)

    def preference(node: Object) -> tuple[bool, bool, int]:
        """The best peers take jobs, have as many CPUs as the node under test, and have many GPUs."""
        return (
            not run.takes_jobs(node),
            node["status"]["capacity"]["cpu"] != own["status"]["capacity"]["cpu"],
            -gpus(node),
        )

    return [own, *sorted(filter(_is_usable, nodes.values()), key=preference)[:PEERS]]


def _around_job(run: Run) -> list[Object]:
    own = [node for node in run.all_nodes() if name_of(node) in run.scope.around]
    return own + [node for node in run.all_nodes() if node not in own and _is_usable(node)][:PEERS]


def _is_usable(node: Object) -> bool:
    return is_ready(node) and not lacks_pod_network(node)
