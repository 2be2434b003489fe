"""Image layers: each is a step that leaves a tar file and its digest."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from seatrial.lab.build import conda, debian
from seatrial.lab.build.steps import Step, Work

# Headers, static libraries and test suites: a third of a conda environment, and never loaded.
UNUSED = ["*/include", "*/conda-meta", "*/share/doc", "*/share/man", "*.a", "*/site-packages/torch/test"]


def archive(layer: Step) -> Path:
    return layer.path / "layer.tar"


def digest(layer: Step) -> str:
    return (layer.path / "digest").read_text()


def base() -> Step:
    """glibc, a shell and the usual small commands."""
    packages = debian.packages()

    def make(work: Work) -> None:
        root = work.scratch / "root"
        work.run("cp", "-a", packages.path / "base", root)
        work.run("chroot", root, "/usr/bin/busybox", "--install", "-s", "/usr/bin")
        (root / "var/empty").mkdir()  # for sshd, as is its user
        users = [
            "root:x:0:0::/root:/bin/sh",
            "sshd:x:100:65534::/var/empty:/bin/false",
            "nobody:x:65534:65534::/:/bin/false",
        ]
        (root / "etc/passwd").write_text("\n".join(users) + "\n")
        (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
        _pack(work, root)

    return Step("base layer", make, needs=(packages,))


def system(tree: str) -> Step:
    packages = debian.packages()

    def make(work: Work) -> None:
        _pack(work, packages.path / tree)

    return Step(f"{tree} layer", make, tree, (packages,))


def files(name: str, placed: dict[str, tuple[Step, str]]) -> Step:
    """Files that other steps made, each at its path in the image."""

    def make(work: Work) -> None:
        root = work.scratch / "root"
        for path, (step, source) in placed.items():
            target = root / path.lstrip("/")
            work.run("mkdir", "-p", target.parent)
            shutil.copy(step.path / source, target)
        _pack(work, root)

    recipe = {path: source for path, (_, source) in placed.items()}
    return Step(f"{name} layer", make, recipe, tuple(step for step, _ in placed.values()))


def zipapp(name: str, data: bytes) -> Step:
    def make(work: Work) -> None:
        work.run("mkdir", "root")
        (work.scratch / "root" / name).write_bytes(data)
        _pack(work, work.scratch / "root")

    return Step(f"{name} layer", make, [name, hashlib.sha256(data).hexdigest()])


def python(name: str, prefix: str, specs: list[str], warm_up: str, seconds: int, pip: Sequence[str] = ()) -> Step:
    """A conda environment. Running `warm_up` leaves the .pyc files that a pod could not write."""

    def make(work: Work) -> None:
        root = work.scratch / "root"
        folder = root / prefix.lstrip("/")
        work.run("mkdir", "-p", folder)
        conda.install(work, folder, specs, runs_at=prefix)
        if pip:
            work.run(folder / "bin/python", "-I", "-m", "pip", "install", "--no-input", "--prefer-binary", *pip)
        work.run(folder / "bin/python", "-I", "-c", warm_up, env={"HOME": str(work.scratch)})
        _pack(work, root, UNUSED)

    return Step(f"{name} layer", make, [prefix, specs, pip, warm_up, UNUSED], seconds=seconds)


def wheels(name: str, python: Step, folder: str, requirements: list[str], seconds: int) -> Step:
    """Libraries for another layer's Python. `python` is an environment with pip and the same version."""

    def make(work: Work) -> None:
        root = work.scratch / "root"
        install = ["install", "--no-input", "--only-binary=:all:", "--target", str(root / folder.lstrip("/"))]
        work.run(python.path / "bin/python", "-I", "-m", "pip", *install, *requirements)
        _pack(work, root)

    return Step(f"{name} layer", make, [folder, requirements], tools=(python,), seconds=seconds)


def sources(name: str, python: Step, placed: dict[str, bytes]) -> Step:
    """Python files and scripts, compiled here since a pod may not write beside them."""

    def make(work: Work) -> None:
        root = work.scratch / "root"
        for path, content in placed.items():
            target = root / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            target.chmod(0o755 if content.startswith(b"#!") else 0o644)
        work.run(python.path / "bin/python", "-I", "-m", "compileall", "-q", root)
        _pack(work, root)

    recipe = {path: hashlib.sha256(content).hexdigest() for path, content in placed.items()}
    return Step(f"{name} layer", make, recipe, tools=(python,), seconds=5)


def _pack(work: Work, root: Path, leave_out: Sequence[str] = ()) -> None:
    target = work.out / "layer.tar"
    excluded = [f"--exclude={pattern}" for pattern in leave_out]
    # Environments are hard links to one cache, so making another touches these files. tar's 1 says no more than that.
    tar = ["sh", "-c", 'tar --warning=no-file-changed "$@" || [ $? = 1 ]', "tar"]
    work.run(*tar, "-c", "--numeric-owner", "--mode=go+rX", *excluded, "-f", target, "-C", root, ".")
    with target.open("rb") as packed:
        (work.out / "digest").write_text(f"sha256:{hashlib.file_digest(packed, 'sha256').hexdigest()}")
