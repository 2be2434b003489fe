"""What the installer may change or delete, on made-up objects."""

import pytest

from seatrial.components import leftovers, namespaces, ownership, team_objects
from seatrial.components.manifests import MENDED
from seatrial.components.operators.training import init_resources
from seatrial.components.purge import Purge
from seatrial.kube import (
    CLAIMS,
    CRDS,
    DAEMON_SETS,
    NAMESPACES,
    NETWORK_POLICIES,
    PODS,
    QUOTAS,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
)
from seatrial.kube.objects import labels_of, name_of
from seatrial.settings import Settings, Team

CREATED, LATER = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
MADE, ADOPTED = {ownership.MADE_BY: "ours"}, {ownership.ADOPTED_BY: "ours"}
LEVEL = namespaces.POD_SECURITY_LABEL


def theirs(name, namespace=None, labels=(), **fields):
    metadata = {"name": name, "uid": f"{namespace}/{name}", "creationTimestamp": CREATED, "labels": dict(labels)}
    if namespace:
        metadata["namespace"] = namespace
    return {"metadata": metadata, **fields}


def written(name, namespace=None, part="teams", marks=(), at=LATER, **fields):
    item = theirs(name, namespace, {"seatrial.dev/stack": "ours", "seatrial.dev/part": part}, **fields)
    item["metadata"]["annotations"] = {ownership.FIELD_MANAGER_ANNOTATION: "seatrial", **dict(marks)}
    item["metadata"]["managedFields"] = [{"manager": "seatrial", "operation": "Apply", "time": at}]
    return item


class Cluster:
    def __init__(self, objects):
        self.objects = objects

    def items(self, resource, namespace=None, labels=""):
        def meets(item, term):
            if term.startswith("!"):
                return term[1:] not in labels_of(item)
            key, _, value = term.replace("!=", "=").partition("=")
            return (labels_of(item).get(key) == value) != ("!=" in term)

        there = [
            each for each in self.objects.get(resource, []) if namespace in (None, each["metadata"].get("namespace"))
        ]
        return [each for each in there if all(meets(each, term) for term in labels.split(",") if term)]

    def find(self, resource, name, namespace=None):
        return next((each for each in self.items(resource, namespace) if each["metadata"]["name"] == name), None)

    def delete(self, resource, name, namespace=None):
        self.objects[resource] = [
            each for each in self.objects[resource] if each["metadata"]["uid"] != f"{namespace}/{name}"
        ]

    def serves(self, resource):
        return True

    def wait(self, resource, namespace, done, seconds, labels):
        return self.items(resource, namespace, labels)

    def left(self, resource):
        return [each["metadata"]["uid"].removeprefix("None/") for each in self.objects[resource]]


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (None, "made"),
        (written("a", marks=MADE), "made"),
        (written("a", marks={ownership.MADE_BY: "another"}), "adopted"),
        (written("a", marks=ADOPTED, at=CREATED), "adopted"),
        (theirs("a", labels={"seatrial.dev/stack": "ours"}), "adopted"),
        (written("a", at=CREATED), "made"),
        (written("a"), "unknown"),
    ],
)
def test_origin(live, expected):
    assert ownership.origin(live, "ours") == expected


@pytest.mark.parametrize(
    ("team", "live", "is_adopted", "expected"),
    [
        ({}, {}, False, {LEVEL: "baseline", "istio-injection": "disabled"}),
        ({"gpus": 1}, {LEVEL: "restricted", "istio-injection": "enabled"}, True, {}),
        ({"podSecurity": "baseline"}, {LEVEL: "restricted"}, True, {LEVEL: "baseline"}),
        (
            {"mesh": "ambient"},
            {"istio-injection": "enabled"},
            True,
            {"istio-injection": "disabled", "istio.io/dataplane-mode": "ambient"},
        ),
    ],
)
def test_an_adopted_namespace_gets_only_what_the_stack_spells_out(team, live, is_adopted, expected):
    assert team_objects.namespace_labels(Team.model_validate(team), live, is_adopted=is_adopted) == expected


def test_a_namespace_keeps_others_labels_and_each_change_is_listed():
    live = theirs("a", labels={"owner": "ada", "synced": "yes", LEVEL: "restricted"})
    applied = {"f:metadata": {"f:labels": {"f:synced": {}}}}
    live["metadata"]["managedFields"] = [{"manager": "argocd", "operation": "Apply", "fieldsV1": applied}]
    plan = namespaces.plan(live, {LEVEL: "baseline"}, {})
    assert plan.labels == {"owner": "ada", LEVEL: "baseline"}
    assert (plan.changes, plan.is_settled) == ([f"{LEVEL}=baseline (was restricted)"], False)
    assert namespaces.plan(live, {LEVEL: "restricted"}, {}).is_settled


def test_a_subject_that_was_added_by_hand_makes_the_binding_be_written_again():
    _, binding = team_objects.rights("a", Team(), [])
    sound = {"metadata": {"resourceVersion": "7", "annotations": {MENDED: "3"}}, **binding.fields}
    assert binding.mending_mark(sound) == {MENDED: "3"}
    assert binding.mending_mark(sound | {"subjects": [*sound["subjects"], {"name": "guest"}]}) == {MENDED: "7"}


def test_our_default_cpu_gives_way_to_the_namespaces_own():
    def kinds(*others):
        limits = team_objects.limits("a", Team(cpus=1000), is_isolated=False, other_ranges=others)
        assert limits[1].fields["spec"]["hard"] == {"requests.cpu": "1k"}
        return {each.resource.kind for each in limits}

    assert "LimitRange" in kinds({"spec": {"limits": [{"defaultRequest": {"memory": "1Gi"}}]}})
    assert "LimitRange" not in kinds({"spec": {"limits": [{"defaultRequest": {"cpu": "50m"}}]}})


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({"min": {"cpu": "50m"}, "max": {"memory": "1Ti"}}, {"cpu": "100m", "memory": "128Mi"}),
        ({"min": {"cpu": "1", "memory": "1Gi"}}, {"cpu": "1", "memory": "1Gi"}),
        ({"max": {"cpu": "80m"}}, {"cpu": "80m", "memory": "128Mi"}),
    ],
)
def test_without_the_guard_the_init_container_fits_the_teams_limit_ranges(bounds, expected):
    limit_range = {"spec": {"limits": [{"type": "Container", **bounds}]}}
    assert init_resources([limit_range]) == {"requests": expected, "limits": expected}


def test_down_removes_what_the_state_missed_and_nothing_that_is_kept_or_anothers():
    copy = written("seatrial-registry", "users")
    copy["metadata"]["managedFields"] = [{"manager": "kubectl-create", "operation": "Update"}]
    other_project = written("seatrial-team", "b", marks={ownership.PLATFORM_ANNOTATION: "infrastructure/teams"})
    cluster = Cluster(
        {
            ROLES: [written("seatrial-team", "a"), other_project],
            ROLE_BINDINGS: [written("guard", "guard", "guard"), written("gpu", "gpu", "gpu")],
            SECRETS: [written("seatrial-registry", "a"), written("tls", "registry", "registry"), copy],
            DAEMON_SETS: [written("flannel", "flannel", "network")],
        }
    )
    leftovers.remove(cluster, "ours", Settings.parse({"network": "install", "gpu": "existing"}), lambda _: None)
    assert {resource.kind: cluster.left(resource) for resource in cluster.objects} == {
        "Role": ["b/seatrial-team"],
        "RoleBinding": ["gpu/gpu"],
        "Secret": ["registry/tls", "users/seatrial-registry"],
        "DaemonSet": ["flannel/flannel"],
    }


def test_a_purge_deletes_only_what_the_stack_made():
    def definition(kind, marks):
        names = {"kind": kind, "plural": kind}
        spec = {"group": "example.com", "names": names, "versions": [{"name": "v1", "storage": True}]}
        return written(kind, part="operators.mpi", marks=marks, spec=spec)

    cluster = Cluster(
        {
            NAMESPACES: [
                written("made", marks=MADE),
                written("made-long-ago", at=CREATED),
                written("mpi-operator", part="operators.mpi", marks=MADE),
                written("busy", marks=ADOPTED),
                written("in-doubt"),
                written("kubeflow", part="operators.trainingOperator", marks=MADE),
            ],
            CRDS: [definition("Ours", MADE), definition("Theirs", ADOPTED)],
            CLAIMS: [theirs("pipelines", "kubeflow"), theirs("results", "made")],
            PODS: [theirs("notebook", "busy", status={"phase": "Running"})],
            NETWORK_POLICIES: [written("team", name, marks=MADE) for name in ("busy", "in-doubt")],
            QUOTAS: [written("team", "busy", marks=MADE)],
        }
    )
    purge, said = Purge(cluster, "ours", Settings()), []
    assert [loss.partition(": ")[2] for loss in purge.losses()] == ["made, made-long-ago, mpi-operator", "Ours"]
    purge.run(said.append)
    assert cluster.left(NAMESPACES) == ["busy", "in-doubt", "kubeflow"]
    assert list(map(name_of, cluster.objects[CRDS])) == ["Theirs"]
    assert cluster.left(NETWORK_POLICIES) == cluster.left(QUOTAS) == ["busy/team"]
    assert "Leaving Namespace kubeflow: someone else has the PersistentVolumeClaim pipelines there" in said
