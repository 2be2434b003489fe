"""stack.drift: the objects that the installer declared in the facts, compared with what the cluster holds now."""

import shlex
from collections.abc import Iterator
from typing import Literal

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.checks.stack import differences
from seatrial.checks.stack.differences import Difference
from seatrial.kube import Absent, Forbidden, Object
from seatrial.threads import each_in_background


class Comparison(TypedDict):
    object: str  # its kind, name and namespace, in words
    kind: str
    team: str | None  # None if it serves every team
    state: Literal["same", "changed", "deleted", "unreadable"]
    differences: list[Difference]


class Drift(TypedDict):
    stack: str
    count: int  # of the objects that were compared
    drifted: list[Comparison]
    untested: dict[str, str]


def observe(run: Run) -> Drift:
    """Compares each team's namespace, role, quota, queue, network policy and priority guard with what the last `up`
    declared. An object that you may not read is listed as not tested."""
    if run.shared(reads.facts_are_hidden):
        raise NotObserved("skipped", reads.HIDDEN_FACTS)
    objects = run.shared(compare)
    if not objects:
        raise NotObserved("skipped", "no stack has declared objects here")
    readable = [each for each in objects if each["state"] != "unreadable"]
    if not readable:
        raise NotObserved("skipped", "we may not read the objects that the stack declared")
    return {
        "stack": run.facts.get("stack", ""),
        "count": len(readable),
        "drifted": [each for each in readable if each["state"] != "same"],
        "untested": {each["object"]: "we may not read it" for each in objects if each["state"] == "unreadable"},
    }


def compare(run: Run) -> list[Comparison]:
    """The objects of the teams under test, and those that serve every team. Call through `run.shared`."""
    declared = [each for each in run.facts.get("declared") or [] if each.get("team") in (None, *run.namespaces)]
    return each_in_background(lambda each: _compare_one(run, each), declared)


def _compare_one(run: Run, declared: Object) -> Comparison:
    kind, name, namespace = declared["kind"], declared["name"], declared.get("namespace")
    title = f"{kind} {name} in {namespace}" if namespace else f"{kind} {name}"
    same: Comparison = {"object": title, "kind": kind, "team": declared.get("team"), "state": "same", "differences": []}
    try:
        live = run.kube.find(run.kube.resource(declared["apiVersion"], kind), name, namespace)
    except Forbidden:
        return {**same, "state": "unreadable"}
    except Absent:  # the cluster no longer serves its kind
        live = None
    if not live:
        return {**same, "state": "deleted"}
    if found := differences.between(declared["fields"], live):
        return {**same, "state": "changed", "differences": found}
    return same


def summarize(seen: Drift) -> str:
    total = counted(seen["count"], "object")
    return f"{len(seen['drifted'])} of {total} changed or deleted" if seen["drifted"] else total


DRIFT = Check(
    id="stack.drift",
    statement="the teams are as the stack declares",
    observe=observe,
    summarize=summarize,
    rights=(
        Right(where=TEAMS, resources="limitranges resourcequotas", verbs="get"),
        Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="get"),
        Right(where=TEAMS, group="rbac.authorization.k8s.io", resources="rolebindings roles", verbs="get"),
        Right(where=TEAMS, group="kueue.x-k8s.io", resources="localqueues", verbs="get"),
        Right(
            where=CLUSTER,
            group="kueue.x-k8s.io",
            resources="clusterqueues cohorts resourceflavors workloadpriorityclasses",
            verbs="get",
        ),
    ),
    order=1,
    only_reads=True,
)


@DRIFT.rule("stack.drifted")
def drifted(seen: Drift, snapshot: Snapshot) -> Iterator[Claim]:
    """A team's quota, queue, network policy, role, labels or priority guard was changed or deleted outside the stack.
    If it was only a quota that was lowered, or Pod Security that was made stricter, this is a warning."""
    teams: dict[str | None, list[Comparison]] = {}
    for each in seen["drifted"]:
        teams.setdefault(each["team"], []).append(each)
    up = shlex.join(["seatrial", "up", "--stack", seen["stack"]])
    for team, objects in teams.items():
        kinds = listed(dict.fromkeys(each["kind"] for each in objects))
        fix = f"Run `{up}` to restore what the stack declares. To keep a change, put it in the stack's file first."
        if any(difference["change"] == "was added" for each in objects for difference in each["differences"]):
            fix += " Remove by hand any added field that is still there afterwards."
        yield Claim(
            subject=f"namespace/{team}" if team else "cluster",
            summary=f"{team or 'The cluster'} no longer matches the stack: {kinds}.",
            evidence=at_most(line for each in objects for line in _evidence(each)),
            fix=fix,
            confidence="certain",
            severity="warning" if all(map(_is_only_stricter, objects)) else "error",
        )


def _evidence(comparison: Comparison) -> list[str]:
    if comparison["state"] == "deleted":
        return [f"{comparison['object']} was deleted"]
    return [f"{comparison['object']}: {each['field']} {each['change']}" for each in comparison["differences"]]


def _is_only_stricter(comparison: Comparison) -> bool:
    return comparison["state"] == "changed" and all(each["stricter"] for each in comparison["differences"])
