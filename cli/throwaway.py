"""The clusters that `seatrial ci` can make. Each has a new name, and a Pulumi state that goes with it."""

import json
import os
import secrets
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from seatrial import stacks
from seatrial.errors import UsageError
from seatrial.lab import environment
from seatrial.lab.state import Lab
from seatrial.settings import Settings

SEATRIAL = [sys.executable, "-P", "-m", "seatrial.cli.main"]
PUBLIC_SALT = "v1:ccchwrh/zv0=:v1:6IKz5gl0yWWk3Ye/:PSWpp1GFs+NhG8q0yLTytTyvzTLJvQ=="  # as `init` writes it


@dataclass(frozen=True)
class Throwaway:
    create: list[str]
    delete: list[str]
    env: dict[str, str]


def lab(stack: str) -> Throwaway:
    os.environ["SEATRIAL_LAB"] = f"ci-{secrets.token_hex(3)}"
    env = os.environ | environment.variables(Lab())
    return Throwaway([*SEATRIAL, "lab", "up", "--stack", stack], [*SEATRIAL, "lab", "down"], env)


def kind(stack: str, settings: Settings, scratch: Path) -> Throwaway:
    for program in ("kind", "pulumi"):
        if not shutil.which(program):
            raise UsageError(f"there is no `{program}` on PATH. Only the lab's stacks need neither it nor Docker")
    if settings.cluster.context:
        raise UsageError("the cluster will have a new name: leave seatrial:cluster.context out of this stack")
    config = {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"disableDefaultCNI": settings.network.installed, "podSubnet": str(settings.network.pod_cidr)},
        "nodes": [{"role": role} for role in ("control-plane", "worker", "worker")],
    }
    (scratch / "kind.json").write_text(json.dumps(config))
    own = ["cluster", "--name", f"seatrial-{secrets.token_hex(3)}", "--kubeconfig", str(scratch / "kubeconfig")]
    wait = [] if settings.network.installed else ["--wait", "5m"]
    env = os.environ | _passphrase(stack)
    env |= {"KUBECONFIG": str(scratch / "kubeconfig"), "PULUMI_BACKEND_URL": scratch.as_uri()}
    return Throwaway(
        ["kind", "create", *own, "--config", str(scratch / "kind.json"), *wait], ["kind", "delete", *own], env
    )


def _passphrase(stack: str) -> dict[str, str]:
    """The public one, unless the user has another that may fit the stack's file."""
    has_own = os.environ.keys() & {"PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"}
    if has_own and stacks.salt(stack) != PUBLIC_SALT:
        return {}
    return {"PULUMI_CONFIG_PASSPHRASE": environment.PASSPHRASE}
