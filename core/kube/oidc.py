"""The kubeconfig's `auth-provider: oidc`. A refresh token may work only once, so its successor is always saved."""

import base64
import json
import re
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from seatrial.kube import kubeconfigs
from seatrial.kube.errors import Unreachable
from seatrial.kube.objects import Object

EARLY_SECONDS = 10  # as kubectl: any earlier, and we would spend tokens that it still counts on
CALL_SECONDS = 20
EXPIRED = "the kubeconfig's OIDC token has expired"


def id_token(user: Object, name: str, file: Path) -> str:
    """`file` holds the user. kubectl or another run may have renewed the token there since it was read."""
    config = _config(user, name, file)
    if _holds(config.get("id-token")):
        return str(config["id-token"])
    # The process waits for an executor's thread, so Ctrl-C cannot come between spending a token and saving the next.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(_renewed, user, name, file).result()


def _config(user: Object, name: str, file: Path) -> Object:
    if file.is_file():  # a pipe can be read only once
        user = kubeconfigs.user_in(file, name) or user
    return (user.get("auth-provider") or {}).get("config") or {}


def _holds(token: object) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        return bool(time.time() + EARLY_SECONDS < claims.get("exp", float("inf")))
    except (AttributeError, IndexError, TypeError, ValueError):
        return False


def _renewed(user: Object, name: str, file: Path) -> str:
    from seatrial.kube import saving  # a token that holds needs neither its YAML writer nor its POSIX locks

    try:
        with saving.exclusively(file):
            config = _config(user, name, file)
            if _holds(config.get("id-token")):
                return str(config["id-token"])
            for key in ("refresh-token", "idp-issuer-url", "client-id"):
                if not config.get(key):
                    raise Unreachable(f"{EXPIRED}, and the user has no {key}: log in again")
            saving.with_tokens(file, name, {})  # a trial, before the token is spent
            issued = _exchange(config)
            tokens = {key: issued.get(key.replace("-", "_")) for key in ("id-token", "refresh-token")}
            saving.save_tokens(file, name, {key: token for key, token in tokens.items() if token})
    except OSError as error:
        raise Unreachable(
            f"{EXPIRED}, and a new one could not be saved in {file}: {error.strerror}. "
            "Make the file writable, or log in again"
        ) from None
    if not tokens["id-token"]:
        raise Unreachable(f"{EXPIRED}, and its issuer gave no ID token: log in again, with the scope openid")
    return str(tokens["id-token"])


def _exchange(config: Object) -> Object:
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    try:
        trust = _trust(config)
        discovery = f"{str(config['idp-issuer-url']).rstrip('/')}/.well-known/openid-configuration"
        endpoint = _ask(Request(discovery), trust)[1]["token_endpoint"]
        # Some issuers take the client's secret only in a header, and others only in the form.
        if secret:
            request = Request(endpoint, urlencode(form).encode())
            login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
            status, answer = _ask(request, trust)
            form["client_secret"] = secret
        if not secret or (status in (400, 401, 403) and answer.get("error") != "invalid_grant"):
            status, answer = _ask(Request(endpoint, urlencode(form | {"client_id": client}).encode()), trust)
    except OSError as error:
        raise Unreachable(f"{EXPIRED}, and its issuer cannot be reached: {getattr(error, 'reason', error)}") from None
    except (HTTPException, KeyError, TypeError, ValueError):
        raise Unreachable(f"{EXPIRED}, and its idp-issuer-url does not answer as an OIDC issuer does") from None
    if status != 200:
        code = answer["error"] if re.fullmatch(r"[a-z_]{1,40}", str(answer.get("error"))) else f"HTTP {status}"
        raise Unreachable(f"{EXPIRED}, and its issuer refused to renew it ({code}): log in again")
    return answer


def _trust(config: Object) -> ssl.SSLContext:
    data = base64.b64decode(config.get("idp-certificate-authority-data") or "").decode()
    trust = ssl.create_default_context(cafile=config.get("idp-certificate-authority") or None, cadata=data or None)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubectl takes older authorities too
    return trust


def _ask(request: Request, trust: ssl.SSLContext) -> tuple[int, Object]:
    if request.type not in ("http", "https"):
        raise ValueError("no web address")
    try:
        response = urlopen(request, timeout=CALL_SECONDS, context=trust)
    except HTTPError as refusal:
        response = refusal
    with response:
        body = response.read(1 << 20)
    try:
        return response.status, dict(json.loads(body))
    except (TypeError, ValueError):
        return response.status, {}
