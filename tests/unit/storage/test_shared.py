"""No billed volume is ordered unasked, a slow provisioner is no fault, and a failure is traced to its cause."""

from types import SimpleNamespace

import pytest

from seatrial.checks.harness import probes
from seatrial.checks.harness.probes import Fleet
from seatrial.checks.storage import provisioning
from tests.unit.made_up import Cluster, node, outcome, thing
from tests.unit.recordings import Recording

EXISTING = {"storage": {"mode": "existing", "className": "shared"}}
ASKED = {"check": {"storageClass": "shared"}}
CLOUD, NFS = "filestore.csi.storage.gke.io", "nfs.csi.k8s.io"
HANDED_OVER = "Normal", "ExternalProvisioning", "Waiting for a volume to be created"
BEGUN = "Normal", "Provisioning", "External provisioner is provisioning volume"
TIMED_OUT = "Warning", "ProvisioningFailed", "rpc error: code = DeadlineExceeded desc = context deadline exceeded"
NO_VOLUME = ("fail", ["storage.no-volume storageclass/shared"])


class Site(Cluster):
    """Its clock moves only while a claim is waited for."""

    def __init__(self, provisioner, events, bound_after):
        said = [thing("Event", "e", "default", type=kind, reason=reason, message=text) for kind, reason, text in events]
        super().__init__(node("a"), thing("StorageClass", "shared", provisioner=provisioner), *said)
        self.seconds, self.bound_after = 0, bound_after

    def wait(self, _resource, _namespace, _done, seconds, **_):
        self.seconds += seconds
        (claim,) = self.of_kind("PersistentVolumeClaim")
        return [claim | {"status": {"phase": "Bound" if self.seconds > self.bound_after else "Pending"}}]


@pytest.fixture
def check(monkeypatch):
    def check(provisioner, settings, events=(), bound_after=0):
        site = Site(provisioner, events, bound_after)
        coverage = {"node_count": 1, "probed": [], "untested": {}, "incomplete": {}, "unstarted": []}
        monkeypatch.setattr(provisioning, "time", SimpleNamespace(monotonic=lambda: site.seconds))
        monkeypatch.setattr(probes, "serving", lambda *_, **__: Fleet([], coverage))
        return site, site.report("storage.shared", settings=settings)

    return check


@pytest.mark.parametrize("provisioner", [CLOUD, "fsx.csi.aws.com", "a.vendor.that.we.do.not.know"])
def test_a_volume_that_may_be_billed_is_not_ordered(check, provisioner):
    site, report = check(provisioner, EXISTING)
    assert (site.made, report.checks[0].status) == ([], "skipped")
    assert "--storage-class shared" in report.checks[0].summary


@pytest.mark.parametrize(
    ("provisioner", "settings"),
    [(NFS, EXISTING), (CLOUD, ASKED), (CLOUD, EXISTING | ASKED), ("stand-in", EXISTING | {"simulated": ["storage"]})],
)
def test_one_that_is_free_or_asked_for_is(check, provisioner, settings):
    site, report = check(provisioner, settings)
    assert (len(site.of_kind("PersistentVolumeClaim")), outcome(report)) == (1, ("pass", []))


@pytest.mark.parametrize(
    ("provisioner", "events", "bound_after", "expected", "seconds"),
    [
        (CLOUD, [HANDED_OVER, BEGUN, TIMED_OUT], 595, ("pass", []), 600),
        (CLOUD, [HANDED_OVER, BEGUN], 9999, ("inconclusive", []), 900),
        (CLOUD, [HANDED_OVER], 9999, NO_VOLUME, 120),
        (NFS, [HANDED_OVER, BEGUN, TIMED_OUT], 9999, NO_VOLUME, 120),
    ],
)
def test_a_provisioner_is_waited_for_while_it_is_at_work(check, provisioner, events, bound_after, expected, seconds):
    site, report = check(provisioner, ASKED, events, bound_after)
    assert (outcome(report), site.seconds) == (expected, seconds)


def test_a_claim_that_no_controller_looks_at_is_not_blamed_on_the_class(check):
    site, report = check(NFS, EXISTING, bound_after=9999)
    assert ("kube-controller-manager" in report.checks[0].summary, site.seconds) == (True, 30)
    assert "storage.no-volume" not in [finding.id for finding in report.findings]


@pytest.mark.parametrize(
    ("message", "says"),
    [
        ("NodePath only supports ReadWriteOnce and ReadWriteOncePod (1.22+) access modes", "only one node"),
        ("Volume capabilities MULTI_NODE_MULTI_WRITER not supported", "only one node"),
        ("failed to make subdirectory: mkdir /tmp/pvc-1/pvc-1: permission denied", "root_squash"),
        ("failed to mount nfs server: mount.nfs: access denied by server while mounting", "refuses the client"),
        ('error getting secret a in namespace b: secrets "ceph-admin" not found', "Secret ceph-admin"),
        ("something new", "nfs.csi.k8s.io fails"),
    ],
)
def test_the_provisioners_event_says_why_there_is_no_volume(check, message, says):
    _, report = check(NFS, EXISTING, [("Warning", "ProvisioningFailed", message)], 9999)
    assert outcome(report) == NO_VOLUME
    assert says in report.findings[0].summary


def test_a_class_that_does_not_exist_is_set_beside_those_that_do(check):
    _, report = check(NFS, {"check": {"storageClass": "shard"}})
    assert "its classes are: shared" in report.findings[0].evidence


@pytest.mark.parametrize(
    ("message", "confidence", "says"),
    [
        ("bad option; for several filesystems (e.g. nfs, cifs) you might need a helper", "certain", "no client"),
        ("driver name nfs.csi.k8s.io not found in the list of registered CSI drivers", "certain", NFS),
        ("mounting a:/b failed, reason given by server: No such file or directory", "certain", "does not export"),
        ("applyFSGroup failed for vol a: chown /var/lib/kubelet/a: operation not permitted", "certain", "root_squash"),
        ("mount.nfs: Connection timed out", "likely", "cannot be reached"),
        ("something new", "likely", "cannot be mounted on worker-2."),
    ],
)
def test_the_kubelets_message_says_why_it_is_not_mounted(message, confidence, says):
    recording = Recording("storage-unmountable")
    recording["storage.shared"]["unstarted"][0]["message"] = message
    (cause,) = recording.report().findings
    assert (says in cause.summary, cause.confidence) == (True, confidence)


@pytest.mark.parametrize(
    ("error", "says"),
    [("no space left on device", "is full"), ("read-only file system", "read-only"), ("permission denied", "fsGroup")],
)
def test_the_error_says_why_it_cannot_be_written_to(error, says):
    recording = Recording()
    for write in recording["storage.shared"]["writes"]:
        write["outcome"] = error
    assert says in recording.report().findings[0].summary


def test_a_server_whose_name_does_not_resolve_is_a_symptom_of_a_dead_dns():
    recording = Recording("dns-down")
    event = {"reason": "ProvisioningFailed", "message": "mount.nfs: Failed to resolve server nfs.storage.svc"}
    seen = {"class": "shared", "exists": True, "writes": [], "paths": [], "unbound": [event]}
    recording.put("storage.shared", "observed", seen)
    (cause,) = recording.report().findings
    assert (cause.id, "storage.no-volume" in [each.id for each in cause.explains]) == ("dns.no-server", True)
