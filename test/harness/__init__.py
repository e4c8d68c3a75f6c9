"""Runs librepl's programs, real Kafka and other servers on loopback, for tests."""
