"""Says which GPUs this pod was given, and proves that each computes."""

import os
from typing import Any

from .proof import prove_all


def run(plan: dict[str, Any]) -> dict[str, Any]:
    return {"visible_devices": os.environ.get("NVIDIA_VISIBLE_DEVICES"), "proof": prove_all()}
