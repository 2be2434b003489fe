"""Programs from conda-forge. As a script, installs one environment, so that a build can log and stop it."""

import asyncio
import os
import sys
from pathlib import Path

from seatrial.lab.build.steps import Step, Work
from seatrial.names import cache_folder


def install(work: Work, folder: Path, specs: list[str], runs_at: str | None = None) -> None:
    work.run(sys.executable, "-I", "-m", __name__, folder, runs_at or folder, *specs)


def environment(name: str, specs: list[str], seconds: int) -> Step:
    def make(work: Work) -> None:
        install(work, work.out, specs)

    return Step(name, make, specs, seconds=seconds)


async def _install(folder: str, runs_at: str, *specs: str) -> None:
    import rattler

    cache = cache_folder() / "conda"
    # Of what the host offers only glibc counts: the lab is the same with a real GPU as without.
    host = [found for found in rattler.VirtualPackage.detect() if "__cuda" not in str(found.into_generic())]
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=rattler.Gateway(cache / "index"), virtual_packages=host
    )
    await rattler.install(records, folder, cache / "packages", show_progress=False, alternative_target_prefix=runs_at)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    os._exit(0)  # rattler's threads outlive the install, and may crash a Python that is shutting down
