"""Times the way from nothing to a proven cluster, as root, on a lab of its own.

python3 benchmarks/lab.py cold      `make up` in a fresh clone, with every cache empty
python3 benchmarks/lab.py warm [N]  each stage, N times (3), with the caches as they are
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PULUMI_UP = 'eval "$(.venv/bin/seatrial lab env)" && pulumi up -s lab --yes --skip-preview'
STAGES = {
    "start bare nodes": ".venv/bin/seatrial lab up",
    "first pulumi up": PULUMI_UP,
    "check": ".venv/bin/seatrial check --stack lab",
    "pulumi up with no change": f"{PULUMI_UP} --expect-no-changes",
}


def timed(command: str, folder: Path, **env: str) -> float:
    began = time.monotonic()
    variables = {**os.environ, "SEATRIAL_LAB": "benchmark", **env}
    subprocess.run(["bash", "-c", command], cwd=folder, env=variables, stdout=sys.stderr, check=True, timeout=5400)
    return time.monotonic() - began


def cold() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        caches = {name: f"{scratch}/{name}" for name in ("SEATRIAL_CACHE", "GOCACHE", "GOMODCACHE", "PIP_CACHE_DIR")}
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True, timeout=60)
        try:
            print(f"cold make up: {timed('make up', clone, **caches):.0f} s")
            used = subprocess.check_output(["du", "-sh", scratch], text=True, timeout=300).split()[0]
            print(f"make up again: {timed('make up', clone, **caches):.0f} s; disk used: {used}")
        finally:
            timed("make down", clone, **caches)


def warm(runs: int = 3) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in STAGES}
    for _ in range(runs):
        try:
            for name, command in STAGES.items():
                seconds[name].append(timed(command, ROOT))
        finally:
            timed("make down", ROOT)
    seconds["bare nodes to green"] = [a + b for a, b in zip(seconds["first pulumi up"], seconds["check"], strict=True)]
    for name, values in seconds.items():
        print(f"{name}: {statistics.median(values):.0f} s ({min(values):.0f} to {max(values):.0f})")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["cold"]:
            cold()
        case ["warm", *runs]:
            warm(*map(int, runs))
        case _:
            sys.exit(__doc__)
