"""Kubernetes' amounts, such as 500m and 2Gi. Standard library only."""

import re
from collections import Counter
from typing import Any

FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+(?![a-zA-Z]))?)([KMGTPE]i|[numkMGTPE]?)")
FACTORS = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
FACTORS |= {unit: 1000.0**power for power, unit in enumerate("kMGTPE", 1)}
FACTORS |= {f"{unit}i": 1024.0**power for power, unit in enumerate("KMGTPE", 1)}


def quantity(amount: str | float) -> float:
    """0 for what is none."""
    found = FORM.fullmatch(str(amount))
    return round(float(found[1]) * FACTORS[found[2]], 9) if found else 0.0


def requests_of(pod: dict[str, Any]) -> Counter[str]:
    """What a pod's spec asks for, in thousandths. A limit stands for a request that is left out."""

    def of(container: dict[str, Any]) -> Counter[str]:
        resources = container.get("resources") or {}
        amounts = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
        return Counter({name: round(min(quantity(amount), 1e30) * 1000) for name, amount in amounts.items()})

    first = pod.get("initContainers") or []
    sidecars = [each for each in first if each.get("restartPolicy") == "Always"]
    total = sum(map(of, [*(pod.get("containers") or []), *sidecars]), Counter[str]())
    for container in first:
        total |= of(container)
    return total


def written(resource: str, thousandths: int) -> str:
    is_bytes = resource.endswith(("memory", "storage")) or "hugepages" in resource
    return f"{thousandths / 1000 / 2**30:.4g}Gi" if is_bytes else f"{thousandths / 1000:g}"
