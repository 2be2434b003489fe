"""Keys and passwords that we generate. Each is read back from its live Secret and kept while it is sound."""

import base64
import contextlib
import secrets
from collections.abc import Collection, Mapping, Sequence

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


def logins(old: Values, administrator: str, users: Collection[str]) -> Values:
    """`username` and `password` are the administrator's. A user who is no longer named loses the password for good."""
    kept = old.get("password") if old.get("username") == administrator else None
    own = kept or secrets.token_urlsafe(24)
    others = {user: old.get(password_key(user)) or secrets.token_urlsafe(24) for user in sorted(users)}
    hashes = dict(line.split(":", 1) for line in old.get("htpasswd", "").splitlines() if ":" in line)
    passwords = {administrator: own, **others}
    htpasswd = "".join(f"{user}:{_hashed(password, hashes.get(user, ''))}\n" for user, password in passwords.items())
    stored = {password_key(user): password for user, password in others.items()}
    return {"username": administrator, "password": own, "htpasswd": htpasswd, **stored}


def password_key(user: str) -> str:
    return f"password.{user}"


def _hashed(password: str, old: str) -> str:
    significant = password.encode()[:72]
    with contextlib.suppress(ValueError):
        if bcrypt.checkpw(significant, old.encode()):
            return old
    # The registry hashes on every request, and a long random password needs no slow hash.
    return bcrypt.hashpw(significant, bcrypt.gensalt(rounds=5)).decode()
