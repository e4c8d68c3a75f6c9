"""S3 servers on loopback, which check signatures."""

from __future__ import annotations

import json
from pathlib import Path

from harness.process import Process, free_port, run
from harness.tools import conda_package

ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key-7f3a9c"


def s3_environment(port: int, secret: str = SECRET_KEY) -> dict[str, str]:
    """Names every variable that the adapter reads, so that none comes from outside."""
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "AWS_CA_BUNDLE": "",
        "AWS_DEFAULT_REGION": "",
        "AWS_ENDPOINT_URL": "",
        "AWS_PROFILE": "",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_WEB_IDENTITY_TOKEN_FILE": "",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": "",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "",
        "REPL_S3_CONDITIONAL_PUT": "",
    }


class S3Server:
    process: Process

    def __init__(self) -> None:
        self.port = free_port()
        self.env = s3_environment(self.port)

    def request(self, method: str, path: str, *headers: str, body: str = "") -> int:
        """Sends a signed request, and returns its status or 0."""
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{ACCESS_KEY}:{SECRET_KEY}"]
        for header in ("x-amz-content-sha256: UNSIGNED-PAYLOAD", *headers):
            signing += ["-H", header]
        quiet = ["-q", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]
        content = ["--data-binary", body] if body else []
        url = f"http://127.0.0.1:{self.port}/{path}"
        return int(run(["curl", *quiet, *signing, *content, "-X", method, url], status=None).stdout)

    def make_bucket(self, name: str, *headers: str) -> None:
        self.process.wait_until(
            lambda: self.request("PUT", name, *headers) == 200, f"{name} is made"
        )


class Seaweed(S3Server):
    def __init__(self, home: Path) -> None:
        super().__init__()
        identity = {
            "name": "test",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (home / "data").mkdir(parents=True)
        (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {"s3.port": self.port, "s3.port.grpc": free_port(), "s3.port.iceberg": 0}
        for part in ("master", "volume", "filer"):
            ports |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        flags = [
            f"-dir={home / 'data'}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=64",
            "-s3",
            f"-s3.config={home / 's3.json'}",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        weed = conda_package("seaweedfs") / "bin/weed"
        self.process = Process([weed, "server", *flags], home / "weed.log")


class Minio(S3Server):
    def __init__(self, home: Path) -> None:
        super().__init__()
        self.home = home
        self.launch()

    def launch(self) -> None:
        home = self.home
        env = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",  # Or it asks its makers for a newer release.
            "MINIO_BROWSER": "off",
        }
        minio = conda_package("minio-server") / "bin/minio"
        flags = ["--address", f"127.0.0.1:{self.port}", "--certs-dir", home / "certs"]
        self.process = Process([minio, "server", *flags, home / "data"], home / "minio.log", env)
