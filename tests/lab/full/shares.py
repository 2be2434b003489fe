"""Jobs and pods that hold GPUs until they are let go, and how their queues see them."""

import json
from contextlib import contextmanager

from seatrial import workloads
from seatrial.components.queues.kinds import WORKLOADS
from seatrial.kube import PODS
from seatrial.kube.objects import condition, holds, name_of
from seatrial.lab.state import Lab
from seatrial.products.kueue import PRIORITY_LABEL
from tests.lab.jobs import Job
from tests.lab.support import kubectl, pod
from tests.support import eventually

GPU = "nvidia.com/gpu"
GATE = "/tmp/open"


class Holder(Job):
    """A PyTorchJob that names no queue. Its two ranks train once `finish` lets them."""

    def __init__(self, namespace, name, master, worker, priority=None):
        super().__init__(workloads.PYTORCH, namespace, name)
        for role, gpus in (("Master", master), ("Worker", worker)):
            (container,) = self.body["spec"]["pytorchReplicaSpecs"][role]["template"]["spec"]["containers"]
            container |= {"env": [{"name": "GATE", "value": GATE}], "resources": {"limits": {GPU: gpus}}}
        if priority:
            self.body["metadata"]["labels"] = {PRIORITY_LABEL: priority}

    def start(self):
        self.submit().await_ranks_saying("started", 90)
        return self

    def is_suspended(self):
        return workloads.state(self.kube.get(self.resource, self.name, self.namespace)) == "suspended"

    def await_waiting(self):
        await_waiting(self.namespace, self.name)
        assert self.is_suspended()
        eventually(lambda: not self.ranks(), 30)

    def runs(self):
        """It changes if a rank is restarted or replaced."""
        return sorted(
            (each["metadata"]["uid"], status["restartCount"], status["state"]["running"]["startedAt"])
            for each in self.ranks()
            for status in each["status"]["containerStatuses"]
        )

    def finish(self):
        self.await_ranks_saying("started", 90)
        for rank in self.ranks():
            self.kube.execute(name_of(rank), self.namespace, "pytorch", ["touch", GATE], 20)
        self.assert_trained(60)


def workload_of(namespace, name):
    found = Lab().kube.items(WORKLOADS, namespace)
    return next((each for each in found if each["metadata"]["ownerReferences"][0]["name"] == name), None)


def await_waiting(namespace, name):
    """Until Kueue has looked at it, and has found no room."""

    def waits():
        found = workload_of(namespace, name)
        return found and condition(found, "QuotaReserved").get("status") == "False"

    eventually(waits, 60)


def is_admitted(namespace, name):
    found = workload_of(namespace, name)
    return bool(found) and holds(found, "Admitted")


def gpu_pod(namespace, name, gpus):
    return pod(name, namespace, "sleep 600", container={"resources": {"limits": {GPU: gpus}}})


def phase_of(namespace, name):
    found = Lab().kube.find(PODS, name, namespace)
    return found and found["status"]["phase"]


@contextmanager
def cleared(*teams):
    """Shows how things stood, for a failure, and leaves every GPU free."""
    try:
        yield
    finally:
        print(kubectl("get", "pods,pytorchjobs,clusterqueues.kueue.x-k8s.io", "-A", "-o", "wide", expect=None))
        for each in Lab().kube.items(WORKLOADS):
            print(name_of(each), json.dumps(each.get("status", {}).get("conditions")))
        for team in teams:
            kubectl("-n", team, "delete", "pytorchjobs,trainjobs,jobs,pods", "--all", "--timeout=60s")
