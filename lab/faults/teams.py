"""Changes that someone makes by hand to what the stack gave a team."""

from seatrial.devices import GPU_QUOTA_KEY
from seatrial.kube import LIMIT_RANGES, NAMESPACES, NETWORK_POLICIES, QUOTAS
from seatrial.lab.faults.scene import TEAM_A, TEAM_B, Fault, Scene

NAME = "seatrial-team"
RAISED = {GPU_QUOTA_KEY: "40"}


def _team_drifted(scene: Scene) -> None:
    scene.need(QUOTAS, NAME, TEAM_A)
    scene.edit(QUOTAS, NAME, TEAM_A, lambda quota: quota["spec"]["hard"].update(RAISED))
    scene.delete(NETWORK_POLICIES, NAME, TEAM_A)


def _default_too_large(scene: Scene) -> None:
    scene.need(NAMESPACES, TEAM_B)
    spec = {"limits": [{"type": "Container", "max": {"ephemeral-storage": "1Pi"}}]}
    scene.create({**LIMIT_RANGES.header, "metadata": {"name": "scratch-ceiling", "namespace": TEAM_B}, "spec": spec})


def _team_without_dns(scene: Scene) -> None:
    scene.need(NAMESPACES, TEAM_B)
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]}
    scene.create({**NETWORK_POLICIES.header, "metadata": {"name": "no-way-out", "namespace": TEAM_B}, "spec": spec})


FAULTS = {
    "team-drifted": Fault(f"{TEAM_A}'s GPU quota is raised, and its network policy deleted", _team_drifted),
    "default-too-large": Fault(f"A LimitRange makes {TEAM_B}'s pods ask for more than a node has", _default_too_large),
    "team-without-dns": Fault(f"A network policy keeps {TEAM_B}'s pods from DNS", _team_without_dns),
}
