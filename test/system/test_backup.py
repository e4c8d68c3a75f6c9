"""repld as a backup of another repld, and replctl tier restore and verify."""

from __future__ import annotations

import shutil
import struct
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness.offsets import commit, committed
from harness.process import wait_until
from harness.protocol import Client, batch, crc32c, request, sized, string, varint
from harness.repld import Repld, stored_batches
from harness.tools import ROOT, json_lines, replctl

CREATE_TOPICS, DELETE_TOPICS, DELETE_RECORDS = 19, 20, 21
CREATE_ACLS = 30
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
TRANSACTIONAL, CONTROL = 16, 32
ABORT, COMMIT = 0, 1
ALL, READ, WRITE, DESCRIBE, DESCRIBE_CONFIGS = 2, 3, 4, 8, 10
DENY, ALLOW = 2, 3
NOW = int(time.time() * 1000)


def timed_batch(
    records: list[tuple[int, bytes, bytes]], flags: int = 0, producer: tuple[int, int] = (-1, -1)
) -> bytes:
    """Records are (timestamp, key, value); the producer is (id, epoch)."""
    body = b""
    for delta, (when, key, value) in enumerate(records):
        record = b"\0" + varint(when - records[0][0]) + varint(delta)
        record += varint(len(key)) + key + varint(len(value)) + value + b"\0"
        body += varint(len(record)) + record
    times = (records[0][0], max(record[0] for record in records))
    sequence = 0 if flags == TRANSACTIONAL else -1
    head = struct.pack(
        ">hiqqqhii", flags, len(records) - 1, *times, *producer, sequence, len(records)
    )
    return bytes(8) + sized(struct.pack(">ibI", 0, 2, crc32c(head + body)) + head + body)


def create_topic(source: Repld, name: str, partitions: int, **settings: str) -> None:
    pairs = b"".join(string(key.replace("_", ".")) + string(text) for key, text in settings.items())
    topic = string(name) + struct.pack(">ihii", partitions, 1, 0, len(settings)) + pairs
    with Client(source.port) as client:
        client.send(
            request(CREATE_TOPICS, 2, struct.pack(">i", 1) + topic + bytes([0, 1, 0, 0, 0]))
        )
        assert client.receive().endswith(struct.pack(">hh", 0, -1))
    source.wait_for("role", 1, name, partitions - 1)


def delete_topic(source: Repld, name: str) -> None:
    with Client(source.port) as client:
        client.send(request(DELETE_TOPICS, 1, struct.pack(">i", 1) + string(name) + b"\0\1\0\0"))
        assert client.receive().endswith(b"\0\0")


def create_acls(source: Repld, rules: list[tuple[str, int, int]]) -> None:
    """Each is a topic, an operation and a permission, for everyone."""
    anyone = b"\3" + string("User:ANONYMOUS") + string("*")
    acls = b"".join(b"\2" + string(topic) + anyone + bytes(rest) for topic, *rest in rules)
    with Client(source.port) as client:
        client.send(request(CREATE_ACLS, 1, struct.pack(">i", len(rules)) + acls))
        client.receive()


def now_ms() -> int:
    """Later than any time that was taken before."""
    before = time.time_ns() // 1_000_000
    return wait_until(lambda: (now := time.time_ns() // 1_000_000) > before and now, "it is later")


def write(source: Repld, topic: str, records: bytes) -> None:
    with Client(source.port) as client:
        assert client.produce(topic, records).error == 0


class Backup:
    def __init__(self, home: Path) -> None:
        self.source = Repld(home / "source").start()
        self.mirror = Repld(home / "mirror", {"repl.tier.tail.interval.ms": 40})
        self.url = f"file:{home / 'tier'}"
        self.restored = home / "restored"

    def start(self, *flags: object) -> Repld:
        return self.mirror.start("--mirror", self.source.address, "--tier", self.url, *flags)

    def restore(self, *flags: object) -> str:
        shutil.rmtree(self.restored, ignore_errors=True)
        return replctl("tier", "restore", self.url, self.restored, *flags).stderr

    def summary(self) -> dict[str, object]:
        lines = json_lines(replctl("tier", "verify", "--json", self.url, status=None).stdout)
        return lines[-1] if lines else {}

    def wait_until_described(self, topics: int) -> None:
        def is_described() -> bool:
            summary = self.summary()
            found = [summary.get(name) for name in ("has_cluster", "topics", "incomplete_topics")]
            return found == [True, topics, 0]

        wait_until(is_described, "the tier describes the topics")

    def wait_until_copied(self, topic: str) -> None:
        def is_copied() -> bool:
            try:
                return self.mirror.batches(topic) == self.source.batches(topic)
            except FileNotFoundError:  # The mirror is setting an earlier topic's folder aside.
                return False

        wait_until(is_copied, f"{topic} is copied")


@pytest.fixture
def backup(tmp_path: Path) -> Backup:
    return Backup(tmp_path)


def settings_of(data: Path, topic: str) -> dict[str, str]:
    image = json_lines(replctl("meta", "--json", data).stdout)[0]
    return next(dict(entry["configs"]) for entry in image["topics"] if entry["name"] == topic)


def test_a_restore_has_every_topic_with_its_partitions_and_settings(backup: Backup) -> None:
    create_topic(backup.source, "orders", 3, retention_ms="86400000", max_message_bytes="5000")
    create_topic(backup.source, "old", 1, retention_ms="60000")
    mirror = backup.start()
    write(backup.source, "orders", timed_batch([(NOW, b"k", b"v")]))
    write(backup.source, "old", batch([b"from 2023"]))
    backup.wait_until_described(2)
    mirror.wait_for("uploaded_offset", 1, "old")
    mirror.wait_for("uploaded_offset", 1, "orders")
    assert "the backup's age is" in replctl("tier", "verify", backup.url).stdout
    rules = (ROOT / "examples/repld/backup-alerts.yml").read_text().replace("(", " ").split()
    used = {word.split("{")[0].split("[")[0] for word in rules if word.startswith("repl_")}
    assert used and used <= {"repl_" + name.split("{")[0] for name in mirror.metrics()}
    mirror.kill()

    assert "topic old gets retention.ms=-1 in place of 60000" in backup.restore()
    (backup.restored / "repl.restoring-1").touch()
    refused = Repld(backup.restored).launch().process
    assert refused.wait() != 0 and "a restore has not finished" in refused.output()
    replctl("tier", "restore", backup.url, backup.restored)
    node = Repld(backup.restored).start()
    assert node.gauge("end_offset", "orders", 2) == 0
    assert node.batches("orders") == backup.source.batches("orders")
    node.stop()
    expected = {"retention.ms": "86400000", "max.message.bytes": "5000"}
    assert settings_of(backup.restored, "orders") == expected


def test_one_node_takes_writes_to_a_topic_that_needed_two(backup: Backup) -> None:
    follower = Repld(backup.restored.with_name("follower")).start("--follow", backup.source.address)
    create_topic(backup.source, "t", 1, min_insync_replicas="2", segment_ms="9999999")
    follower.wait_for("end_offset", 0, "t")
    with Client(backup.source.port) as client:
        wait_until(lambda: not client.produce("t", batch([b"old"])).error, "two are in sync")
    mirror = backup.start()
    backup.wait_until_described(1)
    mirror.wait_for("uploaded_offset", 1, "t")
    backup.restore()
    node = Repld(backup.restored).start()
    node.wait_for("high_watermark", 1, "t")
    write(node, "t", batch([b"new"]))
    node.stop()
    assert "topic t is restored without min.insync.replicas=2" in node.process.output()
    assert settings_of(backup.restored, "t") == {"segment.ms": "9999999"}


def test_a_restore_refuses_a_directory_that_it_would_spoil(backup: Backup) -> None:
    create_topic(backup.source, "t", 1)
    write(backup.source, "t", batch([b"old"]))
    mirror = backup.start()
    backup.wait_until_described(1)
    mirror.wait_for("uploaded_offset", 1, "t")
    backup.restore()
    node = Repld(backup.restored).start()
    node.wait_for("role", 1, "t")
    write(node, "t", batch([b"new"]))
    node.stop()
    own = node.batches("t")

    def refusal(target: object) -> str:
        return replctl("tier", "restore", backup.url, target, status=3).stderr

    for end in (2, 3):
        assert "has records that the backup lacks" in refusal(backup.restored)
        write(backup.source, "t", batch([b"other"]))
        mirror.wait_for("uploaded_offset", end, "t")
    mirror.stop()
    assert "has records that the backup lacks" in refusal(backup.restored)
    assert node.batches("t") == own
    assert "is a mirror's" in refusal(mirror.data)
    assert "is the tier" in refusal(backup.url.removeprefix("file:"))
    assert not list(mirror.data.glob("repl.restor*"))


def test_a_topic_that_becomes_hidden_is_refused_and_a_deleted_one_is_not(backup: Backup) -> None:
    source = backup.source
    source.stop()
    source.settings = {
        "authorizer.class.name": AUTHORIZER,
        "allow.everyone.if.no.acl.found": "true",
    }
    source.start()
    mirror = backup.start()
    for name in ("hidden", "doomed"):
        create_topic(source, name, 1)
        mirror.wait_for("lag", 0, name)

    def wait_for_refusals(count: int) -> None:
        wait_until(lambda: mirror.metrics()["source_refusals"] == count, f"{count} are refused")

    create_acls(source, [("doomed", ALL, ALLOW), ("doomed", READ, DENY)])
    mirror.process.wait_for_output("topic doomed is not copied")
    wait_for_refusals(1)
    delete_topic(source, "doomed")
    wait_for_refusals(0)
    create_acls(source, [("hidden", WRITE, ALLOW), ("hidden", DESCRIBE, DENY)])
    source.process.wait_for_output("refuse .* on topic hidden")
    write(source, "hidden", batch([b"a"]))
    mirror.wait_for("lag", -1, "hidden")
    wait_for_refusals(1)


def test_what_the_mirror_may_not_read_is_reported(backup: Backup) -> None:
    source = backup.source
    source.stop()
    source.settings = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}
    source.start()
    rights = {"open": [READ, DESCRIBE_CONFIGS], "no-settings": [READ], "no-records": [DESCRIBE]}
    for name, operations in rights.items():
        create_topic(source, name, 1)
        write(source, name, batch([b"a"]))
        create_acls(source, [(name, operation, ALLOW) for operation in operations])
    source.stop()
    del source.settings["super.users"]
    source.start()

    mirror = backup.start()
    for name in ("open", "no-settings"):
        mirror.wait_for("uploaded_offset", 1, name)
    wait_until(lambda: mirror.metrics()["source_refusals"] == 3, "each refusal is counted")
    mirror.stop()
    for warning in ("topic no-records is not", "settings of topic no-settings", "ACLs are not"):
        assert warning in mirror.process.output()
    verified = replctl("tier", "verify", backup.url)
    assert "could not read the records of topic no-records" in verified.stderr
    assert "could not read the settings of topic no-settings" in verified.stderr
    assert "could not read the ACLs" in verified.stdout
    assert "verifying: 50%" in verified.stderr


def test_the_loss_of_any_tail_but_the_newest_is_found(backup: Backup) -> None:
    """No later records follow those of a quiet partition."""
    for name in ("quiet", "busy"):
        create_topic(backup.source, name, 1)
    mirror = backup.start()
    backup.wait_until_described(2)
    for topic in ("quiet", "busy"):
        write(backup.source, topic, batch([b"only"]))
        mirror.wait_for("uploaded_offset", 1, topic)
    mirror.stop()
    tails = sorted((Path(backup.url.removeprefix("file:")) / "librepl/tails/0").iterdir())
    for lost, cause in (
        (tails[-2:-1], "quiet-0: the tier lacks offsets 0 to 0"),
        (tails[:-2], "the tier lacks the latest settings and ACLs"),
    ):
        saved = {path: path.read_bytes() for path in lost}
        for path in lost:
            path.unlink()
        assert cause in replctl("tier", "verify", backup.url, status=1).stderr
        shutil.rmtree(backup.restored, ignore_errors=True)
        assert cause in replctl("tier", "restore", backup.url, backup.restored, status=1).stderr
        assert stored_batches(backup.restored / "busy-0") == backup.source.batches("busy")
        for path, content in saved.items():
            path.write_bytes(content)

    for path in tails[:-1]:
        path.unlink()
    backup.start()
    wait_until(lambda: not replctl("tier", "verify", backup.url, status=None).returncode, "mended")
    backup.restore()
    assert stored_batches(backup.restored / "quiet-0") == backup.source.batches("quiet")


def test_groups_and_emptied_partitions_keep_their_offsets(backup: Backup) -> None:
    """Also at a time before the mirror began."""
    for name in ("t", "emptied"):
        create_topic(backup.source, name, 1)
        write(backup.source, name, batch([b"a", b"b", b"c"]))
    one = struct.pack(">i", 1)
    with Client(backup.source.port) as client:
        below = one + string("emptied") + one + struct.pack(">iqi", 0, 3, 60_000)
        client.send(request(DELETE_RECORDS, 0, below))
        assert client.receive().endswith(struct.pack(">qh", 3, 0))
    commit(backup.source, "t", 2)
    mirror = backup.start()
    mirror.wait_for("uploaded_offset", 3, "emptied")
    write(backup.source, "t", timed_batch([(NOW, b"k", b"v")]))
    mirror.wait_for("uploaded_offset", 4, "t")
    wait_until(lambda: backup.summary().get("groups"), "the tier has the group")
    mirror.stop()
    assert "the backup began after that time" in backup.restore("--until", NOW - 1)
    node = Repld(backup.restored).start()
    assert committed(node, "t") == 2
    assert [node.gauge(name, "emptied") for name in ("start_offset", "end_offset")] == [3, 3]


def test_a_restore_to_before_a_bad_write_lacks_it(backup: Backup) -> None:
    create_topic(backup.source, "t", 1)
    good = [(NOW - 2000, b"k", b"first"), (NOW - 1000, b"k", b"good")]
    write(backup.source, "t", timed_batch([*good, (NOW - 999, b"k", b"bad")]))
    write(backup.source, "t", timed_batch([(NOW - 5000, b"k", b"after")]))
    backup.start().wait_for("uploaded_offset", 4, "t")
    zone = timezone(timedelta(hours=-3, minutes=-30))
    then = datetime.fromtimestamp(0, zone) + timedelta(milliseconds=NOW - 1000)
    for until in (NOW - 1000, then.isoformat()):
        backup.restore("--until", until)
        assert [data[16:] for data in stored_batches(backup.restored / "t-0")] == [
            timed_batch(good)[16:]
        ]
    for wrong, cause in {
        str(NOW // 1000): "is it in seconds",
        "2026-01-01T00:00:00": "needs a zone",
        "2026-02-30T00:00:00Z": "no such time",
        "yesterday": "expected a time",
    }.items():
        words = ["tier", "restore", backup.url, backup.restored, "--until", wrong]
        assert cause in replctl(*words, status=2).stderr


def test_generations_patterns_and_a_surviving_disk(backup: Backup) -> None:
    for name in ("log-a", "unlog-a"):
        create_topic(backup.source, name, 1)
        write(backup.source, name, batch([b"old"]))
    mirror = backup.start("--topic-pattern", "log-.*")
    mirror.wait_for("uploaded_offset", 1, "log-a")
    backup.wait_until_described(1)
    old_id = json_lines(replctl("tier", "verify", "--json", backup.url).stdout)[0]["topic_id"]
    old = backup.source.batches("log-a")
    delete_topic(backup.source, "log-a")
    create_topic(backup.source, "log-a", 2)
    write(backup.source, "log-a", batch([b"new", b"newer"]))
    mirror.wait_for("uploaded_offset", 2, "log-a")
    backup.wait_until_described(2)
    mirror.stop()
    assert [stored_batches(stray) for stray in mirror.data.glob("log-a-0.*-stray")] == [old]
    assert f"--topic {old_id} restores another" in backup.restore()
    assert stored_batches(backup.restored / "log-a-0") == backup.source.batches("log-a")
    backup.restore("--topic", old_id)
    assert stored_batches(backup.restored / "log-a-0") == old

    mirror.settings["repl.tier.tail.enable"] = "false"
    write(backup.source, "log-a", batch([b"only on the disk"]))
    backup.start("--topic", "log-a").wait_for("high_watermark", 3, "log-a")
    mirror.kill()
    backup.restore("--mirror-dir", mirror.data)
    assert stored_batches(backup.restored / "log-a-0") == backup.source.batches("log-a")


@pytest.mark.parametrize("bears_old_times", [False, True])
def test_a_topic_made_again_in_the_mirrors_absence(backup: Backup, bears_old_times: bool) -> None:
    create_topic(backup.source, "t", 3)
    write(backup.source, "t", timed_batch([(NOW - 9000, b"k", b"old")]))
    commit(backup.source, "t", 1)
    mirror = backup.start()
    backup.wait_until_described(1)
    mirror.wait_for("uploaded_offset", 1, "t")
    mirror.stop()
    old, before = backup.source.batches("t"), now_ms()
    delete_topic(backup.source, "t")
    create_topic(backup.source, "t", 1)
    write(backup.source, "t", timed_batch([(NOW if bears_old_times else now_ms(), b"k", b"new")]))
    after = now_ms()
    backup.start()
    backup.wait_until_described(2)
    backup.wait_until_copied("t")
    mirror.stop()
    backup.restore("--until", before)
    assert stored_batches(backup.restored / "t-0") == old
    backup.restore("--until", after)
    expected = old if bears_old_times else backup.source.batches("t")
    assert stored_batches(backup.restored / "t-0") == expected


@pytest.mark.parametrize("cause", ["has another topic id", "is past that time already"])
def test_a_refused_restore_changes_nothing(backup: Backup, cause: str) -> None:
    create_topic(backup.source, "t", 3)
    write(backup.source, "t", timed_batch([(NOW, b"k", b"old")]))
    commit(backup.source, "t", 1)
    mirror = backup.start()
    backup.wait_until_described(1)
    mirror.wait_for("uploaded_offset", 1, "t")
    mirror.stop()
    before = now_ms()
    if "id" in cause:
        delete_topic(backup.source, "t")
        create_topic(backup.source, "t", 1)
    for _ in range(2):
        write(backup.source, "t", timed_batch([(now_ms(), b"k", b"new")]))
    commit(backup.source, "t", 2)
    backup.start()
    backup.wait_until_described(2 if "id" in cause else 1)
    backup.wait_until_copied("t")
    mirror.stop()
    backup.restore()

    def contents() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in backup.restored.rglob("*") if path.is_file()}

    restored = contents()
    words = ["tier", "restore", backup.url, backup.restored, "--until", before]
    assert cause in replctl(*words, status=3).stderr
    assert contents() == restored


@pytest.mark.parametrize("has_tier", [True, False])
def test_retention_drops_no_newest_value(backup: Backup, has_tier: bool) -> None:
    create_topic(backup.source, "state", 1, cleanup_policy="compact")
    create_topic(backup.source, "plain", 1)
    for topic in ("state", "plain"):
        for key in range(6):
            write(backup.source, topic, timed_batch([(NOW, b"%d" % key, bytes(900))]))
    mirror = backup.mirror
    mirror.settings |= {
        "retention.bytes": 1,
        "replica.fetch.max.bytes": 1000,
        "segment.bytes": 1024,
        "log.retention.check.interval.ms": 20,
        "remote.log.manager.task.interval.ms": 20,
    }
    backup.start() if has_tier else mirror.start("--mirror", backup.source.address)
    mirror.wait_for("start_offset", 5, "plain")
    mirror.wait_for("end_offset", 6, "state")
    if has_tier:
        wait_until(lambda: not (mirror.data / f"state-0/{0:020}.log").exists(), "the disk is freed")
    assert mirror.gauge("start_offset", "state") == 0
    mirror.stop()
    if has_tier:
        backup.restore()
    copy = (backup.restored if has_tier else mirror.data) / "state-0"
    assert stored_batches(copy) == backup.source.batches("state")


def transaction(producer: tuple[int, int], when: int) -> bytes:
    return timed_batch([(when, b"k", b"v")], TRANSACTIONAL, producer)


def marker(producer: tuple[int, int], when: int, kind: int = COMMIT) -> bytes:
    record = (when, struct.pack(">hh", 0, kind), bytes(6))
    return timed_batch([record], TRANSACTIONAL | CONTROL, producer)


def back_up_transactions(home: Path, logs: list[list[bytes]]) -> Callable[[int], list[list[int]]]:
    """Returns a function that restores to a time, and gives each partition's markers."""
    for partition, batches in enumerate(logs):
        log = home / "source" / f"t-{partition}"
        log.mkdir(parents=True)
        stamped = (struct.pack(">q", offset) + data[8:] for offset, data in enumerate(batches))
        (log / f"{0:020}.log").write_bytes(b"".join(stamped))
    backup = Backup(home)
    backup.start()
    for partition, batches in enumerate(logs):
        backup.mirror.wait_for("uploaded_offset", len(batches), "t", partition)

    def outcomes(until: int) -> list[list[int]]:
        backup.restore("--until", until)
        kept = [stored_batches(backup.restored / f"t-{index}") for index in range(len(logs))]
        return [[data[69] for data in log if data[22] & CONTROL] for log in kept]

    return outcomes


@pytest.mark.parametrize("age", [0, 5000], ids=["the clock's times", "its input's times"])
def test_commits_before_an_open_transaction_stay(tmp_path: Path, age: int) -> None:
    """Each transaction's record is made just before the marker of the one before."""
    start = NOW - 20_000
    committed_log = []
    for at in range(start, start + 300, 100):
        committed_log += [transaction((7, 0), at - age), marker((7, 0), at + 102)]
    outcomes = back_up_transactions(
        tmp_path, [committed_log, [transaction((7, 0), start + 300 - age)]]
    )
    assert outcomes(NOW) == [[COMMIT] * 3, [ABORT]]
    assert outcomes(start + 350) == [[COMMIT, COMMIT, ABORT if age else COMMIT], [ABORT]]


@pytest.mark.parametrize(("age", "outcome"), [(1000, ABORT), (3_600_000, COMMIT)])
def test_a_later_epoch_goes_with_an_open_transaction_unless_that_hangs(
    tmp_path: Path, age: int, outcome: int
) -> None:
    later = [transaction((7, 1), NOW - 100), marker((7, 1), NOW - 90)]
    outcomes = back_up_transactions(tmp_path, [later, [transaction((7, 0), NOW - age)]])
    assert outcomes(NOW) == [[outcome], [ABORT]]


@pytest.mark.parametrize("bump", [0, 1], ids=["version 1", "version 2"])
def test_a_transaction_between_its_markers_shows_nowhere(tmp_path: Path, bump: int) -> None:
    """Two transactions write to both partitions. The restore point splits the second's markers."""
    start = NOW - 10_000
    logs: list[list[bytes]] = [[], []]
    for partition, batches in enumerate(logs):
        for number in range(2):
            at = start + 20 * number + 2 * partition
            batches += [transaction((7, number * bump), at)]
            batches += [marker((7, (number + 1) * bump), at + 10)]
    outcomes = back_up_transactions(tmp_path, logs)
    assert outcomes(start + 29) == [[COMMIT, ABORT]] * 2
    assert outcomes(start + 31) == [[COMMIT, ABORT]] * 2
    assert outcomes(start + 32) == [[COMMIT, COMMIT]] * 2
    assert outcomes(start + 11) == [[ABORT]] * 2


def test_a_bucket_with_no_source_in_its_owner_is_continued(backup: Backup) -> None:
    """That is how release 1.0 left it: segments, and no tails."""
    create_topic(backup.source, "t", 1)
    for _ in range(3):
        write(backup.source, "t", batch([bytes(900)]))
    mirror = backup.mirror
    mirror.settings |= {"segment.bytes": 1024, "repl.tier.tail.enable": "false"}
    mirror.settings["replica.fetch.max.bytes"] = 1000
    backup.start().wait_for("uploaded_offset", 2, "t")
    mirror.stop()
    owner = Path(backup.url.removeprefix("file:")) / "librepl/owner"
    owner.write_text("".join(owner.read_text().splitlines(keepends=True)[:2]))
    del mirror.settings["repl.tier.tail.enable"]
    backup.start().wait_for("uploaded_offset", 3, "t")
    mirror.kill()
    shutil.rmtree(mirror.data)
    write(backup.source, "t", batch([b"after the loss"]))
    backup.start().wait_for("uploaded_offset", 4, "t")
    backup.restore()
    assert stored_batches(backup.restored / "t-0") == backup.source.batches("t")
