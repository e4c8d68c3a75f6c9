"""The fixtures that pytest finds once the package is installed."""

from collections.abc import Iterator

import pytest

from ._native import Settings
from .node import Broker


@pytest.fixture
def kafka_broker_settings() -> Settings:
    """The settings of `kafka_broker`. Define a fixture of this name to change them."""
    return {}


@pytest.fixture
def kafka_broker(kafka_broker_settings: Settings) -> Iterator[Broker]:
    """A new, empty broker for one test. Give `kafka_broker.address` to any client."""
    with Broker(kafka_broker_settings) as broker:
        yield broker
