"""A containerd root with every image unpacked. Importing is slow, so it is done once and shared by the nodes."""

import hashlib
import json
import os
import shutil
from pathlib import Path

from seatrial import products
from seatrial.lab.build import debian, layers
from seatrial.lab.build.images import RECIPES, REGISTRY, Recipe
from seatrial.lab.build.steps import Step, Work

OCI = "application/vnd.oci.image"
CONTENT = "io.containerd.content.v1.content"
SNAPSHOTS = "io.containerd.snapshotter.v1.overlayfs"
DATABASES = ("io.containerd.metadata.v1.bolt/meta.db", f"{SNAPSHOTS}/metadata.db")

# Run as the first process of its own namespaces, so that containerd cannot outlive it.
IMPORT = """
set -eo pipefail
mount -t tmpfs tmpfs /run
containerd --config containerd.toml --root "$1" &
daemon=$!
until [ -S /run/containerd/containerd.sock ]; do kill -0 $daemon; sleep 0.1; done
tar -chC layout . | ctr --namespace k8s.io images import -
kill $daemon
wait $daemon || true
"""
IMPORT_CONFIG = 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'


def image_store(images: list[products.Image]) -> Step:
    packages, base = debian.packages(), layers.base()
    recipes = {image: RECIPES[image]() for image in sorted(images, key=lambda image: image.name)}

    def make(work: Work) -> None:
        layout = _Layout(work.scratch / "layout")
        for image, recipe in recipes.items():
            layout.add(image.name, [image.tag, "latest"], recipe, [base, *recipe.layers])
        layout.finish()
        (work.out / "tags.json").write_text(json.dumps(layout.tags))
        (work.scratch / "containerd.toml").write_text(IMPORT_CONFIG)
        isolated = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        path = f"{packages.path}/node/usr/bin:{os.environ['PATH']}"
        work.run(*isolated, "bash", "-c", IMPORT, "-", work.out / "root", env={"PATH": path})

    configs = {image.reference(REGISTRY): recipe.config() for image, recipe in recipes.items()}
    needs = (packages, base, *(layer for recipe in recipes.values() for layer in recipe.layers))
    return Step("images", make, [configs, IMPORT], needs, seconds=45)


def share(store: Path, node_root: Path) -> None:
    """Give a node every image: its own databases, and links to all the rest."""
    root = store / "root"
    shutil.copytree(root / CONTENT, node_root / CONTENT, copy_function=os.link)
    (node_root / SNAPSHOTS / "snapshots").mkdir(parents=True)
    for snapshot in (root / SNAPSHOTS / "snapshots").iterdir():
        (node_root / snapshot.relative_to(root)).symlink_to(snapshot)
    for database in DATABASES:
        (node_root / database).parent.mkdir(exist_ok=True)
        shutil.copy(root / database, node_root / database)


def blobs(store: Path) -> Path:
    return store / "root" / CONTENT / "blobs/sha256"


def write_image(folder: Path, name: str, tag: str, recipe: Recipe) -> None:
    """One image that is not in the store, as a layout for `ctr images import`. Its layers must be built."""
    layout = _Layout(folder)
    layout.add(name, [tag], recipe, [layers.base(), *recipe.layers])
    layout.finish()


class _Layout:
    """An OCI image layout, whose layers are links."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blobs = folder / "blobs/sha256"
        self._blobs.mkdir(parents=True)
        self._manifests: list[dict[str, object]] = []
        self.tags: dict[str, object] = {}

    def add(self, name: str, tags: list[str], recipe: Recipe, stacked: list[Step]) -> None:
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": recipe.config(),
            "rootfs": {"type": "layers", "diff_ids": [layers.digest(layer) for layer in stacked]},
        }
        contents = {"config": self._document("config", config), "layers": [self._layer(each) for each in stacked]}
        manifest = self._document("manifest", {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", **contents})
        for tag in tags:
            self.tags[f"{name}:{tag}"] = manifest["digest"]
            self._manifests.append(
                {**manifest, "annotations": {"io.containerd.image.name": f"{REGISTRY}/{name}:{tag}"}}
            )

    def finish(self) -> None:
        (self._folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        (self._folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": self._manifests}))

    def _document(self, kind: str, document: object) -> dict[str, object]:
        data = json.dumps(document).encode()
        digest = hashlib.sha256(data).hexdigest()
        (self._blobs / digest).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}.v1+json", "digest": f"sha256:{digest}", "size": len(data)}

    def _layer(self, layer: Step) -> dict[str, object]:
        digest = layers.digest(layer)
        link = self._blobs / digest.removeprefix("sha256:")
        if not link.exists():
            link.symlink_to(layers.archive(layer))
        return {"mediaType": f"{OCI}.layer.v1.tar", "digest": digest, "size": link.stat().st_size}
