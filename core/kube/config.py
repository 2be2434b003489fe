"""Finds the cluster and the credentials as kubectl does."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.errors import UsageError, suggest
from seatrial.kube.errors import Unreachable
from seatrial.threads import in_background

LOGIN_SECONDS = 120  # a credential plugin may wait for a person with a browser
POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Connection:
    configuration: Any
    context: str | None
    namespace: str


def load(kubeconfig: str | Path | None, context: str | None) -> Connection:
    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    wanted = [Path(part).expanduser() for part in (named or "~/.kube/config").split(os.pathsep) if part]
    files = [path for path in wanted if path.exists()]
    if not files and not named and "KUBERNETES_SERVICE_HOST" in os.environ and POD_NAMESPACE_FILE.exists():
        return _from_pod()
    if not files:
        raise UsageError(
            f"there is no kubeconfig at {' or '.join(map(str, wanted))}: pass --kubeconfig or set KUBECONFIG"
        )
    try:
        return in_background(lambda: _from_files(files, context)).result(LOGIN_SECONDS)
    except TimeoutError:
        raise Unreachable(f"the kubeconfig's credential plugin gave no answer in {LOGIN_SECONDS} s") from None
    except (UsageError, Unreachable):
        raise
    except Exception as error:  # the client checks little, so a malformed file can raise anything
        reason = " ".join(str(error).split())[:200]
        raise UsageError(f"cannot use the kubeconfig {', '.join(map(str, files))}: {reason}") from None


def _from_pod() -> Connection:
    from kubernetes.client import Configuration
    from kubernetes.config import load_incluster_config

    configuration = Configuration()
    load_incluster_config(configuration)
    return Connection(configuration, None, POD_NAMESPACE_FILE.read_text().strip())


def _from_files(files: list[Path], context: str | None) -> Connection:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    filled = [str(path) for path in files if path.read_bytes().strip()]
    if not filled:
        raise ValueError("it is empty")
    merger = KubeConfigMerger(os.pathsep.join(filled))
    contexts = [entry["name"] for entry in merger.config.value["contexts"]]
    # The client lets the last file choose the context. For kubectl the first one does.
    chosen = (file.get("current-context") for file in merger.config_files.values())
    context = context or next(filter(None, chosen), None)
    if not context:
        raise UsageError(f"the kubeconfig has no current context: pass --context; {suggest('', contexts)}")
    if context not in contexts:
        raise UsageError(f"the kubeconfig has no context {context}; {suggest(context, contexts)}")

    loader = KubeConfigLoader(merger.config, active_context=context, config_base_path=None)
    configuration = Configuration()
    with _PluginFailures():
        loader.load_and_set(configuration)
    return Connection(configuration, context, loader.current_context["context"].get("namespace") or "default")


class _PluginFailures(logging.Handler):
    """The client only logs a credential plugin's failure, and goes on as nobody."""

    def __enter__(self) -> None:
        self._messages: list[str] = []
        logging.root.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self._messages.append(record.getMessage())

    def __exit__(self, *_: object) -> None:
        logging.root.removeHandler(self)
        if self._messages:
            raise Unreachable(f"the kubeconfig's credential plugin failed: {self._messages[0]}")
