"""A node in this process: a replicated log for the program, and a broker for Kafka's clients."""

import functools
import operator
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ._handle import Handle, deadline_after
from ._native import Settings, StrPath, c_text, call, ffi, lib, new_struct, setting_text, text
from .errors import Error, Undecided
from .log_reader import LogReader, c_offset
from .records import Appendable, Buffer, Headers, NativeRecords, NewRecord

_ROLES = ("none", "leader", "follower", "mirror", "failed")


@dataclass(frozen=True)
class Replica:
    """A partition's log on a node. Its role is leader, follower, mirror, failed or none."""

    topic: str
    partition: int
    role: str
    leader: int
    leader_epoch: int
    isr_count: int
    start_offset: int
    high_watermark: int
    end_offset: int


class Node(Handle):
    """Serves a data directory from threads of its own, by default on a free port of 127.0.0.1.

    The settings are repld's, and choose the mode: with "repl.follow" it follows a leader. It is
    recovered and serving when the constructor returns. Recovery takes as long as it needs, and a
    wait for a controller or a commit at most `timeout` seconds.
    """

    _name = "node"
    _kind: int = lib.REPL_RUNNER_SERVER

    def __init__(
        self,
        path: StrPath,
        settings: Settings | None = None,
        *,
        take_over: bool = False,
        timeout: float | None = 30,
    ) -> None:
        deadline_after(timeout)
        self.path = os.fspath(path)
        self._own_engine(self._kind, settings)
        self._start(lib.REPL_NODE_TAKE_OVER if take_over else 0, timeout)
        self.address = text(lib.repl_host_address(self._engine.host, ffi.NULL))
        """HOST:PORT, for a client's bootstrap.servers."""

    def _start(self, flags: int, timeout: float | None) -> None:
        runner = self._engine.runner
        patience_ms = -1 if timeout is None else int(min(1000 * timeout, 2**62))
        self.timeout = None  # Recovery takes as long as the directory needs.
        try:
            self._open_node(flags)
        except BaseException:
            self.close()
            raise
        self._open(call, lib.repl_runner_node_status, runner, patience_ms)
        self.timeout = timeout

    def _open_node(self, flags: int) -> None:
        """The wait for a tier is in C, so it needs another thread if Ctrl-C is to end it."""
        engine = self._engine
        arguments = (lib.repl_runner_open_node, engine.runner, c_text(self.path), flags)
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(engine.run, call, *arguments).result()
            except BaseException:
                lib.repl_host_stop(engine.host)
                raise

    def _pointer(self) -> Any:
        self._engine.check_open(self._name)
        return lib.repl_host_node(self._engine.host)

    def create_topic(
        self, name: str, partitions: int = 1, settings: Settings | None = None
    ) -> None:
        """Returns once the node serves it."""
        pairs = (settings or {}).items()
        lines = [ffi.new("char[]", c_text(f"{k}={setting_text(v)}")) for k, v in pairs]
        topic, array = ffi.new("char[]", c_text(name)), ffi.new("char *[]", [*lines, ffi.NULL])
        request = new_struct("repl_admin_request", action=lib.REPL_ADMIN_CREATE, topic=topic)
        request.partitions, request.settings = partitions, array
        admin = self._engine.new_slot("repl_admin", lib.repl_admin_free)
        try:
            self._call(lib.repl_admin_start, request, admin)
            self._call(lambda _, error: lib.repl_admin_status(admin[0], error))
        finally:
            self._engine.release(admin)

    def append(
        self,
        topic: str,
        value: Buffer | None,
        key: Buffer | None = None,
        *,
        partition: int = 0,
        headers: Headers = (),
        timestamp: int | None = None,
    ) -> int:
        """Returns the record's offset once it is committed. See `append_batch`."""
        record = NewRecord(value, key, headers, timestamp)
        return self.append_batch(topic, [record], partition=partition).start

    def append_batch(
        self, topic: str, records: Iterable[Appendable], *, partition: int = 0
    ) -> range:
        """Returns the records' offsets once all are committed, as for a producer with acks=all.

        After `Undecided` they may be committed, now or later. After any other `Error` none is.
        """
        native, info = NativeRecords(records), new_struct("repl_append_info")
        if not native.count:
            return range(0)
        commit = self._engine.new_slot("repl_commit", lib.repl_commit_free)
        try:
            arguments = (c_text(topic), partition, native.array, native.count, ffi.NULL, commit)
            self._call(lib.repl_node_append, *arguments)
            try:
                self._call(lambda _, error: lib.repl_commit_status(commit[0], info, error))
            except (Error, ValueError) as error:
                if getattr(error, "code", 0) == lib.REPL_EREJECTED:
                    raise
                raise Undecided(f"the outcome is unknown: {error}", lib.REPL_ECANCELED) from error
        finally:
            self._engine.release(commit)
        return range(info.first_offset, info.last_offset + 1)

    def reader(self, topic: str, partition: int = 0, offset: int | None = None) -> LogReader:
        """A reader of the committed records of the replica here, whatever its role."""
        where = (c_text(topic), partition, c_offset(offset))
        return LogReader(
            self, lambda out: call(lib.repl_node_open_reader, self._pointer(), *where, out)
        )

    def replicas(self) -> list[Replica]:
        return self._engine.run(self._replicas)

    def _replicas(self) -> list[Replica]:
        node, s = self._pointer(), new_struct("repl_node_partition")
        found: list[Replica] = []
        while call(lib.repl_node_partition_at, node, len(found), s, unless=lib.REPL_EEND):
            state = (_ROLES[s.role], s.leader, s.leader_epoch, s.isr_count)
            offsets = (s.start_offset, s.high_watermark, s.end_offset)
            found.append(Replica(text(s.topic), s.partition, *state, *offsets))
        return found


def _topic_entry(name: str, partitions: int) -> str:
    """For repl.topics, where a blank, comma or colon in a name would mean something else."""
    if not re.fullmatch(r"[A-Za-z0-9._-]+", name):
        message = f"{name!r} is not a topic name; use 1 to 249 letters, digits, '.', '_' or '-'"
        raise Error(message, lib.REPL_EINVAL)
    return f"{name}:{operator.index(partitions)}"


class Broker(Node):
    """A Kafka broker for a test. With no `path`, its data is never synced, and goes at the close.

    `topics` are names, or a mapping to partition counts. Clients may create their own too.
    """

    _name = "broker"

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        topics: Mapping[str, int] | Iterable[str] = (),
        path: StrPath | None = None,
    ) -> None:
        if isinstance(topics, str):
            topics = [topics]
        counts = topics if isinstance(topics, Mapping) else dict.fromkeys(topics, 1)
        settings = dict(settings or {})
        listed = [_topic_entry(name, count) for name, count in counts.items()]
        if listed:
            given = settings.get("repl.topics")
            settings["repl.topics"] = [given, *listed] if given else listed
        if path is not None:
            super().__init__(path, settings)
            return
        self._kind = lib.REPL_RUNNER_SCRATCH
        directory = tempfile.mkdtemp(prefix="librepl-")
        remove = functools.partial(shutil.rmtree, directory, ignore_errors=True)
        try:
            super().__init__(directory, settings)
        except BaseException:
            remove()
            raise
        self._engine.after_close = remove
