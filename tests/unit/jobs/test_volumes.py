"""A pod that waits for a claim: why the claim has no volume, and whose fault that is."""

import pytest

from tests.unit.job_cluster import NAMESPACE, said, serving, stamp

UNBOUND = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims."
BEGUN = "Normal", "Provisioning", "External provisioner is provisioning volume"
DENIED = "Warning", "ProvisioningFailed", "mount.nfs: access denied by server while mounting"
ONE_NODE = "Warning", "ProvisioningFailed", "NodePath only supports ReadWriteOnce"


@pytest.fixture
def why(tmp_path):
    def why(message=UNBOUND, storage_class="nfs", events=(), forbidden=()):
        with serving(tmp_path) as cluster:
            cluster.start([], [])
            for pod in cluster.lists["/api/v1/pods"]:
                del pod["spec"]["nodeName"]
                pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
                refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
                pod["status"] = {"phase": "Pending", "conditions": [refusal]}
            metadata = {"name": "data", "namespace": NAMESPACE, "uid": "data", "creationTimestamp": stamp(200)}
            claim = {"metadata": metadata, "spec": {"storageClassName": storage_class}, "status": {"phase": "Pending"}}
            about = {"involvedObject": {"kind": "PersistentVolumeClaim", **metadata}, "metadata": metadata}
            cluster.lists["/api/v1/persistentvolumeclaims"] = [claim]
            cluster.lists["/api/v1/events"] = [
                about | {"type": kind, "reason": reason, "message": text, "lastTimestamp": stamp(5)}
                for kind, reason, text in events
            ]
            nfs = {"metadata": {"name": "nfs"}, "provisioner": "nfs.csi.k8s.io"}
            cluster.lists["/apis/storage.k8s.io/v1/storageclasses"] = [nfs]
            cluster.forbidden |= set(forbidden)
            return cluster.why()

    return why


@pytest.mark.parametrize(
    ("given", "expected", "says"),
    [
        ({"message": 'persistentvolumeclaim "data" is being deleted.'}, "job certain error", "being deleted"),
        ({"storage_class": "nsf"}, "job certain error", "that exists: nfs."),
        ({"storage_class": None}, "job certain error", "there is no default"),
        ({"events": [ONE_NODE]}, "job certain error", "access mode"),
        ({"forbidden": ["data"]}, "job likely error", "describe pvc"),
        ({}, "platform likely error", "Start nfs.csi.k8s.io"),
        ({"events": [BEGUN, DENIED]}, "platform certain error", "refuses the client"),
        ({"events": [BEGUN]}, "platform likely warning", "still be making it"),
    ],
)
def test_the_claim_is_followed_to_its_cause(why, given, expected, says):
    report = why(**given)
    (cause,) = (each for each in report.findings if each.id == "job.claim-not-bound")
    assert f"{cause.owner} {cause.confidence} {cause.severity}" == expected
    assert says in said(report)
    assert report.verdict != "pass"
