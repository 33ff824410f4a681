"""The certificate authority behind the test servers."""

import ipaddress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID


@dataclass
class Certificate:
    path: Path
    key: Path


def common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    def __init__(self, directory: Path, name: str = "Postern test origin CA") -> None:
        directory.mkdir()
        self.path = directory / "ca.pem"
        self._name = common_name(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.path.write_bytes(self._sign(self._name, self._key, 30, x509.BasicConstraints(True, None), usage))

    def issue(self, *names: str, days: int = 30) -> Certificate:
        """A server certificate for these names or addresses. With negative days it has expired."""
        key = ec.generate_private_key(ec.SECP256R1())
        stem = self.path.with_name(f"{x509.random_serial_number():x}")
        certificate = Certificate(stem.with_suffix(".pem"), stem.with_suffix(".key"))
        alternatives = x509.SubjectAlternativeName([alternative_name(name) for name in names])
        certificate.path.write_bytes(self._sign(common_name("test server"), key, days, alternatives))
        certificate.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return certificate

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int,
              *critical: x509.ExtensionType) -> bytes:
        end = datetime.now(timezone.utc) + timedelta(days=days)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(),
        ).not_valid_before(end - timedelta(days=60)).not_valid_after(end)
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return builder.add_extension(issuer, False).sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
