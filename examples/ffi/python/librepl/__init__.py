"""Kafka logs, recovery progress, KRaft metadata and an asyncio reader, through librepl.

The installed library and its headers are found with pkg-config.
"""

from ._native import Corrupt, Error, Locked, NotFound, OutOfRange
from .log import Log, Record
from .metadata import Image, Partition, Topic
from .reader import Reader
from .store import Progress, Store

__all__ = [
    "Corrupt",
    "Error",
    "Image",
    "Locked",
    "Log",
    "NotFound",
    "OutOfRange",
    "Partition",
    "Progress",
    "Reader",
    "Record",
    "Store",
    "Topic",
]
