"""Looks inside the pods of one job, all at the same time."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from seatrial.checks.harness import privileged
from seatrial.checks.harness.pod_specs import CONTAINER
from seatrial.checks.harness.run import Run
from seatrial.checks.ranks import stragglers
from seatrial.checks.ranks.group import RankGroup
from seatrial.checks.ranks.observation import InspectedPod, Inspection, Look
from seatrial.checks.ranks.session import Session
from seatrial.checks.report.wording import counted, listed
from seatrial.kube import PODS, Forbidden, KubeError
from seatrial.threads import each_in_background

LOOK_SECONDS, SURVEY_SECONDS = 8, 1
MOST_PODS, MOST_SURVEYED = 16, 256


@dataclass(frozen=True, kw_only=True)
class Target:
    pod: str
    namespace: str
    container: str
    node: str
    address: str
    is_suspect: bool  # the master, or a pod whose log stands out


class Visit:
    """One pod, and how far the look at it has come."""

    def __init__(self, run: Run, target: Target, sessions: ExitStack) -> None:
        self._run, self.target, self._sessions = run, target, sessions
        self.look: Look | None = None
        self.failure = ""  # why the latest step failed
        self._session: Session | None = None
        self._has_host_network = False
        self._container_id = ""
        self._is_deep = False

    def attempt(self, step: Callable[["Visit"], None]) -> None:
        """One pod that does not answer costs only its own look."""
        if not self.failure:
            try:
                step(self)
            except Forbidden as refusal:
                self.failure = f"--deep was refused: {refusal}" if self._is_deep else "we may not exec into its pods"
            except KubeError as error:
                self.failure = str(error)

    def open(self) -> None:
        pod = self._run.kube.get(PODS, self.target.pod, self.target.namespace)
        self._has_host_network = bool(pod["spec"].get("hostNetwork"))
        for status in pod["status"].get("containerStatuses", []):
            if status["name"] == self.target.container:
                self._container_id = status.get("containerID", "").rpartition("/")[2]
        self._open(pod=self.target.pod, namespace=self.target.namespace, container=self.target.container)

    def open_from_node(self) -> None:
        self._is_deep = True
        if not self._container_id:
            raise KubeError("its container has no id yet")
        name = self._run.shared(privileged.pod_on, self.target.node)
        self._open(pod=name, namespace=privileged.NAMESPACE, container=CONTAINER)
        self.load_py_spy()

    def _open(self, *, pod: str, namespace: str, container: str) -> None:
        seconds = self._run.patience.exec_in_rank
        self._session = Session(self._run.kube, pod=pod, namespace=namespace, container=container, seconds=seconds)
        self._sessions.callback(self._session.close)
        self._session.open()

    def load_py_spy(self) -> None:
        assert self._session
        self._session.load_py_spy()

    def watch(self, *, seconds: int) -> None:
        assert self._session
        look = self._session.look(seconds, container_id=self._container_id if self._is_deep else "")
        if self._is_deep and not look["processes"]:
            raise KubeError(f"no process on {self.target.node} is in its container's cgroup")
        if self._is_deep and self.look:  # names are looked up only from inside
            look["addresses"] = self.look["addresses"]
        self.look = look

    def close(self) -> None:
        if self._session:
            self._session.close()

    @property
    def why_no_stacks(self) -> str:
        return self.failure or (self.look["why_no_stacks"] if self.look else "")

    def record(self) -> InspectedPod | None:
        if not self.look:
            return None
        return {
            "pod": self.target.pod,
            "node": self.target.node,
            "address": self.target.address,
            "has_host_network": self._has_host_network,
            "look": self.look,
        }


def inspect(run: Run, targets: list[Target], *, is_deep: bool) -> tuple[Inspection, dict[str, str]]:
    """What was seen, and what could not be read, with the reason."""
    with ExitStack() as sessions:
        visits = [Visit(run, target, sessions) for target in targets]
        visits = sample(visits, MOST_SURVEYED, first=[each for each in visits if each.target.is_suspect])
        _each(visits, Visit.open)
        if len(visits) > MOST_PODS:
            visits = _most_telling(visits)
        _each(visits, Visit.load_py_spy)
        _each(visits, partial(Visit.watch, seconds=LOOK_SECONDS))
        if is_deep and (blind := [visit for visit in visits if visit.why_no_stacks]):
            run.progress(f"  reading {counted(len(blind), 'pod')} from a privileged pod on each node")
            for visit in blind:
                visit.failure = ""
            _each(blind, Visit.open_from_node)
            _each(visits, partial(Visit.watch, seconds=LOOK_SECONDS))
        if seconds := stragglers.seconds_to_confirm(RankGroup(_inspection(visits, targets))):
            run.progress(f"  watching for {seconds} s more, to see whether one rank is slower than the others")
            _each(visits, partial(Visit.watch, seconds=seconds))
            if seconds < stragglers.MOST_SECONDS and stragglers.is_undecided(RankGroup(_inspection(visits, targets))):
                run.progress(f"  it is still open; watching for a last {stragglers.MOST_SECONDS} s")
                _each(visits, partial(Visit.watch, seconds=stragglers.MOST_SECONDS))
    return _inspection(visits, targets), _unread(visits, len(targets), is_deep=is_deep)


def _each(visits: list[Visit], step: Callable[[Visit], None]) -> None:
    each_in_background(lambda visit: visit.attempt(step), visits)


def sample(visits: list[Visit], most: int, *, first: list[Visit]) -> list[Visit]:
    """Those in `first` get up to three quarters of the places, and the rest are spread evenly."""
    if len(visits) <= most:
        return visits
    chosen = list(dict.fromkeys(first))[: most * 3 // 4]
    rest = [visit for visit in visits if visit not in chosen]
    places = most - len(chosen)
    chosen += [rest[place * len(rest) // places] for place in range(places)]
    return [visit for visit in visits if visit in chosen]


def _most_telling(visits: list[Visit]) -> list[Visit]:
    """py-spy is too large to send to every pod. A short look without it shows which pods are unlike the rest."""
    _each(visits, partial(Visit.watch, seconds=SURVEY_SECONDS))
    marks = {visit: _mark(visit) for visit in visits if visit.look}
    counts = Counter(marks.values())
    odd = sorted((visit for visit in marks if counts[marks[visit]] < len(marks) / 4), key=lambda v: counts[marks[v]])
    suspects = [visit for visit in visits if visit.target.is_suspect]
    chosen = sample(visits, MOST_PODS, first=[*suspects[:1], *odd[: MOST_PODS // 2], *suspects])
    for visit in visits:
        if visit not in chosen:
            visit.close()
    return chosen


def _mark(visit: Visit) -> tuple[object, ...]:
    group = RankGroup(_inspection([visit], [visit.target]))
    has_trouble = any(each["state"] != "open" for rank in group.ranks for each in rank.process["connections"])
    return has_trouble, *sorted((rank.state, bool(rank.work)) for rank in group.ranks)


def _inspection(visits: list[Visit], targets: list[Target]) -> Inspection:
    return {
        "pods": [record for record in map(Visit.record, visits) if record],
        "pod_count": len(targets),
        "peers": {target.address: target.pod for target in targets},
    }


def _unread(visits: list[Visit], pod_count: int, *, is_deep: bool) -> dict[str, str]:
    unread = {}
    for what, is_seen in (("the processes", False), ("the stacks", True)):
        own = [visit for visit in visits if bool(visit.look) == is_seen]
        for reason in dict.fromkeys(visit.why_no_stacks for visit in own if visit.why_no_stacks):
            where = listed(visit.target.pod for visit in own if visit.why_no_stacks == reason)
            may_help = not is_deep and "this computer" not in reason
            hint = "; an administrator can read them from the node, with --deep" if may_help else ""
            unread[f"{what} in {where}"] = reason + hint
    if len(visits) < pod_count:
        unread[f"the stacks in {pod_count - len(visits)} of {pod_count} pods"] = "a job of this size is sampled"
    return unread
