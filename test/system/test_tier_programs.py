"""replctl tier, and the S3 adapter against a mock on loopback."""

from __future__ import annotations

import struct
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from harness.process import PATIENCE_SECONDS, run
from harness.protocol import FETCH, Client, batch, request, string
from harness.repld import Repld, stored_batches
from harness.s3 import SECRET_KEY, s3_environment
from harness.tools import BUILD, REPLCTL, json_lines, replctl

EMPTY_PAGE = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
NO_SUCH_KEY = "<Error><Code>NoSuchKey</Code></Error>"


class Mock(ThreadingHTTPServer):
    """Gives its replies in turn, and the last one from then on."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies: list[tuple[int, str]] = []
        self.paths: list[str] = []

    def ls(self, status: int, **env: str) -> CompletedProcess[str]:
        variables = {**s3_environment(self.server_port), **env}
        return run([REPLCTL, "tier", "ls", "s3://bucket/a//b/"], env=variables, status=status)


class Handler(BaseHTTPRequestHandler):
    server: Mock

    def do_GET(self) -> None:  # noqa: N802
        replies = self.server.replies
        status, body = replies.pop(0) if len(replies) > 1 else replies[0]
        self.server.paths.append(self.path)
        self.send_response(status)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/moved")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *words: object) -> None:
        pass


@pytest.fixture
def mock() -> Iterator[Mock]:
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_lists_are_paged_and_throttling_is_waited_out(mock: Mock) -> None:
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>x/+=</NextContinuationToken>"
    mock.replies = [
        (200, f"<ListBucketResult>{more}</ListBucketResult>"),
        (503, "<Error><Code>SlowDown</Code></Error>"),
        (200, EMPTY_PAGE),
        (404, NO_SUCH_KEY),
    ]
    assert "holds no segments" in mock.ls(0).stderr
    second_page = "/bucket/?continuation-token=x%2F%2B%3D&list-type=2&prefix=a%2Fb%2F"
    assert mock.paths[1:] == [second_page, second_page, "/bucket/a/b/librepl/owner"]


@pytest.mark.parametrize(
    "body",
    [
        "<html>welcome</html>",
        EMPTY_PAGE[:-5],
        EMPTY_PAGE.replace("false", "true"),
        EMPTY_PAGE.replace("<Is", "<Contents><Key>a/b/k</Key></Contents><Is"),
    ],
)
def test_a_reply_that_is_no_whole_page_is_not_an_empty_one(mock: Mock, body: str) -> None:
    mock.replies = [(200, body), (403, "")]
    assert "HTTP 403" in mock.ls(3).stderr
    assert mock.paths[0] == mock.paths[1]


def test_a_bare_404_is_not_an_absent_key(mock: Mock) -> None:
    mock.replies = [(200, EMPTY_PAGE), (404, "")]
    assert "HTTP 404" in mock.ls(3).stderr


def test_neither_a_redirect_nor_a_proxy_is_followed(mock: Mock) -> None:
    mock.replies = [(307, "")]
    proxy = f"http://127.0.0.1:{mock.server_port}"
    assert "HTTP 307" in mock.ls(3, http_proxy=proxy, all_proxy=proxy, no_proxy="").stderr
    # A request to a proxy would name the host in its path.
    assert mock.paths == ["/bucket/?list-type=2&prefix=a%2Fb%2F"]


def test_secrets_are_never_printed(mock: Mock) -> None:
    message = f"<Message>bad {SECRET_KEY} and token-123</Message>"
    mock.replies = [(403, f"<Error><Code>AccessDenied</Code>{message}</Error>")]
    echoed = mock.ls(3, AWS_SESSION_TOKEN="token-123").stderr
    endpoint = f"http://user:{SECRET_KEY}@127.0.0.1:{mock.server_port}"
    misplaced = mock.ls(3, AWS_ENDPOINT_URL_S3=endpoint).stderr
    assert "AccessDenied: bad ***" in echoed
    assert "no user name" in misplaced
    assert SECRET_KEY not in echoed + misplaced
    assert "token-123" not in echoed


def test_missing_credentials_send_nothing(mock: Mock) -> None:
    assert "AWS_SECRET_ACCESS_KEY" in mock.ls(3, AWS_SECRET_ACCESS_KEY="").stderr
    assert mock.paths == []


def test_a_directory_tier_is_served_listed_and_restored(tmp_path: Path) -> None:
    url = f"file://{tmp_path / 'tier'}"
    node = Repld(tmp_path / "data", {"segment.bytes": 1000, "local.retention.bytes": 0})
    # By default a fetch comes back empty if the tier takes half a second.
    node.settings["remote.fetch.max.wait.ms"] = int(PATIENCE_SECONDS * 1000)
    node.start("--topic", "t", "--tier", url)
    with Client(node.port) as client:
        for number in range(6):
            assert client.produce("t", batch([b"%d" % number * 600])) == (0, number)
        last = node.data / "t-0/00000000000000000004.log"
        node.process.wait_until(lambda: not last.exists(), "old segments have left the disk")
        served = [client.fetch("t", offset).batches[0] for offset in range(5)]
    node.stop()
    assert all(b"%d" % number * 600 in stored for number, stored in enumerate(served))
    (listed,) = json_lines(replctl("tier", "ls", "--json", url).stdout)
    assert (listed["layout"], listed["start_offset"]) == ("librepl", 0)
    replctl("tier", "restore", url, tmp_path / "restored")
    assert stored_batches(tmp_path / "restored/t-0")[:5] == served

    next((tmp_path / "tier").rglob("*-commit-00000000000000000002-*")).unlink()
    assert "lacks offsets from 2" in replctl("tier", "ls", url, status=1).stderr
    assert "no topic 'u'" in replctl("tier", "ls", url, "--topic", "u", status=3).stderr


def test_one_fetch_reads_every_remote_partition_and_only_the_first_may_be_oversized(
    tmp_path: Path,
) -> None:
    node = Repld(tmp_path / "data", {"segment.bytes": 1000, "local.retention.bytes": 0})
    node.start("--topic", "t:3", "--tier", f"file:{tmp_path / 'tier'}")
    values = [b"%d" % partition * 600 for partition in range(3)]

    def fetched_values(client: Client, most_bytes: int) -> list[bytes]:
        head = struct.pack(">iiiibi", -1, 100, 1 << 20, most_bytes, 0, 1) + string("t")
        wanted = b"".join(struct.pack(">iqi", partition, 0, most_bytes) for partition in range(3))
        client.send(request(FETCH, 4, head + struct.pack(">i", 3) + wanted))
        reply = client.receive()
        return [value for value in values if value in reply]

    with Client(node.port) as client:
        for partition, value in enumerate(values):
            for _ in range(2):
                assert client.produce("t", batch([value]), partition).error == 0
        node.process.wait_until(
            lambda: not list(node.data.glob("t-*/00000000000000000000.log")), "they have left"
        )
        node.process.wait_until(lambda: fetched_values(client, 1 << 20) == values, "all are read")
        assert len(node.process.wait_until(lambda: fetched_values(client, 100), "one is read")) == 1


def test_a_wrong_url_restores_nothing(tmp_path: Path) -> None:
    for url, cause in (
        (f"file:{tmp_path}/absent", "No such file"),
        (f"file:{tmp_path}", "holds no segments"),
        (tmp_path, "file:PATH or s3://"),
    ):
        assert cause in replctl("tier", "restore", url, tmp_path / "data", status=3).stderr
    replctl("tier", "restore", f"file:{tmp_path}", status=2)
    assert list(tmp_path.iterdir()) == []


def test_the_callbacks_example_reads_what_left_the_disk(tmp_path: Path) -> None:
    printed = run([BUILD / "examples/tier_callbacks", tmp_path / "log"]).stdout
    assert "offset 0, from the tier: reading 0" in printed
    assert not (tmp_path / "log/00000000000000000000.log").exists()
