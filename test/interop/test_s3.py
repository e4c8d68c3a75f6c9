"""The S3 adapter with MinIO, under several releases of libcurl."""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness.process import run
from harness.protocol import Client, batch, fill
from harness.relay import Exchange, Relay, flip_each_object_once
from harness.repld import Repld, stored_batches
from harness.s3 import Minio, s3_environment
from harness.tools import REPLCTL, conda_package

# Ubuntu 22.04's release, this system's, Debian 13's, and the newest.
LIBCURLS = ["libcurl=7.81.0", "system", "libcurl=8.14.1", "libcurl"]
SETTINGS = {
    "segment.bytes": 1 << 20,
    "local.retention.bytes": 0,
    "remote.log.manager.task.interval.ms": 50,
    "remote.log.manager.task.retry.backoff.ms": 10,
}
# Each fills a segment, and is hashed in several slices.
RECORDS = batch([bytes(range(256)) * 2400])


@pytest.fixture(scope="module")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Minio:
    server = Minio(tmp_path_factory.mktemp("minio"))
    server.make_bucket("tier")
    return server


def start_tiering(home: Path, url: str, env: Mapping[str, str]) -> Repld:
    """A leader that has moved its first two batches to the tier."""
    node = Repld(home / "data", SETTINGS)
    node.start("--topic", "t", "--tier", url, env=env)
    fill(node.port, "t", RECORDS, 3)
    last = node.data / "t-0/00000000000000000001.log"
    node.process.wait_until(lambda: not last.exists(), "two segments have left the disk")
    return node


def assert_restores(home: Path, url: str, env: Mapping[str, str]) -> None:
    run([REPLCTL, "tier", "restore", url, home / "restored"], env=env)
    restored = stored_batches(home / "restored/t-0")
    assert [stored[16:] for stored in restored[:2]] == [RECORDS[16:]] * 2


def page_before_all(prefix: str) -> bytes:
    """An empty page whose token holds a "+". To MinIO a token is the last key, in base64."""
    keys = (f"{prefix}{'!' * length}>" for length in range(1, 4))
    token = next(text for key in keys if "+" in (text := base64.b64encode(key.encode()).decode()))
    more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
    return f"<ListBucketResult>{more}</ListBucketResult>".encode()


@pytest.mark.parametrize("libcurl", LIBCURLS)
def test_every_request_is_signed_rightly(tmp_path: Path, minio: Minio, libcurl: str) -> None:
    prefix = f"{tmp_path.name}/"
    url = f"s3://tier/{prefix}"
    loader = {} if libcurl == "system" else {"LD_LIBRARY_PATH": f"{conda_package(libcurl)}/lib"}

    def add_a_page(exchange: Exchange) -> None:
        if exchange.path.endswith(f"?list-type=2&prefix={tmp_path.name}%2F"):
            exchange.own_reply = page_before_all(prefix)

    with Relay(minio.port, add_a_page) as relay:
        env = {**s3_environment(relay.server_port), **loader}
        node = start_tiering(tmp_path, url, env)
        loaded = Path(f"/proc/{node.process.popen.pid}/maps").read_text()
        assert f"{loader.get('LD_LIBRARY_PATH', '')}/libcurl" in loaded
        node.stop()
        assert_restores(tmp_path, url, env)
        node.settings["retention.bytes"] = 0
        node.start("--tier", url, env=env).process.wait_until(
            lambda: any((each.method, each.status) == ("DELETE", 204) for each in relay.exchanges),
            "an object is deleted",
        )
        node.stop()
    assert {each.status for each in relay.exchanges if "%2B" in each.path} == {200}
    assert 403 not in {each.status for each in relay.exchanges}


def test_a_bit_flipped_on_the_way_is_refused_and_the_object_sent_again(
    tmp_path: Path, minio: Minio
) -> None:
    with Relay(minio.port, flip_each_object_once()) as relay:
        start_tiering(tmp_path, "s3://tier/flips", s3_environment(relay.server_port)).stop()
    flipped = [each for each in relay.exchanges if each.flips_a_bit]
    assert sum(each.length == len(RECORDS) for each in flipped) >= 2
    assert {each.status for each in flipped} - {0} == {400}
    assert_restores(tmp_path, "s3://tier/flips", minio.env)


def test_a_bucket_with_object_lock_accepts_uploads(tmp_path: Path, minio: Minio) -> None:
    minio.make_bucket("locked", "x-amz-bucket-object-lock-enabled: true")
    rule = (
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>"
        "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>"
        "</Rule></ObjectLockConfiguration>"
    )
    digest = base64.b64encode(hashlib.md5(rule.encode()).digest()).decode()
    assert minio.request("PUT", "locked?object-lock=", f"Content-MD5: {digest}", body=rule) == 200
    with Relay(minio.port, lambda exchange: None) as relay:
        start_tiering(tmp_path, "s3://locked", s3_environment(relay.server_port)).stop()
    # Amazon S3 refuses such a bucket any put without one, even an empty put. MinIO does not.
    assert {each.has_checksum for each in relay.exchanges if each.method == "PUT"} == {True}
    assert_restores(tmp_path, "s3://locked", minio.env)


def test_a_stalled_upload_or_download_is_given_up_and_repeated(
    tmp_path: Path, minio: Minio
) -> None:
    uploads, downloads = itertools.count(), itertools.count()

    def stall_once_each_way(exchange: Exchange) -> None:
        if exchange.path.endswith(".log") and exchange.method != "DELETE":
            exchange.stalls = next(uploads if exchange.method == "PUT" else downloads) == 0

    # The deadline for a whole segment of this size is longer than the test's patience.
    node = Repld(tmp_path / "data", {**SETTINGS, "segment.bytes": 53 * len(RECORDS)})
    # With one attempt, the cause of each failure is reported.
    node.settings |= {"repl.tier.request.timeout.ms": 1000, "repl.tier.request.attempts": 1}
    with Relay(minio.port, stall_once_each_way) as relay:
        node.start(
            "--topic", "t", "--tier", "s3://tier/stall", env=s3_environment(relay.server_port)
        )
        fill(node.port, "t", RECORDS, 54)
        first = node.data / "t-0/00000000000000000000.log"
        node.process.wait_until(lambda: not first.exists(), "the segment has left the disk")
        with Client(node.port) as client:
            served = node.process.wait_until(lambda: client.fetch("t", 0).batches, "it is read")
        node.stop()
    assert node.process.output().count("Operation too slow") >= 2
    assert served[0][16:] == RECORDS[16:]
    assert [each.method for each in relay.exchanges if each.stalls] == ["PUT", "GET"]
