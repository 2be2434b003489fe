"""What follows from a look: the bundle, then the Event, then the line. A restart between two of them loses nothing."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from seatrial.checks.engine import bundle
from seatrial.checks.jobs.view import JobView
from seatrial.checks.redaction.gate import masked, own_gate
from seatrial.checks.watch.causes import Found, error_name
from seatrial.checks.watch.evidence import UNTOLD, Evidence, saved_for
from seatrial.checks.watch.look import Seen, judged
from seatrial.checks.watch.nodes import FirstFailure, Suspects
from seatrial.checks.watch.state import Cause
from seatrial.checks.watch.teller import Notice, Teller, moment
from seatrial.errors import UsageError
from seatrial.kube import NODES, Kube, Object

MOST_COMPLAINTS = 20  # in a minute


class Reporter:
    def __init__(
        self, kube: Kube, evidence: Evidence | None, show: Callable[[Notice], None], say: Callable[[str], None]
    ) -> None:
        self.evidence = evidence
        self.teller = Teller(kube, self._on_done, self.complain)
        self.suspects = Suspects()
        self.reported: Counter[Cause] = Counter()
        self.errors = 0
        self._kube, self._show, self._say = kube, show, say
        self._complaints = (0, 0)  # the minute, and how many there were in it
        self._unfinished: Counter[Path] = Counter()  # by bundle, its notices that are still to be delivered
        self._lock = threading.Lock()

    def complain(self, message: str, *, is_repeat: bool = False) -> None:
        minute = int(time.monotonic() // 60)
        with self._lock:
            self.errors += 1
            if is_repeat:
                return
            count = self._complaints[1] + 1 if self._complaints[0] == minute else 1
            self._complaints = minute, count
        if count <= MOST_COMPLAINTS:
            self._say(masked(message))

    def report(self, seen: Seen, ripe: list[Found]) -> None:
        """Call it within the gate of that look."""
        self._note_failure(seen.job, ripe)
        uid = seen.job.body["metadata"]["uid"]
        told = self.teller.keys(uid)
        if not (new := [each for each in ripe if not each.is_among(told)]) or not self.teller.has_room(uid):
            return
        file = None
        if self.evidence:
            try:
                file = self.evidence.save(seen.snapshot, seen.job)
            except (OSError, UsageError) as error:
                self.complain(f"cannot save the evidence of {seen.job.subject}: {error}")
        self._tell(seen, new, file)

    def recall(self, namespace: str, name: str, uid: str) -> None:
        """What was told of a job before a restart, if the watcher was down for so long that its Events expired."""
        if not self.evidence:
            return
        with suppress(OSError):  # the next bundle will say that the folder is broken
            own = (saved.file for saved in saved_for(self.evidence.folder, namespace, name) if saved.uid == uid)
            for file in own:
                if not file.with_suffix(UNTOLD).exists() and (seen := self._read(file)):
                    for each in seen.found:
                        self.teller.note_told(_reference(seen.job), each)

    def finish_untold(self) -> None:
        """Those that were saved just before the last watcher ended. Their pods may be gone."""
        for file in self.evidence.untold() if self.evidence else []:
            if seen := self._read(file):
                self._tell(seen, seen.found, file)

    def judge_nodes(self, nodes: Collection[str]) -> None:
        for finding in self.suspects.judge(nodes, self._kube.now()):
            name = finding.subject.removeprefix("node/")
            if not self.teller.keys(name):
                about = {**NODES.header, "name": name, "uid": name}  # as a kubelet refers to its node
                found = Found(finding=finding, key=finding.id)
                self.teller.tell(
                    Notice(about=about, subject=finding.subject, found=found, time=moment(self._kube.now()))
                )

    def _read(self, file: Path) -> Seen | None:
        with own_gate():
            try:
                snapshot, _ = bundle.load(file)
                with bundle.blaming_damage(file):
                    return judged(snapshot)
            except UsageError as error:
                self.complain(str(error))
                return None

    def _tell(self, seen: Seen, new: list[Found], file: Path | None) -> None:
        if file:
            with self._lock:
                self._unfinished[file] += len(new)
        about, at = _reference(seen.job), moment(seen.job.facts["now"])
        for each in new:
            self.teller.tell(Notice(about=about, subject=seen.job.subject, found=each, time=at, bundle=file))

    def _on_done(self, notice: Notice, is_new: bool) -> None:
        if is_new:
            finding = notice.found.finding
            self.reported[Cause(id=finding.id, owner=finding.owner, severity=finding.severity)] += 1
            self._show(notice)
        if self.evidence and notice.bundle:
            with self._lock:
                self._unfinished -= Counter([notice.bundle])
                if notice.bundle not in self._unfinished:
                    self.evidence.mark_told(notice.bundle)

    def _note_failure(self, job: JobView, ripe: list[Found]) -> None:
        if not ripe or not job.failures:
            return
        first = job.failures[0]
        if (node := first.pod["node"]) and not first.is_victim and not first.pod["deleted"]:
            self.suspects.note(
                FirstFailure(
                    job=job.body["metadata"]["uid"],
                    node=node,
                    at=first.at,
                    program=(job.namespace, first.container["image"] or ""),
                    error=error_name(job),
                    is_of_platform=ripe[0].finding.owner == "platform",
                )
            )


def _reference(job: JobView) -> Object:
    return {**job.kind.header, "namespace": job.namespace, "name": job.name, "uid": job.body["metadata"]["uid"]}
