"""The two images of the watcher: the lab's, and that of the Containerfile."""

import re
import tomllib

from seatrial.lab.build import watcher
from seatrial.lab.kit import kit_for
from seatrial.settings import Settings
from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
NOT_FOR_THE_WATCHER = {"bcrypt", "pulumi", "pulumi-kubernetes", "py-rattler", "py-spy", "pytest", "pytest-testinfra"}


def test_each_dependency_is_in_the_labs_image_or_known_to_be_needless():
    needed = {re.match(r"[\w.-]+", each)[0] for each in PROJECT["project"]["dependencies"]}
    assert needed - NOT_FOR_THE_WATCHER == set(watcher.LIBRARIES)


def test_the_labs_image_has_every_package():
    packages = {
        f"{watcher.SITE_PACKAGES}/{name.replace('.', '/')}" for name in PROJECT["tool"]["setuptools"]["packages"]
    }
    assert {f"{folder}/__init__.py" for folder in packages} <= watcher.installed_files().keys()


def test_an_edit_changes_only_the_last_layer(monkeypatch):
    before, files = watcher.recipe().layers, watcher.installed_files()
    monkeypatch.setattr(watcher, "installed_files", lambda: files | {f"{watcher.SITE_PACKAGES}/seatrial/new.py": b""})
    changed = [old.name for old, new in zip(before, watcher.recipe().layers, strict=True) if old.key != new.key]
    assert changed == ["watcher source layer"]


def test_a_stack_with_the_watcher_needs_no_other_lab():
    plain, watched = kit_for(Settings()), kit_for(Settings.parse({"watch": {"mode": "install", "image": "a/b:1"}}))
    assert (watched.contents, watched.images) == (plain.contents, plain.images)


def test_the_containerfile_copies_all_that_the_wheel_is_made_of():
    lines = re.findall(r"^COPY (?!--)(.*) \S+$", (ROOT / "Containerfile").read_text(), re.MULTILINE)
    copied = set(" ".join(lines).split())
    sources = {*PROJECT["tool"]["setuptools"]["package-dir"].values(), PROJECT["project"]["readme"], "pyproject.toml"}
    links = [file for folder in sources for file in (ROOT / folder).rglob("*") if file.is_symlink()]
    linked = {link.resolve().relative_to(ROOT.resolve()).parts[0] for link in links}
    assert copied == sources | linked | {"constraints.txt"}
