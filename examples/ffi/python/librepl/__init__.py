"""Kafka logs, replicated logs and a broker for tests, in process.

Every object may be shared by threads. `close`, or the end of a `with` block, releases it; so do its
collection and the interpreter's exit. An object belongs to the process that made it.
The library's messages go to the `logging` logger "librepl".
"""

from .errors import Corrupt, Error, Locked, NotFound, OutOfRange, Rejected, TimedOut, Undecided
from .log import Log
from .log_reader import LogReader
from .metadata import Image, Partition, Topic
from .node import Broker, Node, Replica
from .reader import Reader
from .records import NewRecord, Record
from .store import Progress, Store
from .tier import Tier, TierLog

__all__ = [
    "Broker",
    "Corrupt",
    "Error",
    "Image",
    "Locked",
    "Log",
    "LogReader",
    "NewRecord",
    "Node",
    "NotFound",
    "OutOfRange",
    "Partition",
    "Progress",
    "Reader",
    "Record",
    "Rejected",
    "Replica",
    "Store",
    "Tier",
    "TierLog",
    "TimedOut",
    "Topic",
    "Undecided",
]
