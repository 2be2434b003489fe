"""Reports each cause once: as an Event, and then as a line.

The Events are also its memory. One cause always gets the same name, so the API server refuses a second copy, and they
are kept from expiring for as long as what they are about exists.
"""

import hashlib
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from seatrial.checks.jobs.records import timestamp
from seatrial.checks.report.results import Finding
from seatrial.checks.watch.causes import Found
from seatrial.kube import EVENTS, Kube, KubeError, Object, Refused
from seatrial.kube.objects import name_of
from seatrial.names import WATCHER

KEYS, RENEWED = "seatrial.dev/causes", "seatrial.dev/renewed"  # annotations
MESSAGE_BYTES = 1024
RENEW_SECONDS = 1200  # an API server drops an Event an hour after its last change, unless it is told otherwise
RENEWALS_AT_ONCE = 20
MOST_PER_SUBJECT = 20
RETRY_SECONDS, TRIES_IF_REFUSED = 1.0, 4
CONFLICT = 409


@dataclass(kw_only=True, eq=False)
class Notice:
    about: Object  # a reference to the job or the node
    subject: str  # the same, as a report names it
    found: Found
    time: str
    bundle: Path | None = None
    refusals: int = 0
    may_be_posted: bool = False  # a request got no answer
    not_before: float = 0


@dataclass(slots=True)
class _Posted:
    namespace: str
    keys: tuple[str, ...]
    renewed: float


class Teller:
    def __init__(self, kube: Kube, on_done: Callable[[Notice, bool], None], on_error: Callable[[str], None]) -> None:
        """`on_done` is told whether the notice was new."""
        self._kube, self._on_done, self._on_error = kube, on_done, on_error
        self._posted: dict[str, dict[str, _Posted]] = {}  # by the uid of their subject, and then by name
        self._waiting: deque[Notice] = deque()
        self._lock = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def keys(self, uid: str) -> set[str]:
        """Of the causes that have been told of this job or node."""
        with self._lock:
            return {key for posted in self._posted.get(uid, {}).values() for key in posted.keys}

    def has_room(self, uid: str) -> bool:
        return len(self._posted.get(uid, ())) < MOST_PER_SUBJECT

    def note_event(self, event: Object) -> None:
        """One of ours, perhaps from before a restart."""
        metadata = event["metadata"]
        notes = metadata.get("annotations") or {}
        posted = _Posted(metadata["namespace"], tuple(notes.get(KEYS, "").split()), timestamp(notes.get(RENEWED)))
        self._note(event["involvedObject"].get("uid", ""), name_of(event), posted)

    def note_told(self, about: Object, found: Found) -> None:
        self._note(about["uid"], _name(about, found), _Posted(_namespace(about), found.keys, self._kube.now()))

    def tell(self, notice: Notice) -> None:
        self.note_told(notice.about, notice.found)
        self._waiting.append(notice)

    def deliver(self) -> None:
        """Tries each that waits. Only one thread may call it."""
        for _ in range(len(self._waiting)):
            notice = self._waiting[0]
            is_new = self._post(notice) if time.monotonic() >= notice.not_before else None
            if is_new is None:
                self._waiting.rotate(-1)
            else:
                self._on_done(notice, is_new)
                self._waiting.popleft()

    def renew(self, existing: Container[str]) -> None:
        """`existing` has the uids of the jobs and nodes whose Events must stay."""
        now = self._kube.now()
        with self._lock:
            due = [
                (uid, name, posted)
                for uid, own in self._posted.items()
                for name, posted in own.items()
                if now - posted.renewed > RENEW_SECONDS
            ]
            for uid in {uid for uid, _, _ in due if uid not in existing}:
                del self._posted[uid]
        for _, name, posted in [each for each in due if each[0] in existing][:RENEWALS_AT_ONCE]:
            with suppress(Refused):  # it has expired, or we may not
                changes = {"metadata": {"annotations": {RENEWED: moment(now)}}}
                self._kube.patch(EVENTS, name, posted.namespace, changes)
            posted.renewed = now

    def _note(self, uid: str, name: str, posted: _Posted) -> None:
        with self._lock:
            self._posted.setdefault(uid, {})[name] = posted

    def _post(self, notice: Notice) -> bool | None:
        """Whether it is new, or None if it must be tried again."""
        try:
            self._kube.create(event_of(notice))
        except Refused as refusal:
            if refusal.status == CONFLICT:
                return notice.may_be_posted
            notice.refusals += 1
            if notice.refusals >= TRIES_IF_REFUSED:
                self._on_error(f"cannot post an Event on {notice.subject}: {refusal}")
                return True
        except KubeError:
            notice.may_be_posted = True
        else:
            return True
        notice.not_before = time.monotonic() + RETRY_SECONDS
        return None


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def event_of(notice: Notice) -> Object:
    finding, notes = notice.found.finding, {KEYS: " ".join(notice.found.keys), RENEWED: notice.time}
    name = _name(notice.about, notice.found)
    return {
        **EVENTS.header,
        "metadata": {"name": name, "namespace": _namespace(notice.about), "annotations": notes},
        "involvedObject": notice.about,
        "type": "Warning",
        "reason": "".join(map(str.capitalize, re.split("[.-]", finding.id.removeprefix("job.")))),
        "message": _message(finding),
        "source": {"component": WATCHER},
        "reportingComponent": WATCHER,
        "firstTimestamp": notice.time,
        "lastTimestamp": notice.time,
        "count": 1,
    }


def _namespace(about: Object) -> str:
    return str(about.get("namespace", "default"))


def _name(about: Object, found: Found) -> str:
    mark = hashlib.sha256(f"{about['uid']} {found.key}".encode()).hexdigest()[:16]
    return f"{about['name'][:200].rstrip('.-')}.seatrial-{mark}"


def _message(finding: Finding) -> str:
    """On one line, and with as much evidence as fits beside the cause and its fix."""
    start, end = _cut(f"{finding.id}: {finding.summary}", 500), _cut(f" Fix: {finding.fix}", 300)
    evidence = "; ".join(line.removeprefix("| ") for line in finding.evidence)
    room = MESSAGE_BYTES - len((start + end).encode())
    return start + (_cut(f" Evidence: {evidence}.", room) if evidence else "") + end


def _cut(text: str, size: int) -> str:
    data = "".join(letter if letter.isprintable() else " " for letter in text).encode()
    return data.decode() if len(data) <= size else data[: size - 3].decode(errors="ignore") + "..."
