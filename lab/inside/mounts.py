"""Mounts, for processes that have a mount namespace of their own."""

import subprocess
from pathlib import Path


def mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True, timeout=30)


def bind(source: Path, target: Path) -> None:
    source.mkdir(parents=True, exist_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    mount("--bind", source, target)


def keep_writes_private(folder: Path) -> None:
    """The host's files stay visible. What is written goes to our own /run."""
    upper, work = (Path("/run/overlays") / folder.name / part for part in ("upper", "work"))
    upper.mkdir(parents=True)
    work.mkdir()
    mount("-t", "overlay", "overlay", "-o", f"lowerdir={folder},upperdir={upper},workdir={work}", folder)
