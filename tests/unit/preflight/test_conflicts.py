"""Stacks against hand-written inventories of clusters that the lab cannot be."""

import pytest
from ruamel.yaml import YAML

from seatrial import artifacts, products
from seatrial.checks.preflight import conflicts
from seatrial.checks.preflight.inventory import WORKLOADS
from seatrial.checks.preflight.rules import INSTALL_RULES
from seatrial.errors import UsageError
from seatrial.settings import Settings

NODE = {"name": "n", "address": "192.168.0.2", "pod_ranges": ["10.244.1.0/24", "fd00::/64"], "gpus": 0}
NODE |= {"has_network": False, "ran_flannel": False}


def cluster(node=(), running=(), **changes):
    workloads = {part: [] for part in WORKLOADS}
    workloads |= {part: [{"where": "there", "stack": stack}] for part, stack in dict(running).items()}
    bare = {
        "nodes": [NODE | dict(node)],
        "service_ranges": ["10.96.0.0/12", "fd01::/108"],
        "pod_ranges": {},
        "crds": {},
    }
    rest = {"injector": False, "storage_classes": [], "default_class": None, "registry_claim": None}
    rest |= {"node_ports": {}, "nfs_exports": {}}
    return bare | rest | {"workloads": workloads} | changes


def mpijobs(version, stack=None):
    return {"mpijobs.kubeflow.org": {"stack": stack, "versions": [version]}}


def claim(**changes):
    sizes = {"size": "100Gi", "capacity": "100Gi", "is_bound": True, "can_grow": False}
    return {"storage_class": "a", "access_modes": ["ReadWriteOnce"]} | sizes | changes


def resized(size, expected, **changes):
    return cluster(registry_claim=claim(**changes)), {"registry": {"mode": "install", "size": size}}, expected


def busy(teams, expected, waivers=(), **changes):
    now = {"has_access": True, "isolated": True, "group": "seatrial:a", "mesh": "none", "kinds": [], "allow_from": []}
    now |= {"jobs": ["PyTorchJob/long"]} | changes
    return cluster(teams={"a": now}), {"teams": teams, "waivers": list(waivers)}, expected


def waiver(subject="namespace/a", expiry="2999-01-01"):
    return {"id": "team.live-jobs", "subject": subject, "reason": "agreed", "expiry": expiry}


def nfs(expected, **exports):
    storage = {"mode": "install", "server": "nas", "share": "/ml"}
    return cluster(storage_classes=["shared"], nfs_exports=exports), {"storage": storage}, expected


def port(holder, expected):
    registry = {"mode": "install", "host": "ml.example.com"}
    return cluster(default_class="a", node_ports={"30500": holder}), {"registry": registry}, expected


FIXED, LIVE = ["registry.claim-fixed"], ["team.live-jobs"]
ALL_PARTS = ("network", "gpu", "registry", "guard", "mesh", "storage")
CASES = {
    "a running job that names a queue": (
        cluster(unadmitted={"a": ["PyTorchJob/long"]}),
        {"queues": "install"},
        ["queue.would-suspend"],
    ),
    "another's Kueue": (cluster(running={"queues": None}), {"queues": "install"}, ["cluster.part-taken"]),
    "another's Kueue, used": (cluster(running={"queues": None}), {"queues": "existing"}, []),
    "no Kueue to use": (cluster(), {"queues": "existing"}, ["cluster.part-absent"]),
    "another's KubeRay": (
        cluster(running={"operators.kuberay": None}),
        {"operators": {"kuberay": "install"}},
        ["cluster.part-taken"],
    ),
    "a claim that cannot grow": resized("200Gi", FIXED),
    "a claim that can grow": resized("200Gi", [], can_grow=True),
    "a claim that would shrink": resized("50Gi", FIXED, can_grow=True),
    "a growth that failed, taken back in part": resized("60Gi", [], can_grow=True, capacity="50Gi"),
    "a claim that is not bound": resized("200Gi", FIXED, can_grow=True, is_bound=False),
    "the same size in other words": resized("102400Mi", []),
    "a claim with other access modes": resized("100Gi", FIXED, access_modes=["ReadWriteMany"]),
    "another's node port": port("web/front", ["registry.port-taken"]),
    "our own node port": port("seatrial-registry/registry", []),
    "another NFS server": nfs(["storage.class-fixed"], shared="old:/ml"),
    "a class of another driver": nfs(["storage.class-fixed"]),
    "the same NFS server": nfs([], shared="nas:/ml"),
    "a busy team that stays": busy({"a": {"gpus": 1}}, []),
    "a busy team that is removed": busy({}, LIVE),
    "a busy team that is renamed": busy({"b": {}}, LIVE),
    "an idle team that is removed": busy({}, [], jobs=[]),
    "a busy team that was removed before": busy({}, [], has_access=False),
    "a busy team that loses its isolation": busy({"a": {"isolated": False}}, LIVE),
    "a busy team that never was isolated": busy({"a": {"isolated": False}}, [], isolated=False),
    "a busy team with another group": busy({"a": {"group": "others"}}, LIVE),
    "a busy team that leaves the ambient mesh": busy({"a": {"mesh": "none"}}, LIVE, mesh="ambient"),
    "a busy team whose operator goes": busy({"a": {}}, LIVE, kinds=["PyTorchJob"]),
    "a busy team whose unused operator goes": busy({"a": {}}, [], kinds=["MPIJob"]),
    "a waived removal": busy({}, [], [waiver()]),
    "a waiver for another team": busy({}, LIVE, [waiver("namespace/b")]),
    "a waiver that has ended": busy({}, LIVE, [waiver(expiry="2020-01-01")]),
    "Calico over our Flannel": (
        cluster(workloads={"network": [{"where": "DaemonSet kube-flannel-ds in kube-flannel", "stack": "ours"}]}),
        {"network": {"mode": "install", "provider": "calico"}},
        ["network.second-cni"],
    ),
    "NFS beside another's Rook, and a registry on it": (
        cluster(workloads={"network": [], "storage": [{"where": "there", "stack": None, "provider": "rook"}]}),
        {"network": "install", "storage": {"mode": "install", "server": "nas", "share": "/"}, "registry": "install"},
        [],
    ),
    "a second Rook, on nodes that are not there": (
        cluster(workloads={"network": [], "storage": [{"where": "there", "stack": None, "provider": "rook"}]}),
        {
            "network": "install",
            "storage": {"mode": "install", "provider": "rook", "disks": {n: ["/dev/sdb"] for n in "nop"}},
        },
        ["cluster.part-taken", "storage.unknown-node"],
    ),
    "bare nodes": (cluster(), {"network": "install"}, []),
    "a built-in CNI": (cluster({"has_network": True}), {"network": "install"}, ["network.second-cni"]),
    "nodes of a purged stack": (cluster({"has_network": True, "ran_flannel": True}), {"network": "install"}, []),
    "another CNI with another range": (
        cluster({"pod_ranges": []}, {"network": None}),
        {"network": "install"},
        ["network.second-cni"],
    ),
    "no range on a node": (cluster({"pod_ranges": []}), {"network": "install"}, ["network.pod-range"]),
    "the range of an existing network": (cluster({"pod_ranges": [], "has_network": True}), {"network": "existing"}, []),
    "handing over the network": (cluster(running={"network": "ours"}), {"network": "existing"}, []),
    "nothing exists": (cluster(), dict.fromkeys(ALL_PARTS, "existing"), ["cluster.part-absent"] * 6),
    "a cloud's GPUs": (cluster({"gpus": 8}), {"gpu": "existing"}, []),
    "an outside registry": (cluster(), {"registry": {"mode": "existing", "address": "harbor.example.com/ml"}}, []),
    "a second registry": (cluster(running={"registry": None}, default_class="a"), {"registry": "install"}, []),
    "no class for the registry": (cluster(), {"registry": "install"}, ["registry.volume"]),
    "another class for the registry": (
        cluster(registry_claim=claim()),
        {"registry": {"mode": "install", "storageClass": "b"}},
        ["registry.volume"],
    ),
    "a CRD with no controller": (
        cluster(crds=mpijobs("v2beta1")),
        {"operators": {"mpi": "existing"}},
        ["cluster.part-absent"],
    ),
    "their Training Operator has mpijobs": (
        cluster(crds=mpijobs("v1")),
        {"operators": {"mpi": "install"}},
        ["operator.mpijobs-owner"],
    ),
    "their MPI Operator beside our Training Operator": (
        cluster(running={"operators.mpi": None}, crds=mpijobs("v2beta1")),
        {"operators": {"trainingOperator": "install", "mpi": "existing"}},
        [],
    ),
    "their JobSet": (
        cluster(running={"operators.jobset": None}),
        {"operators": {"trainer": "install"}},
        ["cluster.part-taken"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_conflicts(name):
    inventory, values, expected = CASES[name]
    settings = Settings.parse({"network": "none", **values})
    findings = conflicts.find(inventory, settings, "ours", inventory.get("teams"), inventory.get("unadmitted"))
    assert [finding.id for finding in findings] == expected
    assert all(finding.evidence and finding.fix for finding in findings)


def test_live_jobs_are_named_and_the_waiver_that_is_offered_works():
    inventory, values, _ = busy({}, LIVE)
    (finding,) = conflicts.find(
        inventory, Settings.parse({"network": "none", **values}), "ours", inventory.get("teams")
    )
    assert finding.evidence == ("PyTorchJob/long",)
    offered = YAML(typ="safe").load(finding.fix.partition("seatrial:waivers: ")[2])
    assert (
        conflicts.find(inventory, Settings.parse({"network": "none", "waivers": [offered]}), "ours", inventory["teams"])
        == ()
    )


def test_every_rule_is_in_the_table():
    assert {rule.id for rule in INSTALL_RULES} == {id for _, _, expected in CASES.values() for id in expected}


def test_mpijobs_has_one_owner():
    def files(**operators):
        return [file for file in artifacts.files(Settings.parse({"operators": operators})) if "mpijobs" in file.name]

    assert files(trainingOperator="install") == [products.training_operator.CRDS["mpijobs"]]
    assert files(trainingOperator="install", mpi="install") == [products.mpi_operator.CRD]
    assert files(trainingOperator="install", mpi="existing") == []
    assert files(trainingOperator={"mode": "install", "mpiJobs": False}) == []


def test_jobset_comes_with_trainer_unless_the_stack_has_its_own():
    def images(**operators):
        return artifacts.images(Settings.parse({"operators": operators}))

    assert products.jobset.IMAGE in images(trainer="install")
    assert products.jobset.IMAGE not in images(trainer="install", jobset="existing")
    with pytest.raises(UsageError, match="trainer needs jobset"):
        images(trainer="install", jobset="none")
    with pytest.raises(UsageError, match="did you mean nodeSelector"):
        images(jobset={"mode": "install", "nodeSelecter": {}})
