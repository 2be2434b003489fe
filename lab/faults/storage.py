"""Faults in the shared storage."""

import shlex

from seatrial.kube import CLAIMS, NAMESPACES, STORAGE_CLASSES, Object
from seatrial.lab.faults.scene import TEAM_A, TEAM_B, Fault, Scene, until
from seatrial.lab.inside.node import SHARED_FOLDER
from seatrial.lab.storage import CLASS, VOLUMES

CLAIM = "datasets"
TEAMS = (TEAM_A, TEAM_B)
# Makes each volume's folder on the node's own disk, as a volume driver does that takes the share for mounted.
MAKE_FOLDERS = """
while sleep 0.1; do
    for each in "$1"/*; do
        [ ! -d "$each" ] || [ -d "$2/${each##*/}" ] || mkdir -m 777 "$2/${each##*/}"
    done
done
"""


def _unmount(scene: Scene) -> None:
    scene.need(STORAGE_CLASSES, CLASS)
    mounted = f"mountpoint -q {SHARED_FOLDER}"
    undo = f"{mounted} || mount --no-mtab --bind {shlex.quote(str(scene.lab.shared))} {SHARED_FOLDER}"
    scene.run(scene.node, f"! {mounted} || umount --no-mtab --lazy {SHARED_FOLDER}", undo=undo)


def _storage_unmounted(scene: Scene) -> None:
    _unmount(scene)
    scene.set_service(scene.node, "volumes", ["sh", "-c", MAKE_FOLDERS, "-", str(scene.lab.shared), SHARED_FOLDER])

    def has_folders() -> bool:
        own = scene.lab.path_on(scene.node, SHARED_FOLDER)
        return all((own / each.name).exists() for each in scene.lab.shared.iterdir() if each.is_dir())

    until(f"{scene.node} to make its own folders", has_folders)


def _remounted(scene: Scene) -> None:
    """Remove what was written beneath the mount. The host sees that folder, and never the node's mounts."""
    scene.await_service(scene.node, "volumes")
    for each in (scene.lab.node_folder(scene.node) / SHARED_FOLDER.lstrip("/")).iterdir():
        scene.lab.run_on(scene.node, "rm", "-rf", "--one-file-system", str(each))


def _claim_shared(scene: Scene) -> None:
    scene.need(STORAGE_CLASSES, CLASS)
    folder = f"{SHARED_FOLDER}/{CLAIM}"
    scene.run(scene.control_plane, f"mkdir -p -m 777 {folder}", undo=f"rm -rf {folder}")
    common, size = {"storageClassName": CLASS, "accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
    for team in TEAMS:
        scene.need(NAMESPACES, team)
        name, claim = f"{team}-{CLAIM}", {"name": CLAIM, "namespace": team}
        volume = {**common, "capacity": size, "claimRef": claim, "hostPath": {"path": folder, "type": "Directory"}}
        scene.create({**VOLUMES.header, "metadata": {"name": name}, "spec": volume})
        spec = {**common, "volumeName": name, "resources": {"requests": size}}
        scene.create({**CLAIMS.header, "metadata": claim, "spec": spec})
    until("the claims to be bound", lambda: all(each["status"]["phase"] == "Bound" for each in _objects(scene)))


def _claims_gone(scene: Scene) -> None:
    def are_gone() -> bool:
        return not any("deletionTimestamp" in each["metadata"] for each in _objects(scene))

    until(f"the claims called {CLAIM} to go, which a pod may be holding", are_gone)


def _objects(scene: Scene) -> list[Object]:
    claims = (scene.kube.find(CLAIMS, CLAIM, team) for team in TEAMS)
    volumes = (scene.kube.find(VOLUMES, f"{team}-{CLAIM}") for team in TEAMS)
    return [each for each in (*claims, *volumes) if each]


FAULTS = {
    "storage-unmounted": Fault(
        "the node lacks the shared mount, so its pods write to its own disk", _storage_unmounted, _remounted, "worker"
    ),
    "storage-unmountable": Fault("no shared volume can be mounted on the node", _unmount, place="worker"),
    "claim-shared": Fault("two teams' claims are bound to the same folder", _claim_shared, _claims_gone),
}
