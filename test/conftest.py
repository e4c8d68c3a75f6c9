"""Fixtures for every test that drives programs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.kafka import KafkaCluster
from harness.process import Process


@pytest.fixture(autouse=True, scope="module")
def _end_module_processes() -> Iterator[None]:
    before = len(Process.running)
    yield
    Process.kill_since(before)


@pytest.fixture(autouse=True)
def _end_test_processes() -> Iterator[None]:
    before = len(Process.running)
    yield
    Process.kill_since(before)


@pytest.fixture(scope="session")
def full() -> bool:
    """Whether to run long scenarios at their full size (FULL=1)."""
    return bool(os.environ.get("FULL"))


@pytest.fixture(scope="session")
def corpus() -> Path:
    """Files that real brokers wrote (CORPUS=DIR). Change only copies of them."""
    place = os.environ.get("REPL_CORPUS")
    if not place or not Path(place).is_dir():
        pytest.fail("name the directory of Kafka's files with CORPUS=DIR")
    return Path(place)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> KafkaCluster:
    """One running broker and controller, shared by a module's tests."""
    return KafkaCluster(tmp_path_factory.mktemp("kafka")).start()
