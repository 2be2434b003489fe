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
    """What the scheduler reserves for a pod's spec, in thousandths."""
    total = sum((_requests(container) for container in pod.get("containers") or []), Counter[str]())
    sidecars, at_start = Counter[str](), Counter[str]()
    for container in pod.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            sidecars += _requests(container)
        else:  # it runs beside the sidecars that were started before it
            at_start |= sidecars + _requests(container)
    total = (total + sidecars) | at_start
    # The pod's own request replaces those of its containers. Its limit counts only where they ask for nothing.
    stated = (pod.get("resources") or {}).get("requests") or {}
    for name, amount in _requests(pod).items():
        if (name in ("cpu", "memory") and (name in stated or not total[name])) or name.startswith("hugepages-"):
            total[name] = amount
    return total + _thousandths(pod.get("overhead") or {})


def _requests(holder: dict[str, Any]) -> Counter[str]:
    """A limit stands for a request that is left out."""
    resources = holder.get("resources") or {}
    return _thousandths({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _thousandths(amounts: dict[str, Any]) -> Counter[str]:
    return Counter({name: round(max(0, min(quantity(amount), 1e30)) * 1000) for name, amount in amounts.items()})


def written(resource: str, thousandths: int) -> str:
    is_bytes = resource.endswith(("memory", "storage")) or "hugepages" in resource
    return f"{thousandths / 1000 / 2**30:.4g}Gi" if is_bytes else f"{thousandths / 1000:g}"
