"""`seatrial kubeconfig`."""

import base64
import json
import os
import re
import stat
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from seatrial import facts, logins
from seatrial.cli.options import Context, Kubeconfig, open_stack
from seatrial.cli.terminal import say, show_verbatim
from seatrial.errors import SeatrialError, UsageError, suggest
from seatrial.kube import Absent, Forbidden, Kube, Object, kubeconfigs
from seatrial.settings import Cluster, Settings
from seatrial.target import connect

LEAST_SECONDS, MOST_SECONDS = 600, 24 * 3600  # the first is Kubernetes' own
PRIVATE = 0o600
LOGIN_BYTES = 1 << 20


def kubeconfig(
    team: Annotated[str, typer.Option(metavar="NAME", help="The team, as named under seatrial:teams.")],
    duration: Annotated[str, typer.Option(metavar="TIME", help="How long it lasts: from 10m to 24h.")] = "8h",
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Write a private file, and not to stdout.")
    ] = None,
    stack: Annotated[
        str | None, typer.Option("--stack", "-s", metavar="ENV", help="Take the cluster and teams from its file.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Make a short-lived login with only one team's rights. An administrator runs this, and hands the result over."""
    seconds = _seconds(duration)
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", team):
        raise UsageError("--team takes a team's name, which is that of its namespace")
    if file:
        _require_replaceable(file)
    settings = open_stack(stack, kubeconfig) if stack else None
    if settings and team not in settings.teams:
        raise UsageError(f"stack {stack} has no team {team}; {suggest(team, settings.teams)}")
    target = settings.cluster if settings else Cluster()
    kube = connect(target, kubeconfig, context)
    cluster = _cluster_entry(kube)
    granted = _token(kube, team, seconds, settings)
    text = json.dumps(_document(team, cluster, granted["token"]), indent=2)
    if file:
        _write_private(file, f"{text}\n")
    else:
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):  # a shell makes its file readable by all
            os.fchmod(sys.stdout.fileno(), PRIVATE)
        show_verbatim(text)
    say(f"This login has the rights of {team} on {kube.server}, until {granted['expirationTimestamp']}.")


def _seconds(duration: str) -> int:
    found = re.fullmatch(r"(?:(\d{1,6})h)?(?:(\d{1,6})m)?", duration)
    seconds = int(found[1] or 0) * 3600 + int(found[2] or 0) * 60 if found else 0
    if not LEAST_SECONDS <= seconds <= MOST_SECONDS:
        raise UsageError("--duration takes a time from 10m to 24h, such as 90m or 8h")
    return seconds


def _token(kube: Kube, team: str, seconds: int, settings: Settings | None) -> Object:
    account = logins.account_of(team)
    try:
        return kube.token(account, logins.NAMESPACE, seconds)
    except Forbidden:
        raise SeatrialError(
            f"you may not make logins for {team}, and no login can renew itself: ask an administrator for one. "
            f"It takes the right to create tokens for the service account {account} in {logins.NAMESPACE}"
        ) from None
    except Absent:
        teams = (settings or facts.settings_from(facts.read(kube))).teams
        if team in teams:
            raise SeatrialError(f"{team} has no account for logins yet: run `seatrial up`, which makes it") from None
        raise UsageError(f"no stack has installed a team {team} on {kube.server}; {suggest(team, teams)}") from None


def _cluster_entry(kube: Kube) -> Object:
    """Only where the cluster is and how to trust it. Nothing else of the administrator's kubeconfig is passed on."""
    if not kube.context:
        raise UsageError("a pod's own login does not say how the cluster is reached from outside: pass --kubeconfig")
    merged = kubeconfigs.merged([Path(file) for file in kube.kubeconfigs])
    own = merged.clusters[str(merged.contexts[kube.context]["cluster"])]
    entry: Object = {key: own[key] for key in ("server", "tls-server-name", "certificate-authority-data") if key in own}
    entry["server"] = re.sub(r"(?<=://)[^/]*@", "", entry["server"])
    if "certificate-authority" in own and "certificate-authority-data" not in own:
        bundle = Path(own["certificate-authority"]).read_bytes()  # it may hold a key as well
        certificates = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", bundle)
        entry["certificate-authority-data"] = base64.b64encode(b"\n".join([*certificates, b""])).decode()
    if own.get("insecure-skip-tls-verify"):
        entry["insecure-skip-tls-verify"] = True
        say("Your kubeconfig does not verify the cluster's certificate, so neither does this login.")
    if "proxy-url" in own:
        say("Your kubeconfig's proxy is left out of this login. If its holder needs one, set HTTPS_PROXY.")
    return entry


def _document(team: str, cluster: Object, token: str) -> Object:
    """Its names are its own, so that it can be listed in KUBECONFIG beside other files."""
    name = logins.account_of(team)
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": team}}],
        "users": [{"name": name, "user": {"token": token}}],
    }


def _require_replaceable(file: Path) -> None:
    """A slip must not cost the administrator their own kubeconfig."""
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise UsageError(f"cannot write {file}: there is no folder {file.parent} that you may write to")
    if not os.path.lexists(file):
        return
    if file.is_symlink() or not file.is_file() or (file.stat().st_size and not _is_a_login(file)):
        raise UsageError(f"{file} is there already, and is not a login that this command wrote: name another file")


def _is_a_login(file: Path) -> bool:
    if file.stat().st_size > LOGIN_BYTES:
        return False
    try:
        merged = kubeconfigs.merged([file])
    except UsageError:
        return False
    return all(name.startswith(logins.account_of("")) for name in (*merged.users, *merged.clusters, *merged.contexts))


def _write_private(file: Path, text: str) -> None:
    """As a new file, since anyone may still hold the old one open."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".seatrial-")
    try:
        with os.fdopen(descriptor, "w") as stream:
            stream.write(text)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
