import bcrypt
import pytest

from seatrial.certificates import Authority, KeyPair, days_left
from seatrial.components import keys

HOSTS = ["service.namespace.svc", "10.96.0.7"]


def issued(old, hosts=HOSTS, days=365):
    return keys.serving(old, keys.authority(old, "test"), hosts, days)


def test_a_sound_certificate_is_kept():
    first = issued({})
    assert issued(first) == first


@pytest.mark.parametrize(("days", "hosts"), [(29, HOSTS), (365, HOSTS[:1])], ids=["expiring", "other hosts"])
def test_it_is_renewed_under_the_same_authority(days, hosts):
    first = issued({}, hosts, days)
    second = issued(first)
    assert (second["ca.crt"], days_left(second["tls.crt"])) == (first["ca.crt"], 364)
    pair = KeyPair(second["tls.crt"], second["tls.key"])
    assert keys.authority(second, "").vouches_for(pair, HOSTS)
    assert not Authority.create("test").vouches_for(pair, HOSTS)


@pytest.mark.parametrize("key", ["ca.crt", "ca.key", "tls.crt", "tls.key"])
@pytest.mark.parametrize("damage", ["garbage", "another's"])
def test_a_damaged_secret_is_made_whole(key, damage):
    first = issued({})
    damaged = {**first, key: "garbage" if damage == "garbage" else issued({})[key]}
    mended = issued(damaged)
    assert mended[key] != damaged[key]
    assert issued(mended) == mended


def test_a_login_is_kept_and_its_hash_follows_its_password():
    first = keys.login({}, "user")
    assert keys.login(first, "user") == first != keys.login({}, "user")
    changed = keys.login({**first, "password": "chosen"}, "user")
    assert bcrypt.checkpw(b"chosen", changed["htpasswd"].removeprefix("user:").encode())
