"""How often `why --probe` names a rank that is a fifth slower, and how often it blames a sound job.

.venv/bin/python -m benchmarks.stragglers [SLOW_RUNS [SOUND_RUNS]]   10 and 20, on the running, installed lab

Each job is two real gloo ranks under restricted Pod Security. Three jobs, with three lengths of step, run
side by side and share the runs.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seatrial
from tests.lab import gloo
from tests.lab.stuck import submitted

STEP_SECONDS = ("0.2", "1", "2")


def measure(trouble: str, runs: int, kubeconfig: Path) -> list[list[str]]:
    """For each run, the summaries of its findings."""

    def looks_at_one_job(index: int) -> list[tuple[float, list[str]]]:
        name, looks = f"{trouble}-{index}", []
        with submitted(gloo.gloo_job(name, trouble, STEP_SECONDS=STEP_SECONDS[index])) as body:
            gloo.await_step(body)
            for _ in range(index, runs, len(STEP_SECONDS)):
                began = time.monotonic()
                report = seatrial.why(name, probe=True, namespace=gloo.NAMESPACE, kubeconfig=kubeconfig)
                seconds = time.monotonic() - began
                if unread := [gap for gap in report.coverage.not_tested if gap.what.startswith("the stacks")]:
                    sys.exit(f"{unread[0].what}: {unread[0].why}")
                summaries = [finding.summary for finding in report.findings]
                looks.append((seconds, summaries))
                print(f"{name}, steps of {STEP_SECONDS[index]} s: {seconds:.0f} s {summaries}", flush=True)
        return looks

    with ThreadPoolExecutor(len(STEP_SECONDS)) as pool:
        looks = [look for own in pool.map(looks_at_one_job, range(len(STEP_SECONDS))) for look in own]
    print(f"{trouble}: median {statistics.median(seconds for seconds, _ in looks):.0f} s")
    return [summaries for _, summaries in looks]


def main(slow_runs: int = 10, sound_runs: int = 20) -> None:
    with tempfile.TemporaryDirectory() as folder, gloo.researcher_in_restricted_namespace(Path(folder)) as kubeconfig:
        slow, sound = measure("slow", slow_runs, kubeconfig), measure("sound", sound_runs, kubeconfig)
    named = sum(any("-worker-0 on" in summary and "is slow" in summary for summary in each) for each in slow)
    alarms = sum(map(bool, sound))
    print(
        f"the slow rank was named in {named} of {slow_runs} runs; {alarms} of {sound_runs} sound runs raised an alarm"
    )
    sys.exit(named < 0.9 * slow_runs or alarms > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
