"""Keys and passwords that we generate. Each is read back from its live Secret and kept while it is sound."""

import base64
import secrets
from collections.abc import Mapping, Sequence

import bcrypt

from seatrial.certificates import AUTHORITY_DAYS, Authority, KeyPair, days_left
from seatrial.kube import SECRETS, Kube

RENEW_DAYS = 30
Values = Mapping[str, str]


def live(kube: Kube, name: str, namespace: str) -> Values:
    data = (kube.find(SECRETS, name, namespace) or {}).get("data") or {}
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def authority(old: Values, name: str) -> Authority:
    """It outlives the certificates that it signs, so that a renewal breaks nobody's trust."""
    try:
        if days_left(old["ca.crt"]) > RENEW_DAYS:
            return Authority(KeyPair(old["ca.crt"], old["ca.key"]))
    except (KeyError, TypeError, ValueError):
        pass
    return Authority.create(name)


def serving(old: Values, signer: Authority, hosts: Sequence[str], days: int) -> Values:
    try:
        pair = KeyPair(old["tls.crt"], old["tls.key"])
        sound = days_left(pair.certificate) > RENEW_DAYS and signer.vouches_for(pair, hosts)
    except (KeyError, ValueError):
        sound = False
    if not sound:
        pair = signer.issue(hosts[0].partition(".")[0], hosts=hosts, days=days)
    return {"ca.crt": signer.certificate, "ca.key": signer.pair.key, "tls.crt": pair.certificate, "tls.key": pair.key}


def for_rotator(old: Values, name: str, hosts: Sequence[str]) -> Values:
    """The first ones of a controller that renews them itself."""
    return old or serving({}, Authority.create(name, for_rotator=True), hosts, AUTHORITY_DAYS)


def login(old: Values, user: str) -> Values:
    password = old.get("password") or secrets.token_urlsafe(24)
    name, _, hashed = old.get("htpasswd", "").partition(":")
    try:
        sound = name == user and bcrypt.checkpw(password.encode(), hashed.encode())
    except ValueError:
        sound = False
    if not sound:
        # The registry hashes on every request, and a long random password needs no slow hash.
        hashed = bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(rounds=5)).decode()
    return {"username": user, "password": password, "htpasswd": f"{user}:{hashed}"}
