"""The Python package among threads, forks, signals, odd buffers and the garbage collector."""

import asyncio
import contextlib
import ctypes
import logging
import os
import pickle
import select
import signal
import socket
import sys
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import librepl
import pytest

from harness.process import PATIENCE_SECONDS, run, wait_until

OPENERS: dict[str, Callable[[Path], Any]] = {
    "log": lambda home: librepl.Log(home / "t-0"),
    "tiered log": lambda home: librepl.Log(home / "t-0", tier=f"file:{home}/tier"),
    "log reader": lambda home: librepl.Log(home / "t-0").reader(),
    "store": lambda home: librepl.Store(home, create=True),
    "store's log": lambda home: librepl.Store(home, create=True).add("t"),
    "node": lambda home: librepl.Node(home),
    "broker": lambda _: librepl.Broker(),
    "tier": lambda home: librepl.Tier(f"file:{home}"),
}


@pytest.fixture
def silent_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@contextlib.contextmanager
def interrupts(seconds: float, handler: Any) -> Iterator[None]:
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@contextlib.contextmanager
def interrupted_wait(is_due: Callable[[], object] = lambda: True) -> Iterator[None]:
    """Raises KeyboardInterrupt once, and only in a `wait`, however late the block gets to one."""
    has_raised = False

    def interrupt(_number: int, frame: Any) -> None:
        nonlocal has_raised
        if frame.f_code.co_name == "wait" and is_due() and not has_raised:
            has_raised = True
            raise KeyboardInterrupt

    with interrupts(0.05, interrupt), pytest.raises(KeyboardInterrupt):
        yield


def test_threads_share_a_log_and_a_reader(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log, ThreadPoolExecutor(4) as pool:
        values = [b"%d" % number for number in range(4000)]
        offsets = list(pool.map(log.append, values))
        reader = log.reader()
        shares = pool.map(lambda _: [(r.offset, r.value) for r in reader], range(4))
        assert sorted(sum(shares, [])) == sorted(zip(offsets, values, strict=True))


def test_close_beside_appends_keeps_each_that_returned(tmp_path: Path) -> None:
    store = librepl.Store(tmp_path)

    def fill(log: librepl.Log) -> int:
        count = 0
        with pytest.raises(ValueError, match="closed"):
            while True:
                count = log.append(b"v") + 1
        return count

    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(fill, [store.add("t", partition) for partition in range(4)])
        wait_until(lambda: all(log.offsets for _, _, log in store), "appends to each log")
        store.close()
    assert [len(log.offsets) for _, _, log in librepl.Store(tmp_path)] == list(counts)


@pytest.mark.parametrize(
    "data",
    [
        array("d", [1, 2, 3, 4]),
        array("i"),
        bytearray(b"abc"),
        ctypes.c_int32(0),
        memoryview(b"abcdef")[::2],
        memoryview(array("q", [1, 2, 3]))[::-1],
        memoryview(bytes(range(24))).cast("H", (3, 4)),
    ],
)
def test_every_byte_of_a_buffer_is_stored(tmp_path: Path, data: Any) -> None:
    whole = bytes(memoryview(data))
    with librepl.Log(tmp_path / "t-0") as log:
        log.append(data, data, headers={"h": data})
        log.append_batch([librepl.NewRecord(data, data, [("h", data)])])
        assert [record[2:] for record in log] == [(whole, whole, ((b"h", whole),))] * 2


def test_text_is_not_cut_at_a_null(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="null"):
        librepl.Log(f"{tmp_path}/t-0\0other")
    with librepl.Log(tmp_path / "t-0") as log, pytest.raises(ValueError, match="null"):
        log.set_cursor("a\0b", 0)


@pytest.mark.parametrize("in_store", [False, True])
def test_idle_log_syncs_and_expires(tmp_path: Path, in_store: bool) -> None:
    settings = {"flush.ms": 10, "retention.ms": 60_000, "log.retention.check.interval.ms": 10}
    log = (
        librepl.Store(tmp_path, settings=settings).add("t")
        if in_store
        else librepl.Log(tmp_path / "t-0", settings)
    )
    log.append(b"v")
    wait_until(lambda: log.durable_offset == 1, "a timed sync")
    [segment] = (tmp_path / "t-0").glob("*.log")
    log.configure({"retention.ms": 1})
    wait_until(lambda: not segment.exists(), "retention")
    assert log.offsets == range(1, 1)


@pytest.mark.parametrize("kind", OPENERS)
def test_dropped_object_releases_everything(tmp_path: Path, kind: str) -> None:
    def held() -> set[str]:
        return {f"{kind}/{n}" for kind in ("fd", "task") for n in os.listdir(f"/proc/self/{kind}")}

    before = held()
    for _ in range(2):
        OPENERS[kind](tmp_path)
    wait_until(lambda: len(held()) <= len(before), "descriptors and threads to go")


def test_exit_closes_what_is_open(tmp_path: Path) -> None:
    script = "import librepl, sys; s = librepl.Store(sys.argv[1]); b = librepl.Broker();"
    result = run(
        [sys.executable, "-c", f"{script} s.add('t').append(b'v'); print(b.path)", tmp_path]
    )
    assert (tmp_path / ".kafka_cleanshutdown").exists()
    assert not result.stderr and not os.path.exists(result.stdout.strip())


def test_child_of_a_fork_neither_uses_nor_holds_its_parents_files(tmp_path: Path) -> None:
    script = """if True:
        import librepl, os, sys
        store, broker = librepl.Store(sys.argv[1]), librepl.Broker(topics=["t"])
        log = store.add("t")
        wait, go = os.pipe()
        if not os.fork():
            os.read(wait, 1)
            try:
                log.append(b"child")
            except librepl.Error as error:
                print(error, librepl.Log(sys.argv[1] + "/../own-0").append(b"v"))
            sys.exit()
        store.close()
        log = librepl.Store(sys.argv[1]).add("t")
        os.write(go, b".")
        print(os.wait()[1], log.append(b"v"), broker.append("t", b"v"), os.path.isdir(broker.path))
        print(os.path.exists(sys.argv[1] + "/.kafka_cleanshutdown"))
    """
    (tmp_path / "data").mkdir()
    assert run([sys.executable, "-c", script, tmp_path / "data"]).stdout.splitlines() == [
        "this was opened before a fork, and belongs to the parent process 0",
        "0 0 0 True",
        "False",
    ]


def test_errors_and_records_can_be_pickled(tmp_path: Path) -> None:
    with librepl.Log(tmp_path / "t-0") as log:
        log.append(b"v", headers={"h": None})
        assert pickle.loads(pickle.dumps(list(log))) == list(log)
        with pytest.raises(TypeError, match="open log"):
            pickle.dumps(log)
    kinds: list[type[librepl.Error]] = [librepl.Error, *librepl.Error.__subclasses__()]
    for kind in kinds:
        copy = pickle.loads(pickle.dumps(kind("why", -3, 7, 2, 10)))
        facts = (type(copy), str(copy), copy.code, copy.offset, copy.os_errno, copy.kafka_code)
        assert facts == (kind, "why", -3, 7, 2, 10)


def test_reader_gives_up_on_a_silent_server(silent_server: str) -> None:
    with librepl.Reader(silent_server, timeout=0.2) as reader:
        reader.assign("t", 0)
        with pytest.raises(librepl.TimedOut, match="t-0"):
            reader.poll(PATIENCE_SECONDS)
        with pytest.raises(librepl.TimedOut, match="t-0"):
            asyncio.run(asyncio.wait_for(anext(reader), PATIENCE_SECONDS))


def test_reader_outwaits_an_idle_topic_but_not_a_dead_server() -> None:
    with librepl.Broker(topics=["t"]) as broker, librepl.Reader(broker.address) as reader:
        broker.append("t", b"v")
        reader.assign("t", 0)
        assert reader.poll(PATIENCE_SECONDS)
        reader.timeout = 0.1
        assert reader.poll(0.7) is None
        broker.close()
        with pytest.raises(librepl.TimedOut, match="t-0"):
            reader.poll(PATIENCE_SECONDS)


def test_interrupt_ends_a_wait(tmp_path: Path, silent_server: str) -> None:
    remote = librepl.Reader(silent_server, timeout=None)
    remote.assign("t", 0)
    for reader in (remote, librepl.Log(tmp_path / "t-0").reader()):
        with interrupted_wait():
            reader.poll()


def test_node_gives_up_on_a_silent_controller(tmp_path: Path, silent_server: str) -> None:
    settings = {"node.id": 1, "repl.cluster.url": f"etcd://{silent_server}/name"}
    with pytest.raises(librepl.TimedOut, match="not started"):
        librepl.Node(tmp_path, settings, timeout=0.2)


def test_interrupt_ends_a_nodes_wait_for_its_tier(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.getsockname()[1]}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
            monkeypatch.setenv(name, "test")
        with interrupted_wait(lambda: select.select([server], [], [], 0)[0]):
            librepl.Node(tmp_path / "data", {"repl.tier.url": "s3://bucket"})
    assert not (tmp_path / "data").exists(), "the node outwaited the tier, and started"


def test_interrupts_leave_no_lock_held_and_skip_no_record(tmp_path: Path) -> None:
    is_armed = False

    def interrupt(_number: int, frame: Any) -> None:
        if is_armed and "/site-packages/librepl/" in frame.f_code.co_filename:
            raise KeyboardInterrupt

    log = librepl.Log(tmp_path / "t-0")
    log.append_batch([bytes(100)] * 5000)
    reader, offsets, count = log.reader(), list[int](), 0
    with interrupts(0.0005, interrupt):
        while count < 100:
            try:
                is_armed = True
                for record in reader:
                    offsets.append(record.offset)
                is_armed = False
                assert offsets == list(range(5000))
                offsets.clear()
                reader.seek(0)
            except KeyboardInterrupt:
                is_armed = False
                count += 1
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(log.append, b"v").result(PATIENCE_SECONDS) == 5000


@pytest.mark.parametrize(
    ("opener", "work"),
    [
        ("librepl.Log('t-0')", "it.append_batch([b'v'])"),
        ("librepl.Log('t-0').reader()", "it.seek(0), list(it)"),
        ("librepl.Broker()", "it.replicas()"),
    ],
)
def test_signal_handler_closes_what_is_in_use(tmp_path: Path, opener: str, work: str) -> None:
    script = f"""if True:
        import librepl, os, signal, sys

        def interrupt(frame, event, _):
            if frame.f_code.co_name == "call" and event == "call":
                sys.setprofile(None)
                signal.raise_signal(signal.SIGTERM)

        os.environ["TMPDIR"] = "."
        it = {opener}
        signal.signal(signal.SIGTERM, lambda *_: it.close())
        sys.setprofile(interrupt)
        try:
            for _ in range(2):
                {work}
        except ValueError as error:
            print(error, [name for name in os.listdir() if name != "t-0"])
    """
    result = run(["env", "-C", tmp_path, sys.executable, "-c", script])
    assert result.stdout.endswith(" is closed []\n")


def test_child_of_a_fork_keeps_no_port_or_connection_open() -> None:
    script = """if True:
        import librepl, os, socket, struct
        broker = librepl.Broker()
        host, port = broker.address.split(":")
        client = socket.create_connection((host, port))
        client.sendall(struct.pack(">ihhih", 10, 18, 0, 1, -1))  # ApiVersions
        client.recv(1)
        wait, go = os.pipe()
        if not os.fork():
            os.close(go)
            os._exit(len(os.read(wait, 1)))
        broker.close()
        with librepl.Broker({"listeners": f"PLAINTEXT://{broker.address}"}) as again:
            print(again.address == broker.address, len(client.makefile("rb").read()) > 0)
    """
    assert run([sys.executable, "-c", script]).stdout == "True True\n"


def test_refused_follower_warns_with_no_call_on_it(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    with (
        librepl.Node(tmp_path / "leader") as leader,
        librepl.Node(tmp_path / "follower", {"repl.follow": leader.address}),
    ):
        wait_until(lambda: "repl.peers" in caplog.text, "a warning")
    assert ("librepl", logging.WARNING) in {(r.name, r.levelno) for r in caplog.records}


def test_handler_may_call_the_package_and_may_fail(tmp_path: Path) -> None:
    log = librepl.Log(tmp_path / "t-0")

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            log.append(record.getMessage().encode())
            raise OSError

    logger, keeper = logging.getLogger("librepl"), Keeper()
    logger.addHandler(keeper)
    try:
        with librepl.Broker({"super.users": "User:a"}), librepl.Broker({"super.users": "User:a"}):
            wait_until(lambda: len(log.offsets) >= 2, "a warning from each")
    finally:
        logger.removeHandler(keeper)
        log.close()


def test_each_message_comes_once_across_a_fork_and_the_exit() -> None:
    script = """if True:
        import librepl, logging, os, sys, threading
        seen = threading.Event()
        broker = librepl.Broker({"super.users": "User:a"})
        if not os.fork():
            logging.getLogger("librepl").addFilter(lambda _: seen.set() or True)
            own = librepl.Broker({"super.users": "User:a"})
            sys.exit(not seen.wait(float(sys.argv[1])))
        print(os.wait()[1])
        last = librepl.Broker({"super.users": "User:a"})
    """
    result = run([sys.executable, "-W", "ignore", "-c", script, PATIENCE_SECONDS / 2])
    assert result.stdout == "0\n"
    assert [line.split()[0] for line in result.stderr.splitlines()] == ["super.users"] * 3
