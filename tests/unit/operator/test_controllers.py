"""What the rules on jobs may ask about an operator."""

import pytest

from seatrial import workloads
from seatrial.checks.operator.controllers import has_no_deployment, why_ignored
from tests.unit.made_up import Cluster, outcome, thing
from tests.unit.recordings import Recording


def test_a_kind_is_ignored_only_in_the_version_that_no_operator_runs():
    seen = Recording("operator-old-version")["operator.controllers"]
    assert "MPIJob" in why_ignored(seen, workloads.MPI_V1)[0]
    assert why_ignored(seen, workloads.MPI) == why_ignored(seen, workloads.PYTORCH) == []


def test_an_operator_has_no_deployment_only_if_we_could_look():
    seen = Recording()["operator.controllers"]
    assert not has_no_deployment(seen, "mpi")
    seen["operators"]["mpi"]["deployments"] = []
    assert has_no_deployment(seen, "mpi")
    seen["incomplete"] = {"their Deployments": "we may not list them"}
    assert not has_no_deployment(seen, "mpi")


def kuberay(*flags, ready=1):
    container = {"name": "operator", "image": "quay.io/kuberay/operator:v1.8.0", "args": list(flags)}
    spec = {"replicas": ready, "selector": {"matchLabels": {"app": "ray"}}}
    spec["template"] = {"spec": {"containers": [container]}}
    return thing("Deployment", "kuberay-operator", "ray", spec=spec, status={"readyReplicas": ready})


@pytest.mark.parametrize(
    ("deployment", "causes"),
    [
        (kuberay(), []),
        (kuberay(ready=0), ["operator.down operator/kuberay"]),
        (kuberay("--watch-namespace=vision,default"), []),
        (kuberay("--watch-namespace", "vision,speech"), ["operator.scoped operator/kuberay"]),
        (kuberay("--batch-scheduler=yunikorn"), []),
        (kuberay("--batch-scheduler=volcano"), ["operator.gang-api-missing operator/kuberay"]),
    ],
)
def test_how_kuberay_is_started(deployment, causes):
    assert outcome(Cluster(deployment, served=["RayJob"]).report("operator.controllers"))[1] == causes


def test_a_stack_with_queues_needs_kueue():
    report = Cluster().report("operator.controllers", settings={"queues": "existing"})
    (finding,) = (each for each in report.findings if each.subject == "operator/kueue")
    assert (finding.id, "seatrial:queues" in finding.fix) == ("operator.not-installed", True)
