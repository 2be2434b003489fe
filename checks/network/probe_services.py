"""New Services in front of some of the probe pods, for the checks of Services and of DNS."""

import math
from dataclasses import dataclass

from seatrial.checks.engine.rights import CLUSTER, TEAMS, TO_ASK_PROBES, Right
from seatrial.checks.harness import probes
from seatrial.checks.harness.probes import Probe
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.probe import PORT
from seatrial.kube import ENDPOINT_SLICES, SERVICES, KubeError, Object, Refused
from seatrial.kube.objects import name_of, ready_endpoints
from seatrial.threads import each_in_background

ROLE, LOCAL_ROLE, FAMILY_ROLE = "service", "local-service", "family-service"
MOST_SERVICES = 8  # each one makes every node rewrite its rules
LEAST_SERVICES = 3  # with fewer, a node that cannot be reached looks like a fault of all
TO_START_SERVICES = (
    *TO_ASK_PROBES,
    Right(where=TEAMS, resources="services", verbs="create delete"),
    Right(where=CLUSTER, group="discovery.k8s.io", resources="endpointslices", verbs="list"),
    Right(where=TEAMS, group="discovery.k8s.io", resources="endpointslices", verbs="watch"),
)


@dataclass(frozen=True, kw_only=True)
class ProbeService:
    name: str
    address: str
    probe: Probe  # the one pod behind it


def start(run: Run) -> list[ProbeService]:
    """Also makes a headless Service over all the probes. Call through `run.shared`."""
    starting, space = run.begin(probes.start, run.namespace), run.space(run.namespace)

    def create(name: str, spec: Object) -> Object:
        return space.create({**SERVICES.header, "spec": {"ports": [{"port": PORT}], **spec}}, name, ROLE)

    def create_for(index: str) -> Object:
        return create(f"to-{index}", {"selector": space.labels(probes.ROLE) | {probes.INDEX_LABEL: index}})

    def create_for_each(indexes: list[str]) -> dict[str, Object]:
        return dict(zip(indexes, each_in_background(create_for, indexes), strict=True))

    # They are made while the pods start, so that every node has the rules by the time that the pods run.
    count = len(run.usable_nodes())
    create(f"{probes.ROLE}s", {"clusterIP": "None", "selector": space.labels(probes.ROLE)})
    made = create_for_each([str(index) for index in range(0, count, math.ceil(count / MOST_SERVICES))])
    started = {probe.index: probe for probe in starting.result().probes}
    if not started:
        raise NotObserved("blocked", "blocked: no probe pod starts")
    if len(made.keys() & started.keys()) < min(len(started), LEAST_SERVICES):
        made |= create_for_each([index for index in started if index not in made][:LEAST_SERVICES])
    services = [
        ProbeService(name=name_of(made[index]), address=made[index]["spec"]["clusterIP"], probe=probe)
        for index, probe in started.items()
        if index in made
    ]
    _await_endpoints(run, ROLE, len(started) + len(services))
    return services


def start_local(run: Run) -> dict[str, ProbeService]:
    """One Service that leads, on every node, to the twin probe of that node. Gives it as each such node sees it."""
    starting, space = run.begin(probes.start_twins, run.namespace), run.space(run.namespace)
    spec = {"ports": [{"port": PORT}], "selector": space.labels(probes.TWIN), "internalTrafficPolicy": "Local"}
    service = space.create({**SERVICES.header, "spec": spec}, "local", LOCAL_ROLE)
    twins = starting.result().probes
    _await_endpoints(run, LOCAL_ROLE, len(twins))
    return {
        twin.node: ProbeService(name=name_of(service), address=service["spec"]["clusterIP"], probe=twin)
        for twin in twins
    }


def start_in_family(run: Run, probe: Probe, family: str) -> str | None:
    """The address of a Service of that family, which leads to the probe. None if Services have no such range."""
    space = run.space(run.namespace)
    selector = space.labels(probes.ROLE) | {probes.INDEX_LABEL: probe.index}
    spec = {"ports": [{"port": PORT}], "selector": selector, "ipFamilies": [family]}
    try:
        service = space.create({**SERVICES.header, "spec": spec}, family.lower(), FAMILY_ROLE)
    except Refused as refusal:
        if "ipFamilies" not in str(refusal):
            raise
        return None
    _await_endpoints(run, FAMILY_ROLE, 1)
    return str(service["spec"]["clusterIP"])


def _await_endpoints(run: Run, role: str, count: int) -> None:
    def all_listed(slices: list[Object]) -> bool:
        return len(ready_endpoints(slices)) >= count

    seconds, selector = run.patience.endpoints, run.space(run.namespace).selector(role)
    if not all_listed(run.kube.wait(ENDPOINT_SLICES, run.namespace, all_listed, seconds, labels=selector)):
        raise KubeError(f"new Services got no endpoints in {seconds:.0f} s: is kube-controller-manager running?")
