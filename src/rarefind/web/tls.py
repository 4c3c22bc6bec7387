"""The TLS certificate of a server that other machines connect to."""

import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rarefind.errors import RarefindError
from rarefind.storage.atomic import replace_atomically

WILDCARD_ADDRESSES = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}
"""The address family of each address that binds every network interface."""

_VALIDITY = timedelta(days=800)  # Apple's systems reject more than 825 days.
_RENEWAL_MARGIN = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)


def ensure_certificate(directory: Path, host: str) -> Path:
    """Return a PEM file in `directory` with a key and a self-signed certificate for `host`.

    An existing certificate is reused, so that its fingerprint is stable, unless it is unreadable,
    is about to expire, or lacks a name or address of the server.
    """
    path, names, now = directory / "server.pem", _list_server_names(host), datetime.now(UTC)
    with suppress(RarefindError):
        certificate = load_certificate(path)
        renewal_time = certificate.not_valid_after_utc - _RENEWAL_MARGIN
        is_current = certificate.not_valid_before_utc <= now < renewal_time
        if is_current and names <= set(get_subject_names(certificate)):
            return path
    directory.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(generate_pem(sorted(names), now - _CLOCK_SKEW))
    return path


def generate_pem(names: Iterable[str], valid_from: datetime) -> bytes:
    """Return a new private key and its self-signed certificate for DNS names and IP addresses."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rarefind")])
    serial_number, valid_until = x509.random_serial_number(), valid_from + _VALIDITY
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), serial_number, valid_from, valid_until
        )
        .add_extension(x509.SubjectAlternativeName(map(_to_general_name, names)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key_pem + certificate.public_bytes(serialization.Encoding.PEM)


def load_certificate(path: Path) -> x509.Certificate:
    """Return the first certificate in a PEM file, which must also contain its private key."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(path)
        return x509.load_pem_x509_certificates(path.read_bytes())[0]
    except OSError, ValueError:
        raise RarefindError(f"{path} must hold a certificate and its key, both as PEM.") from None


def compute_fingerprint(certificate: x509.Certificate) -> str:
    """Return the SHA-256 fingerprint in the format that browsers display."""
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def get_subject_names(certificate: x509.Certificate) -> list[str]:
    """Return the subject alternative names, DNS names first, or the common name if it has none."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        attributes = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return [str(attribute.value).lower() for attribute in attributes]
    values = *names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)
    return [str(value).lower() for value in values]


def matches_subject_name(hostname: str, subject_names: Iterable[str]) -> bool:
    """Return whether `hostname` is in `subject_names`. A leading `*` matches exactly one label."""
    hostname = hostname.lower()
    return not {hostname, f"*.{hostname.partition('.')[2]}"}.isdisjoint(subject_names)


def _list_server_names(host: str) -> set[str]:
    """Return the DNS names and IP addresses by which clients reach a server bound to `host`."""
    names = {socket.gethostname(), "localhost", "127.0.0.1", "::1"}
    if host in WILDCARD_ADDRESSES:
        names |= {
            entry.address
            for entries in psutil.net_if_addrs().values()
            for entry in entries
            if entry.family == WILDCARD_ADDRESSES[host]
            and not ip_address(entry.address).is_link_local
        }
    else:
        names.add(host)
    return {str(_to_general_name(name).value) for name in names if name.isascii()}


def _to_general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name.partition("%")[0]))
    except ValueError:
        return x509.DNSName(name.lower())
