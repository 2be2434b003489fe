"""network.policy: whether a job's pods may use random ports in each namespace, and whether policies are enforced."""

from collections.abc import Iterator
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rights import TEAMS, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, narrowed, where
from seatrial.checks.harness import probes, reads
from seatrial.checks.harness.network_policies import blocking_policies
from seatrial.checks.harness.probes import HIGH_PORT, INDEX_LABEL, Prober
from seatrial.checks.harness.run import Run
from seatrial.checks.harness.sampling import stand_ins
from seatrial.checks.network.paths import PolicedPath, common_ends, path_line, tally_outcomes
from seatrial.checks.network.sweep import TO_SWEEP, Sweep, endpoint_of, sweep
from seatrial.checks.probe import PORT
from seatrial.checks.report.wording import at_most, listed
from seatrial.checks.stack import drift
from seatrial.kube import NETWORK_POLICIES, Forbidden, KubeError
from seatrial.kube.objects import name_of
from seatrial.threads import each_in_background

CANARY_WAIT_SECONDS = 0.3
SWEEPS_AT_ONCE = 4
OTHER_POLICIES = "Look also for a policy of the CNI's own kind, such as Calico's or Cilium's."


class PolicyPath(PolicedPath):
    namespace: str
    high: str  # the outcome on a random high port


class Policy(TypedDict):
    port: int  # that high port
    paths: list[PolicyPath]
    policies: dict[str, list[str]]  # their names, by namespace
    drifted: NotRequired[list[str]]  # the namespaces in which the stack's policy was changed or deleted
    enforced: bool | None
    compared: NotRequired[dict[str, str]]
    untested: dict[str, str]
    incomplete: dict[str, str]


def observe(run: Run) -> Policy:
    """In each team's namespace, connects pods that have a job's labels on a random high port.

    A canary pod gets a policy that forbids all its connections, to see whether policies are enforced at all.
    """
    run.usable_nodes()  # blocks the check if there is none
    canary = run.begin(_try_canary)
    compared = stand_ins(run, run.namespaces)
    namespaces = [each for each in run.namespaces if each not in compared]
    sweeps = each_in_background(lambda each: _sweep_in(run, each), namespaces, SWEEPS_AT_ONCE)
    paths: list[PolicyPath] = []
    incomplete = {}
    for namespace, swept in zip(namespaces, sweeps, strict=True):
        if isinstance(swept, str):
            incomplete[namespace] = swept
            continue
        for path in swept.paths:
            paths.append(
                {
                    "from": path["from"],
                    "to": path["to"],
                    "outcome": path["outcome"],
                    "high": path["high"],
                    "barred": path["barred"],
                    "namespace": namespace,
                }
            )
        if not swept.paths:
            incomplete[namespace] = "no two probes run there"
    enforced = canary.result()
    seen: Policy = {
        "port": HIGH_PORT,
        "paths": paths,
        "policies": {each: list(map(name_of, reads.known_policies(run, each))) for each in run.namespaces},
        "drifted": _with_drifted_policy(run),
        "enforced": enforced if isinstance(enforced, bool) else None,
        "untested": {} if isinstance(enforced, bool) else {"enforcement": enforced},
        "incomplete": incomplete,
    }
    if compared:
        seen["compared"] = compared
    return seen


def _sweep_in(run: Run, namespace: str) -> Sweep | str:
    """Or why there is none. Only the first namespace's probes serve other checks too."""
    if namespace == run.namespace:
        return run.shared(sweep, namespace)
    try:
        return sweep(run, namespace)
    except KubeError as error:
        return str(error)
    finally:
        for role in (probes.ROLE, probes.TWIN):
            run.space(namespace).release(role)


def _with_drifted_policy(run: Run) -> list[str]:
    policies = (each for each in run.shared(drift.compare) if each["kind"] == NETWORK_POLICIES.kind)
    return sorted({each["team"] for each in policies if each["team"] and each["state"] in ("changed", "deleted")})


def _try_canary(run: Run) -> bool | str:
    """Whether policies are enforced, or why we cannot tell."""
    space = run.space(run.namespace)
    spec = {"podSelector": {"matchLabels": space.labels(probes.TWIN) | {INDEX_LABEL: "0"}}, "policyTypes": ["Egress"]}
    try:
        deny_all = space.create({**NETWORK_POLICIES.header, "spec": spec}, name="canary", role="canary")
    except Forbidden:
        return "we may not create a network policy"
    canary = next((twin for twin in run.shared(probes.start_twins, run.namespace).probes if twin.index == "0"), None)
    fleet = run.shared(probes.start, run.namespace).probes
    if not canary or not fleet:
        return "the canary did not start"
    peer, policies = fleet[-1], [deny_all, *reads.known_policies(run, run.namespace)]
    near, far = endpoint_of(run, canary), endpoint_of(run, peer)
    ports = [port for port in (PORT, HIGH_PORT) if blocking_policies(policies, near, far, port)]
    if not ports:
        return "another policy allows the canary's connections"
    target = {"way": "denied", "address": peer.address, "port": ports[0], "name": peer.pod, "wait": CANARY_WAIT_SECONDS}
    answer = Prober(run).each("connect", {canary: [target]}, seconds=run.patience.new_policy).get(canary)
    if answer == ["allowed"]:
        return False
    paths = run.shared(sweep, run.namespace).paths
    works = any(path["outcome"] == "ok" and (path["from"], path["to"]) == (canary.node, peer.node) for path in paths)
    return True if answer and works else "the canary's path does not work anyway"


def summarize(seen: Policy) -> str:
    # A path that is dead on every port is for network.pairs to report.
    paths = [path for path in seen["paths"] if path["outcome"] == "ok" or path["barred"]]
    probed = [each for each in seen["policies"] if each not in seen.get("compared", {})]
    return "; ".join([f"{tally_outcomes(paths, noun='path', key='high')} in {listed(probed)}", *_enforcement(seen)])


def _enforcement(seen: Policy) -> Iterator[str]:
    """It is claimed only for the namespaces that have a policy, and have it as the stack declared it."""
    drifted = seen.get("drifted", [])
    guarded = [namespace for namespace, names in seen["policies"].items() if names and namespace not in drifted]
    unguarded = [namespace for namespace in seen["policies"] if namespace not in (*guarded, *drifted)]
    if seen["enforced"] is False:
        yield "policies are not enforced"
    elif seen["enforced"] and len(guarded) == len(seen["policies"]):
        yield "policies are enforced"
    elif seen["enforced"]:
        if guarded:
            yield f"policies are enforced only in {listed(guarded)}"
        if unguarded:
            yield f"there is no policy in {listed(unguarded)}"
    if drifted:
        yield f"the stack's policy was changed or deleted in {listed(drifted)}"


POLICY = Check(
    id="network.policy",
    statement="ranks may use random ports in each namespace",
    observe=observe,
    summarize=summarize,
    rights=(
        *TO_SWEEP,
        Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="create delete get"),
    ),
    order=4,
)


def are_policies_enforced(snapshot: Snapshot) -> bool | None:
    """None if that is unknown."""
    seen = POLICY.seen(snapshot)
    return seen["enforced"] if seen else None


def is_forbidden(snapshot: Snapshot, path: PolicedPath, key: str = "outcome") -> bool:
    """Whether a network policy forbids that kind of connection on this path, as far as we know."""
    return key in path["barred"] and are_policies_enforced(snapshot) is not False


@POLICY.rule("network.ranks-blocked")
def ranks_blocked(seen: Policy, snapshot: Snapshot) -> Iterator[Claim]:
    """Something other than a Kubernetes network policy blocks random ports, or all traffic in one namespace."""
    yield from _random_ports_blocked(seen, snapshot)
    yield from _namespace_blocked(seen, snapshot)


def _random_ports_blocked(seen: Policy, snapshot: Snapshot) -> Iterator[Claim]:
    tried = [path for path in seen["paths"] if path["outcome"] == "ok" and not is_forbidden(snapshot, path, "high")]
    broken = failed(tried, "high")
    if not broken:
        return
    namespace = broken[0]["namespace"]
    is_one_namespace = broken == [path for path in tried if path["namespace"] == namespace]
    groups = {f"namespace/{namespace}": broken} if is_one_namespace else narrowed(broken, tried)
    for subject, paths in groups.items():
        place = f"in {namespace}" if is_one_namespace else f"on {where(subject)}"
        yield Claim(
            subject=subject,
            summary=f"Ranks can rendezvous, but the random ports that they use next are blocked {place}.",
            evidence=[
                f"the rendezvous port works, and port {seen['port']} fails",
                *at_most(path_line(path, "high") for path in paths),
            ],
            fix=f"Allow every TCP port between pods in the firewall. {OTHER_POLICIES}",
            confidence="likely",
            takes=[Loss.RANDOM_PORTS],
            lacks=[Loss.POD_ADDRESSES, Loss.RANDOM_PORTS],
        )


def _namespace_blocked(seen: Policy, snapshot: Snapshot) -> Iterator[Claim]:
    working = {(path["from"], path["to"]) for path in seen["paths"] if path["outcome"] == "ok"}
    broken = [path for path in failed(seen["paths"]) if not is_forbidden(snapshot, path)]
    working_elsewhere = [path for path in broken if (path["from"], path["to"]) in working]
    for namespace in sorted({path["namespace"] for path in working_elsewhere}):
        paths = [path for path in working_elsewhere if path["namespace"] == namespace]
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"Pods in {namespace} do not reach each other, on paths that work in another namespace.",
            evidence=at_most(map(path_line, paths)),
            fix=f"Read the network policies of {namespace}. {OTHER_POLICIES}",
            confidence="likely",
            takes=[Loss.TRAFFIC],
            # A leftover CNI masquerades its pods' addresses, which a policy then does not recognise.
            lacks=on_nodes(common_ends(paths), Loss.POD_ADDRESSES),
        )


@POLICY.rule("network.policies-not-enforced")
def not_enforced(seen: Policy, snapshot: Snapshot) -> Iterator[Claim]:
    """There are network policies, and nothing enforces them, so teams are not isolated. This is a warning."""
    namespaces = [namespace for namespace, names in seen["policies"].items() if names]
    if seen["enforced"] is False and namespaces:
        yield Claim(
            subject="cluster",
            summary="Network policies are not enforced.",
            evidence=[
                "a canary pod connected to another pod, though its policy forbids every connection",
                f"there are policies in {listed(namespaces)}",
            ],
            fix="Start the CNI's policy agent. Flannel has none: add one, such as kube-network-policies.",
            confidence="certain",
            severity="warning",
        )
