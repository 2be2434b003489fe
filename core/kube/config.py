"""Finds the cluster and the credentials as kubectl does."""

import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from seatrial.errors import UsageError, suggest
from seatrial.kube import kubeconfigs, proxies
from seatrial.kube.errors import Unreachable
from seatrial.kube.objects import Object
from seatrial.threads import in_background

LOGIN_SECONDS = 120  # a credential plugin may wait for a person with a browser
LOGIN_GAP_SECONDS = 5  # or each of many watches would run the plugin whenever its token is refused
POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
IMPERSONATION: Object = {}  # from --as and its like, keyed as in a kubeconfig's user


@dataclass(frozen=True)
class Login:
    configuration: Any  # the client's: server, certificates and proxy
    headers: list[tuple[str, str]] = field(repr=False)


@dataclass(frozen=True)
class Connection:
    log_in: Callable[[], Login]  # again, once the credentials have expired
    context: str | None
    namespace: str
    files: tuple[str, ...] = ()  # the kubeconfigs that were read


class NoSuchContext(UsageError):
    """The kubeconfig lacks the context that was asked for."""


def load(kubeconfig: str | Path | None, context: str | None) -> Connection:
    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    wanted = [Path(part).expanduser() for part in (named or "~/.kube/config").split(os.pathsep) if part]
    files = [path for path in wanted if path.exists()]
    if not files and not named and "KUBERNETES_SERVICE_HOST" in os.environ and POD_NAMESPACE_FILE.exists():
        return Connection(_log_in_from_pod, None, POD_NAMESPACE_FILE.read_text().strip())
    if not files:
        raise UsageError(
            f"there is no kubeconfig at {' or '.join(map(str, wanted))}: pass --kubeconfig or set KUBECONFIG"
        )
    merged = kubeconfigs.merged(files)
    if not (context := context or merged.current):
        raise UsageError(f"the kubeconfig has no current context: pass --context; {suggest('', merged.contexts)}")
    if context not in merged.contexts:
        raise NoSuchContext(f"the kubeconfig has no context {context}; {suggest(context, merged.contexts)}")
    chosen = merged.contexts[context]
    cluster = merged.clusters.get(str(chosen.get("cluster")), {})
    if not cluster.get("server"):
        raise UsageError(f"the kubeconfig has no server for the cluster {chosen.get('cluster')} of context {context}")
    name = str(chosen.get("user"))
    user = merged.users.get(name, {})
    if IMPERSONATION:
        user = {key: value for key, value in user.items() if key.partition("-")[0] != "as"} | IMPERSONATION
    kubeconfigs.require_types(cluster, "cluster", str(chosen.get("cluster")))
    kubeconfigs.require_types(user, "user", name)
    log_in = partial(_log_in, cluster, user)
    if user.get("auth-provider", {}).get("name") == "oidc":
        log_in = partial(_log_in_by_oidc, cluster, user, name, merged.files_of_users[name])
    namespace = str(chosen.get("namespace") or "default")
    read = tuple(str(file.absolute()) for file in files)
    return Connection(partial(_log_in_in_time, log_in), context, namespace, read)


def rereading(connection: Connection) -> Callable[[], Login]:
    """Logs in by the kubeconfig as it is by then, since a tool may have written a new token or certificate there."""
    latest: Login | None = None
    latest_at = 0.0

    def log_in() -> Login:
        nonlocal latest, latest_at
        if latest and time.monotonic() < latest_at + LOGIN_GAP_SECONDS:
            return latest
        if latest and connection.files and all(Path(file).is_file() for file in connection.files):
            try:
                login = load(os.pathsep.join(connection.files), connection.context).log_in()
            except UsageError as error:  # it may be half written
                raise Unreachable(str(error)) from None
            if login.configuration.host != latest.configuration.host:
                raise Unreachable(f"the context {connection.context} now names another server")
        else:
            login = connection.log_in()
        latest, latest_at = login, time.monotonic()
        return login

    return log_in


def _log_in_from_pod() -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import load_incluster_config

    configuration = Configuration()
    load_incluster_config(configuration)
    return _login(configuration, {}, IMPERSONATION)


def _log_in_in_time(log_in: Callable[[], Login]) -> Login:
    try:
        return in_background(log_in).result(LOGIN_SECONDS)
    except TimeoutError:
        raise Unreachable(f"the kubeconfig's credential plugin gave no answer in {LOGIN_SECONDS} s") from None
    except (UsageError, Unreachable):
        raise
    except Exception as error:  # the client checks little, so a malformed entry can raise anything
        raise UsageError(f"cannot use the kubeconfig: {' '.join(str(error).split())[:200]}") from None


def _log_in_by_oidc(cluster: Object, user: Object, name: str, file: Path) -> Login:
    """The client never sees the provider: it would spend the refresh token, and save no new one."""
    from seatrial.kube import oidc

    rest = {key: value for key, value in user.items() if key != "auth-provider"}
    if not rest.keys() & {"token", "tokenFile"}:  # which kubectl prefers
        rest["token"] = oidc.id_token(user, name, file)
    return _log_in(cluster, rest)


def _log_in(cluster: Object, user: Object) -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    server = cluster["server"] if "://" in cluster["server"] else f"https://{cluster['server']}"
    entries = {"cluster": cluster | {"server": server}, "user": user, "context": {"cluster": "-", "user": "-"}}
    alone = {f"{kind}s": [{"name": "-", kind: entry}] for kind, entry in entries.items()}
    configuration = Configuration()
    try:
        with _PluginFailures(user.get("exec", {}).get("installHint", "")):
            KubeConfigLoader(alone, active_context="-").load_and_set(configuration)
    except ConfigException as error:
        for kind, entry in entries.items():  # its text quotes the path, where someone may have pasted the key itself
            for key in kubeconfigs.PATH_KEYS:
                if key in entry and str(error).endswith(entry[key]):
                    raise ValueError(f"its {kind}.{key} names no file") from None
        raise
    return _login(configuration, cluster, user)


def _login(configuration: Any, cluster: Object, user: Object) -> Login:
    # Or the client would run the plugin for every call in a token's last five minutes, and with no deadline.
    configuration.refresh_api_key_hook = None
    proxies.choose(configuration, cluster.get("proxy-url"))
    headers = [(auth["key"], auth["value"].strip()) for auth in configuration.auth_settings().values()]
    headers += [(f"Impersonate-{name}", user[key]) for name, key in (("User", "as"), ("Uid", "as-uid")) if key in user]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", [])]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() and value.isascii() for _, value in headers):
        raise ValueError("its token or user name holds a line break, or a character that is not ASCII")
    if not cluster.get("disable-compression"):
        headers.append(("Accept-Encoding", "gzip"))
    return Login(configuration, headers)


class _PluginFailures(logging.Handler):
    """The client only logs a credential plugin's failure, and goes on as nobody."""

    def __init__(self, install_hint: str) -> None:
        super().__init__(logging.ERROR)
        self._install_hint = install_hint
        self._thread = threading.get_ident()
        self._messages: list[str] = []

    def __enter__(self) -> None:
        logging.root.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._messages.append(record.getMessage())

    def __exit__(self, *_: object) -> None:
        logging.root.removeHandler(self)
        if not self._messages:
            return
        message = self._messages[0]
        if "'NoneType'" in message:  # on a terminal, the plugin has printed its own error
            message = "see above"
        elif self._install_hint and "No such file" in message:
            message += f". {self._install_hint}"
        raise Unreachable(f"the kubeconfig's credential plugin failed: {message}")
