"""`seatrial init`."""

import json
import re
from importlib.resources import files
from pathlib import Path

from seatrial import facts, stacks
from seatrial.checks.preflight import discovery
from seatrial.checks.preflight.inventory import inventory
from seatrial.cli.options import Context, Kubeconfig, StackName
from seatrial.cli.schema import schema_link, write_schema
from seatrial.cli.terminal import say
from seatrial.errors import UsageError
from seatrial.settings import PREFIX, Cluster
from seatrial.target import connect

PROJECT = {stacks.PROJECT_FILE: "project.yaml", "__main__.py": "program.txt"}
# Their clusters do not exist yet. Each has the command that follows.
THROWAWAY = {
    "lab": "seatrial lab up && seatrial up --stack lab",
    "lab-full": "seatrial lab up --stack lab-full && seatrial up --stack lab-full",
    "ci": "seatrial ci --stack ci -- YOUR COMMAND",
}


def init(stack: StackName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Write a project here, and a stack from what the cluster has. `lab`, `lab-full` and `ci` need no cluster."""
    if not re.fullmatch(r"[A-Za-z0-9]([-.\w]{0,61}[A-Za-z0-9])?", stack, re.ASCII):  # it becomes a label, too
        raise UsageError(f"{stack!r} is not a valid name for a stack: use up to 63 letters, digits, '-', '_' and '.'")
    here = Path()
    has_project = (here / stacks.PROJECT_FILE).exists()
    if has_project and not stacks.is_ours(here):
        raise UsageError(f"{stacks.PROJECT_FILE} here belongs to another project: run this in an empty folder")
    wanted = {} if has_project else {here / name: _sample(source) for name, source in PROJECT.items()}
    file = (stacks.stack_folder(here) if has_project else here / "stacks") / f"Pulumi.{stack}.yaml"
    for path in (*wanted, file):
        if path.exists() or path.is_symlink():
            raise UsageError(f"{path} is there already, so nothing was written")
    settings = _sample(f"{stack}.yaml") if stack in THROWAWAY else _found(kubeconfig, context)
    wanted[file] = schema_link(file, here) + settings
    file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in wanted.items():
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    written = [*wanted, write_schema(here)]  # the schema is ours alone, so it may be replaced
    say(f"Wrote {', '.join(map(str, written))}.\nNext: {THROWAWAY.get(stack, f'seatrial preview --stack {stack}')}")


def _sample(name: str) -> str:
    return files(__package__).joinpath("project", name).read_text("utf-8")


def _found(kubeconfig: Path | None, context: str | None) -> str:
    kube = connect(Cluster(), kubeconfig, context)
    cluster = {"context": kube.context} if kube.context else {}  # a pod has none
    sections = {"cluster": cluster | {"id": kube.cluster_id()}}
    sections |= discovery.sections(inventory(kube), facts.settings_from(facts.read(kube)))
    lines = (f"  {PREFIX}:{key}: {json.dumps(value)}\n" for key, value in sections.items())  # JSON is YAML
    return (
        "# What the cluster had is `existing`, and is never written to. Set any other part to `install`.\nconfig:\n"
        + "".join(lines)
        + f"  # {PREFIX}:teams: {{vision: {{gpus: 8}}}}\n"
    )
