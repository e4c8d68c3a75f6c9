"""A KRaft cluster's metadata."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._handle import Handle
from ._native import StrPath, c_text, call, ffi, lib, new_struct, text, uuid_text


@dataclass(frozen=True)
class Partition:
    index: int
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]


@dataclass(frozen=True)
class Topic:
    name: str
    id: str
    configs: dict[str, str]
    partitions: tuple[Partition, ...]


class Image(Handle):
    """The metadata in a snapshot file, or at the end of a metadata log directory."""

    _name = "image"

    def __init__(self, path: StrPath) -> None:
        self._own_engine(lib.REPL_RUNNER_FILES, None)
        self._slot = self._engine.new_slot("repl_meta_image", lib.repl_meta_image_release)
        self._open(self._load, path)

    def _load(self, path: StrPath) -> None:
        loader = ffi.new("repl_meta_loader **")
        try:
            call(lib.repl_meta_loader_new, self._engine.pointer, ffi.NULL, loader)
            call(lib.repl_meta_loader_read, loader[0], c_text(path), -1)
            self._slot[0] = lib.repl_meta_image_retain(lib.repl_meta_loader_image(loader[0]))
        finally:
            lib.repl_meta_loader_free(loader[0])

    @property
    def offset(self) -> int:
        provenance = new_struct("repl_meta_provenance")
        self._engine.run(lambda: lib.repl_meta_image_provenance(self._pointer(), provenance))
        return int(provenance.offset)

    def feature(self, name: str) -> int:
        return self._engine.run(
            lambda: int(lib.repl_meta_image_feature(self._pointer(), c_text(name)))
        )

    def topics(self) -> Iterator[Topic]:
        index = 0
        while topic := self._engine.run(self._topic_at, index):
            yield topic
            index += 1

    def _topic_at(self, index: int) -> Topic | None:
        topic = new_struct("repl_meta_topic")
        if lib.repl_meta_image_topic_at(self._pointer(), index, topic) != 0:
            return None
        configs = dict(self._configs(topic.name))
        return Topic(text(topic.name), uuid_text(topic.id), configs, tuple(self._partitions(topic)))

    def _configs(self, topic: Any) -> Iterator[tuple[str, str]]:
        image, kind = self._pointer(), lib.REPL_META_RESOURCE_TOPIC
        name, value = ffi.new("const char **"), ffi.new("const char **")
        for index in itertools.count():
            if lib.repl_meta_image_config_at(image, kind, topic, index, name, value) != 0:
                return
            yield text(name[0]), text(value[0])

    def _partitions(self, topic: Any) -> Iterator[Partition]:
        image, state = self._pointer(), new_struct("repl_meta_partition")
        topic_id = ffi.addressof(topic, "id")
        for index in range(topic.partition_end):
            if lib.repl_meta_image_partition(image, topic_id, index, state) == 0:
                replicas = tuple(state.replicas[0 : state.replica_count])
                isr = tuple(state.isr[0 : state.isr_count])
                yield Partition(index, state.leader, state.leader_epoch, replicas, isr)
