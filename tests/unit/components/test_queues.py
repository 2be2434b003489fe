"""The queues that a stack declares, and Kueue's configuration."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial import workloads
from seatrial.components import crds, webhooks
from seatrial.components.operators import kuberay
from seatrial.components.queues import kueue, objects
from seatrial.components.queues.part import weak_guarantees
from seatrial.errors import UsageError
from seatrial.kube import DEPLOYMENTS
from seatrial.settings import Settings
from tests.unit.components.test_ownership import Cluster, theirs

EXCLUDED = tuple(kueue.prefixes_of_all_but(objects.COUNTED))


def stack(queues="install", operators=(), **teams):
    return Settings.parse({"queues": queues, "operators": dict(operators), "teams": teams})


def quotas(**team):
    spec = objects.cluster_queue("a", stack(a=team).teams["a"]).fields["spec"]
    (group,) = spec["resourceGroups"]
    return spec.get("cohortName"), {each.pop("name"): each for each in group["flavors"][0]["resources"]}


@pytest.mark.parametrize(
    ("queues", "a", "b", "expected"),
    [
        ("install", {"gpus": 2}, {"gpus": 6}, 8),
        ("install", {"gpus": 2, "borrowGpus": 1}, {"gpus": 6}, 3),
        ("install", {"gpus": 2, "borrowGpus": 99}, {"gpus": 6, "lendGpus": 0}, 2),
        ("install", {"gpus": 2}, {}, 2),
        ("install", {}, {"gpus": 6}, None),
        ({"mode": "install", "spareGpus": 4}, {"gpus": 0}, {"gpus": 6, "lendGpus": 1}, 5),
        ("existing", {"gpus": 2}, {"gpus": 6}, 2),
        ("none", {"gpus": 2}, {"gpus": 6}, 2),
    ],
)
def test_a_namespaces_quota_is_its_share_and_all_that_it_may_borrow(queues, a, b, expected):
    both = stack(queues, a=a, b=b)
    assert both.queues.gpu_ceiling("a", both.teams) == expected


def test_only_gpus_are_borrowed():
    cohort, found = quotas(gpus=1000, lendGpus=0, cpus=8, memory="1.5Gi")
    own = {"borrowingLimit": "0", "lendingLimit": "0"}
    assert cohort
    assert found == {
        "nvidia.com/gpu": {"nominalQuota": "1k", "lendingLimit": "0"},
        "cpu": {"nominalQuota": "8", **own},
        "memory": {"nominalQuota": "1536Mi", **own},
    }


def test_a_team_with_no_limit_lends_nothing():
    cohort, found = quotas()
    assert cohort is None
    assert all(each.keys() == {"nominalQuota"} for each in found.values())  # Kueue refuses limits without a cohort


@pytest.mark.parametrize(
    "name", ["ephemeral-storage", "hugepages-2Mi", "rdma/hca", "nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared"]
)
def test_a_resource_without_a_quota_is_not_counted(name):
    assert name.startswith(EXCLUDED)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.from_regex(
        r"(nvidia\.com|cpu\.io|memory\.io|[a-z0-9][a-z0-9.-]{0,9})/(gpu)?[\w.-]{4,9}",
        fullmatch=True,
        alphabet=st.characters(codec="ascii"),
    )
)
def test_nor_is_any_other_device(name):
    assert name.startswith(EXCLUDED)


def test_what_has_a_quota_is_counted():
    assert not any(name.startswith(EXCLUDED) for name in quotas(gpus=1)[1])


def hooks(settings):
    return [webhooks.arguments(hook, "", "", None) for each in kueue.spec(settings).webhooks for hook in each.webhooks]


@pytest.mark.parametrize("teams", [{}, {"a": {}, "b": {}}])
def test_no_webhook_can_block_anything_outside_the_teams(teams):
    closed = [
        hook for hook in hooks(stack(operators={"kuberay": "install"}, **teams)) if hook["failure_policy"] == "Fail"
    ]
    assert len(closed) == (8 if teams else 0)
    assert all(hook["namespace_selector"]["match_expressions"][0]["values"] == ["a", "b"] for hook in closed)


def config(settings, former=()):
    return json.loads(kueue.spec(settings, former).files["config.yaml"])


def test_the_stacks_kinds_are_queued_and_older_jobs_are_not():
    found = config(stack(operators={"trainingOperator": "existing", "adaptdl": "install"}, a={}), ["gone"])
    assert workloads.MPI_V1.kind.lower() not in str(found["integrations"])
    assert {"pod", "batch/job", "kubeflow.org/pytorchjob"} <= set(found["integrations"]["frameworks"])
    assert not found.keys() & {"manageJobsWithoutQueueName", "waitForPodsReady"}
    assert found["managedJobsNamespaceSelector"]["matchExpressions"][0]["values"] == ["a", "gone"]


def test_a_deadline_to_start():
    assert config(stack({"mode": "install", "startMinutes": 20}))["waitForPodsReady"]["timeout"] == "20m"
    with pytest.raises(UsageError, match="never written to"):
        stack({"mode": "existing", "startMinutes": 20})


@pytest.mark.parametrize(
    ("b", "capacity", "said"),
    [({"gpus": 2}, 4, ""), ({"gpus": 2}, 0, ""), ({"gpus": 3}, 4, "hand out 5 GPUs"), ({}, 4, "b may take")],
)
def test_a_share_that_cannot_be_guaranteed_is_warned_of(b, capacity, said):
    warnings = " ".join(weak_guarantees(stack(a={"gpus": 2}, b=b), capacity))
    assert said in warnings
    assert bool(said) == bool(warnings)


def test_a_crd_serves_no_version_that_needs_conversion():
    versions = [{"name": "v1beta1", "storage": False}, {"name": "v1beta2", "storage": True}]
    assert crds.with_stored_version({"versions": versions}) == {"versions": versions[1:]}


def test_a_ray_group_may_leave_out_its_start_parameters():
    group = {"properties": {"rayStartParams": {"type": "object"}}}
    version = {"storage": True, "schema": {"properties": {"workerGroupSpecs": {"items": group}}}}
    (fitted,) = crds.fitted({"group": "ray.io", "versions": [version]})["versions"]
    assert fitted["schema"]["properties"]["workerGroupSpecs"]["items"]["properties"]["rayStartParams"]["default"] == {}


def test_only_the_real_ray_operator_is_let_in():
    def deployment(namespace):
        pod = {"spec": {"containers": [{"image": "quay.io/kuberay/operator:v1.7.0"}]}}
        return theirs(
            "kuberay-operator", namespace, spec={"selector": {"matchLabels": {"app": "ray"}}, "template": pod}
        )

    def peers(*namespaces):
        cluster = Cluster({DEPLOYMENTS: [deployment(each) for each in namespaces]})
        return kuberay.operator_pods(cluster, stack(operators={"kuberay": "existing"}, a={}, b={}))

    (policy,) = kuberay.openings("a", peers("ray", "b"))
    (peer,) = policy.fields["spec"]["ingress"][0]["from"]
    assert peer["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": "ray"}
    assert kuberay.openings("a", peers("b")) == []
