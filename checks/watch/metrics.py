"""The watcher's Prometheus metrics. Each label's values come from a fixed list, and none names a job or a team."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Protocol

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from seatrial.checks.watch import metrics_server
from seatrial.checks.watch.scheduled import RESULTS, ScheduledCheck

STATES = ("queued", "suspended", "starting", "running", "training", "stuck", "failed", "succeeded")


class CountedJob(Protocol):
    @property
    def state(self) -> str: ...
    @property
    def gpus(self) -> int: ...


class CountedFinding(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def severity(self) -> str: ...
    @property
    def waived(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Overview:
    """What the watcher knows now."""

    in_touch: bool
    last_contact: float | None
    jobs: Sequence[CountedJob]
    findings: Sequence[CountedFinding]


class Metrics(Collector):
    """It keeps nothing between scrapes, so a series goes when its cause does."""

    def __init__(self, overview: Callable[[], Overview], schedule: ScheduledCheck | None) -> None:
        self._overview = overview
        self._schedule = schedule
        self._version = version("seatrial")

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _by("seatrial_build_info", "The watcher's version.", "version", {self._version: 1})
        now = self._overview()
        yield GaugeMetricFamily(
            "seatrial_watch_connected", "1 if the watcher is in touch with the API server.", int(now.in_touch)
        )
        if now.last_contact:
            yield GaugeMetricFamily(
                "seatrial_watch_last_contact_timestamp_seconds", "When the API server last answered.", now.last_contact
            )
        if now.in_touch:  # else a stale "0 stuck" would look like health
            yield from _of_jobs(now)
        if self._schedule:
            yield from _of_checks(self._schedule)


@contextmanager
def serving(address: str, overview: Callable[[], Overview], schedule: ScheduledCheck | None = None) -> Iterator[int]:
    """Gives the port."""
    registry = CollectorRegistry()
    registry.register(Metrics(overview, schedule))
    ProcessCollector(namespace="seatrial", registry=registry)
    with metrics_server.listening(address, registry) as port:
        yield port


def _of_jobs(now: Overview) -> Iterator[GaugeMetricFamily]:
    jobs, gpus = Counter(dict.fromkeys(STATES, 0)), Counter(dict.fromkeys(STATES, 0))
    for job in now.jobs:
        jobs[job.state] += 1
        gpus[job.state] += job.gpus
    del gpus["training"]
    yield _by("seatrial_jobs", "Jobs, by their state.", "state", jobs)
    yield _by("seatrial_gpus_not_training", "GPUs held by jobs that are not seen to train.", "state", gpus)
    yield _findings("seatrial_findings", "Causes that hold now, of jobs and of nodes.", now.findings)


def _of_checks(schedule: ScheduledCheck) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily(
        "seatrial_check_due_timestamp_seconds", "The latest time for the next check's result.", schedule.due
    )
    if last := schedule.last:
        results = {result: int(result == last.result) for result in RESULTS}
        yield _by("seatrial_check_result", "1 for the result of the last check.", "result", results)
        yield GaugeMetricFamily("seatrial_check_timestamp_seconds", "When the last check ended.", last.ended)
        yield GaugeMetricFamily("seatrial_check_duration_seconds", "How long the last check took.", last.seconds)
        yield _findings("seatrial_check_findings", "Causes that the last check found.", last.causes)


def _by(name: str, meaning: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _findings(name: str, meaning: str, findings: Iterable[CountedFinding]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=["id", "owner", "severity"])
    counts = Counter((each.id, each.owner, each.severity) for each in findings if not each.waived)
    for labels, count in sorted(counts.items()):
        family.add_metric(labels, count)
    return family
