"""Certificates from a throw-away authority, made with the openssl program, and a TLS client."""

from __future__ import annotations

import socket
import ssl
from pathlib import Path

from harness.process import run
from harness.protocol import Client

PASSWORD = "store-secret-41"
NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
LOOPBACK = "IP:127.0.0.1,IP:::1,DNS:localhost"


class Authority:
    def __init__(self, home: Path, name: str = "authority") -> None:
        self.home = home
        self.certificate, self.key = home / f"{name}.crt", home / f"{name}.key"
        files = ["-keyout", self.key, "-out", self.certificate]
        run(["openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *files])

    def issue(self, name: str, subject: str = "", hosts: str = LOOPBACK, days: int = 2) -> Path:
        """A PEM file with the key, and then its certificate."""
        path = self.home / f"{name}.pem"
        names = ["-utf8", "-subj", subject or f"/CN={name}", "-addext", f"subjectAltName={hosts}"]
        asked = run(["openssl", "req", "-new", *NEW_KEY, *names, "-keyout", path]).stdout
        signer = ["-CA", self.certificate, "-CAkey", self.key, "-copy_extensions", "copy"]
        signed = run(["openssl", "x509", "-req", *signer, "-days", days], stdin=asked).stdout
        path.write_text(path.read_text() + signed)
        return path

    def settings(self, key_store: Path | None = None) -> dict[str, object]:
        """Kafka's settings for one that trusts this authority."""
        trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.certificate}
        if not key_store:
            return trust
        return {**trust, "ssl.keystore.type": "PEM", "ssl.keystore.location": key_store}


def to_pkcs12(pem: Path, target: Path, *flags: object) -> Path:
    files = ["-in", pem, "-out", target]
    run(["openssl", "pkcs12", "-export", *files, "-passout", f"pass:{PASSWORD}", *flags])
    return target


class TlsClient(Client):
    def __init__(
        self,
        port: int,
        trusted: Authority,
        own: Path | None = None,
        highest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3,
    ) -> None:
        context = ssl.create_default_context(cafile=trusted.certificate)
        context.maximum_version = highest
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if own:
            context.load_cert_chain(own)
        super().__init__(port)
        # Each record is a write of its own.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = self.tls = context.wrap_socket(self.socket, server_hostname="127.0.0.1")

    def __enter__(self) -> TlsClient:
        return self
