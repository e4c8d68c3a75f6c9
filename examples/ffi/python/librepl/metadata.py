"""A KRaft cluster's metadata."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._native import Handle, StrPath, call, ffi, lib, new_engine, new_struct, open_handle, text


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

    def __init__(self, path: StrPath) -> None:
        engine = new_engine()
        loader = open_handle("repl_meta_loader", lib.repl_meta_loader_new, engine, ffi.NULL)
        try:
            call(lib.repl_meta_loader_read, loader, os.fsencode(path), -1)
            self._pointer = lib.repl_meta_image_retain(lib.repl_meta_loader_image(loader))
        finally:
            lib.repl_meta_loader_free(loader)

    def _release(self, pointer: Any) -> None:
        lib.repl_meta_image_release(pointer)

    @property
    def offset(self) -> int:
        provenance = new_struct("repl_meta_provenance")
        lib.repl_meta_image_provenance(self._handle, provenance)
        return int(provenance.offset)

    def feature(self, name: str) -> int:
        return int(lib.repl_meta_image_feature(self._handle, name.encode()))

    def topics(self) -> Iterator[Topic]:
        topic = new_struct("repl_meta_topic")
        for index in itertools.count():
            if lib.repl_meta_image_topic_at(self._handle, index, topic) != 0:
                return
            id_text = ffi.new("char[]", lib.REPL_UUID_TEXT_SIZE)
            lib.repl_uuid_format(ffi.addressof(topic, "id"), id_text)
            configs = dict(self._configs(topic.name))
            yield Topic(text(topic.name), text(id_text), configs, tuple(self._partitions(topic)))

    def _configs(self, topic: Any) -> Iterator[tuple[str, str]]:
        name, value = ffi.new("const char **"), ffi.new("const char **")
        kind = lib.REPL_META_RESOURCE_TOPIC
        for index in itertools.count():
            if lib.repl_meta_image_config_at(self._handle, kind, topic, index, name, value) != 0:
                return
            yield text(name[0]), text(value[0])

    def _partitions(self, topic: Any) -> Iterator[Partition]:
        state = new_struct("repl_meta_partition")
        topic_id = ffi.addressof(topic, "id")
        for index in range(topic.partition_end):
            if lib.repl_meta_image_partition(self._handle, topic_id, index, state) == 0:
                replicas = tuple(state.replicas[0 : state.replica_count])
                isr = tuple(state.isr[0 : state.isr_count])
                yield Partition(index, state.leader, state.leader_epoch, replicas, isr)
