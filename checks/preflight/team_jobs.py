"""What each team has now, and what runs in its namespace. It only reads."""

from collections.abc import Collection
from contextlib import suppress
from typing import TypedDict

from seatrial import facts, workloads
from seatrial.kube import PODS, Absent, Kube, Object, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import RUN_LABEL
from seatrial.settings import Settings
from seatrial.settings.team import Source
from seatrial.threads import each_in_background


class TeamState(TypedDict):
    has_access: bool
    isolated: bool
    # These four are as the last update published them, so that an update which undoes an edit by hand is not stopped.
    group: str | None
    mesh: str | None
    kinds: list[str]
    allow_from: list[Source]
    jobs: list[str]  # as `live_jobs` gives them


def live_jobs(kube: Kube, namespace: str) -> list[str]:
    """As KIND/NAME: the training jobs that have not ended, and the running pods that belong to none of them."""
    found: list[str] = []
    selectors = set()
    for kind in workloads.OPERATOR_KINDS:
        with suppress(Absent):  # the cluster does not serve this kind
            for job in kube.items(Resource.of(kind), namespace, labels=f"!{RUN_LABEL}"):
                selector = (kind.job_label, name_of(job))
                if (
                    workloads.state(job) in ("active", "suspended")
                    and not _is_terminating(job)
                    and selector not in selectors
                ):
                    found.append(f"{kind.kind}/{name_of(job)}")
                    selectors.add(selector)  # a TrainJob's JobSet has the same selector
    for pod in kube.items(PODS, namespace, labels=f"!{RUN_LABEL}"):
        has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
        if not has_ended and not _is_terminating(pod) and not selectors & labels_of(pod).items():
            found.append(f"Pod/{name_of(pod)}")
    return found


def _is_terminating(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def observe(kube: Kube, stack: str, *, with_access: Collection[str], isolated: Collection[str]) -> dict[str, TeamState]:
    """Each team, by its namespace. `with_access` have the stack's RoleBinding, and `isolated` its NetworkPolicy."""
    published = facts.read(kube)
    before = facts.settings_from(published) if published.get("stack") == stack else Settings()

    def state_of(name: str) -> TeamState:
        team = before.teams.get(name)
        return {
            "has_access": name in with_access,
            "isolated": name in isolated,
            "group": team.group_in(name) if team else None,
            "mesh": team.mesh if team else None,
            "kinds": [kind.kind for kind in before.operators.kinds()],
            "allow_from": team.allow_from if team else [],
            "jobs": live_jobs(kube, name),
        }

    names = sorted({*with_access, *isolated})
    return dict(zip(names, each_in_background(state_of, names), strict=True))
