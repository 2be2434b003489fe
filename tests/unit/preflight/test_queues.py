"""Which running jobs a new Kueue would stop."""

import pytest

from seatrial import workloads
from seatrial.checks.preflight import queues
from seatrial.kube import JOBS, Resource
from seatrial.names import STACK_LABEL
from seatrial.products.kueue import QUEUE_LABEL
from seatrial.settings import Settings

PYTORCH = Resource.of(workloads.PYTORCH)


class Cluster(dict):
    def items(self, resource, namespace=None, labels=""):
        found = (each for each in self.get(resource, []) if namespace in (None, each["metadata"]["namespace"]))
        return [each for each in found if not labels or labels in each["metadata"]["labels"]]


def item(name, label=QUEUE_LABEL, namespace="a", owner=None, spec=(), says=None):
    metadata = {"name": name, "uid": name, "namespace": namespace, "labels": {label: "default"}}
    metadata["ownerReferences"] = [{"uid": owner}] if owner else []
    conditions = [{"type": says, "status": "True"}] if says else []
    return {"metadata": metadata, "spec": dict(spec), "status": {"conditions": conditions}}


RUNS = {PYTORCH: [item("long")]}
STOPPED = {"a": ["PyTorchJob/long"]}
CASES = {
    "it names a queue": (RUNS, STOPPED),
    "it names none": ({PYTORCH: [item("long", "other")]}, {}),
    "it has ended": ({PYTORCH: [item("long", says="Succeeded")]}, {}),
    "it is suspended": ({PYTORCH: [item("long", spec={"runPolicy": {"suspend": True}})]}, {}),
    "it is no team's": ({PYTORCH: [item("long", namespace="other")]}, {}),
    "it was admitted before a down": (RUNS | {queues.WORKLOADS: [item("w", owner="long", says="Admitted")]}, {}),
    "it waited, and was started by hand": (RUNS | {queues.WORKLOADS: [item("w", owner="long")]}, STOPPED),
    "its team has a queue already": (RUNS | {queues.LOCAL_QUEUES: [item("default", STACK_LABEL)]}, {}),
    "its child is not named too": (RUNS | {JOBS: [item("child", owner="long")]}, STOPPED),
    "only a child names a queue": ({JOBS: [item("child", owner="long")]}, {"a": ["Job/child"]}),
}


@pytest.mark.parametrize("name", CASES)
def test_unadmitted_jobs(name):
    objects, expected = CASES[name]
    values = {"operators": {"trainingOperator": "install"}, "teams": {"a": {}}}
    assert queues.unadmitted(Cluster(objects), Settings.parse(values | {"queues": "install"})) == expected
    assert queues.unadmitted(Cluster(objects), Settings.parse(values)) == {}
