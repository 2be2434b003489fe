"""Finds out which cluster a report is about, and keeps the credentials in its names out of the report."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from seatrial.checks.redaction.gate import learn_secrets, masked
from seatrial.checks.redaction.secret_patterns import MASK, random_parts
from seatrial.checks.report import origin
from seatrial.checks.report.origin import Origin
from seatrial.errors import UsageError
from seatrial.kube import Kube, KubeError, config, kubeconfigs

# Not urlsplit, which ends the host at a slash or a question mark in a password.
ADDRESS = re.compile(r"(?P<scheme>\w+://)?(?:(?P<login>.*)@)?(?P<place>[^?#]*)(?P<query>.*)", re.DOTALL)
# USER:PASSWORD@CLUSTER. A port, an ARN and the usual prefixes of users' names have a colon there too.
LOGIN = re.compile(r"(?<![^\s/])(?!(?:system|oidc|kube|arn):)[^\s/:@]+:(?!//|\d{1,5}/)\S+(?=@)")


def of(kube: Kube) -> Origin:
    """Now, and of this cluster. What the API server does not tell is left out."""
    found = _named(kube.context or "", kube.server)
    with suppress(KubeError):
        found = replace(found, kubernetes=kube.version())
        with suppress(KeyError):
            found = replace(found, cluster_id=kube.cluster_id())
    return found


def of_unreached(kubeconfig: str | Path | None, context: str | None) -> Origin:
    """Now, and of a cluster that did not answer, by what the kubeconfig says of it."""
    with suppress(UsageError, KeyError):
        connection = config.load(kubeconfig, context)
        if connection.context:
            merged = kubeconfigs.merged([Path(file) for file in connection.files])
            cluster = merged.clusters[str(merged.contexts[connection.context]["cluster"])]
            return _named(connection.context, cluster["server"])
    return origin.now()


def without_login(context: str) -> str:
    return masked(LOGIN.sub(MASK, context))


def _named(context: str, server: str) -> Origin:
    address = ADDRESS.fullmatch(server)
    assert address  # every part may be empty
    user, _, password = (address["login"] or "").partition(":")
    in_path = random_parts(address["place"].partition("/")[2])  # a proxy may take its token there
    secrets = [password, *random_parts(user), *in_path, *re.findall(r"=([^&#]{8,})", address["query"])]
    learn_secrets([*secrets, *map(unquote, secrets)])  # an error may quote the address, and a context may repeat it
    server = (address["scheme"] or "") + address["place"]
    for part in in_path:
        server = server.replace(part, MASK)
    return replace(origin.now(), context=without_login(context), server=server)
