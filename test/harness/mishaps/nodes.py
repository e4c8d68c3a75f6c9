"""A leader, a follower and a mirror with their tiers, and the clients that use them."""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import socket
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.mishaps.ledger import BrokenRuleError, History, Ledger, Reader, Write
from harness.process import PATIENCE_SECONDS, wait_until
from harness.protocol import Client, fetch_request, one_partition, request
from harness.repld import Repld

PARTITIONS = 2
LIST_OFFSETS = 2
OFFSET_OUT_OF_RANGE = 1
EXIT_COULD_NOT_RUN = 3
# How many looks at unchanged nodes end the wait for one that does not catch up.
QUIET_LOOKS = 4
SETTINGS = {
    "segment.bytes": 700,
    "index.interval.bytes": 200,
    "local.retention.bytes": 1000,
    "log.retention.check.interval.ms": 20,
    "remote.log.manager.task.interval.ms": 20,
    "remote.log.manager.task.retry.backoff.ms": 10,
    "remote.log.manager.task.retry.backoff.max.ms": 40,
    "repl.discovery.interval.ms": 30,
    "replica.fetch.backoff.ms": 20,
    "replica.fetch.wait.max.ms": 30,
    "replica.lag.time.max.ms": 100,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 30,
    "retry.backoff.ms": 10,
}
GAUGE = re.compile(
    rb'^repl_partition_(role|end_offset)\{topic="t",partition="(\d)"\} (-?\d+)', re.M
)


class Copy(NamedTuple):
    """A backup is no excuse for the pair to lose a record, nor the other way round."""

    write: Write
    is_backup: bool


class Tier:
    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.mount_point = path
        self.unmounted = path.with_suffix(".unmounted")
        self.is_adopted = False
        path.mkdir()

    @property
    def data(self) -> Path:
        """Where its files are. What a bare mount point holds counts only once it is adopted."""
        return self.unmounted if self.unmounted.exists() else self.mount_point

    def segments(self) -> list[Path]:
        """Those that a commit vouches for. Both names end in the segment's id."""
        found = []
        for root in {self.data, self.mount_point} if self.is_adopted else {self.data}:
            commits = root.glob("librepl/catalog/*/*/*-commit-*")
            ids = {commit.name[-22:] for commit in commits if commit.stat().st_size}
            found += [path for path in root.glob("t-*/*/*.log") if path.stem[-22:] in ids]
        return found


class Node(Repld):
    def __init__(self, data: Path, node_id: int, tier: Tier) -> None:
        super().__init__(data, {**SETTINGS, "node.id": node_id})
        self.name = data.name
        self.tier = tier
        self.uses_tier = True
        self.history = History()
        self.lost_open_files = False

    @property
    def is_up(self) -> bool:
        return self.starts > 0 and self.process.popen.poll() is None

    def segments(self) -> list[Path]:
        return list(self.data.glob("t-*/*.log"))

    def adopt_bare_mount_point(self) -> None:
        """To a node that has moved nothing to its tier, an empty directory is a new tier."""
        if self.tier.unmounted.exists() and self.uses_tier:
            firsts = (min(path.glob("*.log"), default=None) for path in self.data.glob("t-*"))
            has_moved = any(first and int(first.stem) for first in firsts)
            self.tier.is_adopted |= not (has_moved and self.tier.segments())

    def gauges(self) -> dict[tuple[bytes, int], int]:
        """Quicker than `metrics`, and empty if the node has gone."""
        page = b""
        address = ("127.0.0.1", self.metrics_port)
        with (
            contextlib.suppress(ConnectionError),
            socket.create_connection(address, PATIENCE_SECONDS) as server,
        ):
            server.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            while piece := server.recv(65536):
                page += piece
        return {(name, int(number)): int(value) for name, number, value in GAUGE.findall(page)}

    def check_exit(self) -> None:
        """A node may refuse to run, but it must not crash."""
        status = self.process.popen.poll() if self.starts else None
        if status not in (None, 0, EXIT_COULD_NOT_RUN, -signal.SIGKILL):
            raise BrokenRuleError(f"{self.name} exits with {status}")


class Site:
    def __init__(self, home: Path, cleanup: contextlib.ExitStack) -> None:
        self.home = home
        self.tiers = [Tier(home / "tier"), Tier(home / "mirror-tier")]
        self.leader = Node(home / "a", 1, self.tiers[0])
        self.follower = Node(home / "b", 2, self.tiers[0])
        self.mirror = Node(home / "mirror", 3, self.tiers[1])
        self.nodes = [self.leader, self.follower, self.mirror]
        self.ledger = Ledger()
        self.must_survive: set[Copy] = set()
        self.trace: list[str] = []
        self.counts: Counter[str] = Counter()
        # While a node is down its peers still call its port, so no other test may take that.
        for port in (port for node in self.nodes for port in (node.port, node.metrics_port)):
            holder = cleanup.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", port))

    def flags_of(self, node: Node) -> list[str]:
        flags = ["--tier", f"file:{node.tier.mount_point}"] if node.uses_tier else []
        if node is self.leader:
            return [*flags, "--topic", f"t:{PARTITIONS}"]
        pair = f"{self.nodes[0].address},{self.nodes[1].address}"
        if node is self.mirror:
            return [*flags, "--mirror", pair, "--topic", "t"]
        return [*flags, "--follow", self.leader.address]

    def start(self, *nodes: Node, more_flags: Sequence[str] = ()) -> None:
        """Starts those that are down, and waits until each serves or has refused to."""
        down = [node for node in nodes if not node.is_up]
        for node in down:
            node.check_exit()
            node.lost_open_files = False
            if node is not self.follower:
                node.adopt_bare_mount_point()
            node.launch(*self.flags_of(node), *more_flags)
            self.trace.append(f"  start {node.name}: {node.process.log.name}")
        wait_until(
            lambda: all(not node.is_up or " serves " in node.process.output() for node in down),
            "the nodes have started",
        )

    def stop(self, node: Node, kills: bool) -> None:
        if node.is_up:
            self.trace.append(f"  {'kill' if kills else 'stop'} {node.name}")
            node.process.send(signal.SIGKILL if kills else signal.SIGTERM)
            node.process.wait()
        node.check_exit()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """No file moves meanwhile, so a search cannot miss a copy that is on its way."""
        running = [node.process for node in self.nodes if node.is_up]
        for process in running:
            os.kill(process.popen.pid, signal.SIGSTOP)
        for process in running:
            os.waitid(os.P_PID, process.popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            yield
        finally:
            for process in running:
                process.send(signal.SIGCONT)

    def good_copies(self) -> set[Copy]:
        copies = set()
        for tier in self.tiers:
            files = tier.segments()
            for node in (node for node in self.nodes if node.tier is tier):
                files += [*node.segments(), *node.data.glob("t-*/repl.removed.*")]
            copies |= {
                Copy(each, tier is self.mirror.tier) for each in self.ledger.copies_in(files)
            }
        return copies

    def check_copies(self) -> None:
        """No node may be running."""
        copies = self.good_copies()
        if lost := sorted(self.must_survive - copies, key=lambda copy: copy.write.offset or 0):
            raise BrokenRuleError(f"the last good copy of {len(lost)} batches is gone: {lost[:4]}")

    @contextlib.contextmanager
    def by_hand(self) -> Iterator[None]:
        """For the operator's changes to files. What they destroy is not the programs' fault."""
        with self.paused():
            self.check_copies()
            yield
            self.must_survive = self.good_copies()

    def lead(self) -> None:
        """Starts the leader, which answers for all that its segments hold."""
        if not self.leader.is_up:
            self.leader.history.update(self.ledger.copies_in(self.leader.segments()))
            self.start(self.leader)
        # The old leader is given up, so a follower that may be behind must lead all the same.
        if not self.leader.is_up and "this follower" in self.leader.process.output():
            self.start(self.leader, more_flags=["--take-over"])

    def produce(self, chance: random.Random, count: int) -> None:
        leader = self.leader
        outcomes = []
        with contextlib.suppress(ConnectionError), Client(leader.port) as client:
            for _ in range(count):
                shape = chance.randrange(PARTITIONS), chance.randint(1, 3), chance.randrange(200)
                write = self.ledger.new_write(*shape)
                error, offset = client.produce("t", write.sent, write.partition)
                outcomes.append(f"error {error} of t-{write.partition}" if error else "")
                if error:
                    continue
                leader.history.append(write, offset)
                outcomes[-1] = repr(write)
                self.counts["batches acknowledged after a mishap"] += 1
                # A process cannot tell that a file which it has open was deleted.
                if not leader.lost_open_files:
                    self.must_survive.add(Copy(write, is_backup=False))
        self.trace.append(f"  write to {leader.name}: {', '.join(outcomes)}")

    def settle(self, must_catch_up: bool = False) -> None:
        """Lets the copies catch up as far as they will. No rule depends on how far that is."""
        looks = []
        # A follower without the tier stops when records move there before it has fetched them.
        must_catch_up &= self.follower.uses_tier or not self.leader.uses_tier

        def is_settled() -> bool:
            gauges = [node.gauges() for node in self.nodes if node.is_up]
            ends = {
                tuple(each.get((b"end_offset", n)) for n in range(PARTITIONS)) for each in gauges
            }
            files = [len(os.listdir(path)) for node in self.nodes for path in node.data.glob("t-*")]
            looks.append((gauges, files))
            quiet = 2 if len(ends) == 1 else QUIET_LOOKS
            if must_catch_up and not (len(ends) == 1 and len(gauges) == len(self.nodes)):
                return False
            return looks[-quiet:] == [looks[-1]] * quiet

        wait_until(is_settled, "the nodes have settled", longest_pause=0.02)

    def read(self, node: Node, chance: random.Random) -> None:
        """Reads each partition from 0, and after each error from a little further on."""
        history = node.history if node is self.leader else History()
        with contextlib.suppress(ConnectionError), Client(node.port) as client:
            for partition in range(PARTITIONS):
                start = 0
                for _ in range(3):
                    reader = Reader(self.ledger, node.name, partition, start, history)
                    ending = self.consume(client, reader)
                    self.trace.append(f"  {reader.name}: {start} to {reader.position}, {ending}")
                    self.counts[f"reads that reach {ending.rstrip(' -0123456789')}"] += 1
                    if ending == "the end":
                        break
                    start = reader.position + chance.randint(1, 12)

    @staticmethod
    def consume(client: Client, reader: Reader) -> str:
        """Does what a consumer with auto.offset.reset=earliest does, and tells how that ended."""
        while True:
            before = reader.position
            end = list_offset(client, reader.partition, -1)
            wait_ms = 100 if before < end else 0
            client.send(fetch_request("t", before, reader.partition, wait_ms=wait_ms))
            error, watermark, batches = client.receive_fetched()
            if error == OFFSET_OUT_OF_RANGE:
                reader.skip_to(list_offset(client, reader.partition, -2))
            if not all(reader.take(served) for served in batches):
                return "a bad CRC"
            if not error and reader.position >= watermark:
                return "the end"
            if reader.position == before:
                return f"an error {error}" if error else "an empty reply"


def list_offset(client: Client, partition: int, which: int) -> int:
    """The earliest offset for -2, and the latest for -1. It is -1 after an error."""
    body = struct.pack(">i", -1) + one_partition("t", partition) + struct.pack(">q", which)
    client.send(request(LIST_OFFSETS, 1, body))
    error, _, offset = struct.unpack(">hqq", client.receive()[-18:])
    return -1 if error else int(offset)
