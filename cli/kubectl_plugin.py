"""What it takes to run as `kubectl seatrial`: that name in what we print, and kubectl's ways with flags."""

import re
import sys
from pathlib import Path
from typing import Any

from seatrial.errors import UsageError

IS_PLUGIN = Path(sys.argv[0] if sys.argv else "").stem == "kubectl-seatrial"
PROGRAM = "kubectl seatrial" if IS_PLUGIN else "seatrial"
OUR_COMMAND = re.compile(
    r"(?<![\w./:-])(?<!kubectl )seatrial(?= (?:alerts|artifacts|check|ci|diff|down|explain|init|kubeconfig|lab|lint"
    r"|preview|rbac|schema|up|watch|why)\b)"
)
# kubectl takes these before its command as well as after it.
GLOBAL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group", "--as-uid")
MAY_IMPERSONATE = ("check", "why", "lint", "watch")  # Pulumi would go on as the kubeconfig's own user
IN_A_CONTEXT = "put it in a context of the kubeconfig, and name that with --context"
REFUSED = {
    **dict.fromkeys(("--cluster", "--server", "--user", "--token", "--username", "--password"), IN_A_CONTEXT),
    **dict.fromkeys(("--certificate-authority", "--client-certificate", "--client-key"), IN_A_CONTEXT),
    **dict.fromkeys(("--insecure-skip-tls-verify", "--tls-server-name"), IN_A_CONTEXT),
    "--request-timeout": "every request has a deadline, and --patience scales the waits",
}


def as_invoked(text: str) -> str:
    """With our commands written as the user runs them."""
    return OUR_COMMAND.sub(PROGRAM, text) if IS_PLUGIN else text


def rearranged(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The command first and its flags after it; and whom to impersonate, keyed as in a kubeconfig."""
    rest = list(arguments)
    leading: list[str] = []
    while rest and (rest[0].partition("=")[0] in GLOBAL_FLAGS or re.match(r"-n.", rest[0])):
        count = 2 if rest[0] in GLOBAL_FLAGS else 1
        leading, rest = leading + rest[:count], rest[count:]
    if not rest:
        return arguments, {}
    command, words = rest[0], iter([*leading, *rest[1:]])
    if command.partition("=")[0] in REFUSED:
        _refuse(command.partition("=")[0])
    if command not in MAY_IMPERSONATE:  # the others have flags of their own, or pass them on to another program
        return [command, *words], {}
    kept = [command]
    impersonation: dict[str, Any] = {}
    for word in words:
        flag, has_value, value = word.partition("=")
        if word == "--":
            kept += [word, *words]
        elif flag in REFUSED:
            _refuse(flag)
        elif flag in ("--as", "--as-group", "--as-uid"):
            if not (value := value if has_value else next(words, "")):
                raise UsageError(f"{flag} needs a value")
            if flag == "--as-group":
                impersonation.setdefault("as-groups", []).append(value)
            else:
                impersonation[flag.removeprefix("--")] = value
        elif has_value and re.fullmatch(r"-[a-z]", flag):  # -n=vision
            kept += [flag, value]
        else:
            kept.append(word)
    if impersonation and "as" not in impersonation:
        raise UsageError("--as-group and --as-uid need --as, which names the user")
    return kept, impersonation


def _refuse(flag: str) -> None:
    raise UsageError(f"kubectl's flag {flag} is not taken here: {REFUSED[flag]}")
