"""Starts the looks that are due. A failure is looked at at once, and all else at a pace that spares the cluster."""

import threading
import time
from collections import Counter

from seatrial.checks.harness.patience import Patience
from seatrial.checks.jobs.observers.logs import LOGS_PER_JOB_OF_MANY
from seatrial.checks.jobs.observers.lookup import NoSuchJob
from seatrial.checks.redaction.gate import own_gate
from seatrial.checks.watch.followed import NEVER, Followed
from seatrial.checks.watch.look import Seen, look
from seatrial.checks.watch.reporter import Reporter
from seatrial.checks.watch.roster import Roster
from seatrial.checks.watch.team_view import Sources, Target
from seatrial.errors import SeatrialError
from seatrial.kube import KubeError, Resource

AT_ONCE = {"urgent": 4, "routine": 2}
ROUTINE_GAP_SECONDS = 0.25
GAP_BESIDE_FAILURES_SECONDS = 2.0  # where CPU time is short, the failures get most of it
# The least time between two glances at a job, and what each job of that sort adds to it in a crowd.
RUNNING_SECONDS, PER_RUNNING_JOB = 30.0, 0.5
WAITING_SECONDS, PER_WAITING_JOB = 120.0, 1.0
WAITING = ("queued", "suspended", "stuck")
ALL_LOGS_SECONDS = 600.0  # between full looks at a job whose first logs show no progress: another rank's may
RETRY_SECONDS, INCIDENT_LIFE_SECONDS = 5.0, 3600.0
AFTER_A_BUG_SECONDS = 300.0


class Looks:
    def __init__(self, sources: Sources, roster: Roster, reporter: Reporter, *, patience: float) -> None:
        self.seconds_behind = 0.0
        self._sources, self._roster, self._reporter = sources, roster, reporter
        self._patience = Patience.scaled(patience)
        self._busy: Counter[str] = Counter()
        self._crowd: Counter[bool] = Counter()  # the jobs that have not ended, by whether they wait
        self._routine_at = 0.0

    @property
    def is_urgent(self) -> bool:
        """Whether a failure is still to be saved."""
        with self._roster.lock:
            return bool(self._busy["urgent"]) or any(job.incident for job in self._roster.jobs())

    def start_due(self) -> None:
        now, mirror = time.monotonic(), self._sources.mirror
        with self._roster.lock:
            jobs = self._roster.jobs()
            self._crowd = Counter(job.state in WAITING for job in jobs if not job.has_ended)
            due = [job for job in jobs if job.due <= now and not job.is_busy and (job.incident or job.gone_at == NEVER)]
            self.seconds_behind = now - min((job.due for job in due), default=now)
            for job in sorted(due, key=lambda job: job.due if job.incident else job.priority):
                lane = "urgent" if job.incident else "routine"
                gap = GAP_BESIDE_FAILURES_SECONDS if self._busy["urgent"] else ROUTINE_GAP_SECONDS
                if self._busy[lane] >= AT_ONCE[lane] or (lane == "routine" and now < self._routine_at + gap):
                    continue
                if mirror.is_current(Resource.of(job.kind), job.namespace):
                    self._start(job, lane, now)
                elif job.incident and now > job.incident.began + INCIDENT_LIFE_SECONDS:
                    job.incident = None

    def _start(self, job: Followed, lane: str, now: float) -> None:
        target = Target(
            resource=Resource.of(job.kind),
            namespace=job.namespace,
            name=job.name,
            item=job.item,
            is_full=bool(job.incident) or job.full_at < NEVER,
            incident=job.incident,
        )
        job.is_busy, job.incident, job.looked_at = True, None, now
        job.timer_at = job.changed_at = job.full_at = NEVER
        self._busy[lane] += 1
        if lane == "routine":
            self._routine_at = now
        threading.Thread(target=self._work, args=(job, target, lane), daemon=True).start()

    def _work(self, job: Followed, target: Target, lane: str) -> None:
        with own_gate():  # what it learns of this job is forgotten at the end
            try:
                self._take_in(job, target, look(self._sources, target, patience=self._patience.factor))
            except Exception as error:  # it costs only this job
                self._note_failure(job, target, error)
            finally:
                with self._roster.lock:
                    job.is_busy = False
                    self._busy[lane] -= 1

    def _take_in(self, job: Followed, target: Target, seen: Seen) -> None:
        now, view = time.monotonic(), seen.job
        if seen.bug:
            self._complain(job, seen.bug)
        is_final = bool(target.incident or view.failures) or view.state in ("failed", "succeeded")
        with self._roster.lock:
            if job.gone_at < NEVER and not target.incident:  # its pods were going while we looked
                return
            ripe = job.ripe(seen.found, now, is_full=target.is_full, is_final=is_final, patience=self._patience)
            job.state, job.gpus, job.nodes = seen.report.jobs[0].state, view.gpus, tuple(view.nodes)
            if target.is_full:
                job.fully_looked_at = now
            if target.incident:  # that was how it had been
                job.touch(now)
            if not job.has_ended or job.gpus:
                job.timer_at = now + self._interval(job)
            may_log_elsewhere = job.state == "running" and not view.progress and len(view.pods) > LOGS_PER_JOB_OF_MANY
            if may_log_elsewhere and job.full_at == NEVER and job.timer_at > job.fully_looked_at + ALL_LOGS_SECONDS:
                job.full_at = job.timer_at
        if ripe and not job.has_recalled:
            job.has_recalled = True
            self._reporter.recall(job.namespace, job.name, target.item.uid)
        self._reporter.report(seen, ripe)

    def _interval(self, job: Followed) -> float:
        if job.state in WAITING or job.has_ended:
            return max(WAITING_SECONDS * self._patience.factor, PER_WAITING_JOB * self._crowd[True])
        return max(RUNNING_SECONDS * self._patience.factor, PER_RUNNING_JOB * self._crowd[False])

    def _note_failure(self, job: Followed, target: Target, error: Exception) -> None:
        now = time.monotonic()
        is_outage = isinstance(error, KubeError) and not self._sources.mirror.is_current(target.resource, job.namespace)
        if not is_outage and not isinstance(error, NoSuchJob):
            self._complain(
                job, str(error) if isinstance(error, SeatrialError) else f"seatrial itself failed: {error!r}"
            )
        with self._roster.lock:
            if not isinstance(error, KubeError):
                job.state, job.timer_at = "unknown", now + AFTER_A_BUG_SECONDS
            elif target.incident and now < target.incident.began + INCIDENT_LIFE_SECONDS:
                target.incident.not_before = now + max(RETRY_SECONDS, (now - target.incident.began) / 10)
                job.incident = target.incident
            else:
                job.timer_at = now + (RETRY_SECONDS if is_outage else self._interval(job))

    def _complain(self, job: Followed, reason: str) -> None:
        self._reporter.complain(f"cannot judge {job.title} in {job.namespace}: {reason}", is_repeat=job.has_failed_us)
        job.has_failed_us = True
