"""Runs in the registry's pod before the server, so it uses only the standard library.

The registry used to be CNCF Distribution, with one login for all. Once, this gives each of its repositories the OCI
layout that zot reads. The files are hard links, so that takes no space, and the old tree is never changed.

Those repositories that lie under no team's name have no known owner, so every team may go on pulling them. Only the
volume knows their names, so this adds their rules to the server's configuration.
"""

import json
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

OLD_ROOT, NEW_ROOT, UNOWNED = "docker/registry/v2", "oci", "unowned-repositories.json"
DATABASES = ("meta.db", "cache.db")  # zot keeps these among the repositories
OCI = "application/vnd.oci.image"


def prepare(volume: Path, template: Path, config: Path, teams: Collection[str]) -> None:
    record = volume / UNOWNED
    names = json.loads(record.read_text()) if record.exists() else list(_convert_all(volume))
    # A repository leaves this list for good, or it would be open to all once its team has been removed.
    unowned = [name for name in names if name.partition("/")[0] not in teams]
    if not record.exists() or unowned != names:
        _write(record, unowned)
    settings = json.loads(template.read_text())
    settings["http"]["accessControl"]["repositories"] |= {name: {"defaultPolicy": ["read"]} for name in unowned}
    _write(config, settings)


def _convert_all(volume: Path) -> Iterator[str]:
    repositories = volume / OLD_ROOT / "repositories"
    for source in sorted(revisions.parent.parent for revisions in repositories.rglob("_manifests/revisions")):
        name = source.relative_to(repositories).as_posix()
        target = volume / NEW_ROOT / name
        if name.partition("/")[0] in DATABASES or any(each.is_file() for each in (target, *target.parents)):
            print(f"left out {name}: zot needs that name for a file of its own", file=sys.stderr)
            continue
        _convert(source, volume / OLD_ROOT / "blobs", target)
        yield name


def _convert(source: Path, blobs: Path, target: Path) -> None:
    def stored(links: str) -> Iterator[tuple[str, Path]]:
        """A deletion removes a link, and a garbage collection the data."""
        for link in sorted(source.glob(links)):
            algorithm, value = link.parent.parent.name, link.parent.name
            if (data := blobs / algorithm / value[:2] / value / "data").exists():
                yield f"{algorithm}:{value}", data

    manifests = dict(stored("_manifests/revisions/*/*/link"))
    (target / "blobs").mkdir(parents=True, exist_ok=True)
    for digest, data in (*stored("_layers/*/*/link"), *manifests.items()):
        _link(data, target.joinpath("blobs", *digest.split(":")))

    tags: dict[str, list[str]] = {}
    for link in sorted(source.glob("_manifests/tags/*/current/link")):
        tags.setdefault(link.read_text().strip(), []).append(link.parent.parent.name)
    entries: list[dict[str, object]] = []
    for digest, data in manifests.items():
        entry = {"mediaType": _media_type(data), "digest": digest, "size": data.stat().st_size}
        tagged = [{**entry, "annotations": {"org.opencontainers.image.ref.name": tag}} for tag in tags.get(digest, [])]
        entries += tagged or [entry]  # one with no tag is still pulled by its digest
    _write(target / "oci-layout", {"imageLayoutVersion": "1.0.0"})
    _write(target / "index.json", {"schemaVersion": 2, "manifests": entries})


def _media_type(file: Path) -> str:
    """An OCI manifest or index need not state it."""
    try:
        manifest = json.loads(file.read_bytes())
    except ValueError:  # one damaged image must not keep the registry from starting
        print(f"{file} is damaged", file=sys.stderr)
        manifest = {}
    return manifest.get("mediaType") or f"{OCI}.{'index' if 'manifests' in manifest else 'manifest'}.v1+json"


def _link(source: Path, target: Path) -> None:
    if target.exists():
        return
    target.parent.mkdir(exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        draft = target.with_name(".draft")
        shutil.copyfile(source, draft)
        draft.replace(target)


def _write(file: Path, content: object) -> None:
    """All or nothing, since the pod may be stopped at any time."""
    draft = file.with_name(".draft")
    with draft.open("w") as stream:
        json.dump(content, stream)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


if __name__ == "__main__":
    volume, template, config = map(Path, sys.argv[1:4])
    prepare(volume, template, config, sys.argv[4:])
