"""The commands that a report prints. Rules write them for no cluster, and `aimed` names the one that was examined."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from seatrial.checks.report.results import Finding
from seatrial.workloads import Object, Path

# In a script, quoted text is matched first so that it is left alone.
IN_SCRIPT = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w./-])(?P<program>kubectl)(?= )""")
IN_PROSE = re.compile(
    r"(?<![\w./-])(?P<program>kubectl(?= (?:-\w|--\w|(?:annotate|apply|certificate|cordon|create|debug|delete|describe"
    r"|drain|edit|exec|get|label|logs|patch|rollout|scale|set|taint|top|uncordon)\b))|seatrial (?:check|why)\b)"
)
UNKNOWN_CONTEXT = '--context "${EXAMINED_CONTEXT:?set it to the context of the cluster that was examined}"'


def kubectl(*arguments: str, namespace: str | None = None) -> str:
    if namespace:
        arguments = ("-n", namespace, *arguments)
    return shlex.join(["kubectl", *arguments])


def scale_command(namespace: str, deployment: str, replicas: int = 1) -> str:
    """Only up from zero, so that it never takes replicas away."""
    return kubectl(
        "scale", f"deployment/{deployment}", "--current-replicas=0", f"--replicas={replicas}", namespace=namespace
    )


def json_patch(target: str, operations: Sequence[Object], *, namespace: str | None = None) -> str:
    """Its operations begin with tests, so that it fails on an object that has changed since."""
    return kubectl("patch", target, "--type=json", "-p", json.dumps(operations), namespace=namespace)


def pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def setting(body: Object, path: Path, value: object) -> list[Object]:
    """The JSON patch that sets one field. A missing parent is made, unless someone has made it since."""
    node = body
    for depth, step in enumerate(path[:-1], start=1):
        if isinstance(node, dict) and node.get(str(step)) is None:
            for key in reversed(path[depth:]):
                value = {key: value}
            parent = pointer(path[:depth])
            return [{"op": "test", "path": parent, "value": None}, {"op": "add", "path": parent, "value": value}]
        node = node[step]  # type: ignore[index]  # a list takes the number
    return [{"op": "add", "path": pointer(path), "value": value}]


def aimed(finding: Finding, context: str | None, kubeconfigs: Sequence[str]) -> Finding:
    """With the cluster named in each of its commands. If that is unknown, they refuse to run until they are told."""
    return replace(
        finding,
        fix=aimed_text(finding.fix, context, kubeconfigs),
        fix_command=finding.fix_command and _aim(IN_SCRIPT, finding.fix_command, context, kubeconfigs),
        explains=tuple(aimed(each, context, kubeconfigs) for each in finding.explains),
    )


def aimed_text(text: str, context: str | None, kubeconfigs: Sequence[str]) -> str:
    """The same, for the commands within a sentence."""
    return _aim(IN_PROSE, text, context, kubeconfigs)


def _aim(pattern: re.Pattern[str], text: str, context: str | None, kubeconfigs: Sequence[str]) -> str:
    # The file is named too, since many files call their context "default" or "kubernetes-admin@kubernetes".
    before, flags = "", UNKNOWN_CONTEXT
    if context and "***" not in context:  # or else a credential in its name was masked
        flags = f"--context {shlex.quote(context)}"
    if len(kubeconfigs) == 1:
        flags = f"--kubeconfig {shlex.quote(kubeconfigs[0])} {flags}"
    elif kubeconfigs:  # kubectl's flag takes only one
        before = f"KUBECONFIG={shlex.quote(os.pathsep.join(kubeconfigs))} "
    return pattern.sub(lambda found: f"{before}{found[0]} {flags}" if found["program"] else found[0], text)
