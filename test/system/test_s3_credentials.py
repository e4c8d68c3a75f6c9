"""Where the S3 client finds its keys, and which buckets it takes. All servers are local mocks."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.process import run
from harness.repld import Repld
from harness.s3 import s3_environment
from harness.tools import REPLCTL

SECRET = "secret/with+signs"


def document(key: str, seconds: float = 3600, token_name: str = "Token") -> str:
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    fields = {"Nested": {"AccessKeyId": "no"}, "Version": 1, "AccessKeyId": key}
    fields |= {"SecretAccessKey": SECRET, token_name: f"token/{key}"}
    fields["Expiration"] = end.astimezone(timezone(timedelta(hours=-7))).isoformat()
    return json.dumps(fields, indent=1).replace("/", "\\/")


class Mock(ThreadingHTTPServer):
    """An empty store, and at /keys a container's endpoint that numbers the keys it gives."""

    def __init__(self, home: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.signers: list[tuple[str, str | None]] = []
        self.paths: list[str] = []
        self.tokens: list[str | None] = []
        self.lifetime, self.expired = 3600.0, ""
        self.env = s3_environment(self.server_port) | {
            "AWS_ACCESS_KEY_ID": "",
            "AWS_SECRET_ACCESS_KEY": "",
            "AWS_SHARED_CREDENTIALS_FILE": "",
            "AWS_CONFIG_FILE": "",
            "HOME": str(home),
        }
        self.files = home / ".aws"
        self.files.mkdir()

    def ls(self, status: int = 0, url: str = "s3://bucket", **env: str) -> str:
        said = run([REPLCTL, "tier", "ls", url], env=self.env | env, status=status).stderr
        assert SECRET not in said
        return said


class Handler(BaseHTTPRequestHandler):
    server: Mock

    def answer(self) -> tuple[int, str]:
        mock = self.server
        if self.path == "/keys":
            mock.tokens.append(self.headers["Authorization"])
            return 200, document(f"key-{len(mock.tokens)}", mock.lifetime)
        if not (scope := re.findall(r"Credential=(\S+?)/", self.headers["Authorization"] or "")):
            return 404, SECRET
        mock.signers.append((scope[0], self.headers["x-amz-security-token"]))
        mock.paths.append(self.path)
        if scope[0] == mock.expired:
            return 400, "<Error><Code>ExpiredToken</Code></Error>"
        if "?" not in self.path:
            return 404, "<Error><Code>NoSuchKey</Code></Error>"
        return 200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"

    def do_GET(self) -> None:  # noqa: N802
        status, body = self.answer()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *words: object) -> None:
        pass


@pytest.fixture
def mock(tmp_path: Path) -> Iterator[Mock]:
    with Mock(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_shared_files_are_read_as_people_save_them(mock: Mock) -> None:
    (mock.files / "credentials").write_bytes(
        f"\ufeff[default]\r\naws_access_key_id=first ; old\r\naws_secret_access_key = {SECRET}\r\n"
        "# note\r\n[ work ]\r\n  AWS_ACCESS_KEY_ID = second\r\n  aws_session_token=t==".encode()
    )
    (mock.files / "config").write_text(
        f"[profile work]\naws_access_key_id=outranked\naws_secret_access_key={SECRET}\n"
        f"endpoint_url = {mock.url}\ns3 =\n  endpoint_url = nested\n[work]\nendpoint_url=other\n"
    )
    mock.ls()
    mock.ls(AWS_PROFILE="work", AWS_ENDPOINT_URL_S3="", AWS_REGION="")
    mock.ls(AWS_PROFILE="work", AWS_ACCESS_KEY_ID="third", AWS_SECRET_ACCESS_KEY=SECRET)
    assert list(dict.fromkeys(mock.signers)) == [
        ("first", None),
        ("second", "t=="),
        ("third", None),
    ]
    assert "names no profile" in mock.ls(3, AWS_PROFILE="play")


def test_a_process_gives_keys_or_a_cause(mock: Mock) -> None:
    output, config = mock.files / "the keys", mock.files / "config"
    config.write_text(f'[default]\ncredential_process = cat "{output}"\n')
    assert "ended with status 1" in mock.ls(3)
    for text, cause in [
        (SECRET, "not a JSON object"),
        (document("k")[:-9], "not a JSON object"),
        (document("k", -5), "have expired"),
        (document("k\r\nx: y"), "control character"),
        ('{"Version": 1}', "lacks the access key"),
        (" " * 200_000, "over 64 KiB"),
    ]:
        output.write_text(text)
        assert cause in mock.ls(3)
    assert mock.signers == []
    output.write_text(document("k", token_name="SessionToken"))
    mock.ls()
    assert set(mock.signers) == {("k", "token/k")}
    config.write_text("[default]\nrole_arn = x\n")
    assert "role_arn are not supported" in mock.ls(3)


def test_keys_that_the_store_calls_expired_are_replaced(mock: Mock) -> None:
    (mock.files / "token").write_text("from the file\n")
    mock.expired = "key-1"
    mock.ls(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{mock.url}/keys",
        AWS_CONTAINER_AUTHORIZATION_TOKEN="outranked",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=str(mock.files / "token"),
    )
    assert mock.signers[-1] == ("key-2", "token/key-2")
    assert set(mock.tokens) == {"from the file"}


def test_an_idle_node_renews_its_keys_by_itself(mock: Mock, tmp_path: Path) -> None:
    mock.lifetime = 3
    env = mock.env | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{mock.url}/keys"}
    node = Repld(tmp_path / "data").start("--tier", "s3://bucket", env=env)
    node.process.wait_until(lambda: len(mock.tokens) > 1, "it has asked again")
    node.stop()


def test_a_bad_endpoint_or_no_source_sends_the_store_nothing(mock: Mock) -> None:
    assert "no S3 credentials" in mock.ls(3)
    assert "HTTP 404" in mock.ls(3, AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{mock.url}/other")
    with_user = mock.url.replace("//", "//localhost:1@")
    assert "must be https" in mock.ls(3, AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{with_user}/keys")
    assert (mock.signers, mock.tokens) == ([], [])


@pytest.mark.parametrize(
    ("bucket", "prefix"),
    [("Old_Bucket", "year=2026/a b+c"), ("b" * 255, "é&<%41>?#"), ("a.b", "x" * 900 + "\r\x01 ")],
    ids=["old", "long", "control"],
)
def test_any_legal_bucket_and_prefix_is_taken(mock: Mock, bucket: str, prefix: str) -> None:
    keys = {"AWS_ACCESS_KEY_ID": "k", "AWS_SECRET_ACCESS_KEY": SECRET}
    mock.ls(0, f"s3://{bucket}/{prefix}", **keys)
    is_encoded = "\r" in prefix
    query = "encoding-type=url&" * is_encoded + f"list-type=2&prefix={quote(prefix, '')}%2F"
    assert mock.paths == [f"/{bucket}/?{query}", f"/{bucket}/{quote(prefix)}/librepl/owner"]
