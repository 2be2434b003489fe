"""The installed watcher's settings, pod and rights. tests/lab/full/test_monitoring.py runs it."""

from types import SimpleNamespace

import pytest
import yaml

from seatrial import facts
from seatrial.components import watch_pod, watch_rights
from seatrial.components.watch import Watcher
from seatrial.errors import UsageError
from seatrial.settings import Settings
from tests.support import seatrial

IMAGE = "registry.example.com/seatrial:1"
READING = {"get", "list", "watch"}


def stack(teams=("vision",), **watch):
    return Settings.parse(
        {"teams": {name: {} for name in teams}, "watch": {"mode": "install", "image": IMAGE, **watch}}
    )


def grants(settings):
    """Each as the namespace, the API group, the resource and the verb."""
    return {
        (namespace, rule.group, resource, verb)
        for (_, namespace), rules in watch_rights.roles(settings).items()
        for rule in rules
        for resource in rule.resources.split()
        for verb in rule.verbs.split()
    }


def places(settings, resource, verb):
    return {each[0] for each in grants(settings) if each[2:] == (resource, verb)}


@pytest.mark.parametrize("scope", [{}, {"allNamespaces": True}])
def test_with_no_schedule_it_writes_only_events_and_reads_no_secret(scope):
    granted = grants(stack(**scope))
    assert {resource for _, _, resource, verb in granted if verb not in READING} == {"events"}
    assert not {resource for _, _, resource, _ in granted} & {"secrets", "pods/exec", "pods/portforward", "*"}


def test_it_reads_the_logs_of_the_namespaces_that_it_follows():
    assert places(stack(namespaces=["speech"]), "pods/log", "get") >= {"vision", "speech"}
    assert not places(stack(), "pods/log", "get") & {"", "default", "speech"}
    assert "" in places(stack(allNamespaces=True), "pods/log", "get")


@pytest.mark.parametrize(("teams", "where"), [(["vision"], "vision"), ([], "seatrial-watch")])
def test_a_schedule_lets_it_start_pods_only_where_the_check_runs(teams, where):
    assert places(stack(teams, allNamespaces=True, checkEvery="6h"), "pods", "create") == {where}


@pytest.mark.heavy
@pytest.mark.parametrize(("flags", "scope"), [(["-n", "vision"], {}), (["-A"], {"allNamespaces": True})])
def test_rbac_prints_what_a_stack_grants(flags, scope):
    printed = {
        (role["metadata"].get("namespace", ""), rule["apiGroups"][0], resource, verb)
        for role in yaml.safe_load_all(seatrial("rbac", "watch", *flags).stdout)
        for rule in role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    assert printed == grants(stack(**scope))


def test_it_orders_a_volume_only_when_asked():
    assert watch_pod.pod(stack())["volumes"][0] == {"name": "evidence", "empty_dir": {"size_limit": "1Gi"}}
    assert "persistent_volume_claim" in watch_pod.pod(stack(evidence={"volume": "claim"}))["volumes"][0]


def test_the_settings_become_its_arguments():
    settings = stack(checkEvery="6h", evidence={"size": "100Mi", "days": 3}, args=["--patience=2"])
    assert watch_pod.pod(settings)["containers"][0]["args"] == [
        *("--namespace=vision", "--metrics=:9464", "--evidence-size=80Mi", "--evidence-days=3"),
        *("--check-every=6h", "--check-with=", "--patience=2"),
    ]
    assert not [each for each in watch_pod.arguments(stack(allNamespaces=True)) if "namespace" in each]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (lambda: Settings.parse({"watch": "install"}), "watch.image is not set.*Containerfile"),
        (lambda: stack(teams=[]), "nothing to follow"),
        (lambda: stack(checkEvery=6), "watch.checkEvery: is not a whole number of minutes"),
        (lambda: stack(evidence={"storageClass": "fast"}), "only for volume claim"),
        (lambda: stack(allNamespaces=True, namespaces=["a"]), "not both"),
        (lambda: stack(replicas=2), "watch.replicas: must be 1"),
    ],
)
def test_wrong_settings_are_refused(settings, said):
    with pytest.raises(UsageError, match=said):
        watch_pod.pod(settings())


@pytest.mark.parametrize(("named", "said"), [(None, "no default storage class"), ("fats", "did you mean fast")])
def test_a_claim_that_could_never_bind_is_refused(named, said):
    kube = SimpleNamespace(items=lambda *_: [{"metadata": {"name": "fast", "creationTimestamp": ""}}])
    part = SimpleNamespace(site=SimpleNamespace(kube=kube))
    assert Watcher._storage_class(part, stack(evidence={"volume": "claim", "storageClass": "fast"})) == "fast"
    with pytest.raises(UsageError, match=said):
        Watcher._storage_class(part, stack(evidence={"volume": "claim", "storageClass": named}))


def test_the_published_settings_can_be_read_back():
    settings = stack(checkEvery="6h", evidence={"volume": "claim"})
    assert facts.settings_from(facts.describe(settings, "prod")).watch == settings.watch
