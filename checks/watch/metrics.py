"""The watcher's Prometheus metrics. Each label's values come from a fixed list, and none names a job or a team."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import TypeVar

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from seatrial.checks.watch import metrics_server
from seatrial.checks.watch.scheduled import RESULTS, ScheduledCheck
from seatrial.checks.watch.state import STATES, Cause, Status

HUNG_SECONDS = 60  # the watcher's loop ticks several times a second, even in an outage
CAUSE_LABELS = "id owner severity"
Key = TypeVar("Key", bound=tuple[str, ...])  # the values of its labels


class Metrics(Collector):
    """It keeps nothing between scrapes, so a series goes when its cause does."""

    def __init__(self, status: Callable[[], Status], schedule: ScheduledCheck | None) -> None:
        self._status = status
        self._schedule = schedule
        self._version = version("seatrial")

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield _gauges("seatrial_build_info", "The watcher's version.", "version", {(self._version,): 1})
        yield from _of_watcher(status)
        if _sees(status):  # else a stale "0 stuck" would look like health
            yield from _of_jobs(status)
        if self._schedule:
            yield from _of_checks(self._schedule)


@contextmanager
def serving(address: str, status: Callable[[], Status], schedule: ScheduledCheck | None = None) -> Iterator[int]:
    """Gives the port."""
    registry = CollectorRegistry()
    registry.register(Metrics(status, schedule))
    ProcessCollector(namespace="seatrial", registry=registry)
    # Neither fails in an outage of the API server: a restart would mend nothing, and the metrics must get out.
    probes = {"/healthz": lambda: _is_alive(status()), "/readyz": lambda: status().is_synced}
    with metrics_server.listening(address, registry, probes) as port:
        yield port


def _is_alive(status: Status) -> bool:
    return status.seconds_since_tick < HUNG_SECONDS


def _sees(status: Status) -> bool:
    return status.is_synced and status.is_connected and _is_alive(status)


def _of_watcher(status: Status) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "seatrial_watch_connected", "1 if the watcher is in touch with the API server.", int(_sees(status))
    )
    yield GaugeMetricFamily(
        "seatrial_watch_lag_seconds", "How late the most overdue look at a job is.", status.seconds_behind
    )
    yield CounterMetricFamily(
        "seatrial_watch_errors", "Looks that failed, and Events and bundles that were not written.", status.errors
    )
    yield GaugeMetricFamily("seatrial_evidence_bytes", "The size of the saved bundles.", status.evidence_bytes)
    reported = CounterMetricFamily(
        "seatrial_findings_reported", "Causes that were reported, even if gone since.", labels=CAUSE_LABELS.split()
    )
    for cause, count in status.reported.items():
        reported.add_metric(_labels(cause), count)
    yield reported


def _of_jobs(status: Status) -> Iterator[Metric]:
    jobs = Counter({(state,): 0 for state in STATES})
    gpus = jobs.copy()
    for job in status.jobs:
        jobs[job.state,] += 1
        gpus[job.state,] += job.gpus
    del gpus["training",]
    causes = Counter((*_labels(cause), job.state) for job in status.jobs for cause in job.causes)
    yield _gauges("seatrial_jobs", "Jobs, by their state.", "state", jobs)
    yield _gauges("seatrial_gpus_not_training", "GPUs held by jobs that are not seen to train.", "state", gpus)
    yield _gauges("seatrial_findings", "Causes that hold now, by their job's state.", f"{CAUSE_LABELS} state", causes)
    yield GaugeMetricFamily(
        "seatrial_suspect_nodes", "Nodes on which different jobs keep failing.", len(status.suspect_nodes)
    )


def _of_checks(schedule: ScheduledCheck) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "seatrial_check_due_timestamp_seconds", "The latest time for the next check's result.", schedule.due
    )
    if last := schedule.last:
        results = {(result,): int(result == last.result) for result in RESULTS}
        causes = Counter(map(_labels, last.causes))
        yield _gauges("seatrial_check_result", "1 for the result of the last check.", "result", results)
        yield GaugeMetricFamily("seatrial_check_timestamp_seconds", "When the last check ended.", last.ended)
        yield GaugeMetricFamily("seatrial_check_duration_seconds", "How long the last check took.", last.seconds)
        yield _gauges("seatrial_check_findings", "Causes that the last check found.", CAUSE_LABELS, causes)


def _labels(cause: Cause) -> tuple[str, ...]:
    return cause.id, cause.owner, cause.severity


def _gauges(name: str, meaning: str, labels: str, values: Mapping[Key, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family
