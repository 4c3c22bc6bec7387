import hashlib
import socket
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from rarefind import RarefindError
from rarefind.web import tls
from rarefind.web.host import serve_in_background


def write_pem(path, names, age_days=1):
    path.write_bytes(tls.generate_pem(names, datetime.now(UTC) - timedelta(age_days)))
    return path


def get_status(url, certificate, hostname):
    """Connect over loopback as a client that resolved `hostname` and verifies the certificate."""
    parts = urlsplit(url)
    context = ssl.create_default_context(cafile=certificate)
    with httpx.Client(verify=context, trust_env=False) as client:
        return client.get(
            f"https://127.0.0.1:{parts.port}/?{parts.query}",
            headers={"Host": f"{hostname}:{parts.port}"},
            extensions={"sni_hostname": hostname},
        ).status_code


def mock_interface(monkeypatch, address):
    entry = SimpleNamespace(family=socket.AF_INET, address=address)
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": [entry]})


def test_server_accepts_and_prints_names_of_supplied_certificate(tmp_path):
    certificate = write_pem(tmp_path / "org.pem", ["*.team.example.org", "labels.example.org"])
    with serve_in_background([], "label.html", "0.0.0.0", certificate=certificate) as url:
        assert urlsplit(url).hostname == "labels.example.org"
        assert get_status(url, certificate, "labels.example.org") == 200
        assert get_status(url, certificate, "ann.team.example.org") == 200


@pytest.mark.parametrize("hostname", ["example.org", "a.b.example.org", "badexample.org", ""])
def test_wildcard_name_matches_exactly_one_label(hostname):
    assert tls.matches_subject_name("A.example.org", ["*.example.org"])
    assert not tls.matches_subject_name(hostname, ["*.example.org"])


def test_generated_certificate_verifies_for_interface_addresses(tmp_path, monkeypatch):
    mock_interface(monkeypatch, "192.0.2.7")
    certificate = tls.ensure_certificate(tmp_path, "0.0.0.0")
    assert certificate.stat().st_mode & 0o777 == 0o600
    with serve_in_background([], "label.html", "0.0.0.0", certificate=certificate) as url:
        for hostname in "192.0.2.7", "127.0.0.1", "localhost", socket.gethostname():
            assert get_status(url, certificate, hostname) == 200


def test_certificate_is_reused_until_an_address_changes(tmp_path, monkeypatch):
    mock_interface(monkeypatch, "192.0.2.7")
    original = tls.ensure_certificate(tmp_path, "0.0.0.0").read_bytes()
    assert tls.ensure_certificate(tmp_path, "0.0.0.0").read_bytes() == original
    mock_interface(monkeypatch, "192.0.2.8")
    for host, expected in ("0.0.0.0", "192.0.2.8"), ("Lab.example", "lab.example"):
        certificate = tls.load_certificate(tls.ensure_certificate(tmp_path, host))
        assert expected in tls.get_subject_names(certificate)


@pytest.mark.parametrize("age_days", [900, 790, -5])
def test_certificate_is_renewed_near_or_outside_validity_limits(tmp_path, age_days):
    path = tls.ensure_certificate(tmp_path, "192.0.2.7")
    write_pem(path, tls.get_subject_names(tls.load_certificate(path)), age_days)
    renewed, now = (
        tls.load_certificate(tls.ensure_certificate(tmp_path, "192.0.2.7")),
        datetime.now(UTC),
    )
    assert renewed.not_valid_before_utc < now < renewed.not_valid_after_utc - timedelta(700)


def test_corrupt_certificate_is_rejected_if_supplied_and_replaced_if_generated(tmp_path):
    (path := tmp_path / "server.pem").write_text("truncated")
    with pytest.raises(RarefindError, match="certificate and its key"):
        tls.load_certificate(path)
    text = tls.ensure_certificate(tmp_path, "192.0.2.7").read_text()
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])).digest()
    assert tls.compute_fingerprint(tls.load_certificate(path)) == digest.hex(":").upper()
