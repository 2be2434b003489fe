"""Tells the gate what a job's ConfigMaps hold, since a log may repeat a variable or a line of a script from one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.observers.launches import config_maps_in
from seatrial.checks.redaction.gate import learn, learn_code
from seatrial.kube import KubeError, Object
from seatrial.threads import each_in_background


class Use(NamedTuple):
    namespace: str
    name: str
    is_mounted: bool = False
    key: str = ""  # if only this one is used
    variable: str = ""  # which that key sets


def uses_in(pod: Object) -> Iterator[Use]:
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    for container in (*spec.get("initContainers", []), *spec["containers"]):
        for source in container.get("envFrom") or []:
            if name := source.get("configMapRef", {}).get("name"):
                yield Use(namespace, name)
        for variable in container.get("env") or []:
            reference = (variable.get("valueFrom") or {}).get("configMapKeyRef", {})
            if name := reference.get("name"):
                yield Use(namespace, name, key=reference.get("key", ""), variable=variable["name"])
    for volume in spec.get("volumes") or []:
        for source in (volume, *(volume.get("projected", {}).get("sources") or [])):
            if name := source.get("configMap", {}).get("name"):
                yield Use(namespace, name, is_mounted=True)


def learn_from(run: Run, uses: set[Use]) -> None:
    """Call it before the logs are read, since their lines are masked before they are cut."""

    def read(place: tuple[str, str]) -> None:
        with suppress(KubeError):
            data.update((place, found) for found in config_maps_in(run, place[0], {place[1]}).values())

    data: dict[tuple[str, str], Mapping[str, str]] = {}
    each_in_background(read, sorted({(use.namespace, use.name) for use in uses}))
    for use in uses:
        for key, text in data.get((use.namespace, use.name), {}).items():
            if not use.is_mounted and use.key in ("", key):
                learn({"env": [{"name": use.variable or key, "value": text}]})
            elif use.is_mounted and key.endswith(".sh"):
                learn({"command": ["sh", "-c", text]})
            elif use.is_mounted and key.endswith(".py"):
                learn_code(text)
