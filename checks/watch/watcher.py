"""`watch`: follows every job, and reports each cause once."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from seatrial import facts
from seatrial.checks.engine import origins
from seatrial.checks.jobs.observers.events import is_ours
from seatrial.checks.report.wording import counted, listed
from seatrial.checks.watch.evidence import Evidence
from seatrial.checks.watch.followed import NEVER
from seatrial.checks.watch.items import Item
from seatrial.checks.watch.looks import Looks
from seatrial.checks.watch.mirror import KINDS, Mirror
from seatrial.checks.watch.recent import Recent
from seatrial.checks.watch.reporter import Reporter
from seatrial.checks.watch.roster import Roster
from seatrial.checks.watch.state import JobStatus, Status
from seatrial.checks.watch.team_view import Sources
from seatrial.checks.watch.teller import Notice
from seatrial.kube import EVENTS, PODS, Forbidden, Kube, KubeError, Object, Resource
from seatrial.kube.feed import Feed
from seatrial.threads import in_background

TICK_SECONDS = 0.125
CHORES_SECONDS = 10.0
OUTAGE_SECONDS = 3.0  # a shorter break, such as a 410, is not worth a word
LAST_SECONDS = 10.0  # after it is told to stop, for the failures that it has already seen


def namespaces_to_follow(kube: Kube, named: Sequence[str]) -> list[str] | None:
    """None for the whole cluster. If that is not allowed, those of the context and of the teams that are."""
    kube.version()
    origins.of(kube)  # from now on, a login in the server's address is masked

    refusal = partial(_refusal, kube)
    if named:
        for error in filter(None, map(refusal, named)):
            raise Forbidden(error.status, f"{error}. `seatrial rbac watch` prints the rights that it needs")
        return sorted(set(named))
    if not (everywhere := refusal(None)):
        return None
    own = {kube.namespace, *facts.settings_from(facts.read(kube)).teams}
    if allowed := sorted(namespace for namespace in own if not refusal(namespace)):
        return allowed
    raise Forbidden(everywhere.status, f"{everywhere}. Name your namespaces with -n, or see `seatrial rbac watch`")


def _refusal(kube: Kube, namespace: str | None) -> Forbidden | None:
    """Of a watch of pods."""
    try:
        kube.watch(PODS, namespace, "1", 1)
    except Forbidden as error:
        return error
    except KubeError:  # that version is long gone, and only the right matters
        pass
    return None


class Watcher:
    def __init__(
        self,
        kube: Kube,
        *,
        evidence: Evidence | None = None,
        patience: float = 1,
        show: Callable[[Notice], None],
        say: Callable[[str], None],
    ) -> None:
        self._kube, self._say = kube, say
        self._reporter = Reporter(kube, evidence, show, say)
        self._mirror = Mirror(kube, self._on_change, self._on_bad_object)
        self._roster = Roster(kube, self._mirror)
        sources = Sources(kube=kube, mirror=self._mirror, recent=Recent())
        self._looks = Looks(sources, self._roster, self._reporter, patience=patience)
        self._ticked_at = time.monotonic()
        self._is_synced = False
        self._broken_at = NEVER
        self._has_said_broken = False
        self._followed: list[str] | None = None  # None for the whole cluster
        self._lost: set[str] = set()  # those of them that refuse us

    def run(self, namespaces: Sequence[str], stop: threading.Event) -> None:
        """Until `stop` is set. With no namespaces, all that it may."""
        self._followed, ended = namespaces_to_follow(self._kube, namespaces), threading.Event()
        with_all_pods = self._followed is None or not _refusal(self._kube, None)
        try:
            self._mirror.start(self._followed, ended, with_all_pods=with_all_pods)
            self._reporter.finish_untold()
            delivering = in_background(lambda: self._deliver(ended))
            while not stop.wait(TICK_SECONDS):
                if delivering.done():  # as when the output cannot be written
                    delivering.result()
                self._tick()
            deadline = time.monotonic() + LAST_SECONDS
            while (self._looks.is_urgent or not self._reporter.teller.is_idle) and time.monotonic() < deadline:
                self._tick()
                time.sleep(TICK_SECONDS)
        finally:
            ended.set()

    def status(self) -> Status:
        with self._roster.lock:
            jobs = tuple(
                JobStatus(namespace=job.namespace, title=job.title, state=job.state, gpus=job.gpus, causes=job.causes)
                for job in self._roster.jobs()
                if job.gone_at == NEVER
            )
        reporter = self._reporter
        return Status(
            jobs=jobs,
            suspect_nodes=reporter.suspects.names,
            reported=dict(reporter.reported),
            is_synced=self._is_synced,
            is_connected=self._is_synced and not self._has_said_broken,
            seconds_since_tick=time.monotonic() - self._ticked_at,
            seconds_behind=self._looks.seconds_behind,
            errors=reporter.errors,
            evidence_bytes=reporter.evidence.size if reporter.evidence else 0,
        )

    def _on_change(self, resource: Resource, body: Object, old: Item | None, new: Item | None) -> None:
        if self._followed and body["metadata"].get("namespace") not in self._followed:
            return
        if resource in KINDS:
            with self._roster.lock:
                self._roster.on_change(resource, body, old, new)
        elif resource == EVENTS and new and is_ours(body):
            self._reporter.teller.note_event(body)

    def _on_bad_object(self, what: str, error: Exception) -> None:
        self._reporter.complain(f"cannot read {what}: {type(error).__name__}")  # its text might quote a secret

    def _tick(self) -> None:
        now = self._ticked_at = time.monotonic()
        feeds = [feed for feed in self._mirror.feeds if feed.resource in KINDS or feed.resource == EVENTS]
        self._note_outage(feeds, now)
        if not self._is_synced:
            if any(feed.state == "new" or (feed.resource == PODS and not feed.has_listed) for feed in feeds):
                return
            with self._roster.lock:
                self._roster.begin()
                count = len(self._roster.jobs())
            self._is_synced = True
            where = listed(self._followed) if self._followed else "all namespaces"
            self._say(f"Watching {counted(count, 'job')} in {where}.")
            in_background(lambda: self._say_what_is_refused(feeds))
        self._looks.start_due()
        with self._roster.lock:
            self._roster.forget_gone(now)

    def _say_what_is_refused(self, feeds: list[Feed]) -> None:
        for feed in feeds:
            if feed.state == "broken" and not feed.has_listed:
                self._say(f"Cannot list {feed.resource.plural}, and will keep trying: {feed.problem}")
        refused = {feed.resource for feed in feeds if feed.state == "forbidden"}
        if names := sorted({each.plural for each in refused if self._kube.serves(each)}):
            self._say(f"We may not watch {', '.join(names)}. `seatrial rbac watch` prints the rights for that.")

    def _note_outage(self, feeds: list[Feed], now: float) -> None:
        # A kind that has never been listed is one that we may not see or that is not served, whatever its state is now.
        needed = (feed for feed in feeds if feed.has_listed or feed.resource == PODS)
        broken = next((feed for feed in needed if feed.state == "broken"), None) or self._refusing_everywhere()
        if not broken:
            if self._has_said_broken:
                self._say("The watches are open again.")
            self._broken_at, self._has_said_broken = NEVER, False
            return
        self._broken_at = min(self._broken_at, now)
        if now > self._broken_at + OUTAGE_SECONDS and not self._has_said_broken:
            self._has_said_broken = True
            self._say(f"Cannot watch {broken.resource.plural}, and will keep trying: {broken.problem}")

    def _refusing_everywhere(self) -> Feed | None:
        if not self._followed:
            return self._mirror.refusing(None)
        refusing = [self._mirror.refusing(each) for each in self._followed]
        return refusing[0] if all(refusing) else None

    def _note_lost_namespaces(self) -> None:
        """The others are still followed. Each time counts as an error, so that an alert fires if it lasts."""
        if self._refusing_everywhere():
            return
        lost = {each: feed for each in self._followed or [] if (feed := self._mirror.refusing(each))}
        for namespace, feed in lost.items():
            message = f"cannot follow the jobs in {namespace}, and will keep trying: {feed.problem}"
            self._reporter.complain(message, is_repeat=namespace in self._lost)
        self._lost = set(lost)

    def _deliver(self, ended: threading.Event) -> None:
        reporter, chores_at = self._reporter, 0.0
        while not ended.wait(TICK_SECONDS):
            reporter.teller.deliver()
            if not self._is_synced or (time.monotonic() < chores_at and not reporter.suspects.has_news):
                continue
            chores_at = time.monotonic() + CHORES_SECONDS
            self._note_lost_namespaces()
            with self._roster.lock:
                jobs = self._roster.jobs()
            reporter.judge_nodes({node for job in jobs for node in job.nodes})
            if reporter.evidence:
                reporter.evidence.trim()
            with suppress(KubeError):
                reporter.teller.renew({*(job.item.uid for job in jobs), *reporter.suspects.names})
