"""The cluster's DNS."""

import shlex
from collections.abc import Iterator

from seatrial.checks.rule import Claim, rule
from seatrial.checks.rules.paths import failed
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import at_most, listed

NAMES = "dns.names"


@rule("dns.no-server", NAMES)
def no_server(snapshot: Snapshot) -> Iterator[Claim]:
    """Lookups fail, and the DNS Service has no ready pod behind it."""
    seen = snapshot.seen(NAMES)
    server, lookups = seen["server"], failed(seen["lookups"])
    if not lookups or not server or server["ready_on"]:
        return
    namespace = server["namespace"]
    evidence = [
        f"{len(lookups)} of {len(seen['lookups'])} lookups at {listed(seen['asked'])} fail",
        f"the Service {server['service']} in {namespace} has no ready endpoint",
        *at_most(f"its pod {pod} is {trouble}" for pod, trouble in server["unready_pods"].items()),
    ]
    fix, command = f"See why its pods in {namespace} are not Ready: read their events and logs.", None
    for name in (name for name, replicas in server["deployments"].items() if replicas == 0):
        evidence.append(f"the Deployment {name} is scaled to zero")
        fix = f"Scale {name} up again."
        command = shlex.join(["kubectl", "-n", namespace, "scale", f"deployment/{name}", "--replicas=2"])
    yield Claim(
        f"service/{server['service']}",
        "The cluster's DNS is down: no DNS server is ready.",
        evidence,
        fix,
        fix_command=command,
        explains=[("dns.lookup-fails", "*")],
        width=len({lookup["from"] for lookup in lookups}),
    )


@rule("dns.lookup-fails", NAMES)
def lookup_fails(snapshot: Snapshot) -> Iterator[Claim]:
    """Pods cannot resolve a new Service's name, or a pod's name under a headless Service. Ranks meet by such names."""
    seen = snapshot.seen(NAMES)
    broken = failed(seen["lookups"])
    nodes = sorted({lookup["from"] for lookup in broken})
    everywhere = len(nodes) > 1 and set(nodes) == {lookup["from"] for lookup in seen["lookups"]}
    groups = {"cluster": broken} if everywhere else {f"node/{n}": [b for b in broken if b["from"] == n] for n in nodes}
    for subject, lookups in groups.items():
        where = "any node" if everywhere else lookups[0]["from"]
        silent = all(lookup["outcome"] == "no answer" for lookup in lookups)
        yield Claim(
            subject,
            f"Names do not resolve on {where}.",
            at_most(f"{each['from']}: the {each['kind']} name {each['name']}: {each['outcome']}" for each in lookups),
            f"See that pods can reach {listed(seen['asked'])} on port 53, and read the DNS server's log."
            if silent
            else "The server answers, and wrongly: compare its configuration with the kubelets' cluster domain.",
            "likely",
            width=len({lookup["from"] for lookup in lookups}),
        )
