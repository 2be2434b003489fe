"""Overrides, from a stack's settings to the pods, under Pulumi's mocks."""

import json

import pytest

from seatrial import facts, products, stacks
from seatrial.cli.artifacts import _images
from seatrial.errors import UsageError
from seatrial.settings import Settings
from seatrial.settings.base import Amounts
from tests.support import ROOT
from tests.unit.core import test_stacks
from tests.unit.core.test_stacks import of_kind

preview = test_stacks.preview
IMAGE = "harbor.example.com:8443/ml/own:v2"


def settings_with(path, **fields):
    values = {"mode": "install", **fields}
    for step in reversed(path.split(".")):
        values = {step: values}
    return Settings.parse(values)


@pytest.mark.parametrize(
    ("path", "fields", "said"),
    [
        ("network", {"replicas": 1}, "network.replicas: cannot be set: this part is a DaemonSet"),
        ("gpu", {"replicas": 2}, "gpu.replicas: cannot be set: this part is a DaemonSet"),
        ("registry", {"replicas": 2}, "registry.replicas: must be 1: the registry's volume"),
        ("operators.adaptdl", {"replicas": 2}, "operators.adaptdl.replicas: must be 1: this part elects no leader"),
        ("guard", {"replicas": 0}, "guard.replicas: "),
        ("guard", {"replicas": True}, "guard.replicas: should be a whole number"),
        ("guard", {"args": ["-v"]}, "guard.args: cannot be set"),
        (
            "mesh",
            {"image": IMAGE},
            "mesh.image: cannot be set: istio comes as a Helm chart, so set this in mesh.values",
        ),
        ("network", {"provider": "calico", "args": ["-v"]}, "network.args: cannot be set: calico comes as a Helm"),
        ("operators.mpi", {"mode": "existing", "replicas": 2}, "operators.mpi.replicas: would have no effect"),
        ("operators.mpi", {"args": "--v=2"}, "operators.mpi.args: "),
        ("operators.mpi", {"args": ["v=2"]}, "operators.mpi.args[0]: is neither a flag"),
        ("operators.mpi", {"args": ["--v=2", "hunter2"]}, "operators.mpi.args[1]: is neither a flag"),
        ("operators.mpi", {"args": ["--v hunter2"]}, "operators.mpi.args[0]: holds a space"),
        ("operators.mpi", {"args": ["-namespace", "hunter2"]}, "operators.mpi.args[0]: cannot set --namespace"),
        ("queues", {"args": ["--feature-gates=hunter2=true"]}, "queues.args[0]: cannot set --feature-gates"),
        ("operators.trainer", {"args": ["--config=/hunter2"]}, "operators.trainer.args[0]: cannot set --config"),
        (
            "operators.kuberay",
            {"replicas": 2, "args": ["--enable-leader-election=F"]},
            "args[0]: turns leader election",
        ),
        ("queues", {"image": "registry.example.com:5000/kueue"}, "queues.image: is not an image with a tag or digest"),
        ("queues", {"image": "me:hunter2@example.com/kueue:1"}, "queues.image: is not an image"),
        ("queues", {"resources": {"limit": {}}}, "queues.resources.limit: unknown setting; did you mean limits?"),
        ("queues", {"resources": {"limits": {"memroy": "1Gi"}}}, "limits.memroy: unknown setting; did you mean memory"),
        ("queues", {"resources": {"limits": {"memory": "512m"}}}, "queues.resources.limits.memory: is not a size"),
        ("queues", {"resources": {"limits": {"memory": 512}}}, "queues.resources.limits.memory: is less than 4Mi"),
        ("queues", {"resources": {"requests": {"cpu": "0.0001"}}}, "queues.resources.requests.cpu: is not an amount"),
        (
            "queues",
            {"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}},
            "queues.resources: requests.memory is above limits.memory",
        ),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_path_and_not_its_value(path, fields, said):
    with pytest.raises(UsageError) as refusal:
        settings_with(path, **fields)
    assert (said in str(refusal.value), "hunter2" in str(refusal.value)) == (True, False), refusal.value


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("registry", {"replicas": 1}),
        ("operators.mpi", {"args": ["-v", 4, "--alsologtostderr", "--note=two words"]}),
        ("operators.kuberay", {"args": ["--enable-leader-election=false"]}),
        ("operators.mpi", {"mode": "none", "replicas": 2}),
        ("queues", {"image": f"kueue@sha256:{'0' * 64}"}),
    ],
)
def test_what_can_be_right_is_taken(path, fields):
    assert settings_with(path, **fields).parts()[path].model_fields_set >= fields.keys()


@pytest.mark.parametrize(
    ("name", "written", "stored"),
    [
        ("cpu", 0.5, "500m"),
        ("cpu", "2000m", "2"),
        ("cpu", 1000, "1k"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "2048Mi", "2Gi"),
        ("memory", "0.1Gi", "107374183"),
        ("memory", "1.5G", "1500M"),
        ("memory", 8_000_000, "8M"),
    ],
)
def test_an_amount_is_spelt_as_the_api_server_stores_it(name, written, stored):
    assert Amounts.model_validate({name: written}).by_name() == {name: stored}


def test_arguments_are_not_published():
    settings = settings_with("operators.mpi", args=["--key=hunter2"], replicas=2)
    published = facts.describe(settings, "any")
    assert "hunter2" not in json.dumps(published) + repr(settings)
    assert facts.settings_from(published).operators.mpi.replicas == 2


def test_artifacts_refuses_a_watcher_without_an_image():
    with pytest.raises(UsageError, match="image is not set"):
        list(_images(Settings.parse({"watch": "install"})))


def test_artifacts_lists_an_overridden_image_in_place_of_ours():
    parts = {
        "operators": {"trainer": {"mode": "install", "image": IMAGE}},
        "guard": {"mode": "install", "image": IMAGE},
    }
    rows = list(_images(Settings.parse(parts | {"mirror": {"images": "mirror.example.com"}})))
    sources = [row["source"] for row in rows]
    assert [row["mirrored"] for row in rows if row["source"] == IMAGE] == [None]
    assert products.trainer.IMAGE.reference() not in sources
    assert {products.jobset.IMAGE.reference(), products.python.IMAGE.reference()} <= set(sources)


@pytest.mark.heavy
def test_every_part_that_is_no_chart_takes_them(preview):
    values = stacks.load("lab-full", ROOT).model_dump(mode="json", by_alias=True, exclude_unset=True)
    given = {"image": IMAGE, "resources": {"limits": {"cpu": "20m", "memory": "1Gi"}}}
    for name in ("network", "gpu", "registry", "queues"):
        values[name] |= given | {"args": ["--own"]}
    values["guard"] |= given | {"replicas": 3}
    for name in ("trainingOperator", "trainer", "mpi", "kuberay"):
        values["operators"][name] |= given | {"args": ["--own"], "replicas": 2}
    made = preview("lab-full", Settings.parse(values))
    specs = {
        each["metadata"]["name"]: each["spec"] for each in of_kind(made, "Deployment") + of_kind(made, "DaemonSet")
    }
    pods = {name: spec["template"]["spec"] for name, spec in specs.items()}

    untouched = {name for name, pod in pods.items() if pod["containers"][0]["image"] != IMAGE}
    assert untouched == {"jobset-controller-manager", "seatrial-registry-trust"}
    for name in pods.keys() - untouched:
        (program,) = pods[name]["containers"]
        assert program["resources"]["limits"] == given["resources"]["limits"], name
        assert program["resources"]["requests"]["cpu"] == "20m", name  # ours was more
        assert program.get("args", [])[-1:] == ([] if name == "seatrial-guard" else ["--own"]), name
    assert pods["registry"]["containers"][0]["args"][0] == "serve"
    assert pods["training-operator"]["containers"][0]["args"] == ["--leader-elect", "--own"]
    assert [each["image"] == IMAGE for each in pods["kube-flannel-ds"]["initContainers"]] == [False, True]
    replicas = {
        name: specs[name]["replicas"] for name in ("seatrial-guard", "mpi-operator", "jobset-controller-manager")
    }
    assert list(replicas.values()) == [3, 2, 1]


@pytest.mark.heavy
def test_trainers_pods_have_upstreams_label_and_its_service_finds_them(preview):
    made, label = preview("lab", only=["operators.trainer"]), {"app.kubernetes.io/name": "kubeflow-trainer"}
    (deployment,), (service,) = of_kind(made, "Deployment"), of_kind(made, "Service")
    assert label.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()
    assert service["spec"]["selector"] == deployment["spec"]["selector"]["matchLabels"] == label
