"""The client trusts the authorities that kubectl trusts, on every version of Python."""

import datetime
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import HTTPServer
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from seatrial.kube import Kube, Unreachable
from tests.unit.answering import Answering

PEM = serialization.Encoding.PEM


def issue(name, issuer=None, *, host=None, days=1):
    """With no key identifiers and no key usage, as older clusters made them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    valid = now - datetime.timedelta(days=2), now + datetime.timedelta(days=days)
    builder = x509.CertificateBuilder(issuer.name if issuer else subject, subject, key.public_key(), 1, *valid)
    extension = x509.BasicConstraints(True, None)
    if host:
        extension = x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))])
    signed = builder.add_extension(extension, False).sign(issuer.key if issuer else key, hashes.SHA256())
    return SimpleNamespace(name=subject, key=key, pem=signed.public_bytes(PEM))


ROOT = issue("root")
INTERMEDIATE = issue("intermediate", ROOT)


@pytest.fixture(autouse=True)
def strict_defaults(monkeypatch):
    monkeypatch.setattr(urllib3.util.ssl_, "sys", SimpleNamespace(version_info=(3, 13, 0)))


@contextmanager
def client(folder, served, trusted):
    class Handler(Answering):
        def do_GET(self):
            self.close_connection = True
            self.answer(200, {"gitVersion": "v1"})

    key = served.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(key + served.pem)
    (folder / "ca.pem").write_bytes(trusted.pem if trusted else b"")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        trust = {"certificate-authority": str(folder / "ca.pem")} if trusted else {"insecure-skip-tls-verify": True}
        cluster = {"name": "a", "cluster": {"server": f"https://127.0.0.1:{server.server_port}", **trust}}
        context = {"name": "a", "context": {"cluster": "a"}}
        (folder / "config").write_text(json.dumps({"clusters": [cluster], "contexts": [context]}))
        try:
            yield Kube(folder / "config", "a")
        finally:
            server.shutdown()


@pytest.mark.parametrize(("issuer", "trusted"), [(ROOT, ROOT), (INTERMEDIATE, INTERMEDIATE), (ROOT, None)])
def test_an_older_authority_is_accepted(tmp_path, issuer, trusted):
    with client(tmp_path, issue("server", issuer, host="127.0.0.1"), trusted) as kube:
        assert kube.version() == "v1"


@pytest.mark.parametrize(
    "served",
    [
        issue("server", issue("root"), host="127.0.0.1"),
        issue("127.0.0.1", ROOT, host="127.0.0.2"),
        issue("server", ROOT, host="127.0.0.1", days=-1),
    ],
    ids=["another authority", "another host", "expired"],
)
def test_what_kubectl_refuses_is_refused(tmp_path, served, monkeypatch):
    monkeypatch.setattr("seatrial.kube.transport.READ_TRIES", 1)
    with client(tmp_path, served, ROOT) as kube, pytest.raises(Unreachable, match="certificate verify failed"):
        kube.version()
