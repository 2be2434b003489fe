"""Holds the guard at a steady rate, on the running, installed lab (`make up`).

.venv/bin/python benchmarks/guard.py [RATE [SECONDS]]   dry runs of a job, 100 a second for 30 s

The API server calls the guard, and its own histogram gives the guard's share of the time.
"""

import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from seatrial.checks.guard.mutation import MARK
from seatrial.lab.state import Lab
from seatrial.names import GUARD_WEBHOOK

JOB = yaml.safe_load((Path(__file__).resolve().parent.parent / "examples/e-mpijob.yaml").read_text())
JOB["metadata"]["namespace"] = "team-a"
METRIC = rf'apiserver_admission_webhook_admission_duration_seconds_(\w+){{name="{GUARD_WEBHOOK}"(.*)}} (\S+)'
KUBE = Lab().kube
CLIENTS = 16  # with no bound, one slow moment opens ever more connections, and their handshakes take both cores


def histogram() -> dict[str, float]:
    """By each bucket's upper bound; and "sum" and "count"."""
    rows = (row for row in re.findall(METRIC, KUBE.metrics()) if 'operation="CREATE"' in row[1])
    return {labels.partition('le="')[2].rstrip('"') or kind: float(value) for kind, labels, value in rows}


def submit(due: float) -> tuple[float, bool]:
    """Timed from when it was due, so that a queue would show."""
    admitted = KUBE.create(JOB, dry_run=True)
    return time.monotonic() - due, MARK in admitted["metadata"].get("annotations", {})


def hold(rate: int = 100, seconds: int = 30) -> None:
    before, began, calls = histogram(), time.monotonic(), []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for index in range(rate * seconds):
            due = began + index / rate
            time.sleep(max(due - time.monotonic(), 0))
            calls.append(clients.submit(submit, due))
    took, guarded = zip(*(call.result() for call in calls), strict=True)
    own = {key: value - before.get(key, 0) for key, value in histogram().items()}
    count, total, cuts = own.pop("count"), own.pop("sum"), statistics.quantiles(took, n=100)
    print(f"{sum(guarded)} of {len(calls)} guarded")
    print(f"the whole submit: median {cuts[49] * 1000:.0f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")
    print(f"the guard: mean {total / count * 1000:.1f} ms;", *(f"{n / count:.1%} within {s} s" for s, n in own.items()))
    sys.exit(not all(guarded))


if __name__ == "__main__":
    hold(*map(int, sys.argv[1:]))
