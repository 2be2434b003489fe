"""The stack's registry: whether it runs and accepts an image, and whether each node can pull that image."""

import base64
import json
import re
from collections.abc import Iterator

from seatrial.checks.cluster.hosts import host_facts
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rights import TEAMS, TO_RUN_PODS, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import where
from seatrial.checks.harness import reads
from seatrial.checks.harness.pod_records import PodState
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.registry import messages, pull_errors
from seatrial.checks.registry.round_trip import RoundTrip, push_and_pull
from seatrial.checks.report.commands import scale_command
from seatrial.checks.report.known_messages import look_up, with_cause
from seatrial.checks.report.wording import at_most, listed, tally
from seatrial.kube import DEPLOYMENTS, PODS, SECRETS
from seatrial.kube.objects import as_selector, is_ready, name_of
from seatrial.names import CONTAINERD_HOSTS_FOLDER, PULL_SECRET, REGISTRY, REGISTRY_NAMESPACE, REGISTRY_TRUST


class Seen(RoundTrip):
    address: str
    replicas: int | None  # None if its Deployment is gone
    servers: list[PodState]
    has_login: dict[str, bool]  # by namespace


def observe(run: Run) -> Seen:
    """Pushes a new image of 10 kB with each team's login, through a port-forward, and runs it with the pull secret.

    The first team pulls on every node, and each further team on one. A failed pull is tried once more. No login may
    read another team's test image. Only a registry that seatrial installed is written to.
    """
    published = run.facts.get("registry") or {}
    if not run.settings.registry.installed:
        raise NotObserved("skipped", "it pushes an image, so it tests only a registry that this stack installs")
    if not published.get("address") or not published.get("ca"):
        raise NotObserved("skipped", "the registry's address is in the facts ConfigMap, and there is none")
    if not (namespaces := [each for each in run.namespaces if each in run.settings.teams]):
        raise NotObserved("skipped", f"only teams get a login, and {run.namespace} is no team's namespace")
    architectures = {name_of(node): node["status"]["nodeInfo"]["architecture"] for node in run.usable_nodes()}
    logins = {each: _read_login(run, each, address=published["address"]) for each in namespaces}
    deployment = run.kube.find(DEPLOYMENTS, REGISTRY, REGISTRY_NAMESPACE)
    selector = as_selector(deployment["spec"]["selector"]["matchLabels"]) if deployment else ""
    servers = run.kube.items(PODS, REGISTRY_NAMESPACE, labels=selector) if selector else []
    seen: Seen = {
        "address": published["address"],
        "replicas": deployment["spec"]["replicas"] if deployment else None,
        "servers": list(map(reads.state_of, servers)),
        "has_login": {namespace: bool(login) for namespace, login in logins.items()},
        "pulls": [],
    }
    logins = {namespace: login for namespace, login in logins.items() if login}
    ready = [pod for pod in servers if is_ready(pod)]
    if logins and ready:
        return {
            **seen,
            **push_and_pull(
                run, name_of(ready[0]), logins=logins, architectures=architectures, node=ready[0]["spec"]["nodeName"]
            ),
        }
    return seen


def _read_login(run: Run, namespace: str, *, address: str) -> str:
    """As HTTP basic authentication wants it. Empty if the pull secret has no usable login for the address."""
    try:
        secret = run.kube.find(SECRETS, PULL_SECRET, namespace) or {}
        entry = json.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))["auths"][address]
        login = entry.get("auth") or base64.b64encode("{username}:{password}".format(**entry).encode()).decode()
        return str(login) if re.fullmatch(r"[\w+/=]+", login) else ""  # an error about a bad header would quote it
    except (AttributeError, KeyError, TypeError, ValueError):
        return ""


def summarize(seen: Seen) -> str:
    if not seen["pulls"]:
        return "nothing was pulled"
    failures = len(pull_errors.all_failures(seen["pulls"]))
    return tally("pull", failed=failures, total=failures + sum(pull["reason"] == "ok" for pull in seen["pulls"]))


CHECK = Check(
    id="registry.pull",
    statement="every node pulls an image that was just pushed",
    observe=observe,
    summarize=summarize,
    rights=(
        *TO_RUN_PODS,
        Right(where=TEAMS, resources="secrets", verbs="get", names=PULL_SECRET, is_for_registry=True),
        Right(
            where=REGISTRY_NAMESPACE,
            group="apps",
            resources="deployments",
            verbs="get",
            names=REGISTRY,
            is_for_registry=True,
        ),
        Right(where=REGISTRY_NAMESPACE, resources="pods/portforward", verbs="create get", is_for_registry=True),
        Right(where=REGISTRY_NAMESPACE, resources="pods/log", verbs="get", is_for_registry=True),
    ),
    order=1,
    needs=("network.pairs", "network.packets", "network.services"),
)


@CHECK.rule("registry.down")
def down(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """The stack's registry has no ready pod."""
    if not all(pod["trouble"] for pod in seen["servers"]):
        return
    state = {0: "is scaled to zero", None: "is gone"}.get(seen["replicas"], "has no ready pod")
    if seen["replicas"] == 0:
        fix, command, lacks = "Scale it up again.", scale_command(REGISTRY_NAMESPACE, REGISTRY), []
    else:
        fix, command = "Run `seatrial up`, which sets its Deployment and its claim back.", None
        lacks = [
            *Loss.SERVER.on(f"deployment/{REGISTRY}"),
            *on_nodes((pod["node"] for pod in seen["servers"]), Loss.NEW_PODS),
        ]
    yield Claim(
        subject=f"deployment/{REGISTRY}",
        summary="The registry is not running.",
        evidence=[
            f"its Deployment in {REGISTRY_NAMESPACE} {state}",
            *(f"{pod['name']} is {pod['trouble']}" for pod in seen["servers"]),
        ],
        fix=fix,
        confidence="likely" if seen["replicas"] else "certain",
        lacks=lacks,
        fix_command=command,
    )


@CHECK.rule("registry.push-fails")
def push_fails(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """The registry runs, and does not accept an image, as when its volume is full or its certificate has expired."""
    if "push_error" in seen and seen["push_status"] != 401:
        evidence = [seen["push_error"], *(f"its log says: {line}" for line in seen.get("disk_errors", []))]
        known = look_up(messages.PUSHES, " ".join(evidence))
        yield Claim(
            subject=f"deployment/{REGISTRY}",
            summary=with_cause("The registry does not accept an image", known),
            evidence=evidence,
            fix=known.fix if known else "Run `seatrial up`, which sets its configuration back, and delete its pod.",
            confidence=known.confidence if known else "likely",
            lacks=[] if known else [Loss.SERVER, *on_nodes((pod["node"] for pod in seen["servers"]), Loss.KUBELET)],
        )


@CHECK.rule("registry.no-login")
def no_login(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A team's pull secret is missing, is for another address or another team, or is refused."""
    evidence = {
        name: f"there is no Secret {PULL_SECRET} with a login for {seen['address']}"
        for name, has in seen["has_login"].items()
        if not has
    }
    evidence |= {pull["namespace"]: pull["message"] for pull in pull_errors.failures(seen["pulls"], "login")}
    if seen.get("push_status") == 401:  # as earlier releases recorded a refused push
        evidence[seen["pushed_as"]] = f"a push with it gets {seen['push_error']}"
    evidence |= {team: f"a push with it gets {error}" for team, error in seen.get("refused_pushes", {}).items()}
    good = pull_errors.namespaces_that_pull(seen["pulls"]) - evidence.keys()
    for namespace, line in evidence.items():
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"Pods in {namespace} have no working login for the registry.",
            evidence=[line, f"pulls work in {listed(sorted(good))}"] if good else [line],
            fix=f"Run `seatrial up`, which writes the team's own login to its Secret {PULL_SECRET}.",
            confidence="certain",
            takes=[Loss.REGISTRY],
        )


@CHECK.rule("registry.not-isolated")
def not_isolated(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """One team's login for the registry reaches another team's images."""
    if leaks := seen.get("reads_others"):
        yield Claim(
            subject=f"deployment/{REGISTRY}",
            summary="The registry does not keep the teams' images apart.",
            evidence=at_most((f"the login of {team} reads an image of {other}" for team, other in leaks.items()), 2),
            fix="Run `seatrial up`, which gives each team a login that reaches only its own repositories.",
            confidence="certain",
            severity="warning",
        )


@CHECK.rule("registry.untrusted")
def untrusted(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A node's container runtime does not trust the registry's certificate, or has not been told where it is."""
    folder = f"{CONTAINERD_HOSTS_FOLDER}/{seen['address']}"
    for subject, pulls in pull_errors.by_subject(seen["pulls"], "untrusted", "unresolved").items():
        evidence = pull_errors.evidence(pulls)
        facts = host_facts(snapshot, pulls[0]["node"])
        lacks_ca = facts and facts["trusts_registry"] is False
        if lacks_ca:
            evidence.append(f"on the host, {folder}/ca.crt is not the registry's CA")
        rejects_certificate = pulls[0] in pull_errors.failures(seen["pulls"], "untrusted")
        verb = "trust" if rejects_certificate else "know"
        yield Claim(
            subject=subject,
            summary=f"The container runtime on {where(subject)} does not {verb} the registry.",
            evidence=evidence,
            fix=f"Set seatrial:registry.trustOnNodes, or delete the {REGISTRY_TRUST} pod there so that it writes "
            f"{folder} again. containerd's config_path must name certs.d.",
            confidence="certain" if lacks_ca or rejects_certificate else "likely",
            takes=[Loss.REGISTRY],
            node_count=len(pulls),
        )


@CHECK.rule("registry.loopback")
def loopback(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes look for the registry at localhost, where kube-proxy in nftables or IPVS mode serves no node port."""
    for subject, pulls in pull_errors.by_subject(seen["pulls"], "loopback").items():
        yield Claim(
            subject=subject,
            summary=f"On {where(subject)}, the runtime looks for the registry on loopback, where nothing answers.",
            evidence=pull_errors.evidence(pulls),
            fix="Under nftables or IPVS, kube-proxy serves no node port on localhost. Set seatrial:registry.host to a "
            "node's address, or leave it out and set trustOnNodes.",
            confidence="likely",
            takes=[Loss.REGISTRY],
            node_count=len(pulls),
        )


@CHECK.rule("registry.pull-fails")
def pull_fails(seen: Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """A node cannot run an image that was just pushed to the registry, as when its runtime uses an HTTP proxy."""
    host = seen["address"].partition(":")[0]
    servers = [pod["node"] for pod in seen["servers"]]
    lost = (Loss.TRAFFIC, Loss.LARGE_PACKETS)
    for subject, pulls in pull_errors.by_subject(seen["pulls"], "other").items():
        nodes = [pull["node"] for pull in pulls]
        known = look_up(messages.PULLS, pulls[0]["message"], where=where(subject), host=host)
        lacks = on_nodes(nodes, Loss.REGISTRY, Loss.NEW_PODS)
        if not known:
            lacks += on_nodes(nodes, *lost, Loss.SERVICES) + on_nodes(servers, *lost)
        yield Claim(
            subject=subject,
            summary=with_cause(f"An image from the registry does not run on {where(subject)}", known),
            evidence=pull_errors.evidence(pulls),
            fix=known.fix if known else f"Let the container runtime on {where(subject)} reach {seen['address']}.",
            confidence=known.confidence if known else "likely",
            takes=[Loss.REGISTRY],
            lacks=lacks,
            node_count=len(pulls),
        )
