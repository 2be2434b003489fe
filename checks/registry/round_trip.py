"""Pushes a tiny image to the registry with each team's login, and runs it on the nodes."""

import re
import socket
from typing import Literal, final

from typing_extensions import TypedDict

from seatrial.checks.harness import pods, probes
from seatrial.checks.harness.pod_records import UNEXPLAINED, PodRecord, ProbeCoverage
from seatrial.checks.harness.pod_specs import CONTAINER, probe_pod
from seatrial.checks.harness.run import Run
from seatrial.checks.harness.sampling import stand_ins
from seatrial.checks.registry import messages, registry_client, tiny_image
from seatrial.checks.registry.registry_client import REFUSALS, RegistryError, repository_of
from seatrial.kube import KubeError, Object
from seatrial.names import PULL_SECRET, REGISTRY, REGISTRY_NAMESPACE, REGISTRY_PORT
from seatrial.threads import each_in_background

ROLE = "pull"
RETRIED = ("ErrImagePull", "ImagePullBackOff")
# A busy kubelet may pull before it has read the pull secret, but it waits for a secret that the pod mounts.
# So the pod mounts this one, with none of its keys.
AWAITED_SECRET = {
    "name": "awaited",
    "secret": {"secretName": PULL_SECRET, "optional": True, "items": [{"key": "none", "path": "none"}]},
}


@final
class GoodPull(TypedDict):
    node: str
    namespace: str
    reason: Literal["ok"]


class FailedPull(PodRecord):
    namespace: str


Pull = GoodPull | FailedPull


class RoundTrip(TypedDict, total=False):
    """It ends at the first step that fails, and then lacks the keys of the later steps."""

    # A push that failed for another reason than its login
    push_error: str
    push_status: int | None
    pushed_as: str
    disk_errors: list[str]  # from the registry's log

    refused_pushes: dict[str, str]  # by team, the registry's answer to a login that may not push
    reads_others: dict[str, str]  # by team, another team whose image it can read
    pulls: list[Pull]
    compared: dict[str, str]  # by team that pushed and did not pull, the one like it that did
    # Of the first team's pulls, as in ProbeCoverage
    node_count: int
    probed: list[str]
    untested: dict[str, str]
    incomplete: dict[str, str]


def push_and_pull(
    run: Run, server: str, *, logins: dict[str, str], architectures: dict[str, str], node: str = ""
) -> RoundTrip:
    """`server` is the registry's pod, on `node`. The logins are by team, and the architectures by node."""
    supported = {node: each for node, each in architectures.items() if each in tiny_image.MACHINES}
    registry = run.facts["registry"]
    teams: list[str] = []  # whose push was accepted
    refused: dict[str, str] = {}

    def pull_as(team: str) -> tuple[list[Pull], ProbeCoverage]:
        nodes = list(supported) if team == teams[0] else list(supported)[:1]
        repository = f"{registry['address']}/{repository_of(team)}"
        return _pull_with_retry(run, team, {node: f"{repository}:{run.name}-{supported[node]}" for node in nodes})

    def forward() -> socket.socket:
        try:
            return run.kube.forward(server, REGISTRY_NAMESPACE, REGISTRY_PORT)
        except KubeError as error:
            raise KubeError(f"cannot forward a port on {node}: {error}") from None

    with registry_client.connected(forward, registry["ca"], logins) as client:
        for team in logins:
            try:
                for architecture in set(supported.values()):
                    client.push(team, f"{run.name}-{architecture}", *tiny_image.build(architecture, run.name))
                teams.append(team)
            except RegistryError as error:
                if not error.status and "CERTIFICATE" not in str(error):  # our tunnel is as likely to be at fault
                    raise KubeError(f"the port-forward to the registry broke: {error.kind}") from None
                message = str(error).partition(" for url")[0].rpartition("CERTIFICATE_VERIFY_FAILED] ")[2][:300]
                if error.status not in REFUSALS:
                    logged = _disk_errors(run, server) if error.status else []
                    return RoundTrip(push_error=message, push_status=error.status, pushed_as=team, disk_errors=logged)
                refused[team] = message
        if not teams:
            return RoundTrip(refused_pushes=refused)
        reads_others = _find_leaks(client, teams)
        compared = stand_ins(run, teams)
        pulled = each_in_background(pull_as, [team for team in teams if team not in compared])

    pulls = [pull for own, _ in pulled for pull in own]
    unsupported = {node: each for node, each in architectures.items() if node not in supported}
    outcome = _with_coverage(pulls, coverage=pulled[0][1], unsupported=unsupported)
    if compared:
        outcome["compared"] = compared
    return outcome | RoundTrip(refused_pushes=refused, reads_others=reads_others)


def _disk_errors(run: Run, server: str) -> list[str]:
    """The latest one, without the rest of its line, which describes somebody's request."""
    try:
        log = run.kube.logs(server, REGISTRY_NAMESPACE, REGISTRY)
    except KubeError:
        return []
    return re.findall(rf'[^"\n]{{0,200}}(?:{messages.DISK_ERRORS})', log)[-1:]


def is_only_slow(pull: FailedPull) -> bool:
    """Nothing has failed: the pod still runs, or its kubelet has not yet come to it."""
    return pull["reason"] in ("", *UNEXPLAINED) or bool(pods.TRANSIENT.search(pull["message"]))


def _find_leaks(client: registry_client.Client, teams: list[str]) -> dict[str, str]:
    """Each team tries to read the image of the team before it."""
    neighbours = {team: teams[index - 1] for index, team in enumerate(teams)}
    return {team: other for team, other in neighbours.items() if other != team and client.may_read(team, owner=other)}


def _with_coverage(pulls: list[Pull], *, coverage: ProbeCoverage, unsupported: dict[str, str]) -> RoundTrip:
    # A node on which our pod did not start was tested: that is the failed pull.
    untested = {node: why for node, why in coverage["untested"].items() if why != "no probe"}
    untested |= {node: f"we have no image for {architecture}" for node, architecture in unsupported.items()}
    # A kubelet pulls one image at a time, and a pull from a dead registry would have failed by now.
    queued = [str(pull["node"]) for pull in pulls if pull["reason"] == "Pulling"]
    untested |= dict.fromkeys(queued, "its kubelet is busy with another pull")
    slow = [pull for pull in pulls if "message" in pull and is_only_slow(pull)]
    ended = [pull for pull in pulls if pull["reason"] != "Pulling" and pull not in slow]
    incomplete = coverage["incomplete"] | {str(pull["node"]): "its kubelet is slow; raise --patience" for pull in slow}
    return RoundTrip(
        pulls=ended,
        node_count=coverage["node_count"],
        probed=coverage["probed"],
        untested=untested,
        incomplete=incomplete if ended else incomplete | untested,
    )


def _pull_with_retry(run: Run, namespace: str, images: dict[str, str]) -> tuple[list[Pull], ProbeCoverage]:
    """The images are by node. A failed pull is tried once more, since a busy kubelet may hit its own rate limit."""
    pulls, coverage = _pull(run, namespace, images, role=ROLE)
    again = {str(pod["node"]): pod["image"] for pod in coverage["unstarted"] if pod["reason"] in RETRIED}
    if again:
        later_pulls, _ = _pull(run, namespace, again, role=f"{ROLE}-again")
        pulls |= later_pulls
    return list(pulls.values()), coverage


def _pull(run: Run, namespace: str, images: dict[str, str], *, role: str) -> tuple[dict[str, Pull], ProbeCoverage]:
    nodes = list(images)

    def spec(index: int) -> Object:
        pod = probe_pod(run.name, images[nodes[index]], "", {}, run.patience)
        pod["containers"][0] |= {
            "command": [f"/{tiny_image.PROGRAM}"],
            "imagePullPolicy": "Always",
            "volumeMounts": [{"name": AWAITED_SECRET["name"], "mountPath": "/awaited"}],
        }
        return pod | {"imagePullSecrets": [{"name": PULL_SECRET}], "volumes": [AWAITED_SECRET]}

    def has_run(pod: Object) -> bool:
        """A busy kubelet reports the pod's phase long after the container's exit."""
        return pod["status"]["phase"] == "Succeeded" or pods.exit_code(pod, CONTAINER) == 0

    def has_failed(pod: Object) -> bool:
        return "ErrImagePull" in str(pod["status"])

    done, coverage = probes.bind(run, namespace, role, nodes, spec, done=has_run, has_failed=has_failed, pull_seconds=0)
    pulls: dict[str, Pull] = {node: GoodPull(node=node, namespace=namespace, reason="ok") for node in done}
    for pod in coverage["unstarted"]:
        pulls[str(pod["node"])] = FailedPull(**pod, namespace=namespace)
    return pulls, coverage
