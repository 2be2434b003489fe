"""Brings the watcher's image into a running lab, so that neither its image store nor its nodes are made anew."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from seatrial.errors import SeatrialError
from seatrial.lab.build import layers, runner, store, watcher
from seatrial.lab.build.images import REGISTRY
from seatrial.lab.state import Lab

NAME = "seatrial"
IMPORT = 'tar -chC "$1" . | ctr --namespace k8s.io images import -'
IMPORT_SECONDS = 300


def load_image(lab: Lab, say: Callable[[str], None]) -> str:
    """Gives its reference. The tag changes with the source, so a stack that names the new one restarts its pod."""
    lab.require_running()
    recipe = watcher.recipe()
    tag = hashlib.sha256(" ".join(layer.key for layer in recipe.layers).encode()).hexdigest()[:12]
    reference = f"{REGISTRY}/{NAME}:{tag}"
    with lab.locked():
        if nodes := [node.name for node in lab.plan.nodes if reference not in _images_on(lab, node.name)]:
            runner.build([layers.base(), *recipe.layers], say)
            with tempfile.TemporaryDirectory(dir=lab.folder) as layout:
                store.write_image(Path(layout), NAME, tag, recipe)
                for node in nodes:
                    say(f"Loading the image on {node}.")
                    _import(lab, node, layout)
            shutil.rmtree(recipe.layers[-1].path)  # or every edit would leave one in the cache
    return reference


def _images_on(lab: Lab, node: str) -> list[str]:
    return lab.run_on(node, "ctr", "--namespace", "k8s.io", "images", "list", "--quiet").split()


def _import(lab: Lab, node: str, layout: str) -> None:
    command = lab.command_on(node, ["bash", "-o", "pipefail", "-c", IMPORT, "-", layout])
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=IMPORT_SECONDS)
    except subprocess.TimeoutExpired:
        raise SeatrialError(f"{node} did not load the image in {IMPORT_SECONDS} s") from None
    if done.returncode:
        raise SeatrialError(f"{node} could not load the image: {done.stderr.strip()}")
