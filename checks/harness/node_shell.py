"""Runs commands that only read on a node itself: through the shell of --hosts, or else the pod of --deep."""

import re
import subprocess
from collections.abc import Iterable, Mapping

from seatrial.checks.harness import privileged
from seatrial.checks.harness.limits import Limited
from seatrial.checks.harness.pod_specs import CONTAINER
from seatrial.checks.harness.run import Run
from seatrial.checks.redaction.gate import masked
from seatrial.kube import KubeError, Refused
from seatrial.kube.nodes import address
from seatrial.kube.objects import name_of
from seatrial.threads import each_in_background

FOLDERS = (
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/nvidia/toolkit"
    ":/var/lib/rancher/k3s/data/current/bin:/var/lib/rancher/k3s/data/current/bin/aux"
)
REFUSED = (
    "the privileged pod of --deep was refused, which is no fault of the node: {}. It needs the role that "
    f"`seatrial rbac check --deep` prints, and no policy against it in {privileged.NAMESPACE}; --hosts needs neither"
)
MARK, END = "@seatrial@", "end"
# It imports nothing after the chroot, where the image's library is out of reach.
ENTER_NODE = """
import os, sys
variables = open("/proc/1/environ", "rb").read().split(b"\\0")
path = next((each[5:] for each in variables if each.startswith(b"PATH=")), b"/bin")
os.chroot("/proc/1/root")
os.chdir("/")
if not os.path.exists("/bin/sh"):
    sys.exit("the node has no /bin/sh")
os.execve("/bin/sh", ["sh", "-c", sys.argv[1]], {b"PATH": path})
"""

Outputs = dict[str, str]  # by the name of a command


def may_enter_nodes(run: Run) -> bool:
    return bool(run.scope.hosts or run.scope.deep)


class NodeShell:
    """It remembers the nodes that it could not enter, and does not try them again."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.failures: dict[str, str] = {}

    def read(self, commands: Mapping[str, Mapping[str, str]]) -> dict[str, Outputs]:
        """Gives each node its own commands, on all at once. A command that fails gives what it has printed."""

        def read_one(node: str) -> Outputs | None:
            try:
                return outputs_in(*self._execute(node, script_of(commands[node])))
            except (KubeError, OSError, subprocess.TimeoutExpired) as error:
                is_refusal = isinstance(error, Limited) or (isinstance(error, Refused) and error.status < 500)
                self.failures[node] = REFUSED.format(error) if is_refusal else str(error)
                return None

        nodes = [node for node in commands if node not in self.failures]
        answers = zip(nodes, each_in_background(read_one, nodes), strict=True)
        return {node: outputs for node, outputs in answers if outputs is not None}

    def read_alike(self, nodes: Iterable[str], commands: Mapping[str, str]) -> dict[str, Outputs]:
        return self.read(dict.fromkeys(nodes, commands))

    def _execute(self, node: str, script: str) -> tuple[int, str, str]:
        run, seconds = self._run, self._run.patience.host_command
        if run.scope.hosts:
            own = next(each for each in run.all_nodes() if name_of(each) == node)
            command = run.scope.hosts(node, address(own))
            done = subprocess.run(
                command, input=script, capture_output=True, text=True, errors="replace", timeout=seconds, check=False
            )
            return done.returncode, done.stdout, done.stderr
        pod = run.shared(privileged.pod_on, node)
        command = ["python", "-I", "-S", "-c", ENTER_NODE, script]
        return run.kube.execute(pod, privileged.NAMESPACE, CONTAINER, command, seconds)


def script_of(commands: Mapping[str, str]) -> str:
    """No command gets the shell's input, since over ssh that is the rest of the script."""
    lines = [f"export LC_ALL=C PATH=$PATH:{FOLDERS}"]
    for name, command in {**commands, END: "true"}.items():
        lines.append(f"echo; echo '{MARK} {name}'; ({command}) </dev/null 2>/dev/null")
    return "\n".join(lines) + "\n"


def outputs_in(code: int, output: str, errors: str) -> Outputs:
    _banner, *parts = re.split(rf"(?m)^{MARK} (.+)$", output)
    outputs = {name: text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}
    if outputs.pop(END, None) is None:
        raise KubeError(masked(errors.strip())[-200:] or f"the shell on it exited with {code}")
    return outputs
