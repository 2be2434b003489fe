"""A small certificate authority."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CLOCK_SKEW = datetime.timedelta(hours=1)


@dataclass(frozen=True)
class KeyPair:
    certificate: str
    key: str


class Authority:
    def __init__(self, name: str, days: int = 365) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self._days = days
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.certificate = self._sign(self._name, self._key, x509.BasicConstraints(True, 0), signs_certificates)

    def issue(self, name: str, *, group: str = "", hosts: Sequence[str] = ()) -> KeyPair:
        """A client's certificate or, given `hosts`, a server's as well."""
        key = ec.generate_private_key(ec.SECP256R1())
        fields = {NameOID.ORGANIZATION_NAME: group, NameOID.COMMON_NAME: name}
        subject = x509.Name([x509.NameAttribute(field, value) for field, value in fields.items() if value])
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if hosts else [])]
        extensions: list[x509.ExtensionType] = [x509.BasicConstraints(False, None), x509.ExtendedKeyUsage(uses)]
        if hosts:
            extensions.append(x509.SubjectAlternativeName([_host(host) for host in hosts]))
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        return KeyPair(self._sign(subject, key, *extensions), private.decode())

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> str:
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - CLOCK_SKEW,
            now + datetime.timedelta(days=self._days),
        )
        # Python 3.13 and later refuse a chain without these identifiers.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
