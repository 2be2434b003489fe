"""One line for each check, on what it saw."""

from typing import Any

from seatrial.checks.wording import counted, listed

Seen = dict[str, Any]


def api(seen: Seen) -> str:
    return f"Kubernetes {seen['version']}"


def nodes(seen: Seen) -> str:
    down = [node["name"] for node in seen["nodes"] if not node["alive"]]
    total = counted(len(seen["nodes"]), "node")
    return f"{listed(down)} down, of {total}" if down else total


def pod_network(seen: Seen) -> str:
    alive = seen["nodes"]
    lacking = sum(node["lacks_pod_network"] for node in alive)
    total = counted(len(alive), "node")
    return f"no pod network on {lacking} of {total}" if lacking else total


def paths(seen: Seen) -> str:
    return _tally(seen, "paths", "path")


def lookups(seen: Seen) -> str:
    return _tally(seen, "lookups", "lookup")


def gpu_count(seen: Seen) -> str:
    offered = {node["name"]: node["allocatable"] for node in seen["nodes"]}
    each = listed(f"{count} on {name}" for name, count in offered.items())
    return f"{counted(sum(offered.values()), 'GPU')}" + (f": {each}" if each else "")


def gpu_allocation(seen: Seen) -> str:
    right = sum(pod["gpus"] is not None and len(pod["gpus"]) == 1 for pod in seen["pods"])
    return f"on {right} of {counted(len(seen['pods']), 'node')}" + _untested(seen)


def gpu_compute(seen: Seen) -> str:
    right = sum(entry["proof"]["ok"] for entry in seen["proofs"])
    return f"bit for bit on {right} of {counted(len(seen['proofs']), 'node')}" + _untested(seen)


def training(seen: Seen) -> str:
    ranks = seen["pods"]
    if len(ranks) < seen["replicas"] or not all(rank["result"] for rank in ranks):
        return "it did not finish"
    first = ranks[0]["result"]
    where = " and ".join(sorted({rank["node"] for rank in ranks}))
    hardware = "one GPU each" if seen["gpu"] else f"no GPU{seen['gpu_remark']}"
    if first["simulated_gpu"]:
        hardware = "one simulated GPU each"
    loss = f"loss {first['losses'][0]:.3f} to {first['losses'][-1]:.3f}"
    return f"on {where}: {loss}, {first['backend']}, {hardware}"


def _tally(seen: Seen, key: str, noun: str) -> str:
    failed, total = sum(entry["outcome"] != "ok" for entry in seen[key]), counted(len(seen[key]), noun)
    return (f"{failed} of {total} fail" if failed else total) + _untested(seen)


def _untested(seen: Seen) -> str:
    untested = seen.get("untested", {})
    return f"; not tested: {listed(f'{node} ({why})' for node, why in untested.items())}" if untested else ""
