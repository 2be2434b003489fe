"""The areas of the slow tests, and their runner: `make test-slow [AREA=NAME]` and `make test-all`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
PASSED = ROOT / ".passed"
AREAS = {
    "check": "the options of `check`, its rights and its clean-up",
    "faults-network": "the lab's faults of the pod network and DNS, made live",
    "faults-admission": "those of webhooks, the mesh and operators",
    "faults-nodes": "those of nodes, GPUs, the registry and storage",
    "causes": "`check` on faults that it must follow to their cause, and on sound but unusual sites",
    "why": "`why` and `lint`, on stuck jobs and on a broken platform",
    "cases": "the jobs in tests/lab/cases, each beside its healthy twin",
    "inside": "`why --probe` on real ranks that hang or lag",
    "safety": "secrets, printed commands, and green that needs proof",
    "settings": "changed settings, and stacks that do not fit the cluster",
    "teams": "what keeps teams apart: rights, quotas, policies and the registry",
    "path": "a slow or broken way to the API server",
    "manual": "the commands in the manual",
    "queues": "Kueue and Volcano: borrowing, preemption, and whether a job will ever start",
    "ray": "KubeRay: a RayJob that trains, and those that are stuck",
    "day-2": "overrides, the teams' settings, and a researcher's first hour",
    "watch": "`watch`: its evidence, Events, metrics and alerts",
    "istio": "the real istiod, with its injector",
    "lifecycle": "removing teams, `down`, purges, and a killed `up`",
    "upgrade": "a lab that the last release installed",
    "frameworks": "Paddle, Open MPI and AdaptDL, on a lab with their images",
    "elsewhere": "labs of other names, ranges and sizes",
    "stranger": "a lab on which seatrial installed nothing, with a policy, a LimitRange, a quota and taints",
    "from-nothing": "`init` and `ci`, from a wheel and from git",
}
FAST = "test"  # what `make test` runs


def tree():
    """Git's name for the working tree as it is, with uncommitted and new files."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": ROOT, "env": os.environ | {"GIT_INDEX_FILE": f"{folder}/index"}, "text": True}
        subprocess.check_call(["git", "add", "--all"], **options)
        return subprocess.check_output(["git", "write-tree"], **options).strip()


def command_of(shard):
    if shard == FAST:
        return ["make", "test"]
    return [sys.executable, "-m", "pytest", "tests/lab", "-m", f"slow(area='{shard}')"]


def passes(shard):
    before, began = tree(), time.monotonic()
    mark = PASSED / before / shard
    mark.unlink(missing_ok=True)
    has_passed = subprocess.call(command_of(shard), cwd=ROOT) == 0
    print(f"{shard} {'passed' if has_passed else 'FAILED'} in {(time.monotonic() - began) / 60:.1f} min", flush=True)
    # With options of its own, such as -k, pytest may have run only a part.
    if has_passed and tree() == before and not os.environ.get("PYTEST_ADDOPTS"):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return has_passed


def run_all():
    """Gives those that failed."""
    own = PASSED / tree()
    for other in set(PASSED.glob("*")) - {own}:
        shutil.rmtree(other)
    failed = []
    for shard in (FAST, *AREAS):
        if (own / shard).exists():
            print(f"{shard} has passed on this tree. To run it again, delete {PASSED.name}/.", flush=True)
        elif not passes(shard):
            failed.append(shard)
    return failed


def main(asked=""):
    if asked == "--all":
        failed = run_all()
        return f"These failed: {', '.join(failed)}." if failed else 0
    if asked in AREAS:
        return 0 if passes(asked) else 1
    print("make test-slow AREA=NAME runs one of these:")
    for name, subject in AREAS.items():
        print(f"  {name:18}{subject}")
    return f"There is no area {asked}." if asked else 0


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped. `make test-all` goes on from the last shard that passed.")
