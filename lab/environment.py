"""What lets `pulumi` and `kubectl` on the host work with the lab."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from seatrial.errors import SeatrialError
from seatrial.lab.build.programs import PROVIDER
from seatrial.lab.kit import Kit
from seatrial.lab.state import Lab

# Public on purpose: it guards only the secrets of a sealed, throwaway cluster.
PASSPHRASE = "seatrial-lab"
LANGUAGE_HOST = "pulumi-language-python"


def variables(lab: Lab) -> dict[str, str]:
    ours = [str(lab.bin), sysconfig.get_path("scripts")]
    return {
        "PATH": os.pathsep.join([*ours, *(folder for folder in os.get_exec_path() if folder not in ours)]),
        "KUBECONFIG": str(lab.kubeconfig),
        "KUBECACHEDIR": str(lab.folder / "kubectl-cache"),
        "PULUMI_BACKEND_URL": f"file://{lab.folder / 'pulumi-state'}",
        "PULUMI_HOME": str(lab.folder / "pulumi-home"),
        "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
        "PULUMI_PYTHON_CMD": sys.executable,
        "GOGC": os.environ.get("GOGC", "400"),  # Pulumi spends a third of its time collecting garbage
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "SEATRIAL_LAB_MIRROR": str(lab.folder / "mirror"),
    }


def install_commands(lab: Lab, kit: Kit) -> None:
    for folder in (lab.bin, lab.folder / "pulumi-state"):
        folder.mkdir()
    (lab.folder / "mirror").symlink_to(kit.mirror)
    (lab.bin / "kubectl").symlink_to(kit.kubernetes / "bin/kubectl")
    (lab.bin / PROVIDER).symlink_to(kit.provider)
    if kit.pulumi.with_name(LANGUAGE_HOST).exists():
        (lab.bin / "pulumi").symlink_to(kit.pulumi)
        return
    # A hard link, because Pulumi looks for its language host beside its real path.
    (lab.bin / "pulumi").hardlink_to(kit.pulumi)
    host = lab.bin / LANGUAGE_HOST
    host.write_text('#!/bin/sh\nexec "$PULUMI_PYTHON_CMD" -I -m seatrial.lab.language_host "$@"\n')
    host.chmod(0o755)


def select_stack(lab: Lab, project: Path, stack: str) -> None:
    """Create the stack in the lab's state, so that `pulumi up` asks nothing."""
    command = [str(lab.bin / "pulumi"), "stack", "select", "--create", "--non-interactive", stack]
    done = subprocess.run(
        command, cwd=project, env=os.environ | variables(lab), capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        raise SeatrialError(f"Pulumi could not create stack {stack}: {done.stderr.strip()}")
    lab.write("stack", stack)
