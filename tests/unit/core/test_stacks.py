"""Every stack, previewed under Pulumi's mocks on a cluster that is written by hand."""

import asyncio
import json
from collections import Counter
from pathlib import PurePosixPath
from types import SimpleNamespace

import pulumi
import pytest

from seatrial import artifacts, downloads, facts, stacks
from seatrial.checks.preflight import conflicts
from seatrial.components import TrainingPlatform, platform
from seatrial.kube.resources import known_resource
from seatrial.quantities import quantity
from seatrial.settings import Settings
from tests.support import ROOT
from tests.unit.preflight.test_conflicts import NODE, cluster

NO_OBJECTS = SimpleNamespace(
    context="any",
    find=lambda *_: None,
    items=lambda *_, **__: [],
    resource_of=lambda body: known_resource(body["apiVersion"], body["kind"]),
)
CLUSTERS = {
    "lab": cluster(injector=True, storage_classes=["lab-shared"]),
    "lab-full": cluster(injector=True, storage_classes=["lab-shared"]),
    "ci": cluster({"has_network": True}),
    "staging": cluster({"has_network": True}, storage_classes=["shared"]),
    "production": cluster(nodes=[NODE | {"name": f"storage-{n}"} for n in (1, 2, 3)]),
}
OPERATORS = {"training-operator", "jobset-controller-manager", "kubeflow-trainer-controller-manager", "mpi-operator"}
COMMON = OPERATORS | {"seatrial-guard"}
PLUGIN, TRUST = "nvidia-device-plugin-daemonset", "seatrial-registry-trust"
# Its Deployments, DaemonSets and Helm releases, and its teams.
EXPECTED = {
    "lab": (COMMON | {"registry"}, {"kube-flannel-ds", PLUGIN, TRUST}, set(), {"team-a", "team-b"}),
    "lab-full": (
        COMMON | {"registry", "kuberay-operator", "kueue-controller-manager"},
        {"kube-flannel-ds", PLUGIN, TRUST},
        set(),
        {"team-a", "team-b"},
    ),
    "ci": (COMMON, set(), set(), {"ci"}),
    "staging": (COMMON, {PLUGIN}, set(), {"research"}),
    "production": (
        COMMON | {"registry"},
        {TRUST},
        {"calico", "gpu-operator", "istio-base", "istiod", "rook-ceph", "rook-ceph-cluster"},
        {"serving", "vision"},
    ),
}


def stand_in(file, _):
    plural = PurePosixPath(file.name).stem
    return json.dumps({"kind": "CustomResourceDefinition", "metadata": {"name": plural}, "spec": {}}).encode()


@pytest.fixture
def preview(monkeypatch, tmp_path):
    def run(stack, settings=None, **options):
        made, settings = [], settings or stacks.load(stack, ROOT)

        class Mocks(pulumi.runtime.Mocks):
            def new_resource(self, args):
                made.append(args)
                return args.name, args.inputs

            def call(self, _):
                return {}

        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(platform, "connect", lambda *_: NO_OBJECTS)
        monkeypatch.setattr(conflicts, "inventory", lambda _: CLUSTERS[stack])
        monkeypatch.setattr(downloads, "obtain", stand_in)
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        try:
            pulumi.runtime.set_mocks(Mocks(), "seatrial", stack, preview=True)
            pulumi.runtime.test(lambda: TrainingPlatform("platform", settings, **options).urn)()
        finally:
            loop.close()
        return made

    return run


def of_kind(made, kind):
    return [each.inputs for each in made if each.typ.startswith("kubernetes:") and each.typ.endswith(f":{kind}")]


def names(made, kind):
    return {each.get("name") or each["metadata"]["name"] for each in of_kind(made, kind)}


def images_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    own = {value["image"]} if isinstance(value, dict) and "image" in value else set()
    return own.union(*map(images_in, children))


def test_every_stack_is_here_and_says_what_has_never_run():
    files = stacks.stack_files(ROOT)
    assert files.keys() == EXPECTED.keys()
    assert all("Never run:" in file.read_text().splitlines()[1] for name, file in files.items() if "lab" not in name)


@pytest.mark.parametrize("stack", EXPECTED)
def test_its_resources(stack, preview):
    made, settings = preview(stack), stacks.load(stack, ROOT)
    teams = {each["metadata"]["namespace"] for each in of_kind(made, "NetworkPolicy")}
    assert (names(made, "Deployment"), names(made, "DaemonSet"), names(made, "Release"), teams) == EXPECTED[stack]
    assert (
        len(of_kind(made, "CustomResourceDefinition"))
        == len(artifacts.files(settings))
        == (25 if stack == "lab-full" else 11)
    )
    assert max(Counter((each.typ, each.name) for each in made if each.typ.startswith("kubernetes:")).values()) == 1
    used = images_in([each.inputs for each in made if not each.typ.endswith(":Release")])
    assert used <= {image.reference(settings.mirror.images) for image in artifacts.images(settings)}


def test_each_team_has_a_queue_and_a_quota_that_allows_borrowing(preview):
    made = preview("lab-full")
    assert names(made, "ClusterQueue") == {"team-a", "team-b"}
    assert {each["value"] for each in of_kind(made, "WorkloadPriorityClass")} == {-100, 0, 100}
    hard = [each["spec"]["hard"].get("requests.nvidia.com/gpu") for each in of_kind(made, "ResourceQuota")]
    assert list(filter(None, hard)) == ["4", "4"]


def test_every_container_asks_for_cpu_so_that_jobs_cannot_starve_it(preview):
    made = preview("lab")
    for workload in (*of_kind(made, "Deployment"), *of_kind(made, "DaemonSet")):
        name, containers = workload["metadata"]["name"], workload["spec"]["template"]["spec"]["containers"]
        least = min(quantity(each["resources"]["requests"]["cpu"]) for each in containers)
        assert least >= quantity("100m" if name in COMMON else "1m"), name


def test_a_release_keeps_empty_lists_and_names_its_chart_the_same_for_everyone(preview, tmp_path):
    releases = of_kind(preview("production"), "Release")
    assert all(each["allowNullValues"] and (tmp_path / each["chart"]).exists() for each in releases)
    charts = artifacts.charts(stacks.load("production", ROOT))
    assert {each["chart"] for each in releases} == {f"./.{chart.name}" for chart in charts}


@pytest.mark.parametrize("part", sorted(platform._parts(stacks.load("production", ROOT), None) - {"teams"}))
def test_each_part_by_itself(part, preview):
    labelled = (each.inputs.get("metadata") for each in preview("production", only=[part]))
    assert {each["labels"]["seatrial.dev/part"] for each in labelled if each} == {part}


@pytest.mark.parametrize(("only", "said"), [(["gpus"], "did you mean gpu"), (["teams"], "name both")])
def test_a_wrong_choice_of_parts(only, said, preview):
    with pytest.raises(pulumi.RunError, match=said):
        preview("production", only=only)


def test_helm_values_are_not_published():
    settings = Settings.parse({"mesh": {"mode": "install", "values": {"token": "private"}}})
    assert "private" not in json.dumps(facts.describe(settings, "any"))
