"""Waits for what the DaemonSets bring about, so that the cluster is usable when `up` returns.

A node that lags gets a warning, not a failure: naming its fault is the work of `check`.
"""

import asyncio
from collections.abc import Callable

import pulumi

from seatrial.components.config import reported
from seatrial.errors import SeatrialError
from seatrial.kube import ENDPOINT_SLICES, NODES, Kube, Object
from seatrial.kube.nodes import gpus, is_meant_for_gpus, lacks_pod_network
from seatrial.kube.objects import is_ready, name_of, ready_endpoints
from seatrial.settings import Settings

NETWORK_SECONDS = 300  # with a first pull of its images
FOLLOWER_SECONDS = 90


def wait_after(daemons: list[pulumi.CustomResource], kube: Kube, settings: Settings) -> None:
    async def wait() -> None:
        for each in daemons:
            await each.id.future()
        with reported():
            for warning in await asyncio.to_thread(_wait, kube, settings):
                pulumi.log.warn(f"{warning}; `seatrial check` will say why")

    if not pulumi.runtime.is_dry_run():
        waiting: pulumi.Input[None] = wait()
        pulumi.Output.from_input(waiting)  # Pulumi ends only when every output has its value


def _wait(kube: Kube, settings: Settings) -> list[str]:
    def lagging(lags: Callable[[Object], bool], seconds: float) -> list[str]:
        nodes = kube.wait(NODES, None, lambda nodes: not any(map(lags, nodes)), seconds)
        return [name_of(node) for node in nodes if lags(node)]

    def awaits_gpus(node: Object) -> bool:
        return is_ready(node) and is_meant_for_gpus(node, settings.gpu.node_selector) and not gpus(node)

    warnings = []
    if settings.network.installed:
        if late := lagging(lacks_pod_network, NETWORK_SECONDS):
            if not any(map(is_ready, kube.items(NODES))):
                raise SeatrialError(f"no node got a pod network in {NETWORK_SECONDS} s: run `seatrial check`")
            warnings.append(f"there is no pod network yet on {', '.join(late)}")
        dns = "kubernetes.io/service-name=kube-dns"
        kube.wait(
            ENDPOINT_SLICES,
            "kube-system",
            lambda found: not found or bool(ready_endpoints(found)),
            FOLLOWER_SECONDS,
            labels=dns,
        )
    if settings.gpu.installed and (late := lagging(awaits_gpus, FOLLOWER_SECONDS)):
        warnings.append(f"no GPU is offered yet on {', '.join(late)}")
    return warnings
