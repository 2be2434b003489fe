"""Records the snapshots in unit/snapshots from a running, installed lab: python -m tests.record_snapshots"""

import json
from dataclasses import asdict
from pathlib import Path

from seatrial.checks.engine import observe
from seatrial.checks.selection import select
from seatrial.lab import faults
from seatrial.lab.state import Lab


def record(lab, name):
    snapshot = observe(select([], [], []), lab.kubeconfig)
    file = Path(__file__).parent / "unit/snapshots" / f"{name}.json"
    file.write_text(json.dumps(asdict(snapshot), sort_keys=True) + "\n")


if __name__ == "__main__":
    lab = Lab()
    record(lab, "healthy")
    for fault in faults.FAULTS:
        faults.inject(lab, fault)
        try:
            record(lab, fault)
        finally:
            faults.heal(lab)
