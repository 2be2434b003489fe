"""A watcher in a thread of the test."""

import threading
import time
from contextlib import contextmanager

from seatrial.checks.watch.evidence import Evidence
from seatrial.checks.watch.watcher import Watcher
from seatrial.kube import Kube
from seatrial.threads import in_background

PATIENCE = 0.1
DEADLINE_SECONDS = 90


class Running:
    def __init__(self, cluster, folder):
        self.cluster, self.notices, self.remarks = cluster, [], []
        evidence = folder and Evidence(folder, most_bytes=1 << 30, most_seconds=3600)
        kube = Kube(cluster.kubeconfig, is_lasting=True)
        self.watcher = Watcher(
            kube, evidence=evidence, patience=PATIENCE, show=self.notices.append, say=self.remarks.append
        )

    @property
    def told(self):
        return [(each.about["name"], each.found.finding.id) for each in self.notices]

    @property
    def states(self):
        return {job.title.partition("/")[2]: job.state for job in self.watcher.status().jobs}

    def until(self, is_done):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not is_done():
            assert time.monotonic() < deadline, (self.told, self.remarks, self.watcher.status())
            time.sleep(0.05)

    def until_told(self, count):
        self.until(lambda: len(self.notices) >= count)

    def until_state(self, **states):
        self.until(lambda: states.items() <= self.states.items())

    def until_judged(self, name):
        """Until the job's cause is known, whether or not it is told."""
        self.until(lambda: any(job.causes for job in self.watcher.status().jobs if job.title.endswith(f"/{name}")))


@contextmanager
def watching(cluster, folder=None, namespaces=()):
    running, stop = Running(cluster, folder), threading.Event()
    ending = in_background(lambda: running.watcher.run(namespaces, stop))
    try:
        running.until(lambda: ending.done() or running.watcher.status().is_synced)
        yield running
    finally:
        stop.set()
        ending.result(DEADLINE_SECONDS)
