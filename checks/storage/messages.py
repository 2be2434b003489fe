"""What it means when a volume is not made, is not mounted or cannot be written to."""

from seatrial.checks.engine.links import Link, Loss, on_nodes
from seatrial.checks.harness.pod_records import WarningEvent
from seatrial.checks.report.known_messages import Known, look_up
from seatrial.checks.report.wording import at_most

NO_NAME = Known(
    r"Failed to resolve (server )?\"?(?P<server>[\w.-]+)",
    "the name {server} does not resolve",
    "Give the storage class the server's address, or a name that {where} can resolve.",
)
# A provisioner mounts the share too, to make a volume's folder in it.
SERVERS = (
    Known(
        r"access denied by server|mount\.nfs\d?: Operation not permitted",
        "the NFS server refuses the client",
        "Add the addresses of {where} to the server's export, with `insecure` if they come through NAT, and run "
        "`exportfs -ra` there.",
    ),
    Known(
        r"reason given by server: No such file",
        "the NFS server does not export that path",
        "Correct the share in the storage class (seatrial:storage.share), or export that path on the server.",
    ),
    NO_NAME,
    Known(
        "Protocol not supported|requested NFS version",
        "the NFS server does not offer the version that is asked for",
        "Set nfsvers in the storage class's mountOptions to a version that the server offers.",
    ),
    Known("an incorrect mount option", "a mount option is wrong", "Correct the mountOptions of the storage class."),
    Known(
        r"mount\.nfs\d?: (Connection timed out|Connection refused|No route to host|Network is unreachable)",
        "the NFS server cannot be reached",
        "Start the server, and let {where} reach its TCP port 2049.",
        "likely",
    ),
    Known(
        "no mds server is up",
        "CephFS has no metadata server that answers",
        "Start the file system's MDS pods, and let {where} reach Ceph's monitors.",
        "likely",
    ),
    Known(
        r"secrets? \"(?P<name>[\w.-]+)\" not found",
        "the Secret {name} does not exist",
        "Create that Secret, or correct its name and namespace in the storage class's parameters.",
    ),
)

DISKS = (
    Known(
        "no space left on device|disk quota exceeded",
        "the share is full",
        "Free space or inodes on its server, or enlarge the share or its quota.",
    ),
    Known(
        "read-only file system",
        "the share is read-only",
        "Take `ro` out of the storage class's mountOptions and the server's export. If it is in neither, repair the "
        "server's disk, or mount the share again on {where}.",
    ),
    Known(r"stale (NFS )?file handle", "the mount has gone stale", "Unmount the share on {where}, and mount it again."),
)

ONE_NODE = Known(
    r"ReadWriteOnce|MULTI_NODE_MULTI_WRITER|multi.?node access|invalid AccessModes"
    r"|(access modes?|capabilit\w+).{0,60}(not supported|unsupported)|unsupported access mode",
    "its volumes can be used by only one node",
    "Name a class of a shared file system, such as NFS or CephFS, in seatrial:storage.className.",
)
CLAIMS = (
    ONE_NODE,
    Known(
        "no volume plugin matched",
        "it has no provisioner",
        "Name a class that makes its own volumes in seatrial:storage.className.",
    ),
    *SERVERS,
    *DISKS,
    Known(
        r"(mkdir|chmod|chown) \S+ (permission denied|operation not permitted)",
        "the provisioner may not make a folder in the share, as under root_squash",
        "Export the share with no_root_squash, or let its anonymous user write to it.",
    ),
    Known(
        "AccessDenied|Access denied|PermissionDenied|UnauthorizedOperation|AuthorizationFailed|Unauthenticated",
        "the provisioner's account may not create volumes",
        "Grant what the message names to the cloud role or login that the provisioner uses.",
    ),
    Known(
        "ResourceExhausted|quota.{0,40}exceeded|exceeded.{0,40}quota|insufficient (capacity|storage)",
        "the storage has no capacity or quota left",
        "Delete volumes that are no longer needed, or raise the capacity or quota that the message names.",
    ),
)

NO_CLIENT = Known(
    r"bad option; for several filesystems|mount\.<type> helper",
    "the node has no client for that file system",
    "Install the client on that node: for NFS, the package nfs-common or nfs-utils.",
)
NO_DRIVER = Known(
    r"(driver name|does not contain driver) (?P<driver>[\w.-]+)( not found in the list|$)",
    "the CSI driver {driver} is not registered with the kubelet",
    "Make the node selector and tolerations of the driver's DaemonSet fit {where}. If its pod runs there, give it "
    "the kubelet's real root folder.",
)
MOUNTS = (
    NO_CLIENT,
    NO_DRIVER,
    Known(
        r"unknown filesystem type '?(?P<name>\w+)",
        "the node's kernel has no module for {name}",
        "Install that module for the running kernel on {where}, and load it.",
    ),
    Known(
        "Multi-Attach error",
        "it can be attached to only one node",
        "Name a class of a shared file system, such as NFS or CephFS, in seatrial:storage.className.",
    ),
    Known(
        r"applyFSGroup failed.*(permission denied|operation not permitted)",
        "the kubelet may not give it to the pod's fsGroup, as under root_squash",
        "Export the share with no_root_squash. Or give new volumes mode 0777, and set the CSIDriver's fsGroupPolicy "
        "to None.",
    ),
    Known(
        r"hostPath type check failed: (?P<path>\S+) is not a directory",
        "the node has no folder {path}",
        "Mount the share above that folder on {where}, as it is on the node that made the volume.",
        "likely",
    ),
    *SERVERS,
    *DISKS,
)

WRITES = (
    *DISKS,
    Known(
        "permission denied|operation not permitted",
        "its folder belongs to another user, and the fsGroup was not applied",
        "Give new volumes mode 0777 (for NFS, mountPermissions in the class). Or set the CSIDriver's fsGroupPolicy to "
        "File, and export the share with no_root_squash.",
    ),
)


def lacked_by_mount(known: Known | None, nodes: list[str | None]) -> list[Link]:
    """A message that names another cause clears the storage drivers' pods on these nodes."""
    if known and known.pattern == NO_NAME.pattern:
        return on_nodes(nodes, Loss.NAMES)
    if known and known.confidence == "certain" and known.pattern != NO_DRIVER.pattern:
        return []
    return on_nodes(nodes, Loss.VOLUMES)


def event_lines(warnings: list[WarningEvent]) -> list[str]:
    return at_most(f"{event['reason']}: {event['message']}" for event in warnings)


def why_no_volume(provisioner: str, warnings: list[WarningEvent]) -> Known:
    """For a claim whose class exists."""
    if not warnings:
        fix = f"Start {provisioner}, or make the class again with the name of a provisioner that runs."
        return Known("", f"{provisioner} does not act on it", fix, "likely")
    fix = f"Correct what {provisioner} reports, in the class's parameters or on the storage's server."
    known = look_up(CLAIMS, " ".join(event_lines(warnings)), where="the provisioner's node")
    return known or Known("", f"{provisioner} fails", fix, "likely")
