"""The pods that a queue starts together: what they ask for, and whether the nodes could ever hold them."""

import math
from collections import Counter

from seatrial.checks.jobs.cluster_records import Node
from seatrial.checks.jobs.node_fit import allocatable
from seatrial.checks.jobs.view import JobView
from seatrial.checks.spec import Spec
from seatrial.devices import GPU_RESOURCE
from seatrial.quantities import requests_of, written
from seatrial.workloads import Role


def least_for_gang(spec: Spec, size: int) -> dict[str, int]:
    """What the smallest `size` of its pods ask for."""
    requests = [(requests_of(role.pod), role.replicas) for role in spec.roles]
    total: Counter[str] = Counter()
    for resource in {name for each, _ in requests for name in each}:
        left = size
        for amount, replicas in sorted((each[resource], replicas) for each, replicas in requests):
            total[resource] += amount * min(replicas, left)
            left -= min(replicas, left)
    return dict(+total)


def shortfall(job: JobView, nodes: list[Node], gang_size: int) -> str:
    """Empty if they could."""
    return _pod_shortfall(job, nodes) or _gang_shortfall(job, nodes, gang_size)


def has_node_for(role: Role, nodes: list[Node]) -> bool:
    return not role.replicas or any(_room_for(role, node) for node in nodes)


def _pod_shortfall(job: JobView, nodes: list[Node]) -> str:
    """Why one of its pods fits on no node."""
    for role in job.spec.roles:
        if has_node_for(role, nodes):
            continue
        for name, amount in requests_of(role.pod).items():
            most = max(allocatable(node)[name] for node in nodes)
            if amount > most and (name == GPU_RESOURCE or all("allocatable" in node for node in nodes)):
                asked = f"a {role.name} pod asks for {written(name, amount)} of {name}"
                return f"{asked}, and no node has more than {written(name, most)}"
        return f"no node that a {role.name} pod may use has all that it asks for"
    return ""


def _gang_shortfall(job: JobView, nodes: list[Node], gang_size: int) -> str:
    """Why the pods that must start together do not fit together."""
    roles = job.spec.roles
    room = sum(min(role.replicas, sum(_room_for(role, node) for node in nodes)) for role in roles)
    if room < min(gang_size, job.replicas):
        return f"{gang_size} pods must start together, and the nodes could hold {room:.0f} even if they were empty"
    if gang_size < job.replicas:
        return ""
    for name in sorted({name for role in roles for name in requests_of(role.pod)}):
        asked = sum(requests_of(role.pod)[name] * role.replicas for role in roles)
        offered = sum(allocatable(node)[name] for node in nodes)
        if 0 < offered < asked:
            return f"its pods ask for {written(name, asked)} of {name}, and all nodes have {written(name, offered)}"
    return ""


def _room_for(role: Role, node: Node) -> float:
    """How many pods of the role the node could hold if it were empty."""
    if not (role.pod.get("nodeSelector") or {}).items() <= node["labels"].items():
        return 0
    offered = allocatable(node)
    asked = {name: amount for name, amount in requests_of(role.pod).items() if "allocatable" in node or name in offered}
    return min((offered[name] // amount for name, amount in asked.items() if amount), default=math.inf)
