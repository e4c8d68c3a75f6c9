"""What a failed call raises."""


class Error(Exception):
    """A failed call. `code` is a REPL_E* value, and `offset` is -1 if none is concerned.

    `os_errno` and `kafka_code` are 0 unless a system call failed or one of Kafka's rules refused.
    """

    def __init__(
        self, message: str, code: int, offset: int = -1, os_errno: int = 0, kafka_code: int = 0
    ) -> None:
        super().__init__(message)
        self.code = code
        self.offset = offset
        self.os_errno = os_errno
        self.kafka_code = kafka_code

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.code), self.__dict__


class Corrupt(Error):
    """Stored or received data is damaged."""


class Locked(Error):
    """Someone else holds the directory."""


class NotFound(Error):
    """There is no such file, partition, topic or setting."""


class OutOfRange(Error):
    """The offset is outside the log."""


class Rejected(Error):
    """One of Kafka's rules refused it, and it took no effect."""


class TimedOut(Error, TimeoutError):
    """The time ran out. The message has the latest cause."""


class Undecided(Error):
    """A node cannot tell whether the records are committed. They may be, now or later."""
